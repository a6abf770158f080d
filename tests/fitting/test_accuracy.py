"""Models without smooths, against certified values and against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import gamlab
from tests.mgcv.simulation import simulate

# NIST's Statistical Reference Datasets: Longley's estimates and standard errors.
LONGLEY = [
    (-3482258.63459582, 890420.383607373),
    (15.0618722713733, 84.9149257747669),
    (-0.358191792925910e-01, 0.334910077722432e-01),
    (-2.02022980381683, 0.488399681651699),
    (-1.03322686717359, 0.214274163161675),
    (-0.511041056535807e-01, 0.226073200069370),
    (1829.15146461355, 455.478499142212),
]


def test_longley_to_ten_digits():
    model = gamlab.gam("TOTEMP ~ .", sm.datasets.longley.load_pandas().data)
    assert np.column_stack([model.params, model.bse]) == approx(np.array(LONGLEY), rel=1e-10)
    assert np.sqrt(model.scale) == approx(304.854073561965, rel=1e-10)


def test_raw_polynomial_of_degree_15_equals_the_orthogonal_one():
    """The raw columns have a condition number of 1e11, so their own rounding leaves about four digits."""
    data = simulate(0, "gaussian", 200)
    raw, orthogonal = (gamlab.gam(f"y ~ poly(c, 15, raw={flag})", data) for flag in ("TRUE", "FALSE"))
    assert raw.predict(data, se_fit=True).to_numpy() == approx(
        orthogonal.predict(data, se_fit=True).to_numpy(), rel=1e-3
    )
    assert raw.params.notna().all()


def test_linear_model_is_statsmodels():
    data, formula = simulate(1, "gaussian", 80), "y ~ C(f) + x + z"
    model, want = gamlab.gam(formula, data, weights="w"), smf.wls(formula, data, weights=data.w).fit()
    for name in ("params", "bse", "tvalues", "pvalues", "fittedvalues"):
        assert getattr(model, name).to_dict() == approx(getattr(want, name).to_dict(), rel=1e-9)
    for name in ("nobs", "df_resid", "df_model", "scale", "llf", "condition_number"):
        assert getattr(model, name) == approx(getattr(want, name), rel=1e-9)
    assert model.conf_int(0.1).to_numpy() == approx(want.conf_int(0.1).to_numpy())
    assert model.cov_params().to_numpy() == approx(want.cov_params().to_numpy())
    table, expected = (one.get_prediction(data, weights=data.w).summary_frame(0.1) for one in (model, want))
    assert list(model.get_prediction(data).predicted_mean) == approx(list(expected["mean"]))
    assert list(table.columns) == list(expected.columns)
    assert table.to_numpy() == approx(expected.to_numpy())


@pytest.mark.parametrize("name", ["Poisson", "Binomial"])
def test_generalized_linear_model_is_statsmodels(name):
    data, formula, family = simulate(2, name.lower(), 200), "y ~ C(f) + x + z", getattr(sm.families, name)()
    model, want = gamlab.gam(formula, data, family), smf.glm(formula, data, family=family).fit(tol=1e-13)
    for name in (
        "params",
        "bse",
        "pvalues",
        "resid_pearson",
        "resid_deviance",
        "resid_response",
        "resid_working",
    ):
        assert getattr(model, name).to_dict() == approx(getattr(want, name).to_dict(), rel=1e-6)
    for name in ("deviance", "null_deviance", "llf", "aic"):
        assert getattr(model, name) == approx(getattr(want, name), rel=1e-9)
    assert model.bic == approx(want.bic_llf)
    expected = want.get_prediction(data).summary_frame()
    assert model.get_prediction(data).summary_frame()[expected.columns].to_numpy() == approx(
        expected.to_numpy()
    )
