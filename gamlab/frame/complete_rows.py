"""Reading the training rows, and dropping those that cannot be used before anything is learned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.partitions import PART, LocalPartitions, Partitions
from gamlab.data.rows import DataRows, beside, find, not_a_column
from gamlab.data.source import Table, narrowed, select
from gamlab.data.values import missing_rows
from gamlab.errors import DataError
from gamlab.formula.expression import Expression


class Aside(NamedTuple):
    """Columns to read beside the formula's, which drop no row; and whether the order of the rows matters."""

    columns: tuple[str, ...] = ()
    in_order: bool = False


NOTHING_ASIDE = Aside()


def read_rows(
    tables: Partitions[Table], expressions: Mapping[str, Expression], given: Mapping[str, Any], aside: Aside
) -> tuple[Partitions[DataRows], Partitions[DataRows]]:
    """The columns that the expressions use, with any arrays `given` as arguments; and those aside."""
    arrays = {name: value for name, value in given.items() if not isinstance(value, str)}
    sources = dict.fromkeys(source for expression in expressions.values() for source in expression.sources)
    others = [*aside.columns, *[PART] * (aside.in_order and not isinstance(tables, LocalPartitions))]
    names = [name for name in dict.fromkeys([*sources, *others]) if name not in arrays]
    tables = narrowed(tables, [name for name in names if name != PART], aside.in_order)
    rows = _read(tables, names, arrays)
    if vectors := [*aside.columns, *(source for name in given for source in expressions[name].sources)]:
        rows.gather(lambda part: part.require_vectors(vectors))
    if not others:
        return rows, rows
    return rows.map(lambda part: part.only(sources)), rows.map(lambda part: part.only(others))


def _read(tables: Partitions[Table], names: Sequence[str], arrays: dict[str, Any]) -> Partitions[DataRows]:
    if not arrays:
        return tables.map(partial(DataRows.read, names=names, arrays={})).stored()
    if not isinstance(tables, LocalPartitions):
        raise not_a_column(next(iter(arrays)).strip("()"))
    edges = np.cumsum([0, *(len(select(table, names)[0]) for table in tables.parts)]).tolist()
    whole = tables.parts[0] if len(tables.parts) == 1 else None
    arrays = {name: beside(name.strip("()"), array, whole, edges[-1]) for name, array in arrays.items()}
    pieces = [
        {name: getattr(array, "iloc", array)[start:stop] for name, array in arrays.items()}
        for start, stop in pairwise(edges)
    ]
    return tables.join(LocalPartitions(pieces)).map(lambda pair: DataRows.read(pair[0], names, pair[1]))


def drop_incomplete(parts: Partitions[DataRows], missing: str) -> Partitions[DataRows]:
    """Drop the rows with a missing value in any column, or refuse them."""
    complete = parts.map(lambda rows: rows.without(rows.incomplete()))
    before, after = parts.total(len), complete.total(len)
    if not before:
        raise DataError("The data have no rows.")
    if after == before or after and missing != "raise":
        return complete
    names = parts.reduce(lambda rows: list(rows.values), lambda first, _: first)
    places = {name: find(parts, partial(missing_in, name)) for name in names}
    gaps = "; ".join(f"{name!r} is missing in {where}" for name, where in places.items() if where)
    if missing == "raise":
        raise DataError(f"{gaps}. Fill the gaps, or pass missing='drop'.")
    raise DataError(f"No rows are left of {before:,}: {gaps}. Fill the gaps, or leave a column out.")


def missing_in(name: str, rows: DataRows) -> Array | None:
    return missing_rows(rows.values[name])


def drop_weightless(
    parts: Partitions[DataRows], weights: Callable[[DataRows], Array]
) -> Partitions[DataRows]:
    """Drop the rows whose weight is zero."""
    if negative := find(parts, lambda rows: weights(rows) < 0):
        raise DataError(f"The weights are negative in {negative}. Weights must be zero or more.")
    return parts.map(lambda rows: rows.without(weights(rows) == 0))
