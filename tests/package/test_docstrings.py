"""The docstrings of all public names agree with the code.

They are parsed by griffe, which also reads them for the API page.
"""

import inspect
import re
from functools import cached_property
from importlib import import_module

import griffe
import mlrs
import numpy as np
import pytest
from mlrs import _registry
from mlrs.linear_model import Summary
from mlrs.tree._structure import Tree

from tests.support.registry import ALL_ESTIMATORS, problem, reads_text

MODULES = [
    mlrs,
    *(import_module(f"mlrs.{_registry.public_module(name)}") for name in _registry.FAMILIES),
    *(import_module(f"mlrs.{name}") for name in ("dask", "inspection", "metrics", "plot")),
]
EXPORTED = [getattr(module, name) for module in MODULES for name in module.__all__]
CLASSES = list(dict.fromkeys([*filter(inspect.isclass, EXPORTED), Tree]))
#: Users are given these, and never call their constructors.
RESULTS = (Summary, Tree)


def our_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("mlrs.")]


def public_methods(cls):
    """The functions behind the methods and properties that mlrs defines for a class."""
    for name in {name for base in our_bases(cls) for name in vars(base)}:
        member = getattr(cls, name, None)
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, cached_property):
            member = member.func
        # scikit-learn adds methods such as `set_fit_request` to each subclass.
        is_ours = inspect.isfunction(member) and member.__module__.startswith("mlrs.")
        if is_ours and not name.startswith("_"):
            yield inspect.unwrap(member)


def name_of(subject):
    return f"{subject.__module__}.{subject.__qualname__}"


METHODS = {method for cls in CLASSES for method in public_methods(cls)}
FUNCTIONS = sorted({*filter(inspect.isfunction, EXPORTED), *METHODS}, key=name_of)
CALLABLES = [*(cls for cls in CLASSES if cls not in RESULTS), *FUNCTIONS]


def docstring(subject):
    """Not `inspect.getdoc`, which would fall back on that of a base class."""
    return inspect.cleandoc(subject.__doc__ or "")


def section(subject, kind):
    """The entries of one section of a docstring, or none if it has no such section."""
    sections = griffe.Docstring(docstring(subject)).parse("numpy", warnings=False)
    return [entry for found in sections if found.kind.value == kind for entry in found.value]


def parameters(subject):
    """The default of each parameter, by its name as numpydoc writes it."""
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return {
        stars.get(parameter.kind, "") + name: parameter.default
        for name, parameter in inspect.signature(subject).parameters.items()
        if name != "self"
    }


def assert_attributes_are_documented(instance):
    cls = type(instance)
    documented = [entry.name for entry in section(cls, "attributes")]
    present = {
        name
        for name in set(dir(instance)) - set(getattr(instance, "get_params", dict)())
        if not name.startswith("_") and hasattr(instance, name)
        if not inspect.isroutine(getattr(instance, name))
    }
    assert len(documented) == len(set(documented))
    assert present - set(documented) == set()

    # Only some settings give the others, so it is enough that the class defines or saves them.
    declared = {entry.attribute for base in our_bases(cls) for entry in getattr(base, "_saved", ())}
    assert set(documented) - present - declared - set(dir(cls)) == set()


def test_the_search_finds_wrapped_and_inherited_methods():
    found = {function.__qualname__ for function in FUNCTIONS}
    assert {
        "KernelClassifier.predict_proba",
        "Forest.fit",
        "PCA.transform",
        "KernelMachine.coef_",
    } <= found
    assert {"LinearRegression.singular_", "Tree.branches", "thread_limit", "dendrogram"} <= found


@pytest.mark.parametrize("subject", [*CLASSES, *FUNCTIONS], ids=name_of)
def test_there_is_a_summary_and_every_entry_is_complete(subject):
    summary = docstring(subject).split("\n\n")[0]
    assert summary.endswith(".")
    assert "\n" not in summary
    for kind in "parameters", "attributes", "returns":
        for entry in section(subject, kind):
            assert entry.annotation, f"{entry.name} has no type."
            assert entry.description, f"{entry.name} has no description."
            assert not entry.description.startswith("As for"), f"Describe {entry.name} here."


@pytest.mark.parametrize("subject", CALLABLES, ids=name_of)
def test_parameters_are_those_of_the_signature(subject):
    assert [entry.name for entry in section(subject, "parameters")] == list(parameters(subject))


@pytest.mark.parametrize("subject", CALLABLES, ids=name_of)
def test_defaults_are_those_of_the_signature(subject):
    # Values are compared by `repr`, since 1 and 1.0 can mean a count and a fraction.
    documented = {
        entry.name: repr(eval(entry.value, {"np": np}))
        for entry in section(subject, "parameters")
        if entry.value is not None
    }
    assert documented == {
        name: repr(default)
        for name, default in parameters(subject).items()
        if default is not inspect.Parameter.empty
    }

    # If a type starts with a set, griffe takes its first item as the default and drops the rest of
    # the line. So put the default first, and write "float or {...}" if there are other types.
    for first, rest in re.findall(r"^\w+ : \{([^,]+)[^}]*\}(.*)$", docstring(subject), re.M):
        assert rest == f", default={first}"


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_what_is_returned_is_documented(function):
    returns_something = inspect.signature(function).return_annotation not in ("None", None)
    assert bool(section(function, "returns")) == returns_something


@pytest.mark.parametrize("cls", CLASSES, ids=name_of)
def test_every_class_has_an_example(cls):
    assert any(">>>" in text for _, text in section(cls, "examples"))


@pytest.mark.parametrize("entry", ALL_ESTIMATORS, ids=str)
def test_attributes_are_those_of_a_fitted_model(entry):
    model = entry.make()
    X, y = problem(model)
    # A Boltzmann machine takes values from 0 to 1.
    assert_attributes_are_documented(model.fit(X if reads_text(model) else X / X.max(), y))


def test_attributes_are_those_of_the_classes_that_are_not_estimators():
    X, y = [[0], [1], [2]], [0, 1, 3]
    instances = [
        mlrs.KDTree(X),
        mlrs.LinearRegression().fit(X, y).summary(X, y),
        mlrs.DecisionTreeRegressor().fit(X, y).tree_,
        mlrs.inspection.TreeExplainer(mlrs.DecisionTreeRegressor().fit(X, y)),
    ]
    assert set(map(type, instances)) == {cls for cls in CLASSES if not hasattr(cls, "fit")}
    for instance in instances:
        assert_attributes_are_documented(instance)
