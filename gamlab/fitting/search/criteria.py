"""REML, ML, GCV and UBRE, as functions of ``x = (ρ, θ)`` that need no pass over the rows.

Each is built on one quadratic approximation of the loss, and is exact if the loss is quadratic. Otherwise the
derivative of the weights makes its value and gradient exact there, so that both have the same optimum. All
are on the scale of a log likelihood, so that one tolerance serves them. docs/methods.md has the equations.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.search.constraints import Constraints, Projection
from gamlab.fitting.search.differences import Taylor
from gamlab.fitting.search.objective import QuadraticApproximation, Saturated
from gamlab.fitting.search.scales import best_log_scale
from gamlab.linalg import Covariance, Penalties, Penalty, Symmetric


@dataclass(frozen=True)
class Criterion:
    """What is minimized: the `method`, with mgcv's `gamma`, any known `scale`, and the count of rows."""

    method: str
    gamma: float
    scale: float | None
    rows: int

    def integrated(self, penalties: Penalties) -> int:
        """M₀, the count of unpenalized coefficients that it integrates out. ML holds them fixed."""
        return penalties.null_dimension if self.method == "REML" else 0

    @property
    def is_likelihood(self) -> bool:
        return self.method in ("REML", "ML")

    @property
    def name(self) -> str:
        return self.method if self.is_likelihood else "GCV" if self.scale is None else "UBRE"

    def score(self, value: float) -> float:
        """mgcv's score, from the value that was minimized."""
        if self.is_likelihood:
            return value
        mean = 2 * value / self.rows
        return math.exp(mean) if self.scale is None else self.scale * (mean - 1)


@dataclass(eq=False, slots=True)
class Solution:
    """The β that minimizes the approximate penalized loss at some x, a `step` from the approximation's own.

    `inverse` is ``V = (H + S)⁻¹``. `mixed` has a row ``λⱼSⱼβ`` for each ρⱼ and ``∂²l/∂θₖ∂β`` for each θₖ, so
    the rows of the `jacobian` ``dβ/dx`` are ``-V`` times those (Wood 2011, section 3.4). Where constraints
    bind, β is the minimum under them, and their `projection` restrains V.
    """

    penalty: Penalty
    inverse: Covariance
    log_determinant: float
    step: Array
    coefficients: Array
    loss: float
    mixed: Array
    jacobian: Array
    projection: Projection | None = None

    @property
    def force(self) -> Array | float:
        return self.projection.force if self.projection else 0.0

    def linear(self, vector: Array) -> Taylor:
        """``vector @ step`` as a function of x."""
        gradient, count = self.jacobian @ vector, len(self.penalty.parts)
        half = np.zeros((len(gradient), len(gradient)))
        half[:count] = (
            self.penalty.each_times(_response(self.inverse, self.projection, vector)) @ -self.jacobian.T
        )
        hessian = self.penalty.add_curvature(half + half.T, gradient[:count])
        return Taylor(float(vector @ self.step), gradient, hessian)


def _response(inverse: Covariance, projection: Projection | None, gradient: Array) -> Array:
    """How far the minimum falls back when this is added to the gradient."""
    return projection.restrained(inverse @ gradient, gradient) if projection else inverse @ gradient


@dataclass(eq=False, slots=True)
class Evaluation:
    """A criterion and its derivatives in `x`, with an unknown scale at its optimum.

    `trace_inverse` is the V in the criterion's trace or determinant. `scale_curvature` is the Hessian's row
    for the log scale, before that was profiled out. `roughness` is the part ``λⱼβ'Sⱼβ / 2φγ`` of the
    gradient. `indefiniteness` is the largest ``Σ d(d - 1)`` over the eigenvalues d of any ``V λⱼSⱼ``. It is
    positive only where H is indefinite, and infinite at the poles where ``H + S`` is singular.
    """

    x: Array
    value: float
    gradient: Array
    hessian: Array
    solution: Solution
    trace_inverse: Covariance
    scale: float
    scale_curvature: Array | None = None
    roughness: Array | None = None
    indefiniteness: float = 0.0

    def is_free(self, lower: Array, upper: Array) -> Array:
        """Mark the parameters that no bound keeps from going downhill."""
        return np.where(self.gradient > 0, self.x > lower, self.x < upper)


@dataclass(eq=False)
class LocalCriterion(ABC):
    """A criterion around one quadratic approximation.

    Any `constraints` enter through β alone. The trace or determinant stays that of all the coefficients, so
    the criterion does not jump where a constraint begins to bind.
    """

    criterion: Criterion
    penalties: Penalties
    point: QuadraticApproximation
    constraints: Constraints | None = field(default=None, kw_only=True)

    def __call__(self, x: Array) -> Evaluation | None:
        """Evaluate it, or return None where it does not exist."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # V can overflow under complete separation
                evaluation = self._evaluate(x)
        except np.linalg.LinAlgError:
            return None
        return (
            evaluation if evaluation and math.isfinite(evaluation.value + evaluation.hessian.sum()) else None
        )

    def trace_inverse(self, penalty: Penalty) -> tuple[Covariance, float]:
        """The V in the criterion's trace or determinant, and ``log|V⁻¹|``."""
        return penalty.added_to(self.point.information).inverse()

    @abstractmethod
    def trace_matrix(self, inverse: Covariance, penalty: Penalty) -> Symmetric:
        """The M for which a change dH moves that trace or log determinant by ``tr(M dH)``."""

    @abstractmethod
    def _evaluate(self, x: Array) -> Evaluation | None: ...

    def _solve(self, x: Array) -> Solution:
        point, count = self.point, self.penalties.count
        penalty = self.penalties.at(x[:count])
        inverse, log_determinant = penalty.added_to(point.hessian).inverse()
        loss, gradient = point.loss, point.gradient
        if in_theta := (len(x) > count and point.sensitivity):
            move = x[count:] - point.theta
            loss, gradient = in_theta.loss.at(move).value, gradient + move @ in_theta.mixed
        step = -(inverse @ (gradient + penalty.times(point.coefficients)))
        projection = (
            self.constraints.project(inverse, point.coefficients + step) if self.constraints else None
        )
        if projection:
            step += inverse @ projection.force
        coefficients = point.coefficients + step
        loss += float(step @ (gradient + 0.5 * (point.hessian @ step)))
        mixed = penalty.each_times(coefficients)
        if in_theta:
            mixed = np.vstack([mixed, in_theta.mixed])
        jacobian = -_response(inverse, projection, mixed.T).T
        return Solution(
            penalty, inverse, log_determinant, step, coefficients, loss, mixed, jacobian, projection
        )

    def _with_weights(self, trace: Taylor, solution: Solution) -> Taylor:
        """A trace or log determinant in ρ at fixed weights, plus its change as β moves them."""
        if not self.point.sensitivity:
            return trace
        value, gradient, hessian = solution.linear(self.point.sensitivity.through_weights)
        gradient[: self.penalties.count] += trace.gradient
        hessian[: self.penalties.count, : self.penalties.count] += trace.hessian
        return Taylor(value + trace.value, gradient, hessian)


class PredictionError(LocalCriterion):
    """UBRE as ``l / φ + γτ`` if the scale is known, or else GCV as ``(n / 2) log(2nl / (n - γτ)²)``."""

    def trace_matrix(self, inverse: Covariance, penalty: Penalty) -> Symmetric:
        return inverse.sandwich(penalty)

    def _evaluate(self, x: Array) -> Evaluation | None:
        point, rows, gamma, solution = self.point, self.criterion.rows, self.criterion.gamma, self._solve(x)
        penalty, jacobian = solution.penalty, solution.jacobian
        inverse = solution.inverse if point.information is point.hessian else self.trace_inverse(penalty)[0]
        edf = self._with_weights(self._edf(penalty, inverse), solution)
        _, gradient, hessian = solution.linear(-penalty.times(solution.coefficients))  # ∂l/∂β = -Sβ
        hessian += jacobian @ (point.hessian @ jacobian.T)
        if scale := self.criterion.scale:
            value = solution.loss / scale + gamma * edf.value
            gradient, hessian = gradient / scale + gamma * edf.gradient, hessian / scale + gamma * edf.hessian
            return Evaluation(x, value, gradient, hessian, solution, inverse, scale)
        loss, df = max(solution.loss, point.floor), rows - gamma * edf.value
        if df <= 0:
            return None
        fit, cost = gradient / loss, gamma * edf.gradient / df
        hessian = (hessian / loss - np.outer(fit, fit)) / 2 + gamma * edf.hessian / df + np.outer(cost, cost)
        value = rows / 2 * math.log(2 * rows * loss / df**2)
        return Evaluation(x, value, rows * (fit / 2 + cost), rows * hessian, solution, inverse, 2 * loss / df)

    def _edf(self, penalty: Penalty, inverse: Covariance) -> Taylor:
        """``τ = p - tr(V S)``."""
        (first, second), (first_by_s, second_by_s) = penalty.traces(inverse), penalty.sandwich_traces(inverse)
        edf = float((self.penalties.freedom - inverse.matrix.diagonal(penalty)).sum())
        gradient = first_by_s - first
        return Taylor(edf, gradient, penalty.add_curvature(2 * (second - second_by_s), gradient))


@dataclass(eq=False)
class MarginalLikelihood(LocalCriterion):
    """REML or ML: ``[(l + β'Sβ / 2) / φ - lₛ] / γ + [log|H + S| - log|S|₊ - M₀ log(2πφ / γ)] / 2``."""

    saturated: Saturated

    def __post_init__(self) -> None:
        self._integrated = self.criterion.integrated(self.penalties)

    def trace_matrix(self, inverse: Covariance, penalty: Penalty) -> Symmetric:
        return inverse.matrix

    def trace_inverse(self, penalty: Penalty) -> tuple[Covariance, float]:
        if self.criterion.method == "REML":
            return super().trace_inverse(penalty)
        return penalty.range_inverse(self.point.hessian)

    def _evaluate(self, x: Array) -> Evaluation | None:
        count, gamma, known = self.penalties.count, self.criterion.gamma, self.criterion.scale
        solution, move = self._solve(x), x[count:] - self.point.theta
        inverse, log_determinant = solution.inverse, solution.log_determinant
        if self.criterion.method == "ML":
            inverse, log_determinant = self.trace_inverse(solution.penalty)
        loss = self._penalized_loss(solution, move)
        traces, squares = solution.penalty.traces(inverse)
        determinants = self._determinants(solution, traces, squares, log_determinant, move)
        integrated = gamma * self._integrated
        log_scale = math.log(known) if known else best_log_scale(self.saturated, move, loss.value, integrated)
        scale = math.exp(log_scale)
        saturated = self.saturated.likelihood.at(np.array([*move, log_scale - self.saturated.log_scale]))

        value = (loss.value / scale - saturated.value) / gamma
        value += 0.5 * (determinants.value - self._integrated * (math.log(2 * math.pi / gamma) + log_scale))
        loss_gradient = loss.gradient / (scale * gamma)
        gradient = 0.5 * determinants.gradient + loss_gradient
        hessian = 0.5 * determinants.hessian + loss.hessian / (scale * gamma)
        if len(move):
            gradient[count:] -= saturated.gradient[:-1] / gamma
            hessian[count:, count:] -= saturated.hessian[:-1, :-1] / gamma
        roughness = np.where(self.penalties.is_correlated, 0, loss_gradient[:count])
        excess = (squares.diagonal() - traces).max(initial=0, where=~self.penalties.is_correlated)
        row = None
        if not known:
            # Profiling out the scale leaves the Schur complement of its row.
            row = np.concatenate([-loss_gradient, [loss.value / (scale * gamma)]])
            row[count:] -= saturated.hessian[-1] / gamma
            hessian -= row[:-1, None] * (row[:-1] / row[-1])
        return Evaluation(x, value, gradient, hessian, solution, inverse, scale, row, roughness, excess)

    def _penalized_loss(self, solution: Solution, move: Array) -> Taylor:
        """``l + β'Sβ / 2``. As β minimizes it, its gradient is that at fixed β."""
        count, coefficients, point = self.penalties.count, solution.coefficients, self.point
        loss = solution.loss + 0.5 * float(coefficients @ solution.penalty.times(coefficients))
        gradient = 0.5 * (solution.mixed @ coefficients)
        hessian = solution.penalty.add_curvature(solution.mixed @ solution.jacobian.T, gradient[:count])
        if len(move) and (in_theta := point.sensitivity):
            gradient[count:] = in_theta.loss.at(move).gradient + in_theta.mixed @ solution.step
            hessian[count:, count:] += in_theta.loss.hessian
        if self.criterion.scale or loss > point.floor:
            return Taylor(loss, gradient, hessian)
        return Taylor(point.floor, np.zeros_like(gradient), np.zeros_like(hessian))

    def _determinants(
        self, solution: Solution, traces: Array, squares: Array, posterior: float, move: Array
    ) -> Taylor:
        """``log|H + S| - log|S|₊``, given the first of them and the penalty's traces."""
        prior, prior_gradient, prior_hessian = solution.penalty.log_determinant()
        hessian = solution.penalty.add_curvature(-squares - prior_hessian, traces)
        total = self._with_weights(Taylor(posterior - prior, traces - prior_gradient, hessian), solution)
        if not (len(move) and self.point.sensitivity):
            return total
        # -tr(V H' V H') would cost a cross-product. It is -tr(V H')² / tr(V H) if θ scales all weights alike.
        trace, slope, curvature = self.point.sensitivity.trace
        in_theta = Taylor(total.value, slope, curvature - np.outer(slope, slope) / max(trace, 1)).at(move)
        total.gradient[-len(move) :] += in_theta.gradient
        total.hessian[-len(move) :, -len(move) :] += in_theta.hessian
        return total._replace(value=in_theta.value)
