"""What the leader records of a stage as it runs: lines of `metrics.jsonl`, TensorBoard events, a profiler trace."""

import contextlib
import html
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from vst_jax.parallel import hosts
from vst_jax.storage import buckets
from vst_jax.storage.files import replacing

METRICS, EVENTS = "metrics.jsonl", "tensorboard"
_UPLOAD_EVERY = 30  # Seconds.


class Journal:
    """That of a host other than the leader, which records nothing."""

    def log(self, step: int, values: dict[str, float], samples: Sequence[str] = ()) -> None:
        pass

    def trace(self, on: bool) -> None:
        """Starts or stops the profiler."""

    def flush(self) -> None:
        """Comes before a checkpoint, so that no step that will not run again lacks its line."""


class _LeadersJournal(Journal):
    """Writes to `disk`. For a workdir in a bucket that is a scratch folder, whose changed files are uploaded whole."""

    def __init__(self, workdir: Path, disk: Path, stage: str, done: int) -> None:
        self._workdir, self._disk, self._stage, self._tracing = workdir, disk, stage, False
        self._uploaded: dict[Path, int] = {}
        self._upload_at = time.monotonic() + _UPLOAD_EVERY
        # Steps after `done` will run again, so their lines go, and so does a line that was cut short.
        lines = (workdir / METRICS).read_bytes().split(b"\n")[:-1] if (workdir / METRICS).exists() else []
        kept = [line for line in lines if (row := json.loads(line))["stage"] != stage or row["step"] <= done]
        with replacing(disk / METRICS) as draft:
            draft.write_bytes(b"".join(line + b"\n" for line in kept))
        (disk / EVENTS / stage).mkdir(parents=True, exist_ok=True)
        self.events = EventsWriter(str(disk / EVENTS / stage / "events"), f".{time.time_ns()}")
        self.events.write_event(Event(step=done + 1, session_log=SessionLog(status=SessionLog.START)))

    def log(self, step: int, values: dict[str, float], samples: Sequence[str] = ()) -> None:
        with (self._disk / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": self._stage, "step": step} | values) + "\n")
        entries = [summary.scalar(name, value) for name, value in values.items()]
        if samples:  # TensorBoard reads text as Markdown.
            entries.append(summary.text("samples", "\n\n".join(f"<pre>{html.escape(text)}</pre>" for text in samples)))
        for entry in entries:
            self.events.write_event(Event(wall_time=time.time(), step=step, summary=entry))
        self.events.flush()
        if time.monotonic() > self._upload_at:
            self.flush()

    def trace(self, on: bool) -> None:
        if on and not self._tracing:
            jax.profiler.start_trace(self._disk / EVENTS / self._stage)
        elif self._tracing and not on:
            jax.profiler.stop_trace()
        self._tracing = on

    def flush(self) -> None:
        self._upload_at = time.monotonic() + _UPLOAD_EVERY
        with (self._disk / METRICS).open("a") as file:
            os.fsync(file.fileno())
        for path in self._disk.rglob("*") if buckets.holds(self._workdir) else ():
            if path.is_file() and self._uploaded.get(path) != (size := path.stat().st_size):
                buckets.upload(path, self._workdir / path.relative_to(self._disk).as_posix())
                self._uploaded[path] = size


@contextlib.contextmanager
def open_journal(workdir: Path, stage: str, done: int) -> Iterator[Journal]:
    if not hosts.leads():
        yield Journal()
        return
    with tempfile.TemporaryDirectory() as scratch:
        journal = _LeadersJournal(workdir, Path(scratch) if buckets.holds(workdir) else workdir, stage, done)
        with contextlib.closing(journal.events):
            try:
                yield journal
            finally:
                journal.trace(False)
            journal.flush()
