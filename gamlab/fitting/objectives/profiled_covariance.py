"""The objective of several normal responses, whose covariance Σ is always that of their residuals.

The loss is ``l = W log|Σ| / 2``, for the total weight W. Write z for a row's whitened errors, x for its
whitened rows of the model matrix, and Bₖ for an orthonormal basis of the symmetric matrices. A step u changes
the whitened Σ by ``Σₖ Bₖ gₖ'u 2 / W``, where ``gₖ = Σ w x'Bₖz``. Then ``H = Σ w x'x - Σₖ gₖgₖ' 2 / W``.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from gamlab.arrays import Array
from gamlab.families.interfaces import MultivariateFamily
from gamlab.fitting.fitted import Outcome
from gamlab.fitting.objectives.independent_rows import IndependentRows, ObservedPart
from gamlab.fitting.search.differences import Taylor
from gamlab.fitting.search.objective import QuadraticApproximation, Sensitivity
from gamlab.linalg import Gram, PlainGram, Reparameterization, Symmetric, downdated


class ProfiledCovariance(IndependentRows):
    """A model matrix and its responses. The loss is measured from that of the `family`'s first covariance."""

    family: MultivariateFamily
    _last: tuple[Array, MultivariateFamily] | None = None
    _last_sums: tuple[Array, tuple[Array, PlainGram, Array]] | None = None

    @cached_property
    def _weight(self) -> float:
        return self._parts.total(lambda rows: float(rows.observed.weights.sum()))

    def fitted_family(self, coefficients: Array, theta: Array) -> MultivariateFamily:
        if not (self._last and np.array_equal(self._last[0], coefficients)):
            self._last = coefficients, self.family.at_residuals(self.outcomes(coefficients))
        return self._last[1]

    def _sums(self, coefficients: Array) -> tuple[Array, PlainGram, Array]:
        """In stored columns: the gradient, ``Σ w x'x``, and a column ``gₖ √(2 / W)`` for each k."""
        if self._last_sums and np.array_equal(self._last_sums[0], coefficients):
            return self._last_sums[1]
        family, stored = self.fitted_family(coefficients, self.theta), self._stored.outer(coefficients)
        basis = _symmetric_basis(family.n_responses) * math.sqrt(2 / self._weight)
        changes = family.whitening.T @ basis

        def of_rows(rows: ObservedPart) -> tuple[Array, PlainGram, Array]:
            block, outcome = rows.at(stored)
            at, errors = family.derivatives(*outcome), outcome.observed.weigh(_whitened(family, outcome))
            taken = np.column_stack([block.transposed_times(change @ errors) for change in changes])
            return block.transposed_times(at.gradient), block.gram(at.hessian), taken

        self._last_sums = coefficients, self._total(of_rows)
        return self._last_sums[1]

    def _hessian(self, coefficients: Array, change: Reparameterization) -> Gram:
        return downdated(*self._sums(coefficients)[1:], change)

    def approximate(
        self, coefficients: Array, theta: Array, trace_matrix: Symmetric | None = None
    ) -> QuadraticApproximation | None:
        roots = self.family.whitening, self.fitted_family(coefficients, theta).whitening
        loss = self._weight * float(np.log(roots[0].diagonal() / roots[1].diagonal()).sum())
        gradient = self._stored.inner_gradient(self._sums(coefficients)[0])
        hessian = self._hessian(coefficients, self._stored)
        point = QuadraticApproximation(coefficients, theta, loss, gradient, hessian, hessian)
        return replace(point, sensitivity=self.sensitivity(point, trace_matrix)) if trace_matrix else point

    def sensitivity(self, point: QuadraticApproximation, trace_matrix: Symmetric) -> Sensitivity:
        """The slope of ``tr(M H)`` is ``2 Σ w x'[(N - C / W) z - Σₖ Bₖ x M pₖ]``, for ``pₖ = 2gₖ / W``.

        Here ``C = Σ w x M x'`` and ``N = Σₖₗ pₖ'M pₗ BₖBₗ``.
        """
        family, change = self.fitted_family(point.coefficients, self.theta), self._stored
        root, basis, weight = family.whitening, _symmetric_basis(family.n_responses), self._weight
        slopes = change.inner_gradient(self._sums(point.coefficients)[2]) * math.sqrt(2 / weight)
        solved, entries = trace_matrix @ slopes, trace_matrix.selected_entries(change)
        stored, directions = change.outer(point.coefficients), change.outer(solved).T.copy()

        def variances(rows: ObservedPart) -> Array:
            return rows.part.block().variances(entries) @ rows.observed.weights

        on_errors = np.einsum("kl,kab,lbc->ac", slopes.T @ solved, basis, basis, optimize=True)
        on_errors -= root @ self._total(variances) @ root.T / weight

        def of_rows(rows: ObservedPart) -> Array:
            block, outcome = rows.at(stored)
            moved = sum(one @ root @ block.times(own) for one, own in zip(basis, directions, strict=True))
            whitened = on_errors @ _whitened(family, outcome) - moved
            return block.transposed_times(outcome.observed.weigh(2 * root.T @ whitened))

        return Sensitivity(change.inner_gradient(self._total(of_rows)))

    def saturated(self, theta: Array, log_scale: float) -> Taylor:
        peak = super().saturated(theta, log_scale)
        return peak._replace(value=peak.value - self._weight * self.family.n_responses / 2)

    def information(self, coefficients: Array, theta: Array, *, scoring: bool) -> Gram:
        if scoring:
            return self.matrix.stored.inner_gram(self._sums(coefficients)[1])
        return self._hessian(coefficients, self.matrix.stored)


def _whitened(family: MultivariateFamily, outcome: Outcome) -> Array:
    return family.whitening @ (outcome.eta - family.response_columns(outcome.observed))


def _symmetric_basis(size: int) -> Array:
    """An orthonormal basis of the symmetric matrices, along the first axis."""
    pairs = np.array(
        [np.outer(a, b) + np.outer(b, a) for a, b in combinations_with_replacement(np.eye(size), 2)]
    )
    return pairs / np.linalg.norm(pairs, axis=(1, 2), keepdims=True)
