"""Names for local models that can be stored, because they hold no path."""

import hashlib
import re
from pathlib import Path

from vst_jax.storage.files import sampled_digest


def portable_name(name: str) -> str:
    """Returns a name for a local file or folder that comes from its content. A hub name stays as it is."""
    path = Path(name)
    bundled = re.search(r"(?:^|/)vst_jax/starter(/[^/]+)?$", path.as_posix())
    if bundled:
        # The bundled model is not named by its content, or an upgrade would end a run that began on it.
        return f"bundled:{bundled[1] or '/'}"
    if not name or not path.exists():
        return name
    files = [path]
    if path.is_dir():
        # These are a base model's weights, or else a model folder's parts.
        patterns = ("model*.safetensors", "pytorch_model*.bin", "*.safetensors")
        files = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
    digests = "".join(map(sampled_digest, files))
    return "local:" + hashlib.sha256(digests.encode()).hexdigest()[:16]


def same_model(one: str, other: str) -> bool:
    """Says whether two names mean one model. Copies are the same wherever they lie, and revisions are ignored."""
    return portable_name(one).partition("@")[0] == portable_name(other).partition("@")[0]
