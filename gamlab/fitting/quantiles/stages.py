"""One penalized fit in the sequence, and what the next one learns from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.sample import Sample
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.families.quantile_loss import Histogram, Residuals
from gamlab.families.quantiles import SPREAD, START
from gamlab.families.response import Observations, mean_and_variance, prior_weights
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.search.selection import Optimum
from gamlab.fitting.settings import Settings
from gamlab.linalg import BorderedEntries, DenseGram
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.model_matrix import Part
from gamlab.progress import Progress

#: A row with a coefficient to itself has leverage one, and no residual to enlarge.
_MOST_LEVERAGE = 0.99
#: Residuals below this share of the response's standard deviation count as rounding error.
_RESOLUTION = 1e-10
#: Responses come in steps if so many of their 100 percentiles are tied.
_ON_STEPS = 90


class Resolution(NamedTuple):
    """What limits the detail that the residuals show.

    Below the `unit` they are rounding error. Any `commonest` response has the share `ties`, and others come
    a `step` apart. The logs of the rows' spreads have errors with the mean `spread_variance`.
    """

    unit: float
    commonest: float
    ties: float
    step: float
    spread_variance: float = 0.0

    @classmethod
    def of(cls, parts: Partitions[Observations]) -> Resolution:
        percentiles = Sample(parts.map(lambda part: part.y)).quantiles(np.arange(0.5, 100) / 100)
        values, counts = np.unique(percentiles, return_counts=True)
        ties = float(counts.max() - 1) / 100
        commonest = float(values[counts.argmax()]) if ties else math.nan
        unit = _RESOLUTION * math.sqrt(mean_and_variance(parts)[1])
        common = values[counts > 1]
        # A few imputed values do not make counts continuous.
        if len(common) > 1 and counts[counts > 1].sum() >= _ON_STEPS:
            step = _least_gap(common, unit)
        else:
            step = parts.reduce(lambda part: _least_gap(np.append(part.y, common), unit), min)
        return cls(unit, commonest, ties, step if math.isfinite(step) else 0.0)


def _least_gap(values: Array, unit: float) -> float:
    gaps = np.diff(np.sort(values))
    return float(gaps[gaps > unit].min(initial=math.inf))


class FittedRows(NamedTuple):
    """Responses, their fitted values with variances, and their residuals in the fit and when left out."""

    frame: Frame
    y: Array
    eta: Array
    variances: Array
    leverages: Array
    residuals: Array
    left_out: Array

    @property
    def spread(self) -> Array | float:
        return self.frame.values.get(SPREAD, 1.0)

    def starting_from(self, shift: float) -> Frame:
        """The rows of a fit that starts so many of their spreads above this one."""
        return self.frame.with_values(START, self.eta + shift * self.spread)


class Stage(NamedTuple):
    """A fit's rows, its total edf, and its log smoothing parameters."""

    rows: Partitions[FittedRows]
    edf: float
    rho: Array

    def residuals(self, resolution: Resolution) -> Residuals:
        def masses(rows: FittedRows) -> Array:
            weights, left_out = prior_weights(rows.frame), rows.left_out / rows.spread
            is_tied, rates = rows.y == resolution.commonest, weights / rows.spread
            pairs = (
                (rows.residuals / rows.spread, rates * ~is_tied),
                (left_out, rates * is_tied),
                (left_out, weights * ~is_tied),
                (left_out, weights),
                (left_out, weights**2),
            )
            return np.array([Histogram.masses_of(values, own, resolution.unit) for values, own in pairs])

        fitted, tied, untied, left_out, squares = (
            Histogram.of(own, resolution.unit) for own in self.rows.total(masses)
        )
        errors = self.rows.total(lambda rows: prior_weights(rows.frame) @ (rows.variances / rows.spread**2))
        variances = float(errors / left_out.masses.sum()), resolution.spread_variance
        histograms = fitted, tied, untied, left_out, squares
        return Residuals(*histograms, resolution.unit, self.edf, resolution.ties, *variances)


@dataclass(frozen=True, eq=False)
class Search:
    """A finished search for the optimum of one predictor."""

    fitter: PenalizedFit
    optimum: Optimum
    response: Variable

    @cached_property
    def stage(self) -> Stage:
        problem, best = self.fitter.problem, self.optimum.best
        objective, solution = problem.objective, best.solution
        stored = objective.matrix.stored.after(problem.coordinates.reparameterization)
        entries = solution.inverse.matrix.selected_entries(stored)
        of_part = partial(
            _fitted_rows, objective.family, self.response, stored.outer(solution.coefficients), entries
        )
        edf = len(solution.coefficients) - solution.inverse.matrix.diagonal(solution.penalty).sum()
        return Stage(objective.matrix.parts.map(of_part).stored(), float(edf), best.x)


def _fitted_rows(
    family: Family, response: Variable, coefficients: Array, inverse: DenseGram | BorderedEntries, part: Part
) -> FittedRows:
    block, observed = part.block(), family.observe(part.frame, response)
    eta = block.times(coefficients) + (0 if part.frame.offset is None else part.frame.offset)
    (_, gradient, hessian), variances = family.derivatives(observed, eta), block.variances(inverse)[0, 0]
    leverages, residuals = np.minimum(variances * hessian[0, 0], _MOST_LEVERAGE), observed.y - eta[0]
    # One Newton step from the fit to all rows gives that without each.
    left_out = residuals - variances * gradient[0] / (1 - leverages)
    return FittedRows(part.frame, observed.y, eta[0], variances, leverages, residuals, left_out)


@dataclass(frozen=True, eq=False)
class Regression:
    """A design with one predictor, to be fitted under several losses. The `builder` holds its bases.

    Its free log smoothing parameters stay under the `ceiling`.
    """

    design: Design
    builder: MatrixBuilder
    response: Variable
    settings: Settings
    progress: Progress
    keeps_shapes: bool = True
    ceiling: Array | float = math.inf

    def fitter(self, family: Family, frames: Partitions[Frame]) -> PenalizedFit:
        settings, builder = replace(self.settings, family=family), self.builder.with_chunks(frames)
        return PenalizedFit(
            self.design,
            builder,
            family,
            self.response,
            settings,
            self.progress,
            keeps_shapes=self.keeps_shapes,
            ceiling=self.ceiling,
        )

    def search(self, family: Family, frames: Partitions[Frame], rho: Array | None = None) -> Search:
        fitter = self.fitter(family, frames)
        return Search(fitter, fitter.search(rho), self.response)
