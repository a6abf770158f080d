"""Tests that a fully penalized term has no variance.

Wood (2013), "A simple test for random effects in regression models", Biometrika 100. The *other* random
effects o count as random, and all else as fixed. With ``C = [(H + S)₁₁ + H₁ₒ Sₒ⁻¹ Hₒ₁]⁻¹`` and
``V = (H + S)⁻¹``, the statistic of a term t is ``βₜ' Cₜₜ⁻¹ βₜ / φ``. Under the null it is a sum of χ²₁
variables, weighted by the eigenvalues of ``Cₜₜ⁻¹ [V (H + Sₒ) V]ₜₜ``.

Any C gives a valid test, but that one stresses the directions that t shares with o. If t is nested in o,
those say nothing of t. So the effects of coarser groups stay out of o in C, which integrates them out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.coordinates import Coordinates, penalized_gram
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.few_groups import group_variances, pooled_df
from gamlab.inference.large_forms import deflated_sf, probed_sf
from gamlab.inference.robust import excess_covariance
from gamlab.inference.wald import UNTESTABLE, TermTest, term_test, whole_df
from gamlab.inference.weighted_chisq import weighted_chisq_sf
from gamlab.limits import TERM_ENTRIES
from gamlab.linalg import Gram, conditional_root, nullity, qr_r, semidefinite_root, standardized, unit_vectors
from gamlab.terms.smooth_term import SmoothTerm

#: Below this share of the largest, a weight of the null distribution is rounding error.
_NEGLIGIBLE = 1e-11
#: The weights are found exactly for a sparse term of up to this size, and up to the next if p is not tiny.
_ALWAYS_EXACT, _EXACT, _TINY = 100, 1000, 1e-12
#: The most entries in the dense matrix that joins the other random effects to the fixed terms.
_MOST_JOINED = 20 * TERM_ENTRIES
_PROBES = 8

Operator = Callable[[Array], Array]


class VarianceTests:
    """The tests of one model, which share some products. All is in orthogonalized coefficients."""

    def __init__(self, model: FittedModel, estimated: FittedModel | None = None) -> None:
        """`estimated` is the original fit, if `model` has other smoothing parameters."""
        design, fit = model.design, model.fit
        self._model, self._coefficients = model, design.orthogonalized(fit.coefficients)
        self._inverse = fit.inverse_hessian(design)
        # Roughly the null weight that each coefficient would have if no other column overlapped it.
        self._lone_weights = fit.information.diagonal() * self._inverse.diagonal()
        self._random = {
            term: fit.smoothing.penalty_of(design, term) for term in design.smooth if term.effect_names
        }
        self._estimated = estimated or model

    def of(self, term: SmoothTerm) -> TermTest:
        tests = VarianceTests(_uncorrelated(self._model, term), self._model) if term.angles else self
        return tests._test(term)

    def _test(self, term: SmoothTerm) -> TermTest:
        fit, own = self._model.fit, self._coefficients[term.columns]
        precisions = np.zeros(len(self._coefficients))
        for other, penalty in self._random.items():
            if other is not term and not self._is_nested(term, other):
                precisions[other.columns] = penalty.diagonal()
        if not fit.structure.factors:
            return self._exact(
                term, conditional_root(self._inverse, fit.information, precisions, term.columns)
            )
        precision = self._precision(term, precisions)
        if term.size > _ALWAYS_EXACT and (cells := term.size // term.component.width) > 1:
            statistic = float(own @ precision(own[:, None])[:, 0]) / fit.scale
            estimates = (deflated_sf if term.sparse_penalty else probed_sf)(
                statistic,
                lambda z: precision(self._null(term, z)),
                cells,
                term.size,
                self._denominator_df(term, precision),
            )
            p_value = next(estimates)
            if p_value < _TINY or term.size > _EXACT:
                p_value = p_value if p_value < _TINY else [p_value, *estimates][-1]
                rank = self._rank(term)
                return term_test(statistic, rank, p_value, self._model.test_df) if rank else UNTESTABLE
        return self._exact(term, semidefinite_root(self._in_batches(precision, np.eye(term.size))))

    def _exact(self, term: SmoothTerm, root: Array) -> TermTest:
        """The test, given R with ``R'R = Cₜₜ⁻¹``."""
        design, fit = self._model.design, self._model.fit
        covariance = root @ self._in_batches(lambda z: self._null(term, z), root.T)
        if fit.sandwich and not fit.sandwich.nested[term.columns].any():
            covariance += excess_covariance(fit, self._embedded(term, root.T).T, design.orthogonalized)
        weights = np.linalg.eigvalsh(covariance)
        floor = _NEGLIGIBLE * max(weights.max(initial=0), min(self._lone_weights[term.columns].max(), 1))
        if not len(weights := weights[weights > floor]):
            return UNTESTABLE  # unpenalized terms span it
        statistic = float(np.square(root @ self._coefficients[term.columns]).sum()) / self._model.fit.scale
        df = self._denominator_df(term, lambda z: root.T @ (root @ z), root)
        p_value = weighted_chisq_sf(statistic, weights, df)
        return term_test(statistic, len(weights), p_value, self._model.test_df)

    def _is_nested(self, term: SmoothTerm, other: SmoothTerm) -> bool:
        """Whether each of its groups lies within one of the coarser groups of another term.

        Any value v of those is then constant in each of its own, where ``Σ w Σ w v² = (Σ w v)²``.
        """
        count, width = _group_count(other), other.component.width
        if not 0 < count < _group_count(term):
            return False
        powers = np.vander(np.repeat(np.cos(np.arange(count)), width), 3)
        squares, sums, totals = (self._model.fit.information @ self._embedded(other, powers))[term.columns].T
        return bool((np.abs(squares * totals - sums**2) <= _NEGLIGIBLE * np.square(totals).max()).all())

    def _denominator_df(self, term: SmoothTerm, precision: Operator, root: Array | None = None) -> int | None:
        """Fewer than the residual ones, if the null variance is mostly that of other random effects.

        It needs traces of products with ``Cₜₜ⁻¹``: exact ones from a small `root`, or else by random signs.
        """
        design = self._model.design
        if not (
            group_variances(self._estimated)
            and any(one.is_random for one in design.smooth if one is not term)
        ):
            return whole_df(self._model.test_df)
        if root is not None and design.size * len(root) <= _MOST_JOINED:
            moves = partners = self._moves(term, root.T)
        else:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (term.size, _PROBES))
            moves, partners = self._moves(term, signs), self._moves(term, precision(signs))
        total = float(np.vdot(partners, self._null_variance(term, moves)))
        return whole_df(pooled_df(self._estimated, moves, total, [term], partners))

    def _moves(self, term: SmoothTerm, vectors: Array) -> Array:
        return self._inverse @ self._embedded(term, vectors)

    def _null(self, term: SmoothTerm, vectors: Array) -> Array:
        """The product with ``[V (H + Sₒ) V]ₜₜ``."""
        return (self._inverse @ self._null_variance(term, self._moves(term, vectors)))[term.columns]

    def _null_variance(self, term: SmoothTerm, moves: Array) -> Array:
        """The product with ``H + Sₒ``."""
        product = self._model.fit.information @ moves
        for other, penalty in self._random.items():
            if other is not term:
                product[other.columns] += penalty @ moves[other.columns]
        return product

    def _precision(self, term: SmoothTerm, precisions: Array) -> Operator:
        """The product with ``Cₜₜ⁻¹``, which is the Schur complement of the fixed columns f in ``C⁻¹``."""
        design, fit, (coordinates, penalized) = self._model.design, self._model.fit, self._penalized
        information, change = fit.information, coordinates.reparameterization
        is_fixed, others = (precisions == 0) & ~design.mask([term]), np.flatnonzero(precisions)
        variances, fixed = (
            np.divide(1, precisions, out=np.zeros(design.size), where=precisions > 0),
            np.flatnonzero(is_fixed),
        )
        # Columns J for which J J' is H Sₒ⁻¹ H among the fixed columns.
        if design.size * min(len(fixed), len(others)) > _MOST_JOINED:
            variances, joins = 0 * variances, np.empty((design.size, 0))  # any C gives a valid test
        elif len(others) <= len(fixed):
            joins = information @ (unit_vectors(design.size, others) * np.sqrt(variances[others]))
        else:
            units = unit_vectors(design.size, fixed)
            joins = units @ qr_r((information @ units)[others] * np.sqrt(variances[others, None])).T
        inverse = change.outer_covariance(penalized.restricted_inverse(is_fixed[coordinates.source])[0])
        # By Woodbury's identity, the joins take K K' off that inverse.
        spread = np.hstack([inverse.loadings(joins.T), np.eye(joins.shape[1])])
        taken = standardized(spread, (inverse @ joins).T).T if joins.size else joins
        penalty = fit.smoothing.penalty_of(design, term)

        def joint(vectors: Array) -> Array:
            product = information @ vectors
            return product + information @ (variances[:, None] * product) if len(others) else product

        def precision(vectors: Array) -> Array:
            product = joint(self._embedded(term, vectors))
            on_fixed = product * is_fixed[:, None]
            product -= joint(inverse @ on_fixed - taken @ (taken.T @ on_fixed))
            return product[term.columns] + penalty @ vectors

        return precision

    def _rank(self, term: SmoothTerm) -> int:
        """The term's directions that the rows inform, and that no unpenalized columns span."""
        coordinates = self._penalized[0]
        columns = self._model.design.mask([term])[coordinates.source] | ~coordinates.penalties.is_penalized
        gram = coordinates.reparameterization.inner_gram(self._model.fit.information).plain
        rank = term.size - round(nullity(gram.selected(np.flatnonzero(columns))).sum())
        return min(rank, term.size - (term.sparse_penalty.constraints.shape[1] if term.sparse_penalty else 0))

    @cached_property
    def _penalized(self) -> tuple[Coordinates, Gram]:
        return penalized_gram(self._model.design, self._model.fit.smoothing, self._model.fit.information)

    def _embedded(self, term: SmoothTerm, vectors: Array) -> Array:
        whole = np.zeros((len(self._coefficients), vectors.shape[1]))
        whole[term.columns] = vectors
        return whole

    def _in_batches(self, operator: Operator, vectors: Array) -> Array:
        batches = -(-vectors.shape[1] * len(self._coefficients) // (4 * TERM_ENTRIES))
        return np.hstack(list(map(operator, np.array_split(vectors, max(batches, 1), axis=1))))


def _group_count(term: SmoothTerm) -> int:
    return term.size // term.component.width if term.component.grouping and term.is_random else 0


def _uncorrelated(model: FittedModel, term: SmoothTerm) -> FittedModel:
    """The fit, at the same weights, if a term's effects were independent and had their mean variance.

    An estimated correlation points the test at whatever noise there is, so a 5% test would reject 20%.
    """
    design, fit, values = model.design, model.fit, model.fit.smoothing.values.copy()
    precisions = list(fit.smoothing.owners[design.smooth.index(term)][: term.component.width])
    values[precisions] = 1 / np.mean(1 / values[precisions])
    smoothing = replace(fit.smoothing.all_fixed(), values=values)
    coordinates, gram = penalized_gram(design, smoothing, fit.information)
    inverse = coordinates.reparameterization.outer_covariance(gram.inverse()[0])
    released, own = np.zeros(design.size), fit.coefficients[term.columns]
    released[term.columns] = fit.smoothing.penalty_of(design, term) @ own - values[precisions[0]] * own
    coefficients = fit.coefficients + design.reported(inverse @ released)
    covariance = inverse.scaled(fit.scale).mapped(design.reported)
    return replace(
        model,
        fit=replace(
            fit,
            smoothing=smoothing,
            coefficients=coefficients,
            covariance=covariance,
            narrow=None,
            sandwich=None,
        ),
    )
