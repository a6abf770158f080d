"""What every smoother promises, and how it treats bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gamlab.errors import ExtrapolationWarning, GamlabError, GamlabWarning
from gamlab.smoothers import SMOOTHERS, make_smoother, smooth
from gamlab.smoothers.cells import Cells
from gamlab.smoothers.kernels import KERNELS, profile
from gamlab.smoothers.sites import Sites

CASES = [(method, 1, 90, {}) for method in SMOOTHERS]
CASES += [("kernel", 1, 90, {"kernel": kernel}) for kernel in KERNELS if kernel != "normal"]
CASES += [(method, 2, 90, {}) for method in ("kernel", "knn", "loess", "lo")]
LARGE = [
    ("loess", 1, 4000, {"span": 0.3}),
    ("knn", 2, 1200, {"k": 80}),
    ("kernel", 2, 1200, {"bandwidth": 0.3}),
]


def sample(rows, variables=1):
    rng = np.random.default_rng(rows)
    x = rng.random((rows, variables))
    x[: rows // 9] = x[-(rows // 9) :]
    return x, np.sin(6 * x[:, 0]) + rng.normal(0, 0.3, rows), rng.uniform(0.5, 2, rows)


def prepared(method, x, y, w, options):
    smoother = make_smoother(method, x, options)
    return smoother.tuned(y, w) if smoother.needs_tuning else smoother


@pytest.mark.parametrize(("method", "variables", "rows", "options"), CASES + LARGE)
def test_contract(method, variables, rows, options):
    x, y, w = sample(rows, variables)
    smoother = prepared(method, x, y, w, options)
    weighted = smoother.weigh(w)
    fit, curve = weighted.apply(y), pickle.loads(pickle.dumps(weighted.freeze(y)))
    assert_allclose(curve.predict(x), fit, atol=1e-8)
    assert_allclose(weighted.apply(np.full(rows, 3.0)), 3)
    assert method == "linear" or np.std(fit - np.sin(6 * x[:, 0])) < 0.3
    outside = np.linspace(-5, 5, 41)[:, None].repeat(variables, axis=1)
    assert np.isfinite(curve.predict(outside)).all()
    moved = 1e4 * x[::-1] + 1e6
    assert_allclose(
        prepared(method, moved, y[::-1], 7 * w[::-1], options).weigh(7 * w[::-1]).apply(y[::-1])[::-1],
        fit,
        atol=1e-6,
    )
    if smoother.is_linear:
        leverage = w * weighted.diagonal()[smoother.sites.codes]
        assert weighted.trace == pytest.approx(leverage.sum())
        for row in (0, rows // 2):
            assert weighted.apply(np.arange(rows) == row)[row] == pytest.approx(leverage[row])


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_is_the_weighted_mean(kernel):
    x, y, w = sample(300)
    near = profile(kernel, np.abs(x - x.T) / 0.05) * w
    assert_allclose(
        smooth(x, y, "kernel", w, bandwidth=0.05, kernel=kernel).fittedvalues,
        near @ y / near.sum(1),
        atol=1e-8,
    )


def test_knn_includes_ties():
    x, y, w = sample(300)
    distance = np.abs(x - x.T)
    near = (distance <= np.sort(distance)[:, [9]]) * w
    assert_allclose(smooth(x, y, "knn", w, k=10).fittedvalues, near @ y / near.sum(1), atol=1e-10)


def test_weighted_median_minimizes_the_absolute_error():
    rng = np.random.default_rng(2)
    y, w = rng.normal(size=3000), rng.uniform(0.1, 3, 3000)
    near, weights = (np.lib.stride_tricks.sliding_window_view(v, 7) for v in (y, w))
    errors = (np.abs(near[:, :, None] - near[:, None]) * weights[:, None]).sum(axis=2)
    expected = near[np.arange(len(near)), errors.argmin(axis=1)]
    assert_allclose(smooth(np.arange(3000), y, "median", w, k=7).fittedvalues[3:-3], expected)


def test_interpolated_loess_is_near_the_direct_fit():
    x, y, _ = sample(4000)
    fit = smooth(x, y, "loess", span=0.2).fittedvalues
    for row in range(0, 4000, 400):
        offset = x[:, 0] - x[row]
        near = profile("tricube", np.abs(offset) / np.sort(np.abs(offset))[799])
        assert fit[row] == pytest.approx(np.polyfit(offset, y, 2, w=np.sqrt(near))[-1], abs=1e-3)


@pytest.mark.parametrize("df", [2, 2.01, 5, 60, 80])
def test_spline_has_its_df_from_a_line_to_interpolation(df):
    x, y, w = sample(90)
    assert smooth(x, y, "spline", w, df=df).edf == pytest.approx(df, abs=1e-5)


def test_tuned_spline_has_the_least_gcv():
    x, y, _ = sample(300)

    def gcv(fit):
        return np.sum((y - fit.fittedvalues) ** 2) / (300 - fit.edf) ** 2

    assert gcv(smooth(x, y)) < (1 + 1e-4) * min(gcv(smooth(x, y, df=df)) for df in np.arange(3, 15, 0.1))


@pytest.mark.parametrize("k", [5, 200])
def test_neighbours_in_a_plane_follow_the_definition(k):
    x, y, w = sample(300, 2)
    scores = x / x.std(axis=0)
    distance = np.linalg.norm(scores[:, None] - scores, axis=2)
    near = (distance <= np.sort(distance)[:, [k - 1]]) * w
    assert_allclose(smooth(x, y, "knn", w, k=k).fittedvalues, near @ y / near.sum(1), atol=1e-10)


@pytest.mark.parametrize("variables", [1, 2])
def test_sites_of_some_rows_are_those_found_afresh(variables):
    x, rows = sample(90, variables)[0], np.random.default_rng(0).integers(90, size=90)
    taken, fresh = Sites.of(x).take(rows), Sites.of(x[rows])
    for name in ("points", "counts", "codes"):
        np.testing.assert_array_equal(getattr(taken, name), getattr(fresh, name))


def test_spline_is_stable_on_many_skewed_values():
    x = np.random.default_rng(0).lognormal(0, 2, 50_000)
    fit = smooth(x, 2 * x + 1, df=6)
    assert fit.edf == pytest.approx(6, abs=1e-4)
    assert_allclose(fit.fittedvalues, 2 * x + 1, rtol=1e-4)


@pytest.mark.parametrize("method", SMOOTHERS)
@pytest.mark.parametrize("x", [[0, 1], [0, 1, 2], [0] * 40 + [1] * 3, [0] * 90 + [*range(9), 1e9]])
def test_awkward_x_gives_a_finite_fit_or_a_clear_error(method, x):
    try:
        fit = smooth(x, np.cos(np.arange(len(x))), method)
    except GamlabError as error:
        assert "distinct values" in str(error)
    else:
        assert np.isfinite([fit.edf, *fit.fittedvalues, *fit.predict(np.linspace(0, max(x), 9))]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "loes"}, "Did you mean 'loess'"),
        ({"method": "loess", "spam": 1}, "Did you mean 'span'"),
        ({"method": "lowess", "span": 2}, "at most 1"),
        ({"method": "loess", "span": 0.01}, "too narrow"),
        ({"method": "median", "k": 4}, "odd"),
        ({"df": 500}, "distinct values"),
        ({"x": np.ones(90)}, "only one value"),
        ({"x": ["a"] * 90}, "must hold numbers"),
        ({"y": np.full(90, np.inf)}, "infinite in 90 rows"),
        ({"y": np.full(90, 1e200)}, "too large"),
        ({"x": 1e-200 * np.arange(90)}, "Change its units"),
        ({"weights": -np.ones(90)}, "negative"),
    ],
)
def test_refusals(arguments, message):
    x, y, _ = sample(90)
    with pytest.raises(GamlabError, match=message):
        smooth(**{"x": x, "y": y} | arguments)


def test_unused_rows_count_for_nothing():
    x, y, w = sample(90)
    w[:5], y[5] = 0, np.nan
    expected = smooth(x[6:], y[6:], "loess", w[6:]).fittedvalues
    assert_allclose(smooth(x, y, "loess", w).fittedvalues[6:], expected)


def test_new_columns_are_matched_by_name():
    x, y, _ = sample(90, 2)
    fit = smooth(pd.DataFrame(x, columns=["a", "b"]), y, "knn")
    assert_allclose(fit.predict({"b": x[:, 1], "a": x[:, 0]}), fit.fittedvalues)


def test_warnings():
    x, y, _ = sample(90, 5)
    with pytest.warns(GamlabWarning, match="too empty"):
        smooth(x, y, "knn", k=5)
    with pytest.warns(ExtrapolationWarning):
        assert np.isnan(smooth(x[:, 0], y).predict([2, np.nan])).tolist() == [False, True]


@pytest.mark.parametrize(("parts_ties", "cuts"), [(True, [1]), (False, [0, 1])])
def test_cells_part_ties_only_if_asked(parts_ties, cuts):
    rows = np.repeat(np.arange(4.0), [3, 3, 1, 1])[:, None]
    assert Cells.of(rows, 4, parts_ties).vertices[1:-1, 0].tolist() == cuts


@pytest.mark.parametrize("values", [40, 10**9])
@pytest.mark.parametrize("k", [5, 701])
def test_medians_and_their_left_out_error_follow_the_definition(values, k):
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.integers(values, size=1500)).astype(float), rng.normal(size=1500)
    weighted = make_smoother("median", x, {"k": k}).weigh(np.ones(1500))
    windows = [np.arange(weighted.start[site], weighted.stop[site]) for site in weighted.sites.codes]
    assert_allclose(weighted.apply(y), [np.median(y[rows]) for rows in windows])
    others = [np.median(y[rows[rows != row]]) for row, rows in enumerate(windows)]
    assert weighted.left_out_error(y) == pytest.approx(np.abs(y - others).sum())
