"""Robust covariances, ``V (M + φS) V``, in which the rows' scores estimate the variance M of the gradient.

The model takes M to be φH, which gives the Bayesian φV. The term in S allows for the bias of smoothing.
Random effects whose levels lie within clusters are part of those clusters' errors. They are integrated out,
so that the sandwich is that of the other coefficients' marginal model, and keep their conditional variance.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.data.series import lies_within
from gamlab.design.build import with_dense
from gamlab.design.design import Design
from gamlab.errors import DataError, GamlabError
from gamlab.fitting.fitted import Fit, Sandwich
from gamlab.fitting.problem import Problem
from gamlab.fitting.robust import Robust
from gamlab.fitting.search.criteria import Evaluation
from gamlab.fitting.uncertainty.covariances import first_order_root
from gamlab.fitting.uncertainty.score_sums import (
    cluster_codes,
    cluster_scores,
    newey_west,
    restored_means,
    squared_scores,
)
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.linalg import Covariance, Gram, Penalty, eigen
from gamlab.matrix.builder import MatrixBuilder
from gamlab.terms.smooth_term import SmoothTerm

#: The power of ``1 - leverage`` that divides each squared score.
_POWERS = {"HC2": 1, "HC3": 2}


def robust_design(design: Design, builder: MatrixBuilder, robust: Robust) -> Design:
    """Refuse what has no such sandwich, and hold whole any levels that do not lie within clusters."""
    frames = builder.frames
    if robust.kind in _POWERS and design.n_predictors > 1:
        raise GamlabError(f'cov_type="{robust.kind}" needs a family with one predictor. Use "HC1".')
    if robust.groups and lies_within(frames, lambda frame: np.zeros(len(frame)), cluster_codes):
        raise DataError('cov_type="cluster" needs two or more clusters, and groups= holds one label.')
    if robust.maxlags >= (rows := frames.total(len)):
        raise DataError(f"maxlags must be well below the {rows:,} rows, not {robust.maxlags:,}.")
    nested = [term for term in design.smooth if term.is_sparse and _is_nested(term, frames, robust)]
    if not (others := [term for term in design.terms if term.is_sparse and term not in nested]):
        return design
    if not (denser := with_dense(design, builder, others.__contains__)):
        raise DataError(
            f"The levels of {others[0].label} are not random effects within clusters, so with cov_type="
            f'"{robust.kind}" the model can have {MAX_COEFFICIENTS:,} coefficients, not {design.size:,}. '
            'Use cov_type="cluster", with that factor as a random effect and as its groups.'
        )
    return denser


def _is_nested(term: SmoothTerm, frames: Partitions[Frame], robust: Robust) -> bool:
    if not (robust.groups and term.is_random and (grouping := term.component.grouping)):
        return False
    return grouping.coding is None and lies_within(frames, grouping.codes, cluster_codes)


def with_sandwich(
    fit: Fit, robust: Robust, problem: Problem, at: Evaluation, coefficients: Array, tolerance: float
) -> Fit:
    """The fit with robust covariances in place of its own."""
    design, objective, change = problem.design, problem.objective, problem.coordinates.reparameterization
    penalty, theta = at.solution.penalty, at.x[problem.coordinates.penalties.count :]
    frames, stored = objective.matrix.parts.map(lambda part: part.frame), objective.matrix.stored
    nested = design.mask(term for term in design.smooth if _is_nested(term, frames, robust))
    is_nested = nested[problem.coordinates.source]

    point = None if objective.family.is_canonical else objective.approximate(coefficients, theta)
    grams = [point.hessian] if point else []
    gram, inverse = _bread([*grams, change.inner_gram(fit.information)], penalty, at.solution.inverse)
    # V = CC' plus the nested coefficients' covariance given the others, whose rows of C are `outer`.
    root = inverse.dense_root
    if is_nested.any():
        root = root @ np.linalg.qr(root[~is_nested].T)[0]
    outer = root * ~is_nested[:, None]
    loadings = stored.outer(change.outer(outer))

    reduce, rows, clusters = partial(objective.reduce_scores, coefficients, theta), objective.rows, 0
    if robust.kind == "cluster":
        sums = cluster_scores(reduce, loadings)
        if robust.use_correction and design.penalized and design.n_predictors == 1 and not nested.any():
            sums = sums + restored_means(reduce, loadings, _parametric_loadings(problem, gram))
        meat, clusters = sums.T @ sums, len(sums)
    elif robust.kind == "HAC":
        meat = newey_west(reduce, loadings, robust.maxlags)
    else:
        power = _POWERS.get(robust.kind, 0)
        hats = stored.outer_covariance(fit.inverse_hessian(design)) if power else None
        meat = squared_scores(reduce, loadings, hats, power)
    if robust.use_correction:
        effective = (rows - 1) * clusters / (clusters - 1) if clusters else rows
        meat *= effective / max(rows - fit.edf[~nested].sum(), 1e-8)

    values, vectors = eigen(meat + fit.scale * penalty.times(outer.T) @ outer)
    root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
    covariance = Covariance(root)
    if is_nested.any():
        conditional = penalty.added_to(gram).restricted_inverse(is_nested)[0]
        covariance = conditional.scaled(fit.scale).plus(root)
    corrected = fit.corrected and covariance.plus(first_order_root(at, tolerance))
    return replace(
        fit,
        covariance=problem.reported_covariance(covariance),
        corrected=corrected and problem.reported_covariance(corrected),
        narrow=fit.covariance,
        sandwich=Sandwich(clusters, nested),
    )


def _bread(grams: list[Gram], penalty: Penalty, last_resort: Covariance) -> tuple[Gram, Covariance]:
    """The first Hessian that has an inverse. The observed one is right even if the link is wrong."""
    for gram in grams:
        try:
            return gram, penalty.added_to(gram).inverse()[0]
        except np.linalg.LinAlgError:
            continue
    return grams[-1], last_resort


def _parametric_loadings(problem: Problem, gram: Gram) -> Array:
    """A root of V for the parametric columns alone, in stored columns."""
    coordinates = problem.coordinates
    is_parametric = coordinates.source < problem.design.parametric_size
    root = gram.restricted_inverse(is_parametric)[0].dense_root
    return problem.objective.matrix.stored.outer(
        coordinates.reparameterization.outer(root[:, root.any(axis=0)])
    )
