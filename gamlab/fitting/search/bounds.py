"""The range within which each smoothing parameter can matter."""

from __future__ import annotations

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.search.objective import Objective
from gamlab.linalg import Gram, Penalties

#: How far a penalty may exceed or fall short of the information in the data, before it changes nothing.
_STIFFEST = np.log(1e8)
_SOFTEST = np.log(1e-12)
#: A penalty that is not diagonal would swamp the data with its rounding error beyond this.
_STIFFEST_COUPLED = np.log(1e10)
#: Derivatives in the angles of a correlated term lose twice the digits of its penalty's excess.
_LESS_STIFF_CORRELATED = np.log(100)
#: A penalty may be this much softer still for the sake of weak directions, before rounding swamps it.
_WEAKEST = 1e-10
#: A smaller share of the information is rounding error in the rows.
NEGLIGIBLE = 1e-26
#: With more coefficients than rows, only the penalties identify some, and must stay clear of rounding.
CLEAR_OF_ROUNDING = np.log(1e4)
#: An upper bound leaves 1e-8 of an edf, so it starts to show once the information has grown this much.
_GROWTH = np.log(100)


class Bounds:
    """The `lower` and `upper` bounds on ``x = (ρ, θ)``, around a `middle` ρ.

    `cut_short` lists the parameters whose lower bound rounding has set, and not the data. No ρ may pass any
    `ceiling`.
    """

    def __init__(
        self, objective: Objective, penalties: Penalties, middle: Array, ceiling: Array | float = np.inf
    ) -> None:
        lower, upper = _range(penalties, gram := objective.first_hessian, middle)
        weakest = weakest_shares(penalties, gram) if gram.is_rotated else np.zeros(len(middle))
        lower += weakest + CLEAR_OF_ROUNDING * (penalties.size > objective.rows)
        self._penalties, self._ceiling = penalties, np.maximum(ceiling, lower)
        self.middle, upper = np.minimum(middle, self._ceiling), np.minimum(upper, self._ceiling)
        self.cut_short = np.flatnonzero(weakest <= np.log(_WEAKEST))
        self.lower = np.concatenate([lower, objective.theta_bounds[0]])
        self.upper = np.concatenate([upper, objective.theta_bounds[1]])

    def clip(self, rho: Array) -> Array:
        return np.clip(rho, self.lower[: len(rho)], self.upper[: len(rho)])

    def exceeds_precision(self, x: Array, gradient: Array) -> bool:
        """Whether the criterion still falls steeply at a lower bound that only rounding has set."""
        return bool(((x <= self.lower) & (gradient > 1))[self.cut_short].any())

    def widen(self, x: Array, hessian: Gram) -> bool:
        """Raise the upper bounds if `x` meets one because the weights have grown. Returns whether it did."""
        upper = self.upper[: len(self.middle)]
        if not (is_met := x[: len(upper)] >= upper).any():
            return False
        needed = np.minimum(_range(self._penalties, hessian, self.middle)[1], self._ceiling)
        if has_grown := bool((needed > upper + _GROWTH)[is_met].any()):
            np.maximum(upper, needed, out=upper)
        return has_grown


def _range(penalties: Penalties, gram: Gram, start: Array) -> tuple[Array, Array]:
    """The least and the greatest log smoothing parameters, given the data's information."""
    touched = penalties.strengths > 0
    available = touched * penalties.information(gram)
    # A direction that no row informs, such as a level without rows, says nothing about the range.
    known = available > NEGLIGIBLE * available.max(axis=1, keepdims=True, initial=0)
    balance = np.log(np.divide(available, penalties.strengths, out=np.ones_like(available), where=known))
    balance = np.where(known, balance, start[:, None])
    least, upper = balance.min(axis=1, initial=np.inf), balance.max(axis=1, initial=-np.inf) + _STIFFEST
    upper -= _LESS_STIFF_CORRELATED * penalties.is_correlated
    if penalties.coupled:
        coupled = np.maximum(np.minimum(upper, least + _STIFFEST_COUPLED), start + 10)
        upper = np.where(touched[:, penalties.size :].any(axis=1), coupled, upper)
    return least + _SOFTEST, upper


def weakest_shares(penalties: Penalties, gram: Gram) -> Array:
    """For each parameter, the log share of its columns' information that their weakest direction has."""
    shares = np.ones(penalties.count)
    for j, strengths in enumerate(penalties.strengths):
        if strengths.any() and not gram.structure.per_level(columns := penalties.reach(strengths > 0)):
            lengths = np.linalg.norm(root := gram.root(columns), axis=0)
            values = np.linalg.svd(root[:, lengths > 0] / lengths[lengths > 0], compute_uv=False) ** 2
            shares[j] = values[values > NEGLIGIBLE].min(initial=1)
    return np.log(np.maximum(shares, _WEAKEST))
