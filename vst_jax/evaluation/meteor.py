"""Computes METEOR 1.5 with the jar that pycocoevalcap ships.

That package's wrapper passes other flags than the published results used, and can wait forever on the jar's pipe.
"""

import importlib.resources
import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vst_jax.errors import describe

_logger = logging.getLogger(__name__)

# The time limit is many times what the jar takes.
_START_SECONDS = 120
_PAIR_SECONDS = 0.25

_SCORE_LINE = re.compile(rb"(?m)^(?:Segment \d+|Final) score:\s+(\S+)")
_QUOTED_BYTES_PER_STREAM = 200


def meteor(texts: Sequence[str], references: Sequence[list[str]]) -> tuple[float, list[float]] | None:
    """Returns the corpus score and each story's best, out of 100; or None, with the reason logged.

    Args:
        texts: The stories, each on a single line.
        references: Each story's references, each on a single line.
    """
    java = shutil.which("java")
    if not java:
        _logger.warning("METEOR needs Java on the PATH: install a runtime, as with `apt install default-jre-headless`.")
        return None
    process = _run_jar(java, texts, references)
    if process is None:
        return None

    scores = [100 * float(score) for score in _SCORE_LINE.findall(process.stdout)]
    if process.returncode or len(scores) != len(texts) + 1:
        _logger.warning("METEOR is left out: Java failed with status %d (%s).", process.returncode, _complaint(process))
        return None
    *story_scores, corpus_score = scores
    return corpus_score, story_scores


def _run_jar(
    java: str, texts: Sequence[str], references: Sequence[list[str]]
) -> subprocess.CompletedProcess[bytes] | None:
    """Returns the finished process or, if it does not start or finish, None, with the reason logged."""
    jar = importlib.resources.files("pycocoevalcap.meteor") / "meteor-1.5.jar"
    # The jar wants as many references for every story, and keeps the best, so repeats change nothing.
    per_story = max(len(story_references) for story_references in references)
    reference_lines = [line for story_references in references for line in _repeated(story_references, per_story)]
    command = [java, "-Xmx2G", "-jar", str(jar), "texts", "references", "-l", "en", "-t", "hter", "-r", str(per_story)]
    seconds = _START_SECONDS + _PAIR_SECONDS * len(reference_lines)

    with tempfile.TemporaryDirectory() as folder:
        _write_lines(Path(folder, "texts"), texts)
        _write_lines(Path(folder, "references"), reference_lines)
        try:
            return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            _logger.warning("METEOR is left out: Java gave no answer in %.0f seconds.", seconds)
        except OSError as error:
            _logger.warning("METEOR is left out: Java did not start (%s).", describe(error))
    return None


def _repeated(lines: list[str], count: int) -> list[str]:
    return [lines[index % len(lines)] for index in range(count)]


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _complaint(process: subprocess.CompletedProcess[bytes]) -> str:
    """Returns, on one line, what Java said when it failed."""
    # The virtual machine gives its own reasons, such as too little memory, on stdout.
    output = process.stderr[:_QUOTED_BYTES_PER_STREAM] + b" " + process.stdout[-_QUOTED_BYTES_PER_STREAM:]
    return " ".join(output.decode(errors="replace").split())
