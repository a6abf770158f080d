"""Square matrices with one small block for each level of a factor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamlab.arrays import Array

#: With more entries to multiply, building the sparse form costs less than reordering them by level.
_SPARSE_ENTRIES = 20_000


@dataclass(frozen=True, eq=False)
class BlockDiagonal:
    """A matrix that is zero between the columns of different levels.

    Attributes
    ----------
    blocks : ndarray
        Of shape (levels, width, width).
    positions : ndarray
        Of shape (levels, width): the columns of each level, which need not be adjacent.
    """

    blocks: Array
    positions: Array

    @property
    def size(self) -> int:
        return self.positions.size

    @property
    def width(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def levels(self) -> Array:
        """The level of each column."""
        return self.in_order(np.indices(self.positions.shape)[0])

    @property
    def T(self) -> BlockDiagonal:
        return self.holding(self.blocks.mT)

    def holding(self, blocks: Array) -> BlockDiagonal:
        """Other blocks in the same places."""
        return BlockDiagonal(blocks, self.positions)

    def __add__(self, other: BlockDiagonal) -> BlockDiagonal:
        return self.holding(self.blocks + other.blocks)

    def __matmul__(self, right: Array) -> Array:
        if right.ndim == 2 and right.size > _SPARSE_ENTRIES:
            return self.sparse() @ right
        return self.in_order(np.einsum("lab,lb...->la...", self.blocks, right[self.positions]))

    def in_order(self, by_level: Array) -> Array:
        """Values whose first two axes are those of `positions`, in the order of the columns."""
        ordered = np.empty((self.size, *by_level.shape[2:]), by_level.dtype)
        ordered[self.positions] = by_level
        return ordered

    def among(self, places: Array) -> Array:
        """The blocks of some of each level's columns."""
        return self.blocks[:, places[:, None], places]

    def diagonal(self) -> Array:
        return self.in_order(np.einsum("laa->la", self.blocks))

    def squared(self) -> BlockDiagonal:
        """The product with its own transpose."""
        return self.holding(self.blocks @ self.blocks.mT)

    def with_rows_scaled(self, factors: Array) -> BlockDiagonal:
        return self.holding(self.blocks * factors[self.positions][:, :, None])

    def inverse_root(self) -> tuple[BlockDiagonal, float]:
        """The upper triangular root of the inverse, and the log determinant of the matrix."""
        lower = np.linalg.cholesky(self.blocks)
        return self.holding(np.linalg.inv(lower.mT)), 2 * float(np.log(np.einsum("laa->la", lower)).sum())

    def sparse(self, margin: int = 0) -> Any:
        """The same matrix in SciPy's form, below a `margin` of empty rows."""
        from scipy.sparse import csr_array

        starts = self.width * np.arange(-margin, self.size + 1).clip(0)
        entries, columns = self.in_order(self.blocks).ravel(), self.positions[self.levels].ravel()
        return csr_array((entries, columns, starts), (margin + self.size, self.size))


EMPTY = BlockDiagonal(np.empty((0, 0, 0)), np.empty((0, 0), dtype=np.intp))
