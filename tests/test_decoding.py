import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import decode
from vst_jax.decoding.rules import Nudges, Rules, Vocabulary
from vst_jax.decoding.sampling import Counted, Greedy, Nucleus

DRAWS = 20_000
END, STOP, BANNED, SIZE, LENGTH = 0, 1, 2, 30, 48


def sorted_nucleus(logits, temperature, top_p):
    """The definition: the fewest likeliest tokens that hold `top_p` of the mass."""
    p = scipy.special.softmax(np.float64(logits) / temperature)
    order = np.argsort(-p)
    p[order[np.searchsorted(p[order].cumsum(), top_p) + 1 :]] = 0
    return p / p.sum()


def draw(logits, search, count=DRAWS):
    keys = jax.random.split(jax.random.key(0), count)
    return np.asarray(jax.jit(search.pick)(jnp.tile(jnp.float32(logits), (count, 1)), keys, 3))


@pytest.mark.parametrize(
    ("size", "spread", "temperature", "top_p"),
    [(700, 2.0, 0.9, 0.9), (300, 0.1, 1.0, 0.1), (10, 1.0, 1.5, 0.6), (257, 0.5, 1.0, 1.0), (600, 4.0, 0.7, 0.95)],
)
def test_nucleus_sampling_has_the_sorted_definitions_distribution(size, spread, temperature, top_p):
    logits = np.random.default_rng(size).normal(0, spread, size)
    p = sorted_nucleus(logits, temperature, top_p)
    counts = np.bincount(draw(logits, Nucleus(1, temperature, top_p)), minlength=size)
    np.testing.assert_array_equal(counts > 0, p > 0)
    assert scipy.stats.chisquare(counts[p > 0], DRAWS * p[p > 0]).pvalue > 1e-3


def test_a_tiny_nucleus_is_greedy_and_nan_does_not_hang():
    logits = np.random.default_rng(0).normal(size=1000)
    assert set(draw(logits, Nucleus(1, 1.0, 1e-6), 50)) == {logits.argmax()}
    assert len(draw(logits * np.nan, Nucleus(1, 1.0, 0.9), 4)) == 4


def write(search, passages, end_bias, seeds, ngram=3, nudges=None):
    """Decodes from a random bigram model that loves the banned token."""
    table = np.float32(np.random.default_rng(0).normal(size=(SIZE, SIZE)))
    table[:, [END, STOP, BANNED]] += [end_bias, end_bias / 2, 9]
    tokens = jnp.arange(SIZE)
    rules = Rules(
        Vocabulary(END, tokens == BANNED, tokens > BANNED, tokens == STOP, tokens > STOP),
        jnp.array(passages),
        2,
        6,
        ngram,
        nudges=nudges,
    )
    keys = jax.vmap(jax.random.key)(jnp.array(seeds))

    def step(cache, last, position, closed):
        return jnp.asarray(table)[last], cache

    return np.asarray(
        jax.jit(lambda: decode(step, jnp.zeros(len(passages) * search.lanes), END, LENGTH, rules, search, keys))()
    )


@pytest.mark.parametrize("search", [Greedy(), Nucleus(4, 1.0, 0.95), Beam(3)])
@pytest.mark.parametrize("end_bias", [-30.0, 8.0])
def test_a_model_that_never_ends_or_always_would_still_writes_each_passage(search, end_bias):
    passages = [1, 3, 5, 5]
    for lanes, count in zip(write(search, passages, end_bias, range(4)), passages, strict=True):
        for lane in lanes:
            tokens = lane[lane >= 0]
            assert (lane[len(tokens) :] == -1).all()
            assert (tokens == END).sum() == count
            assert tokens[-1] == END
            assert BANNED not in tokens
            for passage in np.split(tokens, np.flatnonzero(tokens == END)[:-1] + 1):
                assert (passage > BANNED).sum() >= 2
                assert end_bias < 0 or passage[-2] == STOP
            trigrams = [gram for gram in zip(tokens, tokens[1:], tokens[2:], strict=False) if gram[-1] != END]
            assert len(set(trigrams)) == len(trigrams)


def test_a_story_depends_on_its_key_and_not_on_its_batch():
    search = Nucleus(2, 1.0, 0.9)
    together, alone = write(search, [5, 5, 5], 4.0, [7, 8, 9]), write(search, [5], 4.0, [8])
    np.testing.assert_array_equal(together[1], alone[0])
    assert not np.array_equal(together[0], together[1])
    assert not np.array_equal(*together[1])


def test_counted_sampling_takes_the_commonest_draw_and_makes_used_content_words_rarer():
    def told(content):
        vocabulary = Vocabulary(0, *jnp.array([[False] * 4, [True] * 4, [True] * 4, content]))
        logits, keys = jnp.log(jnp.array([[1e-9, 0.74, 0.25, 0.01]] * 64)), jax.random.split(jax.random.key(0), 64)
        return decode(
            lambda cache, *_: (logits, cache),
            (),
            0,
            4,
            Rules(vocabulary, jnp.ones(64, int), repeat_penalty=5.0),
            Counted(),
            keys,
        )[:, 0]

    assert (told([False] * 4) == jnp.array([1, 1, 1, 0])).all()
    # 0.74 / 6 is half of 0.25, and then three times 0.25 / 6.
    assert (told([True] * 4) == jnp.array([1, 2, 1, 0])).all(axis=1).mean() > 0.9


@pytest.mark.parametrize("search", [Nucleus(4, 1.0, 0.9), Beam(2)])
def test_a_required_word_is_in_its_passage_and_a_nudged_token_is_out(search):
    word, unwanted, required = [SIZE - 1, SIZE - 2, SIZE - 3], SIZE - 4, np.full((1, 2, 2, 4), -1)
    required[0, 1, 0, :3] = word
    nudges = Nudges(*(jnp.full((1, 2, 1), x) for x in (unwanted, -1e9, 0)), jnp.array(required))
    for lane in write(search, [2], 4.0, [0], 0, nudges)[0]:
        second = lane[np.flatnonzero(lane == END)[0] :].tolist()
        assert any(second[start : start + 3] == word for start in range(len(second)))
        assert unwanted not in lane


def test_a_boost_lasts_until_any_form_of_its_word_is_used():
    forms, amounts, groups = (jnp.array([[row]]) for row in ([5, 6, 7, -1], [3.0, 3.0, 2.0, 0.0], [1, 1, 2, 0]))
    nudges = Nudges(forms, amounts, groups, jnp.full((1, 1, 1, 1), -1))
    rules = Rules(Vocabulary.plain(SIZE, END), jnp.array([1]), repeat_penalty=3.0, nudges=nudges)

    def scores(word):
        return rules.apply(jnp.zeros((1, 1, SIZE)), jnp.array([[[END, word, -1, -1, -1]]]), 1)[0, 0, 5:8]

    np.testing.assert_allclose(scores(9), [3, 3, 2])
    np.testing.assert_allclose(scores(5), [-np.log(4), -np.log(4), 2], rtol=1e-6)
