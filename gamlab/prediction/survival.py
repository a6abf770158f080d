"""Survival probabilities ``S = exp(-Λ(t) exp(η))``, with errors on the scale of ``log(-log S)``."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.errors import DataError, ExtrapolationWarning, warn
from gamlab.families.base import quietly
from gamlab.families.survival.cox import baseline_of, survival_of
from gamlab.families.survival.risk_sets import earliest
from gamlab.fitting.fitted import FittedModel
from gamlab.limits import rows_at_once
from gamlab.linalg import Covariance, Sparse
from gamlab.prediction.evaluation import evaluate
from gamlab.prediction.predictors import linear_predictors
from gamlab.terms.base import Term


@quietly
def log_cumulative_hazards(
    model: FittedModel,
    frame: Frame,
    times: Array,
    exclude: Collection[Term],
    covariances: Sequence[Covariance],
) -> tuple[Array, list[Array]]:
    """``log Λ(t) + η`` at `times` of shape (times, rows) or (times, 1), and its errors under each covariance.

    The variance is ``Σ (d / S²) / Λ² + (x - m)' V (x - m)``, for the `Baseline.means` m (Tsiatis, 1981).
    """
    baseline, strata = baseline_of(model.fit.family), survival_of(model.fit.family).strata(frame)
    _check(model, frame, strata, times)
    latest = baseline.latest(strata, times)
    cumulative = baseline.cumulative(latest)
    logs = np.log(cumulative) - baseline.shift + linear_predictors(model, frame, exclude)[0]
    of_baseline, pools = baseline.variance(latest) / cumulative**2, baseline.pools[latest]
    variances = (of_baseline + _of_coefficients(model, frame, pools, exclude, one) for one in covariances)
    return logs, [np.sqrt(np.where(latest < 0, 0, np.maximum(one, 0))) for one in variances]


def _of_coefficients(
    model: FittedModel, frame: Frame, pools: Array, exclude: Collection[Term], covariance: Covariance
) -> Array:
    design, (used, codes) = model.design, np.unique(pools, return_inverse=True)
    means, codes = baseline_of(model.fit.family).means[used].T, codes.reshape(pools.shape)
    # Both x and m lose a typical row's parametric columns, or a distant origin would cost their digits.
    (parametric,), origin = design.orthogonalizations, np.zeros((1, design.size))
    typical = baseline_of(model.fit.family).means[0, parametric.columns]
    means[parametric.columns] -= typical[:, None]
    origin[0, parametric.columns] = typical @ parametric.upper
    moved = covariance.mapped(design.orthogonalized) @ means
    variances, moved = np.einsum("ij,ij->j", means, moved)[codes], design.reported(moved)
    terms, start = [term for term in design.terms if term not in exclude], 0
    for chunk in frame.chunks(rows_at_once(design.structure.width)):
        rows = evaluate(model, terms, chunk).rows - Sparse(np.ones((len(chunk), 1))) @ Sparse(origin)
        own = slice(start, start := start + len(chunk))
        owners, alone = np.repeat(np.arange(len(chunk)), np.diff(rows.indptr)), covariance.variances(rows)
        for total, at in zip(variances[:, own], codes[:, own], strict=True):
            total += alone - 2 * np.bincount(owners, rows.data * moved[rows.indices, at[owners]], len(chunk))
    return variances


def _check(model: FittedModel, frame: Frame, strata: Array, times: Array) -> None:
    timeline, last = baseline_of(model.fit.family).timeline, model.response.maximum or 0
    if (is_new := ~np.isin(strata, timeline.strata)).any():
        raise DataError(
            f"Row {frame.index[is_new].tolist()[0]!r} has a combination of strata that training did not see, "
            "and so has no baseline hazard."
        )
    if (times < 0).any() and not model.variables.holds_dates(model.response.name):
        raise DataError(f"A time to predict survival at cannot be negative, as {times.min():g} is.")
    if (earliest(np.append(timeline.times, times)) > last).any():
        scale, ends = model.variables.expressions[model.response.name].time, np.array([last, times.max()])
        ended, asked = scale.texts(ends) if scale and scale.is_datetime else (f"{one:.7g}" for one in ends)
        warn(
            f"Extrapolating: follow-up ended at {ended}, and survival is held constant from there to "
            f"{asked}. The data say nothing out there.",
            ExtrapolationWarning,
        )


@quietly
def survival_at(logs: Array) -> Array:
    """The probability of survival, given the log of the cumulative hazard."""
    return np.exp(-np.exp(logs))


@quietly
def survival_errors(logs: Array, errors: Array) -> Array:
    """Its standard errors, by the delta method."""
    return np.exp(logs - np.exp(logs)) * errors


def survival_limits(logs: Array, reach: Array) -> Array:
    """Its lower and upper limits, which stay between zero and one."""
    return survival_at(np.array([logs + reach, logs - reach]))
