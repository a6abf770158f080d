"""What an average of means needs beyond the modes of the random effects.

Under a log link, a mean at shrunken effects is too low by their remaining variance, and by the skewness of
their posterior. Let h be the variance of a row's random effects given the other coefficients. To second
order (Tierney and Kadane 1986), the posterior mean of exp(η) is ``exp(η) (1 + g)``, with the gain
``g = x'δ + h / 2`` and ``δ = -V Σ x h l‴ / 2``. A negative gain counts as exp(g), which keeps means positive.
For Poisson counts the gains cancel on average, so those need none.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.fitting.coordinates import penalized_gram
from gamlab.fitting.fitted import FittedModel, Outcome, cached
from gamlab.limits import TERM_ENTRIES
from gamlab.linalg import Covariance
from gamlab.prediction.evaluation import TermRows, summed
from gamlab.terms.base import Term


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

    def of_predictors(self, parts: Sequence[TermRows], size: int) -> Array:
        """What the predictors gain, of shape (K, n)."""
        gains = self._gains(parts, size)
        return gains.clip(None, 0) + np.log1p(gains.clip(0))

    def of_slopes(self, parts: Sequence[TermRows], rates: Sequence[TermRows], size: int) -> Array:
        """The derivative of that, given the derivatives `rates` of the terms."""
        gains = self._shifts(rates, size)
        rows, moves = (_random_rows(self.model, one, size) for one in (parts, rates))
        if moves.nnz:
            gains[0] += (self.spread.variances(rows + moves) - self.spread.variances(rows - moves)) / 4
        return gains / (1 + self._gains(parts, size).clip(0))

    def _gains(self, parts: Sequence[TermRows], size: int) -> Array:
        gains = self._shifts(parts, size)
        gains[0] += self.spread.variances(_random_rows(self.model, parts, size)) / 2
        return gains

    def _shifts(self, parts: Sequence[TermRows], size: int) -> Array:
        shifts = np.zeros((self.model.design.n_predictors, size))
        for term, _, rows in parts:
            shifts[list(term.predictors)] += rows @ self.shift[term.columns]
        return shifts


def _random_terms(model: FittedModel) -> list[Term]:
    """The random terms of a mean's logarithm, if the family needs the correction."""
    fit, family = model.fit, model.fit.family
    if family.effect_links[0].name != "log" or family.is_survival or family.fits_quantiles or fit.serial:
        return []
    if family.n_predictors == 1 and family.is_canonical or not fit.converged:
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
        max(TERM_ENTRIES // model.fit.structure.width, 1),
    )
    for block in (slice(start, start + step) for start in range(0, len(frame), step)):
        own = frame.take(block)
        parts = [TermRows.of(model, term, own) for term in model.design.terms]
        weights = thirds[:, block] * spread.variances(_random_rows(model, parts, len(own)))
        for term, _, rows in parts:
            total[term.columns] += rows.T @ weights[list(term.predictors)].sum(axis=0)
    return total
