"""Whether residuals are correlated in time.

Neighbours are also alike where a curve is too stiff, and less alike where it follows the noise. So the test
reads the variogram γ(h) = E (eₜ₊ₕ − eₜ)² / 2 at short lags, which smooth patterns and the means of groups
hardly touch. It is flat for independent errors, and γ(2) / γ(1) = 1 + ρ for autoregressive ones.
"""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from gamlab.arrays import Array
from gamlab.diagnostics.series import ResidualSeries, residual_series
from gamlab.fitting.fitted import FittedModel, cached
from gamlab.terms.base import Term

AUTOCORRELATED = "autocorrelated residuals"
#: The normal score that a test must pass, and the ρ below which standard errors are not far off.
CLEAR_SCORE, _LEAST_RHO = 2.9, 0.15
#: Independent noise on top of a slow process hides it at short lags, so blocks of steps are tested too.
_BLOCK = 4
_LEAST_TRIPLES, _LEAST_BLOCKS = 20, 100
#: A pattern of fewer cycles than this is one that a larger basis can fit.
_FEW_CYCLES = 15
#: (γ(4) − γ(2)) / (γ(2) − γ(1)) is 4 for a smooth pattern, and at most 2 for autoregressive errors.
_CONVEX = 2.5
#: Residuals are cut at so many standard deviations, or a few outliers would decide the variogram.
_OUTLYING = 3


@cached(AUTOCORRELATED)
def autocorrelated(model: FittedModel) -> dict[str, tuple[str | None, float]]:
    """The time columns that show it, the clearest first, with the series' factor and lag-1 correlation."""
    if model.spec.follow_up:  # residuals fall with the time of the event, by which rows may be sorted
        return {}
    scored = [(score, one) for one in residual_series(model) if (score := evidence(one)) > CLEAR_SCORE]
    found: dict[str, tuple[str | None, float]] = {}
    for _, series in sorted(scored, key=lambda pair: -pair[0]):
        found.setdefault(str(series.time), (series.group, series.correlation(1)))
    return found


def reads_any(model: FittedModel, term: Term, columns: Collection[str]) -> bool:
    """Whether one of the term's covariates comes from these columns."""
    return any(source in columns for name in term.covariates for source in model.variables[name].sources)


def evidence(series: ResidualSeries) -> float:
    """The largest normal score of a material rise in the variogram, in single steps or in blocks."""
    best = _score(series, is_blocked=False)
    while np.count_nonzero(series.steps >= 2 * _BLOCK) >= _BLOCK * _LEAST_BLOCKS:
        series = series.coarsened(_BLOCK)
        best = max(best, _score(series, is_blocked=True))
    return best


def _score(series: ResidualSeries, *, is_blocked: bool) -> float:
    ends = np.flatnonzero(series.steps >= 2)
    if len(ends) < _LEAST_TRIPLES or not series.values.any():
        return 0.0
    values = _winsorized(series.values)
    first, second = values[ends - 1] - values[ends - 2], values[ends] - values[ends - 1]
    squares = np.concatenate([first, second]) ** 2
    near = float(squares.mean()) / 2
    rise = float(np.mean((first + second) ** 2)) / 2 - near
    if rise <= _LEAST_RHO * near or _is_smooth(series._replace(values=values), near, rise, is_blocked):
        return 0.0
    # Each triple adds 2σ⁴ to the variance of the sum. E d⁴ = 12σ⁴ allows for a σ that changes.
    fourth_power = max(near**2, float(np.mean(squares**2)) / 12)
    return rise / math.sqrt(2 * fourth_power / len(ends))


def _winsorized(values: Array) -> Array:
    """The values at unit variance. The first cut is too wide, as outliers inflate the standard deviation."""
    for _ in range(3):
        values = (values / math.sqrt(values @ values / len(values))).clip(-_OUTLYING, _OUTLYING)
    return values


def _is_smooth(series: ResidualSeries, near: float, rise: float, is_blocked: bool) -> bool:
    """Whether a curve of few cycles explains the `rise` γ(2) − γ(1) from `near`, which is γ(1)."""
    # A wave of variance A and frequency ω has γ(h) ≈ A ω² h² / 2, and the residuals' variance is 1.
    frequency = math.sqrt(rise / (1.5 * max(1 - near, rise)))
    if frequency * (series.steps.max() + 1) > 2 * math.pi * _FEW_CYCLES:
        return False
    earlier, later = series.pairs(4)
    far = float(np.mean((later - earlier) ** 2)) / 2 if len(later) else 0.0
    return is_blocked or far - near - rise > _CONVEX * rise
