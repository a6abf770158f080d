"""From rows to the prediction matrix and the values of some terms. Effects, bands and draws start here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.families.response import prior_weights
from gamlab.fitting.fitted import FittedModel, cached
from gamlab.limits import rows_at_once
from gamlab.prediction.tails import term_rows
from gamlab.terms.base import Term


@dataclass(frozen=True, eq=False)
class LinearEstimate:
    """Estimates whose errors are ``rows @ (errors of the coefficients)``, for a sparse matrix of `rows`."""

    values: Array
    rows: Any

    def __add__(self, other: LinearEstimate) -> LinearEstimate:
        return LinearEstimate(self.values + other.values, self.rows + other.rows)

    def __sub__(self, other: LinearEstimate) -> LinearEstimate:
        return LinearEstimate(self.values - other.values, self.rows - other.rows)

    def __mul__(self, factors: Array) -> LinearEstimate:
        """Each estimate times its own factor."""
        rows = self.rows.copy()
        rows.data *= np.repeat(factors, np.diff(rows.indptr))
        rows.eliminate_zeros()
        return LinearEstimate(self.values * factors, rows)

    def __getitem__(self, positions: Array | slice) -> LinearEstimate:
        return LinearEstimate(self.values[positions], self.rows[positions])

    @classmethod
    def stacked(cls, parts: Sequence[LinearEstimate]) -> LinearEstimate:
        """The estimates of all the parts, one after another."""
        return cls(np.hstack([one.values for one in parts]), vstack([one.rows for one in parts], "csr"))

    def combined(self, weights: Any) -> LinearEstimate:
        """The combinations of the estimates that the rows of a sparse matrix give."""
        return LinearEstimate(weights @ self.values, weights @ self.rows)


class TermRows(NamedTuple):
    """A term's values at some rows and its own columns there, dense or sparse, or the derivatives of both."""

    term: Term
    values: Array
    rows: Any

    @classmethod
    def of(cls, model: FittedModel, term: Term, frame: Frame) -> TermRows:
        rows = term_rows(model, term, frame)
        return cls(term, term.values(frame, model.fit.coefficients, rows), rows)

    @classmethod
    def in_mean(cls, model: FittedModel, term: Term, frame: Frame) -> TermRows:
        """The same as they enter the response scale, on which a hazard is relative to the average row's.

        The level of ``exp(η)`` itself, and so the test of any difference, depends on the covariates' origins.
        """
        own = cls.of(model, term, frame)
        if not model.fit.family.absorbs_constant or term.spans_groups:
            return own
        centre = average_row(model)[term.columns]
        return cls(term, own.values - centre @ model.fit.coefficients[term.columns], own.rows - centre)


@cached("average row")
def average_row(model: FittedModel) -> Array:
    """The weighted means of a survival model's columns. Those of groups are zero, as in the population."""
    design = model.design
    if not model.fit.family.absorbs_constant:
        return np.empty(0)
    sums, weight = np.zeros(design.size), 0.0
    for frame in model.rows("The relative hazard").frames.gather(lambda frame: frame):
        for chunk in frame.chunks(rows_at_once(design.structure.width)):
            weight += (weights := prior_weights(chunk)).sum()
            for term in (term for term in design.terms if not term.spans_groups):
                sums[term.columns] += weights @ term.rows(chunk)
    return sums / weight


def portable_for_means(model: FittedModel) -> FittedModel:
    """The model without its rows, but with what the response scale needs of them."""
    average_row(model)
    return model.without_rows()


def evaluate(model: FittedModel, terms: Iterable[Term], frame: Frame) -> LinearEstimate:
    """The sum of some terms at each row. The frame need hold only their variables."""
    return summed(model, (TermRows.of(model, term, frame) for term in terms), len(frame))


def predictor_of_mean(model: FittedModel, terms: Iterable[Term], frame: Frame) -> LinearEstimate:
    """The same sum, as it enters the response scale."""
    return summed(model, (TermRows.in_mean(model, term, frame) for term in terms), len(frame))


def summed(model: FittedModel, terms: Iterable[TermRows], size: int) -> LinearEstimate:
    """The sum of some terms at the same `size` rows."""
    shape = size, model.design.size
    total = LinearEstimate(np.zeros(size), csr_array(shape))
    for term, values, rows in terms:
        own = csr_array(rows)
        total += LinearEstimate(values, csr_array((own.data, own.indices + term.start, own.indptr), shape))
    return total
