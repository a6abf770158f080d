"""Sums of predictions over one block of rows, by group, with their gradients in the coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.effects import grids
from gamlab.effects.axes import Points, column_name
from gamlab.effects.cut_points import cut_point_slopes
from gamlab.effects.derivatives import offset_derivative, term_derivatives
from gamlab.effects.means import mean_bends, means_at
from gamlab.effects.unshrinking import Node, Unshrinking
from gamlab.errors import DataError
from gamlab.families.base import Family
from gamlab.fitting.fitted import FittedModel
from gamlab.prediction.domains import within_domains
from gamlab.prediction.evaluation import LinearEstimate, TermRows
from gamlab.terms.base import Term

#: Up to this many groups, a dense matrix adds up the rows of each more quickly than a sparse one.
_FEW_GROUPS = 8


@dataclass(frozen=True, eq=False)
class GroupSums:
    """Rows with their `weights`, and the `codes` of their groups among `count`."""

    model: FittedModel
    terms: Sequence[Term]
    frame: Frame
    weights: Array
    codes: Array
    count: int
    unshrinking: Unshrinking | None
    _unchanged: dict[Term, TermRows] = field(default_factory=dict)

    def of(self, values: Array) -> Array:
        return np.bincount(self.codes, self.weights * values, self.count)

    def means(self, points: Points) -> list[LinearEstimate]:
        """The sums of each of the family's means μ(η), with the rows moved to the points."""
        parts, eta, _ = self._at(points)
        return self._integrated(parts, [], lambda node: self._means(parts, eta + node.shift))

    def slopes(self, points: Points, axis: str) -> list[LinearEstimate]:
        """The same of their slopes μ'(η) η' along an axis, whose gradient is μ'(η) X' + μ''(η) η' X."""
        model, (parts, eta, frame) = self.model, self._at(points)
        rates = term_derivatives(model, self.terms, frame, axis)
        change = _added(rates, offset_derivative(model.variables, frame, axis))
        return self._integrated(
            parts, rates, lambda node: self._slopes(parts, rates, eta + node.shift, change + node.slope)
        )

    def _integrated(
        self, parts: Sequence[TermRows], rates: Sequence[TermRows], at: Callable[[Node], list[LinearEstimate]]
    ) -> list[LinearEstimate]:
        """Some sums, averaged over the random effects' posterior where their modes would mislead."""
        if not self.unshrinking:
            return at(Node())
        nodes = self.unshrinking.nodes(parts, rates, len(self.frame))
        weighted = ([one * np.full(self.count, node.weight) for one in at(node)] for node in nodes)
        return [reduce(add, own) for own in zip(*weighted, strict=True)]

    def _means(self, parts: Sequence[TermRows], eta: Array) -> list[LinearEstimate]:
        gradients = (self._gradient(parts, slope) for slope in means_at(self.model.fit.family, eta)[1])
        return self._estimates(lambda family: means_at(family, eta)[0], gradients)

    def _slopes(
        self, parts: Sequence[TermRows], rates: Sequence[TermRows], eta: Array, change: Array
    ) -> list[LinearEstimate]:
        family = self.model.fit.family
        pairs = zip(means_at(family, eta)[1], mean_bends(family, eta, change), strict=True)
        gradients = (self._gradient(rates, slope) + self._gradient(parts, bend) for slope, bend in pairs)
        return self._estimates(lambda family: (means_at(family, eta)[1] * change).sum(axis=1), gradients)

    def _estimates(self, values: Callable[[Family], Array], gradients: Iterable[Any]) -> list[LinearEstimate]:
        """The sums of some `values`. Their gradients in any cut points follow those in the coefficients."""

        def sums(family: Family) -> Array:
            return np.array([self.of(own) for own in values(family)])

        if slopes := cut_point_slopes(self.model.fit.family, sums):
            pairs = zip(gradients, np.stack(slopes, axis=-1), strict=True)
            gradients = [hstack([rows, csr_array(own)], "csr") for rows, own in pairs]
        return list(map(LinearEstimate, sums(self.model.fit.family), gradients))

    def _at(self, points: Points) -> tuple[list[TermRows], Array, Frame]:
        """The terms, the predictors and the frame at the points. Terms that stay are evaluated only once."""
        model, variables = self.model, self.model.variables
        frame = grids.moved(variables, self.frame, points)
        changed = grids.terms_reading(variables, self.terms, points)
        outside = (term.label for term in changed if not within_domains([term], frame).all())
        if name := grids.first_undefined(variables, grids.names_of(changed), frame) or next(outside, None):
            columns = " and ".join(column_name(variables, one) for one in points)
            raise DataError(
                f"{name} has no value in some rows once {columns} is changed. "
                "Choose other values, or pass the rows that allow the change as newdata."
            )
        for term in self.terms:
            if term not in changed and term not in self._unchanged:
                self._unchanged[term] = TermRows.in_mean(model, term, frame)
        parts = [
            TermRows.in_mean(model, term, frame) if term in changed else self._unchanged[term]
            for term in self.terms
        ]
        offset = np.zeros((model.design.n_predictors, len(frame))) if frame.offset is None else frame.offset
        return parts, _added(parts, offset), frame

    def _gradient(self, parts: Iterable[TermRows], slopes: Array) -> Any:
        """For each group Σ wᵢ sᵢ Xᵢ, in which a term's columns take the `slopes` s of its predictor."""
        size, shape = len(self.frame), (self.count, len(self.frame))
        sums = [csc_array((self.weights * own, self.codes, np.arange(size + 1)), shape) for own in slopes]
        sums = [one.toarray() if self.count <= _FEW_GROUPS else one for one in sums]
        found = {term: reduce(add, (sums[k] for k in term.predictors)) @ rows for term, _, rows in parts}
        return hstack(
            [csr_array(found.get(term, (self.count, term.size))) for term in self.model.design.terms], "csr"
        )


def _added(parts: Iterable[TermRows], offset: Array) -> Array:
    """The predictors, of shape (K, n)."""
    total = offset.copy()
    for term, values, _ in parts:
        total[list(term.predictors)] += values
    return total
