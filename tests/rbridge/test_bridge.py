"""`to_r` and `compare_mgcv`. The tests that run R skip without it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gamlab
from gamlab.rbridge.literals import literal
from tests.frame.test_row_arguments import trial
from tests.io.exchange_cases import IN_R, ODD_LEVELS, ODD_NAME, fitted, quietly, simulate

RSCRIPT = shutil.which(os.environ.get("RSCRIPT") or "Rscript")
needs_r = pytest.mark.skipif(RSCRIPT is None, reason="needs R")

READ_DATA = """
data <- read.csv("data.csv", check.names = FALSE, encoding = "UTF-8")
data$flag <- data$flag == "True"
data$day <- as.Date(data$day)
"""
RUN_ALL = """
lacking <- c(
  if (packageVersion("mgcv") < "1.9") c("gammals", "gumbls"), # whose second link differed
  if (!requireNamespace("qgam", quietly = TRUE)) "quantiles"
)
writeLines(as.character(lacking), "lacking.txt")
for (file in Sys.glob("*.call")) {
  model <- try(suppressMessages(eval(parse(file))))
  if (inherits(model, "try-error")) next
  # mqgam holds a fit for each quantile.
  each <- function(f)
    if (inherits(model, "mqgam")) qgam::qdo(model, as.numeric(names(model$fit)), f) else f(model)
  eta <- if (inherits(model, "Gam")) model$additive.predictors else each(function(m) m$linear.predictors)
  coef <- if (inherits(model, "Gam")) 0 else each(function(m) summary(m)$p.coeff)
  writeBin(as.vector(unlist(eta)), paste0(file, ".eta"))
  writeBin(as.vector(unlist(coef)), paste0(file, ".coef"))
}
"""


@pytest.fixture(scope="module")
def run_in_r(tmp_path_factory):
    """The folder in which one R process has run `to_r` of every case, on a file of the raw data."""
    folder = tmp_path_factory.mktemp("r")
    simulate().to_csv(folder / "data.csv", index=False)
    for position, name in enumerate(IN_R):
        (folder / f"{position:02}.call").write_text(fitted(name).to_r() + "\n")
    (folder / "run.R").write_text(READ_DATA + RUN_ALL)
    subprocess.run([RSCRIPT, "run.R"], cwd=folder, check=True)
    return folder


@needs_r
@pytest.mark.parametrize("name", IN_R)
def test_the_r_call_gives_the_same_fit(name, run_in_r):
    if name in (run_in_r / "lacking.txt").read_text().split():
        pytest.skip("needs qgam, or a newer mgcv")
    model, stem = fitted(name), run_in_r / f"{list(IN_R).index(name):02}.call"
    table = model.predict(type="link", se_fit=True)
    ours, errors = (table.filter(like=column).to_numpy().T.ravel() for column in ("fit", "se"))
    gaps = np.abs(np.fromfile(f"{stem}.eta") - ours) / errors
    if name == "quantiles":
        # qgam calibrates its own loss. Two estimates from the same rows that correlate by over a half
        # differ by less than the standard error of either.
        assert np.sqrt(np.mean(gaps.reshape(2, -1) ** 2, axis=1)).max() < 1 and gaps.max() < 2
        return
    assert gaps.max() < 0.05
    if model.algorithm == "pirls":
        ours = model.summary().parametric
        assert (np.abs(np.fromfile(f"{stem}.coef") - ours.estimate) / ours.std_error).max() < 0.05


@needs_r
@pytest.mark.parametrize(
    ("formula", "levels", "options"),
    [
        (["y ~ g + s(x)", "~ z + s(u, k=4)"], "c(0.25, 0.5)", {}),
        ("positive ~ h + s(x, by=h) + offset(z)", "0.9", {"weights": "w"}),
        ("y ~ 1", "0.1", {}),
    ],
)
def test_qgams_family_gives_the_same_quantiles_under_the_same_loss(formula, levels, options):
    if subprocess.run([RSCRIPT, "-e", "library(qgam)"], capture_output=True).returncode:
        pytest.skip("needs qgam")
    comparison = gamlab.gam(formula, simulate(), f"quantile({levels})", **options).compare_mgcv()
    assert comparison.package.startswith("qgam ") and comparison.largest_gap < 1e-3
    np.testing.assert_allclose(comparison.parametric.gamlab, comparison.parametric.R, atol=1e-3)
    assert "given gamlab's loss" in str(comparison)


@needs_r
def test_the_first_example_agrees():
    model = gamlab.gam("y ~ area + C(zone) + s(age) + x:group", gamlab.datasets.housing())
    comparison = model.compare_mgcv()
    assert comparison.agrees and comparison.largest_gap < 1e-4
    for table in (comparison.parametric, comparison.smooth, comparison.statistics):
        np.testing.assert_allclose(table.gamlab, table.R, rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(table.difference, table.gamlab - table.R)
    assert comparison.parametric.gamlab["C(zone)[T.inner]", "estimate"] == model.params["C(zone)[T.inner]"]
    assert "s(age) edf" in str(comparison) and "<table" in comparison._repr_html_()


@needs_r
@pytest.mark.parametrize("name", ["settings", "gaulss", "odd text", "backfit"])
def test_comparisons_agree(name):
    comparison = fitted(name).compare_mgcv()
    assert comparison.agrees
    assert comparison.package.startswith("gam " if name == "backfit" else "mgcv ")
    for table in (comparison.parametric.xs("estimate", level=1), comparison.smooth.xs("edf", level=1)):
        np.testing.assert_allclose(table.gamlab, table.R, atol=0.01)


@needs_r
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ 0 + h + lo(z, span=0.4) + s(x, 3)", "gaussian"),
        ("count ~ s(x)", "negbin(4)"),
        ("positive ~ s(x)", "Tweedie(1.5)"),
    ],
)
def test_each_row_of_a_comparison_holds_the_same_quantity(formula, family):
    comparison = gamlab.gam(formula, simulate(), family).compare_mgcv()
    estimates, edf = comparison.parametric.xs("estimate", level=1), comparison.smooth.xs("edf", level=1)
    for table in (estimates, edf, comparison.statistics):
        np.testing.assert_allclose(table.gamlab, table.R, rtol=0.01)


@needs_r
def test_r_is_given_the_floor_that_gaulss_used():
    comparison = gamlab.gam(["I(y / 1000) ~ s(x)", "~ z"], simulate(), "gaulss").compare_mgcv()
    assert comparison.agrees and abs(comparison.statistics.difference["llf"]) < 0.05


@needs_r
def test_mgcvs_inverse_gaussian_likelihood_under_gcv_is_explained():
    comparison = gamlab.gam(
        "positive ~ s(x)", simulate(), "inverse.gaussian(log)", method="GCV"
    ).compare_mgcv()
    assert comparison.agrees and "do not use the deviance" in comparison.notes[0]


@needs_r
def test_known_differences_are_explained():
    model = gamlab.gam(["y ~ x", "~ 1"], simulate(), "gaulss", weights="w")
    comparison = model.compare_mgcv()
    assert not comparison.agrees and comparison.notes == ["mgcv's gaulss ignores weights, so expect a gap."]
    assert model.to_r().startswith("# mgcv's gaulss ignores weights")


@needs_r
def test_r_is_not_misled_into_a_smaller_model(tmp_path):
    model = gamlab.gam("y ~ x:g + g:h", simulate())
    simulate().to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "run.R").write_text(READ_DATA + "cat(deviance({" + model.to_r() + "}))")
    deviance = subprocess.check_output([RSCRIPT, "run.R"], cwd=tmp_path)
    assert float(deviance) == pytest.approx(model.deviance, rel=1e-6)


@needs_r
def test_a_wrong_fit_is_found_to_differ():
    def soften(values):
        return np.tanh(values)

    model = gamlab.gam("y ~ soften(z) + I(2 * soften(z)) + s(x)", simulate())
    model.fitted.fit.coefficients[0] += 0.1
    comparison = model.compare_mgcv()
    assert not comparison.agrees and "differ" in str(comparison)
    differences = comparison.parametric.difference.xs("estimate", level=1)
    np.testing.assert_allclose(differences, [0.1, 0, np.nan], atol=1e-5)


@needs_r
def test_text_reaches_r_unchanged(tmp_path):
    texts = [*ODD_LEVELS, ODD_NAME, "\u202e1", "%s\\u0041\r\t", "\x01a", "\U0001f600abc"]
    (tmp_path / "run.R").write_text(f"for (text in {literal(texts)}) cat(utf8ToInt(text), '\\n')")
    lines = subprocess.run([RSCRIPT, tmp_path / "run.R"], capture_output=True, text=True, check=True).stdout
    assert ["".join(chr(int(code)) for code in line.split()) for line in lines.splitlines()] == texts


def test_the_call_reads_like_one_written_by_hand():
    model = gamlab.gam("count ~ np.log(z) + C(h) + s(x, k=5)", simulate(), "poisson", weights="w")
    assert model.to_r().splitlines() == [
        "library(mgcv)",
        "mgcv::gam(",
        "  count ~ log(z) + h + s(x, k = 5),",
        '  family = poisson(link="log"),',
        '  method = "REML",',
        "  weights = w,",
        "  data = transform(",
        "    data,",
        '    h = factor(h, levels = c("p", "q"))',
        "  )",
        ")",
    ]


def test_arrays_are_named_in_a_comment():
    data = simulate()
    code = gamlab.gam("y ~ x", data, weights=data.w.to_numpy(), offset=data.u.to_numpy()).to_r()
    assert "# data$prior_weights must hold" in code and "weights = prior_weights" in code
    assert "offset(prior_offset)" in code


@pytest.mark.parametrize(
    ("formula", "family", "named"),
    [
        ("y ~ ridge(x, z)", "gaussian", r"ridge\(x,z\)"),
        ("y ~ smooth(x, method='knn', k=9)", "gaussian", r"smooth\(x\)"),
        ("y ~ lo(x) + s(z)", "gaussian", r"s\(z\)"),
        ("count ~ lo(x)", "nb", "nb family"),
    ],
)
def test_what_r_lacks_is_refused_by_name(formula, family, named):
    model = quietly(gamlab.gam, formula, simulate(), family)
    for method in (model.to_r, model.compare_mgcv):
        with pytest.raises(gamlab.GamlabError, match=f"{named} has no equivalent"):
            method()


@pytest.mark.parametrize("function", ["np.spacing", "soften"])
def test_functions_that_r_lacks_are_refused_by_name(function):
    soften = np.tanh  # noqa: F841
    with pytest.raises(gamlab.GamlabError, match=rf"{function}\(x\) has no equivalent"):
        gamlab.gam(f"y ~ {function}(x)", simulate()).to_r()


def test_without_r_it_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("RSCRIPT", str(tmp_path / "Rscript"))
    with pytest.raises(gamlab.GamlabError, match="needs R.*apt install r-cran-mgcv"):
        fitted("nb").compare_mgcv()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 3", r'install.packages\("mgcv"\)'),
        ("echo no luck >&2; exit 1", "no luck"),
        ("exec sleep 9", "timeout="),
    ],
)
def test_failures_of_r_are_reported(script, message, monkeypatch, tmp_path):
    (tmp_path / "Rscript").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "Rscript").chmod(0o700)
    monkeypatch.setenv("RSCRIPT", str(tmp_path / "Rscript"))
    with pytest.raises(gamlab.GamlabError, match=message):
        fitted("nb").compare_mgcv(timeout=0.5 if "sleep" in script else None)


@pytest.mark.parametrize("timeout", ["5", 0, float("nan"), float("inf")])
def test_a_timeout_is_a_number_of_seconds(timeout):
    with pytest.raises(gamlab.GamlabError, match="number of seconds"):
        fitted("nb").compare_mgcv(timeout=timeout)


MESSY_CALLS = [
    "y ~ I(t >= '2021-04-03') + sin(as.numeric(t) / 9000) + s(t, bs='cr', k=4, pc='2021-04-02')",
    "y ~ I(clock >= '2021-04-03') + I(t > day + '6h') + I(t - min(t) >= '5h')",
    "y ~ as.numeric(day) + I(fixed > day + '6h') + C(day, levels=c(paste0('2021-04-0', 9:1))):x",
    "y ~ factor(pmin(t, '2021-04-01 02:00'))",
    "y ~ f + I(f == 'b '):x + as.numeric(f):id",
    "y ~ x + s(id, bs='re') + s(id, x, bs='re')",
    "y ~ id + s(id, bs='re') + s(day, bs='re')",
    "y ~ s(as.numeric(id), bs='re')",
]
READ_MESSY = """
data <- read.csv("data.csv", encoding = "UTF-8")
data$t <- data$fixed <- .POSIXct(data$seconds, "America/Lima")
data$clock <- as.POSIXct(data$clock, tz = "Asia/Tokyo")
data$day <- as.Date(data$day)
"""


@needs_r
def test_zones_spellings_and_codes_carry_over_to_r(tmp_path):
    t = pd.Series(pd.date_range("2021-04-01", periods=200, freq="h", tz="Australia/Sydney"))
    data = simulate()[["y", "x"]].assign(t=t, fixed=t.dt.tz_convert("-03:30"), id=t.index % 7 * 100_000)
    data = data.assign(clock=t.dt.tz_localize(None), day=t.dt.date, seconds=t.map(pd.Timestamp.timestamp))
    data = data.assign(
        f=["é", "e\u0301", "b ", "b", " c"] * 40, y=data.y + np.sin(t.index % 7) + t.dt.day % 2
    )
    data.to_csv(tmp_path / "data.csv", index=False)
    models = [gamlab.gam(formula, data) for formula in MESSY_CALLS]
    for position, model in enumerate(models):
        (tmp_path / f"{position}.call").write_text(model.to_r() + "\n")
    (tmp_path / "run.R").write_text(READ_MESSY + RUN_ALL)
    subprocess.run([RSCRIPT, "run.R"], cwd=tmp_path, check=True, env=os.environ | {"LC_ALL": "C.UTF-8"})
    for position, model in enumerate(models):
        theirs = np.fromfile(tmp_path / f"{position}.call.eta")
        np.testing.assert_allclose(model.fittedvalues, theirs, atol=2e-3, err_msg=MESSY_CALLS[position])
    assert models[0].compare_mgcv().agrees and models[6].compare_mgcv().agrees


ROW_ARGUMENTS = [
    ("k ~ g + s(x)", {"subset": "is.na(gappy) | z < 40", "weights": "pmax(z - 9, 0) / mean(z)"}),
    ("k ~ g + s(gappy)", {"freq_weights": "n - 1", "exposure": "z", "subset": "g != 'c'"}),
    ("k ~ addNA(h) + s(gappy, k=4)", {"offset": "log(n)", "drop_intercept": True}),
    ("cbind(k * (x > 0.5), n * (x > 0.5)) ~ g + s(x, bs='cr', k=4)", {"family": "binomial"}),
]


@needs_r
def test_arguments_about_rows_carry_over_to_r(tmp_path):
    data = trial().assign(h=lambda rows: rows.g.where(rows.site > 4))
    data.to_csv(tmp_path / "data.csv", index=False)
    models = [gamlab.gam(formula, data, **{"family": "poisson"} | given) for formula, given in ROW_ARGUMENTS]
    for position, model in enumerate(models):
        (tmp_path / f"{position}.call").write_text(model.to_r() + "\n")
    (tmp_path / "run.R").write_text('data <- read.csv("data.csv", na.strings = "")' + RUN_ALL)
    subprocess.run([RSCRIPT, "run.R"], cwd=tmp_path, check=True)
    for position, model in enumerate(models):
        theirs = np.fromfile(tmp_path / f"{position}.call.coef")
        np.testing.assert_allclose(model.summary().parametric.estimate, theirs, atol=1e-4)
        assert len(np.fromfile(tmp_path / f"{position}.call.eta")) == model.nobs
    assert models[1].compare_mgcv().agrees
