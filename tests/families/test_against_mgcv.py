"""Each family's numbers, at the predictors and parameters that mgcv estimated."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import LocalPartitions
from gamlab.errors import GamlabError
from gamlab.families import Observations, Tweedie, as_family

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"]).astype(float)


@pytest.fixture(params=REFERENCE["fits"], ids=lambda fit: f"{fit['family']}-{fit['weights']}-{fit['method']}")
def fit(request):
    fit = SimpleNamespace(**request.param)
    y = DATA[["successes", "failures"] if fit.response.startswith("cbind") else fit.response]
    frame = Frame(DATA.index, {"y": y.to_numpy()}, fit.weights and DATA[fit.weights].to_numpy())
    response = Variable("y", ("y",))
    family = as_family(fit.family).prepare(LocalPartitions([frame]), response)
    if len(family.free_params):
        theta = np.diff(fit.theta) if family.name == "ocat" else fit.theta
        family = replace(family, estimate=tuple(theta) if len(theta) > 1 else theta[0])
    fit.family, fit.observed, fit.eta = family, family.observe(frame, response), np.array(fit.eta)
    return fit


def test_description(fit):
    assert fit.family.label == fit.label
    assert fit.family.has_rsquared == fit.has_rsquared
    assert fit.family.likelihood_df == pytest.approx(fit.likelihood_df)
    if fit.theta:
        assert_allclose(list(fit.family.params.values()), fit.theta)


def test_predictions(fit):
    eta = fit.eta[:, :3]
    assert_allclose(fit.family.fitted(eta), fit.fitted, rtol=1e-8)
    assert_allclose(fit.family.mean(eta), fit.mean, rtol=1e-8)
    slope = fit.family.mean_slope(eta)
    covariance = np.reshape(fit.eta_covariance, (3, len(eta), len(eta)))
    assert_allclose(np.sqrt(np.einsum("cin,nij,cjn->cn", slope, covariance, slope)), fit.mean_se, rtol=1e-7)


def test_deviance(fit):
    assert_allclose(fit.family.unit_deviance(fit.observed, fit.eta).sum(), fit.deviance, rtol=1e-7)


def test_null_deviance(fit):
    family, observed = fit.family, fit.observed
    if family.needs_null_fit(fit.offset):
        offset = DATA[["exposure"]].to_numpy().T * fit.offset
        null = minimize_scalar(lambda level: family.unit_deviance(observed, level + offset).sum()).fun
    else:
        null = family.null_deviance(observed, fit.eta, family.null_sums(observed))
    assert_allclose(null, fit.null_deviance, rtol=1e-7)


def test_log_likelihood(fit):
    scale = fit.family.likelihood_scale(fit.deviance, len(DATA), fit.criterion_scale, fit.scale)
    expected = np.nan if fit.log_likelihood is None else fit.log_likelihood
    if fit.family.name == "multinom":
        # mgcv's value is too large by one for each row in the first category.
        expected -= np.count_nonzero(fit.observed.y == 0)
    assert_allclose(fit.family.criterion_log_likelihood(fit.observed, fit.eta, scale), expected, rtol=1e-7)


def test_scale_and_saturated_likelihood(fit):
    family = fit.family
    if family.extended:
        assert fit.scale == pytest.approx(fit.criterion_scale if family.reports_criterion_scale else 1)
        return
    value, first, second = fit.saturated[:3]
    in_log_scale = [value, 0.3 * first, 0.3 * first + 0.3**2 * second]
    assert_allclose(family.saturated(fit.observed, 0.3), in_log_scale, rtol=1e-7, atol=1e-8)
    pearson, skew = family.pearson_sums(fit.observed, fit.eta)
    fletcher = pearson / (len(DATA) - fit.edf) / (1 + skew / len(DATA))
    assert fit.scale == pytest.approx(1 if family.scale_known else fletcher)


def test_information(fit):
    information = fit.family.information(fit.observed, fit.eta)
    if fit.family.n_predictors == 1:
        assert_allclose(information[0, 0, :8], fit.information, rtol=1e-4)
    else:
        assert_allclose(information, fit.family.derivatives(fit.observed, fit.eta).hessian)


@pytest.mark.parametrize("kind", ["response", "pearson", "deviance", "working"])
def test_residuals(fit, kind):
    if kind not in fit.residuals:
        with pytest.raises(GamlabError, match=kind):
            fit.family.residuals(fit.observed, fit.eta, kind)
        return
    residuals = fit.family.residuals(fit.observed, fit.eta, kind)
    if fit.family.name == "betar" and fit.weights and kind in ("pearson", "deviance"):
        # mgcv's Pearson residuals omit the weights, and its deviance residuals do not add up to its deviance.
        if kind == "deviance":
            assert_allclose(np.square(residuals).sum(), fit.deviance)
            return
        residuals /= np.sqrt(fit.observed.weights)
    assert_allclose(residuals[:8], fit.residuals[kind], rtol=1e-4 if kind == "working" else 1e-7, atol=1e-7)


def test_tweedie_density():
    table = pd.DataFrame(REFERENCE["tweedie"])
    values = [
        Tweedie(row.p).saturated(Observations(np.array([row.y]), np.ones(1)), row.scale)[0]
        for row in table.itertuples()
    ]
    assert_allclose(values, table.log_density, rtol=1e-7, atol=1e-6)
