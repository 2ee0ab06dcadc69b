"""The crate's modules import only from the floors below them, and no files import in a cycle.

docs/architecture.md has the map. Unit tests may import what they like.
"""

import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"

#: From the bottom up. A module may import those of the rows before its own.
FLOORS = [
    ["error", "float", "rng", "memory", "simd", "parallel"],
    ["data"],
    ["linalg"],
    ["optim"],
    ["spatial"],
    ["tree"],
    [
        "bayes",
        "cluster",
        "decomposition",
        "ensemble",
        "linear",
        "manifold",
        "neighbors",
        "neural",
        "preprocessing",
        "svm",
        "text",
    ],
    ["python"],
]
FLOOR_OF = {module: height for height, row in enumerate(FLOORS) for module in row}

USE = re.compile(r"(pub(?:\([\w ]+\))? )?\buse ([^;]+);")

pytestmark = pytest.mark.skipif(not SOURCE.is_dir(), reason="needs the Rust source")


def module_of(file):
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def without_tests_and_prose(code):
    code = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", code, flags=re.MULTILINE)[0]
    return re.sub(r'//.*|"(?:\\[\s\S]|[^"\\])*"', "", code)


@cache
def modules():
    """The code of each module that is compiled outside tests, by its path."""
    files = {module_of(file): file.read_text("utf-8") for file in SOURCE.rglob("*.rs")}
    for_tests = {
        (*module, name)
        for module, code in files.items()
        for name in re.findall(r"#\[cfg\(test\)\]\n(?:pub\(\w+\) )?mod (\w+);", code)
    }
    return {
        module: without_tests_and_prose(code)
        for module, code in files.items()
        if not any(module[: len(hidden)] == hidden for hidden in for_tests)
    }


def leaves(tree):
    """The (name, path) of each import in the tree of a `use` declaration."""
    prefixes = [()]
    path = ()
    for token in re.findall(r"as \w+|\w+|[{},]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token.startswith("as "):
            yield token[3:], prefixes[-1] + path
            path = ()
        elif token in ",}":
            if path:
                whole = prefixes[-1] + (() if path == ("self",) else path)
                yield whole[-1], whole
            path = ()
            if token == "}":
                prefixes.pop()
        else:
            path += (token,)


@cache
def imported_names(module):
    return dict(leaf for _, tree in USE.findall(modules()[module]) for leaf in leaves(tree))


def definer(module, path):
    """The module that defines what `path` names in `module`, past every re-export.

    It is `module` itself for what other crates define.
    """
    for position, name in enumerate(path):
        imported = imported_names(module).get(name)
        if name == "crate":
            module = ()
        elif name == "super":
            module = module[:-1]
        elif (*module, name) in modules():
            module = (*module, name)
        elif imported and imported[0] != name:
            return definer(module, imported + path[position + 1 :])
        else:
            break
    return module


def dependencies(module):
    """The modules whose items the code of `module` names. A re-export does not count."""
    code = USE.sub("", modules()[module])
    paths = [tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+", code)]
    for is_public, tree in USE.findall(modules()[module]):
        for name, path in leaves(tree):
            is_module = definer(module, path)[-1:] == path[-1:]
            is_named = re.search(rf"(?<![\w:.]){name}\b(?!::[a-z])", code)
            if not is_module and (is_named or not is_public):
                paths.append(path)
    return {definer(module, path) for path in paths} - {module}


@cache
def graph():
    return {module: dependencies(module) for module in modules()}


def test_imports_are_followed_through_re_exports():
    assert ("data", "matrix") in graph()["linalg", "design", "products"]
    assert ("error",) in graph()["data", "weights"]


def test_every_module_has_a_floor():
    assert {module[0] for module in modules() if module} == set(FLOOR_OF)


def test_modules_import_only_from_lower_floors():
    upward = [
        f"{'::'.join(module)} imports {'::'.join(used)}"
        for module, uses in graph().items()
        for used in uses
        if module and used and module[0] != used[0]
        if FLOOR_OF[used[0]] >= max(FLOOR_OF[module[0]], 1)
    ]
    assert not upward


def test_no_files_import_one_another():
    try:
        TopologicalSorter(graph()).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join("::".join(module) for module in error.args[1]))


def test_only_linalg_names_faer_and_only_the_bindings_name_pyo3():
    for module, code in modules().items():
        assert "faer::" not in code or module[0] == "linalg", module
        assert "pyo3::" not in code or module[0] == "python", module
