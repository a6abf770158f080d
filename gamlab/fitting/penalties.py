"""The penalties in fitting coordinates, and the traces that every criterion is made of.

Each penalty is a weighted sum of squares of *directions*. These are the coefficients themselves, then the
rows of `roots` for penalties that no one basis makes diagonal, and last the whole tail as one direction.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamlab.arrays import Array
from gamlab.linalg import Bordered, Covariance, row_squares

#: How far a penalty may exceed or fall short of the information in the data, before it changes nothing.
_STIFFEST = np.log(1e8)
_SOFTEST = np.log(1e-12)
#: A penalty that is not diagonal would swamp the data with its rounding error beyond this.
_STIFFEST_COUPLED = np.log(1e10)


@dataclass(frozen=True, eq=False)
class Penalties:
    """The penalty ``fixed + exp(rho) @ strengths`` on each direction.

    `coupled` lists, for each term with roots, its directions and its roots on its own penalized columns.
    """

    strengths: Array
    fixed: Array
    roots: Array
    coupled: tuple[tuple[slice, Array], ...]
    tail_size: int

    @property
    def count(self) -> int:
        """The number of smoothing parameters to estimate."""
        return len(self.strengths)

    @property
    def head(self) -> int:
        return self.roots.shape[1]

    @cached_property
    def is_penalized(self) -> Array:
        """For each coefficient of the head, whether any penalty touches it."""
        return (self._multiplicity[: self.head] > 0) | self.roots.any(axis=0)

    @cached_property
    def _multiplicity(self) -> Array:
        """How many eigenvalues of the total penalty each direction is."""
        counts = (self.strengths.any(axis=0) | (self.fixed > 0)).astype(float)
        counts[self.head :] = 0
        counts[len(counts) - bool(self.tail_size) :] = self.tail_size
        return counts

    def at(self, rho: Array) -> Penalty:
        parts = np.exp(rho)[:, None] * self.strengths
        return Penalty(self, parts, self.fixed + parts.sum(axis=0))

    def search_range(self, gram: Bordered) -> tuple[Array, Array, Array]:
        """The least, a middling and the greatest log smoothing parameters, given the data's information."""
        information = [gram.corner.diagonal(), np.einsum("ij,ij->i", self.roots @ gram.corner, self.roots)]
        if self.tail_size:
            information.append(gram.tail.mean(keepdims=True))
        touched = self.strengths > 0
        available = touched * np.concatenate(information)
        # A direction that no row informs, such as a level without rows, says nothing about the range.
        known = available > 1e-12 * available.max(axis=1, keepdims=True, initial=0)
        balance = np.log(np.divide(available, self.strengths, out=np.ones_like(available), where=known))
        middle = balance.sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        balance = np.where(known, balance, middle[:, None])
        least, greatest = balance.min(axis=1, initial=np.inf), balance.max(axis=1, initial=-np.inf)
        upper = greatest + _STIFFEST
        if self.coupled:
            has_roots = touched[:, self.head : self.head + len(self.roots)].any(axis=1)
            upper = np.where(
                has_roots, np.maximum(np.minimum(upper, least + _STIFFEST_COUPLED), middle + 10), upper
            )
        return least + _SOFTEST, middle, upper

    def times(self, weights: Array, coefficients: Array) -> Array:
        """Apply the penalties with these weights on the directions. Either argument may hold several rows."""
        head = self.head
        if len(self.fixed) == head:
            return weights * coefficients
        product = weights[..., :head] * coefficients[..., :head]
        if self.coupled:
            product += (
                weights[..., head : head + len(self.roots)] * (coefficients[..., :head] @ self.roots.T)
            ) @ self.roots
        if self.tail_size:
            product = np.concatenate([product, weights[..., -1:] * coefficients[..., head:]], axis=-1)
        return product

    def direction_root(self, inverse: Covariance) -> Array:
        """The root of the covariance of all directions but the tail."""
        root = inverse.root[: self.head]
        return np.vstack([root, self.roots @ root]) if self.coupled else root

    def moments(self, inverse: Covariance) -> tuple[Array, Array]:
        """Each direction's variance under `inverse`, and the squared covariance of each pair.

        For penalties with weights `a` and `b`, ``tr(V A)`` is ``a @ variances`` and ``tr(V A V B)`` is
        ``a @ squares @ b``.
        """
        root = self.direction_root(inverse)
        covariance = root @ root.T
        if not self.tail_size:
            return covariance.diagonal(), covariance * covariance
        rest = inverse.root[self.head :]
        shared, spread = row_squares(rest), rest.T @ rest
        between = np.einsum("ij,ij->i", root @ spread, root)
        within = inverse.tail @ (inverse.tail + 2 * shared) + np.vdot(spread, spread)
        variances = np.append(covariance.diagonal(), inverse.tail.sum() + shared.sum())
        return variances, np.block([[covariance * covariance, between[:, None]], [between, within]])


@dataclass(frozen=True, eq=False)
class Penalty:
    """The penalties at some smoothing parameters: each estimated one's `parts`, and the `total` of all."""

    structure: Penalties
    parts: Array
    total: Array

    def times(self, coefficients: Array) -> Array:
        """``S @ coefficients``."""
        return self.structure.times(self.total, coefficients)

    def each_times(self, coefficients: Array) -> Array:
        """A row ``S_j @ coefficients`` for each estimated smoothing parameter."""
        return self.structure.times(self.parts, coefficients)

    def added_to(self, gram: Bordered) -> Bordered:
        """``gram + S``."""
        head, roots = self.structure.head, self.structure.roots
        corner = gram.corner.copy()
        corner.reshape(-1)[:: head + 1] += self.total[:head]
        if len(roots):
            corner += (roots.T * self.total[head : head + len(roots)]) @ roots
        return Bordered(corner, gram.border, gram.tail + self.total[-1] if gram.tail.size else gram.tail)

    def log_determinant(self) -> tuple[float, Array, Array]:
        """The log product of the positive eigenvalues, with its gradient and Hessian in `rho`."""
        counts = self.structure._multiplicity
        total = np.where(self.total > 0, self.total, 1.0)
        shares = self.parts / total
        value, gradient, squares = counts @ np.log(total), shares @ counts, (shares * counts) @ shares.T
        for directions, roots in self.structure.coupled:
            # Householder QR keeps its accuracy over widely different row sizes if the largest come first.
            order = np.argsort(-total[directions])
            orthogonal, upper = np.linalg.qr((np.sqrt(total[directions])[:, None] * roots)[order])
            projection, own = orthogonal @ orthogonal.T, shares[:, directions][:, order]
            value += 2 * np.log(np.abs(upper.diagonal())).sum()
            gradient += own @ projection.diagonal()
            squares += own @ projection**2 @ own.T
        return float(value), gradient, np.diag(gradient) - squares
