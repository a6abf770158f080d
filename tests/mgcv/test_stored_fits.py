"""Whole fits against results stored from mgcv 1.9-4."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.mgcv.cases import CASES, PROBES, STORED
from tests.mgcv.live import with_mvn_constants

RESULTS = json.loads(STORED.read_text())


@pytest.fixture(scope="module", params=CASES)
def pair(request):
    return CASES[request.param].fit(), RESULTS[request.param], request.param


def test_predictions(pair):
    model, want, name = pair
    predicted = model.predict(CASES[name].data.head(PROBES), type="link", se_fit=True)
    assert list(predicted["fit"]) == approx(want["link"], abs=2e-3 * min(want["se"]))
    assert list(predicted["se"]) == approx(want["se"], rel=1e-3)
    assert model.converged


def test_tables(pair):
    model, want, name = pair
    summary = model.summary()
    assert list(summary.parametric["estimate"]) == approx(want["estimate"], abs=2e-3 * min(want["std_error"]))
    assert list(summary.parametric["std_error"]) == approx(want["std_error"], rel=1e-3)
    assert list(summary.smooth.index) == want["labels"]
    assert list(summary.smooth["edf"]) == approx(want["edf"], abs=5e-3)
    live = np.array(want["edf"]) > 0.05
    for column, tolerance in [("ref_df", 0.01), ("statistic", 0.01), ("p_value", 5e-4)]:
        expected = np.array(want[column])[live]
        # mgcv orders a smooth's components by the information at a known covariance.
        share = 0.1 if (name, column) == ("mvn with a shared term", "statistic") else 5e-3
        assert summary.smooth[column].to_numpy()[live] == approx(expected, rel=share, abs=tolerance)


def test_measures_of_fit(pair):
    model, want, name = pair
    want = with_mvn_constants(want, model) if name.startswith("mvn") else want
    # mgcv's multinomial log likelihood is too large by one for each row in the reference class.
    excess = (CASES[name].data.y == 0).sum() if "multinomial" in name else 0
    assert model.criterion == approx(want["criterion"] + excess, rel=1e-6)
    aic = np.nan if want["aic"] is None else want["aic"] + 2 * excess
    if name == "known scale":  # mgcv's value there ignores the residuals
        aic = model.nobs * np.log(np.pi) + want["deviance"] / 0.5 + 2 * (model.nobs - model.df_resid)
    slack = 0.5 if name.startswith("mvn") else 0.02  # mgcv corrects it by an inexact curvature
    if not name.startswith(("cnorm", "clog")):  # mgcv's is wrong there; test_censoring.py checks ours
        assert model.aic == approx(aic, abs=slack, nan_ok=True)
    if "y2" in CASES[name].data:  # mgcv's takes the limits for responses
        want = want | {"rsquared_adj": None}
    if name == "gevlss":  # mgcv's lacks the factor of two
        want = want | {"deviance": 2 * want["deviance"]}
    if name in ("shash", "twlss"):  # mgcv defines these otherwise
        figure = "deviance" if name == "shash" else "null_deviance"
        assert getattr(model, figure) != approx(want[figure], rel=5e-4)
        want = {key: value for key, value in want.items() if key != figure}
    for figure in {"scale", "deviance", "null_deviance", "rsquared_adj"} & set(want):
        assert getattr(model, figure) == approx(want[figure] or np.nan, rel=5e-4, abs=1e-5, nan_ok=True)
    given = [1.5] if name == "Tweedie without smooths" else []
    assert list(model.family_params) == approx(want["theta"] or given, rel=1e-3)


def test_mgcvs_smoothing_parameters_give_its_fit(pair):
    model, want, name = pair
    sp = model.sp.to_numpy().copy()
    sp[model.fitted.fit.smoothing.is_free] = want["sp"]
    assert list(CASES[name].fit(sp=sp).edf) == approx(want["edf"], abs=2e-3)
