"""The rows that marginal effects average over, and their groups."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arguments import check_size
from gamlab.arrays import Array
from gamlab.data.columns import Column, learn_columns
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.data.rows import OFFSET, WEIGHTS, DataRows
from gamlab.data.source import Table, as_partitions, narrowed
from gamlab.effects import grids
from gamlab.effects.averages import GroupSums
from gamlab.effects.axes import Points, axis_named, column_name, find_axis, is_derived, plain, sources
from gamlab.effects.unshrinking import Unshrinking
from gamlab.errors import DataError, GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.frame.variables import Variables
from gamlab.limits import TERM_ENTRIES
from gamlab.prediction.domains import admitted
from gamlab.prediction.evaluation import LinearEstimate, portable_for_means
from gamlab.prediction.predictors import row_weights
from gamlab.terms.base import Term
from gamlab.threads import single_blas

#: The values that some axes take in place of each row's own: one for all rows, or one for each.
Change = Callable[[Frame], Points]
_LEAST_BLOCK_ROWS = 1_000
_NO_ROWS = "newdata has no complete row to average over."


@dataclass(frozen=True, eq=False)
class Population:
    """Blocks of rows, whose weights are those of the averages.

    Attributes
    ----------
    model : FittedModel
    terms : list of Term
        Those that the predictions include.
    frames : Partitions of Frame
    by : dict of Column
        By the name to show, the axes that define the groups.
    groups : pandas.MultiIndex
        The combinations of those axes that have rows, in order.
    unshrinking : Unshrinking or None
    """

    model: FittedModel
    terms: list[Term]
    frames: Partitions[Frame]
    by: dict[str, Column]
    groups: pd.MultiIndex
    unshrinking: Unshrinking | None

    @classmethod
    def of(
        cls, model: FittedModel, terms: list[Term], frames: Partitions[Frame], by: dict[str, Column]
    ) -> Population:
        if matrices := [
            name for name, axis in by.items() if axis.means or axis.name in model.variables.summed
        ]:
            raise GamlabError(f"by= needs one value for each row, and {matrices[0]} is a matrix.")
        rows = max(TERM_ENTRIES // model.fit.structure.width, _LEAST_BLOCK_ROWS)
        frames, names = frames.split(lambda frame: frame.chunks(rows)), [axis.name for axis in by.values()]
        found = {(0,)}
        if names:
            found = frames.reduce(lambda frame: set(_groups_of(frame, names).unique()), operator.or_)
        return cls(
            model, terms, frames, by, pd.MultiIndex.from_tuples(sorted(found)), Unshrinking.of(model, terms)
        )

    @property
    def places(self) -> pd.DataFrame:
        """A row for each group."""
        levels = (self.groups.get_level_values(j).to_numpy() for j in range(len(self.by)))
        columns = {name: plain(axis, own) for (name, axis), own in zip(self.by.items(), levels, strict=True)}
        return pd.DataFrame(columns, range(len(self.groups)))

    def averages(self, changes: Sequence[Change], along: str | None = None) -> LinearEstimate:
        """For each change, each mean and each group, the average prediction, or its slope `along` an axis."""
        model, terms, groups = portable_for_means(self.model), self.terms, self.groups
        unshrinking = self.unshrinking
        size, names = len(changes) * len(groups), [axis.name for axis in self.by.values()]
        check_size(size, model.fit.structure.width, "The gradient", "Choose fewer groups or values.")

        def of_frame(frame: Frame) -> tuple[LinearEstimate, Array]:
            weights = np.ones(len(frame)) if frame.weights is None else frame.weights
            codes = groups.get_indexer(_groups_of(frame, names)) if names else np.zeros(len(frame), dtype=int)
            sums = GroupSums(model, terms, frame, weights, codes, len(groups), unshrinking)
            at = sums.means if along is None else partial(sums.slopes, axis=along)
            parts = [one for change in changes for one in at(change(frame))]
            return LinearEstimate.stacked(parts), np.bincount(codes, weights, len(groups))

        with single_blas:
            total, weights = self.frames.total(of_frame)
        return total * np.resize(1 / weights, len(total.values))


def _groups_of(frame: Frame, names: Sequence[str]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([grids.require_column(frame.values, name) for name in names])


def training_population(
    model: FittedModel, terms: list[Term], by: Sequence[str], weights: bool | str
) -> Population:
    """The rows of the fit, weighted by its own weights and trials if asked."""
    variables, portable = model.variables, model.without_rows()
    if model.training is None:
        raise GamlabError("This model was saved without its rows. Pass the rows to average over as newdata=.")
    if isinstance(weights, str) and not (
        WEIGHTS in variables and variables.expressions[WEIGHTS].value == weights
    ):
        raise GamlabError(
            f"The fit had no weights {weights!r}. Pass the data as newdata= to use that column."
        )
    try:
        axes = {name: axis_named(variables, find_axis(variables, name, "by=")) for name in by}
    except GamlabError as error:
        raise GamlabError(f"{error} To group by another, pass the data as newdata=.") from None
    frames = model.training.frames.map(
        lambda frame: replace(frame, weights=row_weights(portable, frame) if weights else None)
    )
    return Population.of(model, terms, frames, axes)


def new_population(
    model: FittedModel,
    terms: list[Term],
    by: Sequence[str],
    weights: bool | str,
    newdata: Any,
    offset: Any,
    moving: Collection[str],
) -> Population:
    """The complete rows of `newdata`, ready for the `moving` axes to change. Any column may group them."""
    if weights is True:
        raise GamlabError("With newdata, weights= is the name of one of its columns.")
    variables, names = model.variables, grids.names_of(terms)
    offsets = (name for _, name in grids.offsets_reading(variables, moving))
    keys = sources(variables, *grids.readers(variables, names, moving), *offsets)
    columns = {key: variables.columns[column_name(variables, key)] for key in keys if key not in names}
    axes = {
        name: axis_named(variables, name)
        for name in by
        if is_derived(variables, name) and name not in variables.columns
    }
    others = [name for name in by if name not in axes] + ([weights] if weights else [])
    names += [*axes, *[OFFSET] * (OFFSET in variables.predictors)]
    tables = narrowed(as_partitions(newdata), [*variables.sources(names, offset), *others])
    learned = _learned(tables, others, by) if others else {}
    if weights and (learned[weights].kind != "number" or (learned[weights].minimum or 0) < 0):
        raise DataError(f"The weights {weights!r} must be numbers that are not negative.")
    columns |= {WEIGHTS: learned[weights]} if weights else {}
    for name in set(by) - set(axes):
        axes[name] = replace(learned[name], name=f"(by) {name}")
        columns[axes[name].name] = learned[name]
    frames = tables.map(partial(_new_frame, variables, names, offset, columns))
    if bounded := [term for term in terms if term.domains]:
        frames = frames.map(lambda frame: frame.take(admitted(bounded, frame)))
    frames = frames.stored()
    if not frames.total(len):
        raise DataError(_NO_ROWS)
    return Population.of(model, terms, frames, {name: axes[name] for name in by})


def _learned(tables: Partitions[Table], names: Sequence[str], labels: Collection[str]) -> dict[str, Column]:
    rows = tables.map(lambda table: DataRows.read(table, names, {}))
    rows.gather(lambda one: one.require_vectors(names))
    rows = rows.map(lambda one: one.without(one.incomplete()))
    if not rows.total(len):
        raise DataError(_NO_ROWS)
    return learn_columns(rows, frozenset(labels))


def _new_frame(
    variables: Variables, names: Sequence[str], offset: Any, columns: Mapping[str, Column], table: Table
) -> Frame:
    """The named variables of a table's complete rows, with more `columns` under their keys."""
    frame, complete = variables.evaluate(table, names, offset)
    variables.warn_of_extrapolation(frame)
    if not columns:
        return frame
    rows = DataRows.read(table, list(dict.fromkeys(one.name for one in columns.values())), {})
    rows = rows.without(None if complete is None else ~complete)
    if (missing := rows.incomplete()) is not None:
        frame, rows = frame.take(~missing), rows.without(missing)
    values = dict(frame.values)
    for key, column in columns.items():
        values[key] = column.coded(
            column.conform(column.shaped(rows.values[column.name]), rows.kinds[column.name])
        )
    weights = values.pop(WEIGHTS, None)
    frame = replace(frame, values=values, weights=weights)
    return frame if weights is None else frame.take(weights > 0)
