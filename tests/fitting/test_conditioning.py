"""Models whose cross-products lose the answer, against a QR fit and across the ways of holding rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

import gamlab
from gamlab.fitting.penalized import PenalizedFit
from gamlab.linalg import diagonalize
from tests.benchmarks.agreement import random_case
from tests.paths import PATHS, differences, figures, fit_by, impossibilities

pytestmark = pytest.mark.filterwarnings("ignore::gamlab.GamlabWarning")
BY = "y ~ f + s(x, by=f)"


def ages(seed=4, rows=1500, curve=lambda u: np.sin(4 * u)):
    """Three groups with ranges of their own, the first of them very short."""
    rng = np.random.default_rng(seed)
    group, u = rng.integers(0, 3, rows), rng.random(rows)
    data = pd.DataFrame(
        {"x": np.take([0, 18, 65], group) + np.take([2, 47, 30], group) * u, "truth": curve(u)}
    )
    data = data.assign(
        f=np.take(list("abc"), group), z=rng.random(rows), id=rng.integers(0, 160, rows).astype(str)
    )
    return data.assign(y=data.truth + rng.normal(0, 0.3, rows), count=rng.poisson(np.exp(1 + data.truth)))


def coded(seed=1, rows=1500):
    """A covariate on (0, 1), and two codes for missing values."""
    data = ages(seed, rows)
    x = np.random.default_rng(seed).random(rows)
    data = data.assign(y=data.y - data.truth + np.sin(4 * x), truth=np.sin(4 * x))
    return data.assign(x=np.r_[-999, 999, x[2:]])


def by_qr(model, data):
    """Fitted values, their standard errors and the total edf, from one QR factor of the penalized rows."""
    rows, fitted = model.predict(data, type="lpmatrix").to_numpy(), model.fitted
    stacked = [rows]
    for term, owners in zip(fitted.design.smooth, fitted.fit.smoothing.owners, strict=True):
        for penalty, owner in zip(term.penalties, owners, strict=True):
            root = penalty.root if penalty.root.ndim == 2 else np.diag(penalty.root)
            stacked.append(np.zeros((len(root), rows.shape[1])))
            stacked[-1][:, term.columns] = np.sqrt(model.sp.iloc[owner]) * root
    q = solve_triangular(np.linalg.qr(np.vstack(stacked), "r"), rows.T, trans="T").T
    leverages = (q * q).sum(axis=1)
    return q @ (q.T @ data.y), np.sqrt(model.scale * leverages), leverages.sum()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("formula", "make"),
    [
        (BY, ages),
        ("y ~ f + s(x, by=f, bs='cr') + s(id, bs='re')", ages),
        ("y ~ s(x) + s(x, f, bs='sz')", ages),
        ("y ~ s(x, f, bs='fs')", ages),
        (BY, coded),
        ("y ~ te(x, z)", coded),
        ("y ~ s(x) + s(z) + ti(x, z)", coded),
    ],
)
def test_the_fit_is_that_of_a_qr_decomposition(formula, make, path):
    data = make()
    model = fit_by(path, formula, data)
    fitted, errors, edf = by_qr(model, data)
    predicted = model.predict(data, se_fit=True)
    assert model.converged and not impossibilities(model, data)
    assert_allclose(predicted["fit"], fitted, atol=1e-3)
    assert_allclose(predicted["se"], errors, rtol=1e-4)
    assert len(data) - model.df_resid == pytest.approx(edf, abs=1e-4)
    assert np.std(fitted - data.truth) < 0.1


@pytest.mark.parametrize(
    ("formula", "family", "options", "make"),
    [
        ("count ~ f + s(x, by=f)", "poisson", {"method": "GCV.Cp"}, ages),
        ("count ~ f + s(x, by=f)", "nb", {"method": "ML"}, ages),
        (BY, "scat", {"select": True}, ages),
        ([BY, "~ s(z)"], "gaulss", {}, ages),
        ("y ~ te(x, z)", "gaussian", {"select": True}, coded),
        ("y ~ s(x, bs='cr') + ti(x, z)", "gaussian", {}, coded),
    ],
)
def test_every_path_gives_the_same_fit(formula, family, options, make):
    data = make()
    first, *others = (fit_by(path, formula, data, family, **options) for path in PATHS)
    for model in others:
        assert model.converged and not differences(model, data, figures(first, data))


@pytest.mark.parametrize(("formula", "options"), [(BY, {"algorithm": "backfit"}), (BY + " + lo(z)", {})])
def test_backfitting_is_as_accurate(formula, options):
    data = ages()
    model, want = gamlab.gam(formula, data, **options), gamlab.gam(BY, data)
    assert model.converged
    assert_allclose(model.edf.iloc[:3], want.edf, atol=0.05)


def test_given_smoothing_parameters_give_the_same_fit():
    data = ages()
    model = gamlab.gam(BY, data)
    assert_allclose(gamlab.gam(BY, data, sp=model.sp).fittedvalues, model.fittedvalues, atol=1e-6)


def test_random_curves_on_short_stretches_are_found():
    rng, level = np.random.default_rng(0), np.repeat(np.arange(80), 25)
    u = rng.random(len(level))
    y = np.sin(4 * u + rng.normal(size=80)[level]) + rng.normal(0, 0.1, len(u))
    data = {"id": level.astype(str), "x": rng.uniform(0, 100, 80)[level] + u / 2, "y": y}
    model = gamlab.gam("y ~ s(x, id, bs='fs', k=5)", data)
    assert model.converged and model.scale < 0.05


def test_slopes_of_many_levels_are_not_lost_to_a_large_constant():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(0, 25, 800).astype(str), "t": rng.random(800)})
    data["y"] = data.g.astype(int) * data.t + rng.normal(size=800)
    shifted = gamlab.gam("y ~ C(g) * t", data.assign(t=data.t + 1e6))
    assert_allclose(shifted.fittedvalues, gamlab.gam("y ~ C(g) * t", data).fittedvalues, atol=1e-5)


def test_ordinary_models_are_not_rotated():
    data = ages().assign(x=lambda data: np.exp(2 * data.z))
    for formula in (BY, "y ~ x + s(x) + s(id, bs='re')", "y ~ f + s(x) + s(x, by=f)", "y ~ te(x, truth)"):
        assert not gamlab.gam(formula, data).fitted.fit.information.is_rotated


def test_the_test_of_a_short_level_has_its_size_and_finds_a_curve():
    def p_value(seed, size):
        data = ages(seed, 600, lambda u: size * (u - 0.5) ** 2)
        return gamlab.gam(BY, data).summary().smooth.p_value.iloc[0]

    assert 2 <= sum(p_value(seed, 0) < 0.05 for seed in range(150)) <= 15
    assert max(p_value(seed, 3) for seed in range(10)) < 1e-6


def test_small_eigenvalues_of_a_tensor_product_s_penalties_survive():
    rng = np.random.default_rng(0)
    a, b = np.array([1, 1e-4, 1e-16, 0]), np.array([1, 0.1, 0])
    turn = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    roots = [np.diag(np.sqrt(one)) @ turn for one in (np.kron(a, np.ones(3)), np.kron(np.ones(4), b))]
    found = diagonalize(roots, 12, 1)
    assert not len(found.roots)
    # Ratios of the two penalties do not depend on how the basis is scaled.
    shares = np.sort((found.strengths[0] / (found.strengths.sum(axis=0) + 1e-300))[1:])
    assert_allclose(shares, np.sort((a[:, None] / (a[:, None] + b + 1e-300)).ravel()[:-1]), rtol=1e-5)


def test_rounding_does_not_choose_between_equally_penalized_axes():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    roots = [np.diag(one) @ turn for one in ([3.0, 1, 0.1, 0, 0, 0], [0.0, 0, 0, 1, 0.5, 0.2])]
    first, second = (
        diagonalize([root + 1e-15 * rng.normal(size=root.shape) for root in roots], 6, 0) for _ in range(2)
    )
    assert_allclose(*(np.sort(np.linalg.norm(found.basis, axis=0)) for found in (first, second)), rtol=1e-8)


def stretches(lengths, rows):
    """Groups that start together, and follow the same curve at their own pace."""
    data = ages(0, rows)
    u = np.random.default_rng(1).random(rows)
    x = u * data.f.map(dict(zip("abc", lengths, strict=True)))
    return data.assign(x=x, y=data.y - data.truth + np.sin(4 * u), truth=np.sin(4 * u))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("days", [7, 30])
def test_a_factor_smooth_finds_the_curve_of_a_short_level(days, path):
    data = stretches([days, 365, 3650], 6000)
    model = fit_by(path, "y ~ s(x, f, bs='fs')", data)
    assert model.converged and (model.predict(data) - data.truth).std() < 0.1


@pytest.mark.parametrize("path", PATHS)
def test_a_curve_beyond_the_digits_of_its_basis_is_not_called_converged(path):
    assert fit_by(path, BY, stretches([1, 900, 20_000], 2500)).stop_reason == "precision limit"


@pytest.mark.parametrize("wrong", [{"edf": np.full(11, -1.0)}, {"scale": np.nan}, {"scale": 0.0}])
def test_impossible_figures_never_count_as_converged(wrong, monkeypatch):
    estimates = PenalizedFit.estimates

    def spoiled(*arguments):
        right = estimates(*arguments)
        return right._replace(fit=replace(right.fit, **wrong))

    monkeypatch.setattr(PenalizedFit, "estimates", spoiled)
    with pytest.warns(gamlab.ConvergenceWarning):
        assert gamlab.gam("y ~ z + s(x)", ages()).stop_reason == "invalid"


def test_the_search_reaches_stiff_penalties_when_the_weights_grow():
    x, z, noise = np.random.default_rng(0).random((3, 300))
    loud, quiet = (
        gamlab.gam(["y ~ s(x) + s(z)", "~ 1"], {"x": x, "z": z, "y": x + size * noise}, "gaulss(b=0)")
        for size in (1e-2, 1e-8)
    )
    assert_allclose(quiet.edf, loud.edf, atol=0.01)


@pytest.mark.parametrize("family", ["quasipoisson(link=identity)", "Tweedie(1.5, link='identity')"])
def test_means_at_the_edge_do_not_depend_on_the_units(family):
    rng = np.random.default_rng(0)
    x = rng.random(500)
    y = rng.poisson(3 * np.maximum(np.sin(6 * x), 0) + 0.02)
    edf = [gamlab.gam("y ~ s(x)", {"x": x, "y": y * unit}, family).edf.item() for unit in (1e-6, 1, 1e9)]
    assert np.ptp(edf) < 0.01


@pytest.mark.parametrize(("seed", "mgcvs"), [(257, 0.2619879), (892, 2621.287)])
def test_a_sum_to_zero_smooth_reaches_the_lowest_of_its_minima(seed, mgcvs):
    assert random_case(seed)[0].fit().criterion < mgcvs * (1 + 1e-5)


def test_rounding_does_not_choose_between_minima_under_separation():
    case, _ = random_case(635)
    dense, other = (fit_by(path, case.formula, case.data, case.family) for path in ("dense", "dask"))
    assert not differences(other, case.data, figures(dense, case.data))


@pytest.mark.parametrize("seed", [7587, 7630, 8541])
def test_an_indefinite_hessian_does_not_draw_the_search_into_a_pole(seed):
    case, _ = random_case(seed)
    dense, other = (
        fit_by(path, case.formula, case.data, case.family, **case.options) for path in ("dense", "compiled")
    )
    assert dense.converged
    assert not impossibilities(dense, case.data)
    assert not differences(other, case.data, figures(dense, case.data))


def test_the_summary_says_when_the_criterion_has_fisher_s_weights():
    usual, fisher = (random_case(seed)[0].fit() for seed in (7587, 7423))
    assert fisher.converged
    assert "expected information" in str(fisher.summary())
    assert "expected information" not in str(usual.summary())


@pytest.mark.parametrize("seed", [7084, 8076])
def test_noise_in_the_last_step_does_not_lower_the_criterion(seed):
    model = random_case(seed)[0].fit()  # A far outlier separates a category.
    assert_allclose(model.criterion, model.history.min(), atol=0.01)


@pytest.mark.parametrize("seed", [7109, 9032, 9527])
def test_the_criterion_does_not_rest_on_where_irls_left_an_outlier_s_vanishing_weight(seed):
    case, _ = random_case(seed)  # One row has x = 999 or so, and with it a mean or a spread of its own.
    dense, other = (
        fit_by(path, case.formula, case.data, case.family, **case.options) for path in ("dense", "compiled")
    )
    assert_allclose(dense.criterion, other.criterion, atol=0.005)
    assert_allclose(dense.criterion, case.fit(sp=dense.sp).criterion, atol=0.05)


def test_standard_errors_of_many_rows_are_those_of_a_few():
    case, _ = random_case(11938)  # Its cross-product is just well enough conditioned to need no rotation.
    model = fit_by("dense", case.formula, case.data, case.family)
    many, few = (model.predict(rows, type="link", se_fit=True).se for rows in (case.data, case.data[:100]))
    assert_allclose(many[:100], few, rtol=1e-6)


def test_an_outlier_s_spread_returns_from_beyond_the_cap_of_its_link():
    assert random_case(11899)[0].fit().converged


def test_rounding_gives_no_direction_a_negative_edf():
    case, _ = random_case(11038)  # Two outliers leave three of a tensor's directions without any rows.
    for path in PATHS:
        model = fit_by(path, case.formula, case.data, sp=np.exp([-55.4, -54.6, 7.8]), **case.options)
        assert model.edf.iloc[0] > 15.99


@pytest.mark.parametrize("seed", [9297, 9998])
def test_the_order_of_restarts_does_not_choose_among_minima_of_ubre(seed):
    case, _ = random_case(seed)
    dense, other = (
        fit_by(path, case.formula, case.data, case.family, **case.options) for path in ("dense", "dask")
    )
    assert not differences(other, case.data, figures(dense, case.data))


def test_a_fit_that_stops_at_the_edge_of_the_means_is_still_returned():
    rng = np.random.default_rng(5)
    x = rng.random(40)
    model = gamlab.gam("y ~ s(x)", {"x": x, "y": rng.random(40) < 0.5 + 0.5 * x}, "binomial(link=log)")
    assert 0 < model.fittedvalues.min() <= model.fittedvalues.max() <= 1
