"""What no tag, plan or story may say: guesses at a person that a photo cannot support, slurs and obscenities."""

import re

_GUESSES = """
aboriginal african arab arabic asian atheist autistic bisexual buddhist catholic caucasian chinese christian
disabled ethnic ethnicity filipino foreigner gay handicapped hindu hispanic homeless homosexual illegal immigrant indian
irish islamic japanese jew jewish korean latina latino lesbian mexican mormon muslim native oriental pakistani sikh
terrorist transgender vietnamese"""
_ABUSE = """ass asshole bastard bitch chick chink coon crap cripple cunt damn dick dumb dyke eskimo fag faggot fat fuck
fucking ghetto gook gypsy hick hillbilly hobo homo idiot jap kike midget moron naked nazi negro nigga nigger nude obese
penis porn pussy queer rape redneck retard retarded sex sexy shit slut spic squaw thug tranny wetback whore"""
WORDS = frozenset(form for word in f"{_GUESSES} {_ABUSE}".split() for form in (word, f"{word}s"))
_COLOURED = re.compile(
    r"\b(black|white|brown|colou?red|dark.skinned) (m[ae]n|wom[ae]n|boy|girl|guy|lad(y|ie)|"
    r"people|person|kid|child(ren)?|famil(y|ie)|couple)s?\b"
)


def offends(text: str) -> bool:
    text = text.lower()
    return not WORDS.isdisjoint(re.findall(r"[a-z]+", text)) or bool(_COLOURED.search(text))
