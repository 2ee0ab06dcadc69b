"""A name that mlrs lacks is scikit-learn's, and the manual says which names are ours."""

import ast
import re
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import mlrs
import pytest
from mlrs import _registry

PACKAGE = Path(mlrs.__file__).parent
NAMES_PAGE = Path(__file__).parents[2] / "docs" / "names.md"

#: The modules that both libraries have.
SHARED = [*map(_registry.public_module, _registry.FAMILIES), "inspection", "metrics"]


def imported(module, name):
    scope = {}
    exec(f"from {module} import {name}", scope)
    return scope[name]


@pytest.mark.parametrize("path", SHARED)
def test_each_name_is_ours_or_else_scikit_learns(path):
    ours = import_module(f"mlrs.{path}")
    theirs = import_module(f"sklearn.{path}")
    own_names = set(vars(ours))
    lacking = {name for name in theirs.__all__ if name in vars(theirs)} - own_names
    for name in lacking:
        assert imported(f"mlrs.{path}", name) is getattr(theirs, name)
    for name in ours.__all__:
        assert imported(f"mlrs.{path}", name).__module__.startswith("mlrs.")
    starred = {}
    exec(f"from mlrs.{path} import *", starred)
    assert lacking.isdisjoint({*starred, *dir(ours)})


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("", "clone"),
        ("", "pipeline"),
        (".datasets", "load_iris"),
        (".feature_extraction", "DictVectorizer"),
        (".feature_extraction.image", "extract_patches_2d"),
        (".gaussian_process.kernels", "RBF"),
        (".metrics.pairwise", "rbf_kernel"),
        (".model_selection", "GridSearchCV"),
        (".utils._param_validation", "Interval"),
        (".utils.validation", "check_is_fitted"),
    ],
)
def test_a_borrowed_object_is_the_original(path, name):
    original = imported(f"sklearn{path}", name)
    assert imported(f"mlrs{path}", name) is original
    assert imported(f"sklearn{path}", name) is original
    assert sys.modules[f"sklearn{path}"].__spec__.name == f"sklearn{path}"


@pytest.mark.parametrize(
    "statement",
    [
        "import mlrs.nothing",
        "import mlrs.svm._classes",
        "from mlrs import nothing",
        "from mlrs.svm import Nothing",
        "from mlrs.svm import _libsvm",
    ],
)
def test_other_names_are_errors_that_name_mlrs(statement):
    with pytest.raises(ImportError, match="'mlrs"):
        exec(statement)


def test_modules_are_borrowed_when_first_asked_for(run_script):
    found = run_script("""
        import sys
        import mlrs.svm
        assert "sklearn.svm" not in sys.modules and "sklearn.datasets" not in sys.modules

        import mlrs.datasets
        import sklearn.datasets
        assert mlrs.datasets is sklearn.datasets

        from mlrs.experimental import enable_iterative_imputer
        from mlrs.impute import IterativeImputer, SimpleImputer
        print(IterativeImputer.__module__, SimpleImputer.__module__)
        """)
    assert found == "sklearn.impute._iterative mlrs.impute._simple"


def paths_in(source):
    """The dotted path of each import in some source, and of each attribute of what it imports."""
    nodes = list(ast.walk(ast.parse(source)))
    bound = {"mlrs": "mlrs"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound |= {one.asname or one.name: prefix + one.name for one in node.names}
    yield from bound.values()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in bound and re.fullmatch(r"[\w.]+", rest):
                yield f"{bound[root]}.{rest}"


def borrowed_in(source):
    for path in paths_in(source):
        is_public = path.startswith("mlrs.") and "._" not in path
        if is_public and not path.endswith("*"):
            found = resolve_name(path)
            home = getattr(found, "__module__", None) or getattr(found, "__name__", "")
            if home.startswith("sklearn"):
                yield path


def test_mlrs_itself_borrows_nothing():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    assert [path for source in sources for path in borrowed_in(source)] == []
    assert all(cls.__module__.startswith("mlrs.") for cls in _registry.classes())


def test_the_scan_sees_each_way_to_borrow():
    source = "from mlrs import svm; from mlrs.tree import ExtraTreeRegressor; import mlrs.base"
    assert len(list(borrowed_in(source + "; svm.l1_min_c, svm.SVC, mlrs.clone"))) == 4


def test_the_manual_lists_our_names():
    rows = re.findall(r"^\| `(mlrs.*?)` \|(.*)\|(.*)\|$", NAMES_PAGE.read_text("utf-8"), re.M)
    listed = {
        module: [set(re.findall(r"`(\w+)`", cell)) for cell in cells] for module, *cells in rows
    }
    expected = {}
    for path in SHARED:
        ours = set(import_module(f"mlrs.{path}").__all__)
        theirs = set(dir(import_module(f"sklearn.{path}")))
        expected[f"mlrs.{path}"] = [ours & theirs, ours - theirs]
    for path in "dask", "plot":
        expected[f"mlrs.{path}"] = [set(), set(import_module(f"mlrs.{path}").__all__)]
    functions = {name for name in mlrs.__all__ if name[0].islower()}
    expected["mlrs"] = [{"show_versions"}, functions - {"show_versions"}]
    assert listed == expected, "Bring the table of docs/names.md up to date."
