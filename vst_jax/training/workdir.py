"""A run's folder: `run.json`, `metrics.jsonl`, `checkpoints/` and, at the end, `model/`."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from vst_jax.config import Recipe, differences, from_dict
from vst_jax.errors import UserError
from vst_jax.files import PathLike, replacing, write_json
from vst_jax.model_folder import read_manifest

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Workdir:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def log(self, stage: str, step: int, **values: float) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": stage, "step": step} | values) + "\n")

    def rewind(self, stage: str, step: int) -> None:
        """Forgets what a stage logged after `step`, since it will be run again, and any line cut short."""
        lines = self.metrics.read_text("utf-8").split("\n")[:-1] if self.metrics.exists() else []
        kept = [line for line in lines if (row := json.loads(line))["stage"] != stage or row["step"] <= step]
        with replacing(self.metrics) as draft:
            draft.write_text("".join(f"{line}\n" for line in kept), encoding="utf-8")

    def claim(self, recipe: Recipe, fingerprint: str) -> None:
        """Marks a new workdir as this run's, or checks that an old one is."""
        manifest = self.path / "run.json"
        if not manifest.exists():
            for path in (self.model, self.checkpoints, self.metrics):
                if path.exists():
                    raise UserError(f"{path}: is not from a run, and training would replace it; choose another workdir")
            settings = dataclasses.asdict(recipe)
            write_json(manifest, {"format_version": FORMAT_VERSION, "recipe": settings, "data": fingerprint})
        run = read_manifest(manifest, FORMAT_VERSION, "a workdir")
        began = from_dict(Recipe, run["recipe"])
        # These do not touch the weights, so a finished run can be run again to store other values for them.
        began.decoding, began.selector.cliques = recipe.decoding, recipe.selector.cliques
        began.selector.picks, began.selector.threshold = recipe.selector.picks, recipe.selector.threshold
        began.checkpoint_every, began.saved_dtype = recipe.checkpoint_every, recipe.saved_dtype
        if changed := differences(began, recipe):
            raise UserError(f"{self.path}: holds a run of another recipe ({changed}); choose another workdir")
        if run["data"] != fingerprint:
            raise UserError(f"{self.path}: holds a run on other data; choose another workdir")


@contextlib.contextmanager
def open_workdir(path: PathLike) -> Iterator[Workdir]:
    """The workdir, for one process at a time."""
    Path(path).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(Path(path, ".lock")).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"{path}: another run is using this workdir") from error
    with lock:
        yield Workdir(Path(path))
