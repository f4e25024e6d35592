import pytest
from hypothesis import given
from hypothesis import strategies as st

from vst_jax import UserError
from vst_jax.text.names import STAND_INS, Aliases, names_in

COMMON = set(
    "a and at birthday christmas dinner for in lake my of office our rose sister the to trip turns with 40 40th".split()
)


def is_common(word):
    return word.lower() in COMMON


@pytest.mark.parametrize(
    ("note", "names"),
    [
        ("Priya's 40th, at our office in Leeds", ["Priya", "Leeds"]),
        ("Priya’s 40th", ["Priya"]),
        ("priya turns 40", ["priya"]),
        ("Trip to New York with Ana Silva, Jean-Luc and O'Brien.", ["New York", "Ana Silva", "Jean-Luc", "O'Brien"]),
        ("Christmas dinner with Uncle Raj and Dr. Okafor", ["Raj", "Okafor"]),
        ("a birthday for my sister Rose", ["Rose"]),
        ("a rose for my sister", []),
        ("Our Trip To The Lake With Wei", ["Wei"]),
        ("Zoë and 李明 in São Paulo 🎉", ["Zoë", "李明", "São Paulo"]),
        ("dinner with प्रिया (and Мария)", ["प्रिया", "Мария"]),
        ("Rose's birthday", ["Rose"]),
        ("Rose turns 40", ["Rose"]),
        ("Rose and Priya", ["Rose", "Priya"]),
        ("Mom, Dad and Rose", ["Rose"]),
        ("dinner with Dr. Rose", ["Rose"]),
        ("Priya's Birthday", ["Priya"]),
        ("Leeds, and I’m 40🎉", ["Leeds"]),
        ("dinner for New Year's Eve", []),
        ("'Priya' snorkeling with Ana kayaking", ["Priya", "snorkeling", "Ana", "kayaking"]),
        ("Priya, in the present tense please", ["Priya"]),
        ("Third person", []),
        ("", []),
    ],
)
def test_the_names_in_a_note_are_found_whole(note, names):
    assert names_in(note, is_common) == names


_WORDS = st.sampled_from(
    [*sorted(COMMON), *STAND_INS[:3], "Ana", "Anabel", "Ana's", "李明", "R2-D2", "(Ed)", "a\\1", ","]
)


@given(st.lists(_WORDS, max_size=8).map(" ".join))
def test_hiding_and_restoring_gives_any_note_back(note):
    aliases = Aliases.of(names_in(note, is_common))
    hidden = aliases.hide(note)
    assert aliases.restore(hidden) == note
    assert hidden.isascii()


def test_a_name_that_is_also_a_stand_in_is_not_confused_with_another():
    aliases = Aliases.of(["Austin", "Jordan"])
    assert aliases.hide("Austin met Jordan.") == "Jordan met Austin."
    assert aliases.restore("Jordan waved.") == "Austin waved."


def test_too_many_names_are_refused():
    with pytest.raises(UserError, match="at most 8 names"):
        Aliases.of("ABCDEFGHI")
