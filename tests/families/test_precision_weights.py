"""The likelihood of positive responses takes weights as the fit does."""

import numpy as np
import pytest
from scipy import stats

import gamlab

RNG = np.random.default_rng(0)
X, W = RNG.random(200), RNG.integers(5, 30, 200)
DATA = {"x": X, "w": W, "y": RNG.gamma(W, np.exp(X) / W)}


@pytest.mark.parametrize("method", ["REML", "GCV.Cp"])
@pytest.mark.parametrize("family", ["Gamma(link=log)", "inverse.gaussian(link=log)"])
def test_the_unit_of_the_weights_does_not_matter(family, method):
    first, second = (gamlab.gam("y ~ s(x)", DATA, family, weights=W * c, method=method) for c in (1, 0.01))
    assert first.llf == pytest.approx(second.llf, abs=1e-3)


def test_gamma_has_the_density_of_a_mean_of_that_many_responses():
    model = gamlab.gam("y ~ s(x)", DATA, "Gamma(link=log)", weights="w")
    shape = W / model.variance_components().std_dev["scale"] ** 2
    expected = stats.gamma.logpdf(DATA["y"], shape, scale=model.fittedvalues / shape).sum()
    assert model.llf == pytest.approx(expected)


def test_inverse_gaussian_differs_from_its_density_as_the_manual_says():
    model = gamlab.gam("y ~ s(x)", DATA, "inverse.gaussian(link=log)", weights="w")
    scale = model.variance_components().std_dev["scale"] ** 2
    expected = stats.invgauss.logpdf(DATA["y"], model.fittedvalues * scale / W, scale=W / scale).sum()
    assert model.llf + (model.nobs - model.deviance / scale) / 2 == pytest.approx(expected)
