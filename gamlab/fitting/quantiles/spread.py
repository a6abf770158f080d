"""Each row's spread, from the sizes of the residuals around the median."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.families.interfaces import QuantileFamily
from gamlab.families.quantile_loss import Residuals, SmoothedLoss
from gamlab.families.quantiles import SPREAD, START
from gamlab.families.response import prior_weights
from gamlab.fitting.quantiles.stages import FittedRows, Regression, Resolution, Stage

LOG_SIZE = Variable("\0log size", ())
#: In log |r|, this is the likelihood of the log scale of Student's t on 3 df, which resists outliers.
_LOSS = SmoothedLoss(level=0.75, bandwidth=0.5, sigma=0.25, density=0.25, floor=2.5e-4)
#: A residual can be zero, so this share of their typical size is added to each.
_LEAST_SIZE = 0.01
#: Tied rows keep this share of their weight, since a level of a factor may have no others.
_TIED_WEIGHT = 1e-3
#: Where the median's rows wait in the frames of the spread, which a fit may split further.
_MEDIAN, _WEIGHTS, _OFFSET = "\0median", "\0weights", "\0offset"


def with_spread(
    median: Stage,
    residuals: Residuals,
    resolution: Resolution,
    regression: Regression,
    family: QuantileFamily,
) -> tuple[Stage, Resolution]:
    """The stage with its rows' `SPREAD`, by a `regression` of `LOG_SIZE`, and its resolution."""
    least = residuals.blur + _LEAST_SIZE * (typical := residuals.size(_LOSS.level))
    frames = median.rows.map(partial(_log_sizes, resolution, least, typical, 1 / residuals.mean_weight))
    fitted = regression.search(family.with_losses({_LOSS.level: _LOSS}), frames).stage.rows
    # The variance of the true log spreads, by the method of moments of DerSimonian and Laird (1986).
    count, precision, first, second = fitted.total(_moments)
    between = max((second - first**2 / precision - count) / precision, 0)
    variance = fitted.total(lambda rows: (between / (1 + between / _variances(rows))).sum()) / count
    rows = fitted.map(partial(_spread_rows, first / precision, between))
    return median._replace(rows=rows), resolution._replace(spread_variance=float(variance))


def _log_sizes(
    resolution: Resolution, least: float, typical: float, weight: float, rows: FittedRows
) -> Frame:
    frame, logs = rows.frame, np.log((np.abs(rows.left_out) + least) / typical)
    values = {LOG_SIZE.name: logs, START: np.zeros(len(logs)), _MEDIAN: np.column_stack(rows[1:])}
    values |= {} if frame.weights is None else {_WEIGHTS: frame.weights}
    values |= {} if frame.offset is None else {_OFFSET: frame.offset[0]}
    # A row that its own coefficient fits says nothing of its spread. Nor does a tied one: where the median
    # rests on those their residuals vanish, though other quantiles are no better known.
    shares = (1 - rows.leverages) * np.where(rows.y == resolution.commonest, _TIED_WEIGHT, 1)
    return Frame(frame.index, frame.values | values, weight * prior_weights(frame) * shares)


def _moments(rows: FittedRows) -> Array:
    precisions = 1 / _variances(rows)
    return np.array([len(precisions), precisions.sum(), precisions @ rows.eta, precisions @ rows.eta**2])


def _variances(rows: FittedRows) -> Array:
    """Without an intercept, a row of zeros is fitted with no variance, but is no better known for that."""
    return np.where(rows.variances > 0, rows.variances, 1.0)


def _spread_rows(mean: float, between: float, rows: FittedRows) -> FittedRows:
    """The median's rows again. Their log spreads are shrunk by as much as they are uncertain."""
    values = {name: own for name, own in rows.frame.values.items() if name != LOG_SIZE.name}
    values[SPREAD] = np.exp((rows.eta - mean) * between / (between + _variances(rows)))
    median, weights, offset = values.pop(_MEDIAN), values.pop(_WEIGHTS, None), values.pop(_OFFSET, None)
    frame = replace(
        rows.frame, values=values, weights=weights, offset=None if offset is None else offset[None]
    )
    return FittedRows(frame, *median.T)
