"""Fine-tunes the bundled model's writer on your own stories, from about 25 of them.

    vst prepare --config finetune --data DATA --stories FILE
    vst train --config finetune --data DATA --workdir RUN

It keeps the model's words, graph, selector and voices. `finetune:MODEL` starts from another model.
"""

from vst_jax.config import Recipe, Schedule
from vst_jax.formats.model_folder import STARTER, ModelFolder, locate
from vst_jax.selectors import LearnedSelectorConfig
from vst_jax.storage.files import absolute
from vst_jax.writers.pretrained.config import PretrainedWriterConfig


def get_config(model: str = str(STARTER)) -> Recipe:
    """Returns the recipe of the model in a folder, changed to train only its writer further."""
    folder = absolute(locate(model))
    recipe = ModelFolder.load(model).recipe
    recipe.generated_corpus = False
    recipe.learn_refrains = True
    recipe.data.lexicon_from = str(folder)
    recipe.data.image_chat = False
    recipe.data.written = False
    recipe.captioner.base = ""  # Your stories have no captions or titles, so the tuned writer works without them.
    if isinstance(recipe.selector, LearnedSelectorConfig):
        recipe.selector.start_from = f"{folder}/selector.safetensors"
        recipe.selector.schedule.epochs = 0.0
    recipe.writer.start_from = f"{folder}/writer.safetensors"
    recipe.writer.feature_noise = 0.5
    recipe.writer.schedule = Schedule(4.0, 8, 5e-4, keep="best")
    if isinstance(recipe.writer, PretrainedWriterConfig):
        recipe.writer.titles = False
        if recipe.writer.lora_rank:  # A LoRA takes a rate that would wreck a model's own weights.
            recipe.writer.schedule = Schedule("auto", 8, 2e-3, keep="best")
        recipe.writer.projection_schedule.epochs = 0.0
    return recipe
