"""No module imports itself by way of others, not even for types or in a function."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import torch_geometric_cagcn

ROOT = Path(torch_geometric_cagcn.__file__).parent


def imports_in(root):
    """For each module of a package, those of the package that it imports anywhere."""
    files = {}
    for file in root.rglob("*.py"):
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = file
    # A package that loads its names lazily lists them in a stub.
    lazy = {}
    for name, file in files.items():
        if (stub := file.with_suffix(".pyi")).exists():
            for source, imported in statements_in(stub, name):
                lazy[f"{name}.{imported}"] = source

    graph = {}
    for name, file in files.items():
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        graph[name] = set()
        for source, imported in statements_in(file, package):
            while f"{source}.{imported}" in lazy:
                source = lazy[f"{source}.{imported}"]
            if f"{source}.{imported}" in files:
                source = f"{source}.{imported}"
            if source in files and source != name:
                graph[name].add(source)
    return graph


def statements_in(file, package):
    """The module and the name of each import."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((source, alias.name) for alias in node.names)


def test_the_package_has_no_import_circle():
    graph = imports_in(ROOT)
    order = list(TopologicalSorter(graph).static_order())  # It names any circle.
    assert set(order) == set(graph) and len(graph) > 100


def test_a_hidden_circle_would_be_found(tmp_path):
    root = tmp_path / "package"
    root.mkdir()
    (root / "__init__.py").write_text("")
    (root / "__init__.pyi").write_text("from .c import C as C")
    (root / "a.py").write_text("if TYPE_CHECKING:\n    import package.b")
    (root / "b.py").write_text("def f():\n    from package import C")
    (root / "c.py").write_text("from . import a")
    with pytest.raises(CycleError):
        TopologicalSorter(imports_in(root)).prepare()
