"""The adaptive smooth: a P-spline whose penalty varies along the covariate."""

from __future__ import annotations

from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.base import BasisError, BasisOptions
from gamlab.bases.pieces import PiecewiseBasis
from gamlab.bases.pspline import PSpline
from gamlab.data.sample import Sample

_MAX_ENTRIES = 10**8


class AdaptiveSpline(PiecewiseBasis):
    """``bs="ad"``: ``m`` is the number of penalties, each weighing the differences by one B-spline."""

    orders = 1

    @classmethod
    def default_k(cls, options: BasisOptions) -> int:
        return 40

    @classmethod
    def least_k(cls, options: BasisOptions) -> int:
        return 4

    @classmethod
    def learn(cls, sample: Sample, k: int, options: BasisOptions) -> Self:
        count = max(options.order(0, 5), 1)
        if count >= k - 2:
            raise BasisError(f"{count} penalties are too many for k={k}. Keep m below k - 2.", "m")
        if count * k**2 > _MAX_ENTRIES:
            raise BasisError(
                f"{count} penalties on {k} coefficients pass {_MAX_ENTRIES:,} entries. Lower k or m.",
                "m",
            )
        spline = PSpline.learn(sample, k, BasisOptions(knots=options.knots))
        differences = np.diff(np.eye(k), 2, axis=0)
        weights = _penalty_weights(np.arange(1, k - 1) / k, count)
        return cls(spline.pieces, tuple((differences.T * weight) @ differences for weight in weights.T), 2)


def _penalty_weights(places: Array, count: int) -> Array:
    """A basis for the weight of each difference: a polynomial where a spline would need more functions."""
    if count < 3:
        return np.vander(places, count, increasing=True)
    return PSpline.learn(Sample.of(places), count, BasisOptions(m=(min(count - 2, 2),))).rows(places)
