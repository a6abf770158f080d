"""The coefficients in which a model is fitted: those that make its penalties diagonal.

A diagonal penalty can grow without bound and lose no accuracy, and its determinant is a product.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from gamlab.arrays import Array
from gamlab.design.build import parametric_design, with_dense
from gamlab.design.design import Design
from gamlab.errors import DataError, GamlabError
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.linalg import (
    Correlated,
    Diagonalized,
    Gram,
    Penalties,
    PlacedField,
    Reparameterization,
    dependent_columns,
    diagonalize,
    explained_columns,
    null_vector,
    nullity,
)
from gamlab.matrix.builder import MatrixBuilder
from gamlab.messages import listing
from gamlab.terms.parametric import ParametricTerm
from gamlab.terms.smooth_term import SmoothTerm

#: Below this share of its trace, an entry of a penalty's diagonal is rounding error.
_NEGLIGIBLE = 1e-11
#: Cross-products resolve a column's new part down to about this share of its sum of squares.
_RANK_TOLERANCE = 1e-11
#: Rotated ones resolve this share of its length, given the error in a penalty's null space.
_ROTATED_RANK_TOLERANCE = 1e-9
#: Columns with more than this share of a null direction take part in it.
_OVERLAP = 1e-3
#: A sparse penalty that exceeds the information by more than this would swamp it with rounding error.
_STIFFEST_FIELD = 1e9


class NeedsDense(DataError):
    """Unpenalized columns overlap among the sparse ones, from which none can be dropped."""


class Coordinates:
    """A change from a design's orthogonalized coefficients to the fitting ones.

    Attributes
    ----------
    reparameterization : Reparameterization
        From fitting coefficients to orthogonalized ones.
    penalties : Penalties
    source : ndarray
        For each fitting coefficient, an orthogonalized column of the same term. Aliased columns have none.
    aliasing : ndarray
        Orthogonalized coefficients that, by the cross-product, give zero in every row.
    """

    def __init__(self, design: Design, parameters: SmoothingParameters, gram: Gram) -> None:
        self._design, self._parameters, self._gram = design, parameters, gram
        self._diagonalized: dict[Hashable, Diagonalized] = {}
        self._terms = [
            (term.columns, *self._diagonalize(term, owners))
            for term, owners in zip(design.penalized, parameters.all_owners, strict=True)
        ]
        self._assemble(None)
        self._drop_aliased(self.reparameterization.inner_gram(gram))

    def _diagonalize(
        self, term: ParametricTerm | SmoothTerm, owners: tuple[int, ...]
    ) -> tuple[list[int], Diagonalized]:
        active = [j for j in range(len(term.penalties)) if self._parameters.values[owners[j]] != 0]
        if term.sparse_penalty and not active:
            raise NeedsDense(
                f"{term.label} has too many regions to go unpenalized. Give it an sp above zero."
            )
        # The levels of a factor ``by`` share their penalties.
        if (key := tuple(term.penalties[j] for j in active) or term) not in self._diagonalized:
            null_dimension = term.null_dimension if len(active) == len(term.penalties) else None
            self._diagonalized[key] = diagonalize(
                [term.penalties[j].root for j in active], term.size, null_dimension
            )
        if term.is_sparse and len(self._diagonalized[key].roots):
            raise NeedsDense(f"The penalties of {term.label} are too uneven for so many levels. Lower k.")
        return [owners[j] for j in active], self._diagonalized[key]

    def _correlated(self, term: SmoothTerm, owners: tuple[int, ...]) -> Correlated:
        is_free, values = self._parameters.is_free, self._parameters.values[list(owners)]
        columns = self.source.searchsorted(term.start) + np.arange(term.size).reshape(
            -1, term.component.width
        )
        if is_free[list(owners)].all():
            return Correlated(columns, np.cumsum(is_free)[list(owners)] - 1, None)
        if not (values > 0).all():
            raise GamlabError(
                f"sp must give all {len(owners)} parameters of {term.label}, above zero, or none."
            )
        return Correlated(columns, np.empty(0, dtype=np.intp), np.log(values))

    def _assemble(self, kept: Array | None) -> None:
        size, parameters = self._design.size, self._parameters
        bases = [(columns, form.basis) for columns, _, form in self._terms if form.basis is not None]
        self.reparameterization = Reparameterization.within(self._gram.structure, bases, kept)
        self.source = np.arange(size) if kept is None else kept
        pairs = zip(self._design.smooth, parameters.owners, strict=True)
        correlated = tuple(self._correlated(term, owners) for term, owners in pairs if term.angles)
        values = np.where(parameters.is_free, np.nan, parameters.values)
        fields = tuple(
            PlacedField(field, slice(*self.source.searchsorted([term.start, term.columns.stop]).tolist()))
            for term in self._design.smooth
            if (field := term.sparse_penalty)
        )
        self.penalties = Penalties.of(self._terms, size, self.source, values, correlated, fields)

    def _drop_aliased(self, gram: Gram) -> None:
        """Drop unpenalized columns that others explain. In ``x + s(x)``, the smooth keeps its line.

        A term with a shape comes before all others, since what it left to them would be free of its shape.
        """
        size, null = self._design.size, np.flatnonzero(~self.penalties.is_penalized)
        is_covariate = self._design.mask(term for term in self._design.parametric if term.covariates)
        has_shape = self._design.mask(self._design.shaped)
        self.aliasing, null = np.zeros(size), null[np.lexsort([is_covariate[null], ~has_shape[null]])]
        if self.penalties.null_dimension > len(null):
            self._drop_beside_fields(gram, null, int((~is_covariate[null]).sum()))
            return
        if not len(null):
            return
        if gram.structure.has_sparse(null):
            self._refuse_sparse_aliasing(gram, np.sort(null))
            if not len(null := null[gram.structure.levels[null] < 0]):
                return
        if gram.is_rotated:
            aliased = explained_columns(
                root := gram.root(null), _ROTATED_RANK_TOLERANCE * np.linalg.norm(root, axis=0)
            )
        else:
            aliased = dependent_columns(gram.block(null), _RANK_TOLERANCE)
        if aliased.any():
            self.aliasing[null] = null_vector(gram.block(null), _RANK_TOLERANCE * gram.diagonal()[null])[0]
            self.aliasing = self.reparameterization.outer(self.aliasing)
            self._assemble(np.setdiff1d(np.arange(size), null[aliased]))

    def _drop_beside_fields(self, gram: Gram, null: Array, before: int) -> None:
        """The same where fields leave directions free. Those come after the first `before` columns."""
        free, labels = (
            self.penalties.null_spaces,
            [one.label for one in self._design.smooth if one.sparse_penalty],
        )
        refusal = NeedsDense(
            f"The rows cannot tell the levels of the separate parts of the map in {listing(labels, 5)} from "
            "the other terms, and the model is too large to drop some. Give each island a neighbour."
        )
        if len(null) > MAX_COEFFICIENTS:
            raise refusal
        products = gram @ free
        joint = np.block([[gram.block(null), products[null]], [products[null].T, free.T @ products]])
        order = np.r_[:before, len(null) : len(joint), before : len(null)]
        aliased = order[dependent_columns(joint[np.ix_(order, order)], _RANK_TOLERANCE)]
        is_informed = all(
            (gram.diagonal()[own] @ field.constants).all() for field, own in self.penalties.fields
        )
        if not is_informed or (aliased >= len(null)).any() or gram.structure.has_sparse(null[aliased]):
            raise refusal
        if len(aliased):
            self._assemble(np.setdiff1d(np.arange(self._design.size), null[aliased]))

    def _refuse_sparse_aliasing(self, gram: Gram, null: Array) -> None:
        shares = np.zeros(self._design.size)
        shares[null] = nullity(gram.plain.selected(null))
        if shares[gram.structure.sparse].sum() > _OVERLAP:
            labels = [term.label for term in self._design.terms if shares[term.columns].sum() > _OVERLAP]
            raise NeedsDense(
                f"The rows cannot tell apart all the columns of {listing(labels, 5)}, and the model is "
                "too large to drop some. Remove covariates that are constant within levels, and levels with "
                "too few rows."
            )

    def check_fixed_fields(self) -> None:
        """Raise `NeedsDense` for a given sp that only a diagonal penalty can bear."""
        information = self._gram.diagonal()[self.source]
        for _, columns in self.penalties.fields:
            if self.penalties.fixed[columns].max() > _STIFFEST_FIELD * information[columns].max():
                raise NeedsDense("A Markov field of so many regions cannot bear so large an sp. Lower it.")

    def balanced(self) -> Array:
        """Log smoothing parameters that give each penalty the trace of its columns' cross-product.

        The search starts here. They use the orthogonalized columns, as rounding rotates the fitting ones.
        """
        parameters, information = self._parameters, self._gram.diagonal()
        available, traces = np.zeros((2, len(parameters.labels)))
        for term, penalty, owner in parameters.penalties(self._design):
            traces[owner] += (trace := penalty.diagonal.sum())
            available[owner] += information[term.columns] @ (penalty.diagonal > _NEGLIGIBLE * trace)
        log_sp = np.log(
            np.divide(available, traces, out=np.ones(len(traces)), where=available > 0)[parameters.is_free]
        )
        for one in self.penalties.correlated:  # between equal penalties, an angle would have no effect
            log_sp[one.parameters[: one.columns.shape[1]]] += np.arange(one.columns.shape[1])[
                : len(one.parameters)
            ]
        return log_sp

    @property
    def aliased(self) -> Array:
        """The orthogonalized columns that stand for a dropped direction of their term."""
        return np.bincount(self.source, minlength=self._design.size) == 0


def penalized_gram(
    design: Design, smoothing: SmoothingParameters, information: Gram
) -> tuple[Coordinates, Gram]:
    """The fitting coefficients at these parameters, and H + S in them."""
    coordinates = Coordinates(design, smoothing.all_fixed(), information)
    penalty = coordinates.penalties.at(np.empty(0))
    return coordinates, penalty.added_to(coordinates.reparameterization.inner_gram(information))


def identified(
    design: Design, builder: MatrixBuilder, coordinates_of: Callable[[Design], Coordinates]
) -> tuple[Design, Coordinates]:
    """The design less its aliased parametric columns, and its coordinates. `coordinates_of` sees it last."""
    while True:
        try:
            coordinates = coordinates_of(design)
            coordinates.check_fixed_fields()
        except NeedsDense:
            choices = (lambda term: not term.spans_groups, lambda term: not term.is_random, lambda term: True)
            if not (
                denser := next(filter(None, (with_dense(design, builder, one) for one in choices)), None)
            ):
                raise
            design = denser
            continue
        aliased = coordinates.aliased
        if not any(aliased[one.columns].any() for one in design.orthogonalizations):
            return design, coordinates
        # Later orthogonalized columns contain earlier ones, so one cannot simply be left out.
        kept = parametric_design(design.parametric, design.n_predictors, builder, {*np.flatnonzero(aliased)})
        design = replace(design, orthogonalizations=kept.orthogonalizations)
