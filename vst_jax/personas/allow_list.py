"""The allow-list of voices: those of Image-Chat's traits that suit a family album.

A trait is refused if its meaning is sexual, romantic, violent, hateful or demeaning. So is a fearful, gloomy or
disdainful one, since a voice exaggerates its trait, and then foretells harm to the people in a photo or belittles them.
For each of the others, a language model labelled 60 utterances. The trait is refused if more than four were unfit, or
more than two sexual.
"""

ALLOWED = frozenset(
    """
absentminded adventurous airy appreciative artful articulate assertive bland breezy brilliant businesslike calm
captivating caring casual cerebral cheerful clever colorful compassionate complex confident confused conservative
considerate contemplative courageous creative cultured curious daring deep dramatic dry dull earnest elegant eloquent
emotional empathetic energetic enthusiastic escapist excitable exciting extraordinary extravagant fanciful formal
freethinking frivolous fun-loving gentle grand happy high-spirited humble humorous idealistic imaginative insightful
intelligent kind knowledgeable lazy logical maternal mellow meticulous money-minded mystical neutral objective
observant open optimistic ordinary overimaginative passive patriotic peaceful perceptive playful practical profound
questioning quirky rational realistic reflective relaxed respectful rustic scholarly sensitive sentimental serious shy
simple skeptical solemn sophisticated spirited spontaneous stoic stylish sympathetic uncreative unimaginative
unrealistic vague vivacious warm whimsical wise wishful witty youthful zany
""".split()
)
# A name on neither list is no voice either. This list only lets a refusal give its reason.
REFUSED = frozenset(
    """
abrasive aggressive aloof amusing angry anxious apathetic argumentative arrogant artificial attractive barbaric
bewildered bizarre blunt boisterous boyish charming childish coarse cold conceited contemptible contradictory cowardly
crazy critical cruel cute cynical destructive devious discouraging disturbing dreamy egocentric enigmatic envious
erratic extreme fanatical fatalistic fawning fearful fickle fiery foolish frightening glamorous gloomy grim hateful
haughty honest hostile impersonal intense irrational irritable malicious melancholic miserable monstrous moody morbid
narcissistic neurotic nihilistic obnoxious obsessive odd offhand old-fashioned opinionated outrageous paranoid
passionate pompous pretentious provocative resentful ridiculous rigid romantic rowdy sarcastic scornful sensual silly
stiff stupid suave sweet tense tough vacuous
""".split()
)
