"""Concurvity: the share of a term that other terms of its predictor could stand in for.

For the cross-product G of the columns concerned, and V = G⁻¹, the others leave over Vⱼⱼ⁻¹ of a term's Gⱼⱼ.
Random effects and full Markov fields span whatever is constant within their groups, by design, so they take
part only on request.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel, cached
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.linalg import Covariance, DenseGram, PlainGram, Reparameterization, downdated
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.component import Component
from gamlab.matrix.model_matrix import ModelMatrix
from gamlab.terms.smooth_term import SmoothTerm

#: Added to the unit diagonal of G. Directions that no row spans then count for nothing.
_RIDGE = 1e-10


class Concurvity(NamedTuple):
    """The share explained: of the term's worst function, of its fitted one, and of its basis as a whole."""

    worst: float
    observed: float
    estimate: float


_LEFT_OUT = Concurvity(math.nan, math.nan, math.nan)


class _Columns(NamedTuple):
    """A term's columns as they are explained, and with any intercept as they explain others."""

    label: str
    own: Array
    span: Array


@cached("unweighted cross-products")
def unweighted_gram(model: FittedModel) -> PlainGram:
    """The cross-product of the model matrix, in orthogonalized coefficients."""
    frames = model.rows("Concurvity").frames
    is_ordinary = model.fit.family.is_least_squares and not model.fit.serial
    if is_ordinary and frames.reduce(lambda frame: frame.weights is None, min):
        return model.fit.information.plain
    return _cross_product(model, model.design.matrix(MatrixBuilder(frames), reused=False))


def _cross_product(model: FittedModel, matrix: ModelMatrix) -> PlainGram:
    """Where the family absorbs a constant, it takes up the mean of each column, as an intercept would."""
    if not model.fit.family.absorbs_constant:
        return matrix.gram()
    sums = matrix.parts.total(lambda part: part.block().transposed_times(np.ones((1, len(part.frame)))))
    gram, root = matrix.gram(), matrix.stored.inner_gradient(sums)[:, None] / math.sqrt(matrix.size)
    return downdated(gram, root, Reparameterization.within(gram.structure, ())).plain


@cached("centred smooths")
def centred_smooths(model: FittedModel) -> tuple[PlainGram, Array] | None:
    """The cross-product and coefficients without any ``pc``, whose constant other terms would explain."""
    design = model.design
    if all(term.centring is None for term in design.smooth):
        return None
    builder = MatrixBuilder(model.rows("Concurvity").frames)
    fitted = design.orthogonalized(model.fit.coefficients)
    terms, coefficients = list[SmoothTerm](), fitted.copy()
    for levels in design.calls.values():
        component = (first := levels[0]).component
        if first.centring is not None:
            component, change = replace(component, transform=first.centring), _to_centred(first, builder)
            for term in levels:
                coefficients[term.columns] = change @ coefficients[term.columns]
        terms += [term.updated(component=component) for term in levels]
    gram = _cross_product(model, design.with_smooths(terms).matrix(builder, reused=False))
    # The parametric terms take up the constants, as a factor does those of its levels' curves.
    for is_own in design.in_predictor:
        lost = unweighted_gram(model) @ (fitted * is_own) - gram @ (coefficients * is_own)
        columns = np.flatnonzero(is_own[: design.parametric_size])
        coefficients[columns] += np.linalg.lstsq(gram.block(columns), lost[columns])[0]
    return gram, coefficients


def _to_centred(term: SmoothTerm, builder: MatrixBuilder) -> Array:
    """The map from a term's coefficients to those of the same curve, centred."""
    margins = tuple(margin for margin in term.component.margins if margin.basis)  # less a numeric by
    columns = [
        Component(margins, transform, is_summed=term.is_summed)
        for transform in (term.centring, term.component.transform)
    ]
    gram, size = builder.gram([Component(()), *columns]), 1 + term.size
    return np.linalg.lstsq(gram[:size, :size], gram[:size, size:])[0][1:]


def overall_concurvity(model: FittedModel, random: bool) -> dict[str, Concurvity]:
    """Each smooth term, and the parametric terms together as "para", against all the others."""
    return _highest(
        (term.label, space.shares(term.own, space.inverse, term.own) if len(term.own) else _LEFT_OUT)
        for space in _by_predictor(model, random)
        for term in space.terms
    )


def worst_concurvity(model: FittedModel) -> dict[str, float]:
    """The `worst` measure of `overall_concurvity` alone, for the smooth terms alone."""
    labels = {term.label for term in model.design.smooth if not term.spans_groups}
    spaces = _by_predictor(model, random=False, centre=False) if labels else []
    terms = ((space, term) for space in spaces for term in space.terms if term.label in labels)
    return {term.label: math.nan for term in model.design.smooth} | _highest(
        (term.label, _worst(space.gram.selected(term.own), space.inverse.marginal(term.own)))
        for space, term in terms
    )


def _highest(figures: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The figures by label. A shared term has those of the predictor in which they are highest."""
    found: dict[str, Any] = {}
    for label, own in figures:
        found[label] = max(found.get(label, own), own)
    return found


def pairwise_concurvity(model: FittedModel, random: bool) -> dict[tuple[str, str], Concurvity]:
    """The first term of each pair against the second alone."""
    found = {}
    for space in _by_predictor(model, random):
        for other, term in permutations(space.terms, 2):
            if not (len(term.own) and len(other.own)):
                found[term.label, other.label] = _LEFT_OUT
                continue
            both = np.union1d(term.own, other.span)
            inverse = space.gram.selected(both).inverse()[0]
            found[term.label, other.label] = space.shares(term.own, inverse, np.searchsorted(both, term.own))
    return found


def _by_predictor(model: FittedModel, random: bool, centre: bool = True) -> list[_ScaledColumns]:
    if random and (fields := [term.label for term in model.design.smooth if term.sparse_penalty]):
        raise GamlabError(
            f"{fields[0]} has too many regions to take part in concurvity. Leave out random=True."
        )
    predictors = sorted({k for term in model.design.smooth for k in term.predictors})
    return [_ScaledColumns(model, predictor, random, centre) for predictor in predictors]


class _ScaledColumns:
    """One predictor's columns at unit length, with the parametric ones centred. All others are orthogonal.

    Unless `random` terms count, their columns are removed. Only the shares of the parametric columns
    themselves depend on whether to `centre` them.
    """

    def __init__(self, model: FittedModel, predictor: int, random: bool, centre: bool) -> None:
        design, centred = model.design, centred_smooths(model)
        gram, coefficients = centred or (
            unweighted_gram(model),
            design.orthogonalized(model.fit.coefficients),
        )
        kept = np.flatnonzero(
            ~design.mask(term for term in design.smooth if term.spans_groups and not random)
        )
        gram = gram if len(kept) == design.size else gram.selected(kept)
        positions = np.arange(len(kept))
        is_used = (design.in_predictor[predictor] & ~model.fit.aliased)[kept]
        self.terms = [
            _Columns(term.label, own := np.arange(*kept.searchsorted([term.start, term.columns.stop])), own)
            for term in design.smooth
            if predictor in term.predictors
        ]
        intercept, size = design.intercept(predictor), design.parametric_size
        if len(parametric := np.flatnonzero(is_used[:size])):
            covariates = parametric[parametric != intercept]
            label = f"para.{predictor}" if predictor else "para"
            self.terms.insert(0, _Columns(label, covariates if len(covariates) else parametric, parametric))
            # A function of the lag alone adds the same to every row, which is no concurvity.
            is_summed = design.mask(term for term in design.smooth if term.is_summed and not term.by)[kept]
            shifted = np.append(covariates if centre else positions[:0], np.flatnonzero(is_summed & is_used))
            if intercept is not None and len(shifted):
                span = slice(0, size := max(size, shifted.max() + 1))
                gram = _dense(gram) if gram.structure.has_sparse(np.arange(size)) else gram
                sums, centring = gram @ (positions == intercept).astype(float), np.eye(size)
                centring[intercept, shifted] = -sums[shifted] / sums[intercept]
                gram = gram.congruent(Reparameterization.within(gram.structure, [(span, centring)]))
        self._lengths = lengths = np.sqrt(np.maximum(gram.diagonal(), 0)) * is_used
        gram = gram.scaled(np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0))
        self.gram = gram.plus(1 + _RIDGE - gram.diagonal())
        self._coefficients = coefficients[kept] * lengths

    @cached_property
    def inverse(self) -> Covariance:
        return self.gram.inverse()[0]

    def shares(self, own: Array, inverse: Covariance, among: Array) -> Concurvity:
        """The shares of the columns `own`, which stand at `among` in the `inverse`."""
        gram, marginal = self.gram.selected(own), inverse.marginal(among)
        left_over, fitted, squares = marginal.precision()[0], self._coefficients[own], self._lengths[own] ** 2
        observed = _explained(fitted @ (left_over @ fitted), fitted @ (gram @ fitted))
        return Concurvity(
            _worst(gram, marginal), observed, _explained(squares @ left_over.diagonal(), squares.sum())
        )


def _dense(gram: PlainGram) -> DenseGram:
    """Centring fills in the zeros between the levels of a fixed factor."""
    if (size := gram.structure.size) > 2 * MAX_COEFFICIENTS:
        raise GamlabError(
            f"Beside a large fixed factor, concurvity takes up to {2 * MAX_COEFFICIENTS:,} columns, and this "
            f"has {size:,}. Leave out the random terms, or read the summary."
        )
    return DenseGram(gram.block(slice(None)))


def _worst(gram: PlainGram, marginal: Covariance) -> float:
    return _explained(1, marginal.largest_eigenvalue(gram))


def _explained(left_over: float, whole: float) -> float:
    return min(max(float(1 - left_over / whole), 0.0), 1.0) if whole > 0 else math.nan
