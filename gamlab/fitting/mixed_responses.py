"""Several normal responses with random effects, whose covariance Σ is estimated by REML.

Random effects fit much of the noise, so the residuals' own covariance is too small. REML's estimate solves
``W Σ = Σ w (r r' + x V x')``, for the total weight W. At a given Σ the model is linear, so each is found from
the other in turn.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.families.interfaces import MultivariateFamily
from gamlab.families.response import prior_weights
from gamlab.fitting.objectives.independent_rows import IndependentRows
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.search.selection import Optimum
from gamlab.linalg import eigen
from gamlab.matrix.model_matrix import ModelMatrix
from gamlab.progress import Progress

#: The search ends when no entry of the whitened Σ changes by more than this.
_TOLERANCE = 1e-4
#: A fit that all but passes through the rows still leaves this share of their weight to the residuals.
_LEAST_SHARE = 1e-6


def has_mixed_responses(design: Design, family: Family) -> bool:
    return family.n_responses > 1 and any(term.spans_groups for term in design.smooth)


class MixedResponsesFit(PenalizedFit):
    """A `PenalizedFit` whose objective holds the family's Σ fixed."""

    def _objective_of(
        self, family: Family, response: Variable, progress: Progress | None
    ) -> Callable[[ModelMatrix], IndependentRows]:
        self._rows_of = partial(IndependentRows, response=response, fisher=False, progress=progress)
        return partial(self._rows_of, family=family)

    @property
    def _family(self) -> MultivariateFamily:
        assert isinstance(self.problem.objective.family, MultivariateFamily)
        return self.problem.objective.family

    def search(self, log_sp: Array | None = None) -> Optimum:
        for _ in range(self.control.max_iterations):
            optimum, root = super().search(log_sp), self._family.whitening
            family = self._revised(optimum)
            change = np.linalg.solve(family.whitening.T, root.T)
            if not optimum.converged or np.abs(change - np.eye(len(root))).max() < _TOLERANCE / 2:
                return optimum
            self._adopt(replace(self.problem, objective_of=partial(self._rows_of, family=family)))
            log_sp = optimum.best.x
        return replace(super().search(log_sp), stop_reason="iteration limit")

    def _revised(self, optimum: Optimum) -> MultivariateFamily:
        """The family at the residuals' products over their degrees of freedom, which form a matrix."""
        objective, solution = self.problem.objective, optimum.best.solution
        change = objective.matrix.stored.after(self.problem.coordinates.reparameterization)
        inverse, root = change.outer_covariance(solution.inverse), self._family.whitening
        weight = objective.matrix.parts.total(lambda part: prior_weights(part.frame).sum())
        variances = objective.matrix.parts.total(
            lambda part: part.block().variances(inverse) @ prior_weights(part.frame)
        )
        fitted, axes = eigen(root @ variances @ root.T / weight)
        stretch = np.linalg.solve(root, axes / np.sqrt(np.maximum(1 - fitted, _LEAST_SHARE)) @ axes.T @ root)
        return self._family.at_residuals(objective.outcomes(solution.coefficients), stretch)
