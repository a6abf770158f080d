"""Harrell's concordance, in time n log n."""

from __future__ import annotations

import math

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.families.survival.cox import survival_of
from gamlab.fitting.fitted import FittedModel, cached

#: Predictors that agree to this many decimals are tied. Equal rows can differ by rounding.
_DECIMALS = 9


@cached("concordance")
def fitted_concordance(model: FittedModel) -> float:
    if not model.spec.follow_up:
        return math.nan
    training = model.rows("The concordance")
    return concordance(model, one_frame(training.frames), training.eta()[0])


def concordance(model: FittedModel, frame: Frame, eta: Array) -> float:
    """The share of the pairs of an event and a row that outlived it in which the event has the higher `eta`.

    Ties in `eta` count half. A row that is censored at the time of an event has outlived it.
    """
    survival = survival_of(model.fit.family)
    if not survival.spells(frame).events.any():
        return math.nan
    sets = survival.risk_sets(frame)
    ranks = np.unique((eta - eta[0]).round(_DECIMALS), return_inverse=True)[1]
    # Sorted by these keys, the changes from 2j + 1 to the end of the run add up to the rows that outlive j.
    is_event = sets.events > 0
    keys = np.concatenate([2 * times + 1 - is_event * (signs > 0) for times, signs in sets.changes])
    weights = np.concatenate([signs * sets.spells.weights for _, signs in sets.changes])
    order, events = np.argsort(keys), np.flatnonzero(is_event)
    events = events[np.argsort(sets.last[events])]  # in order, their ranges are read from the cache
    times = sets.last[events]
    ends = sets.runs.searchsorted(sets.runs[times], "right")
    starts, stops = (keys[order].searchsorted(one) for one in (2 * times + 1, 2 * ends))
    values = np.tile(ranks, len(sets.changes))[order]
    counts = _range_counts(values, weights[order], ranks[events], starts, stops)
    below, tied, pairs = np.array(counts) @ sets.events[events]
    return float((below + tied / 2) / pairs) if pairs > 0 else math.nan


def _range_counts(values: Array, weights: Array, limits: Array, starts: Array, stops: Array) -> list[Array]:
    """In each range of the integer `values`, the weight of those below its limit, of those at it, and of all.

    Bit by bit from the highest, the values are split stably, and each range follows its limit's bit.
    """

    def within(weights: Array, starts: Array, stops: Array) -> Array:
        sums = np.append(0, weights.cumsum())
        return sums[stops] - sums[starts]

    below, whole = np.zeros(len(limits)), within(weights, starts, stops)
    for bit in reversed(range(int(values.max()).bit_length())):
        is_low, is_high = values >> bit & 1 == 0, limits >> bit & 1 == 1
        below += is_high * within(weights * is_low, starts, stops)
        lows = np.append(0, is_low.cumsum())
        starts, stops = (np.where(is_high, lows[-1] + one - lows[one], lows[one]) for one in (starts, stops))
        order = np.append(np.flatnonzero(is_low), np.flatnonzero(~is_low))
        values, weights = values[order], weights[order]
    return [below, within(weights, starts, stops), whole]
