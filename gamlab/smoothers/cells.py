"""Cleveland and Grosse's (1991) k-d tree, and interpolation between the fits at its vertices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamlab.arrays import Array

Piece = tuple[Array, int, Array]
"""For each point a vertex; a component there (0 for the value, v + 1 for the slope in v); and its weight."""


@dataclass(frozen=True)
class Cells:
    """A box cut at medians until no cell holds more than a given number of rows.

    Attributes
    ----------
    axis, cut, child : ndarray
        For each node, the variable and value at which it splits, and its lower child. The upper child is
        the next node. A leaf has an infinite cut and is its own child.
    corners : ndarray of shape (nodes, 2 ** variables)
        Each node's vertices. Bit v of a corner's number is set on the upper side of variable v.
    vertices : ndarray of shape (vertices, variables)
        Sorted.
    """

    axis: Array
    cut: Array
    child: Array
    corners: Array
    vertices: Array

    @classmethod
    def of(cls, rows: Array, capacity: int, parts_ties: bool) -> "Cells":
        """Cut up the bounding box of sorted rows, with a margin of 0.5%.

        Rows that tie with a cut stay below it, unless the tree `parts_ties` to get equal halves, as R's does.
        """
        low, high = rows.min(axis=0), rows.max(axis=0)
        boxes = [np.array([low - 0.005 * (high - low), high + 0.005 * (high - low)])]
        members, nodes = [rows], []
        for node, box in enumerate(boxes):
            split = _split(members[node], box, parts_ties) if len(members[node]) > max(capacity, 1) else None
            members[node] = rows[:0]
            if split is None:
                nodes.append((0, np.inf, node))
                continue
            axis, cut, halves = split
            nodes.append((axis, cut, len(boxes)))
            lower, upper = box.copy(), box.copy()
            lower[1, axis] = upper[0, axis] = cut
            boxes += [lower, upper]
            members += halves
        variables = np.arange(rows.shape[1])
        sides = np.arange(2 ** len(variables))[:, None] >> variables & 1
        corners = np.array(boxes)[:, sides, variables].reshape(-1, len(variables))
        vertices, numbers = np.unique(corners, axis=0, return_inverse=True)
        axes, cuts, children = map(np.array, zip(*nodes, strict=True))
        return cls(axes, cuts, children, numbers.reshape(len(boxes), -1), vertices)

    def pieces(self, points: Array, slopes: bool) -> Iterator[Piece]:
        """The terms of the interpolant at points inside the box: cubic with `slopes`, else multilinear."""
        variables = points.shape[1]
        if variables == 1:
            left = np.searchsorted(self.vertices[1:-1, 0], points[:, 0])
            corners = np.array([left, left + 1])
        else:
            corners = self._corners(points)
        bases = [self._basis(points, v, corners[0], corners[-1], slopes) for v in range(variables)]
        is_blended = slopes and variables == 2
        sign = -1.0 if is_blended else 1.0
        for number, vertex in enumerate(corners):
            factors = [bases[v][number >> v & 1] for v in range(variables)]
            for component in range(1 + variables * slopes):
                weight = sign * factors[0][component == 1]
                for v in range(1, variables):
                    weight *= factors[v][component == v + 1]
                yield vertex, component, weight
        if is_blended:
            yield from self._edge_pieces(points, corners, bases)

    def matrix(self, points: Array, slopes: bool) -> Any:
        """The interpolant as a sparse matrix, on the vertices' values followed by each of their slopes."""
        from scipy.sparse import csr_array

        size, pieces = len(self.vertices), list(self.pieces(points, slopes))
        columns = np.array([vertex + size * component for vertex, component, _ in pieces], np.int32).T.ravel()
        weights = np.array([weight for *_, weight in pieces]).T.ravel()
        starts = np.arange(0, len(weights) + 1, len(pieces), dtype=np.int32)
        return csr_array((weights, columns, starts), (len(points), size * (1 + points.shape[1] * slopes)))

    def _corners(self, points: Array) -> Array:
        """A point on a cut is above it, as in R's gam package. In three variables the fit jumps there."""
        node, rows = np.zeros(len(points), np.intp), np.arange(len(points))
        while np.isfinite(cut := self.cut[node]).any():
            node = self.child[node] + (points[rows, self.axis[node]] >= cut)
        return self.corners[node].T

    def _basis(
        self, points: Array, axis: int, low: Array, high: Array, cubic: bool
    ) -> list[tuple[Array, ...]]:
        """The weights of the value and the slope at each of two vertices, along one variable."""
        start = self.vertices[:, axis][low]
        width, offset = self.vertices[:, axis][high] - start, points[:, axis] - start
        t = offset / width
        rest = 1 - t
        if not cubic:
            return [(rest,), (t,)]
        upper, bump = t * t * (3 - 2 * t), offset * rest
        return [(1 - upper, bump * rest), (upper, -bump * t)]

    def _edge_pieces(self, points: Array, corners: Array, bases: list[Any]) -> Iterator[Piece]:
        """Blend the curves along a cell's four edges, which pass through its neighbours' vertices too.

        These, less the tensor-product interpolant, give a surface that is continuous across cells.
        """
        for across, side in np.ndindex(2, 2):
            along = 1 - across
            ends = [corners[side << across | end << along] for end in (0, 1)]
            beyond = points.copy()
            beyond[:, across] = np.nextafter(self.vertices[ends[0], across], np.inf if side else -np.inf)
            neighbour, position = self._corners(beyond), self.vertices[:, along]
            for end, inwards in ((0, 1), (1, -1)):
                other = neighbour[(1 - side) << across | end << along]
                ends[end] = np.where(inwards * (position[other] - position[ends[end]]) > 0, other, ends[end])
            level, tilt = bases[across][side]
            for vertex, (value, slope) in zip(
                ends, self._basis(points, along, ends[0], ends[1], True), strict=True
            ):
                yield vertex, 0, level * value
                yield vertex, along + 1, level * slope
                yield vertex, across + 1, tilt * value


def _split(rows: Array, box: Array, parts_ties: bool) -> tuple[int, float, list[Array]] | None:
    """Halve the rows at the lower median of their widest variable, unless that is the cell's edge."""
    axis = 0
    if rows.shape[1] > 1:
        axis = int(np.argmax(np.ptp(rows, axis=0)))
        rows = rows[np.argsort(rows[:, axis], kind="stable")]
    cut = rows[(len(rows) - 1) // 2, axis]
    size = (len(rows) + 1) // 2 if parts_ties else int(np.searchsorted(rows[:, axis], cut, "right"))
    return (axis, cut, [rows[:size], rows[size:]]) if box[0, axis] < cut < box[1, axis] else None
