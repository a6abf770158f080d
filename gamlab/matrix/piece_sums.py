"""Sums and bounds over the rows of a tabulated basis, without making those rows.

Seven sums of powers for each piece cost far less than evaluating every function at every row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.partitions import Partitions
from gamlab.matrix.cubics import RUN, CubicTable
from gamlab.matrix.kernels import find_pieces, kernel
from gamlab.matrix.runs import for_kernels

_PRODUCT_POWERS = np.add.outer(np.arange(RUN), np.arange(RUN))


@dataclass(frozen=True, eq=False)
class PieceSums:
    """For each piece of a `table`, the sums of the powers from 0 to 6 of the distance from its start."""

    table: CubicTable
    values: Partitions[Array]
    powers: Array

    @classmethod
    def of(cls, table: CubicTable, values: Partitions[Array]) -> PieceSums:
        breaks, buckets = table.breaks, table.buckets
        powers = values.total(lambda x: _power_sums(for_kernels(x, len(x)), breaks, buckets))
        return cls(table, values, powers)

    def _cubics(self, transform: Array | None) -> Array:
        taylor = self.table.taylor
        return np.ascontiguousarray(taylor) if transform is None else np.tensordot(taylor, transform, 1)

    def sums(self, transform: Array | None) -> Array:
        """The sum of each column."""
        cubics = self._cubics(transform)
        return self.powers[:, :RUN].ravel() @ cubics.reshape(-1, cubics.shape[2])

    def square_sums(self, transform: Array | None) -> Array:
        """The sum of squares of each column."""
        cubics = self._cubics(transform)
        return np.einsum("pkj,pkj->j", self.powers[:, _PRODUCT_POWERS] @ cubics, cubics)

    def row_norm(self, transform: Array | None) -> float:
        """The largest absolute row sum."""
        breaks, buckets, cubics = self.table.breaks, self.table.buckets, self._cubics(transform)
        reach = (np.abs(cubics).reshape(-1, cubics.shape[2]) @ np.ones(cubics.shape[2])).reshape(-1, RUN)
        bounds = np.polynomial.polynomial.polyval(np.diff(breaks), reach.T, tensor=False)
        norm = partial(_row_norm, breaks=breaks, buckets=buckets, cubics=cubics, bounds=bounds)
        return self.values.reduce(lambda x: norm(for_kernels(x, len(x))), max)


@kernel
def _power_sums(x: Array, breaks: Array, buckets: Array) -> Array:
    pieces, sums = np.empty(len(x), dtype=np.int32), np.zeros((len(breaks) - 1, 7))
    find_pieces(x, breaks, buckets, pieces)
    for i in range(len(x)):
        piece, power = np.uintp(pieces[i]), 1.0
        t = x[i] - breaks[piece]
        for k in range(7):
            sums[piece, k] += power
            power *= t
    return sums


@kernel
def _row_norm(x: Array, breaks: Array, buckets: Array, cubics: Array, bounds: Array) -> float:
    """Rows are passed over where their piece's bound shows that they cannot be the largest."""
    pieces, largest = np.empty(len(x), dtype=np.int32), 0.0
    find_pieces(x, breaks, buckets, pieces)
    for i in range(len(x)):
        piece = np.uintp(pieces[i])
        if bounds[piece] > largest:
            c, t, total = cubics[piece], x[i] - breaks[piece], 0.0
            for j in range(c.shape[1]):
                total += abs(c[0, j] + t * (c[1, j] + t * (c[2, j] + t * c[3, j])))
            largest = max(largest, total)
    return largest
