"""Choosing the smoothing parameters, and the family's own, at about one pass over the rows for each step.

Each step minimizes the criterion around the current expansion, expands again at that minimum, and keeps the
move only if the criterion really fell.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.criteria import (
    Criterion,
    Evaluation,
    LocalCriterion,
    MarginalLikelihood,
    PredictionError,
    Saturated,
)
from gamlab.fitting.newton import minimize
from gamlab.fitting.penalties import Penalties
from gamlab.fitting.pirls import first_point, penalized_loss, pirls, real_gain, rough_scale, valid_point
from gamlab.fitting.problem import Expansion, Problem
from gamlab.fitting.rivals import rival_starts
from gamlab.linalg import Bordered

MAX_ITERATIONS = 100
#: The search ends with a step that gains, or that will leave, less log likelihood than this.
TOLERANCE = 1e-6
#: While steps gain more than this, the drift of the weights is not worth computing.
FAR = 500.0
#: An expansion is of use once another IRLS step would gain less than this for each row.
ROUGH = 0.01
MAX_RIVALS = 10
#: Another minimum must be lower by this much to be taken.
WORTHWHILE = 0.01
#: The expansion in a family's own parameters is trusted this far.
FAMILY_RADIUS = 1.5
#: After this many steps, the curvature that the local criterion lacks is worth its passes.
PATIENCE = 6
_DIFFERENCE_STEP = 0.01
#: Below this curvature a smoothing parameter has stopped mattering.
LEVEL_CURVATURE = 1e-3


@dataclass(frozen=True, eq=False)
class State:
    """The criterion around an expansion, evaluated at the parameters for which the expansion was made."""

    local: LocalCriterion
    here: Evaluation
    is_settled: bool

    @property
    def point(self) -> Expansion:
        return self.local.point

    @property
    def shortfall(self) -> float:
        """What one more IRLS step would gain in log likelihood."""
        solution = self.here.solution
        gradient = self.point.gradient + solution.penalty.times(self.point.coefficients)
        return real_gain(gradient, solution.step, self.local.floor) / self.here.scale


@dataclass(frozen=True, eq=False)
class Optimum:
    """The last expansion, the minimum of the criterion around it, and the criterion after each step."""

    state: State
    best: Evaluation
    converged: bool
    history: tuple[float, ...]


class Selection:
    """The search for one problem's optimum."""

    def __init__(self, problem: Problem, penalties: Penalties, criterion: Criterion, gram: Bordered) -> None:
        self.problem, self.penalties, self.criterion, self._gram = problem, penalties, criterion, gram
        family = problem.family
        lower, middle, upper = penalties.search_range(gram)
        self.lower = np.concatenate([lower, family.free_bounds[0]])
        self.upper = np.concatenate([upper, family.free_bounds[1]])
        self._middle = middle
        self._drifts = not family.is_least_squares and len(self.lower) > 0
        # Roughly the share of the criterion's curvature that the local one lacks.
        self._bend = min(penalties.head / problem.size, 1) * self._drifts
        self._saturated: Saturated | None = None

    def run(self, rho: Array | None = None) -> Optimum:
        """Search from these log smoothing parameters, or from middling ones."""
        count = self.penalties.count
        rho = self._middle if rho is None else np.clip(rho, self.lower[:count], self.upper[:count])
        optimum = self._descend(self._start(rho))
        for _ in range(MAX_RIVALS):
            if not optimum.converged or not (rival := self._better_rival(optimum)):
                break
            optimum = replace(rival, history=optimum.history + rival.history)
        return optimum

    def resumed(self, optimum: Optimum) -> Optimum:
        """Search on from the optimum of a problem that has since changed a little."""
        return self._descend(self.refreshed(optimum.best, optimum.state))

    def _better_rival(self, optimum: Optimum) -> Optimum | None:
        """A lower minimum in another valley, if the local criterion shows one."""
        local, best = optimum.state.local, optimum.best
        for start in (
            () if optimum.state.point.on_boundary else rival_starts(local, best, self.lower, self.upper)
        ):
            if not (there := local(start)):
                continue
            goal = self._goal(State(local, there, True), math.inf, None)
            rise = goal.value - best.value
            # Far from its expansion, the local criterion of a model with changing weights is a little off.
            if abs(rise) > WORTHWHILE and rise < min(20 * self._bend, 1) - WORTHWHILE:
                state = self._state_at(goal, optimum.state, 0.01)
                rival = state and self._descend(state)
                if rival and rival.converged and rival.best.value < best.value - WORTHWHILE:
                    return rival
        return None

    def _descend(self, state: State) -> Optimum:
        radius, history, last = math.inf, [state.here.value], None
        for iteration in range(MAX_ITERATIONS):
            is_slow = iteration >= PATIENCE and self._drifts and not state.point.on_boundary
            if is_slow:
                state = self.refreshed(state.here, state)
            goal = self._goal(state, radius, self.missing_curvature(state) if is_slow else None)
            gain = max(state.here.value - goal.value, 0.0)
            progress = gain + state.shortfall
            is_exact = state.point.sensitivity is not None or state.point.on_boundary or not self._drifts
            if is_exact and min(progress, self._leftover(state, goal, last)) < TOLERANCE:
                is_level = radius > 0.01 or self._slope(goal) < 0.01
                return Optimum(state, goal, state.is_settled and is_level, (*history, goal.value))
            trial = self._state_at(goal, state, 0.1 * progress, drifts=progress < FAR)
            if trial and self._is_better(trial, state):
                state, radius, last = trial, 2 * radius, (gain, max(progress, TOLERANCE))
                history.append(state.here.value)
            else:
                # The comparison, or the direction, may have been spoiled by a rough expansion.
                if is_exact and state.shortfall < TOLERANCE:
                    radius = min(np.abs(goal.x - state.here.x).max(initial=0), 4) / 4
                state, last = self.refreshed(state.here, state), None
            if not state.is_settled and gain < TOLERANCE:
                break
        return Optimum(state, state.here, False, tuple(history))

    def _leftover(self, state: State, goal: Evaluation, last: tuple[float, float] | None) -> float:
        """What the step to `goal` will leave to gain, given the gain and the progress of the `last` one."""
        if self.problem.family.is_least_squares:
            # The expansion is exact, unless the loss is a small difference of its terms.
            is_precise = goal.solution.loss > max(1e-3 * state.point.loss, 1e10 * state.local.floor)
            return self._slope(goal) ** 2 if is_precise else math.inf
        if last is None or not self._drifts or not self.criterion.is_likelihood:
            return math.inf
        # IRLS converges quadratically, and the parameters' own gain shrinks by a steady ratio.
        gain = max(state.here.value - goal.value, 0.0)
        progress = gain + state.shortfall
        return progress * ((progress / last[1]) ** 2 + self._bend) + gain * gain / max(last[0], gain, 1e-300)

    def at_fixed_family(self) -> Expansion:
        """The fit of a model without smoothing parameters, holding the family's own where they are."""
        penalty = self.penalties.at(np.empty(0))
        return pirls(self.problem, penalty, first_point(self.problem, penalty, self._gram), 0)[0]

    def refreshed(self, at: Evaluation, state: State) -> State:
        """The state at `at` with IRLS converged and the drift computed from its own weights."""
        return self._state_at(at, state, 0, fresh=True) or state

    def polished(self, optimum: Optimum) -> Optimum:
        """The optimum after one more step, with the criterion's exact Hessian."""
        state = self.refreshed(optimum.best, optimum.state)
        best = self._goal(state, 1.0 if optimum.converged else 0.0, self.missing_curvature(state))
        return replace(optimum, state=state, best=best)

    def missing_curvature(self, state: State) -> Array:
        """What the local criterion's Hessian lacks, by differences of exact gradients at a fresh state."""
        here = state.here
        missing = np.zeros_like(here.hessian)
        live = np.flatnonzero(np.abs(here.hessian.diagonal()) > LEVEL_CURVATURE)
        for j in live:
            step = _DIFFERENCE_STEP if j < self.penalties.count else _DIFFERENCE_STEP / 10
            local = state.local(here.x + step * (np.arange(len(here.x)) == j))
            exact = local and self._state_at(local, state, 1e-7, fresh=True)
            if local and exact:
                missing[live, j] = (exact.here.gradient - local.gradient)[live] / step
        return (missing + missing.T) / 2

    def _start(self, rho: Array) -> State:
        penalty = self.penalties.at(rho)
        point = first_point(self.problem, penalty, self._gram)
        x = np.concatenate([rho, point.family.free_params])
        settled = point.family.is_least_squares
        if not settled:
            point, settled = pirls(self.problem, penalty, point, ROUGH * self.problem.size if len(x) else 0)
        state = self._state(point, x, settled, None, needs_drift=len(x) > len(rho))
        if state is None and len(rho) and (rho < self.upper[: len(rho)]).any():
            return self._start(np.minimum(rho + 4, self.upper[: len(rho)]))
        if state is None:
            raise GamlabError(
                f"The {self.criterion.name} score does not exist for this model and {self.problem.size} "
                "rows: the data leave no residual degrees of freedom, or no curvature. "
                "Drop terms, or add rows."
            )
        return state

    def _goal(self, state: State, radius: float, missing: Array | None) -> Evaluation:
        x, count = state.here.x, self.penalties.count
        reach = np.full(len(x), radius)
        reach[count:] = min(radius, FAMILY_RADIUS)
        lower, upper = np.maximum(self.lower, x - reach), np.minimum(self.upper, x + reach)
        if missing is None:
            return minimize(state.local, state.here, lower, upper, count)

        def with_curvature(at: Array) -> Evaluation | None:
            local, slope = state.local(at), missing @ (at - x)
            return local and replace(
                local,
                value=local.value + 0.5 * float(slope @ (at - x)),
                gradient=local.gradient + slope,
                hessian=local.hessian + missing,
            )

        near = missing.any(axis=0)
        lower, upper = (
            np.where(near, np.maximum(lower, x - 2), lower),
            np.where(near, np.minimum(upper, x + 2), upper),
        )
        return minimize(
            with_curvature, replace(state.here, hessian=state.here.hessian + missing), lower, upper, count
        )

    def _state_at(
        self, goal: Evaluation, state: State, tolerance: float, *, fresh: bool = False, drifts: bool = True
    ) -> State | None:
        """Expand at the coefficients that `goal` predicts. Unless `fresh`, its inverse gives the drift."""
        problem, solution = self.problem, goal.solution
        family = state.point.family.with_free_params(goal.x[self.penalties.count :])
        drifts = self._drifts and (drifts or len(family.free_params) > 0)
        is_lagged = drifts and not fresh and not state.point.on_boundary
        spread = state.local.spread(goal.traced, solution.penalty) if is_lagged else None
        point = problem.expand(solution.coefficients, family, spread)
        if point is None:
            point = valid_point(problem, family, solution.coefficients, state.point.coefficients)
        elif point.loss - solution.loss > problem.size * goal.scale:
            # The prediction went wild, and the old coefficients may be the better start.
            points = filter(None, [point, problem.expand(state.point.coefficients, family)])
            point = min(points, key=lambda one: penalized_loss(one, solution.penalty))
        if point is None:
            return None
        point, settled = pirls(problem, solution.penalty, point, min(tolerance, ROUGH * problem.size))
        return self._state(point, goal.x, settled, goal.scale, needs_drift=drifts)

    def _state(
        self, point: Expansion, x: Array, settled: bool, scale: float | None, *, needs_drift: bool
    ) -> State | None:
        count, is_free = self.penalties.count, len(x) > self.penalties.count
        local: LocalCriterion
        if self.criterion.is_likelihood:
            local = MarginalLikelihood(
                self.criterion, self.penalties, point, self._saturated_at(point, x, scale)
            )
        else:
            local = PredictionError(self.criterion, self.penalties, point)
        if needs_drift and point.sensitivity is None and (is_free or not point.on_boundary):
            if (spread := local.spread_at(x[:count])) is None:
                return None
            local.point = self.problem.with_sensitivity(point, spread)
        here = local(x)
        return State(local, here, settled) if here else None

    def _saturated_at(self, point: Expansion, x: Array, scale: float | None) -> Saturated:
        known, last = self.criterion.scale, self._saturated
        # Without family parameters, it is constant at a known scale, and often linear in the log scale.
        if last and len(last.gradient) == 1 and (known or not last.hessian.any()):
            return last
        penalty = self.penalties.at(x[: self.penalties.count])
        scale = known or scale or rough_scale(point, penalty, self.problem.size)
        self._saturated = Saturated(math.log(scale), *self.problem.saturated(point.family, scale))
        return self._saturated

    def _is_better(self, trial: State, state: State) -> bool:
        if state.is_settled and not trial.is_settled:
            return False
        if trial.point.on_boundary or state.point.on_boundary:
            return True  # the determinant has no limit at the boundary, so values cannot be compared
        rounding = 1e-11 * abs(state.point.loss) / state.here.scale + 1e-13 * abs(state.here.value)
        rounding += 1e-2 * math.sqrt(abs(state.point.loss) * state.local.floor) / state.here.scale
        return trial.here.value <= state.here.value + state.shortfall + rounding + TOLERANCE / 10

    def _slope(self, at: Evaluation) -> float:
        """The steepest descent that the bounds allow, relative to the curvature where that is large."""
        is_blocked = np.where(at.gradient > 0, at.x <= self.lower, at.x >= self.upper)
        slopes = np.abs(at.gradient) / np.sqrt(np.maximum(np.abs(at.hessian.diagonal()), 1))
        return float(slopes[~is_blocked].max(initial=0))
