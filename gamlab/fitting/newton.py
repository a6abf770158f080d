"""Newton's method within bounds, for criteria that level off exponentially at either end."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.criteria import Evaluation
from gamlab.linalg import eigen

MAX_STEPS = 200
MAX_HALVINGS = 20
LONGEST_STEP = 5.0
#: The criterion is flat where no slope exceeds this.
FLAT = 1e-6
NEGLIGIBLE_GAIN = 1e-9
#: A slope below this, whose curvature is of its own size, belongs to an exponential tail.
TAIL_SLOPE = 0.03


def minimize(
    function: Callable[[Array], Evaluation | None], here: Evaluation, lower: Array, upper: Array, tails: int
) -> Evaluation:
    """Descend from `here` to a local minimum. Only the first `tails` variables may level off."""
    for _ in range(MAX_STEPS):
        step = _step(here, lower, upper, tails)
        if step is None:
            break
        noise = 1e-14 * abs(here.value) + 1e-12
        for _ in range(MAX_HALVINGS):
            there = function(np.minimum(np.maximum(here.x + step, lower), upper))
            if there and there.value < here.value + noise:
                break
            step /= 2
            if -(step @ here.gradient) < 1e3 * noise:
                return here
        else:
            break
        if here.value - there.value < noise and np.abs(there.gradient).max() >= np.abs(here.gradient).max():
            return there
        here = there
    return here


def _step(here: Evaluation, lower: Array, upper: Array, tails: int) -> Array | None:
    """The next step, or None at a minimum."""
    step, ordinary, is_done = np.zeros(len(here.x)), [], True
    is_blocked = np.where(here.gradient > 0, here.x <= lower, here.x >= upper).tolist()
    for j, (slope, curvature) in enumerate(
        zip(here.gradient.tolist(), here.hessian.diagonal().tolist(), strict=True)
    ):
        size = abs(slope)
        if is_blocked[j]:
            continue
        if j < tails and 1e-10 < size < TAIL_SLOPE and 0.8 * size < abs(curvature) < 1.25 * size:
            # Newton's steps along a tail have length one. Jump to its flat end, or back off it if it rises.
            length = (
                math.log(5 * size / FLAT)
                if curvature > 0
                else min(math.log(TAIL_SLOPE / size) + 1, LONGEST_STEP)
            )
            if size > FLAT or curvature < 0:
                step[j], is_done = -math.copysign(length, slope), False
        elif size > FLAT or abs(curvature) > FLAT:
            ordinary.append(j)
            is_done &= size <= FLAT or size * size < NEGLIGIBLE_GAIN * curvature
    if is_done:
        return None
    if ordinary:
        values, vectors = eigen(here.hessian.take(ordinary, 0).take(ordinary, 1))
        slopes = here.gradient[ordinary] @ vectors
        step[ordinary] = vectors @ (
            -slopes / np.maximum(np.abs(values), np.abs(slopes) / LONGEST_STEP + 1e-12)
        )
    return step
