"""The best scale, where one expansion of the likelihood cannot reach it: from afar, or among ripples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from gamlab.fitting.criteria import Saturated

_MAX_STEPS = 50
_LONGEST_STEP = 0.3
_NEGLIGIBLE_GAIN = 1e-6


def at_best_scale(
    expand: Callable[[float], Saturated], starts: Iterable[Saturated], loss: float, integrated: float
) -> Saturated:
    """The saturated likelihood, expanded at the criterion's minimum nearest to the best of the `starts`.

    `expand` takes a log scale. `loss` is the penalized one, and `integrated` counts the coefficients that
    the criterion integrates out, times gamma.
    """

    def criterion(at: Saturated) -> float:
        return loss * math.exp(-at.log_scale) - at.value - integrated * at.log_scale / 2

    here, reach = min(starts, key=criterion), _LONGEST_STEP
    for _ in range(_MAX_STEPS):
        fit = loss * math.exp(-here.log_scale)
        slope, curvature = -fit - here.gradient[-1] - integrated / 2, fit - here.hessian[-1, -1]
        step = -slope / max(curvature, abs(slope) / reach)
        if -slope * step < _NEGLIGIBLE_GAIN:
            break
        there = expand(here.log_scale + step)
        here, reach = (there, reach) if criterion(there) < criterion(here) else (here, abs(step) / 4)
    return here
