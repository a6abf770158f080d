"""Fitting a design by penalized IRLS: set the problem up, search it, and take the estimates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.design.design import Design
from gamlab.errors import DataError
from gamlab.families.base import Family
from gamlab.fitting.conditioning import SUSPECT, ConditionLimit, has_weak_smooth
from gamlab.fitting.fitted import Estimates
from gamlab.fitting.objectives.base import RowObjective
from gamlab.fitting.objectives.independent_rows import IndependentRows
from gamlab.fitting.objectives.partial_likelihood import PartialLikelihood
from gamlab.fitting.objectives.profiled_covariance import ProfiledCovariance
from gamlab.fitting.penalized_estimates import estimates_at
from gamlab.fitting.problem import Problem
from gamlab.fitting.search.bounds import Bounds, weakest_shares
from gamlab.fitting.search.control import Control
from gamlab.fitting.search.criteria import Criterion
from gamlab.fitting.search.selection import Optimum, Selection
from gamlab.fitting.search.stepping import Stepper
from gamlab.fitting.settings import Settings
from gamlab.fitting.shapes import constraints_of, contradicted_terms
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.model_matrix import ModelMatrix
from gamlab.progress import Progress

CONTROL = Control()


class PenalizedFit:
    """One design on one set of rows. `search` finds the optimum, and `estimates` adds its uncertainty."""

    def __init__(
        self,
        design: Design,
        builder: MatrixBuilder,
        family: Family,
        response: Variable,
        settings: Settings,
        progress: Progress | None = None,
        *,
        rotate: bool = False,
        keeps_shapes: bool = True,
        ceiling: Array | float = np.inf,
    ) -> None:
        self._keeps_shapes, self._ceiling = keeps_shapes, ceiling
        self.criterion = Criterion(settings.method, settings.gamma, settings.known_scale, builder.size)
        control = CONTROL.adjusted(settings.maxit or family.patience, settings.slack)
        self.settings = settings
        self.control = replace(control, tries_scoring=False) if family.patience else control
        rows = self._objective_of(family, response, progress)
        self._adopt(Problem(design, builder, SmoothingParameters.of(design, settings.sp), rows, rotate))

    def _objective_of(
        self, family: Family, response: Variable, progress: Progress | None
    ) -> Callable[[ModelMatrix], RowObjective]:
        if family.response_form.holds_follow_up:
            return partial(PartialLikelihood, family=family, response=response, progress=progress)
        fisher = not self.criterion.is_likelihood
        rows = ProfiledCovariance if family.n_responses > 1 else IndependentRows
        return partial(rows, family=family, response=response, fisher=fisher, progress=progress)

    def _adopt(self, problem: Problem) -> None:
        criterion, objective, penalties = self.criterion, problem.objective, problem.coordinates.penalties
        if criterion.scale is None and (unpenalized := penalties.null_dimension) >= criterion.rows:
            raise DataError(
                f"The model has {unpenalized} unpenalized coefficients and only {criterion.rows} rows, which "
                "leaves nothing to estimate the scale from. Drop terms, or add rows."
            )
        bounds = Bounds(objective, penalties, problem.coordinates.balanced(), self._ceiling)
        constraints = constraints_of(problem.design, problem.coordinates) if self._keeps_shapes else None
        self.steps = Stepper(objective, penalties, criterion, bounds, self.control, constraints=constraints)
        limit = ConditionLimit(problem.design, problem.coordinates, objective.first, objective.first_hessian)
        self.problem = problem
        self._selection = Selection(self.steps, limit.check, problem.smoothing.redundant(problem.design))

    def search(self, log_sp: Array | None = None) -> Optimum:
        """Find the optimum, from the log smoothing parameters of a similar fit if there is one."""
        while True:
            try:
                return self._search(self._starts() if log_sp is None else [self.steps.bounds.clip(log_sp)])
            except np.linalg.LinAlgError as error:
                self._adopt(self.problem.more_accurate(error))

    def estimates(self, optimum: Optimum) -> Estimates:
        polished = self._selection.polished(optimum) if self.criterion.is_likelihood else optimum
        return estimates_at(polished, self.problem, self.criterion, self.control, self.settings.robust)

    def _starts(self) -> list[Array]:
        objective, penalties, bounds = self.problem.objective, self.steps.penalties, self.steps.bounds
        if penalties.count > 1 and has_weak_smooth(self.problem.design, objective.first):
            # Weak directions may repay their degrees of freedom only if several penalties relax at once.
            weakest = weakest_shares(penalties, objective.first_hessian)
            if (weakest < np.log(SUSPECT)).sum() > 1:
                return [bounds.middle, bounds.clip(bounds.middle + weakest)]
        return [bounds.middle]

    def _search(self, starts: list[Array]) -> Optimum:
        """Search without any constraints first. They can only raise the criterion, so that may settle it."""
        optimize = self.problem.objective.optimize
        if not (constraints := self.steps.constraints):
            return optimize(self._selection, starts)
        free = optimize(self._selection.unconstrained(), starts)
        point, best = free.iterate.point, free.best
        if not free.converged or point.on_boundary:
            return optimize(self._selection, starts)
        if constraints.hold(best.solution.coefficients):
            return free
        contradicted = contradicted_terms(self.problem.design, constraints, best, point.information)
        # Held far from its minimum, a loss of several predictors need not be convex. As its Hessian nears
        # singularity the criterion falls without bound.
        may_be_indefinite = contradicted and self.problem.design.n_predictors > 1
        selection = self._selection.pinned() if may_be_indefinite else self._selection
        optimum = optimize(selection, [best.x[: self.steps.penalties.count]])
        return replace(optimum, contradicted=contradicted)
