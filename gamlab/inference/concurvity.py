"""Concurvity: the share of a term that other terms of its predictor could stand in for."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.survey import Survey
from gamlab.fitting.fitted import FittedModel, kept
from gamlab.inference.inflation import intercept_column
from gamlab.inference.wald import standardized
from gamlab.linalg import Bordered, invert

#: Added to the diagonal of the columns' correlations. Directions that no row spans then count for nothing.
_RIDGE = 1e-10


class Concurvity(NamedTuple):
    """The share explained: of the term's worst function, of its fitted one, and of its basis as a whole."""

    worst: float
    observed: float
    estimate: float


class _Term(NamedTuple):
    """The columns that are explained, and those that explain others. Only the latter hold an intercept."""

    label: str
    own: Array
    span: Array


@kept
def unweighted_gram(model: FittedModel) -> Bordered:
    """The cross-product of the working model matrix."""
    frames = model.rows("Concurvity").frames
    if model.fit.family.is_least_squares and frames.reduce(lambda frame: frame.weights is None, min):
        return model.fit.information
    return model.design.matrix(Survey(frames), reused=False).gram()


def overall_concurvity(model: FittedModel) -> dict[str, Concurvity]:
    """Each smooth term, and the parametric terms together as "para", against all the others."""
    return {label: one for space in _spaces(model) for label, one in space.overall().items()}


def worst_concurvity(model: FittedModel) -> dict[str, float]:
    """The `worst` measure of `overall_concurvity` alone, for the smooth terms alone."""
    labels = {effect.label for effect in model.design.smooth}
    terms = ((space, term) for space in _spaces(model) for term in space.terms if term.label in labels)
    return {term.label: min(max(float(space.worst(term)), 0.0), 1.0) for space, term in terms}


def pairwise_concurvity(model: FittedModel) -> dict[tuple[str, str], Concurvity]:
    """The first term of each pair against the second alone."""
    return {pair: one for space in _spaces(model) for pair, one in space.pairwise().items()}


def _spaces(model: FittedModel) -> list[_Space]:
    return [_Space(model, predictor) for predictor in sorted({one.predictor for one in model.design.smooth})]


class _Space:
    """The columns of one predictor, scaled to unit length, with the parametric ones centred."""

    def __init__(self, model: FittedModel, predictor: int) -> None:
        design, gram = model.design, unweighted_gram(model)
        positions, is_used = np.arange(design.size), np.zeros(design.size, dtype=bool)
        for effect in design.effects:
            is_used[effect.columns] = effect.predictor == predictor
        is_used &= ~model.fit.aliased
        smooths = [effect for effect in design.smooth if effect.predictor == predictor]
        self.terms = [_Term(one.label, positions[one.columns], positions[one.columns]) for one in smooths]
        intercept = intercept_column(design, predictor)
        if len(parametric := np.flatnonzero(is_used[: design.parametric_size])):
            covariates = parametric[parametric != intercept]
            label = f"para.{predictor}" if predictor else "para"
            self.terms.insert(0, _Term(label, covariates if len(covariates) else parametric, parametric))
            gram = gram if intercept is None else _centred(gram, covariates, intercept)

        self.head = head = design.head
        self.lengths = np.sqrt(np.maximum(gram.diagonal(), 0)) * is_used
        self.coefficients = design.working(model.fit.coefficients) * self.lengths
        scales = np.divide(1, self.lengths, out=np.zeros(design.size), where=self.lengths > 0)
        corner = gram.corner * scales[:head] * scales[:head, None]
        np.fill_diagonal(corner, 1 + _RIDGE)
        border = gram.border * scales[:head] * scales[head:, None]
        self.gram = Bordered(corner, border, np.full(len(border), 1 + _RIDGE))

    def overall(self) -> dict[str, Concurvity]:
        found = {}
        for term in self.terms:
            if self._in_tail(term.own):
                shares = self._shares(term, self._tail_cross)
            else:
                rows = self._root[term.own]
                observed, estimate = self._shares(term, standardized(rows, np.eye(len(rows))).T)
                shares = 1 - observed, 1 - estimate
            found[term.label] = _clipped(self.worst(term), *shares)
        return found

    def worst(self, term: _Term) -> float:
        """The largest share of any function of the term that all the other columns explain."""
        if self._in_tail(term.own):
            return _largest_square(self._tail_cross)
        own_root = np.linalg.cholesky(self._block(term.own, term.own))
        return 1 - 1 / _largest_square(own_root.T @ self._root[term.own])

    @cached_property
    def _root(self) -> Array:
        """One inverse serves all terms: its diagonal blocks invert what the other columns leave over."""
        return invert(self.gram)[0].root

    @cached_property
    def _tail_cross(self) -> Array:
        """The tail's products with an orthonormal basis of all the other columns."""
        return self.gram.border @ self._inverse_root(np.arange(self.head))

    def _in_tail(self, columns: Array) -> bool:
        """Whether these are the columns of a large random effect, which are orthonormal already."""
        return columns[0] >= self.head

    def pairwise(self) -> dict[tuple[str, str], Concurvity]:
        found = {}
        roots = [None if self._in_tail(term.span) else self._inverse_root(term.span) for term in self.terms]
        for term in self.terms:
            for other, root in zip(self.terms, roots, strict=True):
                if other is not term:
                    cross = self._block(term.own, other.span)
                    found[term.label, other.label] = self._explained(
                        term, cross if root is None else cross @ root
                    )
        return found

    def _explained(self, term: _Term, cross: Array) -> Concurvity:
        """The measures, from the term's products with an orthonormal basis of what explains it."""
        whitened = cross if self._in_tail(term.own) else self._inverse_root(term.own).T @ cross
        return _clipped(_largest_square(whitened), *self._shares(term, cross))

    def _shares(self, term: _Term, root: Array) -> tuple[float, float]:
        """The share of ``root @ root.T`` in the fitted term's squares, and in its columns' squares."""
        fitted, squares = self.coefficients[term.own], self.lengths[term.own] ** 2
        total = fitted @ (fitted if self._in_tail(term.own) else self._block(term.own, term.own) @ fitted)
        observed = np.square(fitted @ root).sum() / total if total > 0 else math.nan
        return observed, (squares @ np.square(root)).sum() / squares.sum() if squares.any() else math.nan

    def _block(self, rows: Array, columns: Array) -> Array:
        if self._in_tail(rows):
            return self.gram.border[:, columns]
        return (
            self.gram.border[:, rows].T
            if self._in_tail(columns)
            else self.gram.corner[rows[:, None], columns]
        )

    def _inverse_root(self, columns: Array) -> Array:
        return invert(Bordered.of(self._block(columns, columns)))[0].root


def _centred(gram: Bordered, columns: Array, intercept: int) -> Bordered:
    """The cross-product once these columns have lost their means."""
    corner, border = gram.corner.copy(), gram.border.copy()
    means = corner[intercept, columns] / corner[intercept, intercept]
    for matrix in (corner, corner.T, border):
        matrix[:, columns] -= matrix[:, intercept, None] * means
    return Bordered(corner, border, gram.tail)


def _largest_square(matrix: Array) -> float:
    """The square of the largest singular value."""
    return np.linalg.eigvalsh(matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix)[-1]


def _clipped(*shares: float) -> Concurvity:
    return Concurvity(*np.clip(shares, 0, 1).tolist())
