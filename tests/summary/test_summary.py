import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gamlab
from gamlab.summary.numbers import fixed, p_value, significant
from tests.io import exchange_cases

HOSTILE = ["<script>alert(1)</script>", 'a "b" & 50%_$x$', "[\\input{x}#^~|]", "line\nbreak"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, u = rng.uniform(size=300), rng.normal(size=300)
    y = np.sin(5 * x) + u + rng.normal(size=300)
    twins = {"near_u": u + rng.normal(0, 0.1, 300), "near_x": x + rng.normal(0, 0.02, 300)}
    labels = {"zone": rng.choice(["inner", "outer", "rural"], 300), "odd_$": rng.choice(["!", *HOSTILE], 300)}
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(400, size=300), "D")
    return pd.DataFrame(
        {"y": y, "x": x, "u": u, "sold": np.where(y > 0, "yes", "no"), "day": day} | twins | labels
    )


@pytest.fixture(scope="module")
def model(data):
    return gamlab.gam("y ~ u + zone + s(x)", data)


def line(summary, start):
    (found,) = [one for one in str(summary).splitlines() if one.startswith(start)]
    return found.removeprefix(start).split()


def test_the_frames_hold_the_models_numbers(model):
    summary = model.summary()
    expected = pd.concat([model.params, model.bse, model.tvalues, model.pvalues], axis=1)[:4]
    assert list(summary.parametric) == ["estimate", "std_error", "statistic", "p_value", "vif"]
    assert list(summary.smooth) == ["edf", "ref_df", "statistic", "p_value", "concurvity"]
    assert list(summary.parametric.index) == list(expected.index)
    np.testing.assert_allclose(summary.parametric.iloc[:, :4], expected)
    np.testing.assert_allclose(summary.parametric["vif"], [np.nan, *model.vif()["gvif"].iloc[[0, 1, 1]]])


def test_the_text_shows_the_model_and_its_numbers(model):
    summary = model.summary()
    assert str(summary).startswith("Partially linear model (PLM)\n")
    assert line(summary, "Family") == ["gaussian,", "identity", "link"]
    assert line(summary, "Reference") == ["zone", "=", "inner"]
    printed = [float(cell.lstrip("<")) for cell in line(summary, "u ")]
    assert printed == pytest.approx(list(summary.parametric.loc["u"]), abs=0.005)
    assert f"{model.aic:.2f}" in str(summary) and f"{model.bic:.2f}" in str(summary)
    assert summary.notes == []


def test_the_header_names_the_event_the_units_and_the_dropped_rows(data):
    gappy = data.assign(u=data.u.mask(data.index < 3), w=(data.index < 298) * 1.0)
    summary = gamlab.gam("sold ~ u + s(day)", gappy, "binomial", weights="w").summary()
    assert line(summary, "Event") == ["sold", "=", "yes"]
    assert (
        " ".join(line(summary, "Rows")) == "295 used, 3 dropped for missing values, 2 dropped for zero weight"
    )
    assert line(summary, "Units")[:4] == ["day", "in", "days", "since"]
    assert "z" in line(summary, "Parametric terms") and "Chi-sq" in line(summary, "Smooth terms")


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        ("y ~ u + near_u", "VIF above 5 for u, near_u"),
        ("y ~ s(x) + s(near_x)", "Concurvity above 0.8 for s(x), s(near_x)"),
        ("I(2 * u) ~ u + s(x)", "fits the response exactly"),
        ("y ~ x + s(x)", "combination of other columns: x."),
        ("y ~ s(x, bs='cc')", "period"),
    ],
)
def test_notes(data, formula, note):
    with warnings.catch_warnings(action="ignore", category=gamlab.GamlabWarning):
        (found,) = gamlab.gam(formula, data).summary().notes
    assert note in found


def test_an_aliased_column_is_shown_as_not_estimable(data):
    summary = gamlab.gam("y ~ u + I(2 * u)", data).summary()
    assert summary.parametric.iloc[2].isna().all()
    assert line(summary, summary.parametric.index[2]) == ["not", "estimable"]


def test_a_random_effect_raises_no_alarm_about_concurvity(data):
    assert "oncurvity" not in str(gamlab.gam("y ~ s(x) + s(zone, bs='re')", data).summary().notes)


def test_separation_and_a_failure_to_converge_are_flagged(model):
    fitted = replace(
        model.fitted,
        fit=replace(model.fitted.fit, stop_reason="step failure"),
        cache={"separated terms": ("zone",)},
    )
    summary = gamlab.GAMResults(fitted).summary()
    assert "did not converge: no step" in summary.notes[0] and "Separation in zone" in summary.notes[1]
    assert line(summary, "zone[T.outer]")[3].endswith("!") and "!" not in "".join(line(summary, "u "))


def test_a_local_term_is_tested_against_its_line(data):
    line_fit, curve = gamlab.gam("y ~ x", data), gamlab.gam("y ~ s(x, df=4)", data)
    summary, df = curve.summary(), curve.edf.iloc[0] - 1
    statistic = (line_fit.deviance - curve.deviance) / df / curve.scale
    assert list(summary.smooth.iloc[0, 1:3]) == pytest.approx([df, statistic])
    assert "backfitting" in line(summary, "Method") and "nonlinear part" in summary.notes[0]


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + s(x)", "y ~ 0 + zone", "y ~ ridge(u, near_u)"])
def test_models_that_lack_a_table(data, formula):
    summary = gamlab.gam(formula, data).summary()
    for render in (summary.as_text, summary.as_html, summary.as_latex):
        assert ("Parametric terms" in render()) == bool(len(summary.parametric))
        assert ("Smooth terms" in render()) == bool(len(summary.smooth))
        assert "nan" not in render()


def test_long_names_stay_whole_and_within_a_hundred_columns(data):
    name = "a_long_name_" * 6
    text = str(gamlab.gam(f"y ~ {name} * zone + s(x)", data.rename(columns={"u": name})).summary())
    assert max(map(len, text.splitlines())) == 100
    assert f"{name}:zone[T.rural]" in text


@pytest.fixture(scope="module")
def hostile(data):
    return gamlab.gam("y ~ `odd_$` + u + near_u + s(x, by=`odd_$`, k=4)", data)


def test_html_shows_users_text_as_text(hostile):
    page = ElementTree.fromstring(hostile.summary()._repr_html_())
    assert {element.tag for element in page.iter()} <= {
        "div",
        "p",
        "strong",
        "em",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert set(hostile.summary().parametric.index) <= {cell.text for cell in page.iter("td")}
    assert hostile._repr_html_() == hostile.summary().as_html()


def test_latex_shows_users_text_as_text(hostile):
    latex = hostile.summary().as_latex().replace(r"\allowbreak{}", "")
    assert r"\& 50\%\_\$x\$" in latex and r"\textbackslash{}input\{x\}\#" in latex and r"\input" not in latex


def typeset(latex, packages, folder):
    """The log of pdflatex."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "summary.tex").write_text(preamble + latex + "\n" + r"\end{document}")
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "summary"], cwd=folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    return run.stdout


def test_latex_compiles(hostile, tmp_path):
    assert "1 page" in typeset(hostile.summary().as_latex(), "booktabs", tmp_path)


def test_a_long_table_breaks_across_pages(tmp_path):
    data = {"y": np.sin(np.arange(240)), "g": np.arange(240) % 120}
    latex = gamlab.gam("y ~ C(g)", data).summary().as_latex(longtable=True)
    log = typeset(latex, "booktabs,longtable", tmp_path)
    assert "3 pages" in log and "Overfull" not in log


def test_numbers():
    values = [0, -0.012346, 9.99996, 1234567.8, 1.5e-7, 2e12, np.nan]
    assert [significant(one) for one in values] == [
        "0.000",
        "-0.01235",
        "10.00",
        "1234568",
        "1.500e-07",
        "2.000e+12",
        "",
    ]
    assert [p_value(one) for one in (0, 3.14e-9, 0.04567, np.nan)] == ["<2e-16", "3.1e-09", "0.0457", ""]
    assert [fixed(one) for one in (-1e-9, 1e30, np.inf)] == ["0.00", "1.00e+30", "inf"]


def test_a_small_fit_and_its_summary_load_nothing_heavy():
    script = (
        "import sys, gamlab\n"
        "print(gamlab.gam('y ~ area + C(zone) + s(age)', gamlab.datasets.housing()).summary())\n"
        "heavy = {'scipy.stats', 'scipy.integrate', 'scipy.optimize', 'statsmodels', 'numba'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("formula", "arguments", "lines"),
    [
        ("y ~ x", {}, ["Method least squares"]),
        ("count ~ x", {"family": "poisson", "offset": "u"}, ["Method IRLS", "Offset u"]),
        ("count ~ x", {"family": "nb", "weights": "w"}, ["Method REML, by IRLS", "Weights w"]),
        (
            "y ~ s(x, sp=1)",
            {"weights": np.ones(200)},
            ["Method penalized IRLS, sp given", "Weights given as an array"],
        ),
        (
            "y ~ s(x)",
            {"select": True, "gamma": 1.4},
            ["Method REML, by penalized IRLS, select=True, gamma=1.4"],
        ),
        (
            ["rank ~ x", "~ 1"],
            {"family": "multinom(K=2)"},
            ["Predictors log odds of mid to lo; log odds of hi to lo (.1)"],
        ),
    ],
)
def test_the_header_says_all_that_shaped_the_fit(formula, arguments, lines):
    text = str(gamlab.gam(formula, exchange_cases.simulate(), **arguments).summary())
    assert set(lines) <= {" ".join(line.split()) for line in text.splitlines()}


def test_latex_spells_the_signs_that_pdflatex_lacks():
    data = exchange_cases.simulate().replace({"h": {"p": "≤ 5 μg", "q": "≥ 6 μg"}})
    latex = gamlab.gam("y ~ h", data).summary().as_latex()
    assert latex.isascii() and r"$\geq$ 6 $\mu$g" in latex
