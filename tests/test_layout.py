import ast
import tomllib
from pathlib import Path

import vst_jax

ROOT = Path(vst_jax.__file__).parent
SOURCES = sorted(ROOT.rglob("*.py"))
# A module may import from its own entry, and from those after it.
ORDER = """
__main__ cli serve configs papers inspection training generation storytelling pipeline selectors writers report
evaluation data personas components concepts decoding formats backbones nn parallel recipes types config text
photos storage errors
""".split()


def imported_parts(tree):
    """Yields the top-level part of the package that each import names. The package's own names are lazy, and free."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "vst_jax":
            parts = node.module.split(".")[1:2] or [alias.name for alias in node.names]
            yield from (part for part in parts if part not in vst_jax.__all__)


def test_imports_run_one_way():
    for path in SOURCES:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        if own not in ("__init__", "configs"):
            for other in imported_parts(ast.parse(path.read_text("utf-8"))):
                assert ORDER.index(other) >= ORDER.index(own), f"{path} imports {other}"


def test_every_package_is_listed_for_installing():
    project = tomllib.loads((ROOT.parent / "pyproject.toml").read_text("utf-8"))
    packages = {".".join(path.parent.relative_to(ROOT.parent).parts) for path in SOURCES}
    assert packages | {"vst_jax.configs"} == set(project["tool"]["setuptools"]["packages"])


def test_the_main_path_names_no_untyped_value():
    """Only the leaves of a Flax module's `Params` are of no fixed type there."""
    folders = ("storytelling", "selectors", "writers", "components", "decoding")
    files = ["pipeline.py", "config/kinds.py", *(f"training/{name}.py" for name in ("train", "loop", "feed", "steps"))]
    main_path = [path for folder in folders for path in (ROOT / folder).rglob("*.py")] + [ROOT / name for name in files]
    for path in main_path:
        names = {node.id for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Name)}
        assert names.isdisjoint({"Any", "PyTree"}), path
