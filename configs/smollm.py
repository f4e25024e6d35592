"""The bundled model's recipe, with a LoRA on SmolLM2 as the writer in place of BART.

    vst prepare --config starter --data DATA --vist VIST --written corpus/simple.jsonl
    vst train --config smollm --data DATA --workdir RUN

`smollm:1.7B` and `smollm:135M` take SmolLM2's other sizes. A story takes about eight times as long to learn as with
BART. This recipe has run for a few steps, and not to its end. docs/results.md has a reading of a short trial.
"""

from vst_jax.config import Recipe
from vst_jax.configs import starter
from vst_jax.writers.llama.config import LlamaWriterConfig


def get_config(size: str = "360M") -> Recipe:
    """Returns the recipe for one size of SmolLM2."""
    recipe = starter.get_config().with_kinds(writer="llama")
    assert isinstance(recipe.writer, LlamaWriterConfig)
    recipe.writer.base = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    recipe.writer.schedule.learning_rate = 8e-4
    return recipe
