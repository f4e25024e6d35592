"""Fine-tunes the bundled model's writer on a few hundred stories of your own.

    vst prepare --config finetune --data DATA --stories FILE
    vst train --config finetune --data DATA --workdir RUN

It keeps the model's words, graph, selector and voices. `finetune:DIR` starts from another model folder with a BART.
"""

from vst_jax.config import Recipe, Schedule
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.storage.files import absolute


def get_config(model: str = str(STARTER)) -> Recipe:
    folder, recipe = absolute(model), ModelFolder.load(model).recipe
    recipe.generated_corpus, recipe.data.lexicon_from, recipe.data.image_chat = False, str(folder), False
    selector, writer = recipe.selector, recipe.writer
    selector.start_from, writer.start_from = (f"{folder}/{part}.safetensors" for part in ("selector", "writer"))
    selector.schedule.epochs = writer.projection_schedule.epochs = 0.0
    writer.feature_noise, writer.schedule = 0.5, Schedule(4.0, 8, 5e-4, keep="best")
    return recipe
