"""Density estimators against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from gamlab.errors import GamlabError
from gamlab.smoothers import density
from gamlab.smoothers.kernels import KERNELS

X = np.random.default_rng(0).normal(size=30_000)
GRID = np.linspace(-6, 6, 20_001) + 1e-5


@pytest.mark.parametrize(
    "options",
    [{"method": "histogram"}, {"method": "ash"}]
    + [{"method": m, "kernel": k} for m in ("warp", "kernel") for k in KERNELS],
)
def test_integrates_to_one_and_nears_the_truth(options):
    pdf = density(X, **options).pdf(GRID)
    assert np.trapezoid(pdf, GRID) == pytest.approx(1, abs=2e-3)
    assert_allclose(pdf, norm.pdf(GRID), atol=0.04)


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 1e-9), (30_000, 1e-5)])
def test_kernel_is_a_mean_of_normals(rows, tolerance):
    expected = norm.pdf(GRID[::500, None], X[:rows], 0.2).mean(axis=1)
    assert_allclose(density(X[:rows], bandwidth=0.2).pdf(GRID[::500]), expected, atol=tolerance)


def test_ash_averages_shifted_histograms():
    shifted = [density(X, "histogram", 1.0, origin=k / 4).pdf(GRID) for k in range(4)]
    assert_allclose(
        density(X, "ash", 1.0, origin=0, shifts=4).pdf(GRID), np.mean(shifted, axis=0), atol=1e-12
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1, 1]}, "one value"),
        ({"origin": 0}, "not an option"),
        ({"method": "ash", "bandwidth": 1e-9}, "limit"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(GamlabError, match=message):
        density(**{"x": X} | arguments)
