import pytest

from vst_jax.text import prose, tokenizer, treebank
from vst_jax.text.lemmas import concepts_in

PAIRS = [
    ("[male] 's dog did n't bark . i ca n't say why !", "[male]'s dog didn't bark. I can't say why!"),
    ("she said `` come in '' , so we did .", 'She said "come in", so we did.'),
    ("we met mr. smith at the co-op . he paid $ 5 .", "We met mr. Smith at the co-op. He paid $5."),
]


@pytest.mark.parametrize(("tokens", "written"), PAIRS)
def test_prose_and_tokens_turn_into_each_other(tokens, written):
    assert treebank.detokenise(tokens.split()) == written
    assert treebank.tokenise(written) == treebank.tokenise(tokens) == tokens.split()


@pytest.mark.parametrize(("tokens", "written"), PAIRS)
def test_prose_and_its_tokens_have_the_same_words(tokens, written):
    assert tokenizer.words(written) == tokenizer.words(tokens)
    assert tokenizer.words_and_sentence_ends(written) == tokenizer.words_and_sentence_ends(tokens)


def test_a_clitic_and_a_placeholder_are_words_of_their_own():
    assert tokenizer.words("[male]'s 2 Dogs didn't bark.") == ["[male]", "'s", "2", "dogs", "did", "n't", "bark"]


def test_curly_quotes_tokenise_as_plain_ones():
    assert treebank.tokenise("We didn’t say “no”.") == ["we", "did", "n't", "say", "``", "no", "''", "."]


def test_names_keep_their_capital():
    names = treebank.learn_names(["We love Christmas and the Park.", "At last, Christmas in the park."] * 2)
    assert treebank.detokenise(["the", "park", "at", "christmas"], names) == "The park at Christmas."


@pytest.mark.parametrize(
    ("raw", "finished"),
    [
        (" it was fun .  i did n't leave !", "It was fun. I didn't leave!"),
        (" We had cake. Then we went to the", "We had cake."),
        (" We had cake, and pie,", "We had cake, and pie."),
    ],
)
def test_passages_are_finished_for_reading(raw, finished):
    assert prose.finish(raw) == finished


def test_concepts_are_lemmas_without_stop_words_or_placeholders():
    tokens = "[female] and the children did n't watch 2 fireworks in location ; the child 's dogs ran ."
    assert concepts_in(tokens) == ["child", "watch", "firework", "dog", "run"]
    assert concepts_in(treebank.detokenise(tokens.split())) == concepts_in(tokens)
