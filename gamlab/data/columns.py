"""What training learns about the raw columns, and how any rows are made to agree with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.partitions import Partitions
from gamlab.data.rows import Rows, blaming, refuse_infinite
from gamlab.data.source import EPOCH, days_since_epoch
from gamlab.data.text import refuse_disguised, warn_of_misspellings
from gamlab.data.values import Labels, Level, Tally, Values, as_numbers, listing
from gamlab.errors import DataError

_MICROSECONDS_IN_DAY = 86400e6


@dataclass(frozen=True)
class Column:
    """One column of the training rows.

    Attributes
    ----------
    name : str
    kind : str
        ``"number"``, ``"factor"``, ``"bool"``, ``"datetime"`` or ``"timedelta"``.
    typical : float or level
        The mean, or the most common level.
    minimum, maximum : float or None
        The range of a number or a time, in `unit`. New data may give times as such numbers.
    levels : tuple or None
        The levels of a factor or of booleans.
    ordered : bool
    categories : tuple or None
        All categories of an ordered factor, if some have no rows. They keep their ranks in ``as.numeric``
        and in comparisons.
    """

    name: str
    kind: str
    typical: Level
    minimum: float | None = None
    maximum: float | None = None
    levels: tuple[Level, ...] | None = None
    ordered: bool = False
    categories: tuple[Level, ...] | None = None

    @property
    def unit(self) -> str | None:
        """What the numbers of a time count."""
        return {"datetime": f"days since {EPOCH} UTC", "timedelta": "days"}.get(self.kind)

    def restore(self, numbers: Array) -> Array:
        """Turn numbers back into dates (in UTC) or durations. Other numbers pass through."""
        if self.unit is None:
            return numbers
        spans = np.round(np.asarray(numbers) * _MICROSECONDS_IN_DAY).astype("timedelta64[us]")
        return EPOCH + spans if self.kind == "datetime" else spans

    def conform(self, values: Values, kind: str) -> Values:
        """Values of any `kind` as this column's, with levels that training did not see coded last."""
        if kind in ("datetime", "timedelta") and kind != self.kind:
            raise DataError(f"it holds {kind} values, but was a {self.kind} in training")
        if self.levels is not None:
            known = self.categories or self.levels
            labels = Labels.of(values).aligned(known)
            unseen = labels.levels[len(known) :]
            if unseen and self.kind == "bool":
                raise DataError(f"it held booleans in training, but holds {listing(unseen)}")
            ordered = self.ordered and not unseen  # An unseen level has no rank.
            return Labels(labels.codes, labels.levels, declared=self.kind != "bool", ordered=ordered)
        if not isinstance(values, Labels):
            return values
        if not any(isinstance(level, str) for level in values.levels):
            return values.lookup(values.levels, np.nan, float)
        if self.kind == "datetime":
            try:
                return values.lookup(days_since_epoch(pd.Index(values.levels)), np.nan, float)
            except ValueError:
                raise DataError(f"it needs dates, but holds {listing(values.levels)}") from None
        return as_numbers(values)


def conform(rows: Rows, columns: Mapping[str, Column]) -> Rows:
    """The rows, with each value in the form that training gave its column."""
    values = {}
    for name, kind in rows.kinds.items():
        if not kind == columns[name].kind == "number":
            with blaming(name):
                values[name] = columns[name].conform(rows.values[name], kind)
    return rows.holding(rows.values | values) if values else rows


def learn_columns(parts: Partitions[Rows], categorical: frozenset[str]) -> dict[str, Column]:
    """Describe each column of complete rows. Text in `categorical` columns may look like numbers."""
    summaries = [summary for summary in parts.gather(_summarize) if summary]
    columns = {}
    for name in summaries[0]:
        kinds, pieces = zip(*(summary[name] for summary in summaries), strict=True)
        if len(set(kinds)) > 1:
            raise DataError(
                f"Column {name!r} mixes {' and '.join(sorted(set(kinds)))} values. Give it one type."
            )
        if isinstance(pieces[0], Tally):
            columns[name] = _factor(name, kinds[0], sum(pieces[1:], pieces[0]), name in categorical)
            continue
        sizes, totals, lows, highs = zip(*pieces, strict=True)
        if min(lows) == -np.inf or max(highs) == np.inf:
            refuse_infinite(parts, name)
        columns[name] = Column(name, kinds[0], sum(totals) / sum(sizes), min(lows), max(highs))
    return columns


def _summarize(rows: Rows) -> dict[str, tuple[str, Any]]:
    def summary(values: Values) -> Any:
        if isinstance(values, Labels):
            return Tally.of(values)
        return len(values), float(values.sum()), float(values.min()), float(values.max())

    with np.errstate(all="ignore"):
        return {
            name: (rows.kinds[name], summary(values)) for name, values in rows.values.items() if len(rows)
        }


def _factor(name: str, kind: str, tally: Tally, categorical: bool) -> Column:
    if not tally.declared and not categorical and kind == "factor":
        refuse_disguised(name, list(tally.counts))
    with blaming(name):
        levels = tally.levels()
    warn_of_misspellings(name, levels)
    commonest = max(levels, key=lambda level: tally.counts.get(level, 0))
    has_gaps = tally.ordered and tally.declared and len(levels) < len(tally.counts)
    categories = tuple(tally.counts) if has_gaps else None
    return Column(name, kind, commonest, levels=levels, ordered=tally.ordered, categories=categories)
