"""The smoothers whose windows are runs of neighbouring rows: running line, median and supersmoother."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import OptionError
from gamlab.saved import Saved
from gamlab.smoothers.base import (
    Curve,
    LinearFit,
    NonlinearFit,
    Smoother,
    Weighted,
    best_candidate,
    geometric_grid,
    integer_grid,
)
from gamlab.smoothers.kernels import box_moments
from gamlab.smoothers.options import check_count, check_number
from gamlab.smoothers.sites import Sites, as_columns, centred_windows

TWEETER, MIDRANGE, WOOFER = 0.05, 0.2, 0.5
"""The supersmoother's three spans, under Friedman's names."""

_STRETCH = 512
"""Running medians sort this many windows' rows at a time. More leaves more rows to pass outside a window."""


@dataclass(frozen=True)
class JoinedCurve(Saved, tag="joined curve"):
    """Straight lines between fitted values, continued with given slopes at each end."""

    x: Array
    values: Array
    slopes: Array

    def predict(self, x: Array) -> Array:
        at = as_columns(x)[:, 0]
        overhang = np.array([np.minimum(at - self.x[0], 0), np.maximum(at - self.x[-1], 0)])
        return np.interp(at, self.x, self.values) + self.slopes @ overhang


class RunningLines:
    """The least-squares line, or mean, in a sliding window about each of the sorted x."""

    def __init__(self, x: Array, mass: Array, windows: tuple[Array, Array], sloped: bool = True) -> None:
        self.x, self.windows = x, windows
        total, first, second = box_moments(x, mass, x, *windows, 3)
        self.offset = first / total
        spread = second - first * self.offset
        self.slope_variance = np.divide(
            1, spread, out=np.zeros(len(x)), where=sloped & (spread > 1e-12 * second)
        )
        # The fit at x is w₀ Σv + w₁ Σv(x' − x), so w₀ is also the diagonal.
        self.w1 = -self.offset * self.slope_variance
        self.w0 = 1 / total - self.offset * self.w1

    def fit(self, totals: Array) -> Array:
        sums = box_moments(self.x, totals, self.x, *self.windows, 2)
        sums[0] *= self.w0
        sums[1] *= self.w1
        return sums[0] + sums[1]

    def curve(self, totals: Array, values: Array) -> Curve:
        """Join `values`, and continue them along the lines of the two end windows."""
        ends = [0, -1]
        sums = box_moments(self.x, totals, self.x[ends], self.windows[0][ends], self.windows[1][ends], 2)
        slopes = (sums[1] - self.offset[ends] * sums[0]) * self.slope_variance[ends]
        return JoinedCurve(self.x, values, slopes)


class RunningLineFit(LinearFit):
    def __init__(
        self, sites: Sites, weights: Array, windows: tuple[Array, Array], sloped: bool = True
    ) -> None:
        super().__init__(sites, weights)
        self.lines = RunningLines(sites.x, self.mass, windows, sloped)

    def multiply(self, totals: Array) -> Array:
        return self.lines.fit(totals)

    def diagonal(self) -> Array:
        return self.lines.w0

    def curve(self, totals: Array) -> Curve:
        return self.lines.curve(totals, self.lines.fit(totals))


def _window_rows(span: float, rows: int) -> int:
    """The odd number of rows, at least five, that is nearest above a share `span`."""
    return 2 * max(int(span * rows / 2 + 0.5), 2) + 1


class RunningLine(Smoother):
    """A least-squares line through the share `span` of the rows that is centred on each."""

    method = "running_line"
    defaults = {"span": None}
    parameter = "span"

    def _prepare(self) -> None:
        span = check_number(self.options["span"], "span", high=1)
        self.windows = self.sites.rank_windows(_window_rows(span, self.sites.rows))

    def _weigh(self, weights: Array) -> Weighted:
        return RunningLineFit(self.sites, weights, self.windows)

    def _candidates(self) -> Array:
        return geometric_grid(1, min(max(4 / self.sites.rows, 0.005), 1))


class Median(Smoother):
    """The weighted median of the `k` rows centred on each. Its diagonal is that of their mean."""

    method = "median"
    is_median = True
    defaults = {"k": None}
    parameter = "k"

    @property
    def is_robust(self) -> bool:
        return True

    def _prepare(self) -> None:
        self.k = check_count(self.options["k"], "k", 1, self.sites.rows)
        if self.k % 2 == 0:
            raise OptionError(f"k must be odd, so that the window is centred. Use {self.k - 1}.", "k")
        self.windows = self.sites.rank_windows(self.k)

    def _weigh(self, weights: Array) -> "MedianFit":
        return MedianFit(self, weights)

    def _choose(self, y: Array, weights: Array) -> Any:
        """The k of least absolute leave-one-out error."""
        rows = self.sites.rows
        if rows < 3:
            return 1
        sizes = 2 * integer_grid((rows - 1) // 2, max(1, rows // 4000)) + 1
        return best_candidate(sizes, lambda k: self._with(self.sites, k)._weigh(weights).left_out_error(y))


class MedianFit(NonlinearFit):
    def __init__(self, smoother: Median, weights: Array) -> None:
        super().__init__(smoother.sites, weights)
        self.smoother, self.sorted_weights = smoother, self.sites.sort(weights)
        self.start, self.stop = smoother.windows
        if len(self.sites) == self.sites.rows:
            self.mass = self.sorted_weights
        else:
            first_row = np.append(0, np.cumsum(self.sites.counts))
            self.start, self.stop = first_row[self.start], first_row[self.stop]

    def linearized(self) -> LinearFit:
        return RunningLineFit(self.sites, self.weights, self.smoother.windows, sloped=False)

    def diagonal(self) -> Array:
        totals = box_moments(self.sites.x, self.mass, self.sites.x, *self.smoother.windows, 1)[0]
        return np.reciprocal(totals, out=totals)

    def _medians(self, y: Array, start: Array, stop: Array, leave_out: bool) -> Array:
        """Work through stretches of windows that overlap, sorting the rows of each stretch once."""
        from gamlab.smoothers.loops import sliding_medians

        medians, k = np.empty(len(start)), self.smoother.k
        marks = np.arange(0, len(y), max(k, _STRETCH))
        firsts = np.union1d(start.searchsorted(marks), stop.searchsorted(marks + k))
        firsts = firsts[firsts < len(start)]
        lasts = np.append(firsts[1:], len(start))
        for first, last, low, high in np.column_stack(
            [firsts, lasts, start[firsts], stop[lasts - 1]]
        ).tolist():
            order = y[low:high].argsort()
            sliding_medians(y, self.sorted_weights, order, start, stop, leave_out, first, last, medians)
        return medians

    def _fit(self, y: Array) -> Array:
        ordered = self.sites.sort(np.asarray(y, float))
        return self._medians(ordered, self.start, self.stop, False)

    def left_out_error(self, y: Array) -> float:
        ordered, counts = self.sites.sort(y), self.sites.counts
        fit = self._medians(ordered, self.start.repeat(counts), self.stop.repeat(counts), True)
        return float(self.sorted_weights @ np.abs(ordered - fit))

    def apply(self, y: Array) -> Array:
        return self._fit(y)[self.sites.codes]

    def fit(self, y: Array) -> tuple[Array, Curve]:
        values = self._fit(y)
        return values.take(self.sites.codes), JoinedCurve(self.sites.x, values, np.zeros(2))


class Supersmoother(Smoother):
    """Friedman's (1984) running line, whose span is chosen at each x by leave-one-out residuals.

    `bass`, from 0 to 10, favours wider spans. The diagonal is that of the middle span, 0.2.
    """

    method = "supersmoother"
    is_adaptive = True
    defaults = {"bass": 0}

    @property
    def is_linear(self) -> bool:
        return False

    def _prepare(self) -> None:
        bass = self.options["bass"]
        self.bass = 0.0 if np.array_equal(bass, 0) else check_number(bass, "bass", high=10)

    def _weigh(self, weights: Array) -> Weighted:
        return SuperFit(self.sites, weights, self.bass)


def _left_out_errors(residuals: Array, leverages: Array) -> Array:
    """Absolute leave-one-out residuals. A row that alone decides its fit takes that of the row before."""
    errors = np.abs(residuals) / np.maximum(1 - leverages, 1e-8)
    for row in np.flatnonzero(leverages[1:] > 1 - 1e-8):
        errors[row + 1] = errors[row]
    return errors


class SuperFit(NonlinearFit):
    """Windows count rows and may end inside a run of ties. As in R, tied rows are ordered by response."""

    def __init__(self, sites: Sites, weights: Array, bass: float) -> None:
        super().__init__(sites, weights)
        self.bass, self.is_tied = bass, len(sites) < sites.rows
        self.sizes = [_window_rows(span, sites.rows) for span in (TWEETER, MIDRANGE, WOOFER)]
        self._midrange = RunningLineFit(sites, weights, sites.rank_windows(self.sizes[1]))

    def linearized(self) -> LinearFit:
        return self._midrange

    @cached_property
    def _untied_lines(self) -> list[RunningLines]:
        tweeter, woofer = (
            RunningLines(self.sites.x, self.mass, self.sites.rank_windows(k)) for k in self.sizes[::2]
        )
        return [tweeter, self._midrange.lines, woofer]

    def _fit(self, y: Array) -> Array:
        sites = self.sites
        if not self.is_tied:
            return self._blend(self._untied_lines, sites.total(y), self.mass, lambda fit: fit)
        order = np.lexsort((self.weights, y, sites.codes))
        codes, weights, ranks = sites.codes[order], self.weights[order], np.arange(sites.rows)
        lines = [
            RunningLines(sites.x[codes], weights, centred_windows(ranks, k, sites.rows)) for k in self.sizes
        ]
        fit = self._blend(
            lines, y[order], weights, lambda fit: (np.bincount(codes, weights * fit) / self.mass)[codes]
        )
        return fit[np.cumsum(sites.counts) - 1]

    def _blend(
        self, lines: list[RunningLines], y: Array, weights: Array, pool: Callable[[Array], Array]
    ) -> Array:
        """Friedman's algorithm on sorted rows. `pool` averages a fit over ties."""
        tweeter, midrange, _ = lines
        fits, errors, totals = [], [], weights * y
        for line in lines:
            fit = line.fit(totals)
            left_out = _left_out_errors(y - fit, weights * line.w0)
            fits.append(pool(fit))
            errors.append(pool(midrange.fit(weights * left_out)))
        least = np.minimum(np.minimum(errors[0], errors[1]), errors[2])
        span = np.where(errors[0] == least, TWEETER, np.where(errors[1] == least, MIDRANGE, WOOFER))
        if self.bass:
            ratio = np.divide(
                least, errors[2], out=np.zeros_like(least), where=(least > 0) & (least < errors[2])
            )
            span += (WOOFER - span) * np.where(ratio > 0, ratio ** (10 - self.bass), 0)
        excess = np.clip(pool(midrange.fit(weights * span)), TWEETER, WOOFER) - MIDRANGE
        towards = np.where(
            excess > 0, (fits[2] - fits[1]) / (WOOFER - MIDRANGE), (fits[1] - fits[0]) / (MIDRANGE - TWEETER)
        )
        return pool(tweeter.fit(weights * (fits[1] + excess * towards)))

    def apply(self, y: Array) -> Array:
        return self._fit(y)[self.sites.codes]

    def fit(self, y: Array) -> tuple[Array, Curve]:
        lines, values = self._midrange.lines, self._fit(y)
        return values[self.sites.codes], lines.curve(self.sites.total(self.weights * y), values)
