"""Extreme units, perfect fits, separation and the edges of a family's range."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special

import gamlab
from gamlab import DataError, SeparationWarning
from tests.trust.cases import assert_same_fit, both_algorithms, every_curve, fit, gamlab_warnings, simulate


@every_curve
@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (1, 1e9), (1e29, 0), (1e-29, 0)])
def test_units(curve, data, scale, shift):
    expected = fit(curve, data)
    assert_same_fit(fit(curve, data.assign(y=data.y * scale + shift)), expected, scale=scale, shift=shift)
    assert_same_fit(fit(curve, data.assign(x=data.x * scale + shift, u=data.u * scale + shift)), expected)


@pytest.mark.parametrize("term", ["s(x, z)", "te(x, z)", "s(x, bs='cr')", "s(x, bs='bs')", "s(x, m=3)"])
@pytest.mark.parametrize("scale", [1e29, 1e-29])
def test_every_basis_reaches_the_limits_of_magnitude(data, term, scale):
    model = gamlab.gam(f"y ~ {term}", data.assign(x=data.x * scale, z=data.z * scale, y=data.y / scale))
    assert_same_fit(model, gamlab.gam(f"y ~ {term}", data), scale=1 / scale, tolerance=5e-3)


@pytest.mark.parametrize("column", ["y", "x", "w"])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_magnitudes_that_would_overflow_are_refused(data, column, scale):
    with pytest.raises(DataError, match="Change its units"):
        fit("pirls", data.assign(**{column: data[column] * scale}), weights="w")


@both_algorithms
@pytest.mark.parametrize(
    "family", ["Gamma", "gaussian(link=log)", "inverse.gaussian(link=log)", "quasipoisson"]
)
@pytest.mark.parametrize(("scale", "weight"), [(1e12, 1), (1e-12, 1), (1, 1e8), (1, 1e-8)])
def test_units_of_positive_responses_and_of_weights(curve, data, family, scale, weight):
    model = fit(curve, data.assign(y=data["size"] * scale, w=data.w * weight), family=family, weights="w")
    expected = fit(curve, data.assign(y=data["size"]), family=family, weights="w")
    assert_same_fit(model, expected, scale=scale, tolerance=1e-3)


@pytest.mark.parametrize("method", ["REML", "ML", "GCV.Cp"])
@pytest.mark.parametrize("terms", ["u + x", "u + s(x)", "s(u) + te(x, z)", "u + lo(x)", "s(u, df=3) + s(x)"])
@pytest.mark.parametrize("response", ["I(2 * u)", "I(1e9 + 2 * u)", "I(3.3 + 0 * u)", "I(0 * u)"])
def test_perfect_fits_converge(data, method, terms, response):
    model = gamlab.gam(f"{response} ~ {terms}", data, method=method)
    assert model.converged
    assert model.resid_response.abs().max() <= 1e-12 * model.fittedvalues.abs().max()
    assert np.isfinite(model.bse).all()
    assert "1e9" in response or "fits the response exactly" in str(model.summary())


@every_curve
@pytest.mark.parametrize(
    ("response", "family", "term"),
    [
        ("I(u > 0.5)", "binomial", "u"),
        ("I(event * (g != 'b'))", "binomial", "g"),
        ("I(events * (g != 'b'))", "poisson", "g"),
    ],
)
def test_separation_names_its_term(curve, data, response, family, term):
    with pytest.warns(SeparationWarning, match=f"Separation: {term} can"):
        model = fit(curve, data, f"{response} ~ u + g", family=family)
    assert np.isfinite([*model.params, *model.bse, model.aic]).all()
    assert model.get_prediction(data).summary_frame().notna().all(axis=None)
    assert any(line.startswith(term) and "!" in line for line in str(model.summary()).splitlines())


@every_curve
def test_counts_in_the_millions(curve, data):
    counts = np.random.default_rng(0).poisson(5e6 * np.exp(data.u + data.x))
    model = fit(curve, data.assign(y=counts), family="poisson")
    assert model.converged and model.params["u"] == approx(1, abs=5e-4)


@every_curve
def test_a_long_run_of_zeros(curve, data):
    counts = data.events * (data.x < 0.4)
    with gamlab_warnings():
        model = fit(curve, data.assign(y=counts), family="poisson")
    assert model.converged and model.fittedvalues[data.x > 0.7].max() < 0.05
    assert model.fittedvalues.sum() == approx(counts.sum(), rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_an_identity_link_reaches_the_constrained_optimum(seed):
    data = simulate(seed=seed).eval("y = events * (x < 0.7)")
    model, matrix = (
        gamlab.gam("y ~ u + x", data, "poisson(link=identity)"),
        data.assign(one=1.0)[["one", "u", "x"]],
    )
    best = optimize.minimize(
        lambda beta: 2 * special.kl_div(data.y, np.maximum(matrix @ beta, 1e-12)).sum(),
        [data.y.mean(), 0, 0],
        method="SLSQP",
        constraints=optimize.LinearConstraint(matrix.to_numpy(), 0),
    )
    assert model.converged and 0 < model.fittedvalues.min() < 0.01
    assert model.deviance == approx(best.fun, abs=0.02)


@pytest.mark.parametrize("method", ["REML", "GCV.Cp"])
@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_a_curve_may_lie_along_the_edge(data, method, link):
    data["y"] = data.events * (data.x < 0.7)
    with gamlab_warnings():
        model = gamlab.gam("y ~ s(x)", data, f"poisson(link={link})", method=method)
    assert model.converged and model.fittedvalues.min() > 0
    assert model.fittedvalues[data.x > 0.85].max() < 0.2
    assert model.fittedvalues[data.x < 0.5].mean() == approx(data.y[data.x < 0.5].mean(), rel=0.05)


@every_curve
@pytest.mark.parametrize("seed", range(3))
def test_an_identity_link_near_the_edge(curve, seed):
    data = simulate(seed=seed)
    data["y"] = np.random.default_rng(seed).poisson(3 * data.x**2)
    model = fit(curve, data, "y ~ 1", family="poisson(link=identity)")
    assert model.converged and model.fittedvalues.min() > 0
    assert (model.fittedvalues - 3 * data.x**2).abs().mean() < 0.25


@pytest.mark.parametrize(
    "family", ["binomial(log)", "poisson(identity)", "poisson(power(1/3))", "nb(link=sqrt)", "tw(link=sqrt)"]
)
@pytest.mark.parametrize("seed", [1, 10])
def test_the_search_ends_with_many_means_on_the_edge(family, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, 500))
    bump = np.sin(3 * x) * (0.6 + 0.4 * z)
    is_binary = family.startswith("binomial")
    mean = np.minimum(0.2 + 0.85 * bump, 1) if is_binary else np.maximum(5 * bump - 1, 0)
    y = rng.binomial(1, mean) if is_binary else rng.poisson(mean)
    model = gamlab.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, family)
    assert model.converged and np.abs(model.fittedvalues - mean).mean() < 0.25 * mean.mean()
