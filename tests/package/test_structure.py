"""The shape of the Python package: its layers, its seams, and its one registration."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import mlrs
import pytest
from mlrs import _registry
from mlrs._estimator.saving import Persistent
from mlrs._registry import FAMILIES

PACKAGE = Path(mlrs.__file__).parent
API_PAGE = Path(__file__).parents[2] / "docs" / "api.md"

#: Each of these imports only those before it.
SHARED = (
    *("_core", "_borrowed", "_registry", "_runtime", "_checks"),
    *("_input", "_table", "_estimator", "_tools"),
)
#: These work on models of any family, and nothing else imports them, but for `inspection` and
#: `_runner`, which reach scikit-learn's models through `interop`.
CLIENTS = ("__main__", "_files", "_runner", "dask", "inspection", "interop", "plot")


def module_name(path):
    return ".".join(("mlrs", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    )


MODULES = {
    module_name(path): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}


def package_of(module):
    return [*module.split("."), ""][1]


def nodes_that_run(node):
    """All of a syntax tree but what is only for type checkers."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from nodes_that_run(child)


def imports(module, walk=ast.walk):
    """The modules of mlrs that one imports."""
    found = set()
    for node in walk(MODULES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import."
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                found.add(name if name in MODULES or name == "mlrs._core" else node.module)
    return {name for name in found if name.split(".")[0] == "mlrs"}


def may_import(module, imported):
    own = package_of(module)
    other = package_of(imported)
    if own == other or (own, imported) == ("inspection", "mlrs.interop"):
        return True
    if (own, other) in (("__main__", "_runner"), ("_runner", "interop")):
        return True
    if own in SHARED:
        return other in SHARED[: SHARED.index(own)]
    if other in SHARED:
        return True
    if own in CLIENTS:
        return own != "_files" and other in FAMILIES
    is_public = other in FAMILIES and "._" not in imported
    return is_public or (own, other) == ("ensemble", "tree")


def test_imports_go_downward():
    upward = [
        f"{module} imports {imported}"
        for module in MODULES.keys() - {"mlrs"}
        for imported in imports(module)
        if not may_import(module, imported)
    ]
    assert upward == []


def test_no_modules_import_each_other():
    TopologicalSorter({module: imports(module, nodes_that_run) for module in MODULES}).prepare()


def test_every_package_has_a_layer():
    assert set(map(package_of, MODULES)) <= {"", "metrics", *SHARED, *FAMILIES, *CLIENTS}


#: Private names that belong to Python, to Dask and to scikit-learn.
NOT_OURS = {
    *("_asdict", "_make", "_replace", "_run_module_as_main", "_meta"),
    *("_metadata_request", "_missing_indices", "_parameter_constraints", "_sklearn_output_config"),
}
#: Objects whose private attributes may be used: `self`, and scikit-learn's side of a conversion.
OWN_OBJECTS = ("self", "converted", "original")


def private_uses(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, attr=name):
                pass
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr" | "delattr"),
                args=[owner, ast.Constant(value=name), *_],
            ):
                pass
            case ast.Subscript(
                value=ast.Call(func=ast.Name(id="vars"), args=[owner])
                | ast.Attribute(value=owner, attr="__dict__"),
                slice=ast.Constant(value=name),
            ):
                pass
            case _:
                continue
        is_private = name.startswith("_") and not name.startswith("__") and name not in NOT_OURS
        if is_private and ast.unparse(owner) not in OWN_OBJECTS:
            yield f"line {node.lineno}: {ast.unparse(node)}"


@pytest.mark.parametrize("module", [name for name in MODULES if package_of(name) in CLIENTS])
def test_clients_read_no_private_attribute_of_a_model(module):
    advice = "Use a public attribute, `saved_field`, or a `PartitionedFit`."
    assert list(private_uses(MODULES[module])) == [], advice


def test_the_scan_sees_each_way_to_read_a_private_attribute():
    source = "model._a, getattr(model, '_b'), vars(model)['_c'], model.__dict__['_d'], self._e"
    assert len(list(private_uses(ast.parse(source)))) == 4


def subclasses(cls):
    for child in cls.__subclasses__():
        yield child
        yield from subclasses(child)


def test_every_finished_class_is_registered():
    registered = set(_registry.classes())
    ours = {cls for cls in subclasses(Persistent) if cls.__module__.startswith("mlrs.")}
    leaves = {cls for cls in ours if ours.isdisjoint(cls.__subclasses__())}
    assert leaves - registered == set(), "Add these to the `__all__` of their family."
    for cls in registered:
        family = import_module(f"mlrs.{_registry.public_module(_registry.family_of(cls))}")
        assert getattr(mlrs, cls.__name__) is getattr(family, cls.__name__) is cls


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_known_to_what_cannot_read_the_registry(family):
    module = _registry.public_module(family)
    star = f"from mlrs.{module} import *"
    assert star in ast.unparse(MODULES["mlrs"]), f"For type checkers, add `{star}` to mlrs."
    block = f"::: mlrs.{module}\n"
    assert block in API_PAGE.read_text(encoding="utf-8"), f"Add `{block}` to docs/api.md."
    assert f"mlrs.interop._{family}" in MODULES, "Add its `COUNTERPARTS`, for `to_sklearn`."
