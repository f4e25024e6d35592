"""A run's folder: `run.json`, `metrics.jsonl`, `tensorboard/`, `checkpoints/` and, at the end, `model/`."""

import contextlib
import dataclasses
import logging
import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import filelock

from vst_jax.backbones import weights
from vst_jax.config import Recipe
from vst_jax.config.settings import differences, portable, with_overrides
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.manifests import FORMAT_VERSION, read_manifest, stored_recipe
from vst_jax.parallel import hosts
from vst_jax.selectors import LearnedSelectorConfig
from vst_jax.storage import buckets
from vst_jax.storage.files import DRAFT, PathLike, as_path, write_json
from vst_jax.training.metric_writer import METRICS
from vst_jax.writers.voices import voice_settings

_MANIFEST = "run.json"


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What a run began with, which is its `run.json`. Format version 1 has neither of the last two fields."""

    recipe: Recipe
    data: str  # This is `Prepared.fingerprint`.
    inputs: str  # This is `Prepared.inputs`.
    writer_base: str  # The fingerprint of the writer's base model.

    @classmethod
    def read(cls, workdir: Path) -> Self:
        """Reads the record of a workdir of any released format version."""
        path = workdir / _MANIFEST
        manifest = read_manifest(path, "a workdir", "recipe", "data")
        recipe = stored_recipe(path, manifest)
        return cls(recipe, manifest["data"], manifest.get("inputs", ""), manifest.get("writer_base", ""))

    def is_on(self, prepared: Prepared) -> bool:
        """Says whether this is the run's data. Format version 1 knows only the text."""
        same_inputs = self.inputs == prepared.inputs or not self.inputs or not prepared.inputs
        return self.data == prepared.fingerprint and same_inputs

    def extended_to(self, recipe: Recipe, prepared: Prepared) -> Self:
        """Returns this record with a recipe's epochs of the writer, if those are more, and else this very record.

        No stage follows the writer's, so nothing else was learned from its shorter run.
        """
        was = self.recipe.writer.schedule
        now = recipe.writer.schedule
        steps_per_epoch = math.ceil(len(prepared.split("train")) / was.batch_size)
        if now.epoch_count(steps_per_epoch) <= was.epoch_count(steps_per_epoch):
            return self
        return dataclasses.replace(
            self, recipe=with_overrides(self.recipe, {"writer.schedule.epochs": now.epochs}, "config")
        )

    def changes_in(self, recipe: Recipe) -> str:
        """Describes the changes in a recipe that would alter what this run learns, or returns ""."""
        changes = differences(self.recipe, recipe)
        if changes or not recipe.writer.planned:
            return changes
        # A writer that learns from the selector's plans depends on how they are made.
        began_with = self.recipe.selector
        selector = recipe.selector
        if isinstance(selector, LearnedSelectorConfig) and isinstance(began_with, LearnedSelectorConfig):
            selector = dataclasses.replace(selector, schedule=began_with.schedule)
        return differences(began_with, selector, "config.selector", resumables=True)


@dataclasses.dataclass(frozen=True)
class Workdir:
    """A run's folder, while that run holds it."""

    path: Path
    check_held: Callable[[], None]  # It raises if another run has taken the workdir over.

    @property
    def model(self) -> Path:
        """The model folder, which is written at the end."""
        return self.path / "model"

    @property
    def checkpoints(self) -> Path:
        """The folder that has a folder of checkpoints for each stage."""
        return self.path / "checkpoints"

    def began_with(self) -> Recipe | None:
        """Returns the recipe of the run that the workdir holds, or None if it is new."""
        return RunRecord.read(self.path).recipe if (self.path / _MANIFEST).exists() else None

    def claim(self, recipe: Recipe, prepared: Prepared) -> None:
        """Marks a new workdir as this run's, or checks that an old one is."""
        base = recipe.writer.base_model()
        writer_base = weights.fingerprint(base) if base else ""
        if not (self.path / _MANIFEST).exists():
            self._begin(RunRecord(portable(recipe), prepared.fingerprint, prepared.inputs, writer_base))
        began_as = RunRecord.read(self.path)
        record = began_as.extended_to(recipe, prepared)
        changes = record.changes_in(recipe)
        if changes:
            raise UserError(f"{self.path}: holds a run of another recipe ({changes}); choose another workdir")
        if not record.is_on(prepared):
            raise UserError(f"{self.path}: holds a run on other data; choose another workdir")
        if record.writer_base not in ("", writer_base):
            raise UserError(f"{self.path}: holds a run on other weights of {base}; choose another workdir")
        if record is not began_as:
            self._write(record)
        if voice_settings(recipe.writer) and prepared.has("train", "utterances") and base and not record.writer_base:
            logging.getLogger(__name__).warning(
                "%s: began in format version 1, whose writer also learned from the traits that are now refused. It "
                "goes on without them, in fewer steps. For a writer that never saw them, use a new workdir.",
                self.path,
            )

    def _begin(self, record: RunRecord) -> None:
        for path in (self.model, self.checkpoints, self.path / METRICS):
            if path.exists():
                raise UserError(f"{path}: is not from a run, and training would replace it; choose another workdir")
        self._write(record)

    def _write(self, record: RunRecord) -> None:
        write_json(self.path / _MANIFEST, {"format_version": FORMAT_VERSION} | dataclasses.asdict(record))


@contextlib.contextmanager
def _held(path: Path) -> Iterator[Callable[[], None]]:
    """Locks the workdir, and yields a function that raises if the lock has been lost."""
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
        # A run that was killed may have left drafts behind.
        for pattern in (".metrics.jsonl.*", ".run.json.*", "checkpoints/*/.*"):
            for draft in path.glob(pattern + DRAFT):
                shutil.rmtree(draft)
        yield lambda: None


@contextlib.contextmanager
def open_workdir(workdir: PathLike) -> Iterator[Workdir]:
    """Opens a workdir, for one run at a time. Only the leader touches it."""
    path = hosts.together(lambda: as_path(workdir))
    with contextlib.ExitStack() as stack:
        check_held = hosts.on_leader(lambda: stack.enter_context(_held(path)))
        try:
            yield Workdir(path, check_held or (lambda: None))
        except OSError as error:
            if error.strerror and not error.filename:  # A full disk names no file.
                error.filename = str(path)
            raise
