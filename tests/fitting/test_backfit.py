import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gamlab
from gamlab.fitting.backfitting import columns as column_storage
from gamlab.fitting.backfitting import scoring
from gamlab.fitting.backfitting.sweeps import SweepLimits, fixed_point
from gamlab.smoothers import SMOOTHERS, make_smoother

REFERENCE = json.loads(Path(__file__).with_name("backfit_reference.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, u = rng.uniform(size=(2, rows))
    z = 0.5 * x + 0.5 * rng.uniform(size=rows)
    truth = np.sin(2 * np.pi * x) + 6 * (z - 0.5) ** 2 + 0.5 * u
    site = [f"site {code}" for code in rng.integers(0, 170, rows)]
    return pd.DataFrame(
        {"x": x, "z": z, "u": u, "site": site, "truth": truth, "y": rng.normal(truth, 0.3)}
        | {"count": rng.negative_binomial(4, 4 / (4 + np.exp(1 + truth)))}
    )


@pytest.mark.parametrize("case", REFERENCE["fits"], ids=lambda case: case["formula"])
def test_fits_and_tests_are_those_of_r(case):
    model = gamlab.gam(case["formula"], DATA, case["family"], weights=case.get("weights"))
    assert model.converged and model.algorithm == "backfit" and model.sp.empty
    assert_allclose(model.predict(DATA, type="link"), case["link"], atol=2e-3)
    assert_allclose(model.deviance, case["deviance"], rtol=1e-3)
    assert_allclose(model.df_resid, case["df_resid"], atol=0.01)
    assert model.history.iloc[-1] == model.deviance
    df, statistic, p_value = model.summary().smooth[["ref_df", "statistic", "p_value"]].to_numpy().T
    assert_allclose(df, case["nonlinear_df"], atol=0.06)
    assert_allclose(statistic, case["statistic"], rtol=0.01)
    assert_allclose(p_value, case["p_value"], rtol=0.05, atol=1e-8)


@pytest.mark.filterwarnings("ignore:With 3 variables")
@pytest.mark.parametrize("formula", REFERENCE["surfaces"])
def test_surfaces_are_those_of_r(formula):
    tolerance = 2e-3 if "degree" in formula else 1e-5
    assert_allclose(gamlab.gam(formula, DATA).fittedvalues, REFERENCE["surfaces"][formula], atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_a_median_of_counts_converges(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=300)
    truth = 1 + 0.7 * np.sin(6 * x)
    data = {"x": x, "y": rng.poisson(np.exp(truth))}
    model = gamlab.gam("y ~ smooth(x, method='median', k=31)", data, "poisson")
    assert model.converged
    assert np.std(model.predict(data, type="link") - truth) < 0.3


@pytest.mark.parametrize("method", SMOOTHERS)
def test_every_smoother_is_a_term(method):
    data = simulated(400)
    model = gamlab.gam(f"y ~ u + smooth(x, method='{method}') + lo(z)", data)
    assert model.converged
    assert_allclose(model.predict(data), model.fittedvalues, atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(data[:5]), model.fittedvalues[:5], atol=1e-9)
    assert_allclose(model.predict(data, type="terms")["smooth(x)"].mean(), 0, atol=1e-9)
    assert_allclose(model.df_resid, 400 - 2 - model.edf.sum())
    if method != "linear":
        assert np.std(model.fittedvalues - data.truth) < 0.17
        assert abs(model.params["u"] - 0.5) < 3 * model.bse["u"] < 0.25


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("smooth(x, method='linear')", "x"),
        ("smooth(x, method='polynomial', degree=3)", "x + I(x**2) + I(x**3)"),
        ("smooth(x, method='regressogram', bins=5)", "C(bin)"),
    ],
)
def test_projections_give_least_squares_with_its_standard_errors(term, columns):
    data = DATA.assign(bin=pd.cut(DATA.x, 5, labels=False))
    model = gamlab.gam(f"y ~ z + {term}", data, weights="w")
    exact = smf.wls(f"y ~ z + {columns}", data, weights=data.w).fit()
    assert_allclose(model.fittedvalues, exact.fittedvalues, atol=1e-4)
    assert_allclose(model.bse["z"], exact.bse["z"], rtol=1e-4)
    assert_allclose(model.predict(data, se_fit=True)["se"], exact.get_prediction().se_mean, rtol=1e-4)


def test_a_spline_has_the_standard_errors_of_its_smoother_matrix():
    weighted = make_smoother("s", DATA.x.to_numpy(), {"df": 5}).weigh(np.ones(len(DATA)))
    rest = np.eye(len(DATA)) - np.array([weighted.apply(unit) for unit in np.eye(len(DATA))])
    model, z = gamlab.gam("y ~ z + s(x, df=5)", DATA), DATA.z.to_numpy()
    assert_allclose(model.params["z"], z @ rest @ DATA.y / (z @ rest @ z), rtol=1e-4)
    assert_allclose(model.bse["z"], np.sqrt(model.scale / (z @ rest @ z)), rtol=0.005)
    alone = gamlab.gam("y ~ s(x, df=5)", DATA)
    assert_allclose(
        alone.predict(DATA, se_fit=True)["se"] ** 2, alone.scale * (1 - rest.diagonal()), rtol=0.02
    )


@pytest.mark.parametrize("options", ["'knn', k=80", "'kernel', bandwidth=0.1", "'median', k=81"])
def test_a_correlated_covariate_does_not_take_up_a_smoothers_bias(options):
    rng = np.random.default_rng(1)
    t = rng.uniform(size=400)
    x = t + rng.normal(scale=0.2, size=400)
    y = 0.5 * x + 5 * t + rng.normal(scale=0.1, size=400)
    model = gamlab.gam(f"y ~ x + smooth(t, method={options})", {"y": y, "x": x, "t": t})
    assert abs(model.params["x"] - 0.5) < 0.1


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ u + s(x) + s(z)", {}),
        ("y ~ s(x) + s(z) + te(x, z) + s(site, bs='re')", {}),
        ("y ~ u + s(x, bs='cr') + s(z, by=u)", {"method": "GCV"}),
        ("count ~ s(x) + s(z) + offset(u)", {"family": "nb"}),
        ("count ~ u", {"family": "poisson"}),
    ],
)
def test_penalized_terms_reach_the_penalized_irls_fit(formula, arguments):
    data = simulated(600)
    backfitted = gamlab.gam(formula, data, algorithm="backfit", **arguments)
    direct = gamlab.gam(formula, data, **arguments)
    assert backfitted.converged and (backfitted.algorithm, direct.algorithm) == ("backfit", "pirls")
    assert_allclose(backfitted.params, direct.params, atol=1e-4)
    assert_allclose(backfitted.fittedvalues, direct.fittedvalues, rtol=1e-4, atol=1e-6)
    assert_allclose(backfitted.sp, direct.sp)


@pytest.mark.parametrize(
    ("response", "arguments"), [("y", {}), ("y", {"method": "GCV"}), ("count", {"family": "nb"})]
)
def test_mixed_terms_resemble_the_penalized_model(response, arguments):
    data = simulated(600)
    others = "u + s(z) + s(site, bs='re')"
    penalized = gamlab.gam(f"{response} ~ s(x, bs='cr', k=20) + {others}", data, **arguments)
    mixed = gamlab.gam(f"{response} ~ s(x, df={penalized.edf['s(x)']}) + {others}", data, **arguments)
    assert mixed.converged and list(mixed.sp.index) == ["s(z)", "s(site)"]
    assert list(mixed.edf.index) == list(penalized.edf.index)
    assert_allclose(mixed.edf["s(z)"], penalized.edf["s(z)"], atol=0.2)
    assert_allclose(mixed.family_params, penalized.family_params, rtol=0.05)
    assert_allclose(mixed.bse["u"], penalized.bse["u"], rtol=0.02)
    assert_allclose(mixed.predict(data, type="link"), penalized.predict(data, type="link"), atol=0.05)


def test_large_data_and_surfaces():
    data = simulated(8000)
    model = gamlab.gam("y ~ s(u) + lo(x, z, span=0.1)", data)
    predicted = model.predict(data, se_fit=True)
    assert_allclose(predicted["fit"], model.fittedvalues, atol=1e-9)
    assert np.std(predicted["fit"] - data.truth) < 0.06
    # On average a fitted value's variance is the scale times its share of the degrees of freedom.
    assert_allclose(np.mean(predicted["se"] ** 2), model.scale * (1 - model.df_resid / 8000), rtol=0.05)


def test_units_and_equal_weights_change_nothing():
    formula = "y ~ u + s(x, df=4) + smooth(z, method='loess')"
    model = gamlab.gam(formula, DATA)
    moved = DATA.assign(x=1e6 + 1e3 * DATA.x, z=1e-8 * DATA.z, y=1e9 + 1e4 * DATA.y)
    other = gamlab.gam(formula, moved, weights=np.full(len(DATA), 1e-7))
    assert_allclose((other.fittedvalues - 1e9) / 1e4, model.fittedvalues, atol=1e-4)
    assert_allclose(other.pvalues["u"], model.pvalues["u"], rtol=1e-2)


def test_chosen_spans_are_noted_and_follow_the_partial_residuals():
    model = gamlab.gam(
        "y ~ smooth(x, method='loess', degree=1) + smooth(u, method='loess', degree=1)", simulated(600)
    )
    assert model.edf["smooth(x)"] > 5 > model.edf["smooth(u)"]
    assert all("span=" in term.notes[0] for term in model.fitted.design.smooth)


@pytest.mark.filterwarnings("ignore::gamlab.GamlabWarning")
def test_aliased_lines_count_once():
    alone, both = gamlab.gam("y ~ s(x, 4)", DATA), gamlab.gam("y ~ x + s(x, 4)", DATA)
    assert np.isnan(both.params["x"])
    assert_allclose(both.predict(DATA), alone.fittedvalues, atol=1e-8)
    assert_allclose(both.df_resid, alone.df_resid)
    twice = gamlab.gam("y ~ s(x, 4) + s(x, 3)", DATA)
    assert twice.edf.to_dict() == pytest.approx({"s(x,df=4)": 4, "s(x,df=3)": 2})


@pytest.mark.filterwarnings("ignore::gamlab.GamlabWarning")
@pytest.mark.parametrize(
    "others", ["x + u", "u + I(2 * u + 1e6) + z", "wide + u", "0 + wide + few:u", "few + s(z, by=few)"]
)
def test_stored_columns_and_blocks_give_one_fit(others, monkeypatch):
    data = simulated(300).assign(wide=pd.Categorical(np.arange(300) % 30), few=list("abc") * 100)
    stored = gamlab.gam(f"y ~ {others} + s(x, 4)", data)
    monkeypatch.setattr(column_storage, "_STORED_COLUMNS_OF_FEW_ROWS", 0)
    blocks = gamlab.gam(f"y ~ {others} + s(x, 4)", data)
    assert_allclose(stored.params, blocks.params, atol=1e-6)
    assert_allclose(stored.bse, blocks.bse, rtol=1e-5)
    assert_allclose(stored.fitted.fit.information.matrix, blocks.fitted.fit.information.matrix, atol=1e-6)


def test_a_robust_term_ignores_outliers():
    data = simulated(400)
    data["y"] = np.sin(2 * np.pi * data.x) + 0.1 * (data.y - data.truth)
    data.loc[data.x.sort_values().index[300::10], "y"] += 50
    curve = gamlab.gam("y ~ smooth(x, method='median', k=15)", data).fittedvalues
    assert np.std(curve - np.sin(2 * np.pi * data.x)) < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_means_at_the_edge_of_their_range(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=300)
    data = {"x": x, "u": rng.normal(size=300), "y": rng.poisson(0.02 + 5 * x**2)}
    model = gamlab.gam("y ~ u + s(x, df=4)", data, "poisson(link=identity)")
    assert model.converged and model.fittedvalues.min() > 0
    assert_allclose(model.predict(data), model.fittedvalues, atol=1e-9)


@pytest.mark.filterwarnings("ignore::gamlab.SeparationWarning")
@pytest.mark.parametrize(("method", "seed"), [("polynomial", 6), ("regressogram", 4), ("spline", 29)])
def test_scoring_does_not_overshoot_where_events_are_rare(method, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.lognormal(0, 0.6, 200), rng.normal(size=200)
    data = {"x": x, "z": z, "y": rng.random(200) < 1 / (1 + np.exp(2 - 2 * np.log(x) - z))}
    model = gamlab.gam(f"y ~ z + smooth(x, method='{method}')", data, "binomial")
    assert model.converged and model.deviance < gamlab.gam("y ~ z", data, "binomial").deviance


def test_an_unfinished_fit_says_so_and_predicts_its_own_values(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_STEPS", 2)
    with pytest.warns(gamlab.ConvergenceWarning):
        model = gamlab.gam("size ~ lo(x) + lo(z)", DATA, "Gamma(link=identity)")
    assert not model.converged and len(model.history) == 2
    assert_allclose(model.predict(DATA), model.fittedvalues, atol=1e-9)


def test_sweeps_settle_where_they_can_and_report_a_cycle():
    ones, limits = np.ones(3), SweepLimits(sweeps=200, memory=5)
    rates = np.array([0.999, -1.5, 0.5])
    result, change = fixed_point(lambda x: rates * x + 1, np.zeros(3), ones, 1e-20, limits)
    assert change <= 1e-20
    assert_allclose(result, 1 / (1 - rates))
    assert fixed_point(lambda x: np.where(x > 0, -ones, ones), ones, ones, 1e-3, limits)[1] > 1


@pytest.mark.parametrize("method", ["median", "lowess"])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("event", "binomial"),
        ("cbind(event, 1 - event)", "quasibinomial"),
        ("event", "gaussian"),
        ("I(event + 1)", "gaussian"),
    ],
)
def test_a_robust_smoother_of_a_binary_response_is_refused(method, response, family):
    with pytest.raises(gamlab.GamlabError, match='rarer.*method="loess"'):
        gamlab.gam(f"{response} ~ smooth(x, method='{method}')", DATA, family)


def test_lowess_without_iterations_estimates_a_probability():
    fit = gamlab.gam("event ~ smooth(x, method='lowess', span=0.5, iterations=0)", DATA, "binomial")
    assert fit.fittedvalues.mean() == pytest.approx(DATA["event"].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ lo(x, by=u)", {}, r"(?s)no by variable.*\n {14}\^{4}$"),
        ("y ~ lo(x, spam=0.5)", {}, r"(?s)Did you mean 'span'.*\n {14}\^{8}$"),
        ("y ~ s(x, df=4, k=9)", {}, "'k' is not an option"),
        ("y ~ lo(g)", {}, "g is a factor"),
        ("y ~ lo(x)", {"algorithm": "pirls"}, "cannot fit a local smoother"),
        ("y ~ lo(x)", {"select": True}, "select=True"),
        ("y ~ lo(x)", {"knots": {"x": [0, 0.5, 1]}}, "knots"),
        ("y ~ smooth(x)", {"gamma": 1.4}, "gamma"),
        ("y ~ s(x, 60) + s(z, 60)", {}, "nothing to estimate the scale"),
        (["y ~ lo(x)", "~ 1"], {"family": "gaulss"}, "one predictor"),
        (["y ~ s(x)", "~ 1"], {"family": "gaulss", "algorithm": "backfit"}, "one predictor"),
    ],
)
def test_refusals_name_the_cause(formula, arguments, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        gamlab.gam(formula, DATA, **arguments)
