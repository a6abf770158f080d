"""What backfitting solves for jointly: parametric terms, penalized terms and local terms' lines."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.block import Block
from gamlab.blocks.survey import Survey
from gamlab.data.frame import Frame
from gamlab.data.partitions import add
from gamlab.design.design import Design
from gamlab.fitting.backfitting.sweeps import Effort, settle
from gamlab.fitting.coordinates import Coordinates, SmoothingParameters
from gamlab.fitting.penalties import Penalty
from gamlab.linalg import Bordered, Covariance, invert
from gamlab.threads import parallel_map

#: Sweeps over cross-products never touch the rows, so they can be many.
_TERM_BY_TERM = Effort(sweeps=2000, memory=60)
#: A share of a cross-product's diagonal that just exceeds its rounding error.
_JITTER = 1e-14


class Columns:
    """A design's working model matrix, for vectors that hold all rows."""

    def __init__(self, design: Design, survey: Survey) -> None:
        matrix = design.matrix(survey)
        parts = matrix.parts.gather(lambda part: part)
        ends = accumulate(len(part.frame) for part in parts)
        self._parts = [
            (part, slice(end - len(part.frame), end)) for part, end in zip(parts, ends, strict=True)
        ]
        self._stored = matrix.stored

    def _each(self, function: Callable[[Block, slice], Any]) -> list[Any]:
        return list(parallel_map(lambda pair: function(pair[0].block(), pair[1]), self._parts))

    def times(self, coefficients: Array) -> Array:
        stored = self._stored.outer(coefficients)
        return np.concatenate(self._each(lambda block, _: block.times(stored)[0]))

    def transposed_times(self, *vectors: Array) -> Array:
        """A row ``X.T @ vector`` for each vector."""
        sums = self._each(lambda block, rows: [block.transposed_times(one[None, rows]) for one in vectors])
        return self._stored.inner_gradient(np.sum(sums, axis=0).T).T

    def gram(self, weights: Array) -> Bordered:
        return self._stored.inner_gram(
            reduce(add, self._each(lambda block, rows: block.gram(weights[None, None, rows])))
        )


class NarrowColumns:
    """The same products for a few columns, which are stored whole because every sweep needs them."""

    WIDEST = 12

    def __init__(self, design: Design, survey: Survey) -> None:
        whitening = design.reported(np.eye(design.size)).T

        def of_rows(frame: Frame) -> Array:
            return whitening @ np.concatenate([effect.rows(frame).T for effect in design.effects])

        self._columns = np.hstack(survey.chunks.gather(of_rows))

    def times(self, coefficients: Array) -> Array:
        return coefficients @ self._columns

    def transposed_times(self, *vectors: Array) -> Array:
        return np.array([self._columns @ one for one in vectors])

    def gram(self, weights: Array) -> Bordered:
        return Bordered.of(np.array([self._columns @ (weights * column) for column in self._columns]))


def guarded_inverse(hessian: Bordered) -> Covariance:
    """The inverse, also where separation has taken the last of some column's weights."""
    corner = hessian.corner + np.diag(_JITTER * hessian.corner.diagonal())
    return invert(Bordered(corner, hessian.border, hessian.tail))[0]


class LinearPart:
    """Penalized least squares on a design, in fitting coefficients.

    Attributes
    ----------
    penalty : Penalty
    is_held : ndarray
        The coefficients of the head that stay at zero: the lines of the local terms that have none.
    is_settled : bool
        Whether the last solution is exact.
    """

    penalty: Penalty

    def __init__(self, design: Design, survey: Survey, coordinates: Coordinates) -> None:
        self.design, self.coordinates = design, coordinates
        self.is_held = np.zeros(coordinates.penalties.head, dtype=bool)
        self.is_settled = True
        self._columns = (NarrowColumns if design.size <= NarrowColumns.WIDEST else Columns)(design, survey)

    def positions(self, columns: slice) -> Array:
        """Which fitting coefficients of the head belong to these columns of the design."""
        source = self.coordinates.source[: len(self.is_held)]
        return (columns.start <= source) & (source < columns.stop)

    def penalize(self, smoothing: SmoothingParameters) -> None:
        self.penalty = self.coordinates.penalties.at(np.log(smoothing.values[smoothing.is_free]))

    def weigh(self, weights: Array) -> None:
        """Adopt new working weights, and the current penalty."""
        self._weights = weights
        self._hessian = self.penalty.added_to(
            self.coordinates.substitution.inner_gram(self._columns.gram(weights))
        )
        self._factor()

    def _factor(self) -> None:
        self._inverse = self.inverse(~self.is_held)

    def inverse(self, is_free: Array) -> Covariance:
        """The inverse penalized cross-product of the tail and some of the head, with zeros elsewhere."""
        hessian = self._hessian
        corner = hessian.corner * np.outer(is_free, is_free) + np.diag(~is_free)
        inverse = guarded_inverse(Bordered(corner, hessian.border * is_free, hessian.tail))
        return Covariance(inverse.root * is_free, inverse.tail)

    def moments(self, response: Array) -> Array:
        """``X.T W response``."""
        return self.coordinates.substitution.inner_gradient(
            self._columns.transposed_times(self._weights * response)[0]
        )

    def solve(self, moments: Array, start: Array, tolerance: float) -> Array:
        """The coefficients for these moments. Only an iterative solver needs a `start` and a `tolerance`."""
        return self._inverse @ moments

    def values(self, coefficients: Array) -> Array:
        return self._columns.times(self.coordinates.substitution.outer(coefficients))

    def reported(self, coefficients: Array) -> Array:
        return self.design.reported(self.coordinates.substitution.outer(coefficients))


class TermByTerm(LinearPart):
    """Modified backfitting of penalized terms: all unpenalized columns together, then each term in turn.

    A term's smoother sees partial residuals only through their moments, so sweeps update those.
    """

    def _factor(self) -> None:
        groups = [~self.coordinates.penalties.is_penalized]
        groups += [self.positions(effect.columns) for effect in self.design.smooth]
        hessian, self._steps = self._hessian, []
        for members in (np.flatnonzero(group) for group in groups if group.any()):
            inverse = guarded_inverse(Bordered.of(hessian.corner[np.ix_(members, members)]))
            self._steps.append(
                (members, inverse, np.hstack([hessian.corner[members], hessian.border.T[members]]))
            )

    def solve(self, moments: Array, start: Array, tolerance: float) -> Array:
        hessian, head = self._hessian, len(self.is_held)

        def sweep(coefficients: Array) -> Array:
            result = coefficients.copy()
            for members, inverse, rows in self._steps:
                result[members] += inverse @ (moments[members] - rows @ result)
            result[head:] = (moments[head:] - hessian.border @ result[:head]) / hessian.tail
            return result

        # Under concurvity a small move can be far from the end, so aim well below the tolerance.
        scales = np.sqrt(hessian.diagonal())
        goal = max(1e-8 * tolerance, 1e-28 * float(np.sum((moments / scales) ** 2)))
        coefficients, change = settle(sweep, start, scales, goal, _TERM_BY_TERM)
        self.is_settled = change <= max(goal, tolerance)
        return coefficients
