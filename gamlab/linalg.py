"""Symmetric matrices whose last columns may form a large diagonal block, and their inverses.

A random effect's indicator columns are orthogonal to each other. Keeping that block, the *tail*, as a
vector makes the cost linear in the number of levels. Most models have no tail.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gamlab.arrays import Array

_NO_TAIL = np.empty(0)
#: Workspace for each column of a QR decomposition. SciPy's default is too small for the blocked algorithm.
QR_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Bordered:
    """The symmetric matrix ``[[corner, border.T], [border, diag(tail)]]``."""

    corner: Array
    border: Array
    tail: Array

    @classmethod
    def of(cls, matrix: Array) -> Bordered:
        """A dense matrix, with no tail."""
        return cls(matrix, matrix[:0], _NO_TAIL)

    def __add__(self, other: Bordered) -> Bordered:
        return Bordered(self.corner + other.corner, self.border + other.border, self.tail + other.tail)

    def __matmul__(self, right: Array) -> Array:
        if not self.tail.size:
            return self.corner @ right
        head, rest = np.split(right, [len(self.corner)])
        top = self.corner @ head + self.border.T @ rest
        return np.concatenate([top, self.border @ head + (self.tail * rest.T).T])

    def diagonal(self) -> Array:
        return np.concatenate([self.corner.diagonal(), self.tail])

    def block(self, columns: slice) -> Array:
        """A diagonal block that lies wholly in the corner or wholly in the tail."""
        if columns.start < len(self.corner):
            return self.corner[columns, columns]
        return np.diag(self.diagonal()[columns])

    def dense(self) -> Array:
        return np.block([[self.corner, self.border.T], [self.border, np.diag(self.tail)]])


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix ``root @ root.T``, plus `tail` on the end of its diagonal.

    Variances computed from a root are sums of squares, so they survive collinear columns.
    """

    root: Array
    tail: Array

    @property
    def head(self) -> int:
        """The number of columns before the tail."""
        return len(self.root) - len(self.tail)

    def __matmul__(self, right: Array) -> Array:
        product = self.root @ (self.root.T @ right)
        if self.tail.size:
            product[self.head :] += (self.tail * right[self.head :].T).T
        return product

    def scaled(self, factor: float) -> Covariance:
        return Covariance(self.root * np.sqrt(factor), self.tail * factor)

    def diagonal(self) -> Array:
        variances = row_squares(self.root)
        variances[self.head :] += self.tail
        return variances

    def block(self, columns: slice | Array) -> Array:
        """The covariance of some coefficients."""
        root = self.root[columns]
        block = root @ root.T
        if self.tail.size:
            block[np.diag_indices_from(block)] += np.pad(self.tail, (self.head, 0))[columns]
        return block

    def dense(self) -> Array:
        return self.block(slice(None))

    def bordered(self) -> Bordered:
        """The entries that a row of the model matrix can meet, as it has one entry in the tail."""
        head, rest = self.root[: self.head], self.root[self.head :]
        if not self.tail.size:
            return Bordered.of(head @ head.T)
        return Bordered(head @ head.T, rest @ head.T, self.tail + row_squares(rest))

    def quadratic(self, rows: Array, columns: slice = slice(None)) -> Array:
        """The variance of ``rows @ coefficients[columns]``."""
        variances = row_squares(rows @ self.root[columns])
        if self.tail.size:
            variances += rows**2 @ np.pad(self.tail, (self.head, 0))[columns]
        return variances

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Normal vectors with this covariance, as the columns of an array."""
        draws = self.root @ rng.standard_normal((self.root.shape[1], count))
        draws[self.head :] += np.sqrt(self.tail)[:, None] * rng.standard_normal((len(self.tail), count))
        return draws


def invert(matrix: Bordered) -> tuple[Covariance, float]:
    """The inverse and log determinant, with the tail eliminated by its Schur complement.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the matrix is not positive definite.
    """
    if not matrix.tail.size:
        root, log_determinant = _inverse_root(matrix.corner)
        return Covariance(root, _NO_TAIL), log_determinant
    if not matrix.tail.min() > 0:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    slopes = matrix.border / matrix.tail[:, None]
    root, log_determinant = _inverse_root(matrix.corner - matrix.border.T @ slopes)
    inverse = Covariance(np.vstack([root, slopes @ -root]), 1 / matrix.tail)
    return inverse, log_determinant + np.log(matrix.tail).sum()


def _inverse_root(matrix: Array) -> tuple[Array, float]:
    # LAPACK is called directly because scipy.linalg's checks cost more than a small factorization.
    upper, failed = lapack.dpotrf(matrix.T)
    log_determinant = np.nan if failed else 2 * float(np.log(upper.diagonal()).sum())
    if log_determinant != log_determinant:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return lapack.dtrtri(upper, overwrite_c=True)[0], log_determinant


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The increasing eigenvalues of a symmetric matrix, and its eigenvectors."""
    values, vectors, failed = lapack.dsyevd(matrix)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values, vectors


def triangle(rows: Array) -> Array:
    """The square R factor of a QR decomposition, padded with zeros where rows are few."""
    width = rows.shape[1]
    factor = np.triu(lapack.dgeqrf(rows, QR_BLOCK * max(width, 1))[0][:width]) if len(rows) else rows
    return factor if len(factor) == width else np.pad(factor, ((0, width - len(factor)), (0, 0)))


def stacked_triangle(top: Array, bottom: Array) -> Array:
    """The `triangle` of two blocks of rows, from that of each."""
    return triangle(np.vstack([top, bottom]))


def row_squares(matrix: Array) -> Array:
    """The sum of squares of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def dependent_columns(gram: Array, tolerance: float) -> Array:
    """Mark each column that earlier ones explain to within `tolerance` of its sum of squares."""
    dependent = np.zeros(len(gram), dtype=bool)
    floor = tolerance * gram.diagonal()
    upper, failed = lapack.dpotrf(gram)
    if not failed and (upper.diagonal() ** 2 > floor).all():
        return dependent
    lower = np.zeros_like(gram)
    for j in range(len(gram)):
        remainder = gram[j:, j] - lower[j:, :j] @ lower[j, :j]
        dependent[j] = remainder[0] <= floor[j]
        if not dependent[j]:
            lower[j:, j] = remainder / np.sqrt(remainder[0])
    return dependent


class Substitution:
    """A change of coefficients, ``outer = matrix @ inner``, that leaves the tail alone."""

    #: A product with a dense matrix of more entries costs more than one with its sparse form.
    DENSE_ENTRIES = 150_000

    def __init__(self, matrix: Array) -> None:
        self.matrix: Any = matrix
        if matrix.size > self.DENSE_ENTRIES and np.count_nonzero(matrix) < matrix.size / 20:
            from scipy.sparse import csr_array

            self.matrix = csr_array(matrix)

    def outer(self, inner: Array) -> Array:
        """Coefficients, or the rows of a covariance root, in the outer terms."""
        return _on_head(self.matrix, inner)

    def outer_covariance(self, inner: Bordered) -> Bordered:
        return _congruence(self.matrix, inner)

    def inner_gradient(self, outer: Array) -> Array:
        return _on_head(self.matrix.T, outer)

    def inner_gram(self, outer: Bordered) -> Bordered:
        return _congruence(self.matrix.T, outer)


def _on_head(matrix: Any, right: Array) -> Array:
    head = matrix.shape[1]
    return matrix @ right if len(right) == head else np.concatenate([matrix @ right[:head], right[head:]])


def _congruence(matrix: Any, middle: Bordered) -> Bordered:
    corner = matrix @ (matrix @ middle.corner).T
    if not middle.tail.size:
        return Bordered.of(corner)
    return Bordered(corner, np.ascontiguousarray((matrix @ middle.border.T).T), middle.tail)
