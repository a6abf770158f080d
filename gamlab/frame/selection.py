"""Which rows the arguments and missing values leave, and how often each counts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.columns import Column, conform, learn_columns, with_gaps_as_levels
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.data.rows import FREQUENCIES, REPEAT, SUBSET, WEIGHTS, DataRows, blaming, find
from gamlab.data.values import Labels, Values, as_numbers
from gamlab.errors import DataError
from gamlab.formula.expression import Expression, Functions, columns_keeping_gaps
from gamlab.formula.names import pointing_at
from gamlab.formula.origin import Origin
from gamlab.frame.complete_rows import drop_incomplete, drop_weightless
from gamlab.limits import MAX_REPEATED_ROWS
from gamlab.saved import Saved


@dataclass(frozen=True, eq=False)
class RowRule(Saved, tag="row rule"):
    """What chose or repeated the training rows, and the columns that it read. Predictions need neither."""

    expression: Expression
    columns: dict[str, Column]

    @classmethod
    def learn(cls, expression: Expression, rows: Partitions[DataRows], functions: Functions) -> RowRule:
        """The rows may have gaps, as in ``is.na(x) | x > 0``, so each column learns from its own values."""
        rows, columns = rows.map(lambda part: part.only(expression.sources)), dict[str, Column]()
        for name in expression.sources:
            present = rows.map(partial(_present, name))
            is_empty = not present.total(len)
            columns |= {name: Column(name, "number", 0.0)} if is_empty else learn_columns(present, {name})
        with pointing_at(Origin(expression.text, 0, len(expression.text))):
            learned = expression.learn(rows.map(partial(conform, columns=columns)), functions, columns)
            if not learned.sources:
                raise ValueError("it is a constant, not a value for each row")
        return cls(learned, columns)

    def values(self, functions: Functions, rows: DataRows) -> Values:
        conformed = conform(rows.only(self.expression.sources), self.columns)
        return self.expression.evaluate(conformed.values, functions)


def _present(name: str, rows: DataRows) -> DataRows:
    return (own := rows.only([name])).without(own.incomplete())


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """The `rows` in use, among those `chosen` by ``subset`` from the data's `total`.

    `expressions` are the model's variables, in which the weights have learned from rows of weight zero too.
    """

    rows: Partitions[DataRows]
    chosen: Partitions[DataRows]
    total: int
    weightless: int
    expressions: dict[str, Expression]
    rules: dict[str, RowRule]

    def dropped(self) -> tuple[int, int, int]:
        """How many rows were left out for missing values, for a weight of zero, and by ``subset``."""
        chosen = self.chosen.total(len)
        return chosen - self.rows.total(len) - self.weightless, self.weightless, self.total - chosen


def select_rows(
    rows: Partitions[DataRows],
    expressions: dict[str, Expression],
    rules: Mapping[str, Expression],
    functions: Functions,
    missing: str,
) -> SelectedRows:
    """Apply the `rules` of ``subset`` and ``freq_weights``, then drop incomplete and weightless rows."""
    learned, total = dict[str, RowRule](), rows.total(len)
    needed = {source for one in expressions.values() for source in one.sources}
    if SUBSET in rules and total:
        counted = rules[FREQUENCIES].sources if FREQUENCIES in rules else ()
        learned[SUBSET], rows = _chosen_rows(rules[SUBSET], rows, functions, {*needed, *counted})
    if FREQUENCIES in rules and total:
        learned[FREQUENCIES], rows = _with_frequencies(rules[FREQUENCIES], rows, functions, needed)
    if with_gaps := columns_keeping_gaps(expressions.values()):
        rows = rows.map(partial(with_gaps_as_levels, names=with_gaps))
    chosen, rows = rows, drop_incomplete(rows, missing)
    complete = rows.total(len)
    if FREQUENCIES in rules:
        rows = drop_weightless(rows, counts_of)
    if WEIGHTS in expressions:
        rows, weights = _weighted_rows(expressions[WEIGHTS], rows, functions)
        expressions = expressions | {WEIGHTS: weights}
    return SelectedRows(rows, chosen, total, complete - rows.total(len), expressions, learned)


def _weighted_rows(
    weights: Expression, rows: Partitions[DataRows], functions: Functions
) -> tuple[Partitions[DataRows], Expression]:
    """The rows whose weight is not zero, and the weights with any summaries in them taken over all rows."""
    name = weights.text or weights.value
    if weights.kind == "column":
        with blaming(name):
            return drop_weightless(rows, lambda part: as_numbers(part.values[weights.value])), weights
    with blaming(name):
        rule = RowRule.learn(weights, rows, functions)
        return drop_weightless(rows, lambda part: as_numbers(rule.values(functions, part))), rule.expression


def _chosen_rows(
    expression: Expression, rows: Partitions[DataRows], functions: Functions, needed: Collection[str]
) -> tuple[RowRule, Partitions[DataRows]]:
    """The `needed` columns of the rows in a subset. As in R, it leaves out those where it is missing."""

    def chosen(part: DataRows) -> DataRows:
        values = rule.values(functions, part)
        if len(part) and not (isinstance(values, Labels) and (values.is_boolean or not values.levels)):
            raise DataError('it must be true or false in each row, as in subset="age > 18"')
        return part.only(needed).without(as_numbers(values) != 1)

    with blaming(SUBSET.strip("()")):
        rule = RowRule.learn(expression, rows, functions)
        rows = rows.map(chosen).stored()
    if not rows.total(len):
        raise DataError("subset= is true in no row, so there is nothing to fit.")
    return rule, rows


def _with_frequencies(
    expression: Expression, rows: Partitions[DataRows], functions: Functions, needed: Collection[str]
) -> tuple[RowRule, Partitions[DataRows]]:
    """The `needed` columns, and each row's count under `FREQUENCIES`."""

    def counted(part: DataRows) -> DataRows:
        own = part.only(needed)
        return own.holding(own.values | {FREQUENCIES: as_numbers(rule.values(functions, part))})

    def is_no_count(part: DataRows) -> Array:
        counts = as_numbers(part.values[FREQUENCIES])
        return ~np.isnan(counts) & ((counts < 0) | (counts != np.floor(counts)))

    with blaming(FREQUENCIES.strip("()")):
        rule = RowRule.learn(expression, rows, functions)
        rows = rows.map(counted).stored()
    if where := find(rows, is_no_count):
        raise DataError(
            f"freq_weights= counts copies of each row, but is negative or fractional in {where}. For "
            'sampling weights, use weights= with cov_type="HC1".'
        )
    if (
        total := rows.total(lambda part: np.nansum(as_numbers(part.values[FREQUENCIES])))
    ) > MAX_REPEATED_ROWS:
        raise DataError(
            f"freq_weights= stands for {total:,.0f} rows, and the limit is {MAX_REPEATED_ROWS:,}. Where the "
            "scale is known, as for poisson, binomial and nb, weights= gives the same fit at any size."
        )
    return rule, rows


def counts_of(rows: DataRows) -> Array:
    return as_numbers(rows.values[FREQUENCIES]).astype(np.intp)


def repeated(rows: DataRows) -> DataRows:
    """Each row as often as its frequency says, so that all that follows is exactly that of so many rows."""
    positions = np.repeat(np.arange(len(rows)), counts_of(rows))
    values = {name: rows.values[name][positions] for name in rows.kinds}
    return replace(rows, index=rows.index[positions], values=values, kept=None)


def with_repeats_marked(pair: tuple[Frame, Array]) -> Frame:
    frame, counts = pair
    marks = np.ones(len(frame), dtype=np.int8)
    marks[np.cumsum(counts) - counts] = 0
    return frame.with_values(REPEAT, marks)
