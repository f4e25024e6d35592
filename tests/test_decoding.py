import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import decode
from vst_jax.decoding.phrases import BannedPhrases, RequiredPhrases
from vst_jax.decoding.processors import BannedTokens, NoRepeatNgram, PassageEnd, PlanBias, RepeatPenalty
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.decoding.sampling import Counted, Greedy, Nucleus
from vst_jax.writers.steering import IncludeConfig

DRAWS = 20_000
END, STOP, BANNED, SIZE, LENGTH = 0, 1, 2, 30, 48
TOKENS = jnp.arange(SIZE)
ENDINGS = (TOKENS > BANNED) & (TOKENS < 9)  # These join the word before them.
CAPITAL, SMALL = 10, 11  # One word, in two letter cases.
VOCABULARY = Vocabulary(
    END,
    banned=TOKENS == BANNED,
    starts_word=TOKENS > BANNED,
    continues_word=ENDINGS,
    ends_sentence=TOKENS == STOP,
    is_content_word=TOKENS > STOP,
    lower_case=TOKENS.at[CAPITAL].set(SMALL),
)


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


def write(search, passages, end_bias, seeds, rule=None):
    """Decodes from a random bigram model that loves the banned token."""
    table = np.float32(np.random.default_rng(0).normal(size=(SIZE, SIZE)))
    table[:, [END, STOP, BANNED]] += [end_bias, end_bias / 2, 9]
    rules = Rules(VOCABULARY, jnp.array(passages), [BannedTokens(), PassageEnd(2), rule or NoRepeatNgram(3)], reserve=6)
    keys = jax.vmap(jax.random.key)(jnp.array(seeds))

    def step(cache, last, position, closed):
        return jnp.asarray(table)[last], cache

    return np.asarray(
        jax.jit(lambda: decode(step, jnp.zeros(len(passages) * search.width), END, LENGTH, rules, search, keys))()
    )


@pytest.mark.parametrize("search", [Greedy(), Nucleus(4, 1.0, 0.95), Beam(3)])
@pytest.mark.parametrize("end_bias", [-30.0, 8.0])
def test_a_model_that_never_ends_or_always_would_still_writes_each_passage(search, end_bias):
    passages = [1, 3, 5, 5]
    for samples, count in zip(write(search, passages, end_bias, range(4)), passages, strict=True):
        for sample in samples:
            tokens = sample[sample >= 0]
            assert (sample[len(tokens) :] == -1).all()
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
        vocabulary = Vocabulary.plain(4, 0).replace(is_content_word=jnp.array(content))
        logits, keys = jnp.log(jnp.array([[1e-9, 0.74, 0.25, 0.01]] * 64)), jax.random.split(jax.random.key(0), 64)
        return decode(
            lambda cache, *_: (logits, cache),
            (),
            0,
            4,
            Rules(vocabulary, jnp.ones(64, int), [RepeatPenalty(5.0)]),
            Counted(),
            keys,
        )[:, 0]

    assert (told([False] * 4) == jnp.array([1, 1, 1, 0])).all()
    # 0.74 / 6 is half of 0.25, and then three times 0.25 / 6.
    assert (told([True] * 4) == jnp.array([1, 2, 1, 0])).all(axis=1).mean() > 0.9


def required_phrases(phrases):
    """Returns the processor for these phrases, with the settings that a writer has by default."""
    config = IncludeConfig()
    return RequiredPhrases(jnp.array(phrases), config.first_bias, config.growth, config.unbanned_gap)


def places_after(phrase, tokens):
    return [end for end in range(len(phrase), len(tokens) + 1) if list(tokens[end - len(phrase) : end]) == phrase]


@pytest.mark.parametrize("search", [Nucleus(16, 1.0, 0.9), Beam(2)])
@pytest.mark.parametrize("phrase", [[29, 28, 27], [29], [BANNED, 28]], ids=["long", "short", "banned"])
def test_a_required_phrase_is_in_its_passage_as_whole_words_even_if_a_token_is_banned(search, phrase):
    required = np.full((1, 2, 2, 4), -1)
    required[0, 1, 0, : len(phrase)] = phrase
    for sample in write(search, [2], 4.0, [0], required_phrases(required))[0]:
        first_end, second_end = np.flatnonzero(sample == END)
        second = sample[first_end : second_end + 1]
        assert places_after(phrase, second)
        assert not ENDINGS[second[places_after(phrase, second)]].any()
        assert (sample == BANNED).sum() == phrase.count(BANNED)


def test_a_required_word_is_not_met_by_a_longer_one_that_begins_with_it():
    snow = 29
    man = 4
    required = required_phrases([[[[snow, -1], [snow, man]]]])
    for sample in write(Nucleus(16, 1.0, 0.9), [1], 4.0, [0], required)[0]:
        followers = sample[places_after([snow], sample)]
        assert man in followers
        assert not ENDINGS[followers].all()


@pytest.mark.parametrize(("asked", "written", "counts"), [(SMALL, CAPITAL, True), (CAPITAL, SMALL, False)])
def test_a_required_word_may_gain_a_capital_but_not_lose_one(asked, written, counts):
    rules = Rules(VOCABULARY, jnp.array([1]), [required_phrases([[[[asked]]]])])
    logits = rules.apply(jnp.zeros((1, 1, SIZE)), jnp.array([[[END, written] + [-1] * 9]]), 1)[0, 0]
    assert (logits[STOP] == 0, logits[asked] == 0) == (counts, counts)


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_tokens_that_would_complete_a_banned_phrase_are_masked(seed):
    random = np.random.default_rng(seed)
    phrases = [random.integers(3, 7, length).tolist() for length in (2, 2, 3, 3, 3, 4)] + [[9]]
    processor = BannedPhrases(jnp.array([[(phrase[::-1] + [-1] * 4)[:4] for phrase in [*phrases, []]]]))
    tokens = np.concatenate([np.zeros((1, 40, 1), int), random.integers(3, 7, (1, 40, 7))], axis=-1)
    for position in range(5):
        so_far = jnp.where(np.arange(8) <= position, tokens, -1)
        logits = Rules(VOCABULARY, jnp.array([1]), [processor]).apply(jnp.zeros((1, 40, SIZE)), so_far, position)
        for row, own in zip(tokens[0, :, : position + 1].tolist(), np.asarray(logits[0]), strict=True):
            completing = {phrase[-1] for phrase in phrases if len(row) + 1 in places_after(phrase, [*row, phrase[-1]])}
            assert set(np.flatnonzero(own)) == completing


def test_a_plans_bias_lasts_until_any_form_of_its_word_is_used():
    forms, biases, words = (jnp.array([[row]]) for row in ([5, 6, 7, -1], [3.0, 3.0, 2.0, 0.0], [1, 1, 2, 0]))
    processors = [RepeatPenalty(3.0), PlanBias(forms, biases, words, repeat_penalty=3.0)]
    rules = Rules(Vocabulary.plain(SIZE, END), jnp.array([1]), processors)

    def logits_after(word):
        return rules.apply(jnp.zeros((1, 1, SIZE)), jnp.array([[[END, word, -1, -1, -1]]]), 1)[0, 0, 5:8]

    np.testing.assert_allclose(logits_after(9), [3, 3, 2])
    np.testing.assert_allclose(logits_after(5), [-np.log(4), -np.log(4), 2], rtol=1e-6)
