"""The direction of imports, between packages and within them."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bio_vision

PACKAGE_DIRECTORY = Path(bio_vision.__file__).parent
LAYERS = [
    "core",
    "models",
    "vap",
    "cameras depth drawing memory",
    "learning mounts outputs",
    "sim",
    "asm3d settings",
    "pipeline",
    "__init__",
    "gaze web",
    "nodes",
    "cli",
    "__main__",
]
"""A top-level package or module may import only from the lines above its own."""
LAYER_INDEX = {name: index for index, names in enumerate(LAYERS) for name in names.split()}


def list_imports():
    """Pairs of an importing module's path parts and the dotted name that it imports."""
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield parts, prefix + alias.name


def list_internal_imports():
    """Pairs of the path parts of an importing and an imported module of the package."""
    for importer, name in list_imports():
        top_name, *parts = name.split(".")
        if top_name == "bio_vision":
            path = PACKAGE_DIRECTORY.joinpath(*parts)
            while not (path.is_dir() or path.with_suffix(".py").exists()):
                path = path.parent
            path = path / "__init__" if path.is_dir() else path
            yield importer, path.relative_to(PACKAGE_DIRECTORY).parts


def test_only_the_nodes_import_ros():
    def is_ros(name):
        top_name = name.split(".")[0]
        return top_name == "rclpy" or top_name.endswith(("_msgs", "_srvs", "_interfaces"))

    assert {importer[0] for importer, name in list_imports() if is_ros(name)} == {"nodes"}


def test_imports_follow_the_layers():
    upward_imports = {
        (importer, imported)
        for importer, imported in list_internal_imports()
        if imported[0] != importer[0] and LAYER_INDEX[imported[0]] >= LAYER_INDEX[importer[0]]
    }
    assert not upward_imports


@pytest.mark.parametrize("depth", [2, None], ids=["sub-packages", "modules"])
def test_imports_have_no_cycle(depth):
    dependencies = defaultdict(set)
    for importer, imported in list_internal_imports():
        if importer[:depth] != imported[:depth]:
            dependencies[importer[:depth]].add(imported[:depth])
    # The sort raises CycleError, which lists the cycle.
    assert len(list(TopologicalSorter(dependencies).static_order())) > len(LAYERS)


def test_nodes_do_not_import_the_docs_generator():
    assert (PACKAGE_DIRECTORY / "nodes" / "reference.py").exists()
    assert ("nodes", "reference") not in {imported for _, imported in list_internal_imports()}


def test_package_imports_nothing_that_is_not_installed_with_it():
    top_names = {name.split(".")[0] for _, name in list_imports()}
    assert "numpy" in top_names
    assert not top_names & {"benchmarks", "examples", "test", "training"}
