"""Imports point one way, and a small fit loads none of the slow libraries."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gamlab
import gamlab.io.saving
from gamlab.bases.registry import BASES, FACTOR_BASES
from gamlab.families import Family, interfaces
from gamlab.families.links import Link
from gamlab.families.registry import FAMILIES
from gamlab.fitting.fitted import STATISTICS
from gamlab.saved import Saved
from gamlab.terms.registry import FUNCTIONS, KINDS

PACKAGE = Path(gamlab.__file__).parent
#: It knows the tags of old files.
MIGRATION = PACKAGE / "io" / "format_1.py"
LAYERS = [
    "errors",
    "messages",
    "arrays",
    "limits",
    "saved",
    "threads",
    "jit",
    "progress",
    "figures",
    "linalg",
    "datasets",
    "data",
    "arguments",
    "formula",
    "bases",
    "smoothers",
    "families",
    "matrix",
    "terms",
    "frame",
    "design",
    "fitting",
    "inference",
    "prediction",
    "diagnostics",
    "effects",
    "resampling",
    "summary",
    "plots",
    "rbridge",
    "io",
    "results",
    "model",
    "validation",
    "sklearn",
    "__init__",
]
SLOW = ["numba", "matplotlib", "statsmodels", "dask", "sklearn", "tqdm"]
SLOW += [f"scipy.{name}" for name in ("stats", "interpolate", "optimize", "integrate", "spatial", "signal")]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_a_module_imports_only_from_its_own_layer_and_earlier_ones(path):
    own = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    used = {name.split(".")[1] for name in imported_modules(path) if name.startswith("gamlab.")}
    assert used <= set(LAYERS[: own + 1])


def test_no_module_imports_a_private_name_of_another():
    names = (name for path in PACKAGE.rglob("*.py") for name in imported_modules(path))
    assert [name for name in names if name.startswith("gamlab.") and "._" in name] == []


def subclass_names(cls):
    own = (one for one in cls.__subclasses__() if one.__module__.startswith("gamlab."))
    return {name for one in own for name in (one.__name__, *subclass_names(one))}


def family_tests(source):
    """The code that imports a particular family or link, or reads the name of one except to show it."""
    nodes, classes = list(ast.walk(ast.parse(source))), subclass_names(Family) | subclass_names(Link)
    classes |= {name for name, value in vars(gamlab.families).items() if value in FAMILIES.values()}
    classes -= vars(interfaces).keys()
    shown = {node.value for node in nodes if isinstance(node, ast.FormattedValue)}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gamlab.families"):
            yield from (alias.name for alias in node.names if alias.name in classes)
        elif isinstance(node, ast.Attribute) and node not in shown:
            code = ast.unparse(node)
            reads_name = re.search(r"(family|link|links\[.*\])\.name$|family\.link$", code)
            if reads_name or node.attr in classes and code.endswith(f"families.{node.attr}"):
                yield code
        elif isinstance(node, ast.Compare | ast.MatchValue) and "famil" in source:
            texts = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant))
            yield from (text for text in texts if text in FAMILIES.keys() - {"quantile"})  # a residual too


def test_only_families_know_the_class_or_name_of_a_family_or_link():
    paths = (path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "families"))
    found = {path.relative_to(PACKAGE).as_posix(): [*family_tests(path.read_text("utf-8"))] for path in paths}
    assert {path: tests for path, tests in found.items() if tests} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from gamlab.families.classical import Quasi",
        "isinstance(family, families.binomial)",
        "model.fit.family.name in NAMES",
        "family.link.startswith('power')",
        "kind = family.links[0].name",
        "self.family == 'multinom'",
    ],
)
def test_the_boundary_of_families_notices(source):
    assert list(family_tests(source))


TERM_NAMES = (FUNCTIONS - {"s", "smooth"}) | {*BASES, *FACTOR_BASES} - {"bs"}
KIND_MODULES = {kind.__module__ for kind in KINDS} | {
    "gamlab.terms.penalized",
    "gamlab.terms.registry",
}


def term_tests(source):
    """The places that name a kind of term or a basis, or read a call to work out what the term declares."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) if text in TERM_NAMES:
                yield text
            case ast.ImportFrom(module=module) if module in KIND_MODULES:
                yield module
            case ast.Call(func=ast.Name("isinstance"), args=[_, kind]) if "Term" in ast.unparse(kind):
                yield ast.unparse(node)
            case ast.Attribute(value=ast.Attribute(attr="call"), attr="options" | "entries"):
                yield ast.unparse(node)
            case ast.Compare() if "call.function" in ast.unparse(node):
                yield ast.unparse(node)


def test_only_terms_know_the_kind_of_a_term():
    paths = (
        path
        for path in PACKAGE.rglob("*.py")
        if not {"terms", "bases"} & {*path.parent.relative_to(PACKAGE).parts} and path != MIGRATION
    )
    found = {(path.parent.name, test) for path in paths for test in term_tests(path.read_text("utf-8"))}
    # Backfitting fits the local terms. The other names are those of a smoother and of patsy's functions.
    assert found == {
        ("results", "cs"),  # Cox and Snell's R-squared
        ("backfitting", "gamlab.terms.local"),
        ("backfitting", "isinstance(term, LocalTerm)"),
        ("smoothers", "lo"),
        *(("formula", name) for name in ("cc", "cr", "te")),
    }


@pytest.mark.parametrize(
    "source",
    [
        "basis in ('re', 'fs')",
        "from gamlab.terms.ridge import Ridge",
        "isinstance(term, ParametricTerm)",
        "'df' in term.call.options",
        "term.call.function != 's'",
    ],
)
def test_the_boundary_of_terms_notices(source):
    assert list(term_tests(source))


def attributes(path):
    return {
        node.attr for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Attribute)
    }


def test_only_linalg_knows_how_its_matrices_are_stored():
    private = {"corner", "border", "blocked", "shared"}
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] != "linalg":
            assert not private & attributes(path), path
            inner = [name for name in imported_modules(path) if name.startswith("gamlab.linalg.")]
            assert all(name.split(".")[2] in gamlab.linalg.__all__ for name in inner), path


def test_the_search_knows_no_rows_families_or_designs():
    allowed = ("gamlab.arrays.", "gamlab.errors.", "gamlab.linalg.", "gamlab.fitting.search.")
    names = {name for path in (PACKAGE / "fitting/search").glob("*.py") for name in imported_modules(path)}
    assert "gamlab.fitting.search.objective.Objective" in names
    assert [name for name in names if name.startswith("gamlab.") and not name.startswith(allowed)] == []


def saved_names(source):
    """The saved classes and cached statistics that some code imports, or reads from a module."""
    known = subclass_names(Saved) - {"RowLabels", "SavedRows", "SavedSparse"}
    known |= {statistic.__name__ for statistic in STATISTICS.values()}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names if alias.name in known)
        elif isinstance(node, ast.Attribute) and node.attr in known:
            yield node.attr


def test_io_knows_no_part_of_a_model_but_the_whole():
    found = {name for path in (PACKAGE / "io").rglob("*.py") for name in saved_names(path.read_text("utf-8"))}
    assert found == {"FittedModel"}


@pytest.mark.parametrize(
    "source", ["from gamlab.linalg import Gram", "stand_ins.ZScores", "statistics.log_likelihood"]
)
def test_the_boundary_of_io_notices(source):
    assert list(saved_names(source))


def test_loading_finds_every_tag_without_a_slow_library():
    script = (
        "import importlib, pkgutil, sys, gamlab.io.saving\n"
        "from gamlab.fitting.fitted import STATISTICS\n"
        "from gamlab.saved import CLASSES\n"
        "found = {*CLASSES, *STATISTICS}\n"
        f"print([name for name in {SLOW} if name in sys.modules])\n"
        "for module in pkgutil.walk_packages(gamlab.__path__, 'gamlab.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(sorted({*CLASSES, *STATISTICS} - found))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split("\n")[:2] == ["[]", "[]"], "Import a lazy module that has tags in io/tags.py."


def test_a_small_fit_and_its_summary_load_no_slow_library():
    script = (
        "import sys, gamlab\n"
        "str(gamlab.gam('y ~ area + C(zone) + s(age) + x:group', gamlab.datasets.housing()).summary())\n"
        f"print([name for name in {SLOW} if name in sys.modules])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "[]"
