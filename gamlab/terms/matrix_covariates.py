"""Smooths of matrices, which add ``Σⱼ Lᵢⱼ f(Xᵢⱼ)`` to row i.

The function f is built like any other, from the entries of the matrices in place of rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions
from gamlab.data.sample import Sample
from gamlab.errors import DataError
from gamlab.linalg import eigen, explained_columns
from gamlab.matrix.builder import EntryBuilder, MatrixBuilder
from gamlab.matrix.component import Component
from gamlab.matrix.summation import has_equal_rows
from gamlab.terms.data import TermData
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.smooth_term import SmoothTerm

T = TypeVar("T", bound=SmoothTerm)

#: As in mgcv, a basis learns from each distinct entry once, if they are less than this share of all.
_FEW_DISTINCT = 0.9
#: Distinct entries are gathered in one process, and so only up to this many.
_MOST_DISTINCT = 20_000_000
#: Row sums that differ by less than this share of the rows' absolute sums differ by rounding.
_SAME_SUMS = 1e-12
#: A function vanishes if its sums have less than this share of the squares of the term's columns.
_VANISHING = 1e-14
#: Dropping a column with this share of a vanishing function tilts f by that function, times the inverse.
_FAIR_PART = 0.05


def build_summed(linked: Sequence[PenalizedTerm], data: TermData) -> list[PenalizedTerm]:
    """Terms of matrices that take one basis, as `PenalizedTerm.build` gives them."""
    names = tuple(dict.fromkeys(name for term in linked for name in term.covariates))
    for term in linked:
        if not any(_varies(data.builder, name) for name in term.variables):
            raise DataError(
                f"{term.label} is the same in every row. For a coefficient curve, give the signal as by=."
            )
    used = {name for term in linked for name in term.variables}
    variables = {name: replace(data.variables[name], suffixes=None) for name in used}
    builder = _entry_builder(data.builder, names, may_merge=len(linked) == 1)
    entries = EntryData(
        variables, builder, data.knots, data.select, data.dates, tuple(linked), rows=data.builder
    )
    return linked[0].build(entries)


@dataclass(frozen=True, eq=False, kw_only=True)
class EntryData(TermData):
    """Data whose `builder` has a row for each entry of the matrices. `rows` has the model's own."""

    rows: MatrixBuilder

    def multiplies(self, term: SmoothTerm) -> bool:
        """Whether ``by`` has row sums that vary, so that a constant in f differs from the intercept."""
        if (by := term.by) is None or self.variables[by].levels is not None:
            return False
        sums = Sample(self.rows.frames.map(partial(_row_sums, by)))
        return bool(sums.maximum[0] - sums.minimum[0] > _SAME_SUMS * sums.maximum[1])

    def on_rows(self, term: T) -> T:
        """The term summed over the columns, less a column for each unpenalized function that then vanishes.

        In ``te(X, Lag)``, a centred line in the lag alone sums to zero in every row.
        """
        assert isinstance(term, PenalizedTerm)
        term = term.updated(component=replace(term.component, is_summed=True))
        if not term.null_dimension:
            return term
        free = term.unpenalized_directions()
        # A centred term has given up the constant, so a function with equal sums vanishes too.
        constant = [] if self.multiplies(term) or term.is_positive else [Component(())]
        gram = self.rows.gram([*constant, term.component.times(free), term.component])
        floor = _VANISHING * gram[len(constant) :, len(constant) :].trace()
        if constant:
            gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
        values, vectors = eigen(gram[: term.null_dimension, : term.null_dimension])
        vanishing = free @ vectors[:, values <= floor]
        if not vanishing.size:
            return term
        if vanishing.shape[1] == term.size:
            raise DataError(f"{term.label} is the same in every row. Remove it from the formula.")
        # The last columns go, as in mgcv, but only those with a fair part in such a function.
        least_part = _FAIR_PART * np.abs(vanishing).max(axis=0).min()
        is_kept = explained_columns(vanishing[::-1].T, np.full(term.size, least_part))[::-1]
        return term.transformed(np.eye(term.size)[:, is_kept], lost=vanishing.shape[1])


def _row_sums(name: str, frame: Frame) -> Array:
    return np.column_stack([frame.values[name].sum(axis=1), np.abs(frame.values[name]).sum(axis=1)])


def _entry_builder(rows: MatrixBuilder, names: tuple[str, ...], may_merge: bool) -> EntryBuilder:
    """The entries of some matrices, or the distinct combinations of them if many are tied."""
    frames = rows.frames
    entries = frames.map(lambda frame: _frame_of(names, [frame.values[name] for name in names]))
    builder = EntryBuilder(entries, rows.is_large)
    most = min(_FEW_DISTINCT * builder.size, _MOST_DISTINCT)
    varying = [name for name in names if _varies(rows, name)]
    # One covariate, which its basis must sort in any case, usually settles it.
    if not may_merge or any(len(builder.sample((name,)).distinct) >= most for name in varying):
        return builder
    distinct = frames.map(partial(_combinations, names)).ordered(distinct=True)
    if len(distinct) >= most:
        return builder
    columns = distinct[np.arange(len(distinct))].reshape(len(distinct), -1).T.copy()
    return EntryBuilder(LocalPartitions([_frame_of(names, list(columns))]), rows.is_large)


def _varies(rows: MatrixBuilder, name: str) -> bool:
    """Whether a variable differs between rows."""
    parts = rows.frames.gather(lambda frame: (has_equal_rows(own := frame.values[name]), own[:1]))
    are_equal, first_rows = zip(*parts, strict=True)
    return not (all(are_equal) and has_equal_rows(np.concatenate(first_rows)))


def _frame_of(names: Sequence[str], matrices: Sequence[Array]) -> Frame:
    values = {name: matrix.ravel() for name, matrix in zip(names, matrices, strict=True)}
    return Frame(pd.RangeIndex(matrices[0].size), values)


def _combinations(names: Sequence[str], frame: Frame) -> Array:
    """The combinations of entries, less those repeats that are quick to find."""
    matrices = [frame.values[name] for name in names]
    varying = [position for position, matrix in enumerate(matrices) if not has_equal_rows(matrix)]
    is_new = np.ones(matrices[0].shape, dtype=bool)
    if len(varying) < 2:
        position, *_ = varying or [0]
        matrices[position] = ordered = np.sort(matrices[position], axis=0) if varying else matrices[0]
        is_new[1:] = ordered[1:] != ordered[:-1]
    return matrices[0][is_new] if len(names) == 1 else np.column_stack([one[is_new] for one in matrices])
