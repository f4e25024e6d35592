"""usage: vst voices [--model MODEL]

Lists the voices that `vst tell --persona` takes, with a line about each."""

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import ModelFlags
from vst_jax.errors import UserError, printable


def main(argv: list[str]) -> None:
    """Runs `vst voices`."""
    values = flags.FlagValues()
    model = ModelFlags(values)
    parse(values, argv, __doc__)

    from vst_jax.formats.model_folder import STARTER
    from vst_jax.personas.story_voices import describe
    from vst_jax.pipeline import Pipeline

    folder = model.folder.value or STARTER
    personas = Pipeline.load(folder, selector=model.selector.value, writer=model.writer.value).writer.personas
    if not personas.offered:
        raise UserError(f"{folder}: this model has no voices")
    width = max(map(len, personas.offered))
    for name in personas.offered:
        print(printable(f"{name:<{width}}  {describe(name, personas)}"))
