"""Standard errors of fits whose means lie on the edge of their range.

A mean of zero has no variance, so its weight is infinite and its standard error zero, however few the rows.
Wilson's interval for a proportion mends that by taking the variance at the interval's own limit. Here each
row's weight is likewise taken at a predictor no nearer to the edge than two of its standard errors.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.fitting.fitted import Estimates, Fit, Outcome
from gamlab.limits import rows_at_once
from gamlab.linalg import eigen, row_squares

_REACH = 2.0
#: A mean within this many of its standard errors is on the edge. So many of the nearest rows are checked.
_NEAR, _CHECKED_ROWS = 0.5, 100
#: The errors start up to 1,000 times too small, and each round takes the square root of that factor.
_ROUNDS = 7
#: No direction loses all but this share of its information, which only rounding could bring about.
_LEAST_SHARE = 1e-10


def with_edge_errors(estimates: Estimates) -> Estimates:
    """The estimates with a wider covariance, if a response on the edge has a mean that is all but there."""
    design, fit, training = estimates
    if fit.serial or not (fit.family.attainable_bounds and fit.converged):
        return estimates
    pairs = training.pairs()
    if not pairs.reduce(partial(_is_on_edge, design, fit), max):
        return estimates
    root = fit.unwidened.dense_root
    factor = np.eye(root.shape[1])
    for _ in range(_ROUNDS):
        # With V = LL', taking Δ off the information gives L (I - L'ΔL / φ)⁻¹ L'.
        values, axes = eigen(pairs.total(partial(_excess_information, design, fit, factor)) / fit.scale)
        gains = 1 / np.clip(1 - values, _LEAST_SHARE, 1)
        factor = axes * np.sqrt(gains)
    return estimates._replace(fit=fit.widened(root @ (axes * np.sqrt(gains - 1))))


def _edges(family: Family) -> Array:
    return family.links[0].link(np.array(family.attainable_bounds))


def _chunks(
    design: Design, fit: Fit, pair: tuple[Frame, Outcome], rows: Array
) -> Iterator[tuple[Outcome, Array]]:
    """Some rows, a few at a time, each with its loadings XL."""
    (frame, (observed, eta)), step = pair, rows_at_once(design.size)
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        outcome = Outcome(observed.take(own), eta[:, own])
        yield outcome, design.rows(frame.take(own)) @ fit.unwidened.dense_root


def _is_on_edge(design: Design, fit: Fit, pair: tuple[Frame, Outcome]) -> bool:
    (observed, eta), family = pair[1], fit.family
    distances = np.abs(eta - _edges(family)[:, None]).min(axis=0)
    rows = np.flatnonzero(np.isin(observed.y, family.attainable_bounds))
    nearest = rows[np.argsort(distances[rows], kind="stable")[:_CHECKED_ROWS]]
    errors = [np.sqrt(row_squares(loadings)) for _, loadings in _chunks(design, fit, pair, nearest)]
    return bool(errors) and bool((distances[nearest] < _NEAR * np.concatenate(errors)).any())


def _excess_information(design: Design, fit: Fit, factor: Array, pair: tuple[Frame, Outcome]) -> Array:
    """``L'ΔL`` for these rows, if the covariance has the root ``L @ factor``."""
    family, total = fit.family, np.zeros_like(factor)
    edges = _edges(family)
    for (observed, eta), loadings in _chunks(design, fit, pair, np.arange(len(pair[0]))):
        reach = np.minimum(_REACH * np.sqrt(row_squares(loadings @ factor)), np.ptp(edges) / 2 or np.inf)
        moved = eta
        for edge in edges:
            moved = edge + np.copysign(np.maximum(np.abs(moved - edge), reach), eta - edge)
        excess = (family.information(observed, eta) - family.information(observed, moved))[0, 0]
        total += (loadings.T * np.where(excess > 0, excess, 0)) @ loadings
    return total
