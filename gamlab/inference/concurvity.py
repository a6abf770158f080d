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
from gamlab.linalg import Bordered, inverse_root, invert, row_squares

#: Added to the diagonal of the columns' correlations. Directions that no row spans then count for nothing.
_RIDGE = 1e-10
_PRECISION = 1e-7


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
        tail = gram.tail.with_rows_scaled(scales[head:]).T.with_rows_scaled(scales[head:])
        np.einsum("laa->la", tail.blocks)[:] = 1 + _RIDGE
        self.gram = Bordered(corner, border, tail)

    def overall(self) -> dict[str, Concurvity]:
        found = {}
        for term in self.terms:
            if self._in_tail(term):
                found[term.label] = self._of_tail(term, [one for one in self.terms if one is not term])
            else:
                rows = self._root[term.own]
                observed, estimate = self._shares(term, standardized(rows, np.eye(len(rows))).T)
                found[term.label] = _clipped(self.worst(term), 1 - observed, 1 - estimate)
        return found

    def worst(self, term: _Term) -> float:
        """The largest share of any function of the term that all the other columns explain."""
        if self._in_tail(term):
            return self._of_tail(term, [one for one in self.terms if one is not term]).worst
        own_root = np.linalg.cholesky(self._corner(term.own, term.own))
        return 1 - 1 / _largest_square(own_root.T @ self._root[term.own])

    def pairwise(self) -> dict[tuple[str, str], Concurvity]:
        found = {}
        for other in self.terms:
            products = self._head_products(other)
            for term in self.terms:
                if term is not other and self._in_tail(term):
                    found[term.label, other.label] = self._of_tail(term, [other])
                elif term is not other:
                    cross = products[term.own]
                    worst = _largest_square(inverse_root(self._corner(term.own, term.own))[0].T @ cross)
                    found[term.label, other.label] = _clipped(worst, *self._shares(term, cross))
        return found

    @cached_property
    def _root(self) -> Array:
        """One inverse serves all terms: its diagonal blocks invert what the other columns leave over."""
        return invert(self.gram)[0].root

    def _in_tail(self, term: _Term) -> bool:
        return term.own[0] >= self.head

    def _corner(self, rows: Array, columns: Array) -> Array:
        return self.gram.corner[rows[:, None], columns]

    def _head_products(self, term: _Term) -> Array:
        """The products of the head's columns with an orthonormal basis of the term."""
        if self._in_tail(term):
            return self._level_basis([term])[1].reshape(-1, self.head).T
        return self.gram.corner[:, term.span] @ inverse_root(self._corner(term.span, term.span))[0]

    def _shares(self, term: _Term, root: Array) -> tuple[float, float]:
        """The share of ``root @ root.T`` in the fitted term's squares, and in its columns' squares."""
        fitted, squares = self.coefficients[term.own], self.lengths[term.own] ** 2
        total = fitted @ self._corner(term.own, term.own) @ fitted
        return _ratio(np.square(fitted @ root).sum(), total), _ratio(
            squares @ row_squares(root), squares.sum()
        )

    def _places(self, terms: list[_Term]) -> Array:
        """Which of each level's columns belong to these terms."""
        first = self.head + self.gram.tail.positions[0]
        return np.flatnonzero(np.isin(first, [column for term in terms for column in term.own]))

    def _level_basis(self, terms: list[_Term]) -> tuple[Array, Array]:
        """By level, the products of an orthonormal basis of the terms with its columns and the head's."""
        tail, places = self.gram.tail, self._places(terms)
        solver = np.linalg.inv(np.linalg.cholesky(tail.among(places)))
        return solver @ tail.blocks[:, places], solver @ self.gram.border[tail.positions[:, places]]

    def _of_tail(self, term: _Term, others: list[_Term]) -> Concurvity:
        """A term of the tail is explained level by level by the rest of the tail, and then by the head."""
        tail, places = self.gram.tail, self._places([term])
        columns, own = tail.positions[:, places], tail.among(places)
        local, met = self._level_basis([one for one in others if self._in_tail(one)])
        local = local[:, :, places].mT
        span = np.array(
            [column for one in others if not self._in_tail(one) for column in one.span], dtype=int
        )
        cross = (self.gram.border[columns] - local @ met)[:, :, span]
        if len(span):
            met = met.reshape(-1, self.head)[:, span]
            cross = np.tensordot(cross, inverse_root(self._corner(span, span) - met.T @ met)[0], 1)

        solver = np.linalg.inv(np.linalg.cholesky(own))
        worst = _largest_eigenvalue(
            np.square(solver @ local).sum(axis=2).ravel(), (solver @ cross).reshape(columns.size, len(span))
        )
        fitted, squares = (
            self.coefficients[self.head + columns][:, None],
            self.lengths[self.head + columns] ** 2,
        )
        explained = np.square(fitted @ local).sum() + np.square((fitted @ cross).sum(axis=0)).sum()
        by_column = np.square(local).sum(axis=2) + np.square(cross).sum(axis=2)
        observed = _ratio(explained, (fitted @ own @ fitted.mT).sum())
        return _clipped(worst, observed, _ratio(np.vdot(squares, by_column), squares.sum()))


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


def _largest_eigenvalue(diagonal: Array, root: Array) -> float:
    """That of ``diag(diagonal) + root @ root.T``, which is at most one, by bisection."""
    if not root.size:
        return diagonal.max()
    if not diagonal.any():
        return _largest_square(root)
    low, high = diagonal.max(), 1 + _RIDGE
    while high - low > _PRECISION:
        middle = (low + high) / 2
        is_above = _largest_square(root / np.sqrt(middle - diagonal)[:, None]) > 1
        low, high = (middle, high) if is_above else (low, middle)
    return high


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


def _clipped(*shares: float) -> Concurvity:
    return Concurvity(*np.clip(shares, 0, 1).tolist())
