"""Learning a model's variables from the training rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.follow_up import EVENTS
from gamlab.data.frame import Frame, Padding
from gamlab.data.partitions import LocalPartitions, Partitions
from gamlab.data.rows import FREQUENCIES, OFFSET, SUBSET, WEIGHTS, DataRows
from gamlab.data.source import Table, as_partitions, column_names, index_names
from gamlab.errors import GamlabError
from gamlab.families.response import TRIALS, ResponseForm
from gamlab.families.survival.response import check_status, event_code
from gamlab.formula.expression import Expression
from gamlab.frame import roles
from gamlab.frame.complete_rows import NOTHING_ASIDE, Aside, read_rows
from gamlab.frame.description import checked_variables
from gamlab.frame.evaluation import EvaluatedRows, usable_rows
from gamlab.frame.follow_up import with_follow_up, with_limits
from gamlab.frame.groups import with_groups
from gamlab.frame.regions import with_all_regions
from gamlab.frame.selection import counts_of, repeated, select_rows, with_repeats_marked
from gamlab.frame.variables import Variables
from gamlab.terms.parsing import ParsedModel, parse_model
from gamlab.terms.spec import ModelSpec

#: The arguments that have a value for each row, and their names among the variables.
ROW_ARGUMENTS = {"weights": WEIGHTS, "offset": OFFSET, "subset": SUBSET, "freq_weights": FREQUENCIES}


@dataclass(frozen=True, eq=False)
class Training:
    """The training rows, evaluated.

    Attributes
    ----------
    parsed : ParsedModel
        Give it to `learn_parsed` to learn again from other rows.
    spec : ModelSpec
        With any times among its options in days.
    variables : Variables
    frames : Partitions of Frame
        One for each part of the data.
    dropped_missing, dropped_zero_weight, dropped_by_subset : int
        The rows left out. Binomial rows without trials count as having zero weight.
    kept : Partitions
        For each part, its number of rows and a mask of those in use, or None for all.
    aside : Partitions of DataRows
        All rows of the data, with any columns that were asked for beside the formula's.
    table : DataFrame, dict or None
        The data, if they are one table in memory.
    frequencies : Partitions or None
        For each part, how often the `frames` repeat each row in use.
    padding : Padding or None
    """

    parsed: ParsedModel
    spec: ModelSpec
    variables: Variables
    frames: Partitions[Frame]
    dropped_missing: int
    dropped_zero_weight: int
    dropped_by_subset: int
    kept: Partitions[tuple[int, Array | None]]
    aside: Partitions[DataRows]
    table: Table | None
    frequencies: Partitions[Array] | None = None
    padding: Padding | None = None

    @property
    def rows(self) -> int:
        """The number of rows in use, with their repeats."""
        return self.variables.rows

    def positions(self) -> Array | None:
        """Where the rows in use stand in the data, each once, or None if none was dropped."""
        if not (self.dropped_missing or self.dropped_zero_weight or self.dropped_by_subset):
            return None
        return np.flatnonzero(np.concatenate(self.kept.gather(_as_mask)))

    def repeated_positions(self) -> Array | None:
        """The same, with each as often as it counts."""
        if self.frequencies is None:
            return self.positions()
        used = np.flatnonzero(np.concatenate(self.kept.gather(_as_mask)))
        return np.repeat(used, np.concatenate(self.frequencies.gather(lambda counts: counts)))


def _as_mask(kept: tuple[int, Array | None]) -> Array:
    return np.ones(kept[0], dtype=bool) if kept[1] is None else kept[1]


def learn_variables(
    formula: str | Sequence[str],
    data: Any,
    *,
    missing: str = "drop",
    scope: Mapping[str, Any] | None = None,
    aside: Aside = NOTHING_ASIDE,
    form: ResponseForm = TRIALS,
    **by_row: Any,
) -> Training:
    """Parse the formula, drop the rows that cannot be used, and learn the variables from the rest.

    `scope` holds the caller's names. It may supply functions and constants, but never rows. `by_row` holds
    any of the `ROW_ARGUMENTS`, as text or as arrays.
    """
    tables = as_partitions(data)
    outline = tables.outline()
    names, skipped = column_names(outline), index_names(outline)
    parsed = parse_model(formula, names, scope or {}, skipped, as_texts(by_row), form.spans_formulas)
    return learn_parsed(parsed, tables, missing=missing, aside=aside, form=form, **by_row)


def as_texts(by_row: Mapping[str, Any]) -> dict[str, str]:
    """The arguments that name columns, or are expressions in them."""
    return {name: value for name, value in by_row.items() if isinstance(value, str)}


def learn_parsed(
    parsed: ParsedModel,
    data: Any,
    *,
    missing: str = "drop",
    aside: Aside = NOTHING_ASIDE,
    form: ResponseForm = TRIALS,
    **by_row: Any,
) -> Training:
    """The second half of `learn_variables`."""
    if missing not in ("drop", "raise", "exclude"):
        raise GamlabError(f"missing= is 'drop', 'exclude' or 'raise', not {missing!r}.")
    given = {ROW_ARGUMENTS[name]: value for name, value in by_row.items() if value is not None}
    if form.holds_follow_up:
        parsed = with_follow_up(parsed, WEIGHTS in given)
    if censoring := parsed.spec.follow_up if form.holds_limits else None:
        parsed = with_limits(parsed, censoring)
    expressions, rules, given = _expressions(parsed, given)
    tables: Partitions[Table] = as_partitions(data)
    rows, whole = read_rows(tables, expressions | rules, given, aside)
    selection = select_rows(rows, expressions, rules, parsed.functions, missing)
    selection, found = usable_rows(parsed, selection, form, missing)
    kept = selection.rows.map(lambda part: (len(part), part.kept))
    padding = _padding(selection.chosen, kept) if missing == "exclude" else None
    if frequencies := selection.rows.map(counts_of) if FREQUENCIES in rules else None:
        found = EvaluatedRows.of(parsed, selection.expressions, selection.rows.map(repeated).stored(), form)
    if parsed.group_notes is None:
        parsed = with_groups(parsed, found.expressions, found.values)
        factors = {name: one for name, one in parsed.expressions.items() if one is not expressions.get(name)}
        found = found.adding(parsed, factors)
    parsed, variables = with_all_regions(parsed, checked_variables(parsed, found, selection.rules))
    spec = parsed.spec.with_smooths(lambda term: term.in_days(variables.in_days))
    table = tables.parts[0] if isinstance(tables, LocalPartitions) and len(tables.parts) == 1 else None
    frames = found.values.join(found.rows).map(variables.training_frame)
    if censoring and censoring.status:
        check_status(frames, variables[censoring.status], event_code(variables[censoring.status]))
    if frequencies:
        frames = frames.join(frequencies).map(with_repeats_marked)
    return Training(
        parsed, spec, variables, frames, *selection.dropped(), kept, whole, table, frequencies, padding
    )


def _expressions(
    parsed: ParsedModel, given: Mapping[str, Any]
) -> tuple[dict[str, Expression], dict[str, Expression], dict[str, Any]]:
    """The model's variables, the rules that choose or repeat rows, and what was `given` under their names."""
    given, expressions = dict(given), parsed.expressions | roles.curves(parsed)[1]
    arguments = {
        key: parsed.arguments.get(key.strip("()"))
        or Expression("column", value if isinstance(value, str) else key)
        for key, value in given.items()
    }
    if parsed.spec.follow_up and parsed.spec.follow_up.status == EVENTS:
        given[EVENTS], marks = given.pop(WEIGHTS), arguments.pop(WEIGHTS)
        expressions[EVENTS] = replace(marks, value=EVENTS) if marks.value == WEIGHTS else marks
    expressions |= {key: arguments.pop(key) for key in (WEIGHTS, OFFSET) if key in given}
    return expressions, arguments, given


def _padding(chosen: Partitions[DataRows], kept: Partitions[tuple[int, Array | None]]) -> Padding | None:
    """The rows that results are to have, if some of the `chosen` were dropped."""
    if not isinstance(chosen, LocalPartitions):
        raise GamlabError(
            'missing="exclude" and na.exclude need the rows in memory. Use predict(data), which gives NaN '
            "in incomplete rows."
        )
    pairs = zip(chosen.parts, kept.gather(_as_mask), strict=True)
    is_used = np.concatenate([mask if part.kept is None else mask[part.kept] for part, mask in pairs])
    first, *others = (part.index for part in chosen.parts)
    return None if is_used.all() else Padding(first.append(others), is_used)
