"""The variance test of a term in the tail, at a cost that is linear in its levels.

If the head were known, the levels would be independent. Each would give *scores*, whose squares add up to the
statistic, and a null weight for each score. The head changes that only within a small subspace of the scores,
so that part of the test is taken out and solved densely instead. The statistic is exact, and so are the first
three cumulants of its null distribution.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr

from gamlab.arrays import Array
from gamlab.inference.reduced_model import QuadraticForm, ReducedModel
from gamlab.linalg import BlockDiagonal


def tail_test(reduced: ReducedModel, columns: slice, places: Array, penalties: Array) -> QuadraticForm:
    """Test the term at these `columns`, and `places` in each level. `penalties` are those of the tail."""
    head = reduced.inverse.head
    scoring, weights = _level_scores(reduced, places)
    own = slice(columns.start - head, columns.stop - head)
    in_statistic = scoring @ _moved_in_statistic(reduced)[own]
    in_null = scoring @ _moved_in_null(reduced, places, penalties)[own]
    # The null covariance also carries the statistic's directions along the weights.
    spanning = np.hstack([in_statistic, (weights - weights.mean())[:, None] * in_statistic, in_null])
    basis = qr(spanning, mode="economic", check_finite=False)[0]

    tested = np.zeros((basis.shape[1], len(reduced.coefficients)))
    tested[:, columns] = (scoring.T @ basis).T
    inside = reduced.test(tested)
    if len(tested) == len(weights):
        return inside
    scores = scoring @ reduced.coefficients[columns]
    outside = scores - basis @ (basis.T @ scores)
    replaced = np.linalg.eigvalsh(basis.T * weights @ basis)
    return QuadraticForm(inside.statistic + outside @ outside, np.append(inside.weights, weights), replaced)


def _level_scores(reduced: ReducedModel, places: Array) -> tuple[BlockDiagonal, Array]:
    """The map from the term's coefficients to its scores, and their null weights, if the head were known."""
    inverse = reduced.inverse
    precisions = reduced.precisions[inverse.head + inverse.tail.positions[0]]
    solver = np.linalg.inv(reduced.covariance.tail.among(places))
    moves = solver @ inverse.within.blocks[:, places]
    weights, axes = np.linalg.eigh(moves @ (reduced.information.tail.blocks + np.diag(precisions)) @ moves.mT)
    return BlockDiagonal(axes.mT @ solver, np.arange(weights.size).reshape(weights.shape)), weights.ravel()


def _moved_in_statistic(reduced: ReducedModel) -> Array:
    """The directions of the tail in which the head changes the reduced model's covariance."""
    covariance = reduced.covariance
    head = covariance.head
    return np.hstack([covariance.root[head:], covariance.within @ reduced.pulls.T[head:]])


def _moved_in_null(reduced: ReducedModel, places: Array, penalties: Array) -> Array:
    """The further directions of the tail in which the head changes the null distribution."""
    inverse, information = reduced.inverse, reduced.information
    head, tail = inverse.head, information.tail
    # Where fixed columns of the head can stand in for the term, its weights are zero, and must not count.
    regression = np.zeros_like(tail.blocks)
    regression[:, places[:, None], places] = np.linalg.pinv(tail.among(places), hermitian=True)
    stand_ins = tail.holding(regression) @ information.border[:, reduced.precisions[:head] == 0]
    confounded = reduced.covariance.within @ (penalties[:, None] * stand_ins)
    if not reduced.shares_tail:
        return confounded
    root = inverse.root[head:]
    shrunk = inverse.within @ ((penalties - reduced.precisions[head:])[:, None] * root)
    return np.hstack([confounded, root, shrunk])
