"""Describing each evaluated variable by its levels or its range."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from gamlab.data.columns import Column
from gamlab.data.frame import Contrast, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.rows import OFFSET, WEIGHTS, DataRows, blaming, refuse_infinite
from gamlab.data.values import Labels, Tally, as_numbers
from gamlab.formula.expression import Expression
from gamlab.frame import roles
from gamlab.frame.evaluation import EvaluatedRows, with_finite
from gamlab.frame.selection import RowRule
from gamlab.frame.variables import Variables
from gamlab.terms.parsing import ParsedModel


def checked_variables(parsed: ParsedModel, found: EvaluatedRows, rules: dict[str, RowRule]) -> Variables:
    """Describe each variable, and check that it can play its part."""
    columns, expressions, evaluated = found.columns, found.expressions, found.values
    if found.limits:  # the family checks them
        evaluated = evaluated.map(partial(with_finite, found.limits))
    described = {name: _describe(name, value, columns, evaluated) for name, value in expressions.items()}
    roles.refuse_extreme_units(described.values())
    offsets = roles.offsets(parsed.spec, OFFSET in expressions)
    roles.check_kinds(parsed, described, offsets)
    roles.warn_of_slopes_as_text(parsed, described)
    return Variables(
        described=described,
        columns=columns,
        expressions=expressions,
        response=parsed.spec.response,
        predictors=roles.predictors(parsed.spec, any(offsets)),
        offsets=offsets,
        curves=roles.curves(parsed)[0],
        random=roles.random_factors(parsed.spec),
        rows=evaluated.total(len),
        functions=parsed.functions,
        notes=parsed.group_notes or (),
        rules=rules,
        summed=roles.summed(parsed.spec, described),
    )


def _describe(
    name: str, expression: Expression, columns: Mapping[str, Column], evaluated: Partitions[DataRows]
) -> Variable:
    if expression.kind == "column":
        column = columns[expression.value]
        if name in (WEIGHTS, OFFSET) and column.kind == "bool":
            return Variable(name, (column.name,))
        contrast = None if column.levels is None else _default_contrast(column.ordered)
        return Variable(
            name,
            (column.name,),
            column.levels,
            column.ordered,
            suffixes=_suffixes(len(column.means)) if column.means else None,
            contrast=contrast,
            minimum=column.minimum,
            maximum=column.maximum,
        )
    values = evaluated.map(lambda rows: rows.values[name])
    if name in (WEIGHTS, OFFSET):
        values = values.map(as_numbers)
    if any(values.gather(lambda part: isinstance(part, Labels) and len(part) > 0)):
        tally = Tally.over(values)
        with blaming(name):
            levels = tally.levels()
        contrast = tally.contrast or _default_contrast(tally.ordered)
        return Variable(name, expression.sources, levels, tally.ordered, contrast=contrast)
    extents = values.gather(lambda part: (part.min(), part.max(), part.shape[1:]) if len(part) else None)  # type: ignore[union-attr]
    lows, highs, shapes = zip(*filter(None, extents), strict=True)
    if min(lows) == -np.inf or max(highs) == np.inf:
        refuse_infinite(evaluated, name)
    suffixes = _suffixes(shapes[0][0]) if shapes[0] else None
    return Variable(
        name, expression.sources, suffixes=suffixes, minimum=float(min(lows)), maximum=float(max(highs))
    )


def _suffixes(width: int) -> tuple[str, ...]:
    return tuple(f"[{position}]" for position in range(width))


def _default_contrast(ordered: bool) -> Contrast:
    return Contrast("Poly" if ordered else "Treatment")
