"""METEOR 1.5, by the jar that pycocoevalcap ships.

Its own wrapper passes other flags than the published figures used, and can wait forever on the jar's pipe.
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

_START_SECONDS, _PAIR_SECONDS = 120, 0.25  # Many times what the jar takes.


def meteor(texts: Sequence[str], references: Sequence[list[str]]) -> tuple[float, list[float]] | None:
    """The corpus score and each story's best, out of 100; or None, with the reason logged. Texts are single lines."""
    log = logging.getLogger(__name__)
    if not (java := shutil.which("java")):
        log.warning("METEOR needs Java on the PATH: install a runtime, as with `apt install default-jre-headless`.")
        return None
    jar = importlib.resources.files("pycocoevalcap.meteor") / "meteor-1.5.jar"
    most = max(map(len, references))
    # The jar wants as many references for every story, and keeps the best, so repeats change nothing.
    evened = [own[index % len(own)] for own in references for index in range(most)]
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in (("texts", texts), ("references", evened)):
            Path(folder, name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        command = [java, "-Xmx2G", "-jar", str(jar), "texts", "references", "-l", "en", "-t", "hter", "-r", str(most)]
        limit = _START_SECONDS + _PAIR_SECONDS * len(evened)
        try:
            run = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=limit)
        except subprocess.TimeoutExpired:
            log.warning("METEOR is left out: Java gave no answer in %.0f seconds.", limit)
            return None
        except OSError as error:
            log.warning("METEOR is left out: Java did not start (%s).", describe(error))
            return None
    scores = [100 * float(score) for score in re.findall(rb"(?m)^(?:Segment \d+|Final) score:\s+(\S+)", run.stdout)]
    if run.returncode or len(scores) != len(texts) + 1:
        # The virtual machine gives its own reasons, such as too little memory, on stdout.
        said = (run.stderr[:200] + b" " + run.stdout[-200:]).decode(errors="replace")
        log.warning("METEOR is left out: Java failed with status %d (%s).", run.returncode, " ".join(said.split()))
        return None
    return scores[-1], scores[:-1]
