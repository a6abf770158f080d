"""Looking past the nearest minimum.

A criterion can have several: a term may fit about as well straight as wiggly. Moving one smoothing parameter
is a low-rank change, so one small eigendecomposition traces the criterion along its whole range.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.criteria import Evaluation, LocalCriterion
from gamlab.linalg import eigen

_GRID = np.linspace(0, 1, 40)
#: The other parameters may win back about this much log likelihood, once they are free to move.
_HANDICAP = 2.0
#: Trace until the least penalized direction, or the most, has this share of its freedom or its loss.
_MARGIN = 1e-3


def rival_starts(local: LocalCriterion, at: Evaluation, lower: Array, upper: Array) -> Iterator[Array]:
    """Parameters that differ from those of the minimum `at` in one entry, and lie in another valley."""
    penalties, penalty = local.penalties, at.solution.penalty
    roots = penalties.along_directions(at.solution.inverse.root)
    for j, strengths in enumerate(penalty.parts[:, : len(roots)]):
        if not len(directions := np.flatnonzero(strengths)):
            continue
        shifts, rises = _profile(local, at, j, directions, np.sqrt(strengths[directions]), roots)
        for shift in _other_valleys(shifts.tolist(), rises.tolist()):
            start = at.x.copy()
            start[j] = np.clip(start[j] + shift, lower[j], upper[j])
            yield start


def _other_valleys(shifts: list[float], rises: list[float]) -> Iterator[float]:
    """The shifts to those local minima that are lower than the one at zero, or parted from it by a ridge."""
    for shift, before, rise, after in zip(
        shifts, [math.inf, *rises], rises, [*rises[1:], math.inf], strict=False
    ):
        if before > rise <= after and rise < _HANDICAP:
            between = (height for at, height in zip(shifts, rises, strict=True) if (at - shift) * at < 0)
            if rise < -_MARGIN or max(between, default=0) > max(rise, 0) + _MARGIN:
                yield shift


def _profile(
    local: LocalCriterion, at: Evaluation, j: int, directions: Array, weights: Array, roots: Array
) -> tuple[Array, Array]:
    """Shifts of one log smoothing parameter, and about how much the criterion rises at each."""
    criterion, penalties, solution = local.criterion, local.penalties, at.solution
    root = weights[:, None] * roots[directions]
    shrinkage, axes = eigen(root @ root.T)
    shrinkage = np.minimum(np.maximum(shrinkage, 1e-14), 1 - 1e-14)
    odds = np.log(1 / shrinkage[[-1, 0]] - 1) + [np.log(_MARGIN), -np.log(_MARGIN)]
    shifts = odds[0] + (odds[1] - odds[0]) * _GRID
    factors = np.exp(shifts)[:, None]
    gains = (factors - 1) / (1 - shrinkage + factors * shrinkage)
    sizes = (weights * penalties.along_directions(solution.coefficients)[directions]) @ axes
    if criterion.is_likelihood:
        if at.traced is not solution.inverse:
            root = weights[:, None] * penalties.along_directions(at.traced.root)[directions]
            shrinkage = np.clip(eigen(root @ root.T)[0], 0, 1 - 1e-14)
        shares = solution.penalty.shares(j, directions)
        determinants = np.log((1 - shrinkage + factors * shrinkage) / (1 - shares + factors * shares)).sum(
            axis=1
        )
        misfit = np.maximum(gains @ sizes**2 / (at.scale * criterion.rows), -1 + 1e-12)
        misfit = misfit if criterion.scale else np.log1p(misfit)
        return shifts, (criterion.rows * misfit / criterion.gamma + determinants) / 2

    moves = solution.inverse.root @ (root.T @ axes)
    curvature = moves.T @ (local.point.hessian @ moves)
    steps, edf = gains * sizes, -gains @ curvature.diagonal()
    misfit = (
        steps @ (solution.penalty.times(solution.coefficients) @ moves)
        + ((steps @ curvature) * steps).sum(1) / 2
    )
    if criterion.scale:
        return shifts, misfit / criterion.scale + criterion.gamma * edf
    loss = max(solution.loss, local.floor)
    spare = 2 * loss / at.scale
    remaining = spare - criterion.gamma * edf
    rises = np.log1p(np.maximum(misfit / loss, -1 + 1e-12)) / 2 - np.log(np.maximum(remaining / spare, 1e-12))
    # GCV has false minima close to interpolation.
    return shifts, np.where(remaining > min(criterion.rows / 2, spare), criterion.rows * rises, np.inf)
