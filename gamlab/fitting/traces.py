"""The traces that every criterion is made of, as sums over the directions of the penalties.

V is a penalized inverse and S the total penalty. A and B are penalties, with weights `a` and `b` on the
directions. In the tail, V is a matrix of low rank plus a block for each level, and is never formed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.penalties import Penalties, Penalty
from gamlab.linalg import Bordered, Covariance


def moments(penalties: Penalties, inverse: Covariance) -> tuple[Array, Array]:
    """Each direction's variance, and the squared covariance of each pair.

    ``tr(V A)`` is ``a @ variances``, and ``tr(V A V B)`` is ``a @ squares @ b``.
    """
    root = penalties.along_directions(inverse.root)
    covariance = root @ root.T
    if not inverse.tail.size:
        return covariance.diagonal(), covariance * covariance
    rest, within = _by_level(inverse), inverse.within.blocks
    shared, spreads = rest @ rest.mT, _over_levels(rest, rest)
    variances = np.concatenate([covariance.diagonal(), (within + shared).sum(axis=0).diagonal()])
    in_tail = _inner(spreads, spreads) + (within * (within + 2 * shared)).sum(axis=0)
    return variances, _joined(covariance * covariance, root, spreads, in_tail)


def third_moments(penalty: Penalty, inverse: Covariance) -> Array:
    """The matrix for which ``a @ this @ b`` is ``tr(V A V B V S)``."""
    root = penalty.structure.along_directions(inverse.root)
    middle = penalty.times(inverse.root.T) @ inverse.root
    in_head = (root @ root.T) * (root @ middle @ root.T)
    if not inverse.tail.size:
        return in_head
    rest, within, parts = _by_level(inverse), inverse.within.blocks, _sandwich(penalty, inverse, middle)
    spreads, mixed = _over_levels(rest, rest), _over_levels(rest, parts.left)
    in_tail = _inner(mixed, spreads) + _inner(spreads, _over_levels(rest, parts.right))
    in_tail += (rest @ rest.mT * parts.within + within * parts.blocks(rest)).sum(axis=0)
    return _joined(in_head, root, mixed, in_tail)


def sandwiched(penalty: Penalty, inverse: Covariance) -> Bordered:
    """The entries of ``V S V`` that a row of the model matrix can meet."""
    head, tail = inverse.root[: inverse.head], inverse.tail
    middle = penalty.times(inverse.root.T) @ inverse.root
    corner = head @ middle @ head.T
    if not tail.size:
        return Bordered.of(corner)
    parts = _sandwich(penalty, inverse, middle)
    return Bordered(
        corner, tail.in_order(parts.left) @ head.T, tail.holding(parts.blocks(_by_level(inverse)))
    )


class _Sandwich(NamedTuple):
    """The tail of ``V S V`` is ``left @ rest.T + rest @ right.T + within``. `rest` is V's root there."""

    left: Array
    right: Array
    within: Array

    def blocks(self, rest: Array) -> Array:
        return self.left @ rest.mT + rest @ self.right.mT + self.within


def _sandwich(penalty: Penalty, inverse: Covariance, middle: Array) -> _Sandwich:
    rest, within = _by_level(inverse), inverse.within.blocks
    shrinkage = within * penalty.total[penalty.structure.in_tail]
    shrunk = shrinkage @ rest
    return _Sandwich(np.tensordot(rest, middle, 1) + shrunk, shrunk, shrinkage @ within)


def _by_level(inverse: Covariance) -> Array:
    """The tail's rows of the root, indexed by level, direction and column."""
    return inverse.root[inverse.head + inverse.tail.positions]


def _over_levels(left: Array, right: Array) -> Array:
    """For each direction of the tail, the cross-product of its rows."""
    return left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)


def _inner(left: Array, right: Array) -> Array:
    """The sum of the entries' products, for each pair of matrices from two stacks."""
    return np.tensordot(left, right, ((1, 2), (1, 2)))


def _joined(in_head: Array, root: Array, spreads: Array, in_tail: Array) -> Array:
    between = (root @ spreads * root).sum(axis=2)
    return np.block([[in_head, between.T], [between, in_tail]])
