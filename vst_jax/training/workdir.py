"""A run's folder: `run.json`, `metrics.jsonl`, `tensorboard/`, `checkpoints/` and, at the end, `model/`."""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import filelock

from vst_jax.backbones import weights
from vst_jax.config import Recipe
from vst_jax.config.settings import differences, from_dict, portable
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import read_manifest
from vst_jax.parallel import hosts
from vst_jax.storage import buckets
from vst_jax.storage.files import DRAFT, PathLike, as_path, write_json
from vst_jax.training.metric_writer import METRICS

FORMAT_VERSION = 2  # Version 1 had no `inputs`, and named local folders by their paths.


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What a run began with: its `run.json`."""

    recipe: Recipe
    data: str  # `Prepared.fingerprint`.
    inputs: str  # `Prepared.inputs`.
    writer_base: str  # The fingerprint of BART's weights.

    @classmethod
    def read(cls, workdir: Path) -> Self:
        run = read_manifest(workdir / "run.json", FORMAT_VERSION, "a workdir", "recipe", "data")
        return cls(from_dict(Recipe, run["recipe"]), run["data"], run.get("inputs", ""), run.get("writer_base", ""))

    def is_on(self, prepared: Prepared) -> bool:
        """Says whether this is the run's data. Format version 1 knows only the text."""
        return self.data == prepared.fingerprint and (
            self.inputs == prepared.inputs or "" in (self.inputs, prepared.inputs)
        )


@dataclasses.dataclass(frozen=True)
class Workdir:
    path: Path
    check_held: Callable[[], None]  # Raises if another run has taken the workdir over.

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def claim(self, recipe: Recipe, prepared: Prepared) -> None:
        """Marks a new workdir as this run's, or checks that an old one is."""
        manifest = self.path / "run.json"
        writer_base = weights.fingerprint(recipe.writer.base) if recipe.writer.kind == "bart" else ""
        if not manifest.exists():
            for path in (self.model, self.checkpoints, self.path / METRICS):
                if path.exists():
                    raise UserError(f"{path}: is not from a run, and training would replace it; choose another workdir")
            record = RunRecord(portable(recipe), prepared.fingerprint, prepared.inputs, writer_base)
            write_json(manifest, {"format_version": FORMAT_VERSION} | dataclasses.asdict(record))
        record = RunRecord.read(self.path)
        began = record.recipe
        # A writer that learns from the selector's plans depends on how they are made.
        planning = dataclasses.replace(recipe.selector, schedule=began.selector.schedule)
        other_plans = differences(began.selector, planning, "config.selector", resumables=True)
        if changed := differences(began, recipe) or (recipe.writer.planned and other_plans):
            raise UserError(f"{self.path}: holds a run of another recipe ({changed}); choose another workdir")
        if not record.is_on(prepared):
            raise UserError(f"{self.path}: holds a run on other data; choose another workdir")
        if recipe.writer.voices and prepared.has("train", "utterances") and not record.writer_base:
            logging.getLogger(__name__).warning(
                "%s: began in format version 1, whose writer also learned from the traits that are now refused. It "
                "goes on without them, in fewer steps. For a writer that never saw them, use a new workdir.",
                self.path,
            )
        if record.writer_base not in ("", writer_base):
            raise UserError(
                f"{self.path}: holds a run on other weights of {recipe.writer.base}; choose another workdir"
            )


@contextlib.contextmanager
def _held(path: Path) -> Iterator[Callable[[], None]]:
    taken = UserError(f"{path}: another run is using this workdir")
    if buckets.holds(path):
        with buckets.lease(path / ".lock", taken) as check:
            yield check
        return
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise taken from error
    with lock:
        for pattern in (".metrics.jsonl.*", ".run.json.*", "checkpoints/*/.*"):
            for draft in path.glob(pattern + DRAFT):
                shutil.rmtree(draft)
        yield lambda: None


@contextlib.contextmanager
def open_workdir(given: PathLike) -> Iterator[Workdir]:
    """The workdir, for one run at a time. Only the leader touches it."""
    path = hosts.together(lambda: as_path(given))
    with contextlib.ExitStack() as stack:
        check = hosts.on_leader(lambda: stack.enter_context(_held(path)))
        try:
            yield Workdir(path, check or (lambda: None))
        except OSError as error:
            if error.strerror and not error.filename:  # A full disk names no file.
                error.filename = str(path)
            raise
