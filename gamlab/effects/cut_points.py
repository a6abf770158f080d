"""The uncertainty of a family's own parameters θ, where they move its means, as cut points do.

The covariance of the coefficients takes θ as known. That matters little for one row, but it is most of the
error in the average probability of a middle category.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.families.base import Family
from gamlab.fitting.fitted import FittedModel, Outcome, cached
from gamlab.limits import rows_at_once

_STEP = 1e-3


def cut_point_count(family: Family) -> int:
    return len(family.free_params) if family.params_move_mean else 0


def cut_point_slopes(family: Family, function: Callable[[Family], Array]) -> list[Array]:
    """The derivatives of a function of the family in each θ."""
    steps = _STEP * np.eye(cut_point_count(family))
    return [(function(_shifted(family, h)) - function(_shifted(family, -h))) / (2 * _STEP) for h in steps]


def _shifted(family: Family, change: Array) -> Family:
    return family.with_free_params(family.free_params + change)


@cached("cut point errors")
def cut_point_errors(model: FittedModel) -> Array:
    """A root of what θ adds to the covariance of (β, θ), with a column for each θ.

    With C = ∂²L/∂β∂θ and D = ∂²L/∂θ², θ has the covariance (D - CᵀVC)⁻¹, and β moves with it by -VC.
    """
    if not (count := cut_point_count(model.fit.family)):
        return np.empty((0, 0))
    sums = partial(_second_derivatives, model.without_rows())
    cross, own = model.rows("The errors of the cut points").pairs().total(sums)
    solved = model.fit.unwidened @ cross
    values, vectors = np.linalg.eigh(own - cross.T @ solved)
    # The cut points around an empty category have no curvature, and no effect on any probability.
    root = vectors / np.sqrt(np.where(values > 1e-6 * np.abs(values).max(), values, np.inf))
    return np.vstack([-solved, np.eye(count)]) @ root


def _second_derivatives(model: FittedModel, part: tuple[Frame, Outcome]) -> tuple[Array, Array]:
    (frame, outcome), family = part, model.fit.family
    slopes = np.array(cut_point_slopes(family, lambda one: one.derivatives(*outcome).gradient))
    cross, rows = np.zeros((model.design.size, len(slopes))), rows_at_once(model.fit.structure.width)
    for block in (slice(start, start + rows) for start in range(0, len(frame), rows)):
        for term in model.design.terms:
            cross[term.columns] += (
                term.rows(frame.take(block)).T @ slopes[:, term.predictors, block].sum(axis=1).T
            )
    steps, own = _STEP * np.eye(len(slopes)), np.zeros((len(slopes), len(slopes)))
    for j, k in combinations_with_replacement(range(len(slopes)), 2):
        corners = ((a * b, a * steps[j] + b * steps[k]) for a in (1, -1) for b in (1, -1))
        total = sum(sign * _shifted(family, h).derivatives(*outcome).loss for sign, h in corners)
        own[j, k] = own[k, j] = total / (2 * _STEP) ** 2
    return cross, own
