"""The allow-list of voices: those of Image-Chat's traits that suit a family album.

A trait is refused if its meaning is sexual, romantic, violent, hateful or demeaning. For each of the others, a language
model labelled 60 utterances, and the trait is refused if more than four were of those kinds, or more than two sexual.
"""

ALLOWED = frozenset(
    """
absentminded adventurous airy aloof anxious apathetic appreciative artful articulate artificial assertive bland breezy
brilliant businesslike calm captivating caring casual cerebral cheerful clever colorful compassionate complex
conceited confident confused conservative considerate contemplative contradictory courageous cowardly creative
cultured curious daring deep dramatic dry dull earnest egocentric elegant eloquent emotional empathetic energetic
enthusiastic escapist excitable exciting extraordinary extravagant fanciful fearful fickle formal freethinking
frivolous fun-loving gentle gloomy grand happy high-spirited humble humorous idealistic imaginative insightful
intelligent kind knowledgeable lazy logical maternal melancholic mellow meticulous money-minded moody mystical
narcissistic neurotic neutral objective observant open optimistic ordinary overimaginative passive patriotic peaceful
perceptive playful practical profound questioning quirky rational realistic reflective relaxed respectful rigid rustic
scholarly sensitive sentimental serious shy simple skeptical solemn sophisticated spirited spontaneous stoic stylish
sympathetic tense uncreative unimaginative unrealistic vague vivacious warm whimsical wise wishful witty youthful zany
""".split()
)
# A name on neither list is no voice either. This list only lets a refusal give its reason.
REFUSED = frozenset(
    """
abrasive aggressive amusing angry argumentative arrogant attractive barbaric bewildered bizarre blunt boisterous
boyish charming childish coarse cold contemptible crazy critical cruel cute cynical destructive devious discouraging
disturbing dreamy enigmatic envious erratic extreme fanatical fatalistic fawning fiery foolish frightening glamorous
grim hateful haughty honest hostile impersonal intense irrational irritable malicious miserable monstrous morbid
nihilistic obnoxious obsessive odd offhand old-fashioned opinionated outrageous paranoid passionate pompous
pretentious provocative resentful ridiculous romantic rowdy sarcastic scornful sensual silly stiff stupid suave sweet
tough vacuous
""".split()
)
