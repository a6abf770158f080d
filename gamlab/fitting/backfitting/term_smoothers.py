"""The smoother of each local term, from the first sweep to the curve that the term keeps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.errors import DataError, OptionError
from gamlab.fitting.backfitting.inverses import pseudo_inverse
from gamlab.smoothers import Curve, Weighted, make_smoother
from gamlab.smoothers.sites import Sites
from gamlab.terms.local import BackfitCurve, LocalTerm
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.threads import parallel_map

T = TypeVar("T")
U = TypeVar("U")

_THREADED_ROWS = 30_000


class TermSmoother:
    """A smoother at work on one term. It fits the *remainder*: what the term adds to any line of its own.

    Attributes
    ----------
    centre, spread, standardized : ndarray
        The covariates' means and standard deviations, and a row of z-scores for each.
    is_tuned : bool
        Whether the data choose the smoother's span, bandwidth or degrees of freedom.
    shares_line : bool
        Whether another term fits its line. It then leaves the line out, or the two would drift apart.
    """

    weighted: Weighted
    shares_line = False
    _df: float | None

    def __init__(self, term: LocalTerm, sites: Sites) -> None:
        self.term, (method, options) = term, term.smoother
        _require_variation(term, sites)
        with self.located():
            self.smoother = make_smoother(method, sites, options)
        self.is_tuned = self.smoother.needs_tuning
        shares = sites.counts / sites.rows
        self.centre = np.dot(shares, sites.points)
        offsets = (sites.points - self.centre).T
        self.spread = np.sqrt(np.dot(offsets**2, shares))
        self.standardized = (offsets / self.spread[:, None]).take(sites.codes, axis=1)
        self._curves: list[Curve] = []
        self._unfrozen: tuple[Weighted, Array] | None = None
        self._shares, self._kept_line = np.empty(0), np.zeros(1 + sites.variables)

    def of_rows(self, rows: Array) -> TermSmoother:
        """A fresh smoother on some of this one's rows."""
        return TermSmoother(self.term, self.smoother.sites.take(rows))

    @contextmanager
    def located(self) -> Iterator[None]:
        """Name the term in a smoother's errors."""
        try:
            yield
        except OptionError as error:
            raise self.term.call.refuse(str(error), error.option) from None
        except DataError as error:
            raise DataError(f"{self.term.label}: {error}") from None

    @property
    def has_line(self) -> bool:
        """Whether its line is fitted with the parametric terms. Least squares would undo a robust fit's."""
        # Local constants do not reproduce a line, so adding one would make them other smoothers.
        is_constant = self.smoother.fits_constants or self.smoother.options.get("degree") == 0
        return not (self.smoother.is_robust or is_constant)

    @property
    def is_adaptive(self) -> bool:
        """Whether the data choose its smoothness, for the whole curve or from place to place."""
        return self.is_tuned or self.smoother.is_adaptive

    @property
    def df(self) -> float:
        """The smoother's degrees of freedom at the current weights, without the constant."""
        if self._df is None:
            self._df = max(self.weighted.trace - 1, len(self.centre) * self.has_line)
        return self._df

    @property
    def variance_df(self) -> float:
        """Those of a spline that varies as much. A median has π/2 times the variance of a mean."""
        return self.df * (math.pi / 2 if self.smoother.is_median else 1)

    @property
    def _notes(self) -> tuple[str, ...]:
        if not self.is_tuned or self.smoother.needs_tuning:
            return ()
        value = self.smoother.options[name := str(self.smoother.parameter)]
        return (f"{self.term.label} uses {name}={value:.4g}, chosen by cross-validation.",)

    def weigh(self, weights: Array, is_late: bool) -> None:
        """Adopt new working weights.

        A median jumps when its weights change at all, so once scoring `is_late` it keeps those that it has.
        """
        self._weights, self._df = weights, None
        if not (self.smoother.needs_tuning or (is_late and self.smoother.is_median)):
            self.weighted = self.smoother.weigh(weights)
        if self.has_line or self.shares_line:
            shifted = self.standardized - (self.standardized @ weights / weights.sum())[:, None]
            weighted = shifted * weights
            self._slope_rows = np.dot(pseudo_inverse(weighted @ shifted.T, 1e-11), weighted)

    def tune(self, partial: Array) -> None:
        """Choose the smoother's parameter for these partial residuals."""
        with self.located():
            self.smoother = self.smoother.tuned(partial, self._weights)
        self.weighted = self.smoother.weigh(self._weights)

    def remainder(self, partial: Array) -> Array:
        """Smooth partial residuals, take out the line, and centre."""
        values = self.weighted.apply(partial)
        self._partial, self._line = partial, np.zeros(1 + len(self.centre))
        self._line[0] = values.sum() / len(values)
        values = values - self._line[0]
        if self.has_line or self.shares_line:
            self._line[1:] = self._slope_rows @ values
            values -= np.dot(self._line[1:], self.standardized)
        return values

    def without_line(self, values: Array) -> Array:
        """The remainder of a whole term, near enough to start from."""
        if not (self.has_line or self.shares_line):
            return values
        scores = self.standardized
        return values - np.dot(pseudo_inverse(scores @ scores.T, 1e-11) @ (scores @ values), scores)

    def advance(self, share: float) -> None:
        """Move the term this share of the way to its last remainder. Curves are made only when needed."""
        self._curves = [] if share == 1 else self._frozen()
        self._shares = np.append((1 - share) * self._shares[: len(self._curves)], share)
        self._kept_line = (1 - share) * self._kept_line + share * self._line
        self._unfrozen = self.weighted, self._partial

    def _frozen(self) -> list[Curve]:
        return [*self._curves, self._unfrozen[0].freeze(self._unfrozen[1])] if self._unfrozen else []

    def fitted(self, slopes: Array, nonlinear_squares: float) -> LocalTerm:
        """The whole term, whose line has these `slopes` in the z-scores."""
        curve = BackfitCurve(
            self.term.covariates,
            tuple(self._frozen()),
            self._shares,
            float(-self._kept_line[0]),
            self.centre,
            (slopes - self._kept_line[1:]) / self.spread,
            self.df - len(self.centre),
            nonlinear_squares,
        )
        return replace(self.term, curve=curve, notes=self._notes)


def _require_variation(term: LocalTerm, sites: Sites) -> None:
    """A curve needs three values of its covariate, and a surface two of each."""
    for name, extent in zip(term.covariates, sites.ranges, strict=True):
        if not extent or len(sites) < 3:
            found = "2 distinct values" if extent else "1 distinct value"
            raise DataError(
                f"{term.label} has only {found} of {name}, too few for this smooth. "
                f"Instead, use {name} as a linear term or as a factor."
            )


def for_each_term(function: Callable[[T], U], items: Sequence[T], rows: int) -> list[U]:
    """Work on several terms, in threads if they have enough rows to repay that."""
    return list(map(function, items) if rows < _THREADED_ROWS else parallel_map(function, items))


def term_smoothers(
    terms: Sequence[SmoothTerm], variables: Mapping[str, Variable], frames: Sequence[Frame]
) -> list[TermSmoother]:
    """A smoother for each of a formula's terms that is local."""

    def smoother(term: LocalTerm) -> TermSmoother:
        if term.by is not None:
            raise term.call.refuse("a local smoother takes no by variable. Use a penalized s(x, by=).", "by")
        for name in term.covariates:
            term.require_number(variables[name])
        x = np.array([np.concatenate([frame.values[name] for frame in frames]) for name in term.covariates])
        return TermSmoother(replace(term, label=term.label_among(terms)), Sites.of(x.T))

    local = [term for term in terms if isinstance(term, LocalTerm)]
    return for_each_term(smoother, local, sum(map(len, frames)))
