"""From the optimum of a search to the `Fit`, in reported coefficients."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.families.base import Family, quietly
from gamlab.fitting.fitted import Estimates, Fit, Outcome, TrainingRows, are_possible
from gamlab.fitting.problem import Problem
from gamlab.fitting.robust import Robust
from gamlab.fitting.search.control import Control
from gamlab.fitting.search.criteria import Criterion
from gamlab.fitting.search.selection import Optimum
from gamlab.fitting.uncertainty.covariances import (
    corrected_covariance,
    degrees_of_freedom,
    full_curvature,
    held_degrees,
    params_root,
)
from gamlab.fitting.uncertainty.sandwich import with_sandwich
from gamlab.linalg import Covariance, Gram
from gamlab.matrix.builder import variables_only


def estimates_at(
    optimum: Optimum, problem: Problem, criterion: Criterion, control: Control, robust: Robust | None = None
) -> Estimates:
    design, coordinates, objective = problem.design, problem.coordinates, problem.objective
    best, change = optimum.best, coordinates.reparameterization
    log_sp, theta = best.x[: coordinates.penalties.count], best.x[coordinates.penalties.count :]
    for coefficients in _candidates(optimum):
        family = objective.fitted_family(coefficients, theta)
        outcomes = objective.outcomes(coefficients, theta)
        deviance, pearson, skew = outcomes.total(partial(_residual_sums, family, criterion))
        if np.isfinite(deviance):
            break
    information, gram, inverse, free_edf, edf1 = _final_weights(problem, optimum, coefficients, theta)
    # Tests keep the reference degrees of freedom of the free fit, as the data chose which constraints bind.
    edf = _constrained_edf(free_edf, optimum, problem, inverse, gram)

    scale = criterion.scale or best.scale
    if criterion.scale is None and not family.extended:
        scale = fletcher_scale(pearson, skew, criterion.rows, edf.sum())
    corrected, corrected_df = None, edf.sum()
    if criterion.is_likelihood and len(log_sp):
        is_general = family.n_predictors > 1 or family.response_form.holds_follow_up
        corrected = corrected_covariance(inverse, scale, best, change, is_general, control.tolerance)
        corrected_df = min(corrected.trace(gram) / scale, edf1.sum()) - (free_edf.sum() - edf.sum())

    sp = problem.smoothing.values.copy()
    sp[problem.smoothing.is_free] = np.exp(log_sp)
    # REML depends on the scaling of the unpenalized columns, and is reported for the formula's own.
    shift = sum(one.log_determinant for one in design.orthogonalizations) / 2 * (criterion.method == "REML")
    fit = Fit(
        family=family,
        algorithm="pirls",
        method=criterion.name,
        coefficients=problem.reported(coefficients),
        aliased=coordinates.aliased & ~design.mask(design.penalized),
        covariance=problem.reported_covariance(inverse.scaled(scale)),
        corrected=corrected and problem.reported_covariance(corrected),
        information=information,
        edf=edf,
        edf1=edf1,
        corrected_df=float(corrected_df),
        smoothing=replace(problem.smoothing, values=sp),
        criterion=criterion.score(best.value + shift),
        curvature=full_curvature(best) if criterion.is_likelihood else np.empty((0, 0)),
        scale=float(scale),
        criterion_scale=best.scale if criterion.is_likelihood else None,
        deviance=float(deviance),
        stop_reason=optimum.stop_reason,
        history=tuple(criterion.score(value + shift) for value in optimum.history),
        contradicted=optimum.contradicted,
        has_fisher_criterion=optimum.is_pinned,
    )
    if robust:
        fit = with_sandwich(fit, robust, problem, best, coefficients, control.tolerance)
    elif family.params_widen_errors and len(theta):  # `corrected` allows for them already
        wider = inverse.scaled(scale).plus(params_root(best, control.tolerance))
        fit = replace(fit, covariance=problem.reported_covariance(wider), narrow=fit.covariance)
    frames = objective.matrix.parts.map(lambda part: variables_only(part.frame))
    return Estimates(design, fit, TrainingRows(frames, outcomes))


def _candidates(optimum: Optimum) -> list[Array]:
    """Coefficients, the best first. The last step was predicted, and may leave the means' range."""
    solution, last = optimum.best.solution, optimum.iterate.point
    candidates = [solution.coefficients] if optimum.converged and not last.on_boundary else []
    if constraints := optimum.iterate.local.constraints:
        candidates.append(constraints.nearest(solution.inverse, last.coefficients))
    return [*candidates, last.coefficients]


class _FinalWeights(NamedTuple):
    """X'WX in orthogonalized and in fitting coefficients, ``(X'WX + S)⁻¹``, and each column's edf."""

    information: Gram
    gram: Gram
    inverse: Covariance
    edf: Array
    edf1: Array


def _final_weights(problem: Problem, optimum: Optimum, coefficients: Array, theta: Array) -> _FinalWeights:
    """Observed information can be indefinite, and give impossible edf. Scoring weights then stand in."""
    solution = optimum.best.solution
    may_be_indefinite = optimum.contradicted and optimum.iterate.point.on_boundary
    for scoring in (True,) if may_be_indefinite or optimum.is_pinned else (False, True):
        information = problem.objective.information(coefficients, theta, scoring=scoring)
        gram = problem.coordinates.reparameterization.inner_gram(information)
        try:
            inverse = solution.penalty.added_to(gram).inverse()[0]
        except np.linalg.LinAlgError:
            inverse = solution.inverse  # separation has taken the last of some column's weights
        edf, edf1 = map(problem.by_column, degrees_of_freedom(inverse, solution.penalty))
        if are_possible(edf, problem.design):
            break
    return _FinalWeights(information, gram, inverse, edf, edf1)


def _constrained_edf(
    edf: Array, optimum: Optimum, problem: Problem, inverse: Covariance, gram: Gram
) -> Array:
    """The `edf` less what any binding constraints take."""
    constraints, solution = optimum.iterate.local.constraints, optimum.best.solution
    if not (constraints and solution.projection):
        return edf
    edf = edf - problem.by_column(held_degrees(constraints, solution, inverse, gram))
    for term in problem.design.shaped:
        edf[term.columns] *= edf[term.columns].sum() > 0  # rounding can take a flat term below zero
    return edf


@quietly
def _residual_sums(family: Family, criterion: Criterion, outcome: Outcome) -> tuple[float, float, float]:
    pearson, skew = family.pearson_sums(*outcome) if criterion.scale is None else (0.0, 0.0)
    return float(family.unit_deviance(*outcome).sum()), pearson, skew


def fletcher_scale(pearson: float, skew: float, rows: int, edf: float) -> float:
    """Fletcher's (2012) estimate, from the totals of `Family.pearson_sums`. A perfect fit stays positive."""
    return max(pearson / max(rows - edf, 1e-8) / (1 + max(skew / rows, -0.9)), 1e-280)
