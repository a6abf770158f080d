"""Changes of coefficients, and what they do to gradients, cross-products and covariances."""

from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.linalg.bordered import Bordered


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
