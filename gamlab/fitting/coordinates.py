"""The coefficients in which a model is fitted: those that make its penalties diagonal.

A diagonal penalty can grow without bound and lose no accuracy, and its determinant is a product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.survey import Survey
from gamlab.design.build import without_columns
from gamlab.design.design import Design, Effect, predictor_label
from gamlab.design.terms import SmoothTerm
from gamlab.errors import GamlabError
from gamlab.fitting.penalties import Penalties
from gamlab.linalg import Bordered, Substitution, dependent_columns, eigen

#: Below this share of the largest, an eigenvalue of a sum of unit penalties is rounding error.
_NEGLIGIBLE = 1e-11
#: Cross-products resolve a column's new part down to about this share of its sum of squares.
_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class SmoothingParameters:
    """The smoothing parameters in mgcv's order.

    Attributes
    ----------
    labels : tuple of str
    values : ndarray
        Their values. Before the fit, NaN for those that it estimates.
    is_free : ndarray
        Which the fit estimates.
    owners : tuple of tuple of int
        For each smooth term, the parameter of each of its penalties.
    """

    labels: tuple[str, ...]
    values: Array
    is_free: Array
    owners: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, design: Design, given: Sequence[float] | None = None) -> SmoothingParameters:
        """Collect the design's parameters. Entries of `given` that are not negative fix them."""
        index: dict[object, int] = {}
        labels: list[str] = []
        fixed, owners = [], []
        for effect in design.smooth:
            assert isinstance(effect.term, SmoothTerm)
            keys = [penalty.link or (effect, j) for j, penalty in enumerate(effect.term.penalties)]
            for key, penalty in zip(keys, effect.term.penalties, strict=True):
                if key not in index:
                    index[key] = len(labels)
                    labels.append(predictor_label(penalty.label, effect.predictor))
                    fixed.append(np.nan if penalty.sp is None else penalty.sp)
            owners.append(tuple(index[key] for key in keys))
        values = np.array(fixed, dtype=float)
        if given is not None:
            if len(given) != len(labels):
                raise GamlabError(
                    f"sp has {len(given)} values, and the model has {len(labels)} smoothing parameters "
                    f"({', '.join(labels)}). Give one for each, or -1 for one to estimate."
                )
            values = np.where(np.isnan(values) & (np.asarray(given) >= 0), given, values)
        return cls(tuple(labels), values, np.isnan(values), tuple(owners))


class _Diagonalized(NamedTuple):
    """A term's penalties: ``diag(strengths)`` on the columns of `basis`, or ``roots.T @ diag @ roots``."""

    basis: Array | None
    strengths: Array
    roots: Array


class Coordinates:
    """A change from a design's working coefficients to the fitting ones.

    Attributes
    ----------
    substitution : Substitution
        From fitting coefficients to working ones.
    penalties : Penalties
    source : ndarray
        For each fitting coefficient, a working column of the same term. Aliased columns have none.
    """

    def __init__(self, design: Design, parameters: SmoothingParameters, gram: Bordered) -> None:
        self._design, self._parameters, self._gram = design, parameters, gram
        self._terms = [
            (effect, *self._diagonalize(effect, owners))
            for effect, owners in zip(design.smooth, parameters.owners, strict=True)
        ]
        self._assemble(np.arange(design.head))
        self._drop_aliased(self.substitution.inner_gram(gram).corner)

    def _diagonalize(self, effect: Effect, owners: tuple[int, ...]) -> tuple[list[int], _Diagonalized]:
        assert isinstance(effect.term, SmoothTerm)
        active = [j for j, owner in enumerate(owners) if self._parameters.values[owner] != 0]
        matrices = [effect.term.penalties[j].matrix for j in active]
        null_dimension = effect.term.null_dimension if len(active) == len(owners) else None
        return [owners[j] for j in active], _diagonalize(matrices, effect.size, null_dimension)

    def _assemble(self, kept: Array) -> None:
        design, head = self._design, self._design.head
        basis = np.eye(head)
        roots = [term.roots for *_, term in self._terms if len(term.roots)]
        stacked = np.zeros((sum(map(len, roots)), head))
        width = design.tail_positions.shape[1]
        strengths = np.zeros((len(self._parameters.labels), head + len(stacked) + width))
        coupled, row = [], 0
        for effect, owners, term in self._terms:
            directions = effect.columns
            if effect.columns.start >= head:
                places = design.places_in_level(effect)
                directions = slice(first := head + len(stacked) + places[0], first + len(places))
                term = term._replace(strengths=term.strengths[:, : len(places)])
                if not term.strengths.any(axis=0).all():
                    raise GamlabError(
                        f"sp=0 leaves the levels of {effect.label} unpenalized. Use a factor term."
                    )
            if term.basis is not None:
                basis[effect.columns, effect.columns] = term.basis
            if count := len(term.roots):
                stacked[row : row + count, effect.columns] = term.roots
                directions, row = slice(head + row, head + row + count), row + count
                coupled.append((directions, term.roots[:, term.roots.any(axis=0)]))
            for owner, strength in zip(owners, term.strengths, strict=True):
                strengths[owner, directions] += strength
        if dropped := head - len(kept):
            basis, stacked = basis[:, kept], stacked[:, kept]
            strengths = np.hstack([strengths[:, kept], strengths[:, head:]])
            coupled = [(slice(rows.start - dropped, rows.stop - dropped), own) for rows, own in coupled]
        self.substitution = Substitution(basis)
        self.source = np.concatenate([kept, np.arange(head, design.size)])
        free = self._parameters.is_free
        fixed = self._parameters.values[~free] @ strengths[~free]
        self.penalties = Penalties(strengths[free], fixed, stacked, tuple(coupled), design.tail_positions)

    def _drop_aliased(self, gram: Array) -> None:
        """Drop unpenalized columns that others explain. In ``x + s(x)``, the smooth keeps its line."""
        null = np.flatnonzero(~self.penalties.is_penalized)
        is_covariate = np.zeros(len(gram), dtype=bool)
        for effect in self._design.parametric:
            is_covariate[effect.columns] = bool(effect.variables)
        null = null[np.argsort(is_covariate[null], kind="stable")]
        if len(null) and (aliased := dependent_columns(gram[null][:, null], _RANK_TOLERANCE)).any():
            self._assemble(np.setdiff1d(np.arange(len(gram)), null[aliased]))

    def balanced(self) -> Array:
        """Log smoothing parameters that give each penalty the trace of its columns' cross-product.

        The search starts here. Unlike the fitting coefficients, the working ones owe nothing to rounding.
        """
        parameters, information = self._parameters, self._gram.diagonal()
        available, traces = np.zeros((2, len(parameters.labels)))
        for effect, owners in zip(self._design.smooth, parameters.owners, strict=True):
            assert isinstance(effect.term, SmoothTerm)
            for penalty, owner in zip(effect.term.penalties, owners, strict=True):
                trace = penalty.diagonal.sum()
                available[owner] += information[effect.columns] @ (penalty.diagonal > _NEGLIGIBLE * trace)
                traces[owner] += trace
        return np.log(np.where(available > 0, available / traces, 1)[parameters.is_free])

    @property
    def aliased(self) -> Array:
        """The working columns that stand for a dropped direction of their term."""
        is_aliased = np.ones(self._design.size, dtype=bool)
        is_aliased[self.source] = False
        return is_aliased


def identified(
    design: Design, survey: Survey, parameters: SmoothingParameters, gram_of: Callable[[Design], Bordered]
) -> tuple[Design, Coordinates]:
    """The design less its aliased whitened columns, and its coordinates. `gram_of` sees it last."""
    while True:
        coordinates = Coordinates(design, parameters, gram_of(design))
        aliased = coordinates.aliased
        if not any(aliased[columns].any() for columns, _ in design.whitened):
            return design, coordinates
        # Later whitened columns contain earlier ones, so one cannot simply be left out.
        design = without_columns(design, np.flatnonzero(aliased), survey)


def _diagonalize(matrices: list[Array], size: int, null_dimension: int | None) -> _Diagonalized:
    """Find a basis that keeps the penalties' range and null space apart, as the ML score requires."""
    no_roots = np.empty((0, size))
    if all(matrix.ndim == 1 for matrix in matrices):
        return _Diagonalized(None, np.reshape(matrices, (-1, size)), no_roots)
    matrices = [matrix if matrix.ndim == 2 else np.diag(matrix) for matrix in matrices]
    norms = np.array([matrix.trace() for matrix in matrices])
    values, basis = eigen(reduce(np.add, map(np.divide, matrices, norms)))
    null = int((values < _NEGLIGIBLE * values[-1]).sum()) if null_dimension is None else null_dimension
    values = np.maximum(values[null:], np.finfo(float).eps * values[-1])
    strengths = np.zeros((len(matrices), size))
    if len(matrices) == 1:
        strengths[0, null:] = values * norms[0]
        return _Diagonalized(basis, strengths, no_roots)

    # Where the sum is the identity, penalties that commute share the eigenvectors of any generic mixture.
    basis[:, null:] /= np.sqrt(values)
    units = (
        np.array([basis[:, null:].T @ matrix @ basis[:, null:] for matrix in matrices]) / norms[:, None, None]
    )
    rotation = eigen(np.tensordot(np.sqrt(np.arange(len(units))), units, 1))[1]
    rotated = rotation.T @ units @ rotation
    diagonals = np.einsum("jii->ji", rotated)
    if np.abs(rotated - diagonals[:, :, None] * np.eye(size - null)).max() < 1e3 * _NEGLIGIBLE:
        basis[:, null:] = basis[:, null:] @ rotation
        strengths[:, null:] = np.where(diagonals > _NEGLIGIBLE, diagonals, 0) * norms[:, None]
        return _Diagonalized(basis, strengths, no_roots)

    spectra = [eigen(unit) for unit in units]
    roots = np.vstack([vectors.T[values > _NEGLIGIBLE] for values, vectors in spectra])
    owner = np.concatenate(
        [np.full((values > _NEGLIGIBLE).sum(), j) for j, (values, _) in enumerate(spectra)]
    )
    strengths = np.zeros((len(matrices), len(roots)))
    strengths[owner, np.arange(len(roots))] = np.concatenate(
        [values[values > _NEGLIGIBLE] for values, _ in spectra]
    )
    return _Diagonalized(basis, strengths * norms[:, None], np.pad(roots, ((0, 0), (null, 0))))
