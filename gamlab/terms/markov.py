"""Markov random fields over regions: ``s(g, bs="mrf", xt=list(nb=nb))`` (Wood 2017, section 5.8.1)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.regions import RegionBasis
from gamlab.errors import OptionError
from gamlab.limits import MAX_COEFFICIENTS, MAX_LEVEL_COEFFICIENTS
from gamlab.linalg import Field, Sparse
from gamlab.matrix.component import Component, Margin
from gamlab.messages import listing
from gamlab.saved import require
from gamlab.terms.base import Role
from gamlab.terms.data import TermData
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.smooth_term import SmoothTerm, TermPenalty

T = TypeVar("T", bound=SmoothTerm)

REGION_ROLE = Role.GROUPING | Role.REGION | Role.LABELS
#: From this many coefficients, a field is quicker with its penalty sparse.
SPARSE_SIZE = 400
#: The most free levels of separate parts, which are dense vectors even then.
_MOST_PARTS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkovField(PenalizedTerm, tag="Markov field"):
    """A value for each region, penalized by its differences from its neighbours'.

    A large one holds its penalty and constraint as a `field`. It then has a coefficient for every region, and
    its entry in `penalties` has only the size of the true one.
    """

    field: Field | None = None

    basis, names_groups = "mrf", True

    def check_state(self) -> None:
        super().check_state()
        require(
            not self.field or self.is_sparse and len(self.field.sizes) == self.size, "a penalty is misshapen"
        )

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return REGION_ROLE, *(Role.NONE,) * len(self.covariates[1:])

    @property
    def sparse_penalty(self) -> Field | None:
        return self.field

    @property
    def is_ordinary(self) -> bool:
        return self.field is None

    @property
    def spans_groups(self) -> bool:
        return bool(self.field) or any(
            one.basis and one.basis.is_indicators for one in self.component.margins
        )

    def unconstrained(self, data: TermData) -> Self:
        call, (name, *others) = self.call, self.covariates
        if others:
            raise call.refuse('bs="mrf" takes one factor. Use te() to join it with other covariates.', "bs")
        if call.options.get("m") is not None:
            raise call.refuse("a Markov field takes no m. Give another penalty in xt.", "m")
        graph = _Graph.of(self, name, data)
        size, k = len(graph.counts), call.whole_number("k", call.per_margin("k")[0], 2)
        if k in (None, size) and size * data.repeats >= SPARSE_SIZE and (term := self._sparse(graph, data)):
            return term
        term = graph.dense(self, k or size, data)
        return term.with_penalties([term.penalties[0].root], term.null_dimension, data)

    def _sparse(self, graph: _Graph, data: TermData) -> Self | None:
        """The term with a `field`, if it can have one."""
        by, size = data.variables[self.by] if self.by else None, len(graph.counts)
        self.call.check_size(size * data.repeats, MAX_LEVEL_COEFFICIENTS)
        is_centred = by is None or by.levels is not None or by.minimum == by.maximum
        constraints = (graph.counts / np.linalg.norm(graph.counts))[:, None][:, : int(is_centred)]
        rescaling = 1 / float(abs(graph.penalty).sum(axis=0).max())
        field = Field(graph.penalty * rescaling, constraints)
        most_free = 0 if data.select else _MOST_PARTS
        if self.is_unpenalized or field.null_dimension > most_free or np.isnan(field.log_determinant):
            return None
        return self.updated(
            component=Component((), None, data.cells(self.covariates)),
            penalties=(TermPenalty(np.sqrt(field.sizes), rescaling),),
            null_dimension=field.null_dimension,
            notes=graph.notes,
            is_sparse=True,
            field=field,
        )

    def held(self, copies: Sequence[Self], is_sparse: bool) -> list[Self]:
        if is_sparse or self.field is None:
            return super().held(copies, is_sparse)
        _check_dense_size(self, self.size * len(copies))
        (penalty,), margin = self.penalties, Margin(self.covariates, RegionBasis(self.size))
        root = self.field.root()
        dense = self.updated(
            component=Component((margin, *self.component.margins)),
            penalties=(TermPenalty(root, penalty.rescaling, penalty.sp),),
            null_dimension=self.size - len(root),
        )
        for constraint in self.field.constraints.T:
            dense = dense.constrained(constraint)
        shared = {name: getattr(dense, name) for name in ("component", "penalties", "null_dimension")}
        return [one.updated(**shared, is_sparse=False, field=None) for one in copies]


def region_margin(term: T, name: str, k: Any, default_k: int, data: TermData) -> T:
    """The term with the columns and natural penalty of one margin, over the regions of a factor."""
    graph = _Graph.of(term, name, data)
    return graph.dense(term, term.call.whole_number("k", k, 2) or min(default_k, len(graph.counts)), data)


@dataclass(frozen=True, eq=False)
class _Graph:
    """The regions of the factor `name`: their penalty, their `counts` of rows, and notes for the summary."""

    name: str
    penalty: Sparse
    counts: Array
    notes: tuple[str, ...]

    @classmethod
    def of(cls, term: SmoothTerm, name: str, data: TermData) -> _Graph:
        """A part of the map that has neither rows nor links gets a level of mean zero, like a new group."""
        levels = data.variables[name].levels or ()
        penalty = term.regions[name].in_order(levels).penalty
        if not penalty.count_nonzero():
            raise OptionError('no region has a neighbour. For independent effects, use bs="re".', "xt")
        counts = data.builder.frames.total(
            lambda frame: np.bincount(frame.values[name], minlength=len(levels))
        )
        field, notes = Field.of(penalty), []
        is_informed = counts @ field.constants > 0
        if (parts := int(is_informed.sum())) > 1:
            notes.append(
                f"The map of {term.label} has {parts:,} separate parts, whose levels are not smoothed. "
                "To smooth an island towards its coast, make them neighbours."
            )
        if len(empty := np.flatnonzero(counts == 0)):
            names = listing([levels[place] for place in empty], 5)
            notes.append(
                f"{term.label} has no rows in {len(empty):,} of its {len(levels):,} regions: {names}."
            )
        return cls(name, field.grounded(~is_informed), counts.astype(float), tuple(notes))

    def dense(self, term: T, k: int, data: TermData) -> T:
        """The term with an indicator for each region, or with the `k` patterns that are smoothest."""
        size, field = len(self.counts), Field.of(self.penalty)
        if k > size:
            raise OptionError(f"k={k} is more than the {size:,} regions. Lower it.", "k")
        if k <= (parts := field.null_dimension):
            raise OptionError(f"k must be above {parts:,}, the number of separate parts of the map.", "k")
        _check_dense_size(term, k * data.repeats)
        if k < size and np.isnan(field.log_determinant) and size > MAX_COEFFICIENTS:
            raise OptionError(f"beyond {MAX_COEFFICIENTS:,} regions, {_SPARSE_KIND}", "xt")
        try:
            if k == size:
                basis, root = RegionBasis(size), field.root()
            else:
                # mgcv counts a region without rows as having one.
                values, patterns = field.smoothest(np.maximum(self.counts, 1), k)
                basis, root = RegionBasis(size, patterns), np.diag(np.sqrt(values))[values > 0]
        except np.linalg.LinAlgError:
            raise OptionError("penalty must be positive semi-definite. Check its signs.", "xt") from None
        if not len(root):
            raise OptionError(f"the penalty leaves {k} or more patterns free. Raise k.", "k")
        component, penalties = Component((Margin((self.name,), basis),)), (TermPenalty(root),)
        return term.updated(
            component=component, penalties=penalties, null_dimension=k - len(root), notes=self.notes
        )


_SPARSE_KIND = "the penalty must be positive definite, apart from a constant in each separate part."


def _check_dense_size(term: SmoothTerm, size: int) -> None:
    if size > MAX_COEFFICIENTS:
        raise term.call.refuse(
            f"it would have {size:,} ordinary coefficients, and the limit is {MAX_COEFFICIENTS:,}. Give it a "
            "lower k. To stay sparse, a field must have no k, no fx=TRUE and no islands under select=True, "
            f"and {_SPARSE_KIND}",
            "k",
        )
