"""Factorizations of ordinary arrays, straight from LAPACK: SciPy's checks cost more than a small one."""

import numpy as np
from scipy.linalg import lapack

from gamlab.arrays import Array

#: Workspace for each column of a QR decomposition. SciPy's default is too small for the blocked algorithm.
QR_BLOCK = 32


def inverse_root(matrix: Array) -> tuple[Array, float]:
    """The upper triangular root of the inverse, and the log determinant of the matrix."""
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
