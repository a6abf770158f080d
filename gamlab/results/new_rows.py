"""Running a computation over the user's new rows, and labelling its result with them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions
from gamlab.data.rows import OFFSET, WEIGHTS, not_a_column
from gamlab.data.source import Table, as_partitions, column_names, narrowed, select
from gamlab.design.design import Effect
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel

Labelled: TypeAlias = pd.Series | pd.DataFrame


def weights_of(model: FittedModel, newdata: Any, weights: Any) -> Any:
    """The weights given, or else the name of the fit's column of weights if `newdata` has it."""
    if weights is not None or newdata is None or WEIGHTS not in model.variables:
        return weights
    (source,) = model.variables[WEIGHTS].sources
    return source if source in column_names(as_partitions(newdata).outline()) else None


def names_needed(model: FittedModel, excluded: list[Effect], with_offset: bool) -> list[str]:
    """The variables that a prediction without these terms reads."""
    effects = [effect for effect in model.design.effects if not (effect.smooth and effect in excluded)]
    names = dict.fromkeys(name for effect in effects for name in effect.variables)
    return [*names, OFFSET] if with_offset and OFFSET in model.variables.predictors else list(names)


def over_rows(
    model: FittedModel,
    newdata: Any,
    names: list[str],
    offset: Any,
    compute: Callable[[Frame], Labelled],
    weights: Any = None,
) -> Any:
    """Apply `compute` to the complete rows of each part, and give the others NaN."""
    if newdata is None:
        if offset is not None or weights is not None:
            raise GamlabError("offset= and weights= describe new rows, so they need newdata.")
        return model.rows("Predicting without newdata").frames.map(compute).concatenated()
    variables = model.variables

    def of_table(table: Table) -> Labelled:
        frame, complete = variables.evaluate(table, names, offset)
        variables.warn_of_extrapolation(frame)
        result = compute(frame if weights is None else _weighted(frame, table, weights, complete))
        if complete is None:
            return result
        result = result.set_axis(np.flatnonzero(complete)).reindex(range(len(complete)))
        return result.set_axis(
            table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(complete))
        )

    tables = as_partitions(newdata)
    if not isinstance(tables, LocalPartitions):
        for argument, value in {"offset": offset, "weights": weights}.items():
            if np.ndim(value):
                raise not_a_column(argument)
        tables = narrowed(tables, variables.sources(names, offset) + [weights] * isinstance(weights, str))
    return tables.map(of_table).concatenated()


def _weighted(frame: Frame, table: Table, weights: Any, complete: Array | None) -> Frame:
    values = np.asarray(
        select(table, [weights])[1][weights] if isinstance(weights, str) else weights, dtype=float
    )
    rows = len(frame) if complete is None else len(complete)
    if values.shape not in ((), (rows,)) or (values < 0).any():
        raise GamlabError(
            f"weights must be one number that is not negative, or one for each of the {rows} rows."
        )
    values = np.broadcast_to(np.where(values > 0, values, np.nan), rows)
    return Frame(frame.index, frame.values, values if complete is None else values[complete], frame.offset)
