"""Smoothing parameters as the standard deviations of random effects."""

from __future__ import annotations

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.random_effects import deviations_and_correlations, effect_root, log_parameters
from gamlab.inference.reference import critical_value
from gamlab.linalg import eigen, row_squares
from gamlab.terms.smooth_term import SmoothTerm

#: The curvature given to a direction in which the criterion is flat. Its interval is then unbounded.
_LEAST_CURVATURE = 1e-12
_STEP = 1e-6


class VarianceComponent(NamedTuple):
    """A standard deviation and its interval."""

    std_dev: float
    lower: float
    upper: float


def variance_components(model: FittedModel, alpha: float) -> dict[str, VarianceComponent]:
    """A component for each smoothing parameter and for an estimated scale.

    Intervals are normal on the log scale. Only parameters that REML or ML estimated have them.
    """
    fit, smoothing, reach = model.fit, model.fit.smoothing, critical_value(alpha, None)
    has_scale = model.has_scale
    # Penalties that share a parameter take the scaling of the first.
    rescalings = {j: penalty.rescaling for _, penalty, j in reversed(list(smoothing.penalties(model.design)))}
    precisions = [value * rescalings.get(j, 1) for j, value in enumerate(smoothing.values)] + [
        1.0
    ] * has_scale
    loadings = np.full((len(precisions), max(len(fit.curvature), 1)), math.nan)
    if fit.curvature.size:
        free = np.flatnonzero(smoothing.is_free)
        slopes = np.zeros((len(precisions), len(fit.curvature)))
        slopes[free, np.arange(len(free))] = -0.5
        slopes[:, -1] += 0.5 * has_scale
        values, vectors = eigen(fit.curvature)
        loadings = slopes @ vectors / np.sqrt(np.maximum(values, _LEAST_CURVATURE))
        loadings[np.flatnonzero(~smoothing.is_free)] = math.nan
    errors = np.sqrt(row_squares(loadings))
    with np.errstate(divide="ignore", over="ignore"):
        deviations = np.sqrt((fit.criterion_scale or fit.scale) / np.array(precisions))
        table = deviations[:, None] * np.exp([np.zeros(len(errors)), -reach * errors, reach * errors]).T
    labels = [*smoothing.labels, *["scale"] * has_scale]
    for term, owners in zip(model.design.smooth, smoothing.owners, strict=True):
        if term.angles:
            own, names = list(owners), term.effect_names
            pairs = (f"cor({a}, {b})" for a, b in combinations(names, 2))
            for owner, name in zip(owners, [*names, *pairs], strict=True):
                labels[owner] = f"{term.label} {name}"
            table[own] = _of_correlated(model, term, loadings[own], loadings[-1] * has_scale, reach)
    return dict(zip(labels, map(VarianceComponent._make, table.tolist()), strict=True))


def _of_correlated(
    model: FittedModel, term: SmoothTerm, loadings: Array, of_scale: Array, reach: float
) -> Array:
    """Rows for its standard deviations and correlations, with intervals on the log and Fisher's z scales.

    `loadings` are those of ``(log φ - x) / 2`` for each of its parameters x, and `of_scale` of ``log φ / 2``.
    """
    x, scale, k = (
        log_parameters(model, term),
        model.fit.criterion_scale or model.fit.scale,
        term.component.width,
    )

    def transformed(at: Array) -> Array:
        deviations, correlations = deviations_and_correlations(effect_root(term, at, scale))
        return np.append(np.log(deviations), np.arctanh(correlations[np.triu_indices(k, 1)] * (1 - 1e-15)))

    slopes = np.array(
        [transformed(x + step) - transformed(x - step) for step in _STEP * np.eye(len(x))]
    ).T / (2 * _STEP)
    errors = np.sqrt(
        row_squares(slopes @ (2 * (of_scale - loadings)) + np.outer(np.arange(len(x)) < k, of_scale))
    )
    limits = transformed(x)[:, None] + np.column_stack([np.zeros(len(x)), -reach * errors, reach * errors])
    with np.errstate(over="ignore"):
        return np.vstack([np.exp(limits[:k]), np.tanh(limits[k:])])
