"""A model's smoothing parameters: their order, their values, and the penalties that each multiplies."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import diags_array, eye_array, kron

from gamlab.arrays import Array
from gamlab.design.design import Design
from gamlab.errors import GamlabError
from gamlab.linalg import (
    Sparse,
    level_root,
)
from gamlab.saved import Saved
from gamlab.terms.base import Term
from gamlab.terms.smooth_term import SmoothTerm, TermPenalty


@dataclass(frozen=True, eq=False)
class SmoothingParameters(Saved, tag="smoothing parameters"):
    """The smoothing parameters in mgcv's order.

    Attributes
    ----------
    labels : tuple of str
    values : ndarray
        Their values. Before the fit, NaN for those that it estimates.
    is_free : ndarray
        Which the fit estimates.
    owners : tuple of tuple of int
        For each smooth term, the parameter of each of its penalties, and then of any angles. The value of an
        angle's parameter is its exponential, so that all are positive and are searched on the log scale.
    parametric_owners : tuple of tuple of int
        The same for each parametric term that has penalties.
    """

    labels: tuple[str, ...]
    values: Array
    is_free: Array
    owners: tuple[tuple[int, ...], ...]
    parametric_owners: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, design: Design, given: Sequence[float] | None = None) -> SmoothingParameters:
        """Collect the design's parameters. Entries of `given` that are not negative fix them."""
        index: dict[object, int] = {}
        labels: list[str] = []
        fixed, owners = [], {}
        for term in sorted(design.penalized, key=lambda one: one.side):
            stated = [penalty.sp for penalty in term.penalties] + [None] * term.angles
            keys = [(term.link_id or term, j) for j in range(len(stated))]
            for j, (key, sp) in enumerate(zip(keys, stated, strict=True)):
                if key not in index:
                    index[key] = len(labels)
                    name = term.penalty_names[j] if j < len(term.penalty_names) else j + 1
                    labels.append(f"{term.label}{name}" if len(keys) > 1 else term.label)
                    fixed.append(np.nan if sp is None else sp)
            owners[term] = tuple(index[key] for key in keys)
        values = np.array(fixed, dtype=float)
        if given is not None:
            if len(given) != len(labels):
                raise GamlabError(
                    f"sp has {len(given)} values, and the model has {len(labels)} smoothing parameters "
                    f"({', '.join(labels)}). Give one for each, or -1 for one to estimate."
                )
            values = np.where(np.isnan(values) & (np.asarray(given) >= 0), given, values)
        parametric = tuple(owners[term] for term in design.parametric if term.penalties)
        return cls(
            tuple(labels), values, np.isnan(values), tuple(map(owners.__getitem__, design.smooth)), parametric
        )

    @property
    def all_owners(self) -> tuple[tuple[int, ...], ...]:
        """The parameters of each of `Design.penalized`."""
        return self.parametric_owners + self.owners

    def penalties(self, design: Design) -> Iterator[tuple[Term, TermPenalty, int]]:
        """Each penalty, with its term and the position of its parameter."""
        for term, owners in zip(design.penalized, self.all_owners, strict=True):
            yield from (
                (term, penalty, owner) for penalty, owner in zip(term.penalties, owners, strict=False)
            )

    def all_fixed(self) -> SmoothingParameters:
        return replace(self, is_free=np.zeros_like(self.is_free))

    def values_of(self, design: Design, term: SmoothTerm) -> Array:
        return self.values[list(self.owners[design.smooth.index(term)])]

    def penalty_of(self, design: Design, term: SmoothTerm) -> Any:
        """A term's total penalty, as a sparse matrix if it is diagonal or has levels."""
        values = self.values_of(design, term)
        if field := term.sparse_penalty:
            return values[0] * field.matrix
        if term.angles:
            root = level_root(np.log(values), term.component.width)
            return Sparse(kron(eye_array(term.size // len(root)), root.T @ root))
        matrices = [value * one.matrix for value, one in zip(values, term.penalties, strict=True)]
        if all(one.ndim == 1 for one in matrices):
            return Sparse(diags_array(sum(matrices, np.zeros(term.size))))
        return sum(np.diag(one) if one.ndim == 1 else one for one in matrices)

    def redundant(self, design: Design) -> list[Array]:
        """Groups of free parameters that can stand in for each other, as positions among the free ones.

        They are those of a term with redundant penalties, or of independent effects of the same levels.
        """
        owners: dict[Hashable, list[int]] = {}
        for term, own in zip(design.smooth, self.owners, strict=True):
            if term.has_redundant_penalties:
                owners[term] = list(own)
            elif term.is_iid and (grouping := term.component.grouping):
                owners.setdefault((term.predictors, grouping.variables, term.by_level), []).extend(own)
        free = np.flatnonzero(self.is_free)
        groups = (np.flatnonzero(np.isin(free, own)) for own in owners.values() if len(own) > 1)
        return [group for group in groups if len(group) > 1]
