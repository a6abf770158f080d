"""The objective of rows with AR(1) errors: least squares on whitened rows.

With working weights w and responses z, the errors ``u = √w (z - Xβ)`` have the correlation ``r = ρ ** lag``
with those of the previous rows. So ``(u - r u₋) / √(1 - r²)`` are independent, and l is half their sum of
squares. A Gaussian model's w and z are its prior weights and responses. θ is ``atanh ρ``, if that is free.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.series import COUNT, LAG, SPAN
from gamlab.families import as_family
from gamlab.families.base import Family, Observations
from gamlab.fitting.fitted import Outcome
from gamlab.fitting.objectives.base import RowObjective, Scores
from gamlab.fitting.search.differences import CentralDifferences, Taylor
from gamlab.fitting.search.objective import QuadraticApproximation, Sensitivity
from gamlab.linalg import BorderedEntries, DenseGram, Gram, Penalty, PlainGram, Symmetric
from gamlab.matrix.lagged import LaggedBlock, LaggedPart, Whitening, lagged_parts
from gamlab.matrix.model_matrix import ModelMatrix
from gamlab.progress import Progress

T = TypeVar("T")
#: The search starts from this correlation between the nearest rows. At zero, longer lags have no slope.
_START = 0.3
#: The largest correlation between the nearest rows, at which the errors are as good as a random walk.
_LARGEST = 0.9999
#: A difference that is this share of its terms keeps thirteen digits.
_PRECISE = 1e-3


class WorkingRows(NamedTuple):
    """A part, and as extended vectors: its responses and predictors, and from those ``√w`` and ``√w z``."""

    part: LaggedPart
    outcome: Outcome
    offset: Array | float
    roots: Array
    targets: Array

    @classmethod
    def at(cls, family: Family, part: LaggedPart, outcome: Outcome, offset: Array | float) -> WorkingRows:
        if family.is_least_squares:
            roots = np.sqrt(outcome.observed.weights)
            return cls(part, outcome, offset, roots, roots * (outcome.observed.y - offset))
        roots, gradient = (
            np.sqrt(family.scoring_weights(*outcome)[0, 0]),
            family.derivatives(*outcome).gradient,
        )
        steps = np.divide(gradient[0], roots, out=np.zeros(len(roots)), where=roots > 0)
        return cls(part, outcome, offset, roots, roots * (outcome.eta[0] - offset) - steps)

    def errors(self, blocks: LaggedBlock, stored: Array) -> Array:
        return self.targets - self.roots * blocks.times(stored)

    def gram(self, blocks: LaggedBlock, whitening: Whitening) -> PlainGram:
        return blocks.combined(whitening.after(self.roots)).gram(np.ones((1, 1, len(whitening.own))))

    def gradient(self, blocks: LaggedBlock, whitening: Whitening, whitened: Array) -> Array:
        return blocks.transposed_times(-self.roots * whitening.transposed(whitened, len(self.roots)))


class SerialRows(RowObjective):
    """The working model of a `family` at its starting values. A `rho` of None is estimated.

    Attributes
    ----------
    family : Family
        That of the whitened rows, which are Gaussian. `responses` is the model's own.
    """

    family = as_family("gaussian")

    def __init__(
        self,
        matrix: ModelMatrix,
        family: Family,
        response: Variable,
        rho: float | None,
        progress: Progress | None,
        is_positive: bool = False,
    ) -> None:
        self.matrix, self.rows, self._progress, self._rho = matrix, matrix.size, progress, rho
        self.scale_known, self.is_quadratic = family.scale_known, rho is not None
        parts = lagged_parts(matrix)
        if rho is None:
            nearest = parts.reduce(_shortest_lag, min)
            start, limit = np.arctanh(np.array([[_START], [_LARGEST]]) ** (1 / nearest))
            self.theta, self.theta_bounds = start, (-limit * (not is_positive), limit)
        self.linearize(family, parts.map(partial(working_model, family, response)))

    def linearize(self, family: Family, working: Partitions[WorkingRows]) -> None:
        """Take another working model, and make its first pass."""
        self.responses, self._parts = family, working if family.is_least_squares else working.stored()
        self._first_pass()

    def restart(self, theta: Array) -> None:
        """Start the next search from another θ."""
        self.theta = theta
        self._first_pass()
        self.use(self._fitting)

    def at(self, rho: float) -> SerialRows:
        """The same working model, with ρ fixed."""
        fixed = copy(self)
        fixed._rho, fixed.is_quadratic, fixed.theta_bounds = rho, True, (np.empty(0), np.empty(0))
        fixed.restart(np.empty(0))
        return fixed

    def _first_pass(self) -> None:
        rho = self.rho(self.theta)

        def of_rows(rows: WorkingRows) -> tuple[PlainGram, Array, Array]:
            blocks, whitening = rows.part.blocks(), rows.part.whitening(rho)
            whitened = whitening(rows.targets)
            return (
                rows.gram(blocks, whitening),
                -rows.gradient(blocks, whitening, whitened),
                whitened @ whitened,
            )

        gram, self._first_moments, self._first_squares = self._total(of_rows)
        self.first, self._first_rho = self.matrix.measured(gram), rho
        self._fitted: tuple[Array, Partitions[Array]] | None = None

    def rho(self, theta: Array) -> float:
        return math.tanh(theta[0]) if self._rho is None else self._rho

    def start(self, penalty: Penalty) -> QuadraticApproximation:
        """The first pass's sums give it, unless the loss would lose its digits as their difference."""
        hessian, moments = self.first_hessian, self._stored.inner_gradient(self._first_moments)
        coefficients = penalty.added_to(hessian).inverse()[0] @ moments
        gradient = hessian @ coefficients - moments
        loss = float(self._first_squares + coefficients @ (gradient - moments)) / 2
        if hessian.is_rotated or loss <= _PRECISE * self._first_squares:
            return self.approximate(coefficients, self.theta)
        return QuadraticApproximation(coefficients, self.theta, loss, gradient, hessian, hessian)

    def approximate(
        self, coefficients: Array, theta: Array, trace_matrix: Symmetric | None = None
    ) -> QuadraticApproximation:
        stored, rho = self._stored.outer(coefficients), self.rho(theta)
        entries, is_new = trace_matrix and trace_matrix.selected_entries(self._stored), rho != self._first_rho

        def of_rows(rows: WorkingRows) -> tuple:
            blocks, whitening = rows.part.blocks(), rows.part.whitening(rho)
            whitened = whitening(errors := rows.errors(blocks, stored))
            return (
                whitened @ whitened / 2,
                rows.gradient(blocks, whitening, whitened),
                rows.gram(blocks, whitening) if is_new else None,
                entries and _in_theta(rows, blocks, errors, entries, theta),
            )

        loss, gradient, gram, in_theta = self._total(of_rows)
        hessian = self._stored.inner_gram(gram) if is_new else self.first_hessian
        gradient, sensitivity = (
            self._stored.inner_gradient(gradient),
            in_theta and self._sensitivity(*in_theta),
        )
        return QuadraticApproximation(
            coefficients, theta, float(loss), gradient, hessian, hessian, sensitivity
        )

    def sensitivity(self, point: QuadraticApproximation, trace_matrix: Symmetric) -> Sensitivity:
        stored, entries = self._stored.outer(point.coefficients), trace_matrix.selected_entries(self._stored)
        theta = point.theta

        def of_rows(rows: WorkingRows) -> tuple[Taylor, Taylor, Array]:
            return _in_theta(rows, blocks := rows.part.blocks(), rows.errors(blocks, stored), entries, theta)

        return self._sensitivity(*self._total(of_rows))

    def _sensitivity(self, trace: Taylor, loss: Taylor, mixed: Array) -> Sensitivity:
        mixed = self._stored.inner_gradient(mixed)
        return Sensitivity(np.zeros(len(mixed)), trace, loss, mixed[None])

    def saturated(self, theta: Array, log_scale: float) -> Taylor:
        jacobian, hessian = self.log_jacobian(theta), np.zeros((len(theta) + 1, len(theta) + 1))
        hessian[:-1, :-1] = jacobian.hessian
        value = jacobian.value - self.rows * (math.log(2 * math.pi) + log_scale) / 2
        return Taylor(value, np.append(jacobian.gradient, -self.rows / 2), hessian)

    def log_jacobian(self, theta: Array) -> Taylor:
        """That of the map from responses to whitened errors: ``Σ log √(w / (1 - r²))``."""
        stencil = CentralDifferences(theta)
        rhos = list(map(self.rho, [theta, *stencil.points]))

        def of_rows(rows: WorkingRows) -> tuple[float, Array]:
            logs = np.log(np.maximum(rows.roots[: len(rows.part.previous)], 1e-300))
            of_weights = (logs * rows.part.own.frame.values.get(COUNT, 1)).sum()
            return of_weights, np.array([rows.part.log_jacobian(one) for one in rhos])

        of_weights, logs = self._parts.total(of_rows)
        return stencil.taylor(logs[0], logs[1:])._replace(value=float(logs[0] + of_weights))

    def information(self, coefficients: Array, theta: Array, *, scoring: bool) -> Gram:
        if (rho := self.rho(theta)) == self._first_rho:
            return self.first.gram
        total = self._total(lambda rows: rows.gram(rows.part.blocks(), rows.part.whitening(rho)))
        return self.matrix.stored.inner_gram(total)

    def fitted(self, coefficients: Array) -> Partitions[tuple[WorkingRows, Array]]:
        """Each part with its extended ``X @ coefficients``."""
        if not (self._fitted and np.array_equal(self._fitted[0], coefficients)):
            stored = self._stored.outer(coefficients)
            self._fitted = coefficients, self._parts.map(lambda rows: rows.part.times(stored))
        return self._parts.join(self._fitted[1])

    def outcomes(self, coefficients: Array, theta: Array | None = None) -> Partitions[Outcome]:
        rho = self.rho(self.theta if theta is None else theta)

        def whitened(pair: tuple[WorkingRows, Array]) -> Outcome:
            rows, whitening = pair[0], pair[0].part.whitening(rho)
            observed = Observations(whitening(rows.targets), np.ones(len(whitening.own)))
            return Outcome(observed, whitening(rows.roots * pair[1])[None])

        return self.fitted(coefficients).map(whitened)

    def reduce_scores(
        self, coefficients: Array, theta: Array, function: Callable[[Scores], T], combine: Callable[[T, T], T]
    ) -> T:
        stored, rho = self._stored.outer(coefficients), self.rho(theta)

        def of_rows(rows: WorkingRows) -> T:
            blocks, whitening = rows.part.blocks(), rows.part.whitening(rho)
            block, gradient = (
                blocks.combined(whitening.after(rows.roots)),
                -whitening(rows.errors(blocks, stored)),
            )
            return function(
                Scores(rows.part.own.frame, block, gradient[None], np.ones((1, 1, len(gradient))))
            )

        return self._parts.reduce(of_rows, combine)


def _shortest_lag(part: LaggedPart) -> int:
    lags = part.own.frame.values[LAG]
    return int(lags.min(initial=SPAN, where=lags > 0))


def working_model(
    family: Family, response: Variable, part: LaggedPart, *, at_offset: bool = False
) -> WorkingRows:
    """That at the family's starting values, or at predictors that the frames hold as their offsets."""
    own, earlier = (family.observe(one.frame, response) for one in (part.own, part.earlier))
    observed = Observations(np.append(own.y, earlier.y), np.append(own.weights, earlier.weights))
    offset = 0.0 if part.own.frame.offset is None else part.extended(_offset)
    return WorkingRows.at(
        family,
        part,
        Outcome(observed, np.atleast_2d(offset) if at_offset else family.start(observed)),
        offset,
    )


def _offset(frame: Frame) -> Array:
    assert frame.offset is not None
    return frame.offset[0]


def _in_theta(
    rows: WorkingRows, blocks: LaggedBlock, errors: Array, matrix: DenseGram | BorderedEntries, theta: Array
) -> tuple[Taylor, Taylor, Array]:
    """``tr(M H)`` and l as functions of θ, and ``∂²l/∂θ∂β``.

    With ``h(x) = x'Mx``, ``h(x - r x₋) = r h(x - x₋) + (1 - r) (h(x) - r h(x₋))`` serves for every r.
    """
    previous, stencil = rows.part.previous, CentralDifferences(theta)
    ones = np.ones(len(previous))
    of_steps = blocks.combined(Whitening(ones, -ones, previous).after(rows.roots)).variances(matrix)[0, 0]
    alone = rows.roots**2 * np.append(blocks.own.variances(matrix), blocks.earlier.variances(matrix))
    sums, gradients = [], []
    for (point,) in [theta, *stencil.points]:
        r, whitening = rows.part.correlations(rho := math.tanh(point)), rows.part.whitening(rho)
        leverages = r * of_steps + (1 - r) * (alone[: len(r)] - r * alone[previous])
        whitened = whitening(errors)
        sums.append((whitening.own**2 @ leverages, whitened @ whitened / 2))
        gradients.append(whitening.transposed(whitened, len(errors)))
    trace, loss = (stencil.taylor(values[0], values[1:]) for values in np.array(sums).T)
    return trace, loss, blocks.transposed_times(-rows.roots * stencil.gradient(np.array(gradients[1:]))[0])
