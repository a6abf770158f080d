"""The errors that the curvature of each quantile's loss leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.families.quantile_loss import SmoothedLoss
from gamlab.families.quantiles import SPREAD
from gamlab.families.response import prior_weights
from gamlab.fitting.fitted import Estimates, Fit, Outcome
from gamlab.linalg import Covariance, PlainGram, eigen
from gamlab.matrix.model_matrix import ModelMatrix, Part


def with_shared_errors(
    estimates: Estimates,
    matrix: ModelMatrix,
    losses: Sequence[SmoothedLoss],
    inflations: Sequence[float],
    step: float,
) -> Fit:
    """The fit with the covariances between its quantiles, and each one's inflation and error of level."""
    design, fit, _ = estimates
    own = fit.unwidened.mapped(design.orthogonalized)
    # A level p moves the coefficients by V X'(w / σs) for each unit.
    errors = _moves(design, own, matrix, 1, [loss.level_error / loss.sigma for loss in losses])
    # Responses that come in steps have such quantiles too, which lie evenly within half a step of the curve.
    rounding = _moves(design, own, matrix, 2, [step / 12**0.5 * loss.density / loss.sigma for loss in losses])
    covariance, errors = fit.covariance, np.hstack([errors, rounding])
    if fit.sandwich:
        return fit.widened(errors)
    if losses[1:]:
        mixing = _mixing(estimates, matrix, losses, own.dense_root)
        covariance = covariance.mapped(lambda shared: shared @ mixing)
    factors = np.sqrt(inflations) @ design.in_predictor
    corrected = fit.corrected and fit.corrected.masked(factors)
    fit = replace(fit, covariance=covariance.masked(factors), corrected=corrected, narrow=fit.unwidened)
    return fit.widened(errors)


def _mixing(estimates: Estimates, matrix: ModelMatrix, losses: Sequence[SmoothedLoss], root: Array) -> Array:
    """Scores of different quantiles covary by M, which adds V M V to V = RR'. This multiplies R."""
    products = estimates.training.outcomes.total(partial(_score_products, estimates.fit.family))
    lengths = np.sqrt(products.diagonal())
    correlations = products / lengths / lengths[:, None] if lengths.all() else np.eye(len(losses))
    roots = np.sqrt([loss.density / loss.sigma for loss in losses])
    between = (correlations - np.eye(len(losses))) * roots * roots[:, None]
    gram = matrix.stored.inner_gram(matrix.parts.total(partial(_gram, between)))
    return _root(np.eye(root.shape[1]) + root.T @ (gram @ root))


def _score_products(family: Family, outcome: Outcome) -> Array:
    scores = family.derivatives(*outcome).gradient / np.sqrt(family.information(*outcome)[0, 0])
    return scores @ scores.T


def _moves(design: Design, inverse: Covariance, matrix: ModelMatrix, power: int, sizes: list[float]) -> Array:
    """``V X'(w / s^power)``, as a column for each quantile that is multiplied by its size."""
    gradient = matrix.stored.inner_gradient(matrix.parts.total(partial(_rates, power)))
    return design.reported(inverse @ gradient)[:, None] * design.in_predictor.T * sizes


def _rates(power: int, part: Part) -> Array:
    rates = prior_weights(part.frame) / part.frame.values.get(SPREAD, 1.0) ** power
    return part.block().transposed_times(np.tile(rates, (len(part.plan.layouts), 1)))


def _gram(between: Array, part: Part) -> PlainGram:
    weights = prior_weights(part.frame) / part.frame.values.get(SPREAD, 1.0) ** 2
    return part.block().gram(between[:, :, None] * weights)


def _root(matrix: Array) -> Array:
    """The symmetric root, which rounding cannot rotate."""
    values, vectors = eigen(matrix)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
