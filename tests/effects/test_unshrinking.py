"""Averages over shrunken random effects, against the truth and against exact posterior means."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gamlab

#: By family, the mean at a predictor and a draw at that mean.
FAMILIES = {
    "Gamma(link=log)": (np.exp, lambda rng, mu: rng.gamma(1.5, mu / 1.5)),
    "nb": (np.exp, lambda rng, mu: rng.negative_binomial(1.5, 1.5 / (1.5 + mu))),
    "binomial(link=cloglog)": (lambda eta: -np.expm1(-np.exp(eta - 3)), lambda rng, mu: rng.binomial(1, mu)),
}


def simulated(family, groups, each, slopes=0.0):
    (mean, draw), rng = FAMILIES[family], np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), each), rng.random(groups * each)
    mu = mean(0.5 + x + rng.normal(size=groups)[g] + slopes * x * rng.normal(size=groups)[g])
    return pd.DataFrame({"g": g, "x": x, "mu": mu, "y": draw(rng, mu)})


@pytest.mark.parametrize("family", FAMILIES)
def test_the_average_is_that_of_the_true_means(family):
    data = simulated(family, 6000, 3)
    model = gamlab.gam("y ~ x + (1 | g)", data, family)
    assert abs(model.predict().mean() / data.mu.mean() - 1) > 0.06
    assert model.avg_predictions().estimate[0] == pytest.approx(data.mu.mean(), rel=0.035)


@pytest.mark.parametrize("groups", [60, 200])
def test_each_group_gets_its_posterior_mean(groups):
    data = simulated("Gamma(link=log)", groups, 6)
    model = gamlab.gam("y ~ 1 + (1 | g)", data, "Gamma(link=log)")
    # Each group's posterior on a grid, at the intercept of greatest marginal likelihood.
    eta, totals = np.linspace(-5, 7, 1201), data.groupby("g").y.sum().to_numpy()[:, None]
    log_likelihood = -(totals * np.exp(-eta) + 6 * eta) / model.scale
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    priors = np.exp(-((eta - eta[:, None]) ** 2) / (2 * model.variance_components().std_dev["(1|g)"] ** 2))
    posterior = likelihood * priors[np.log(likelihood @ priors[400:800].T).sum(axis=0).argmax() + 400]
    expected = posterior @ np.exp(eta) / posterior.sum(axis=1)
    found = model.avg_predictions(by="g").estimate
    assert_allclose(found, expected, rtol=0.06)  # to second order, with Fisher's weights
    assert found.mean() == pytest.approx(expected.mean(), rel=0.01)
    assert (model.predict().groupby(data.g).mean() / expected).mean() < 0.93


@pytest.mark.parametrize("family", FAMILIES)
def test_slopes_are_the_derivatives_of_the_averages(family):
    model = gamlab.gam("y ~ s(x, k=4) + (1 + x | g)", simulated(family, 100, 10, slopes=2), family)
    slope, step = model.avg_slopes("x"), model.avg_comparisons("x", step=1e-6)
    assert slope.estimate[0] == pytest.approx(step.estimate[0] / 1e-6, rel=1e-4)
    assert slope.std_error[0] == pytest.approx(step.std_error[0] / 1e-6, rel=1e-3)


def test_an_average_without_the_random_effects_is_that_of_the_predictions():
    model = gamlab.gam("y ~ x + (1 | g)", simulated("nb", 50, 4), "nb")
    expected = model.predict(exclude="(1|g)").mean()
    assert model.avg_predictions(exclude="(1|g)").estimate[0] == pytest.approx(expected)


def test_saved_and_partitioned_models_give_the_same(tmp_path):
    data, formula = simulated("nb", 200, 4), "y ~ x + (1 | g)"
    model = gamlab.gam(formula, data, "nb")
    model.save(path := tmp_path / "model.gamlab")
    expected = model.avg_predictions(newdata=data)
    assert expected.estimate[0] == pytest.approx(model.avg_predictions().estimate[0])
    assert_frame_equal(gamlab.load(path).avg_predictions(newdata=data), expected)
    partitioned = gamlab.gam(formula, dd.from_pandas(data, npartitions=3), "nb")
    assert_frame_equal(partitioned.avg_predictions(newdata=data), expected, rtol=1e-4)


def test_a_local_smoother_changes_nothing():
    data = simulated("Gamma(link=log)", 100, 4)
    local, plain = (gamlab.gam(f"y ~ {x} + (1 | g)", data, "Gamma(link=log)") for x in ("lo(x)", "s(x)"))
    assert local.avg_predictions().estimate[0] == pytest.approx(plain.avg_predictions().estimate[0], rel=0.02)


def test_new_groups_are_averaged_as_the_typical_one():
    data = simulated("Gamma(link=log)", 200, 3)
    model, new = gamlab.gam("y ~ x + (1 | g)", data, "Gamma(link=log)"), data.assign(g=-1)
    with pytest.warns(gamlab.GamlabWarning):
        assert model.avg_predictions(newdata=new).estimate[0] == pytest.approx(model.predict(new).mean())
