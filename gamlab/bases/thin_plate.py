"""Thin plate regression splines (Wood 2003)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import comb
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.base import BasisOptions
from gamlab.bases.far_field import radial_sums
from gamlab.bases.knots import data_range
from gamlab.bases.low_rank import LowRankBasis, check_spread, choose_knots, once_for_each_place, truncate
from gamlab.bases.pieces import Pieces
from gamlab.bases.radial import line_product, line_taylor, monomials, thin_plate
from gamlab.data.sample import Sample
from gamlab.errors import OptionError
from gamlab.limits import MAX_ORDER
from gamlab.saved import require


@dataclass(frozen=True, eq=False)
class ThinPlate(LowRankBasis):
    """``bs="tp"``: the best low-rank approximation to a full thin plate spline, then its polynomials.

    Attributes
    ----------
    order : int
        The order of the penalized derivatives.
    keeps_polynomials : bool
        False for ``m=c(order, 0)``.
    span : tuple of float or None
        The training range of a single covariate.
    """

    order: int
    keeps_polynomials: bool
    span: tuple[float, float] | None

    orders = 2

    def check_state(self) -> None:
        require(0 < len(self.centre) < 2 * self.order <= 2 * MAX_ORDER, "its order m is impossible")
        super().check_state()
        require(self.size <= len(self.knots), "a thin plate has too few knots")

    @classmethod
    def least_k(cls, options: BasisOptions) -> int:
        return comb(_order(options) + options.covariates - 1, options.covariates) + 1

    @classmethod
    def default_k(cls, options: BasisOptions) -> int:
        return cls.least_k(options) - 1 + {1: 8, 2: 27}.get(options.covariates, 100)

    @classmethod
    def learn(cls, sample: Sample, k: int, options: BasisOptions) -> Self:
        order, centre = _order(options), np.atleast_1d(sample.mean)
        knots = choose_knots(sample, options, k, centre)
        points = knots.reshape(len(knots), -1) - centre
        polynomials = monomials(points, order)
        if knots.ndim > 1:
            check_spread(polynomials)
        multiply = (
            line_product(knots, order) if knots.ndim == 1 else thin_plate(order, len(centre)).product(points)
        )
        decay = k ** (2 * order / options.covariates)
        weights, trends, roughness = truncate(multiply, polynomials, k, decay)
        span = data_range(sample) if knots.ndim == 1 else None
        return cls(knots, weights, trends, roughness, centre, order, options.order(1, 1) != 0, span)

    @property
    def null_dimension(self) -> int:
        return self.polynomial_count if self.keeps_polynomials else 0

    @property
    def is_centred(self) -> bool:
        return not self.keeps_polynomials

    @property
    def breaks(self) -> Array | None:
        return self._pieces.breaks(self.span) if self.knots.ndim == 1 else None

    @property
    def line_origin(self) -> float | None:
        return float(self.centre[0]) if self.knots.ndim == 1 and self.order == 2 else None

    def taylor(self) -> Array:
        return self._pieces.between_breaks(self.span)

    def rows(self, x: Array) -> Array:
        if self.knots.ndim == 1:
            return self._pieces.rows(x)
        sums = partial(radial_sums, knots=self.knots, order=self.order, weights=self.padded_weights)
        return self.with_polynomials(once_for_each_place(sums, x), monomials(x - self.centre, self.order))

    def calibrate(self, moments: Callable[[], tuple[Array, Array]]) -> tuple[Array | None, tuple[Array, ...]]:
        """Give each column a mean square of one. Without the polynomials, centre the others instead."""
        means, squares = moments()
        scales = 1 / np.sqrt(squares)
        transform, (penalty,) = self.scaled(scales)
        if self.keeps_polynomials:
            return transform, (penalty,)
        wiggly = len(self.roughness)
        transform[wiggly] -= means * scales
        return transform[:, :wiggly], (penalty[:wiggly, :wiggly],)

    @property
    def polynomial_count(self) -> int:
        return comb(self.order + len(self.centre) - 1, len(self.centre))

    @cached_property
    def _pieces(self) -> Pieces:
        """The functions of a single covariate, which are splines with polynomial tails."""
        wiggly = len(self.roughness)
        taylor = np.zeros((len(self.knots), 2 * self.order, self.size))
        taylor[:, :, :wiggly] = line_taylor(self.knots, self.weights, self.order)
        powers = monomials(self.knots[:, None] - self.centre, self.order)
        for degree in range(self.order):
            for power in range(degree + 1):
                taylor[:, power, wiggly + degree] = comb(degree, power) * powers[:, degree - power]
        return Pieces.with_tails(self.knots, self.detrended(taylor), self.order)


class ShrunkThinPlate(ThinPlate):
    """``bs="ts"``: a thin plate spline whose polynomials are penalized a little, so that it can vanish."""

    orders = 1

    @property
    def null_dimension(self) -> int:
        return 0

    def calibrate(self, moments: Callable[[], tuple[Array, Array]]) -> tuple[Array | None, tuple[Array, ...]]:
        transform, (penalty,) = super().calibrate(moments)
        wiggly = len(self.roughness)
        np.fill_diagonal(penalty[wiggly:, wiggly:], 0.1 * np.linalg.eigvalsh(penalty[:wiggly, :wiggly])[0])
        return transform, (penalty,)


def _order(options: BasisOptions) -> int:
    """The order given, where zero asks for the default as it does in mgcv."""
    order = options.order(0, 0) or (options.covariates + 1) // 2 + 1
    if 2 * order <= options.covariates:
        raise OptionError(f"m must be at least {options.covariates // 2 + 1} for these covariates.", "m")
    return order
