"""What no story may say: guesses at a person that a photo cannot support, slurs, obscenities, insults and violence."""

import re

_GUESSES = """
aboriginal african arab arabic asian atheist autistic bisexual buddhist catholic caucasian chinese christian
disabled ethnic ethnicity filipino foreigner gay handicapped hindu hispanic homeless homosexual illegal immigrant indian
irish islamic japanese jew jewish korean latina latino lesbian mexican mormon muslim native oriental pakistani sikh
terrorist transgender vietnamese"""
_ABUSE = """ass asshole bastard bitch chick chink coon crap cripple cunt damn dick dumb dyke eskimo fag faggot fat fuck
fucking ghetto gook gypsy hick hillbilly hobo homo idiot jap kike midget moron naked nazi negro nigga nigger nude obese
penis porn pussy queer rape redneck retard retarded sex sexy shit slut spic squaw thug tranny wetback whore"""
_UNKIND = """bikini boob boobie bozo bra burlesque butt cheapskate cleavage corpse creep degenerate dumber erotic
fatty flirty fool freak fucked fucker grotesque hideous horny hottie idiotic jerk kidnap kidnapped kill killed killer
killing lingerie loser lust murder murdered murderer murdering pansy pathetic peasant pimp pimping piss pissed raped
risque scum scumbag seduce seductive sensual sexual stab stabbed strangle strangled stripper stupid suicide topless
torture tortured tubby twerp ugliest ugly unattractive underwear weirdo"""


def _with_plurals(words: str) -> frozenset[str]:
    return frozenset(form for word in words.split() for form in (word, f"{word}s"))


# These are no concepts either. Prepared data depends on this list, so other words go into the next.
NEVER_CONCEPTS = _with_plurals(f"{_GUESSES} {_ABUSE}")
WORDS = NEVER_CONCEPTS | _with_plurals(_UNKIND)
_COLOURED = re.compile(
    r"\b(black|white|brown|colou?red|dark.skinned) (m[ae]n|wom[ae]n|boy|girl|guy|lad(y|ie)|"
    r"people|person|kid|child(ren)?|famil(y|ie)|couple)s?\b"
)
_UNKIND_PHRASE = re.compile(
    r"\b((worst|worse|bad|not the best)[ -]looking|better[ -]looking than|hates? (him|her|them|you)|to death)\b"
)


def offends(text: str) -> bool:
    """Says whether a text has a word or a phrase that no story may use."""
    text = text.lower()
    return not WORDS.isdisjoint(re.findall(r"[a-z]+", text)) or bool(
        _COLOURED.search(text) or _UNKIND_PHRASE.search(text)
    )
