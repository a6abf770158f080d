"""What an average of means needs beyond the modes of the random effects.

A mean at shrunken effects leaves out their remaining variance, and the skewness of their posterior. Let h be
the variance of a row's random effects given the other coefficients. To second order (Tierney and Kadane
1986), its predictor has the variance h, and a mean that lies x'δ above the mode, for ``δ = -V Σ x h l‴ / 2``.
Under a canonical link the two cancel on average, so it needs neither.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.fitting.coordinates import penalized_gram
from gamlab.fitting.fitted import FittedModel, Outcome, cached
from gamlab.limits import rows_at_once
from gamlab.linalg import Covariance
from gamlab.prediction.evaluation import TermRows, summed
from gamlab.terms.base import Term

#: The points and weights of Gauss and Hermite's rule for a standard normal variable.
_HERMITE = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))


class Node(NamedTuple):
    """A point of a quadrature rule: its `shift` of the predictors, of shape (K, n), and its `slope`."""

    weight: float = 1.0
    shift: Array | float = 0.0
    slope: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Unshrinking:
    """The `shift` δ of the coefficients, and the `spread` of the random ones given the others."""

    model: FittedModel
    shift: Array
    spread: Covariance

    @classmethod
    def of(cls, model: FittedModel, terms: Iterable[Term]) -> Unshrinking | None:
        """None if the averages of these terms need no correction, or an old file lacks it."""
        if not (set(terms) & set(_random_terms(model)) and model.has("posterior shift")):
            return None
        return cls(model.without_rows(), posterior_shift(model), _spread(model))

    def nodes(self, parts: Sequence[TermRows], rates: Sequence[TermRows], size: int) -> list[Node]:
        """The rule for the posterior mean, given the terms at some rows and any derivatives `rates`."""
        shift, shift_slope = self._shifts(parts, size), self._shifts(rates, size)
        rows, moves = (_random_rows(self.model, one, size) for one in (parts, rates))
        h, h_slope = np.zeros((2, *shift.shape))
        h[0] = self.spread.variances(rows)
        shift, shift_slope = shift * (h[0] > 0), shift_slope * (h[0] > 0)  # a new group is the typical one
        if moves.nnz:
            h_slope[0] = (self.spread.variances(rows + moves) - self.spread.variances(rows - moves)) / 2
        if self.model.fit.family.effect_links[0].is_log:
            # The mean grows by 1 + g. exp(g) would run wild for a group that says little of its effect.
            gain = shift + h / 2
            rise = gain.clip(0)
            return [Node(1, gain - rise + np.log1p(rise), (shift_slope + h_slope / 2) / (1 + rise))]
        error = np.sqrt(h)
        error_slope = h_slope / np.where(h > 0, 2 * error, np.inf)
        return [Node(weight, shift + z * error, shift_slope + z * error_slope) for z, weight in _HERMITE]

    def _shifts(self, parts: Sequence[TermRows], size: int) -> Array:
        shifts = np.zeros((self.model.design.n_predictors, size))
        for term, _, rows in parts:
            shifts[list(term.predictors)] += rows @ self.shift[term.columns]
        return shifts


def _random_terms(model: FittedModel) -> list[Term]:
    """The random terms of the first predictor, if the family needs the correction."""
    fit, family = model.fit, model.fit.family
    if family.absorbs_constant or family.fits_quantiles or fit.serial or not fit.converged:
        return []
    link, is_canonical = family.effect_links[0], family.n_predictors == 1 and family.is_canonical
    # The correction must keep the means in their range. Under the logit, even `betar` has next to no bias.
    is_safe = 1 in link.asymptotes or link.is_log and 1 not in family.mean_bounds
    if is_canonical or link.is_logit or not is_safe:
        return []
    return [
        term for term in model.design.smooth if term.is_random and term.penalties and 0 in term.predictors
    ]


def _random_rows(model: FittedModel, parts: Iterable[TermRows], size: int) -> Any:
    terms = _random_terms(model)
    return summed(model, (one for one in parts if one.term in terms), size).rows


def _spread(model: FittedModel) -> Covariance:
    coordinates, gram = penalized_gram(model.design, model.fit.smoothing, model.fit.information)
    inverse = gram.restricted_inverse(model.design.mask(_random_terms(model))[coordinates.source])[0]
    return coordinates.reparameterization.outer_covariance(inverse).scaled(model.fit.scale)


@cached("posterior shift")
def posterior_shift(model: FittedModel) -> Array:
    """δ, which is empty where it is not needed."""
    if not _random_terms(model):
        return np.empty(0)
    sums = partial(_skewness, model.without_rows(), _spread(model))
    return model.fit.unwidened @ model.rows("The average").pairs().total(sums) / (-2 * model.fit.scale)


def _skewness(model: FittedModel, spread: Covariance, part: tuple[Frame, Outcome]) -> Array:
    """``Σ x h l‴``."""
    (frame, outcome), total = part, np.zeros(model.design.size)
    thirds, step = (
        model.fit.family.third_derivative(*outcome)[0, 0],
        rows_at_once(model.fit.structure.width),
    )
    for block in (slice(start, start + step) for start in range(0, len(frame), step)):
        own = frame.take(block)
        parts = [TermRows.of(model, term, own) for term in model.design.terms]
        weights = thirds[:, block] * spread.variances(_random_rows(model, parts, len(own)))
        for term, _, rows in parts:
            total[term.columns] += rows.T @ weights[list(term.predictors)].sum(axis=0)
    return total
