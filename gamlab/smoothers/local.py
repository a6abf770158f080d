"""The smoothers that fit a local polynomial: kernel, nearest neighbours, loess, lo and lowess."""

from dataclasses import replace
from math import comb
from typing import Any, ClassVar

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import OptionError, warn
from gamlab.smoothers.base import (
    Curve,
    LinearFit,
    NonlinearFit,
    Smoother,
    Weighted,
    geometric_grid,
    integer_grid,
)
from gamlab.smoothers.kernels import EQUIVALENT_BANDWIDTH, KERNELS
from gamlab.smoothers.local_fit import LocalLayout, QuadraticFit, VertexFit
from gamlab.smoothers.options import check_count, check_name, check_number, check_numbers
from gamlab.smoothers.windows import Neighbourhood

DIRECT_SITES = 2000
"""Up to this many distinct values of one variable, loess fits at each. Beyond, it interpolates."""

DIRECT_SURFACE_SITES = 1000
"""The same limit for several variables, where it holds for kernel and knn too."""

MAX_INTERPOLATED_VARIABLES = 6
"""A cell has 2 ** variables vertices, so interpolation stops paying here."""

MAX_PAIRS = 30_000_000
"""Pairs of a site and a neighbour, times monomials, that are held when fitting directly in many variables."""


class LocalSmoother(Smoother):
    several_variables = True
    layout: LocalLayout

    def _weigh(self, weights: Array) -> Weighted:
        return self.layout.weigh(weights)

    def _deviations(self) -> Array:
        return self.sites.repeated().std(axis=0, ddof=1)

    def _lay_out(self, rule: Neighbourhood, scale: Array, neighbours: float) -> None:
        """Fit directly where that is cheap, and otherwise on cells much smaller than a neighbourhood."""
        sites, capacity = self.sites, None
        if sites.variables == 1:
            if rule.degree and len(sites) > DIRECT_SITES and neighbours > 200:
                capacity = int(neighbours / 20)
        elif sites.variables > MAX_INTERPOLATED_VARIABLES:
            if len(sites) * neighbours * comb(sites.variables + rule.degree, rule.degree) > MAX_PAIRS:
                raise OptionError(
                    f"{self.method} over {sites.variables} variables and {sites.rows} rows is too large. "
                    f"Use at most {MAX_INTERPOLATED_VARIABLES} variables, or add separate terms.",
                    "method",
                )
        elif len(sites) > DIRECT_SURFACE_SITES and neighbours > 30:
            capacity = int(neighbours / (10 if sites.variables == 2 else 5))
        self.layout = LocalLayout(sites, rule, scale, capacity)

    def warn_if_sparse(self) -> None:
        variables, layout = self.sites.variables, self.layout
        if variables == 1:
            return
        rows = np.median(layout.windows.moments(self.sites.counts.astype(float))[0])
        needed = 2 + comb(variables + layout.rule.degree, variables)
        # Five points along each variable are the fewest that can show a bend.
        if self.sites.rows < 5**variables:
            cause = f"to show a bend, which takes {5**variables:,} rows. Smooth over fewer variables"
        elif rows < needed:
            cause = (
                f"(a typical one weighs as much as {rows:.1f} rows). Widen them, smooth over fewer variables"
            )
        else:
            return
        warn(
            f"With {variables} variables and {self.sites.rows} rows, the neighbourhoods "
            f"of {self.method} are too empty {cause}, or add separate terms."
        )


class Kernel(LocalSmoother):
    """The Nadaraya–Watson mean, with weights K(|x − x₀| / bandwidth).

    With several variables, `bandwidth` is one number for each in its units, or one in standard deviations.
    """

    method = "kernel"
    fits_constants = True
    defaults = {"bandwidth": None, "kernel": "normal"}
    parameter = "bandwidth"

    def _rule(self) -> Neighbourhood:
        return Neighbourhood(check_name(self.options["kernel"], KERNELS, "a kernel", "kernel"), 0)

    def _prepare(self) -> None:
        sites, rule = self.sites, self._rule()
        scale = np.array(check_numbers(self.options["bandwidth"], "bandwidth"))
        if len(scale) not in (1, sites.variables):
            raise OptionError(
                f"Give one bandwidth, or one for each of the {sites.variables} variables.", "bandwidth"
            )
        if len(scale) < sites.variables:
            scale = scale * self._deviations()
        if (scale < 1e-12 * sites.ranges).any():
            raise OptionError("The bandwidth is too small to measure against the range of x.", "bandwidth")
        self._lay_out(rule, scale, self._typical_neighbours(rule, scale) if sites.variables > 1 else 0)

    def _typical_neighbours(self, rule: Neighbourhood, scale: Array) -> float:
        points, reach = self.sites.points / scale, 1.5 if rule.kernel == "normal" else 1.0
        probes = points[np.linspace(0, len(points) - 1, 25).astype(int)]
        return float(
            np.mean([self.sites.counts @ (((points - at) ** 2).sum(axis=1) <= reach**2) for at in probes])
        )

    def _candidates(self) -> Array:
        sites, factor = self.sites, EQUIVALENT_BANDWIDTH[self._rule().kernel]
        if sites.variables > 1:
            return factor * geometric_grid(3, sites.rows ** (-1 / (sites.variables + 1)))
        spread = np.ptp(np.quantile(sites.x, [0.1, 0.9]))
        return factor * geometric_grid(
            np.ptp(sites.x), max(spread / min(len(sites), 500), 1e-9 * np.ptp(sites.x))
        )


class Nearest(LocalSmoother):
    """The mean of the `k` nearest rows and any that tie with them. Several variables are standardized."""

    method = "knn"
    fits_constants = True
    defaults = {"k": None}
    parameter = "k"

    def _prepare(self) -> None:
        k = check_count(self.options["k"], "k", 1, self.sites.rows)
        self._lay_out(Neighbourhood("uniform", 0, k), self._deviations(), k)

    def _candidates(self) -> Array:
        return integer_grid(self.sites.rows, max(2, self.sites.rows // 500))


class Loess(LocalSmoother):
    """Local lines or parabolas with tricube weights on the nearest share `span` of the rows.

    Several variables are scaled by their 10% trimmed standard deviations, as in R's ``loess``.
    """

    method = "loess"
    defaults: ClassVar[dict[str, Any]] = {"span": None, "degree": 2}
    parameter = "span"

    def _degree(self) -> int:
        return check_count(self.options.get("degree", 1), "degree", 1, 2)

    def _terms(self) -> int:
        return comb(self.sites.variables + self._degree(), self._degree())

    def _least_rows(self) -> int:
        """The farthest row of a window has no weight, so it takes one more than the fit has terms."""
        return self._terms() + 1

    def _rule(self, rows: int, unit: str = "rows") -> Neighbourhood:
        span = check_number(self.options["span"], "span", high=100)
        near = min(int(rows * span + 1e-7), rows)
        if near < min(self._least_rows(), rows):
            raise OptionError(
                f"span={span:g} is too narrow: it holds {near} of {rows} {unit}, and the local fit needs "
                f"{self._least_rows()}. Widen it.",
                "span",
            )
        return Neighbourhood("tricube", self._degree(), near, max(span, 1) ** 0.5)

    def _prepare(self) -> None:
        rule, scale = self._rule(self.sites.rows), self.sites.ranges
        if self.sites.variables > 1:
            trim = int(np.ceil(0.1 * self.sites.rows)) * (self.sites.rows > 3)
            trimmed = np.sort(self.sites.repeated(), axis=0)[trim : self.sites.rows - trim]
            scale = np.where(trimmed[-1] > trimmed[0], trimmed.std(axis=0, ddof=1), self._deviations())
        self._lay_out(rule, scale, rule.rows)

    def _candidates(self) -> Array:
        narrowest = max(3 * self._terms() / self.sites.rows, 0.01 * self.sites.variables)
        return geometric_grid(1, min(narrowest, 1))


class Lo(Loess):
    """``lo`` of R's gam package: interpolated, with unscaled variables.

    As in R, the span is a share of the distinct values of one variable, but of the rows of several.
    """

    method = "lo"
    defaults = {"span": 0.5, "degree": 1}

    def _prepare(self) -> None:
        if self.sites.variables > MAX_INTERPOLATED_VARIABLES:
            raise OptionError(f"lo takes at most {MAX_INTERPOLATED_VARIABLES} variables. Add separate terms.")
        sites, unit = self.sites, "rows"
        if sites.variables == 1:
            sites, unit = replace(sites, counts=np.ones(len(sites), np.intp)), "distinct values"
        rule = self._rule(sites.rows, unit)
        # A power of two changes no rounding, so ties between distances stay ties.
        scale = np.full(sites.variables, 2.0 ** np.frexp(sites.ranges.max())[1])
        capacity = int(sites.rows * (self.options["span"] * 0.2))
        self.layout = LocalLayout(sites, rule, scale, capacity, parts_ties=True)

    def _least_rows(self) -> int:
        """Over a few distinct values, windows this narrow give the mean at each, as in R."""
        return 2 if self.sites.variables == 1 and len(self.sites) < self.sites.rows else super()._least_rows()

    def _weigh(self, weights: Array) -> Weighted:
        layout = self.layout
        assert layout.cells
        return (QuadraticFit if layout.rule.degree == 2 else VertexFit)(layout, layout.cells, weights)

    def _candidates(self) -> Array:
        spans = super()._candidates()
        return spans[(spans * len(self.sites) > 2 * self._terms()) | (spans == 1)]


class Lowess(Loess):
    """Cleveland's (1979) local lines, refitted `iterations` times with outliers weighted down.

    The span is tuned, and the diagonal taken, without those robustness weights.
    """

    method = "lowess"
    defaults = {"span": None, "iterations": 3}
    several_variables = False

    @property
    def is_robust(self) -> bool:
        return bool(self.options["iterations"])

    def _prepare(self) -> None:
        check_number(self.options["span"], "span", high=1)
        self.iterations = check_count(self.options["iterations"], "iterations", 0, 100)
        super()._prepare()

    def _rule(self, rows: int, unit: str = "rows") -> Neighbourhood:
        """As in R, a window whose values spread over a thousandth of the range or less gives its mean."""
        return replace(super()._rule(rows, unit), least_spread=1e-3)

    def _weigh(self, weights: Array) -> Weighted:
        if self.is_linear:
            return self.layout.weigh(weights)
        return RobustFit(self.layout, weights, self.iterations)

    def _choose(self, y: Array, weights: Array) -> Any:
        """Tune on responses pulled in to the robust fit, so that outliers do not choose the span."""
        span = super()._choose(y, weights)
        if self.is_linear:
            return span
        fit = self._with(self.sites, span).weigh(weights).apply(y)
        limit = 6 * np.median(np.abs(y - fit))
        return super()._choose(fit + np.clip(y - fit, -limit, limit), weights)


class RobustFit(NonlinearFit):
    """Local lines, refitted with Tukey's biweight of the residuals at six times their median size."""

    def __init__(self, layout: LocalLayout, weights: Array, iterations: int) -> None:
        super().__init__(layout.sites, weights)
        self.layout, self.iterations = layout, iterations
        self.first = layout.weigh(weights)

    def linearized(self) -> LinearFit:
        return self.first

    def _last(self, y: Array) -> LinearFit:
        fit = self.first
        for _ in range(self.iterations):
            size = np.abs(y - fit.apply(y))
            cutoff = 6 * np.median(size)
            if cutoff <= 1e-7 * size.mean():
                break
            # The floor keeps a window of nothing but outliers from being empty.
            fit = self.layout.weigh(self.weights * np.maximum(1 - (size / cutoff) ** 2, 1e-7) ** 2)
        return fit

    def apply(self, y: Array) -> Array:
        return self._last(y).apply(y)

    def fit(self, y: Array) -> tuple[Array, Curve]:
        return self._last(y).fit(y)
