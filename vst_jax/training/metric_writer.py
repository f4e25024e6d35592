"""What the leader records of a stage as it runs: lines of `metrics.jsonl`, TensorBoard events and a profiler trace."""

import contextlib
import html
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

import jax
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from vst_jax.parallel import hosts
from vst_jax.storage import buckets
from vst_jax.storage.files import replacing

METRICS = "metrics.jsonl"
EVENTS = "tensorboard"
_UPLOAD_SECONDS = 30


class MetricWriter:
    """Records a stage's progress. This base class records nothing, which is right for every host but the leader."""

    def write(self, step: int, metrics: dict[str, float], previews: Sequence[str] = ()) -> None:
        """Records a step's metrics, and any texts that show what the model makes of some examples."""

    def trace(self, on: bool) -> None:
        """Starts or stops the profiler."""

    def flush(self) -> None:
        """Makes the records last. It comes before a checkpoint, so that no finished step lacks its line."""


class _FileWriter(MetricWriter):
    """Writes to `folder`. For a workdir in a bucket, that is a scratch folder, whose changed files are uploaded."""

    def __init__(self, workdir: Path, folder: Path, stage: str, done: int) -> None:
        self._workdir = workdir
        self._folder = folder
        self._stage = stage
        self._is_tracing = False
        self._uploaded_sizes: dict[Path, int] = {}
        self._last_flush = time.monotonic()
        self._keep_lines_up_to(done)
        (folder / EVENTS / stage).mkdir(parents=True, exist_ok=True)
        # `SummaryWriter` puts a multiprocessing queue before this class. A killed process would then lose events
        # of steps that its checkpoint covers, and print a warning about leaked semaphores.
        self.events = EventsWriter(str(folder / EVENTS / stage / "events"), f".{time.time_ns()}")
        # This makes TensorBoard drop what an earlier process recorded of the steps that will run again.
        self.events.write_event(Event(step=done + 1, session_log=SessionLog(status=SessionLog.START)))

    def _keep_lines_up_to(self, done: int) -> None:
        """Drops the lines of this stage's later steps, which will run again, and a line that was cut short."""
        earlier = self._workdir / METRICS
        whole_lines = earlier.read_bytes().split(b"\n")[:-1] if earlier.exists() else []
        with replacing(self._folder / METRICS) as draft, draft.open("wb") as file:
            for line in whole_lines:
                row = json.loads(line)
                if row["stage"] != self._stage or row["step"] <= done:
                    file.write(line + b"\n")

    @override
    def write(self, step: int, metrics: dict[str, float], previews: Sequence[str] = ()) -> None:
        with (self._folder / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": self._stage, "step": step} | metrics) + "\n")
        summaries = [summary.scalar(name, value) for name, value in metrics.items()]
        if previews:
            # TensorBoard reads text as Markdown.
            text = "\n\n".join(f"<pre>{html.escape(preview)}</pre>" for preview in previews)
            summaries.append(summary.text("samples", text))
        for entry in summaries:
            self.events.write_event(Event(wall_time=time.time(), step=step, summary=entry))
        self.events.flush()
        if time.monotonic() > self._last_flush + _UPLOAD_SECONDS:
            self.flush()

    @override
    def trace(self, on: bool) -> None:
        if on and not self._is_tracing:
            jax.profiler.start_trace(self._folder / EVENTS / self._stage)
        elif self._is_tracing and not on:
            jax.profiler.stop_trace()
        self._is_tracing = on

    @override
    def flush(self) -> None:
        self._last_flush = time.monotonic()
        with (self._folder / METRICS).open("a") as file:
            os.fsync(file.fileno())
        if not buckets.holds(self._workdir):
            return
        for path in filter(Path.is_file, self._folder.rglob("*")):
            size = path.stat().st_size
            if self._uploaded_sizes.get(path) != size:
                buckets.upload(path, self._workdir / path.relative_to(self._folder).as_posix())
                self._uploaded_sizes[path] = size


@contextlib.contextmanager
def open_metric_writer(workdir: Path, stage: str, done: int) -> Iterator[MetricWriter]:
    """Opens the records of a stage that goes on after step `done`."""
    if not hosts.leads():
        yield MetricWriter()
        return
    with tempfile.TemporaryDirectory() as scratch:
        writer = _FileWriter(workdir, Path(scratch) if buckets.holds(workdir) else workdir, stage, done)
        with contextlib.closing(writer.events):
            try:
                yield writer
            finally:
                writer.trace(False)
        writer.flush()
