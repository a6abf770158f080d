"""Evaluating a model's expressions on the training rows, from which they learn their constants."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.columns import Column, conform, learn_columns
from gamlab.data.partitions import Partitions
from gamlab.data.rows import DataRows, blaming, find
from gamlab.data.values import Labels, either
from gamlab.errors import DataError, warn
from gamlab.families.response import ResponseForm
from gamlab.formula.expression import Expression
from gamlab.formula.names import pointing_at
from gamlab.formula.origin import Origin
from gamlab.frame import roles
from gamlab.frame.complete_rows import missing_in
from gamlab.frame.selection import SelectedRows
from gamlab.frame.variables import evaluate_all
from gamlab.terms.parsing import ParsedModel


@dataclass(frozen=True, eq=False)
class EvaluatedRows:
    """The `columns`, the `rows` in their form, the `expressions` with their constants, and their `values`.

    `limits` names the response if it holds the limits of intervals, which may be infinite.
    """

    columns: dict[str, Column]
    rows: Partitions[DataRows]
    expressions: dict[str, Expression]
    values: Partitions[DataRows]
    limits: str | None

    @classmethod
    def of(
        cls,
        parsed: ParsedModel,
        expressions: dict[str, Expression],
        rows: Partitions[DataRows],
        form: ResponseForm,
    ) -> EvaluatedRows:
        if not rows.total(len):
            raise DataError(
                "No rows are left to fit: each has a weight of zero, no trials or an undefined term."
            )
        finite, limits = rows, parsed.spec.response if form.holds_limits else None
        others = {one for name, own in expressions.items() if name != limits for one in own.sources}
        for name in set(expressions[limits].sources) - others if limits else ():
            finite = finite.map(partial(with_finite, name))
        columns = learn_columns(finite, roles.categorical_columns(parsed))
        conformed = rows.map(partial(conform, columns=columns))
        bare = {name: one for name, one in expressions.items() if one.kind == "column"}
        values = conformed.map(partial(evaluate_all, bare, {}))
        return cls(columns, conformed, {}, values, limits).adding(parsed, expressions)

    def adding(self, parsed: ParsedModel, expressions: Mapping[str, Expression]) -> EvaluatedRows:
        """The same with these expressions, in place of any of their names."""
        learned, evaluated = dict(self.expressions), self.values
        for name, expression in expressions.items():
            if expression.kind == "column":
                learned[name] = expression.learn(self.rows, {}, self.columns)
                continue
            with pointing_at(parsed.origins.get(name) or Origin(expression.text, 0, len(expression.text))):
                with blaming(name):
                    learned[name] = expression.learn(self.rows, parsed.functions, self.columns)
                if not learned[name].sources:
                    raise ValueError("it is a constant, not a value for each row")
                own = self.rows.map(partial(evaluate_all, {name: learned[name]}, parsed.functions)).stored()
                evaluated = evaluated.join(own).map(
                    lambda pair: pair[0].holding(pair[0].values | pair[1].values)
                )
        return replace(self, expressions=learned, values=evaluated)

    def undefined(self) -> str:
        """Say where functions gave no value, as ``log`` does below zero and ``cut`` outside its breaks."""
        computed = [name for name, expression in self.expressions.items() if expression.kind != "column"]
        places = {name: find(self.values, partial(missing_in, name)) for name in computed}
        return "; ".join(f"{name} is undefined in {where}" for name, where in places.items() if where)


def usable_rows(
    parsed: ParsedModel, selection: SelectedRows, form: ResponseForm, missing: str
) -> tuple[SelectedRows, EvaluatedRows]:
    """The selection less the rows that have an undefined term or no trials, and the values in the rest."""
    trials = parsed.spec.response if form.counts_trials else None
    found = EvaluatedRows.of(parsed, selection.expressions, selection.rows, form)
    undefined, empty = found.undefined(), found.values.total(partial(_count_empty, trials))
    if not (undefined or empty):
        return selection, found
    if undefined and missing == "raise":
        raise DataError(f"{undefined}. Correct those rows, or pass missing='drop'.")
    if undefined:
        warn(f"{undefined}. Those rows are dropped.")
    rows = selection.rows.join(found.values).map(partial(_drop_unusable, trials))
    found = EvaluatedRows.of(parsed, selection.expressions, rows, form)
    if undefined := found.undefined():
        raise DataError(f"{undefined}, even after such rows were dropped. Change the term.")
    return replace(selection, rows=rows, weightless=selection.weightless + empty), found


def with_finite(name: str, rows: DataRows) -> DataRows:
    """The rows with zeros in place of one variable's infinite values, so that it has a finite range."""
    if isinstance(values := rows.values[name], Labels):
        return rows
    return rows.holding(rows.values | {name: np.where(np.isinf(values), 0, values)})


def _without_trials(response: str | None, rows: DataRows) -> Array | None:
    if response is None:
        return None
    values = rows.values[response]
    return None if isinstance(values, Labels) or values.ndim == 1 else np.count_nonzero(values, axis=1) == 0


def _count_empty(response: str | None, rows: DataRows) -> int:
    empty = _without_trials(response, rows)
    return 0 if empty is None else int(empty.sum())


def _drop_unusable(response: str | None, pair: tuple[DataRows, DataRows]) -> DataRows:
    rows, evaluated = pair
    return rows.without(either([evaluated.incomplete(), _without_trials(response, evaluated)]))
