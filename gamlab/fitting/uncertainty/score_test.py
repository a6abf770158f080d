"""A test that some penalized coefficients are zero, which holds its size though their smoothness is unknown.

In a basis that makes both their information and their penalty diagonal, the data give independent scores z,
which are N(0, φ) under the null. A fit keeps a share e of each, and the statistic is ``Σ e z²``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from gamlab.arrays import Array
from gamlab.fitting.uncertainty.posterior import Posterior
from gamlab.linalg import eigen, qr_r
from gamlab.terms.base import QuadraticForm

#: The shares are those of the REML fit, but add up to at least this. A fit under the null seldom has more,
#: so their choice hardly changes the null distribution.
_LEAST_EDF = 3.0
#: A share this close to 0 is that of a direction that other terms span, and to 1 of an unpenalized one.
_ROUNDING = 1e-9
_FACTORS = np.exp(np.arange(-25, 25, 0.1))[:, None]


def score_test(
    posterior: Posterior,
    tested: Array,
    allowed: Array | None = None,
    excess: Callable[[Array], Array] | None = None,
) -> tuple[QuadraticForm, Array]:
    """Test the marked dense coefficients, with the other penalized terms as random effects.

    The columns of `allowed` are values that the tested coefficients may take under the null. For contrasts
    of the estimates, `excess` gives what a robust covariance adds to theirs, at unit scale.
    The statistic comes with the rows that make its weighted scores of the posterior's moments.
    """
    information, penalty, forms, root = _given_others(posterior, tested)
    if allowed is not None:
        allowed = np.linalg.qr(solve_triangular(root, allowed, lower=True))[0]
        allowed = allowed @ _whitening(allowed.T @ information @ allowed)
        explained = information @ allowed
        information, forms = information - explained @ explained.T, forms - explained @ (allowed.T @ forms)
    basis = _whitening(information + penalty)
    shares, axes = np.linalg.eigh(basis.T @ information @ basis)
    kept = shares > _ROUNDING
    forms, shares = (basis @ axes[:, kept] / np.sqrt(shares[kept])).T @ forms, shares[kept]
    squares, covariance = (forms @ posterior.moments) ** 2, np.eye(len(shares))
    if excess:
        covariance += excess((posterior.hessian @ forms.T).T + posterior.penalty.times(forms))
    if (is_penalized := shares < 1 - _ROUNDING).any():
        relative = squares / (posterior.scale * np.maximum(covariance.diagonal(), _ROUNDING))
        shares[is_penalized] = _likeliest(shares[is_penalized], relative[is_penalized])
    weights = np.linalg.eigvalsh(covariance * np.sqrt(np.outer(shares, shares))) if excess else shares
    return QuadraticForm(float(shares @ squares), weights[weights > 0]), forms * np.sqrt(shares)[:, None]


def _given_others(posterior: Posterior, tested: Array) -> tuple[Array, Array, Array, Array]:
    """The tested coefficients' information, penalty and moments, once the others are integrated out.

    The moments come as the matrix that makes them of the posterior's. All are for ``L⁻¹β``, where the last
    result L is a root of the inverse of the first two's sum. The tested penalties are set without regard to
    the response.
    """
    penalties, columns = posterior.coordinates.penalties, np.flatnonzero(tested)
    is_own = np.array([tested[penalties.reach(one > 0)].all() for one in penalties.strengths], dtype=bool)
    for term in penalties.correlated:  # angles have no strengths of their own
        is_own[term.parameters] = tested[term.columns].all()
    there = replace(posterior, log_sp=np.where(is_own, posterior.coordinates.balanced(), posterior.log_sp))
    root, placed = qr_r(there.inverse.root(columns).T).T, np.zeros((len(columns), penalties.size))
    placed[:, columns] = root.T
    penalty = there.penalty.times(placed) @ placed.T
    placed[:, columns] = solve_triangular(root, np.eye(len(root)), lower=True)
    return np.eye(len(root)) - penalty, penalty, (there.inverse @ placed.T).T, root


def _whitening(matrix: Array) -> Array:
    """B with ``B' matrix B = I``, for a matrix whose eigenvalues are between 0 and 1."""
    values, axes = eigen(matrix) if len(matrix) else (np.empty(0), matrix)
    kept = values > _ROUNDING
    return axes[:, kept] / np.sqrt(values[kept])


def _likeliest(shares: Array, squares: Array) -> Array:
    """The shares under the multiple of the penalty that maximizes the restricted likelihood."""
    rest = _FACTORS * (1 - shares) / (shares + _FACTORS * (1 - shares))
    rest = rest[(1 - rest).sum(axis=1) >= min(_LEAST_EDF, len(shares) / 2)]
    return 1 - rest[(np.log(rest).sum(axis=1) - rest @ squares).argmax()]
