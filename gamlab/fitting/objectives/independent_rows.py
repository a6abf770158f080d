"""The objective of independent rows: l is a sum over them, and H is X'WX."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Derivatives, Family, Observations
from gamlab.fitting.fitted import Outcome
from gamlab.fitting.objectives.base import RowObjective, Scores
from gamlab.fitting.objectives.boundary import Barrier
from gamlab.fitting.search.differences import CentralDifferences, Taylor
from gamlab.fitting.search.objective import QuadraticApproximation, Sensitivity
from gamlab.fitting.search.pirls import valid_point
from gamlab.fitting.search.selection import Optimum, Selection
from gamlab.linalg import BorderedEntries, DenseGram, Gram, Penalty, PlainGram, RowBlock, Symmetric
from gamlab.matrix.model_matrix import ModelMatrix, Part
from gamlab.progress import Progress

T = TypeVar("T")


class ObservedPart(NamedTuple):
    """A part of the model matrix, and its responses."""

    part: Part
    observed: Observations

    def at(self, stored: Array) -> tuple[RowBlock, Outcome]:
        block = self.part.block()
        return block, self.outcome(block.times(stored))

    def outcome(self, eta: Array) -> Outcome:
        """That of ``X @ coefficients``, to which it adds the offset."""
        if self.part.frame.offset is not None:
            eta += self.part.frame.offset
        return Outcome(self.observed, eta)


class IndependentRows(RowObjective):
    """A model matrix and its responses. With `fisher`, the information has Fisher's weights, not Newton's."""

    def __init__(
        self, matrix: ModelMatrix, family: Family, response: Variable, fisher: bool, progress: Progress | None
    ) -> None:
        self.matrix, self.family, self.rows, self._progress = matrix, family, matrix.size, progress
        self.theta, self.theta_bounds = family.free_params, family.free_bounds
        self.scale_known, self.is_quadratic = family.scale_known, family.is_least_squares
        self._fisher = fisher and not family.is_canonical
        self._true_parts = matrix.parts.map(
            lambda part: ObservedPart(part, family.observe(part.frame, response))
        )
        self._parts = self._true_parts
        self._first_family = family  # whose weights `first` has, while a pilot stands in
        self._from_pilot: Array | None = None
        self._last_outcomes: tuple[Array, Partitions[Outcome]] | None = None
        gram, self._first_moments, self._start_sum = self._total(lambda rows: _first_step(rows, family))
        self.first = matrix.measured(gram)

    def start(self, penalty: Penalty) -> QuadraticApproximation:
        """One step from the family's starting values, halved towards a constant fit until it is valid."""
        if self._from_pilot is not None and (point := self.approximate(self._from_pilot, self.theta)):
            return point
        family, level = self._first_family, self._start_sum / self.rows

        def constant_moments(rows: ObservedPart) -> Array:
            weights = family.scoring_weights(rows.observed, family.start(rows.observed))
            return rows.part.block().transposed_times(np.einsum("abi,b->ai", weights, level))

        inverse = penalty.added_to(self.first_hessian).inverse()[0]
        coefficients = inverse @ self._stored.inner_gradient(self._first_moments)
        is_plain = not self.has_barrier and family.longest_step == math.inf
        if is_plain and (point := self.approximate(coefficients, self.theta)):
            return point
        # Behind a barrier the whole step may be valid only by rounding, as for a level whose counts are zero.
        constant = inverse @ self._stored.inner_gradient(self._total(constant_moments))
        if family.longest_step < math.inf and (point := self.approximate(constant, self.theta)):
            return point
        if point := valid_point(self, coefficients, constant, self.theta):
            return point
        raise GamlabError(
            f"No coefficients were found that give valid means for the {family.name} family with the "
            f"{family.links[0].name} link. Add an intercept, or choose a link that cannot leave the range, "
            "such as log."
        )

    def approximate(
        self, coefficients: Array, theta: Array, trace_matrix: Symmetric | None = None
    ) -> QuadraticApproximation | None:
        family, fisher = self.family.with_free_params(theta), self._fisher
        stored = self._stored.outer(coefficients)
        entries = trace_matrix and trace_matrix.selected_entries(self._stored)

        def of_rows(rows: ObservedPart) -> tuple:
            block, outcome = rows.at(stored)
            at = family.derivatives(*outcome)
            if at.loss == np.inf:
                return (at.loss, *[None] * 4)
            return (
                at.loss,
                block.transposed_times(at.gradient),
                None if family.is_least_squares else block.gram(at.hessian),
                block.gram(family.information(*outcome)) if fisher else None,
                entries and _sensitivity(block, outcome, family, entries, fisher, at),
            )

        loss, gradient, hessian, information, sensitivity = self._total(of_rows)
        if loss == np.inf or not np.isfinite(gradient).all():
            return None
        hessian = self._stored.inner_gram(hessian) if hessian else self.first_hessian
        information = self._stored.inner_gram(information) if fisher else hessian
        gradient = self._stored.inner_gradient(gradient)
        sensitivity = sensitivity and self._inner(sensitivity)
        return QuadraticApproximation(coefficients, theta, loss, gradient, hessian, information, sensitivity)

    def sensitivity(self, point: QuadraticApproximation, trace_matrix: Symmetric) -> Sensitivity:
        stored, entries = self._stored.outer(point.coefficients), trace_matrix.selected_entries(self._stored)
        family, fisher = self.family.with_free_params(point.theta), self._fisher

        def of_rows(rows: ObservedPart) -> Sensitivity:
            return _sensitivity(*rows.at(stored), family, entries, fisher, None)

        return self._inner(self._total(of_rows))

    def saturated(self, theta: Array, log_scale: float) -> Taylor:
        stencil, scale = CentralDifferences(theta), math.exp(log_scale)
        families = list(map(self.family.with_free_params, [theta, *stencil.points]))
        values = self._true_parts.total(
            lambda rows: np.array([one.saturated(rows.observed, scale) for one in families])
        )
        (value, slope, curvature), hessian = values[0], np.empty((len(theta) + 1, len(theta) + 1))
        _, gradient, hessian[:-1, :-1] = stencil.taylor(value, values[1:, 0])
        hessian[-1] = hessian[:, -1] = np.append(stencil.gradient(values[1:, 1]), curvature)
        return Taylor(float(value), np.append(gradient, slope), hessian)

    def scoring_hessian(self, point: QuadraticApproximation) -> Gram:
        return self._fitting.inner_gram(self.information(point.coefficients, point.theta, scoring=True))

    def shortened(self, step: Array) -> Array:
        if (longest := self.family.longest_step) == math.inf:
            return step
        stored = self._stored.outer(step)
        length = self._parts.reduce(lambda rows: np.abs(rows.part.times(stored)[1:]).max(initial=0), max)
        return step * longest / max(length, longest)

    def is_multimodal_in_scale(self, theta: Array) -> bool:
        return self.family.with_free_params(theta).is_multimodal_in_scale

    def is_diverging(self, before: Array, after: Array) -> bool:
        """Under separation each of Newton's steps moves some predictors by about one, not under a half."""
        return self.family.can_separate and self._largest_move(before, after) > 0.5

    @property
    def is_self_concordant(self) -> bool:
        return self.family.is_self_concordant

    def weight_change(self, before: Array, after: Array) -> float:
        return self._largest_move(before, after) if self.is_self_concordant else math.inf

    def _largest_move(self, before: Array, after: Array) -> float:
        """That of any predictor. The same pass finds the outcomes, as `after` is mostly the estimate."""
        stored, step = self._stored.outer(after), self._stored.outer(after - before)

        def of_rows(rows: ObservedPart) -> tuple[Outcome, float]:
            return rows.outcome(rows.part.times(stored)), float(np.abs(rows.part.times(step)).max(initial=0))

        pairs = self._true_parts.map(of_rows)
        self._last_outcomes = after, pairs.map(itemgetter(0))
        return pairs.reduce(itemgetter(1), max)

    def information(self, coefficients: Array, theta: Array, *, scoring: bool) -> Gram:
        if self.is_quadratic:
            return self.first.gram
        family, stored = self.family.with_free_params(theta), self._stored.outer(coefficients)
        weights = family.scoring_weights if scoring else family.information

        def of_rows(rows: ObservedPart) -> PlainGram:
            block, outcome = rows.at(stored)
            return block.gram(weights(*outcome))

        return self.matrix.stored.inner_gram(self._total(of_rows))

    def outcomes(self, coefficients: Array, theta: Array | None = None) -> Partitions[Outcome]:
        if self._last_outcomes and np.array_equal(self._last_outcomes[0], coefficients):
            return self._last_outcomes[1]
        stored = self._stored.outer(coefficients)
        return self._true_parts.map(lambda rows: rows.outcome(rows.part.times(stored)))

    def reduce_scores(
        self, coefficients: Array, theta: Array, function: Callable[[Scores], T], combine: Callable[[T, T], T]
    ) -> T:
        family, stored = self.fitted_family(coefficients, theta), self._stored.outer(coefficients)

        def of_rows(rows: ObservedPart) -> T:
            block, outcome = rows.at(stored)
            gradient = family.derivatives(*outcome).gradient
            return function(Scores(rows.part.frame, block, gradient, family.information(*outcome)))

        return self._parts.reduce(of_rows, combine)

    def optimize(self, selection: Selection, starts: list[Array]) -> Optimum:
        """Where means can reach an edge, search behind a barrier, and go on without it if it holds none."""
        if pilot := self.family.pilot:
            starts = [self._start_from_pilot(pilot, selection, starts)]
        if not self.family.attainable_bounds:
            return selection.run(starts)
        self._add_barrier()
        inside = selection.run(starts)
        if not self._remove_barrier(inside.iterate.point.coefficients):
            return inside
        free = selection.resumed(inside)
        self._add_barrier()  # it may have held a mean from afar, which has now run onto the edge
        return free if self._remove_barrier(free.iterate.point.coefficients) else inside

    def _start_from_pilot(self, pilot: Family, selection: Selection, starts: list[Array]) -> Array:
        """Log smoothing parameters from a fit of the `pilot`. Later searches start at its coefficients."""
        self.family = pilot
        optimum = selection.run(starts)
        self.family, self._from_pilot = self._first_family, optimum.iterate.point.coefficients
        # The pilot flattens what it restrains, and a search cannot leave a vast penalty.
        return np.minimum(optimum.best.x[: len(starts[0])], starts[0])

    def _add_barrier(self) -> None:
        """Move the responses that lie on the edge of the means' range a little inwards."""
        barrier = self._barrier = Barrier.of(self.family, self._true_parts.map(lambda rows: rows.observed))
        self._parts = self._true_parts.map(
            lambda rows: ObservedPart(rows.part, barrier.applied(rows.observed))
        )
        self.has_barrier = True

    def _remove_barrier(self, coefficients: Array) -> bool:
        """Put them back, unless the barrier holds some mean in this fit. Returns whether it did."""
        barrier, family = self._barrier, self.family
        if not self.outcomes(coefficients).reduce(lambda one: barrier.holds(family.mean(one.eta)), max):
            self._parts, self.has_barrier = self._true_parts, False
        return not self.has_barrier

    def _inner(self, stored: Sensitivity) -> Sensitivity:
        inner = self._stored.inner_gradient
        mixed = inner(stored.mixed.T).T if len(self.theta) else stored.mixed
        return Sensitivity(inner(stored.through_weights), stored.trace, stored.loss, mixed)


def _first_step(rows: ObservedPart, family: Family) -> tuple[PlainGram, Array, Array]:
    """X'WX and X'Wz at the starting values, and the sum of those values."""
    block, eta, offset = rows.part.block(), family.start(rows.observed), rows.part.frame.offset
    weights = family.scoring_weights(rows.observed, eta)
    gradient = family.derivatives(rows.observed, eta).gradient
    if offset is not None:
        eta = eta - offset
    weighted = np.einsum("abi,bi->ai", weights, eta) - gradient
    return block.gram(weights), block.transposed_times(weighted), eta.sum(axis=1)


def _sensitivity(
    block: RowBlock,
    outcome: Outcome,
    family: Family,
    matrix: DenseGram | BorderedEntries,
    fisher: bool,
    at: Derivatives | None,
) -> Sensitivity:
    """``tr(M X'WX) = Σ hᵢwᵢ`` for ``h = diag(X M X')``, so its gradient in β is ``X'(h ∘ dw/dη)``."""
    h = block.variances(matrix)
    slopes = family.information_slope(*outcome) if fisher else family.third_derivative(*outcome)
    through_weights = block.transposed_times(np.einsum("abi,abci->ci", h, slopes))
    if not len(theta := family.free_params):
        return Sensitivity(through_weights)
    stencil, at = CentralDifferences(theta), at or family.derivatives(*outcome)
    nearby = [family.with_free_params(point).derivatives(*outcome) for point in stencil.points]
    mixed = stencil.gradient(np.array([one.gradient for one in nearby]))
    return Sensitivity(
        through_weights,
        stencil.taylor(float(np.vdot(h, at.hessian)), np.array([np.vdot(h, one.hessian) for one in nearby])),
        stencil.taylor(at.loss, np.array([one.loss for one in nearby])),
        np.array([block.transposed_times(row) for row in mixed]),
    )
