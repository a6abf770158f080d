"""mvn, against closed forms. tests/mgcv compares it with mgcv."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import gamlab
from tests.data.dask_cases import split
from tests.paths import differences, figures, fit_by

pytestmark = pytest.mark.filterwarnings("error")

FORMULAS, COVARIANCE = ["a ~ g + s(x)", "b ~ s(z)"], np.array([[1, 1.2], [1.2, 4]])


def simulated(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    (x, z), g = rng.random((2, rows)), rng.choice(["p", "q"], rows)
    errors = rng.multivariate_normal([0, 0], COVARIANCE, rows, method="cholesky").T
    a, b = np.sin(5 * x) + (g == "q") + errors[0], 10 + 3 * np.cos(4 * z) + errors[1]
    return pd.DataFrame({"x": x, "z": z, "g": g, "a": a, "b": b, "w": np.arange(rows) % 2 + 1})


DATA = simulated()


@pytest.fixture(scope="module")
def model():
    return gamlab.gam(FORMULAS, DATA, "mvn")


def test_equal_formulas_give_least_squares():
    model = gamlab.gam(["a ~ x + z", "b ~ x + z"], DATA, "mvn")
    rows, y = np.column_stack([np.ones(300), DATA.x, DATA.z]), DATA[["a", "b"]].to_numpy()
    estimates = np.linalg.lstsq(rows, y, rcond=None)[0]
    covariance = np.cov((y - rows @ estimates).T, ddof=0)
    assert_allclose(model.params, estimates.T.ravel(), rtol=1e-6)
    assert_allclose(model.cov_params(), np.kron(covariance, np.linalg.inv(rows.T @ rows)), rtol=1e-5)
    assert_allclose(model.family_params[["var(a)", "cov(a, b)", "var(b)"]], covariance[[0, 0, 1], [0, 1, 1]])
    llf = stats.multivariate_normal(cov=covariance).logpdf(y - rows @ estimates).sum()
    assert_allclose([model.llf, model.aic], [llf, 2 * (6 + 3 - llf)])


def test_unequal_formulas_and_offsets_give_generalized_least_squares():
    model = gamlab.gam(["a ~ x", "b ~ z + offset(2 * x)"], DATA, "mvn")
    rows = linalg.block_diag(*(np.vander(DATA[name], 2, increasing=True) for name in "xz"))
    weighted = rows.T @ np.kron(np.linalg.inv(np.cov(model.resid_response.T)), np.eye(300))
    expected = np.linalg.solve(weighted @ rows, weighted @ np.append(DATA.a, DATA.b - 2 * DATA.x))
    assert_allclose(model.params, expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_the_smoothing_parameters_minimize_the_criterion(method):
    data = simulated(40)
    best = gamlab.gam(FORMULAS, data, "mvn", method=method)
    for step, curvature in zip(0.03 * np.eye(2), best.fitted.fit.curvature.diagonal(), strict=True):
        scores = [
            gamlab.gam(FORMULAS, data, "mvn", method=method, sp=best.sp * np.exp(one))
            for one in (step, -step)
        ]
        assert abs(scores[0].criterion - scores[1].criterion) / 0.06 < 2e-3
        second = (scores[0].criterion + scores[1].criterion - 2 * best.criterion) / 0.03**2
        assert_allclose(curvature, second, rtol=0.15, atol=1e-3)


def test_units_and_order_do_not_matter(model):
    other = gamlab.gam(FORMULAS[::-1], DATA.assign(a=DATA.a * 1e-9, b=DATA.b * 1e9), "mvn")
    assert_allclose(other.resid_pearson.iloc[:, ::-1], model.resid_pearson, atol=1e-3)
    assert_allclose(other.aic, model.aic, atol=0.01)


def test_residuals(model):
    assert_allclose(model.resid + model.fittedvalues.to_numpy(), model.model.endog)
    assert_allclose(model.model.endog, DATA[["a", "b"]])
    assert_allclose(np.cov(model.resid_deviance.T, ddof=0), np.eye(2), atol=1e-6)
    assert_allclose(model.resid_pearson, model.resid_response / model.resid_response.std(ddof=0), atol=1e-6)
    assert_allclose(model.pearson_chi2, 600)


def test_intervals_cover_each_response(model):
    new = simulated(4000, seed=1)
    prediction = model.get_prediction(new)
    assert_allclose(prediction.predicted_mean, model.predict(new))
    limits, y = prediction.conf_int(obs=True, alpha=0.2).to_numpy(), new[["a", "b"]].to_numpy()
    assert_allclose(((limits[:, ::2] < y) & (y < limits[:, 1::2])).mean(axis=0), 0.8, atol=0.04)


def test_draws_are_correlated(model):
    draws = model.simulate(DATA[:1], draws=4000, seed=0, fixed_coefficients=True)
    assert_allclose(np.cov(np.reshape(draws, (2, -1))), model.family.covariance, rtol=0.1)


def test_checks_look_at_a_terms_own_response():
    data = DATA.assign(b=DATA.b + 3 * np.sin(30 * DATA.z))
    checks = gamlab.gam(["a ~ s(x) + s(z)", "b ~ s(z, k=5)"], data, "mvn").check()
    assert list(checks.p_value < 0.001) == [False, False, True]


def test_reports_pictures_and_saving(model, tmp_path):
    model.save(tmp_path / "model", data=True)
    loaded = gamlab.load(tmp_path / "model")
    assert loaded.family == model.family and str(loaded.summary()) == str(model.summary())
    assert f"{model.resid.corr().iloc[0, 1]:.3f} for a with b" in model.summary().notes[-1]
    assert [ax.get_ylabel()[-1] for ax in loaded.plot(residuals=True).axes] == list("aab")
    assert [ax.get_ylabel()[-1] for ax in loaded.plot_diagnostics().axes] == list("aabb")
    pyplot.close("all")
    assert_allclose(loaded.avg_predictions().estimate, DATA[["a", "b"]].mean())


def test_weights_missing_values_and_dask():
    data = DATA.assign(a=DATA.a.mask(DATA.index == 3), b=DATA.b.mask(DATA.index == 5))
    formulas = ["a ~ s(x, bs='ps')", "b ~ z"]
    copies = gamlab.gam(formulas, data.loc[data.index.repeat(data.w)].dropna(), "mvn")
    weighted = gamlab.gam(formulas, split(data), "mvn", weights="w")
    assert weighted.nobs == 298
    assert_allclose(weighted.predict(DATA, se_fit=True), copies.predict(DATA, se_fit=True), atol=1e-3)


def test_many_levels_are_eliminated_to_the_same_fit(monkeypatch):
    rng, data = np.random.default_rng(0), simulated(900).assign(id=[f"s{i % 150}" for i in range(900)])
    data[["a", "b"]] += np.tile(rng.normal(size=(150, 2)), (6, 1))
    formulas = ["a ~ s(x) + s(id, bs='re')", "b ~ s(z) + s(id, bs='re')"]
    sparse = fit_by("compiled", formulas, data, "mvn")
    monkeypatch.setattr("gamlab.design.sparsity.MANY_LEVELS", 10**6)
    dense = fit_by("dense", formulas, data, "mvn")
    assert sparse.fitted.design.structure.factors and not dense.fitted.design.structure.factors
    assert set(differences(sparse, data, figures(dense, data))) <= {"aic"}


@pytest.mark.parametrize(
    ("formulas", "family", "message"),
    [
        (["a ~ x", "~ z"], "mvn", "takes 2 responses, but the formulas have 1"),
        (["a ~ x", "b ~ z", "w ~ 1"], "mvn", "set d to their number"),
        (["a ~ x", "b ~ z", "I(a + b) ~ 1"], "mvn(3)", "singular covariance"),
        (["a ~ x", "I(2 * z) ~ z"], "mvn", "singular covariance"),
        (["a ~ x", "g ~ z"], "mvn", "numbers are needed"),
        (["a ~ x"], "mvn(1)", "from 2 to 10"),
        (["a ~ x", "b ~ z"], "gaulss", "Only the first formula has a response"),
    ],
)
def test_bad_input_is_named(formulas, family, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        gamlab.gam(formulas, DATA, family)


def test_what_needs_one_response_is_refused(model):
    for ask in (model.predict_quantiles, model.get_influence, lambda: model.resid_quantile):
        with pytest.raises(gamlab.GamlabError, match="mvn"):
            ask()


@pytest.mark.parametrize(("groups", "each"), [(40, 2), (200, 3)])
def test_beside_random_effects_the_covariance_is_that_of_reml(groups, each):
    rng, data = np.random.default_rng(1), simulated(groups * each)
    data["id"] = np.repeat(np.arange(groups), each)
    data[["a", "b"]] += rng.normal(0, [1.5, 3], (groups, 2))[data.id]
    model = gamlab.gam(["a ~ 1 + (1 | id)", "b ~ 1 + (1 | id)"], data, "mvn")
    means = data.groupby("id")[["a", "b"]].transform("mean")
    within, between = (
        one.T @ one for one in ((data[["a", "b"]] - means).to_numpy(), (means - means.mean()).to_numpy())
    )

    def covariances(x):
        root = np.array([[x[0], 0], [x[1], x[2]]])
        return root @ root.T, root @ root.T + each * np.diag(x[3:] ** 2)

    def criterion(x):  # A balanced design splits into two Wishart likelihoods.
        strata = zip(covariances(x), (within, between), (groups * (each - 1), groups - 1), strict=True)
        return sum(df * np.linalg.slogdet(v)[1] + np.linalg.solve(v, s).trace() for v, s, df in strata)

    errors, totals = covariances(optimize.minimize(criterion, np.ones(5)).x)
    assert model.converged
    assert_allclose(model.family.covariance, errors, rtol=2e-3)
    assert_allclose(model.bse[:2], np.sqrt(totals.diagonal() / len(data)), rtol=2e-3)
    assert_allclose(model.bootstrap(30, seed=0).bse[:2], model.bse[:2], rtol=0.4)
