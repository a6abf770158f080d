"""The smoothers that are plain least squares: a line, a polynomial and the regressogram."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.polynomial.legendre import legvander

from gamlab.arrays import Array
from gamlab.saved import Saved, require
from gamlab.smoothers.base import Curve, LinearFit, Smoother, Weighted, integer_grid
from gamlab.smoothers.options import check_count
from gamlab.smoothers.sites import Sites, as_columns

MAX_DEGREE = 20
MAX_BINS = 1_000_000


def _legendre(x: Array, low: float, high: float, degree: int) -> Array:
    """Legendre polynomials on the range from `low` to `high`, continued beyond it as lines."""
    t = 2 * (x - low) / (high - low) - 1
    inside, orders = np.clip(t, -1, 1), np.arange(degree + 1)
    basis, beyond = legvander(inside, degree), t != inside
    basis[beyond] *= 1 + np.outer(np.abs(t[beyond]) - 1, orders * (orders + 1) / 2)
    return basis


@dataclass(frozen=True)
class PolynomialCurve(Saved, tag="polynomial curve"):
    """A Legendre series with linear tails."""

    low: float
    high: float
    coefficients: Array

    def check_state(self) -> None:
        require(len(self.coefficients) <= MAX_DEGREE + 1, "a polynomial has an impossible degree")

    def predict(self, x: Array) -> Array:
        return (
            _legendre(as_columns(x)[:, 0], self.low, self.high, len(self.coefficients) - 1)
            @ self.coefficients
        )


class PolynomialFit(LinearFit):
    def __init__(self, sites: Sites, weights: Array, basis: Array) -> None:
        super().__init__(sites, weights)
        self.root = np.linalg.pinv(np.linalg.qr(basis * np.sqrt(self.mass)[:, None], "r"), rtol=1e-10)
        self.orthonormal = basis @ self.root

    def multiply(self, totals: Array) -> Array:
        return self.orthonormal @ (totals @ self.orthonormal)

    def diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self.orthonormal, self.orthonormal)

    def curve(self, totals: Array) -> Curve:
        low, high = self.sites.x[[0, -1]].tolist()
        return PolynomialCurve(low, high, self.root @ (totals @ self.orthonormal))


class Polynomial(Smoother):
    """The least-squares polynomial of a given `degree`."""

    method = "polynomial"
    is_projection = True
    defaults = {"degree": None}
    parameter: ClassVar[str | None] = "degree"

    def _prepare(self) -> None:
        x = self.sites.x
        degree = check_count(self.options.get("degree", 1), "degree", 0, min(len(x) - 1, MAX_DEGREE))
        self.basis = _legendre(x, x[0], x[-1], degree)

    def _weigh(self, weights: Array) -> Weighted:
        return PolynomialFit(self.sites, weights, self.basis)

    def _candidates(self) -> Array:
        return np.arange(1, min(len(self.sites), 14))


class Line(Polynomial):
    """The least-squares line."""

    method = "linear"
    is_projection = False  # it has no curve beyond its line
    defaults = {}
    parameter = None


def _bin_of(x: Array, low: float, high: float, bins: int) -> Array:
    """The bin of each x. The added 1e-9 puts a value on an edge into the upper bin, despite rounding."""
    return np.clip((x - low) / (high - low) * bins + 1e-9, 0, bins - 1).astype(np.intp)


@dataclass(frozen=True)
class StepCurve(Saved, tag="step curve"):
    """A value for each of equal bins from `low` to `high`."""

    low: float
    high: float
    values: Array

    def predict(self, x: Array) -> Array:
        return self.values[_bin_of(as_columns(x)[:, 0], self.low, self.high, len(self.values))]


class StepFit(LinearFit):
    def __init__(self, sites: Sites, weights: Array, bins: Array) -> None:
        super().__init__(sites, weights)
        self.bins, self.bin_mass = bins, np.bincount(bins, self.mass)

    def multiply(self, totals: Array) -> Array:
        return np.bincount(self.bins, totals)[self.bins] / self.bin_mass[self.bins]

    def diagonal(self) -> Array:
        return 1 / self.bin_mass[self.bins]

    def curve(self, totals: Array) -> Curve:
        """An empty bin takes a value between those of its neighbours."""
        filled, every = np.flatnonzero(self.bin_mass), np.arange(len(self.bin_mass))
        means = np.bincount(self.bins, totals)[filled] / self.bin_mass[filled]
        low, high = self.sites.x[[0, -1]].tolist()
        return StepCurve(low, high, np.interp(every, filled, means))


class Regressogram(Smoother):
    """The mean in each of `bins` equal intervals."""

    method = "regressogram"
    is_projection = fits_constants = True
    defaults = {"bins": None}
    parameter = "bins"

    def _prepare(self) -> None:
        x = self.sites.x
        self.bins = _bin_of(x, x[0], x[-1], check_count(self.options["bins"], "bins", 1, MAX_BINS))

    def _weigh(self, weights: Array) -> Weighted:
        return StepFit(self.sites, weights, self.bins)

    def _candidates(self) -> Array:
        return integer_grid(1, min(len(self.sites), 300))
