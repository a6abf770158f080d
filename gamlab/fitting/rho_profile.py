"""The criterion as a function of the AR(1) coefficient ρ alone, with the best smoothing parameters at each.

A wiggly trend with weak correlation and a stiff one with strong correlation can explain the same rows, so it
often has two minima. It therefore both checks the search, and gives the interval.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.objectives.serial_rows import SerialRows
from gamlab.fitting.search.bounds import Bounds
from gamlab.fitting.search.criteria import Evaluation
from gamlab.fitting.search.selection import Selection
from gamlab.fitting.search.stepping import Stepper

#: It is followed until it has risen by this much, as a normal one does in five standard errors.
_HIGHEST = 12.5
#: Steps start at so many standard errors, and grow by as much, up to a share of θ or of one.
_GROWTH, _LONGEST = 1.5, 0.25
#: The normal score of a 95% limit, how near to it a point should lie, and the most tries at that.
_USUAL_SCORE, _CLOSE, _MOST_REFINEMENTS = 1.96, 0.02, 4


class ProfilePoint(NamedTuple):
    """The least `value` at ``θ = atanh ρ``, and its log smoothing parameters."""

    value: float
    theta: float
    log_sp: Array


def rho_profile(steps: Stepper, best: Evaluation) -> list[ProfilePoint]:
    """Points on both sides of a minimum in all the parameters, in increasing order of θ."""
    centre = ProfilePoint(best.value, float(best.x[-1]), best.x[:-1])
    first = _GROWTH / math.sqrt(max(best.hessian[-1, -1], 1))
    points = [centre, *_walk(steps, centre, first, -1), *_walk(steps, centre, first, 1)]
    return sorted(points, key=lambda point: point.theta)


def _walk(steps: Stepper, centre: ProfilePoint, step: float, sign: int) -> Iterator[ProfilePoint]:
    lower, upper, last = steps.bounds.lower[-1], steps.bounds.upper[-1], centre
    while last.value < centre.value + _HIGHEST and (last.theta < upper if sign > 0 else last.theta > lower):
        step = min(step, _LONGEST * max(abs(last.theta), 1))
        point = _at(steps, float(np.clip(last.theta + sign * step, lower, upper)), last.log_sp)
        yield from _near_limit(steps, centre, last, point)
        yield (last := point)
        step *= _GROWTH


def _near_limit(
    steps: Stepper, centre: ProfilePoint, inner: ProfilePoint, outer: ProfilePoint
) -> Iterator[ProfilePoint]:
    """Points that close in on a limit of the 95% interval between these two, by false position."""

    def miss(point: ProfilePoint) -> float:
        return math.sqrt(2 * max(point.value - centre.value, 0)) - _USUAL_SCORE

    for _ in range(_MOST_REFINEMENTS):
        if not (miss(inner) < -_CLOSE and miss(outer) > _CLOSE):
            return
        theta = np.interp(0, [miss(inner), miss(outer)], [inner.theta, outer.theta])
        yield (point := _at(steps, float(theta), inner.log_sp))
        inner, outer = (point, outer) if miss(point) < 0 else (inner, point)


def _at(steps: Stepper, theta: float, start: Array) -> ProfilePoint:
    assert isinstance(steps.objective, SerialRows)
    fixed = steps.objective.at(math.tanh(theta))
    bounds = Bounds(fixed, steps.penalties, steps.bounds.middle)
    search = Selection(replace(steps, objective=fixed, bounds=bounds, saturated=None), lambda solution: None)
    found = search.run([bounds.clip(start)]).best
    return ProfilePoint(found.value, theta, found.x)
