"""Every example in the manual runs, and the summary that it shows is real."""

import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FIRST_FIT = ROOT / "docs/examples/first_fit.py"
DRAWING_SCRIPTS = sorted(set(FIRST_FIT.parent.glob("*.py")) - {FIRST_FIT})
HAS_R = shutil.which(os.environ.get("RSCRIPT", "Rscript")) is not None


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def run_page(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        if "compare_mgcv(" in block and not HAS_R:
            pytest.skip("the rest of this page needs R")
        exec(compile(block, str(page), "exec"), namespace)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_page_runs_without_a_numerical_warning(page, recwarn):
    run_page(page)
    assert not [str(warning.message) for warning in recwarn if warning.category is RuntimeWarning]


@pytest.mark.parametrize("script", DRAWING_SCRIPTS, ids=lambda path: path.name)
def test_example_draws_pictures_that_the_manual_holds(script, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    drawn = {path.name for path in tmp_path.glob("*.png")}
    assert drawn and drawn <= {path.name for path in (ROOT / "docs/images").iterdir()}


@pytest.mark.parametrize("page", ["README.md", "docs/summary.md"])
def test_page_shows_the_real_summary(page, capsys):
    runpy.run_path(str(FIRST_FIT))
    assert blocks(ROOT / page, "text")[0] == capsys.readouterr().out
