"""Whether counts vary more than their family allows.

The test is Farrington's (1996): Pearson's statistic less ``Σ V'(μ) (y − μ) / V(μ)``. A row of m trials adds
2 (1 − 1/m) to its variance and a Poisson count adds 2, however small the mean, so it suits sparse counts too.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.families.base import Family
from gamlab.families.interfaces import CountFamily
from gamlab.fitting.fitted import FittedModel, Outcome, cached

OVERDISPERSION = "overdispersion"
_LEVEL = 0.001
#: Below this ratio of variances, standard errors are within a tenth of the truth.
_LEAST_RATIO = 1.2
_LEAST_VARIANCE = 1e-100
#: A row whose mean is below 1/this² all but never holds two events, yet would swamp the third cumulant.
_MOST_SKEWNESS = 30


def counts_successes(family: Family) -> bool:
    """Whether the response is a share of trials, which are its weights."""
    return family.is_discrete and 1 in family.mean_bounds


@cached(OVERDISPERSION)
def overdispersion(model: FittedModel) -> float | None:
    """The ratio of the responses' variance to the family's, if it is clearly and materially above one."""
    family, rows = model.fit.family, model.counts.used
    if not isinstance(family, CountFamily) or model.settings.known_scale != 1 or model.df_resid < 1:
        return None
    outcomes = model.rows("The test of overdispersion").outcomes
    # Shares that are all zero or one cannot show it, and their weights are seldom trials.
    if counts_successes(family) and outcomes.reduce(lambda outcome: outcome.observed.is_binary, min):
        return None
    are_rates = not counts_successes(family) and outcomes.reduce(_holds_rates, max)
    total, pearson, correction, variance, cumulant = outcomes.total(partial(_sums, family, are_rates))
    if not variance > 0:
        return None
    expected = total * model.df_resid / rows
    ratio = pearson / expected / max(1 + correction / total, 0.1)  # Fletcher (2012)
    if min(ratio, (pearson - correction) / expected) < _LEAST_RATIO:
        return None
    # The null distribution is a χ², moved and scaled to have the statistic's first three moments.
    df, excess = 8 * variance**3 / cumulant**2, pearson - correction - expected
    p_value = special.chdtrc(df, df + excess * np.sqrt(2 * df / variance))
    return float(ratio) if p_value < _LEVEL else None


def _holds_rates(outcome: Outcome) -> bool:
    """Whether the weights are exposures. Beside whole counts, they are the copies of each row."""
    observed = outcome.observed
    return not observed.is_unweighted and bool((observed.y != np.rint(observed.y)).any())


def _sums(family: CountFamily, are_rates: bool, outcome: Outcome) -> Array:
    """The rows, Pearson's statistic, its correction and two cumulants, counting each row's copies."""
    observed, (weights, means, variances, slopes) = outcome.observed, family.count_moments(*outcome)
    copies = weights
    share: Array | float = 1.0
    if counts_successes(family):
        trials = observed.weights if observed.trials is None else observed.trials
        copies, share = observed.weights / trials, np.maximum(1 - 1 / trials, 0)
    elif are_rates:
        copies = np.sign(weights)
    errors, precisions = observed.y - means, 1 / np.maximum(variances, _LEAST_VARIANCE)
    scores, spread = errors * precisions, copies * copies * share
    # A count's third cumulant is 8 + 4γ², for the skewness γ of the response.
    skewness = np.minimum(slopes**2 * precisions * copies / observed.weights, _MOST_SKEWNESS**2)
    pearson, correction = (weights * errors) @ scores, (copies * slopes) @ scores
    return np.array(
        [copies.sum(), pearson, correction, 2 * spread.sum(), (spread * copies) @ (8 + 4 * skewness)]
    )
