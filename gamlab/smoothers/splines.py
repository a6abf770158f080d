"""Cubic smoothing splines and regression splines, in a B-spline basis."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Annotated, Any, ClassVar

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import OptionError
from gamlab.saved import Saved, require
from gamlab.smoothers.base import GCV, Curve, LinearFit, Smoother, Weighted, best_candidate, integer_grid
from gamlab.smoothers.options import check_count, check_number, check_numbers
from gamlab.smoothers.sites import Sites, as_columns

MAX_KNOTS = 1000
"""A smoothing spline has a knot at each distinct x up to this many, and beyond that at their quantiles."""

MAX_REGRESSION_KNOTS = 500


@cache
def _loops() -> ModuleType:
    from gamlab.smoothers import spline_loops

    return spline_loops


class CubicBSplines:
    """The cubic B-splines on some knots, evaluated at x. Lengths are in units of the knots' range."""

    def __init__(self, knots: Array, x: Array) -> None:
        self.knots, self.size, width = knots, len(knots) + 2, knots[-1] - knots[0]
        self.padded = np.concatenate([np.zeros(3), (knots - knots[0]) / width, np.ones(3)])
        self.interval = knots[1:-1].searchsorted(x, "right")
        self.values = _loops().basis(self.padded, (x - knots[0]) / width, self.interval)
        self.starts = np.bincount(self.interval + 1, minlength=len(knots)).cumsum()

    def combine(self, coefficients: Array) -> Array:
        return _loops().combine(self.values, self.interval, coefficients)

    def quadratic_forms(self, band: Array) -> Array:
        return _loops().quadratic_forms(self.values, self.interval, band)

    def moments(self, totals: Array) -> Array:
        """Bᵀ times `totals`, for sorted x."""
        return _loops().moments(self.values, self.starts, totals)

    def data_factor(self, mass: Array) -> Array:
        """The factor of BᵀWB, for sorted x."""
        return _loops().data_factor(self.values, self.starts, mass)

    def curvatures(self) -> Array:
        """At each knot, the second derivatives of the three B-splines that have one."""
        t = self.padded
        slope, curvature = 3 / (t[4:-1] - t[1:-4]), 2 / (t[4:-2] - t[2:-4])
        return curvature[:, None] * np.column_stack([slope[:-1], -slope[:-1] - slope[1:], slope[1:]])

    def penalty_factor(self) -> Array:
        """The factor of the integral of f″²."""
        return _loops().penalty_factor(self.curvatures(), self.padded[4:-3] - self.padded[3:-4])


@dataclass(frozen=True)
class SplineCurve(Saved, tag="spline curve"):
    """A cubic spline with linear tails."""

    knots: Annotated[Array, "k"]
    coefficients: Annotated[Array, "size"]

    def check_state(self) -> None:
        require(len(self.coefficients) == len(self.knots) + 2 > 3, "a spline does not fit its knots")

    def predict(self, x: Array) -> Array:
        return CubicBSplines(self.knots, as_columns(x)[:, 0]).combine(self.coefficients)


class SplineFit(LinearFit):
    """A symmetric smoother B Σ Bᵀ W. Subclasses supply products with Σ, and its band."""

    basis: CubicBSplines
    band: Array

    @abstractmethod
    def solve(self, moments: Array) -> Array:
        """Σ times a vector."""

    def multiply(self, totals: Array) -> Array:
        return self.basis.combine(self.solve(self.basis.moments(totals)))

    def diagonal(self) -> Array:
        return self.basis.quadratic_forms(self.band)

    def curve(self, totals: Array) -> Curve:
        return SplineCurve(self.basis.knots, self.solve(self.basis.moments(totals)))


class SmoothingFit(SplineFit):
    """A smoothing spline's fit. Its λ is relative to the total weight, so the same range suits all data."""

    LOG_LAMBDAS = (-70.0, 10.0)

    def __init__(self, smoother: "SmoothingSpline", weights: Array) -> None:
        super().__init__(smoother.sites, weights)
        self.basis, self.penalty = smoother.basis, smoother.penalty
        self.total = float(self.mass.sum())
        self.data = self.basis.data_factor(self.mass / self.total)

    def penalize(self, log_lambda: float) -> "SmoothingFit":
        loops = _loops()
        self.factor = loops.penalized_factor(self.data, self.penalty, math.exp(log_lambda))
        self.band = loops.inverse_band(self.factor)
        self._trace = loops.trace_of_product(self.data, self.band)
        return self

    @property
    def trace(self) -> float:
        return self._trace

    def diagonal(self) -> Array:
        return super().diagonal() / self.total

    def solve(self, moments: Array) -> Array:
        return _loops().solve(self.factor, moments / self.total)

    def match_trace(self, target: float) -> "SmoothingFit":
        """Find λ by secant steps from its large-sample value, bisecting when one leaves the bracket."""
        low, high = self.LOG_LAMBDAS
        excess = max(target - 2, 1e-9)  # its logarithm is nearly linear in log λ
        log_lambda, slope, before = -4 * math.log(2.83 * (target - 1)), -0.35, None
        for _ in range(60):
            trace = self.penalize(log_lambda).trace
            if abs(trace - target) < 1e-8 * target or high - low < 1e-7:
                break
            miss = math.log(max(trace - 2, 1e-12) / excess)
            low, high = (log_lambda, high) if miss > 0 else (low, log_lambda)
            if before is not None:
                slope = min((miss - before[1]) / (log_lambda - before[0]), -1e-12)
            before = log_lambda, miss
            log_lambda -= min(max(miss / slope, -8), 8)
            if not low < log_lambda < high:
                log_lambda = (low + high) / 2
        return self


class SmoothingSpline(Smoother):
    """The cubic smoothing spline whose matrix has trace `df`, as in R's ``smooth.spline``."""

    method = "spline"
    defaults: ClassVar[dict[str, Any]] = {"df": None}
    parameter = "df"
    uncounted = 0
    """Degrees of freedom in the trace that `df` leaves out."""

    def _knot_count(self) -> int:
        return min(len(self.sites), MAX_KNOTS)

    def _prepare(self) -> None:
        x, count = self.sites.x, self._knot_count()
        knots = _apart(x[np.arange(count) * (len(x) - 1) // (count - 1)])
        self.target = check_number(self.options["df"], "df") + self.uncounted
        if not 2 <= self.target <= len(knots):
            raise OptionError(
                f"df must be from {2 - self.uncounted} (a line) to {len(knots) - self.uncounted}, "
                f"since x has {len(x)} distinct values, not {self.options['df']:g}.",
                "df",
            )
        self.basis = CubicBSplines(knots, x)
        self.penalty = self.basis.penalty_factor()

    def _weigh(self, weights: Array) -> Weighted:
        return SmoothingFit(self, weights).match_trace(self.target)

    def _choose(self, y: Array, weights: Array) -> Any:
        """Search over λ, which saves finding it for each df."""
        criterion = GCV(self.sites, y, weights)
        fit = SmoothingFit(self._with(criterion.sites, 2 - self.uncounted), criterion.mass)
        most = min(len(fit.basis.knots), self._knot_count())

        @cache
        def score(log_lambda: float) -> float:
            return criterion(fit) if fit.penalize(log_lambda).trace < most - 0.01 else np.inf

        step = 0.75
        best = best_candidate(np.arange(4.0, -45, -step), score)
        below, above = score(best - step) - score(best), score(best + step) - score(best)
        if 0 < below < np.inf and 0 < above < np.inf:
            best += step / 2 * (below - above) / (below + above)  # the lowest point of a parabola
        return min(max(fit.penalize(best).trace, 2), most) - self.uncounted


class GamSpline(SmoothingSpline):
    """``s(x, df)`` of R's gam package: a trace of df + 1, and few knots."""

    method = "s"
    defaults = {"df": 4}
    uncounted = 1

    def _knot_count(self) -> int:
        distinct = len(self.sites)
        if distinct < 50:
            return distinct
        if distinct >= 3200:
            return int(200 + (distinct - 3200) ** 0.2)
        return int(2 ** np.interp(distinct, [50, 200, 800, 3200], np.log2([50, 100, 140, 200])))


def _apart(knots: Array) -> Array:
    """Drop the inner knots that lie within rounding distance of another."""
    gap = 1e-7 * (knots[-1] - knots[0])
    if (knots[1:] - knots[:-1]).min() > 2 * gap:
        return knots
    steps, first = np.unique(np.floor((knots - knots[0]) / gap), return_index=True)
    inner = knots[first[1:][np.diff(steps) > 1]]
    return np.concatenate([knots[:1], inner[inner < knots[-1] - gap], knots[-1:]])


class RegressionSpline(Smoother):
    """The least-squares natural cubic spline. `knots` counts inner knots at quantiles, or lists them."""

    method = "cubic_spline"
    is_projection = True
    defaults = {"knots": None}
    parameter = "knots"

    def _prepare(self) -> None:
        x, knots = self.sites.x, self.options["knots"]
        most = min(len(x) - 2, MAX_REGRESSION_KNOTS)
        if isinstance(knots, list | tuple) or np.ndim(knots):
            inner = np.unique(check_numbers(knots, "knots", -np.inf))
            if len(inner) > most or (inner <= x[0]).any() or (inner >= x[-1]).any():
                raise OptionError(f"Give at most {most} knots, all between {x[0]:g} and {x[-1]:g}.", "knots")
        else:
            ranks = np.linspace(0, len(x) - 1, check_count(knots, "knots", 0, most) + 2)[1:-1]
            inner = x[ranks.astype(int)] + ranks % 1 * (x[ranks.astype(int) + 1] - x[ranks.astype(int)])
        self.basis = CubicBSplines(_apart(np.concatenate([x[:1], inner, x[-1:]])), x)
        # No curvature at the ends fixes the two outer coefficients.
        first, last = self.basis.curvatures()[[0, -1]]
        self.natural = np.eye(self.basis.size)[:, 1:-1].copy()
        ends = np.zeros((2, self.basis.size))
        ends[0, :3], ends[1, -3:] = first / first[0], last / last[2]
        self.natural[[0, -1]] = -ends[:, 1:-1]

    def _weigh(self, weights: Array) -> Weighted:
        return RegressionFit(self.sites, weights, self.basis, self.natural)

    def _candidates(self) -> Array:
        return integer_grid(1, min(len(self.sites) - 1, 60)) - 1


class RegressionFit(SplineFit):
    def __init__(self, sites: Sites, weights: Array, basis: CubicBSplines, natural: Array) -> None:
        super().__init__(sites, weights)
        self.basis, factor = basis, basis.data_factor(self.mass / self.mass.max())
        # These rows have the same cross-product as the weighted natural splines at the sites.
        rows = natural.copy()
        for k in range(1, 4):
            rows[:-k] += factor[:-k, k, None] * natural[k:]
        rows *= np.sqrt(factor[:, :1] * self.mass.max())
        root = natural @ np.linalg.pinv(np.linalg.qr(rows, "r"), rtol=1e-7)
        self.covariance = root @ root.T
        self.band = np.column_stack([np.pad(self.covariance.diagonal(k), (0, k)) for k in range(4)])

    def solve(self, moments: Array) -> Array:
        return self.covariance @ moments
