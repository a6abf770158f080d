"""New rows that continue the series of a model with AR(1) errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.columns import Column
from gamlab.data.frame import Frame, one_frame
from gamlab.data.partitions import LocalPartitions
from gamlab.data.rows import DataRows, blaming
from gamlab.data.series import PLACE, SPAN
from gamlab.data.source import Table
from gamlab.data.values import as_numbers, positions
from gamlab.errors import DataError, GamlabError
from gamlab.families.response import prior_weights
from gamlab.fitting.fitted import FittedModel, Outcome
from gamlab.frame.dependence import series_labels
from gamlab.frame.series import Series
from gamlab.limits import rows_at_once
from gamlab.linalg import Covariance
from gamlab.prediction.tails import model_rows

_RESIDUAL = "\0residual"


class Continuation(NamedTuple):
    """For each new row, the `last` training row of its series, and the correlation `r` with that one."""

    last: Frame
    r: Array

    @classmethod
    def of(cls, model: FittedModel, table: Table) -> Continuation:
        series, serial = model.settings.series, model.fit.serial
        if not (series and serial and model.fit.family.is_least_squares):
            raise GamlabError(
                "forecast() needs a Gaussian model with AR(1) errors and the identity link. For others, "
                "use get_prediction()."
            )
        ends = _last_rows(one_frame(LocalPartitions(model.rows("forecast()").pairs().gather(_ends))))
        numbers, times = np.divmod(ends.values[PLACE], SPAN)
        rows = DataRows.read(table, [name for name in series.columns if name != series.start], {})
        codes = np.full(len(rows), numbers[-1])
        if series.groups:
            labels = series_labels([rows.values[name] for name in series.groups])
            codes = labels.lookup(positions(labels.levels, series.labels), -1, np.int64)
        found = np.minimum(numbers.searchsorted(codes), len(numbers) - 1)
        if series.time:
            steps = _steps(series, rows) - times[found]
        else:
            steps = pd.Series(codes).groupby(codes).cumcount().to_numpy() + 1.0
        steps[numbers[found] != codes] = np.inf  # a new series owes nothing to the past
        if (is_past := ~(steps > 0)).any():
            raise DataError(
                f"A forecast must come a whole number of steps after the last row of its series, and the "
                f"{series.time!r} of row {rows.index[is_past].tolist()[0]!r} does not. Use predict()."
            )
        return cls(ends.take(found), serial.rho**steps)

    def take(self, rows: Array | slice) -> Continuation:
        return Continuation(self.last.take(rows), self.r[rows])

    def _carried(self, frame: Frame) -> Array:
        return self.r * np.sqrt(prior_weights(self.last) / prior_weights(frame))

    def shifts(self, frame: Frame) -> Array:
        """The expected errors of the new rows, which the `frame` holds."""
        return self._carried(frame) * self.last.values[_RESIDUAL]

    def variances(self, model: FittedModel, frame: Frame, covariance: Covariance) -> Array:
        """Those of the shifted means. An error in the coefficients is in the last residual too."""
        design, carried, variances = model.design, self._carried(frame), np.empty(len(frame))
        for start in range(0, len(frame), step := rows_at_once(design.size)):
            own = slice(start, start + step)
            rows, last = (model_rows(model, one.take(own)) for one in (frame, self.last))
            variances[own] = covariance.variances(rows - carried[own, None] * last)
        return variances


def _ends(pair: tuple[Frame, Outcome]) -> Frame:
    frame, (observed, eta) = pair
    return _last_rows(frame.with_values(_RESIDUAL, observed.y - eta[0]))


def _last_rows(frame: Frame) -> Frame:
    """The last row of each series, in the order of their numbers."""
    order = np.argsort(frame.values[PLACE], kind="stable")
    return frame.take(order[np.diff(frame.values[PLACE][order] // SPAN, append=-1) != 0])


def _steps(series: Series, rows: DataRows) -> Array:
    assert series.time and series.clock
    values, kind, scale = rows.values[series.time], rows.kinds[series.time], series.clock.scale
    with blaming(series.time):
        return series.clock.steps(
            as_numbers(Column(series.time, scale or "number", 0.0).conform(values, kind))
        )
