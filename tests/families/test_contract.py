"""What every family must do, under every link."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamlab.data.follow_up import FollowUp
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import LocalPartitions
from gamlab.effects.means import means_at
from gamlab.errors import GamlabError
from gamlab.families import Observations, as_family
from gamlab.families.multivariate import Vectors
from gamlab.families.registry import FAMILIES
from gamlab.families.survival.response import Survival
from tests.mgcv.simulation import CENSORED, censor, response

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 40
WITHOUT_DISTRIBUTION = ("quasi", "quantile", "cox.ph")
RESPONSE = Variable("y", ("y",))
CALLS = {
    "ziplss": "ziplss(list({}, identity))",
    "zinb": "zinb(link=list({}, logit))",
    "negbin": "negbin(2.5, link={})",
    "Tweedie": "Tweedie(1.4, link={})",
    "gaulss": "gaulss(list({}, logb), b=0.02)",
    "gammals": "gammals(list({}, log), b=-6)",
    "gumbls": "gumbls(list({}, log), b=-6)",
    "gevlss": "gevlss(list({}, identity, logit))",
    "shash": "shash(list({}, logeb, identity, identity), b=0.02)",
    "twlss": "twlss(list({}, identity, identity))",
}
SPECS = [
    CALLS.get(name, name + "(link={})").format(link)
    for name, family in FAMILIES.items()
    if name not in ("multinom", "mvn")
    for link in family.allowed_links
] + ["multinom(3)", "mvn(3)", "quantile(c(0.2, 0.7))", "Tweedie(1.4, power(0.1))", "Gamma(power(1/3))"]
SPECS += [
    "quasi(logit, mu(1-mu))",
    "quasi(log, mu(1-mu))",
    "quasi(sqrt, mu)",
    "quasi(log, mu^2)",
    "quasi(log, mu^3)",
]


def draw_response(name, rng):
    if name in ("ziP", "ziplss", "zinb", "ordbeta", *CENSORED):
        legacy = np.random.RandomState(1)
        y = response(legacy, name, rng.normal(size=ROWS))
        return np.column_stack(list(censor(legacy, name, y).values())) if name in CENSORED else y
    if name == "mvn":
        return rng.normal(size=(ROWS, 3)).cumsum(axis=1)
    if name in ("ocat", "multinom"):
        return np.arange(ROWS) % 4.0 + (name == "ocat")
    if name.endswith("binomial"):
        return rng.integers(0, 2, ROWS).astype(float)
    if name in ("poisson", "quasipoisson", "nb", "negbin"):
        return rng.poisson(1.5, ROWS).astype(float)
    return rng.uniform(0.05, 0.95, ROWS) * (rng.random(ROWS) > 0.2 * (name in ("tw", "Tweedie", "twlss")))


def with_follow_up(family, frame, eta):
    """Given its baseline hazard, a survival model's likelihood is a sum over rows like any other."""
    frame = frame.with_values("y", frame.values["y"].round(1)).with_values(
        "dead", (np.arange(ROWS) % 3 > 0) * 1.0
    )
    survival = Survival(FollowUp("y", "dead"), {"y": RESPONSE, "dead": Variable("dead", ("dead",))})
    return replace(family, survival=survival).with_baseline_of(frame, eta), frame


@pytest.fixture(params=SPECS)
def case(request):
    rng = np.random.default_rng(1)
    family = as_family(request.param)
    weights = rng.integers(1, 4, ROWS).astype(float)
    frame = Frame(pd.RangeIndex(ROWS), {"y": draw_response(family.name, rng)}, weights)
    family = family.prepare(LocalPartitions([frame]), RESPONSE)
    values = rng.uniform(0.2, 0.8, (family.n_predictors, ROWS))
    if family.name == "gevlss":
        values[2] = values[2] / 2 - 0.25  # shapes on both sides of zero
    eta = np.array([link.link(row) for link, row in zip(family.links, values, strict=True)])
    if family.response_form.holds_follow_up:
        family, frame = with_follow_up(family, frame, eta)
    return SimpleNamespace(family=family, frame=frame, observed=family.observe(frame, RESPONSE), eta=eta)


def slope(function, eta, step=1e-5):
    """Central differences in each predictor, on the last axis but one."""
    shifts = step * np.eye(len(eta))[:, :, None]
    return np.stack([function(eta + shift) - function(eta - shift) for shift in shifts], axis=-2) / (2 * step)


def test_derivatives_in_the_predictors(case):
    family, observed, eta = case.family, case.observed, case.eta

    def at(eta):
        return family.derivatives(observed, eta)

    pairs = [
        (at(eta).gradient.sum(axis=1, keepdims=True), lambda eta: np.array([at(eta).loss])),
        (at(eta).hessian, lambda eta: at(eta).gradient),
        (family.third_derivative(observed, eta), lambda eta: at(eta).hessian),
        (family.mean_slope(eta), family.mean),
        (family.means_with_slopes(eta)[1], lambda eta: family.means_with_slopes(eta)[0]),
    ]
    if not family.extended:
        pairs.append((family.information_slope(observed, eta), lambda eta: family.information(observed, eta)))
    for exact, function in pairs:
        assert_allclose(exact, slope(function, eta), rtol=1e-6, atol=1e-6, strict=True)
    assert family.is_canonical == np.allclose(family.information(observed, eta), at(eta).hessian)
    assert np.linalg.eigvalsh(family.scoring_weights(observed, eta).T).min() > 0


def test_derivatives_in_the_scale(case):
    below, at, above = (case.family.saturated(case.observed, 0.3 * np.exp(step)) for step in (-1e-5, 0, 1e-5))
    assert_allclose(at[1:], (above - below)[:2] / 2e-5, rtol=1e-6, atol=1e-7)


def test_weights_count_as_copies_in_the_loss(case):
    family, observed, eta = case.family, case.observed, case.eta
    rows = np.repeat(np.arange(ROWS), observed.weights.astype(int))
    copies = family.observe(replace(case.frame.take(rows), weights=None), RESPONSE)
    if not family.weights_multiply_loss:
        assert family.derivatives(copies, eta[:, rows]).loss != pytest.approx(
            family.derivatives(observed, eta).loss
        )
        return
    assert_allclose(family.derivatives(copies, eta[:, rows]).loss, family.derivatives(observed, eta).loss)
    for method in (family.information, family.third_derivative, family.unit_deviance):
        assert_allclose(method(copies, eta[:, rows]).sum(axis=-1), method(observed, eta).sum(axis=-1))


def test_any_split_of_the_rows_gives_the_same(case):
    family, eta = case.family, case.eta
    pieces = [slice(0, 0), slice(0, 1), slice(1, 25), slice(25, None)]
    frames = [case.frame.take(rows) for rows in pieces]
    prepared = family.prepare(LocalPartitions(frames), RESPONSE)
    assert_allclose(prepared.free_params, family.free_params)
    parts = [prepared.observe(frame, RESPONSE) for frame in frames]
    assert_allclose(np.hstack([prepared.start(part) for part in parts]), family.start(case.observed))

    def sums(observed, eta):
        loss, likelihood = family.derivatives(observed, eta).loss, family.log_likelihood(observed, eta, 0.3)
        return np.hstack([loss, likelihood, family.saturated(observed, 0.3), family.null_sums(observed)])

    total = sum(sums(part, eta[:, rows]) for part, rows in zip(parts, pieces, strict=True))
    assert_allclose(total, sums(case.observed, eta))


def test_declared_abilities(case):
    family, link = case.family, case.family.links[0]
    assert family.has_distribution != family.name.startswith((*WITHOUT_DISTRIBUTION, "mvn"))
    means = family.mean(case.eta), means_at(family, case.eta)[0]
    assert family.mean_is_predictor == all(np.array_equal(one, case.eta) for one in means)
    with np.errstate(all="ignore"):
        reached = [bound for bound in family.mean_bounds if abs(link.link(np.float64(bound))) < 1e10]
    assert list(family.attainable_bounds) == reached


def test_start_is_valid(case):
    start = case.family.start(case.observed)
    assert start.shape == case.eta.shape
    assert all(np.isfinite(part).all() for part in case.family.derivatives(case.observed, start))


@pytest.mark.parametrize("value", [-1e300, -800.0, -40.0, -1.0, 0.0, 40.0, 800.0, 1e300, np.nan])
def test_any_predictor_gives_a_loss_without_warnings(case, value):
    loss, gradient, hessian = case.family.derivatives(case.observed, np.full_like(case.eta, value))
    assert loss > -np.inf
    if np.isnan(value):
        assert loss == np.inf
    if loss < np.inf and abs(value) < 100:
        assert np.isfinite(gradient).all() and np.isfinite(hessian).all()


def test_free_parameters(case):
    family = case.family
    lower, upper = family.free_bounds
    assert ((lower < family.free_params) & (family.free_params < upper)).all()
    for values in (lower, upper, family.free_params + 0.3):
        moved = family.with_free_params(values)
        assert_allclose(moved.free_params, values)
        assert np.isfinite(moved.derivatives(case.observed, case.eta).loss)
        assert np.isfinite(moved.saturated(case.observed, 0.5)).all()
        assert moved.to_r() == family.to_r()


def test_pickling_and_the_r_call_restore_the_family(case):
    if (
        case.family.response_form.holds_follow_up
    ):  # its baseline hazard holds arrays, and is learned by the fit
        copy = pickle.loads(pickle.dumps(case.family))
        assert_array_equal(copy.observe(case.frame, RESPONSE).log_exposure, case.observed.log_exposure)
        case.family = replace(case.family, survival=None)
    assert pickle.loads(pickle.dumps(case.family)) == case.family
    assert as_family(case.family.to_r()).prepare(LocalPartitions([case.frame]), RESPONSE) == case.family


def test_draws_follow_the_likelihood(case):
    family, draws, scale = case.family, 4000, 1 if case.family.scale_known else 0.3
    eta, weights = np.repeat(case.eta[:, :1], draws, axis=1), np.ones(draws)
    rng = np.random.default_rng(2)
    if family.name.startswith(WITHOUT_DISTRIBUTION):
        with pytest.raises(GamlabError, match="no distribution|no draws"):
            family.sample(rng, eta, weights, scale)
        return
    y = family.sample(rng, eta, weights, scale)
    observed = Vectors(y[0], weights, columns=y) if family.n_responses > 1 else Observations(y, weights)
    _, gradient, hessian = family.derivatives(observed, eta)
    # The score has mean zero, and the Hessian has the scoring weights as its mean.
    expected = slice(1 if family.name == "twlss" else None)  # it has Fisher's weights only for the mean
    for deviations in (gradient, (hessian - family.scoring_weights(observed, eta))[expected]):
        assert (np.abs(deviations.mean(axis=-1)) <= 4 * deviations.std(axis=-1) / draws**0.5 + 1e-12).all()
    if family.n_responses > 1:
        assert_allclose(np.cov(y), family.covariance, atol=0.15)
        return
    left, right = (family.cdf(y, eta, weights, scale, left=side) for side in (True, False))
    assert family.is_discrete == (right - left > 1e-6).any()
    uniform = np.sort(left + rng.random(draws) * (right - left))
    assert np.abs(uniform - np.linspace(0, 1, draws)).max() < 0.03


def test_quantiles_invert_the_distribution_function(case):
    family, p = case.family, np.linspace(0.01, 0.99, ROWS)
    arguments = case.eta, case.observed.weights, 0.5
    if family.name.startswith((*WITHOUT_DISTRIBUTION, "mvn")):
        with pytest.raises(GamlabError, match="no distribution|no draws|was fitted as|several responses"):
            family.quantile(p, *arguments)
        return
    y = family.quantile(p, *arguments)
    assert_array_equal(family.cdf(y, *arguments, left=True) < p + 1e-7, True)
    assert_array_equal(family.cdf(y, *arguments) > p - 1e-7, True)


@pytest.mark.parametrize(
    ("link", "expected"),
    [("sqrt", [0, 9]), ("power(0.25)", [0, 81]), ("inverse", [1 / 3, np.inf]), ("1/mu^2", [3**-0.5, np.inf])],
)
def test_limits_of_the_mean_stop_where_a_power_link_does(link, expected):
    limits = as_family(f"Gamma({link})").links[0].mean_limits(np.ones(1), np.full(1, 2.0))
    assert_allclose(limits.ravel(), expected)
