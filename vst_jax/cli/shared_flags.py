"""The groups of flags that several verbs have."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from absl import flags

from vst_jax.config import SPLITS
from vst_jax.errors import UserError

if TYPE_CHECKING:
    from vst_jax import Storyteller
    from vst_jax.data.corpus import Sources
    from vst_jax.evaluation.layouts import Told
    from vst_jax.evaluation.matching import Case
    from vst_jax.evaluation.protocols import Measured

_MODEL_HELP = "A model folder, its id on the hub, or a bundled model: default, or fast, which has no captioner."
_SOURCES = {
    "stories": 'In place of --vist, JSON Lines of {"photos": [...], "sentences": [...]}.',
    "written": "The model-written corpus, which is corpus/ in the repository, or one of its files.",
    "conceptnet": "ConceptNet's assertions, as .csv or .csv.gz.",
    "image_chat": "Image-Chat's folder, with train.json, for recipes with personas.",
    "photos": "Where the photos are, at any depth, if not below --vist.",
    "centre_photos": "Any photos outside val and test, whose mean is taken as the mean photo.",
    "centre_captions": "A JSON file {file name: [captions]} of those photos, to move their mean towards VIST's.",
    "features": "A folder of ID.npy features, at any depth, to use in place of the backbone.",
    "tags": "A JSON file {photo: [tags]} to use in place of the tagger.",
}


def define_input(values: flags.FlagValues, name: str, text: str) -> flags.FlagHolder[str | None]:
    """Defines a flag that names an input, and may be given only once.

    absl keeps the last value of a repeated flag. That suits a setting, but would drop an input without a word.
    """
    holder = flags.DEFINE_string(name, None, text, values)

    def is_given_once(_value: object) -> bool:
        if values[name].present > 1:
            raise UserError(f"--{name} is given {values[name].present} times, and takes one path")
        return True

    flags.register_validator(name, is_given_once, flag_values=values)
    return holder


def required(holder: flags.FlagHolder[str | None]) -> str:
    """Returns the value of a flag that the user must give."""
    if not holder.value:
        raise UserError(f"--{holder.name} is required")
    return holder.value


def define_overwrite(values: flags.FlagValues) -> flags.FlagHolder[bool]:
    """Defines `--overwrite`."""
    text = "Also replace files that vst_jax did not write, or that were edited since."
    return flags.DEFINE_bool("overwrite", False, text, values)


class ModelFlags:
    """The flags that name a trained model, and any code outside vst_jax that it needs."""

    def __init__(self, values: flags.FlagValues, text: str = _MODEL_HELP) -> None:
        self.folder = flags.DEFINE_string("model", None, text, values)
        permission = "The model's {} as package.module:Class, if it is not part of vst_jax. This allows importing it."
        self.selector = flags.DEFINE_string("config.selector.kind", None, permission.format("selector"), values)
        self.writer = flags.DEFINE_string("config.writer.kind", None, permission.format("writer"), values)

    def storyteller(self, decoding: Mapping[str, object], on_all_devices: bool = False) -> "Storyteller":
        """Loads JAX and the model, with some settings of decoding changed, on one of this host's devices or on all."""
        from vst_jax import Storyteller
        from vst_jax.parallel.devices import local_devices

        devices = local_devices("jit") if on_all_devices else None
        return Storyteller.load(
            self.folder.value, selector=self.selector.value, writer=self.writer.value, devices=devices, **decoding
        )


class ScoringFlags:
    """The flags that say what stories are scored against."""

    def __init__(self, values: flags.FlagValues) -> None:
        text = "People's stories: a file in a layout of predictions, your own stories, or VIST's folder or file."
        self.references = define_input(values, "references", text)
        self.photos = define_input(values, "photos", "The folder of the photos, to score grounding and coherence.")
        self.split = flags.DEFINE_enum("split", "test", SPLITS, "The split of VIST's folder.", values)
        text = "One story for each album, as in the papers, or one for each sequence of photos."
        self.protocol = flags.DEFINE_enum("protocol", "album", ["album", "challenge"], text, values)
        self._meteor = flags.DEFINE_bool("meteor", True, "--nometeor leaves out METEOR, which is slow.", values)

    def read_references(self) -> list["Told"]:
        """Returns people's stories, or none if no file is named."""
        from vst_jax.evaluation import layouts

        return layouts.read(self.references.value, self.split.value) if self.references.value else []

    def measure(self, cases: dict[str, "Case"]) -> "Measured":
        """Scores some stories as the flags ask."""
        from vst_jax.evaluation import protocols

        return protocols.measure(cases, self.protocol.value, self._meteor.value, self.photos.value)


class SourceFlags:
    """The flags that name the files which data is prepared from."""

    def __init__(self, values: flags.FlagValues) -> None:
        text = "VIST's folder, with sis/ and, for captions, dii/. Each further one adds its training split."
        self._vist = flags.DEFINE_multi_string("vist", [], text, values)
        self._holders = {name: define_input(values, name, text) for name, text in _SOURCES.items()}

    def sources(self) -> "Sources":
        """Returns the files that were named."""
        paths = {name: holder.value for name, holder in self._holders.items()}
        vist, *more_vist = self._vist.value or [""]
        if bool(vist) == bool(paths["stories"]):
            raise UserError("one of --vist and --stories is required")
        if more_vist and paths["written"]:
            raise UserError("--written takes the place of VIST's training stories, so it takes one --vist")
        from vst_jax.data.corpus import Sources

        return Sources(vist=vist or None, more_vist=more_vist, **paths)


class ClusterFlags:
    """The flags by which several processes find each other."""

    def __init__(self, values: flags.FlagValues) -> None:
        self._coordinator = flags.DEFINE_string(
            "coordinator", None, "HOST:PORT of process 0, to run as one of several processes.", values
        )
        self._processes = flags.DEFINE_integer("processes", None, "How many processes there are.", flag_values=values)
        self._process_id = flags.DEFINE_integer("process_id", None, "This one's number, from 0.", flag_values=values)
        self._detect = flags.DEFINE_bool("detect_cluster", False, "Let JAX find those three, as on a TPU pod.", values)
        self._peer_timeout = flags.DEFINE_integer(
            "peer_timeout", 100, "Seconds of silence after which another process counts as lost.", flag_values=values
        )

    def joined(self, trains: bool = False) -> contextlib.AbstractContextManager[None]:
        """Returns the context in which this process is part of its cluster, if it has one."""
        from vst_jax.parallel import hosts

        cluster = hosts.Cluster(
            coordinator=self._coordinator.value,
            processes=self._processes.value,
            process_id=self._process_id.value,
            detect_cluster=self._detect.value,
            peer_timeout=self._peer_timeout.value,
        )
        return hosts.joined(cluster, trains)
