"""A model's terms in their places among its coefficients, and its matrix for any rows."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.design.orthogonalization import Orthogonalization
from gamlab.design.sparsity import by_factor
from gamlab.limits import MAX_COEFFICIENTS, MAX_MODEL_SIZE
from gamlab.linalg import Structure
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.levels import LevelPlacement
from gamlab.matrix.model_matrix import ModelMatrix, Placement
from gamlab.saved import Saved, require, require_sizes
from gamlab.terms.base import Term
from gamlab.terms.by_variables import side_by_side
from gamlab.terms.parametric import ParametricTerm
from gamlab.terms.smooth_term import SmoothTerm

T = TypeVar("T", bound=Term)


@dataclass(frozen=True, eq=False)
class Design(Saved, tag="design"):
    """All parametric columns in R's order, then all smooth columns in the formula's.

    The model matrix holds the parametric columns in an orthonormal basis. Coefficients in that basis are
    *orthogonalized* ones; `reported` and `orthogonalized` convert, and change only parametric entries.

    Attributes
    ----------
    parametric, smooth : tuple of Term
    orthogonalizations : tuple of Orthogonalization
        One for each predictor.
    """

    parametric: tuple[ParametricTerm, ...]
    smooth: tuple[SmoothTerm, ...]
    orthogonalizations: tuple[Orthogonalization, ...]

    def check_state(self) -> None:
        require(self.terms == in_sequence(self.terms), "its terms are out of place")
        require(all(first.by_level in (None, 0, 1) for first, *_ in self.calls.values()), "it lost a level")
        require_sizes([self.size], MAX_MODEL_SIZE, "its design")
        require(len(self.structure.dense) <= 2 * MAX_COEFFICIENTS, "its design has an impossible size")
        require(
            len(self.structure.sparse) == sum(term.size * term.is_sparse for term in self.terms),
            "it lost levels",
        )
        sharing = (index for term in self.terms for index in term.sharing)
        require(all(index in range(self.n_predictors) for index in sharing), "a term is in no predictor")
        # Blocks store the columns that constraints and contrasts reduce to a term's, but only by so much.
        stored = 0
        for term in self.smooth:
            grouping = None if term.is_sparse else term.component.grouping
            stored += prod(one.size for one in term.component.margins) * (grouping.cells if grouping else 1)
        require(
            stored <= 16 * (self.structure.width + sum(one.size for one in self.smooth if one.by)) + 4000,
            "its terms are far smaller than their bases",
        )

    def with_smooths(self, terms: Iterable[SmoothTerm]) -> Design:
        return replace(self, smooth=in_sequence(terms, self.parametric_size))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return self.parametric + self.smooth

    @cached_property
    def penalized(self) -> tuple[ParametricTerm | SmoothTerm, ...]:
        """The parametric terms that have penalties, and then the smooth ones."""
        return (*(term for term in self.parametric if term.penalties), *self.smooth)

    @property
    def shaped(self) -> list[SmoothTerm]:
        """The terms that have a shape."""
        return [term for term in self.smooth if term.has_shape]

    @property
    def n_predictors(self) -> int:
        return len(self.orthogonalizations)

    @property
    def has_matrix(self) -> bool:
        """Whether the predictors are Xβ."""
        return all(term.has_matrix for term in self.smooth)

    @cached_property
    def calls(self) -> dict[Hashable, list[SmoothTerm]]:
        """The smooth terms by their `call_key`: each alone, or with the other levels of its ``by``."""
        calls: dict[Hashable, list[SmoothTerm]] = {}
        for term in self.smooth:
            calls.setdefault(term.call_key, []).append(term)
        return calls

    def columns_of(self, term: SmoothTerm) -> slice | None:
        """Where another design's term stands in this one, if it does."""
        levels = self.calls.get(term.call_key, ())
        return next((one.columns for one in levels if one.by_level == term.by_level), None)

    @cached_property
    def structure(self) -> Structure:
        """The zeros of the cross-product to use: those between the levels of its sparse terms."""
        return Structure(
            self.size, tuple(np.hstack([one.positions for one in own]) for own in self._factors())
        )

    def with_sparse(self, sparse: Collection[Term]) -> Design:
        """The design in which just these terms are held level by level."""
        parametric = tuple(term.updated(is_sparse=term in sparse) for term in self.parametric)
        held = (terms[0].held(terms, terms[0] in sparse) for terms in self.calls.values())
        return replace(self, parametric=parametric).with_smooths(term for terms in held for term in terms)

    @property
    def term_calls(self) -> list[Sequence[Term]]:
        """All the terms, each alone or with the other levels of its ``by``."""
        return [*([term] for term in self.parametric), *self.calls.values()]

    def _factors(self, without: Collection[Term] = ()) -> list[list[LevelPlacement]]:
        if not any(term.is_sparse for term in self.terms):
            return []
        placed = ((terms, terms[0].by_levels(terms)) for terms in self.term_calls if terms[0].is_sparse)
        return by_factor(replace(one, is_used=_is_used(terms, without)) for terms, one in placed if one)

    @cached_property
    def parametric_size(self) -> int:
        return sum(term.size for term in self.parametric)

    @cached_property
    def size(self) -> int:
        """The number of coefficients."""
        return self.terms[-1].columns.stop if self.terms else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return tuple(name for term in self.terms for name in term.names)

    @cached_property
    def in_predictor(self) -> Array:
        """For each predictor, which coefficients it has."""
        own = ([term for term in self.terms if k in term.predictors] for k in range(self.n_predictors))
        return np.array([self.mask(terms) for terms in own])

    def mask(self, terms: Iterable[Term]) -> Array:
        """Which coefficients belong to these terms."""
        mask = np.zeros(self.size, dtype=bool)
        for term in terms:
            mask[term.columns] = True
        return mask

    def parametric_in(self, predictor: int) -> list[ParametricTerm]:
        return [term for term in self.parametric if predictor in term.predictors]

    def intercept(self, predictor: int) -> int | None:
        """The position of a predictor's intercept."""
        return next((term.start for term in self.parametric_in(predictor) if not term.covariates), None)

    def reported(self, orthogonalized: Array) -> Array:
        """Coefficients, or the rows of a covariance root, for the columns as the formula wrote them."""
        reported = orthogonalized.copy()
        for one in self.orthogonalizations:
            reported[one.columns] = one.inverse @ orthogonalized[one.columns]
        return reported

    def orthogonalized(self, reported: Array) -> Array:
        """The inverse of `reported`."""
        orthogonalized = reported.copy()
        for one in self.orthogonalizations:
            orthogonalized[one.columns] = one.upper @ reported[one.columns]
        return orthogonalized

    def rows(self, frame: Frame, without: Collection[Term] = ()) -> Array:
        """The dense model matrix, in reported columns, with zeros for the terms left out."""
        rows = np.zeros((len(frame), self.size))
        for term in self.parametric:
            rows[:, term.columns] = term.rows(frame)
        for one in self._smooth_placements(self.calls.values(), without):
            rows[:, one.columns] = one.component.rows(frame) if one.is_used else 0
        for left_out in without:
            rows[:, left_out.columns] = 0
        return rows

    def matrix(
        self,
        builder: MatrixBuilder,
        without: Collection[Term] = (),
        *,
        reused: bool = True,
    ) -> ModelMatrix:
        """The model matrix of the builder's rows, in orthogonalized columns. Smooths `without` may be zeros.

        If it is `reused` for many passes, its blocks and parametric columns are stored where memory allows.
        """
        placements = []
        for index, one in enumerate(self.orthogonalizations):
            if len(one.columns):
                component = one.component(self.parametric_in(index))
                component = builder.held(component) if reused else component
                placements.append(Placement(component, one.columns, index))
        for term in self.parametric:
            if own := Orthogonalization.own_component(term):
                placements += [Placement(own, term.columns, index) for index in term.predictors]
        placements += self._smooth_placements(
            [one for one in self.calls.values() if not one[0].is_sparse], without
        )
        factors = self._factors([term for term in without if term.is_smooth])
        return builder.matrix(placements, self.structure, self.n_predictors, factors, reused=reused)

    @staticmethod
    def _smooth_placements(
        calls: Iterable[list[SmoothTerm]], without: Collection[Term]
    ) -> Iterator[Placement]:
        for terms in calls:
            columns = slice(terms[0].start, terms[-1].columns.stop)
            component, is_used = side_by_side(terms), _is_used(terms, without)
            yield from (Placement(component, columns, index, is_used) for index in terms[0].predictors)


def _is_used(terms: Sequence[Term], without: Collection[Term]) -> bool:
    return not without or any(term not in without for term in terms)


def in_sequence(terms: Iterable[T], start: int = 0) -> tuple[T, ...]:
    """The terms, placed one after another."""
    placed = []
    for term in terms:
        placed.append(term if term.start == start else term.updated(start=start))
        start += term.size
    return tuple(placed)
