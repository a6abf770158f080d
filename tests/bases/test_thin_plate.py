"""The fast thin plate algorithms against their dense definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space, subspace_angles

from gamlab.bases import BasisOptions
from gamlab.bases.far_field import radial_sums
from gamlab.bases.radial import monomials, radial_rows
from gamlab.bases.thin_plate import ThinPlate
from gamlab.data.sample import Sample

RANDOM = np.random.default_rng(1)
GRID = np.indices((15, 15), dtype=float).reshape(2, -1).T


@pytest.mark.parametrize(
    ("x", "k", "order"),
    [
        (RANDOM.random(300), 10, 2),
        (RANDOM.random(300), 100, 2),
        (RANDOM.random(300), 10, 1),
        (RANDOM.random(300), 10, 3),
        (RANDOM.lognormal(sigma=2, size=300), 10, 2),
        (np.arange(11.0), 10, 2),
        (np.arange(4.0), 3, 2),
        (np.arange(300.0), 20, 2),
        (RANDOM.random((300, 2)), 30, 2),
        (GRID, 8, 2),
        (GRID, 30, 2),
    ],
)
def test_the_basis_spans_the_dominant_eigenvectors(x, k, order):
    points = x.reshape(len(x), -1)
    basis = ThinPlate.learn(Sample.of(x), k, BasisOptions(points.shape[1], (order,)))
    radial, polynomials = radial_rows(points, points, order, np.eye(len(x))), monomials(points, order)
    values, vectors = np.linalg.eigh(radial)
    vectors = vectors[:, np.argsort(np.abs(values))[-k:]]
    expected = np.hstack([radial @ vectors @ null_space(polynomials.T @ vectors), polynomials])
    rows = basis.rows(x)
    angles = subspace_angles(rows / np.linalg.norm(rows, axis=0), expected / np.linalg.norm(expected, axis=0))
    assert angles.max() < 1e-5


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_pieces_equal_the_sum_of_radial_functions(order):
    basis = ThinPlate.learn(
        Sample.of(np.random.default_rng(2).lognormal(size=5000)), 10, BasisOptions(m=(order,))
    )
    x = np.linspace(-5, 50, 200)
    expected = radial_rows(x[:, None], basis.knots[:, None], order, basis.weights)
    assert_allclose(basis.rows(x)[:, : 10 - order], expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x * [1e8, 1e5] + 1e12,
        lambda x: x * 1e-20,
        lambda x: np.exp(3 * x),
        lambda x: np.round(x),
        lambda x: np.where(np.arange(len(x))[:, None] == 7, np.nan, x),
    ],
    ids=["normal", "long and far off", "tiny", "skewed", "tied", "incomplete"],
)
def test_the_series_equals_the_sum_over_all_knots(arrange):
    rng = np.random.default_rng(3)
    x, weights = arrange(rng.normal(size=(4000, 2))), rng.normal(size=(600, 5))
    expected = radial_rows(x, x[-600:], 2, weights)
    assert_allclose(radial_sums(x, x[-600:], 2, weights), expected, 0, 1e-11 * np.nanmax(np.abs(expected)))
