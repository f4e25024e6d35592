import ast
from pathlib import Path

import vst_jax

# A module may import from its own entry, and from those after it.
ORDER = """
__main__ cli configs papers inspection training generation storytelling pipeline selectors writers report evaluation
data personas components models concepts decoding formats backbones nn text
parallel recipes config types photos storage errors""".split()


def test_imports_run_one_way():
    root = Path(vst_jax.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        if own in ("__init__", "configs"):
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "vst_jax":
                for other in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert ORDER.index(other) >= ORDER.index(own), f"{path} imports {other}"
