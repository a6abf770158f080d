"""Derivatives in a family's own parameters, by central differences.

The parameters are few and on a log scale, so one step size gives eight digits. That spares every family
its own table of mixed derivatives.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from gamlab.arrays import Array
from gamlab.families.base import Family

_STEP = 1e-4


class FamilyStencil:
    """`all` holds the family itself, a step up and down in each parameter, then a step in each pair."""

    def __init__(self, family: Family) -> None:
        centre = family.free_params
        self.count = len(centre)
        steps = _STEP * np.eye(self.count)
        moves = [*steps, *-steps, *(first + second for first, second in combinations(steps, 2))]
        self.all = [family, *(family.with_free_params(centre + move) for move in moves)]

    def gradient(self, values: Array) -> Array:
        """The derivatives of a function, from its `values` at ``all[1:]``."""
        return (values[: self.count] - values[self.count : 2 * self.count]) / (2 * _STEP)

    def hessian(self, centre: float, values: Array) -> Array:
        """The second derivatives of a scalar function, from its values at ``all[0]`` and ``all[1:]``."""
        rises = values - centre
        hessian = np.diag(rises[: self.count] + rises[self.count : 2 * self.count])
        for (a, b), both in zip(combinations(range(self.count), 2), rises[2 * self.count :], strict=True):
            hessian[a, b] = hessian[b, a] = both - rises[a] - rises[b]
        return hessian / _STEP**2
