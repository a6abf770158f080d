"""Terms with a shape: their fits, their uncertainty, and all that a result does with them."""

import json
import pickle
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import gamlab
from gamlab.fitting.penalized import PenalizedFit
from gamlab.linalg import shortest_move
from gamlab.terms.shapes import stacked
from tests.paths import differences, figures, fit_by

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|beyond|extrapolat)")
RISING = 's(x, bs="mpi")'


def simulate(seed=1, rows=300):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, rows))
    f = 2 * np.maximum(x - 0.5, 0)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "f": f,
            "g": rng.choice(list("ab"), rows),
            "site": [f"site {j % 160}" for j in range(rows)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((900 * x).round(), "D"),
            "y": f + rng.normal(0, 0.3, rows),
            "wave": np.sin(9 * x) * np.cos(3 * z) + np.sin(7 * x) + rng.normal(0, 0.3, rows),
            "count": rng.poisson(np.exp(np.sin(7 * x)) * rng.gamma(3, 1 / 3, rows)),
            "size": rng.gamma(5, np.exp(np.sin(7 * x)) / 5),
            "event": rng.binomial(1, expit(2 * np.sin(7 * x) + x)),
            "grade": np.digitize(2 * np.sin(7 * x) + x + rng.logistic(size=rows), [0, 1]) + 1,
        }
    )


DATA = simulate()
WIDE = pd.DataFrame({"x": np.linspace(-1, 2, 601), "z": 0.3, "g": "b", "site": "site 0"})
fit = cache(lambda formula, family="gaussian": gamlab.gam(formula, DATA, family))


def has_shape(curves, order, sign):
    curves = np.asarray(curves)
    return (sign * np.diff(curves, order, axis=0)).min() > -1e-12 * np.abs(curves).max()


def notes(model):
    return " ".join(model.summary().notes)


# The fit


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_shortest_move_meets_the_conditions_for_a_minimum(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(12, 5))[rng.integers(12, size=16)]
    least = rows @ rng.normal(size=5) - rng.exponential(size=16)
    multipliers = shortest_move(rows, least)
    slack = rows @ (rows.T @ multipliers) - least
    assert multipliers.min() >= 0 and slack.min() > -1e-9
    assert_allclose(multipliers * slack, 0, atol=1e-8)


@pytest.mark.parametrize("want", json.loads(Path(__file__).with_name("shape_reference.json").read_text()))
def test_at_given_smoothing_parameters_the_fit_is_that_of_scasm(want):
    i = np.arange(1, 121)
    data = pd.DataFrame({"x": i * 0.618034 % 1, "z": i * 0.754878 % 1})
    data["y"] = np.sin(5 * data.x) + data.z**2 + 0.3 * np.sin(i**2)
    data["count"] = np.floor(np.exp(data.y + 1))
    model = gamlab.gam(want["formula"], data, want["family"], sp=np.atleast_1d(want["sp"]))
    assert "binds where" in notes(model)
    assert_allclose(model.predict(data[:20], type="link"), want["link"], atol=1e-4)


def test_the_coefficients_solve_the_constrained_problem():
    model = gamlab.gam('event ~ s(x, bs="mpi", k=7)', DATA, "binomial", sp=[0.01])
    (term,), rows = model.fitted.design.smooth, model.predict(DATA, type="lpmatrix").to_numpy()
    penalty, conditions = 0.01 * term.penalties[0].matrix, stacked(term.conditions)

    def loss(beta):
        eta = rows @ beta
        return (np.logaddexp(0, eta) - DATA.event.to_numpy() * eta).sum() + beta[1:] @ penalty @ beta[1:] / 2

    constraint = {"type": "ineq", "fun": lambda beta: conditions @ beta[1:]}
    found = minimize(loss, np.zeros(7), method="SLSQP", constraints=constraint, tol=1e-11)
    assert_allclose(model.params, found.x, atol=2e-3)


def test_the_edf_are_the_derivatives_of_the_fitted_values_in_the_responses():
    data, options = DATA[:40], {"sp": [0.05]}
    model, step = gamlab.gam("wave ~ z + s(x, bs='cx')", data, **options), 1e-6
    moved = (data.assign(wave=data.wave + step * unit) for unit in np.eye(40))
    fitted = [gamlab.gam("wave ~ z + s(x, bs='cx')", one, **options).fittedvalues for one in moved]
    assert "binds where" in notes(model)
    assert_allclose((np.diag(fitted) - model.fittedvalues).sum() / step, 40 - model.df_resid, atol=1e-3)


@pytest.mark.parametrize("method", ["REML", "GCV.Cp"])
def test_the_criterion_has_the_derivatives_that_it_reports(method, monkeypatch):
    found, estimates = [], PenalizedFit.estimates
    monkeypatch.setattr(PenalizedFit, "estimates", lambda *both: found.append(both[1]) or estimates(*both))
    gamlab.gam('wave ~ s(x, bs="cx") + s(z)', DATA, method=method)
    local, x = found[0].iterate.local, np.array([-1.0, 0.5])
    at, pairs = local(x), [(local(x + step), local(x - step)) for step in 1e-4 * np.eye(2)]
    assert at.solution.projection
    assert_allclose([(a.value - b.value) / 2e-4 for a, b in pairs], at.gradient, rtol=1e-4, atol=1e-6)
    assert_allclose([(a.gradient - b.gradient) / 2e-4 for a, b in pairs], at.hessian, rtol=1e-3, atol=1e-6)


def test_a_shape_that_does_not_bind_changes_nothing():
    data = DATA.assign(y=DATA.y + 3 * DATA.x)
    model, free = (gamlab.gam(f"y ~ {term} + s(z)", data) for term in (RISING, 's(x, bs="bs")'))
    assert not differences(model, data, figures(free, data))
    assert "s(x) is held increasing. The constraint does not bind." in notes(model)


SCAM = {
    "mpi": ("m+",),
    "mpd": ("m-",),
    "cx": ("c+",),
    "cv": ("c-",),
    "micx": ("m+", "c+"),
    "micv": ("m+", "c-"),
    "mdcx": ("m-", "c+"),
    "mdcv": ("m-", "c-"),
    "po": ("+",),
    "ipo": ("+", "m+"),
    "dpo": ("+", "m-"),
}


@pytest.mark.parametrize("name", SCAM)
def test_each_shape_holds_beyond_the_data_in_the_fit_and_its_draws(name):
    model = fit(f'wave ~ s(x, bs="{name}")')
    assert_allclose(fit(f'wave ~ s(x, bs="sc", xt={list(SCAM[name])})').params, model.params)
    draws = model.simulate(WIDE, "mean", draws=15, seed=0)
    assert draws.std(axis=1).max() > 0.01
    for code in SCAM[name]:
        order, sign = {"+": 0, "m": 1, "c": 2}[code[0]], int(code[-1] + "1")
        assert has_shape(np.column_stack([model.predict(WIDE), draws]), order, sign)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        (f"count ~ {RISING} + s(z)", "poisson", {}),
        (f"count ~ {RISING}", "poisson(link=identity)", {"method": "GCV.Cp"}),
        (f"count ~ {RISING}", "nb", {}),
        (f"I(count * size) ~ {RISING}", "tw", {}),
        (f"size ~ {RISING}", "Gamma", {"method": "ML"}),
        (f"event ~ {RISING}", "binomial", {"select": True}),
        (f"size ~ {RISING}", "cox.ph", {"weights": "event"}),
        (f"grade ~ {RISING}", "ocat(R=3)", {}),
        ([f"wave ~ {RISING}", '~ s(z, bs="cx")'], "gaulss", {}),
        ([f"size ~ {RISING}", "~ 1"], "gammals", {}),
        ([f"wave ~ {RISING}", "~ 1", "~ 1", "~ 1"], "shash", {}),
        (f"y ~ x + {RISING} + (1 | site)", "gaussian", {}),
        (f"wave ~ {RISING}", "gaussian", {"correlation": "corAR1()"}),
        (f"y ~ {RISING}", "gaussian", {"cov_type": "HC3"}),
        ('wave ~ g + s(x, bs="mpi", by=g, id=1)', "gaussian", {}),
        ('wave ~ s(x, bs="mpiBy", by=z, m=1)', "gaussian", {}),
    ],
)
def test_a_shape_goes_with_other_families_terms_and_options(formula, family, options):
    model = gamlab.gam(formula, DATA, family, **options)
    assert model.converged and "binds where" in notes(model)
    assert has_shape(model.predict(WIDE, type="link").to_numpy().reshape(len(WIDE), -1)[:, 0], 1, 1)
    draws = model.simulate(type="coefficients", draws=5, seed=0).to_numpy().T
    rows = model.predict(WIDE, type="lpmatrix").filter(like="s(x)")
    assert has_shape(rows.to_numpy() @ draws[model.params.index.get_indexer(rows.columns)], 1, 1)


def test_a_family_estimates_its_own_parameter_under_the_shape():
    # No rising curve fits these counts, so the fit is a constant, and θ is that of a constant.
    data = DATA.assign(count=np.random.default_rng(0).poisson(np.exp(3 - 3 * DATA.x)))
    model, constant = (gamlab.gam(f"count ~ {right}", data, "nb") for right in (RISING, "1"))
    assert_allclose(model.family_params, constant.family_params, rtol=0.02)
    assert model.edf["s(x)"] == pytest.approx(0, abs=1e-6)
    assert model.summary().smooth["p_value"].iloc[0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "along_x", "along_z"),
    [
        ('bs=c("sc", "cr"), xt="m+"', (1, 1), None),
        ('bs="sc", xt=list(c("m-", "c+"), NULL)', (2, 1), None),
        ('bs=c("cc", "cv")', None, (2, -1)),
        ('bs=c("mpi", "mpd")', (1, 1), (1, -1)),
        ('bs=c("po", "ps")', (0, 1), (0, 1)),
    ],
)
@pytest.mark.parametrize("path", ["dense", "compiled"])
def test_a_margin_keeps_its_shape_at_every_value_of_the_other(options, along_x, along_z, path):
    model = fit_by(path, f"wave ~ te(x, z, {options})", DATA)
    x, z = np.meshgrid(*[np.linspace(-1, 2, 76)] * 2, indexing="ij")
    surface = np.asarray(model.predict({"x": x.ravel(), "z": z.ravel()})).reshape(x.shape)
    assert np.ptp(surface) > 0.1
    assert not along_x or has_shape(surface, *along_x)
    assert not along_z or has_shape(surface.T, *along_z)


@pytest.mark.parametrize("response", ["I(y + 4 * (x - 0.5)^2)", "I(y + 3 - 3 * x)", "y"])
@pytest.mark.parametrize("by", ["", ", by=g", ", by=z"])
def test_a_positive_curve_stays_convex_beyond_the_data(response, by):
    model = fit(f'{response} ~ 0 + s(x, bs="sc", xt=c("+", "c+"){by})')
    table = model.predict(WIDE, se_fit=True)
    curves = np.column_stack([table.fit, model.simulate(WIDE, "mean", draws=30, seed=0)])
    assert has_shape(curves, 0, 1) and has_shape(curves, 2, 1)
    assert_allclose(model.predict(WIDE[::20], se_fit=True), table[::20], atol=1e-9)
    assert_allclose(model.predict(WIDE, type="terms").sum(axis=1), table.fit, atol=1e-9)
    assert_allclose(model.predict(WIDE, type="lpmatrix") @ model.params, table.fit, atol=1e-9)


def test_a_positive_convex_curve_goes_on_rising_and_stops_falling():
    model = fit('I(y + 0.5 + 2 * x) ~ s(x, bs="sc", xt=c("+", "c+"))')
    x = [-2, -1, 0.9, 0.91, 1.5, 2.5]
    left, inside, right = (np.diff(model.predict({"x": x})) / np.diff(x))[::2]
    assert left == 0 and inside <= right < 1.5 * inside
    assert_allclose(model.derivatives(at={"x": [-1, 2]})["estimate"], [0, right], atol=1e-5)
    assert np.diff(model.predict({"x": x[-2:]}, se_fit=True).se) > 0.1


@pytest.mark.parametrize(
    ("xt", "along_x", "along_z"),
    [
        ('"c+", "c+"', [(2, 1)], [(2, 1)]),
        ('"c+", "m+"', [(2, 1)], [(1, 1)]),
        ('c("m+", "c-"), c("m+", "c-")', [(1, 1), (2, -1)], [(1, 1), (2, -1)]),
        ('c("m-", "c+"), "c-"', [(1, -1), (2, 1)], [(2, -1)]),
        ('"c+", "+"', [(0, 1), (2, 1)], []),
        ('c("+", "c-"), "c+"', [(0, 1)], [(2, 1)]),
    ],
)
def test_a_surface_and_its_draws_keep_both_margins_shapes_beyond_the_data(xt, along_x, along_z):
    data = DATA.assign(y=DATA.y + 2 * np.sqrt(DATA.x * DATA.z) + 5 * (DATA.x - DATA.z) ** 2)
    model = gamlab.gam(f'y ~ te(x, z, bs="sc", xt=list({xt}))', data)
    x, z = np.meshgrid(*[np.linspace(-1, 2, 31)] * 2, indexing="ij")
    grid = pd.DataFrame({"x": x.ravel(), "z": z.ravel()})
    surfaces = np.column_stack([model.predict(grid), model.simulate(grid, "mean", draws=5, seed=0)])
    surfaces = surfaces.reshape(*x.shape, -1)
    assert all(has_shape(surfaces, *shape) for shape in along_x)
    assert all(has_shape(surfaces.swapaxes(0, 1), *shape) for shape in along_z)


def test_a_convex_curve_of_a_matrix_adds_up_its_tails():
    rng = np.random.default_rng(0)
    doses = rng.uniform(size=(300, 3))
    data = {"X": doses, "y": rng.normal((1 + 4 * doses**2).sum(axis=1), 0.3)}
    model = gamlab.gam('y ~ s(X, bs="sc", xt=c("+", "c+"))', data)
    found = model.predict({"X": np.array([[2.0, 2, 0.5], [3, 2, 0.5], [3, 3, 0.5]])})
    assert_allclose(np.diff(found), 8, rtol=0.2)


@pytest.mark.parametrize("path", ["compiled", "dask"])
def test_large_data_take_the_same_fit(path):
    formula = 'count ~ s(x, bs="cx") + s(z)'
    model = fit_by(path, formula, DATA, "poisson")
    assert not differences(model, DATA, figures(fit(formula, "poisson"), DATA))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    model = gamlab.gam(f"y ~ {RISING}", DATA.assign(y=DATA.y * unit, x=DATA.x / unit))
    assert_allclose(model.fittedvalues / unit, fit(f"y ~ {RISING}").fittedvalues, atol=1e-4)


# Uncertainty and notes


@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_interval_of_a_slope_stops_at_zero(simultaneous):
    slopes = fit(f"y ~ {RISING}").derivatives(simultaneous=simultaneous)
    assert slopes["lower"].min() > -1e-8
    assert (slopes.query("x < 0.15")["sign"] == 0).all() and (
        slopes.query("0.6 < x < 0.8")["sign"] == 1
    ).all()
    # The shape says nothing of the curvature.
    assert fit(f"y ~ {RISING}").derivatives(order=2)["lower"].min() < -1
    assert fit('I(-y) ~ s(x, bs="mpd")').derivatives(simultaneous=simultaneous)["upper"].max() < 1e-8


def test_a_positive_term_replaces_the_intercept_and_has_positive_intervals():
    model = fit('y ~ s(x, bs="po")')
    table, effect = model.get_prediction(WIDE).summary_frame(), model.smooth_estimates()
    assert table["mean_ci_lower"].min() == 0 == effect["lower"].min()
    assert (table["mean_ci_upper"] - table["mean"] > 1.96 * table["mean_se"]).all()
    assert_allclose(model.fittedvalues, fit('y ~ 0 + s(x, bs="po")').fittedvalues, atol=1e-6)
    assert "drop.intercept = " in model.to_r() and "Intercept" not in model.params
    assert "takes the place of the intercept" in notes(model)
    assert fit('y ~ z + s(x, bs="po")').get_prediction(WIDE).conf_int()["mean_ci_lower"].min() < 0


def test_intervals_cover_and_tests_keep_their_level_on_flat_stretches():
    covered, p_values = [], []
    for seed in range(30):
        data = simulate(seed, 150)
        model = gamlab.gam(f'y ~ {RISING} + s(z, bs="mpi")', data)
        lower, upper = model.get_prediction().conf_int().to_numpy().T
        covered.append((lower < data.f) & (data.f < upper))
        p_values.append(model.summary().smooth.loc["s(z)", "p_value"])
        assert "contradict" not in notes(model)
    assert np.mean(covered) > 0.93
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_the_summary_says_where_the_shape_binds_and_whether_the_data_contradict_it():
    data = DATA.assign(y=np.abs(DATA.x - 0.3) + 0.1 * (DATA.y - DATA.f))
    text = notes(gamlab.gam(f'y ~ {RISING} + s(z, bs="mpd")', data))
    assert "s(x) is held increasing. The constraint binds where it is flat for x from 0.01 to 0.29." in text
    flat = gamlab.gam(f'y ~ {RISING} + s(z, bs="mpd")', data).predict(
        {"x": [0.01, 0.28, 0.33], "z": [0.5] * 3}
    )
    assert flat[1] - flat[0] < 1e-8 < flat[2] - flat[1]
    assert "contradict the shape of s(x)" in text and "shape of s(z)" not in text
    assert "flat for day from 2020-01-0" in notes(gamlab.gam('y ~ s(day, bs="mpi")', data))


def test_the_overshoot_of_a_spline_at_a_sharp_bend_is_no_contradiction():
    data = DATA.assign(y=expit(30 * (DATA.x - 0.4)) + 0.01 * (DATA.y - DATA.f))
    text = notes(gamlab.gam(f"y ~ {RISING}", data))
    assert "binds where" in text and "contradict" not in text


# The result


def test_the_shape_survives_saving_and_resampling(tmp_path):
    model = fit(f"wave ~ g + {RISING} + s(z)")
    model.save(tmp_path / "model.gamlab")
    for copy in (gamlab.load(tmp_path / "model.gamlab"), pickle.loads(pickle.dumps(model))):
        assert copy.summary().notes == model.summary().notes
        assert has_shape(copy.simulate(WIDE, "mean", draws=5, seed=0), 1, 1)
    draws = model.bootstrap(10, seed=0).params.to_numpy()
    assert has_shape(model.predict(WIDE, type="lpmatrix").to_numpy() @ draws.T, 1, 1)
    model.plot()
    plt.close("all")


@pytest.mark.parametrize(
    ("term", "in_r"),
    [
        ('s(x, bs="mdcx", m=2)', 's(x, bs = "sc", m = c(3, 2), xt = c("m-", "c+"))'),
        ('te(x, z, bs=c("mpi", "cr"))', 'te(x, z, bs = c("sc", "cr"), xt = list(c("m+"), NULL))'),
        ('te(x, z, bs="micx")', 'te(x, z, bs = "sc", xt = list(c("m+", "c+"), c("m+", "c+")))'),
    ],
)
def test_r_gets_the_model_in_mgcvs_spelling(term, in_r):
    code = fit(f"y ~ {term}").to_r()
    assert "mgcv::scasm(" in code and in_r in code and "method" not in code


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ('s(x, bs="sc")', "needs a shape"),
        ('s(x, xt="m+")', 'needs bs="sc"'),
        ('s(x, bs="sc", xt=c("m+", "m-"))', "contradict each other, being increasing and decreasing"),
        ('s(x, bs="sc", xt=c("c-", "c+"))', "contradict each other, being convex and concave"),
        ('s(x, bs="sc", xt="up")', "no shape 'up'"),
        ('s(x, bs="mpi", xt="m-")', "names its shape itself"),
        ('s(x, bs="cx", m=0)', "degree of 2 or more"),
        ('s(x, bs="po", pc=0.5)', "both positive and zero at pc"),
        ('s(x, bs="po") + s(z, bs="po")', "could undo its shape"),
        ('g + s(x, bs="po", by=g)', "the intercept would undo its shape"),
        (f"s(x) + {RISING}", "could undo its shape"),
        (f"{RISING} + lo(z)", "backfitting cannot keep the shape of s"),
        ('ti(x, z, bs=c("mpi", "cr"))', "cannot be increasing and also leave out the main effects"),
        ('te(x, z, bs=c("mpi", "tp"))', "a margin must be"),
        ('te(x, z, bs=c("sc", "cr"), xt=c("m+", "c+"))', "takes no shape"),
        ('te(x, g, bs=c("mpi", "re"))', "random curves"),
        ('s(x, g, bs="fs", xt="sc")', "random curves"),
        ('s(x, z, bs="tedmi")', "give each margin its shape"),
        ('te(x, z, bs="mpi", k=25)', "the limit is 400"),
        ('g + s(x, bs="mpi", by=g, k=202)', "the limit is 400"),
    ],
)
def test_what_cannot_have_a_shape_is_refused(right, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        gamlab.gam(f"y ~ {right}", DATA)


def test_the_spread_of_a_rising_quantile_may_fall():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1000)
    data, ends = pd.DataFrame({"x": x, "y": rng.normal(8 * x, 2 * np.exp(-2.5 * x))}), {"x": [0.1, 0.9]}
    shaped, free = (
        gamlab.gam(f"y ~ {term}", data, "quantile(0.9)").get_prediction(ends).se_mean
        for term in (RISING, 's(x, bs="bs")')
    )
    assert_allclose(shaped, free, rtol=0.01)
    assert np.ptp(np.log(shaped)) > 1


def test_each_of_several_quantiles_has_the_shape_and_may_contradict_it():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 1000))
    data = pd.DataFrame({"x": x, "z": z, "y": rng.normal(z, 0.2 + 2 * x)})
    model = gamlab.gam(f'y ~ s(z, bs="mpi") + {RISING}', data, "quantile(c(0.1, 0.9))")
    assert has_shape(model.predict(WIDE), 1, 1)
    assert model.fitted.fit.contradicted == ("s(x)",)
    assert "clearly contradict the shape of s(x)," in notes(model)


def test_r_has_no_quantile_with_a_shape():
    with pytest.raises(gamlab.GamlabError, match="qgam would ignore the shape"):
        fit(f"y ~ {RISING}", "quantile(0.9)").to_r()


@pytest.mark.parametrize(
    ("others", "named"), [("I(x^2)", "I(x^2)"), ("ti(x, z)", "ti(x,z)"), ("x + s(z) + g", None)]
)
def test_the_summary_names_the_terms_that_can_bend_predictions(others, named):
    found = [note for note in fit(f"y ~ {RISING} + {others}").summary().notes if "may lack it" in note]
    assert found == [f"The shape of s(x) does not bind {named}, so predictions may lack it."] * bool(named)


def test_a_positive_curve_of_a_matrix_keeps_its_level():
    rng = np.random.default_rng(0)
    doses = rng.uniform(size=(1000, 5))
    data = {"X": doses, "y": rng.normal(4 * np.maximum(doses - 0.5, 0).sum(axis=1), 0.3)}
    curve = gamlab.gam('y ~ s(X, bs="ipo")', data).smooth_estimates(n=11)
    assert curve["estimate"].min() >= 0
    assert_allclose(curve["estimate"], 4 * np.maximum(curve["X"] - 0.5, 0), atol=0.1)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        (f"Surv(size, event) ~ {RISING} + s(z)", "cox.ph", {}),
        ([f"wave ~ {RISING}", f"~ {RISING}"], "gaulss", {}),
        (f"wave ~ {RISING} + (1 + z | site)", "gaussian", {}),
        (f"wave ~ {RISING}", "gaussian", {"rho": "estimate"}),
        (f"wave ~ {RISING}", "gaussian", {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
    ],
)
def test_draws_have_the_shape_in_other_kinds_of_model(formula, family, options):
    model = gamlab.gam(formula, DATA, family, **options)
    draws = pd.concat(
        [model.simulate(type="coefficients", draws=5, seed=0), model.bootstrap(3, seed=0).params]
    )
    for term in model.fitted.design.shaped:
        rows = model.predict(WIDE, type="lpmatrix").to_numpy()[:, term.columns]
        assert has_shape(rows @ draws.to_numpy()[:, term.columns].T, 1, 1)


@pytest.mark.parametrize(
    ("formulas", "family", "seed"),
    [([f"wave ~ {RISING}", "~ s(x)"], "gaulss", 1), ([f"size ~ {RISING}", f"~ {RISING}"], "gammals", 2)],
)
def test_several_predictors_converge_under_a_shape_that_the_data_contradict(formulas, family, seed):
    model = gamlab.gam(formulas, simulate(seed), family)
    assert model.converged and "clearly contradict" in notes(model)
    assert has_shape(model.predict(WIDE, type="link").iloc[:, 0], 1, 1)
