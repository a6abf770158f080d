"""The search for the smoothing parameters and θ: a trust-region method, at about one pass for each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.search.control import StopReason
from gamlab.fitting.search.criteria import Evaluation, Solution
from gamlab.fitting.search.multistart import exchanged_starts, other_starts, softer_starts
from gamlab.fitting.search.newton import LEVEL_CURVATURE
from gamlab.fitting.search.stepping import Iterate, Leverages, Stepper


@dataclass(frozen=True, eq=False)
class Optimum:
    """The last iterate, the minimum of its local criterion, and the criterion after each step.

    `contradicted` labels the terms whose shapes the data clearly speak against. If it `is_pinned`, its
    criterion has the scoring Hessian.
    """

    iterate: Iterate
    best: Evaluation
    stop_reason: StopReason
    history: tuple[float, ...]
    contradicted: tuple[str, ...] = ()
    is_pinned: bool = False

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"


class Selection:
    """The search for one objective's optimum.

    `check` sees each minimum, and may raise. `redundant` lists groups of parameters that can stand in for
    each other.
    """

    def __init__(
        self, steps: Stepper, check: Callable[[Solution], None], redundant: Sequence[Array] = ()
    ) -> None:
        self.steps, self._check, self._redundant, control = steps, check, redundant, steps.control
        # The local criterion is second order in the leverages, whose mean is at most p / n.
        self._leverage = min(steps.penalties.size / steps.objective.rows, 1) * steps.weights_vary
        self._margin = control.likelihood_margin if steps.criterion.is_likelihood else control.gcv_margin

    def unconstrained(self) -> Selection:
        return Selection(replace(self.steps, constraints=None), self._check, self._redundant)

    def pinned(self) -> Selection:
        return Selection(replace(self.steps, is_pinned=True), self._check, self._redundant)

    def run(self, starts: Sequence[Array]) -> Optimum:
        """Search from each of these log smoothing parameters, and take the best."""
        optimum, *others = map(self._run, starts)
        for other in others:
            optimum = other if _beats(other, optimum, self._margin) else optimum
        if optimum.stop_reason == "singular Hessian" and self.steps.control.tries_scoring:
            scoring = self.pinned().run(starts)
            optimum = scoring if scoring.converged else optimum
        return self._checked_for_precision(optimum)

    def resumed(self, optimum: Optimum) -> Optimum:
        """Search on from the optimum of a problem that has since changed a little."""
        later = self._descend(self.steps.move(optimum.iterate, optimum.best) or optimum.iterate)
        self._check(later.best.solution)
        return self._checked_for_precision(replace(later, history=optimum.history + later.history))

    def _checked_for_precision(self, optimum: Optimum) -> Optimum:
        is_cut_short = self.steps.bounds.exceeds_precision(optimum.best.x, optimum.best.gradient)
        return replace(optimum, stop_reason="precision limit") if is_cut_short else optimum

    def polished(self, optimum: Optimum) -> Optimum:
        """The optimum after one more step with the exact Hessian, in the parameters where that matters."""
        steps, best, point = self.steps, optimum.best, optimum.iterate.point
        if not steps.penalties.count or point.on_boundary or not point.sensitivity:
            return optimum
        # What the Hessian lacks is about as large as what the derivative of the weights adds to the gradient.
        missing = np.abs(best.solution.jacobian @ point.sensitivity.through_weights) / 2
        curvature = np.abs(best.hessian.diagonal())
        wanted = (curvature > LEVEL_CURVATURE) & (missing > steps.control.hessian_error * curvature)
        if not (wanted := wanted | (self._leverage > steps.control.high_leverage)).any():
            return optimum
        last = steps.corrected(steps.move(optimum.iterate, best) or optimum.iterate, wanted)
        best = steps.propose(last, steps.control.safe_radius if optimum.converged else 0.0)
        # Next to nothing was left to gain. More is noise in the differences, as under separation.
        is_noise = abs(best.value - optimum.best.value) > steps.control.likelihood_margin
        return optimum if is_noise else replace(optimum, iterate=last, best=best)

    def _run(self, rho: Array) -> Optimum:
        steps = self.steps
        optimum = self._descend(steps.start(rho))
        if steps.weights_vary and steps.bounds.widen(optimum.best.x, optimum.iterate.point.hessian):
            optimum = self.resumed(optimum)
        self._check(optimum.best.solution)
        is_cut_short, margin = False, self._margin
        for _ in range(steps.control.max_restarts):
            for other in self._other_minima(optimum, margin):
                # However high the criterion is at that bound, its lowest minimum may lie beyond.
                is_cut_short |= steps.bounds.exceeds_precision(other.best.x, other.best.gradient)
                if _beats(other, optimum, margin):
                    optimum = replace(other, history=optimum.history + other.history)
                    # Only the first minimum is favoured, or the order of the others would decide among them.
                    margin = steps.control.likelihood_margin
                    break
            else:
                break
        reason = "precision limit" if is_cut_short else optimum.stop_reason
        return replace(optimum, stop_reason=reason, is_pinned=steps.is_pinned)

    def _descend(self, current: Iterate) -> Optimum:
        """Step to the nearest minimum. The numbers are those of "The search" in docs/methods.md."""
        steps, control = self.steps, self.steps.control
        radius, last_gain, cheap_steps, history = math.inf, None, control.cheap_steps, [current.at.value]
        is_sliding = False
        for iteration in range(control.max_iterations):
            cheap_steps *= not current.is_unsettled
            if is_slow := iteration >= cheap_steps and steps.weights_vary and not current.point.on_boundary:
                current = steps.corrected(current)

            # 1. Minimize the local criterion within the trust region.
            proposal = steps.propose(current, radius)
            fall, step = max(current.at.value - proposal.value, 0.0), np.abs(proposal.x - current.at.x)
            gain = fall + current.irls_gain

            # 2. Stop if that step will leave nothing to gain.
            if self._remaining(current, proposal, gain, last_gain) < control.tolerance:
                reason = "singular Hessian" if is_sliding else self._stop_reason(current, proposal, radius)
                return Optimum(current, proposal, reason, (*history, proposal.value))

            if self._has_stalled(current, history, gain):
                return Optimum(current, current.at, "converged", tuple(history))

            # 3. Approximate the loss again at the proposal.
            if is_slow:
                trial = steps.move(current, proposal)
            else:
                leverages: Leverages = "none" if gain > control.far_gain else "predicted"
                trial = steps.move(current, proposal, control.forcing * gain, leverages)

            # 4. Keep the move if the criterion fell. If not, refine the iterate, or else trust it less far.
            if trial and steps.is_no_worse(trial, current):
                is_sliding = self._slides(current, trial, gain)
                current, radius, last_gain = trial, 2 * radius, max(gain, control.tolerance)
                history.append(current.at.value)
                # Newton's steps towards an infinite θ have length one, and no Hessian would lengthen them.
                cheap_steps += step[steps.penalties.count :].max(initial=0) > 0.5
            elif current.is_refined:
                radius, last_gain = min(step.max(initial=0) / 4, control.safe_radius), None
            else:
                current, last_gain = steps.refined(current), None
            if not current.irls_converged and fall < control.tolerance:
                return Optimum(current, current.at, "pirls failure", tuple(history))
        is_near_pole = current.at.indefiniteness > control.indefiniteness
        reason = "singular Hessian" if is_near_pole else "iteration limit"
        return Optimum(current, current.at, reason, tuple(history))

    def _remaining(self, current: Iterate, proposal: Evaluation, gain: float, last: float | None) -> float:
        """What will be left to gain after the step to `proposal`, or infinity if that cannot be told."""
        steps, point = self.steps, current.point
        if steps.weights_vary and not (point.sensitivity or point.on_boundary):
            return math.inf  # the gradient lacks the derivative of the weights
        if current.is_unsettled and not current.is_refined:
            return math.inf
        # The local criterion is exact, unless the loss has lost three digits as a difference of its terms.
        is_precise = proposal.solution.loss > max(1e-3 * point.loss, point.nearly_perfect)
        if steps.objective.is_quadratic and is_precise:
            return min(gain, self._slope(proposal) ** 2)
        if last and steps.weights_vary and steps.criterion.is_likelihood:
            # Gains shrink at least by their last ratio, except for the share that the local criterion lacks.
            ratio = min(gain / last + self._leverage, 1)
            # Newton's method squares that ratio, if no row's weight moves much. A pass must show that.
            is_plain = self._leverage < steps.control.low_leverage and not steps.constraints
            if is_plain and gain * ratio**2 < steps.control.tolerance <= gain * ratio:
                change = steps.objective.weight_change(point.coefficients, proposal.solution.coefficients)
                return gain * (change**2 if change < steps.control.weight_error else ratio)
            return gain * ratio
        return gain

    def _has_stalled(self, current: Iterate, history: list[float], gain: float) -> bool:
        """Whether steps have long gained nothing and promise little, as at a sharp notch in the criterion."""
        control = self.steps.control
        recent = history[-control.stalled_steps :]
        is_level = len(recent) == control.stalled_steps and max(recent) - min(recent) < control.stalled_gain
        return is_level and gain < control.stalled_gain and current.irls_converged

    def _stop_reason(self, current: Iterate, proposal: Evaluation, radius: float) -> StopReason:
        if not current.irls_converged:
            return "pirls failure"
        control = self.steps.control
        if proposal.indefiniteness > control.indefiniteness / 2 and self._slope(proposal) >= control.stuck:
            return "singular Hessian"
        return "step failure" if radius <= control.stuck <= self._slope(proposal) else "converged"

    def _slides(self, current: Iterate, trial: Iterate, gain: float) -> bool:
        """Whether a step of next to no gain has lowered the determinant, other than by separation."""
        steps, before, after = self.steps, current.point, trial.point
        if gain > steps.control.likelihood_margin or current.at.value - trial.at.value <= steps.control.slide:
            return False
        is_convex = before.on_boundary or after.on_boundary or steps.objective.is_self_concordant
        has_poles = steps.criterion.is_likelihood and steps.weights_vary and not is_convex
        return has_poles and not steps.objective.is_diverging(before.coefficients, after.coefficients)

    def _slope(self, at: Evaluation) -> float:
        """The steepest descent that the bounds allow, relative to the curvature where that is large."""
        slopes = np.abs(at.gradient) / np.sqrt(np.maximum(np.abs(at.hessian.diagonal()), 1))
        return float(slopes[at.is_free(self.steps.bounds.lower, self.steps.bounds.upper)].max(initial=0))

    def _other_minima(self, optimum: Optimum, margin: float) -> Iterator[Optimum]:
        """The ends of descents that start where a lower minimum may be near."""
        if not optimum.converged or optimum.iterate.point.on_boundary:
            return
        for proposal in self._proposals(optimum, margin):
            self._check(proposal.solution)
            tolerance = self.steps.control.likelihood_margin
            if first := self.steps.move(optimum.iterate, proposal, tolerance, "predicted"):
                self._check((other := self._descend(first)).best.solution)
                yield other

    def _proposals(self, optimum: Optimum, margin: float) -> Iterator[Evaluation]:
        """The other minima of the local criterion that may be lower, and points beyond its reach."""
        steps, control, local, best = self.steps, self.steps.control, optimum.iterate.local, optimum.best
        # So far from its approximation, the local criterion may be off by a unit at high leverages.
        error = min(self._leverage / control.high_leverage, 1)
        exchanged = exchanged_starts(best, steps.bounds, self._redundant)
        for start in filter(None, map(local, chain(other_starts(local, best, steps.bounds), exchanged))):
            rise = (proposal := steps.propose(Iterate(local, start, True))).value - best.value
            if abs(rise) > control.likelihood_margin and rise < error - margin:
                yield proposal
        if steps.weights_vary:
            yield from filter(None, map(local, softer_starts(best.x, steps.bounds)))


def _beats(other: Optimum, optimum: Optimum, margin: float) -> bool:
    is_lower = other.best.value < optimum.best.value - margin
    return other.converged and (is_lower or not optimum.converged)
