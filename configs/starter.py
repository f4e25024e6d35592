"""The bundled model's recipe: MCSM, and a LoRA on bart-base that learns from the model-written corpus.

    vst prepare --config starter --data DATA --vist VIST --written corpus/simple.jsonl
    vst train --config starter --data DATA --workdir RUN

The writer learns to work from captions or from tags alone, with occasions, notes, titles and voices. `make starter`
runs this twice, and starts the second writer from the first. Hardware, time and results: docs/results.md.
"""

from vst_jax.config import SIGLIP, CaptionerConfig, DataConfig, DecodingConfig, Recipe, Schedule
from vst_jax.configs import default
from vst_jax.personas.story_voices import VOICES
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.writers.bart.config import BartWriterConfig


def get_config() -> Recipe:
    """Returns the bundled model's recipe."""
    data = DataConfig(
        backbone=SIGLIP,
        dtype="float32",
        written=True,
        voices=tuple(VOICES),
        caption_splits=("train", "val"),
        tag_min_count=6,
        tag_examples=4.0,
        conceptnet=False,
        associations=True,
        ranked=True,
    )
    selector = default.get_config().selector
    assert isinstance(selector, McsmConfig)
    selector.cliques.min_size = 9
    selector.cliques.max_size = 14
    selector.schedule.epochs = 1.0
    writer = BartWriterConfig(
        base="facebook/bart-base",
        lora_rank=16,
        prune_tokens=True,
        photo_marks=True,
        voices=True,
        guidance_scale=1.0,
        notes=True,
        titles=True,
        captions=True,
        tags=5,
        retag=True,
        max_tokens=112,
        dropout=0.0,
        feature_noise=1.3,
        planned=0.8,
        gold_kept=0.15,
        shorten=0.1,
        projection_schedule=Schedule(epochs=0.0),
        schedule=Schedule(learning_rate=1.2e-3, batch_size=8, warmup=0.03, validate_every=0.5),
    )
    decoding = DecodingConfig(
        method="beam",
        beams=6,
        beam_noise=0.2,
        no_repeat_ngram=4,
        repeat_penalty=1.0,
        min_passage_words=1,
        lead_in=True,
        placeholders=False,
        dtype="bfloat16",
    )
    return Recipe(
        data=data,
        selector=selector,
        writer=writer,
        captioner=CaptionerConfig(base="HuggingFaceTB/SmolVLM-500M-Instruct"),
        decoding=decoding,
        dtype="float32",
        saved_dtype="float16",
        checkpoint_every=100,
        sample_stories=0,
    )
