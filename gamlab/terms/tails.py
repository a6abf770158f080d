"""Lines that keep a term convex or concave beyond the ends at which its basis levels off.

No slope that is linear in the coefficients would do for all of them, so they choose among several.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.shaped import ShapedSpline, control_points
from gamlab.data.frame import Frame
from gamlab.matrix.component import Component
from gamlab.terms.shapes import bounds_of


class Tail(NamedTuple):
    """Beyond the `end` of a `variable`, a term gains the steepest of its outward `slopes` along that edge.

    Steepest means upward if the `bend` is 1, and downward if it is -1. The first row of `slopes` is zero. The
    line is the same at all values of any other margins, and so leaves their shapes alone.
    """

    variable: str
    end: float
    outward: int
    bend: int
    slopes: Array

    def slope(self, coefficients: Array) -> Array:
        """The row that gives the line's slope, or one for each column of the `coefficients`."""
        return self.slopes[np.argmax(self.bend * self.slopes @ coefficients, axis=0)]

    def reach(self, frame: Frame, factors: Array) -> Array:
        """How far each row lies beyond the end, times its `factors`. Those of a matrix add up."""
        beyond = np.maximum(self.outward * (frame.values[self.variable] - self.end), 0)
        return (np.atleast_2d(beyond.T) * factors.T).sum(axis=0)


def tails_of(component: Component, is_positive: bool) -> list[Tail]:
    """A falling line would take a positive term below zero, so a concave one has no tails."""
    tails = []
    for margin in component.margins:
        if not isinstance(basis := margin.basis, ShapedSpline):
            continue
        bend = sum(shape.sign for shape in basis.shapes if shape.derivative == 2)
        for end, outward in ((0, -1), (-1, 1)):
            if not bend or (is_positive and bend < 0) or basis.pieces.taylor[end, 1].any():
                continue
            edge = outward * control_points(basis.pieces, 1)[0][[end]]
            slopes = reduce(np.kron, (edge if one is margin else bounds_of(one) for one in component.margins))
            slopes = np.vstack([np.zeros(component.width), component.apply(slopes)])
            tails.append(Tail(margin.variables[0], float(basis.pieces.knots[end]), outward, bend, slopes))
    return tails
