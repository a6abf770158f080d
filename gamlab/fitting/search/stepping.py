"""The moves of the search: minimize the local criterion, then approximate the loss again at that minimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.search.bounds import Bounds
from gamlab.fitting.search.constraints import Constraints
from gamlab.fitting.search.control import Control
from gamlab.fitting.search.criteria import (
    Criterion,
    Evaluation,
    LocalCriterion,
    MarginalLikelihood,
    PredictionError,
)
from gamlab.fitting.search.differences import Taylor
from gamlab.fitting.search.loss_rescaling import RescaledLikelihood
from gamlab.fitting.search.newton import LEVEL_CURVATURE, LONGEST_STEP, minimize
from gamlab.fitting.search.objective import Objective, QuadraticApproximation, Saturated
from gamlab.fitting.search.pirls import pirls, valid_point
from gamlab.fitting.search.scales import at_best_scale
from gamlab.linalg import Penalties

#: Forward differences err by about their step. That in θ is shorter, as its third derivatives are larger.
_RHO_STEP, _THETA_STEP = 1e-2, 1e-3
#: Beyond so many rows for each coefficient, the first penalty is softer, by up to this factor.
_AMPLE_ROWS, _SOFTEST = 50, 1000
#: The squared drift of the determinant is at most about the gain of IRLS, unless some weights are vanishing.
_UNSETTLED, _LEAST_DRIFT = 1e3, 1e-5
#: Each step takes a factor of e off a vanishing weight, so these take it from IRLS's tolerance to rounding.
_SETTLING_STEPS, _DRIFT_GROWTH = 15, 1.05
#: The leverages in the derivative of the weights: the iterate's own, which take a second pass; those that the
#: last local criterion predicts; or none, which leaves the derivative out unless θ needs it.
Leverages = Literal["own", "predicted", "none"]


@dataclass(frozen=True, eq=False)
class Iterate:
    """A local criterion, evaluated at the x for which its approximation was made.

    A refined one has its own leverages and IRLS at its tightest. `correction` is what its Hessian lacks.
    """

    local: LocalCriterion
    at: Evaluation
    irls_converged: bool
    is_refined: bool = False
    correction: Array | None = None

    @property
    def point(self) -> QuadraticApproximation:
        return self.local.point

    @property
    def irls_gain(self) -> float:
        """What one more IRLS step would gain in log likelihood."""
        solution = self.at.solution
        return self.point.gain(solution.penalty, solution.step, solution.force) / self.at.scale

    @property
    def drift(self) -> float:
        """How far one more IRLS step would move half the trace or log determinant, through the weights."""
        sensitivity = self.point.sensitivity
        return abs(float(sensitivity.through_weights @ self.at.solution.step)) / 2 if sensitivity else 0.0

    @property
    def is_unsettled(self) -> bool:
        """Whether the drift is far beyond the gain, as when a row's weight vanishes but not its leverage."""
        return (drift := self.drift) > _LEAST_DRIFT and drift**2 > _UNSETTLED * self.irls_gain

    def with_correction(self, at: Evaluation) -> Evaluation:
        if self.correction is None:
            return at
        added = Taylor(at.value, np.zeros(len(at.x)), self.correction).at(at.x - self.at.x)
        gradient, hessian = at.gradient + added.gradient, at.hessian + added.hessian
        return replace(at, value=added.value, gradient=gradient, hessian=hessian)


@dataclass(eq=False)
class Stepper:
    """Makes and compares iterates. It reuses the last `saturated` likelihood while that stays exact.

    If it `is_pinned`, each criterion has the scoring Hessian.
    """

    objective: Objective
    penalties: Penalties
    criterion: Criterion
    bounds: Bounds
    control: Control
    saturated: Saturated | None = None
    constraints: Constraints | None = None
    is_pinned: bool = False

    @property
    def weights_vary(self) -> bool:
        """Whether the weights move with x, so that a local criterion is not the whole one."""
        return not self.objective.is_quadratic and len(self.bounds.lower) > 0

    def start(self, rho: Array) -> Iterate:
        """A rough iterate at these log smoothing parameters, or at larger ones if there is none."""
        objective, upper = self.objective, self.bounds.upper[: len(rho)]
        penalty = self.penalties.at(self._softened(rho))
        point, converged, tolerance = objective.start(penalty), True, math.inf if self.weights_vary else 0
        if not objective.is_quadratic:
            point, converged = pirls(objective, penalty, point, tolerance, self.control, self.constraints)
        if first := self.iterate(point, rho, converged, None, "none"):
            return first
        if (rho < upper).any():
            return self.start(np.minimum(rho + LONGEST_STEP, upper))
        raise GamlabError(
            f"The {self.criterion.name} score does not exist for this model and {objective.rows} rows: the "
            "data leave no residual degrees of freedom, or no curvature. Drop terms, or add rows."
        )

    def _softened(self, rho: Array) -> Array:
        """Those of the first coefficients.

        The usual start grows with the rows, and the optimum hardly does. With many rows, a softer penalty
        thus gives nearly the final weights, which saves a pass or two.
        """
        surplus = self.objective.rows / (_AMPLE_ROWS * self.penalties.size)
        if surplus <= 1 or not self.objective.is_self_concordant:
            return rho
        return np.minimum(rho, self.bounds.clip(self.bounds.middle - math.log(min(surplus**2, _SOFTEST))))

    def at_fixed_theta(self) -> Array:
        """The coefficients of a model without smoothing parameters, at the starting θ."""
        penalty = self.penalties.at(np.empty(0))
        return pirls(self.objective, penalty, self.objective.start(penalty), 0, self.control)[0].coefficients

    def propose(self, current: Iterate, radius: float = math.inf) -> Evaluation:
        """The minimum of the local criterion, with any correction, within `radius` in each parameter."""
        control, count, x = self.control, self.penalties.count, current.at.x
        radii = np.full(len(x), radius, float)
        radii[count:] = min(radius, control.theta_radius)
        if current.correction is not None:
            np.minimum(radii, control.correction_radius, out=radii, where=current.correction.any(axis=0))
        box = np.maximum(self.bounds.lower, x - radii), np.minimum(self.bounds.upper, x + radii)
        limit = max(control.indefiniteness, current.at.indefiniteness)

        def criterion(x: Array) -> Evaluation | None:
            at = current.local(x)
            return current.with_correction(at) if at and at.indefiniteness <= limit else None

        return minimize(criterion, current.with_correction(current.at), box, count, control.tolerance)

    def move(
        self, current: Iterate, to: Evaluation, tolerance: float = 0, leverages: Leverages = "own"
    ) -> Iterate | None:
        """The iterate at `to`, by IRLS from the coefficients that it predicts. By default it is refined."""
        objective, penalty, predicted = self.objective, to.solution.penalty, to.solution.coefficients
        rho, theta, matrix = to.x[: self.penalties.count], to.x[self.penalties.count :], None
        has_derivative = self.weights_vary and (leverages != "none" or len(theta) > 0)
        if has_derivative and leverages != "own" and not current.point.on_boundary:
            matrix = current.local.trace_matrix(to.trace_inverse, penalty)
        point = objective.approximate(predicted, theta, matrix)
        if point and point.loss - to.solution.loss > objective.rows * to.scale:
            # The prediction is off by a unit for each row, so the old coefficients may be the better start.
            starts = filter(None, [point, objective.approximate(current.point.coefficients, theta)])
            point = min(starts, key=lambda start: start.penalized_loss(penalty))
        if not (point := point or valid_point(objective, predicted, current.point.coefficients, theta)):
            return None
        point, converged = pirls(objective, penalty, point, tolerance, self.control, self.constraints)
        moved = self.iterate(point, rho, converged, to.scale, leverages if has_derivative else "none")
        return self._settled(moved) if moved and converged and leverages == "own" else moved

    def _settled(self, first: Iterate) -> Iterate:
        """After further IRLS steps, if those end the drift of the determinant. Under separation none do."""
        current, rho = first, first.at.x[: self.penalties.count]
        for _ in range(_SETTLING_STEPS):
            if not current.is_unsettled:
                break
            point = self.objective.approximate(current.at.solution.coefficients, first.point.theta)
            if not (point and (later := self.iterate(point, rho, True, first.at.scale, "own"))):
                break
            if later.drift > _DRIFT_GROWTH * current.drift:  # it only falls, until rounding takes over
                break
            current = later
        return current if current.drift < self.control.likelihood_margin else first

    def refined(self, current: Iterate) -> Iterate:
        refined = current if current.is_refined else self.move(current, current.at)
        return replace(refined or current, is_refined=True)

    def corrected(self, current: Iterate, wanted: Array | bool = True) -> Iterate:
        """The refined iterate with its correction, by differences of gradients in the `wanted` parameters."""
        current = self.refined(current)
        if current.correction is not None or not current.irls_converged:
            return current
        x, hessian = current.at.x, current.at.hessian
        missing, is_live = np.zeros_like(hessian), np.abs(hessian.diagonal()) > LEVEL_CURVATURE
        for j in np.flatnonzero(is_moved := is_live & wanted):
            step = _RHO_STEP if j < self.penalties.count else _THETA_STEP
            local = current.local(x + step * (np.arange(len(x)) == j))
            if local and (exact := self.move(current, local, self.control.tolerance / 10)):
                missing[is_live, j] = (exact.at.gradient - local.gradient)[is_live] / step
        return replace(current, correction=(missing + missing.T) / (1 + np.outer(is_moved, is_moved)))

    def is_no_worse(self, trial: Iterate, current: Iterate) -> bool:
        """Whether the criterion fell from `current` to `trial`, as far as their errors can tell."""
        # Short of IRLS's minimum, the value counts a gain that is only predicted.
        if not trial.irls_converged and (current.irls_converged or trial.irls_gain > current.irls_gain):
            return False
        if trial.point.on_boundary or current.point.on_boundary:
            return True  # the determinant has no limit at the boundary, so values cannot be compared
        error = current.irls_gain + current.point.rounding_error(current.point.loss) / current.at.scale
        return trial.at.value <= current.at.value + error + self.control.tolerance / 10

    def iterate(
        self,
        point: QuadraticApproximation,
        rho: Array,
        converged: bool,
        scale: float | None,
        leverages: Leverages,
    ) -> Iterate | None:
        """The criterion around `point`, given a guess at the scale. None if it does not exist there."""
        criterion, penalties, has_theta = self.criterion, self.penalties, len(point.theta) > 0
        if self.is_pinned and not point.on_boundary:
            point = point.pinned(self.objective.scoring_hessian(point))
        local: LocalCriterion
        if criterion.is_likelihood:
            kind = RescaledLikelihood if has_theta and criterion.scale is None else MarginalLikelihood
            saturated = self._saturated(point, rho, criterion.scale or scale)
            local = kind(criterion, penalties, point, saturated, constraints=self.constraints)
        else:
            local = PredictionError(criterion, penalties, point, constraints=self.constraints)
        if point.sensitivity is None and (has_theta or leverages != "none" and not point.on_boundary):
            try:
                matrix = local.trace_matrix(local.trace_inverse(penalty := penalties.at(rho))[0], penalty)
            except np.linalg.LinAlgError:
                return None
            local.point = replace(point, sensitivity=self.objective.sensitivity(point, matrix))
        at = local(np.concatenate([rho, point.theta]))
        return Iterate(local, at, converged, leverages == "own") if at else None

    def _saturated(self, point: QuadraticApproximation, rho: Array, scale: float | None) -> Saturated:
        """lₛ around a scale near the best. One that the last step predicted is, and a rough one is not."""
        objective, known, last = self.objective, self.criterion.scale, self.saturated
        # Without θ, it is constant at a known scale, and often linear in the log scale.
        if last and not len(point.theta) and (known or not last.likelihood.hessian.any()):
            return last

        def at(log_scale: float) -> Saturated:
            return Saturated(log_scale, objective.saturated(point.theta, log_scale))

        penalty = self.penalties.at(rho)
        is_multimodal = not known and objective.is_multimodal_in_scale(point.theta)
        starts = [at(math.log(scale))] if scale else []
        if is_multimodal or not scale:
            starts.append(at(math.log(objective.rough_scale(point, penalty))))
        if is_multimodal and last:
            starts.append(at(last.log_scale))
        self.saturated = starts[0]
        if is_multimodal or (not scale and self.saturated.likelihood.hessian[-1, -1]):
            integrated = self.criterion.gamma * self.criterion.integrated(self.penalties)
            loss = point.penalized_loss(penalty)
            self.saturated = at_best_scale(at, starts, loss, integrated, self.control.tolerance)
        return self.saturated
