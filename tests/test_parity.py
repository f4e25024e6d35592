"""Our models against transformers: stored values for small checkpoints and, under `make parity`, the real ones."""

import functools

import jax
import numpy as np
import pytest
from PIL import Image

from benchmarks.plain_bart import decoding_weights, generate
from tests import reference
from tests.conftest import DATA
from vst_jax.backbones import hub, pretrained
from vst_jax.backbones.bart import empty_cache
from vst_jax.config import CaptionerConfig
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import decode
from vst_jax.decoding.processors import PassageEnd
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.decoding.sampling import Greedy
from vst_jax.nn.cache import Cache
from vst_jax.storytelling.captioner import Captioner

SIGLIPS = ("google/siglip-base-patch16-224", "google/siglip2-base-patch16-224")
RESNET = "microsoft/resnet-50"


def checkpoints(small, real):
    params = [*small, *(pytest.param(name, marks=pytest.mark.parity) for name in real)]
    return pytest.mark.parametrize("name", params)


def folder(name):
    return str(hub.locate(name) if "/" in name else DATA / name)


@functools.cache
def expected(name):
    return reference.outputs(folder(name)) if "/" in name else dict(np.load(DATA / name / "expected.npz"))


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


def run(model, *inputs):
    return jax.jit(model.module.apply)({"params": model.params()}, *inputs)


@checkpoints(["bart"], ["facebook/bart-base", "facebook/bart-large-cnn"])
def test_bart_logits_on_a_padded_batch(name):
    bart = pretrained.bart(folder(name))
    assert_close(run(bart, *reference.bart_inputs(bart.module.config.vocab_size)), expected(name)["logits"])


@pytest.mark.slow
@checkpoints(["bart"], ["facebook/bart-base"])
def test_greedy_and_beam_search(name):
    bart = pretrained.bart(folder(name))
    source, mask, _ = reference.bart_inputs(bart.module.config.vocab_size)
    search = functools.partial(generate, bart.module, decoding_weights(bart), source, mask, length=reference.LENGTH)
    np.testing.assert_array_equal(search(Greedy()), expected(name)["greedy"])
    for index, (beams, penalty, ngram, least) in enumerate(reference.BEAMS):
        tokens = search(Beam(beams, penalty), min_length=least, no_repeat_ngram=ngram)
        np.testing.assert_array_equal(tokens, expected(name)[f"beam{index}"])


@pytest.mark.slow
def test_many_rows_whose_cache_grows_in_stages_get_the_same_tokens():
    bart = pretrained.bart(folder("bart"))
    source, mask = (np.tile(x, (8, 1)) for x in reference.bart_inputs(bart.module.config.vocab_size)[:2])
    beams, penalty, ngram, least = reference.BEAMS[0]
    weights, search = decoding_weights(bart), Beam(beams, penalty)
    tokens = generate(bart.module, weights, source, mask, search, reference.LENGTH, least, ngram)
    assert len(source) * beams >= 32
    np.testing.assert_array_equal(tokens, np.tile(expected("bart")["beam0"], (8, 1)))


def test_cached_logits_are_the_uncached():
    bart = pretrained.bart(folder("bart"))
    model = bart.module.bind({"params": bart.params()})
    source, mask, target = reference.bart_inputs(bart.module.config.vocab_size)
    memory, steps = model.encode(model.embed(source), mask), []
    cache = empty_cache(model.config, "float32", len(source), 1)
    for position in range(target.shape[1]):
        cache = cache.grown(4 if position < 4 else 8)
        x, cache = model.decode(model.embed(target[:, position, None]), memory, mask, cache, position)
        steps.append(model.logits(x))
    assert_close(np.concatenate(steps, axis=1), expected("bart")["logits"])


@checkpoints(["bert"], ["google-bert/bert-base-uncased"])
def test_bert(name):
    bert = pretrained.bert(folder(name))
    tokens, mask, _ = reference.bart_inputs(bert.module.config.vocab_size)
    assert_close(run(bert, np.where(mask, tokens, -1)), expected(name)["pooled"])


@checkpoints(["siglip"], SIGLIPS)
def test_siglip_towers(name):
    vision, text = pretrained.backbone(folder(name)), pretrained.text_tower(folder(name))
    assert_close(run(vision, reference.pixels(vision.module.config.image_size)), expected(name)["photos"])
    tokens = reference.text_tokens(text.module.config.vocab_size, text.module.config.max_position_embeddings)
    assert_close(run(text, tokens), expected(name)["texts"])


@checkpoints(["llama"], ["HuggingFaceTB/SmolLM2-360M-Instruct"])
def test_llama_logits_and_searches(name):
    llama = pretrained.llama(folder(name))
    size = llama.module.config.vocab_size
    prompts = reference.llama_prompts(size)
    assert_close(run(llama, prompts), expected(name)["logits"])

    @jax.jit(static_argnums=2)
    def generate_after(params, prompt, search):
        model = llama.module.bind({"params": params})
        _, cache = model.prefill(model.embed(prompt[None, :-1]), search.group)
        rules = Rules(Vocabulary.plain(size, end=2), np.ones(1, int), [PassageEnd(reference.LENGTH)])

        def step(cache, tokens, position, _passage):
            return llama.module.bind({"params": params}).step(tokens, cache, position)

        return decode(step, cache, prompt[-1], reference.LENGTH, rules, search, jax.random.key(0)[None], Cache.grown)

    params = llama.params()
    for key, search in (("greedy", Greedy()), ("beam", Beam(3))):
        tokens = [generate_after(params, prompt, search)[0, 0] for prompt in prompts]
        np.testing.assert_array_equal(tokens, expected(name)[key])


@checkpoints(["smolvlm"], ["HuggingFaceTB/SmolVLM-256M-Instruct"])
def test_smolvlm_logits(name):
    model = pretrained.smolvlm(folder(name))
    pixels = reference.pixels(model.module.vision_config.image_size)
    logits = run(model, np.array(reference.BEFORE_PHOTO), pixels, np.array(reference.AFTER_PHOTO))
    assert_close(logits, expected(name)["logits"])


@checkpoints(["resnet", "resnet_basic"], [RESNET])
def test_resnet(name):
    assert_close(run(pretrained.backbone(folder(name)), reference.pixels(64)), expected(name)["photos"])


@checkpoints([], [*SIGLIPS, RESNET])
def test_a_photo_from_end_to_end(name):
    import skimage.data
    import torch
    import transformers

    photo = skimage.data.chelsea()
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(name)
    with torch.no_grad():
        theirs = getattr(model, "vision_model", model)(**inputs).pooler_output.numpy().ravel()
    (ours,) = PhotoEmbedder(name, "float32")([photo])
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.9999


@checkpoints([], ["HuggingFaceTB/SmolVLM-256M-Instruct"])
def test_the_captioner_from_end_to_end(name):
    import skimage.data
    import transformers

    photo = Image.fromarray(skimage.data.astronaut())  # It is 512 pixels a side, so neither side resizes it.
    config = CaptionerConfig(base=name, banned=(), max_tokens=60, no_repeat_ngram=60, clause_words=60)
    processor = transformers.AutoProcessor.from_pretrained(name)
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": config.question}]}
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)
    inputs = processor(text=prompt, images=[photo], do_image_splitting=False, do_resize=False, return_tensors="pt")
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype="float32")
    tokens = model.generate(**inputs, max_new_tokens=config.max_tokens)[0, inputs["input_ids"].shape[1] :]
    theirs = processor.decode(tokens, skip_special_tokens=True).strip()
    assert Captioner(config, "float32")([photo]) == [theirs[: theirs.index(".") + 1]]


@checkpoints([], SIGLIPS)
def test_a_caption_from_end_to_end(name):
    import torch
    import transformers

    texts = ["a dog, running on the beach!", "fireworks " * 80]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=64, return_tensors="pt").input_ids
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(name).text_model(tokens).pooler_output.numpy()
    assert_close(TextEmbedder(name, "float32")(texts), theirs)
