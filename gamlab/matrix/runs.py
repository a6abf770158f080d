"""Sparse rows for large data: a few runs of adjacent columns each."""

from __future__ import annotations

from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.linalg import Rows
from gamlab.matrix import kernels
from gamlab.matrix.cubics import RUN, run_count
from gamlab.saved import require

_NO_ORIGINS = np.empty(0, dtype=np.intp)


class RunRows(Rows):
    """Rows stored as `gamlab.matrix.kernels` describes. The first `fixed` runs start alike in all rows."""

    def __init__(self, starts: Array, values: Array, width: int, fixed: int) -> None:
        self.starts, self.values, self.width, self.fixed = starts, values, width, fixed
        self.count = starts.shape[1]

    def times(self, coefficients: Array) -> Array:
        return kernels.multiply(self.starts, self.values, _NO_ORIGINS, for_kernels(coefficients, self.width))

    def product(self, matrix: Array) -> Array:
        return kernels.product(self.starts, self.values, _in_runs(matrix, self.width))[:, : matrix.shape[1]]

    def transposed_times(self, values: Array) -> Array:
        sums, values = np.zeros(self.width), for_kernels(values, self.count)
        kernels.accumulate(self.starts, self.values, values, _NO_ORIGINS, self.fixed, sums)
        return sums

    def cross(self, other: Self, weights: Array) -> Array:
        out, weights = np.zeros((self.width, other.width)), for_kernels(weights, self.count)
        first = self.fixed if other is self else -1
        kernels.cross(self.starts, self.values, other.starts, other.values, weights, first, out)
        if other is not self:
            return out
        kernels.cross_fixed(self.starts, self.values, weights, self.fixed, out)
        return out + out.T

    def bilinear(self, other: Self, middle: Array) -> Array:
        middle, first = for_kernels(middle, self.width, other.width), self.fixed if other is self else -1
        out = kernels.bilinear(self.starts, self.values, other.starts, other.values, middle, first)
        kernels.bilinear_fixed(self.starts, self.values, middle, max(first, 0), out)
        return out

    def group_sums(self, codes: Array, weights: Array, groups: int) -> Array:
        sums, weights = np.zeros(groups * self.width), for_kernels(weights, self.count)
        kernels.accumulate(self.starts, self.values, weights, codes * self.width, 0, sums)
        return sums.reshape(groups, self.width)

    def group_times(self, codes: Array, table: Array) -> Array:
        table = for_kernels(table, len(table), self.width)
        return kernels.multiply(self.starts, self.values, codes * self.width, table.ravel())

    def combined(self, earlier: Self, previous: Array, own: Array, other: Array) -> Self:
        is_inside = previous.min() >= 0 and previous.max() < self.count + earlier.count
        require(is_inside and len(previous) == self.count, "a series leads outside its rows")
        starts, values = empty_runs(2 * len(self.starts) - self.fixed, self.count)
        factors = for_kernels(own, self.count), for_kernels(other, self.count)
        kernels.combine(
            self.starts, self.values, earlier.starts, earlier.values, previous, *factors, starts, values
        )
        return type(self)(starts, values, self.width, self.fixed)

    def absolute_sums(self, transform: Array) -> Array:
        return kernels.absolute_sums(self.starts, self.values, _in_runs(transform, self.width))

    def square_sums(self, transform: Array) -> Array:
        return np.einsum("ij,ij->j", transform, self.cross(self, np.ones(self.count)) @ transform)


def _in_runs(matrix: Array, rows: int) -> Array:
    """The matrix with columns of zeros to fill its last run."""
    padded = np.zeros((rows, RUN * run_count(matrix.shape[1])))
    padded[:, : matrix.shape[1]] = matrix
    return padded


def for_kernels(values: Array, *shape: int) -> Array:
    """The one array type that the kernels are compiled for. Read-only arrays would compile again."""
    # The kernels check no bounds.
    require(values.shape == shape, "a basis, a variable or a matrix does not have the size that it declares")
    flags = values.flags
    return (
        values
        if flags.c_contiguous and flags.writeable and values.dtype == float
        else values.astype(float, "C")
    )


def empty_runs(runs: int, rows: int) -> tuple[Array, Array]:
    return np.empty((runs, rows), dtype=np.int32), np.empty((runs, rows, RUN))
