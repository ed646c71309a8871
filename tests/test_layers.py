"""Data flows down the layers, and imports point up them."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import panelsmith

PACKAGE = Path(panelsmith.__file__).parent
LAYERS = [
    ("errors", "progress", "install", "parameters"),
    ("options",),
    ("files",),
    ("genes",),
    ("io",),
    ("reference",),
    ("selection",),
    ("evaluation",),
    ("evidence",),
    ("assays",),
    ("review",),
    ("study",),
    ("project_file",),
    ("report",),
    ("app",),
    ("cli",),
    ("__init__", "__main__", "signatures"),
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
MODULE_BY_NAME = re.compile(rf"panelsmith\.({'|'.join(DEPTH)})(\.\w+)*")  # For import_module.


@cache
def imports():
    return list(_imports())


def _imports():
    """Each file, its part of the package, and every module that it imports, as a list of words."""
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE)
        part = path.parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path, part, f"{parent}{alias.name}".split(".")
            elif isinstance(node, ast.Constant) and MODULE_BY_NAME.fullmatch(str(node.value)):
                yield path, part, node.value.split(".")


def test_imports_point_up():
    inner = [(path, part, words[1]) for path, part, words in imports() if words[0] == "panelsmith"]
    assert len(inner) > 100
    downward = {
        f"{path} imports {other}"
        for path, part, other in inner
        if other != part and DEPTH[other] >= DEPTH[part]
    }
    assert not downward


def test_only_the_dashboard_imports_streamlit():
    assert {part for _, part, words in imports() if words[0] == "streamlit"} == {"app"}


def test_no_modules_import_one_another_in_a_circle():
    modules = {path.with_suffix("").parts for path, _, _ in imports()}
    graph = {module: set() for module in modules}
    for path, _, words in imports():
        if words[0] == "panelsmith":
            graph[path.with_suffix("").parts] |= {tuple(words[1:]), tuple(words[1:-1])} & modules
    order = list(TopologicalSorter(graph).static_order())  # Raises, and names the circle.
    assert order.index(("options",)) < order.index(("study",))
