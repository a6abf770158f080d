"""Cross-products that keep the accuracy of a QR decomposition.

``X'WX`` loses the directions in which X is below 1e-8 of its size. Rotating each row onto the principal axes
*before* it is squared gives those directions columns of their own, whose small sums keep their digits. The
product is then held as ``T'MT`` and never multiplied out. Unlike a QR factor, M may be indefinite.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.linalg import lapack

from gamlab.arrays import Array
from gamlab.linalg.covariance import Covariance
from gamlab.linalg.dense import qr_r
from gamlab.linalg.gram import BorderedGram, DenseGram, Gram, LevelSolver, Roots, split_penalty
from gamlab.linalg.reparameterization import Reparameterization
from gamlab.linalg.sparse import Sparse, scaled
from gamlab.linalg.structure import Columns, Structure
from gamlab.saved import require

#: Added to the diagonal, so that rounding leaves no direction a negative share of the information. Under a
#: tiny penalty that would be a negative edf, and a false minimum of the criterion.
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class RotatedGram(Gram, tag="rotated cross-product"):
    """``rotation' inner rotation + penalty' penalty``. Both factors act on the dense columns of `columns`.

    The sparse ones are not rotated. `levels` maps them to the inner ones, and `on_levels` is their penalty.
    """

    inner: DenseGram | BorderedGram
    rotation: Annotated[Array, "axes p"]
    penalty: Annotated[Array, "rows p"]
    columns: Structure
    levels: Sparse | None = None
    on_levels: Sparse | None = None

    is_rotated = True

    def check_state(self) -> None:
        require(self.rotation.shape[1] == len(self.columns.dense), "a rotation does not fit its columns")

    @property
    def structure(self) -> Structure:
        return self.columns

    @cached_property
    def plain(self) -> DenseGram | BorderedGram:
        return self._congruent(np.eye(self.rotation.shape[1]))

    @cached_property
    def _change(self) -> Reparameterization:
        return Reparameterization(self.rotation, self.inner.structure, self.columns, self.levels)

    def __matmul__(self, right: Array) -> Array:
        product, dense = (
            self._change.inner_gradient(self.inner @ self._change.outer(right)),
            self.columns.dense,
        )
        product[dense] += self.penalty.T @ (self.penalty @ right[dense])
        return product if self.on_levels is None else product + self.on_levels @ right

    def diagonal(self) -> Array:
        return self.plain.diagonal()

    def block(self, columns: Columns) -> Array:
        return self.plain.block(columns)

    def congruent(self, change: Reparameterization) -> RotatedGram:
        matrix, levels, on_levels = change.matrix, self.levels, self.on_levels
        if levels is not None:
            levels = levels @ change.levels
        if on_levels is not None:
            on_levels = Sparse(change.levels.T @ on_levels @ change.levels)
        return RotatedGram(
            self.inner,
            self.rotation @ matrix,
            self.penalty @ matrix,
            change.inner_structure,
            levels,
            on_levels,
        )

    def plus(self, diagonal: Array, roots: Roots = None, columns: Columns = slice(None)) -> RotatedGram:
        on_dense, on_levels = diagonal[self.columns.dense].astype(float), None
        if self.levels is not None or isinstance(roots, Sparse):
            on_levels, roots = split_penalty(self.columns, diagonal, roots)
        if self.on_levels is not None:
            on_levels += self.on_levels
        rows = [self.penalty, np.diag(np.sqrt(on_dense))[on_dense > 0]]
        if roots is not None:
            rows.append(np.zeros((len(roots), len(on_dense))))
            rows[-1][:, self.columns.in_dense(columns) if isinstance(columns, np.ndarray) else columns] = (
                roots
            )
        return replace(self, penalty=np.vstack(rows), on_levels=None if self.levels is None else on_levels)

    def restricted(self, kept: Array) -> RotatedGram:
        change = Reparameterization.within(self.columns, ())
        change.matrix = change.matrix * kept[self.columns.dense]
        change.levels = None if self.levels is None else scaled(change.levels, kept)
        return self.congruent(change).plus(~kept)

    def root(self, columns: Columns) -> Array:
        if self.columns.has_sparse(columns):
            return super().root(columns)
        columns = self.columns.in_dense(columns)
        return np.vstack([self._inner_root @ self.rotation[:, columns], self.penalty[:, columns]])

    def inverse(self, solver: LevelSolver | None = None) -> tuple[Covariance, float]:
        """Precondition by the QR factor of the axes' lengths and the penalty, and invert what is left."""
        lengths = np.sqrt(np.abs(self.inner.diagonal()[self.inner.structure.dense]))
        upper = qr_r(np.vstack([lengths[:, None] * self.rotation, self.penalty]))
        preconditioner, is_singular = lapack.dtrtri(upper)
        if is_singular:
            raise np.linalg.LinAlgError("the matrix is singular")
        inverse, log_determinant = self._congruent(preconditioner).inverse(solver)
        log_determinant += 2 * float(np.log(np.abs(upper.diagonal())).sum())
        change = Reparameterization(preconditioner, self.columns, self.columns)
        return change.outer_covariance(inverse), log_determinant

    @cached_property
    def _inner_root(self) -> Array:
        return self.inner.root(self.inner.structure.dense)

    def _congruent(self, matrix: Array) -> DenseGram | BorderedGram:
        change = Reparameterization(self.rotation @ matrix, self.inner.structure, self.columns, self.levels)
        product = self.inner.congruent(change)
        if isinstance(product, BorderedGram) and self.on_levels is not None:
            product = replace(product, levels=product.levels + self.on_levels)
        return product.plus(np.zeros(self.columns.size), self.penalty @ matrix, self.columns.dense)


class Rotation(Reparameterization):
    """A change to the coefficients of principal axes, whose cross-products must not be multiplied out."""

    DENSE_ENTRIES = 2**62

    def inner_gram(self, outer: Gram) -> RotatedGram:
        inner = outer.plain.plus(_ROUNDING * np.abs(outer.diagonal()))
        return RotatedGram(inner, self.matrix, self.matrix[:0], self.inner_structure, self.levels)


def principal_axes(
    stored: Reparameterization, spans: Sequence[slice], gram: Gram, magnitudes: Array
) -> tuple[list[Array], Rotation]:
    """For each span of `stored` columns, the matrix that rotates it; and the change to the rotated columns.

    The axes are the eigenvectors of a plain `gram`. Rounding mixes only the weak ones, among themselves.
    """
    structure = stored.inner_structure
    sizes, corner = np.sqrt(magnitudes[structure.dense]), gram.block(structure.dense)
    to_stored, matrices, rotations = stored.matrix @ np.eye(len(sizes)), [], []
    for span in spans:
        own = np.flatnonzero(to_stored[span].any(axis=0) & (sizes > 0))
        axes = np.linalg.eigh(corner[np.ix_(own, own)] / np.outer(sizes[own], sizes[own]))[1]
        matrices.append(to_stored[span, own] / sizes[own] @ axes)
        rotations.append(np.zeros((len(own), len(sizes))))
        rotations[-1][:, own] = axes.T * sizes[own]
    rotation = np.vstack(rotations)
    outer = Structure.stacked(len(rotation), (one.shape for one in stored.outer_structure.factors))
    # The stored sparse columns follow the dense ones, which are now another number.
    moved = Reparameterization(rotation[:, :0], outer, stored.outer_structure).levels
    return matrices, Rotation(rotation, outer, structure, None if moved is None else moved @ stored.levels)
