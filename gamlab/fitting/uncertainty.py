"""Degrees of freedom and covariances at the optimum, in fitting coefficients."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from gamlab.arrays import Array
from gamlab.fitting.criteria import Evaluation, add_to_diagonal
from gamlab.fitting.newton import FLAT
from gamlab.fitting.penalties import Penalty
from gamlab.linalg import QR_BLOCK, Bordered, Covariance, Substitution, eigen, row_squares

#: mgcv's prior precision on the log smoothing parameters, in the second-order term of the correction.
_PRIOR_PRECISION = 0.1
#: The value that reproduces its AIC for families with several predictors.
_JOINT_PRIOR_PRECISION = 0.02


def degrees_of_freedom(inverse: Covariance, penalty: Penalty) -> tuple[Array, Array]:
    """The diagonals of F and of 2F - F², where ``F = I - V S``."""
    root, head = inverse.root, inverse.head
    pulled = penalty.times(root.T).T
    shrunk = np.einsum("ij,ij->i", root, pulled)
    twice = np.einsum("ij,ij->i", root @ (root.T @ pulled), pulled)
    if inverse.tail.size:
        alone = inverse.tail * penalty.total[-1]
        twice[head:] += alone * (alone + 2 * shrunk[head:])
        shrunk[head:] += alone
    return 1 - shrunk, 1 - twice


def full_curvature(at: Evaluation) -> Array:
    """The criterion's Hessian, with the log scale that was profiled out as its last variable."""
    hessian, row = at.hessian, at.scale_curvature
    if row is None:
        return hessian
    full = np.outer(row, row / row[-1])
    full[:-1, :-1] += hessian
    return full


def corrected_covariance(
    inverse: Covariance,
    scale: float,
    at: Evaluation,
    curvature: Array,
    coordinates: Substitution,
    predictors: int,
) -> Covariance:
    """The covariance that allows for estimated smoothing parameters (Wood, Pya and Säfken, 2016)."""
    solution = at.solution
    values, vectors = eigen(curvature)
    precise = values > FLAT / 10
    first_order = solution.jacobian.T @ (vectors[: len(at.x), precise] / np.sqrt(values[precise]))
    prior = _PRIOR_PRECISION if predictors == 1 else _JOINT_PRIOR_PRECISION
    spreads = vectors[: len(solution.penalty.parts)] / np.sqrt(np.maximum(values, 0) + prior)
    widened = _with_root_uncertainty(_triangular(inverse, coordinates), solution.penalty, spreads).scaled(
        scale
    )
    return Covariance(np.hstack([widened.root, first_order]), widened.tail)


def trace_of_product(covariance: Covariance, gram: Bordered) -> float:
    return float(np.vdot(covariance.root, gram @ covariance.root) + covariance.tail @ gram.tail)


def _triangular(inverse: Covariance, coordinates: Substitution) -> Covariance:
    """The same covariance with a root that is upper triangular in mgcv's coefficients, as it asks."""
    flipped = coordinates.outer(inverse.root[: inverse.head])[::-1].T
    workspace = QR_BLOCK * max(flipped.shape)
    reflectors, scales, *_ = lapack.dgeqrf(flipped, workspace)
    rotation = lapack.dorgqr(reflectors[:, : len(flipped)], scales, workspace)[0]
    return Covariance(inverse.root @ rotation[:, ::-1], inverse.tail)


def _with_root_uncertainty(inverse: Covariance, penalty: Penalty, spreads: Array) -> Covariance:
    """Add ``dC @ dC.T`` for the change dC in the root C along each column of `spreads`."""
    root, width = inverse.root, inverse.root.shape[1]
    halved_upper = np.tri(width).T - np.eye(width) / 2
    has_tail = bool(inverse.tail.size)
    middle = np.diag(np.arange(width * (1 + has_tail)) < width).astype(float)
    changes = spreads.T @ penalty.parts
    for weights in changes:
        change = (penalty.structure.times(weights, root.T) @ root) * halved_upper
        if has_tail:
            change = np.vstack([change, weights[-1] * np.eye(width)])
        middle += change @ change.T
    tail = inverse.tail
    if has_tail:
        root = np.hstack([root, np.pad(tail, (inverse.head, 0))[:, None] * root])
        tail = tail + row_squares(changes[:, -1:]).sum() * tail**3 / 4
        add_to_diagonal(middle, 1e-12 * middle.diagonal() + 1e-300)  # it may be singular, which is no fault
    return Covariance(root @ lapack.dpotrf(middle, lower=True)[0], tail)
