"""Satterthwaite's degrees of freedom, for estimates whose errors rest on the variances of random effects.

A variance v has ``2 / var(log v)`` of them. For a contrast c, with ``u = V c`` and ``v = φ c'u``, the slope
of log v is 1 in log φ, and ``-u' (∂S/∂ρ) u / c'u`` in a random term's parameter ρ. The curvature of REML or
ML gives the covariance of those parameters. Other smoothing parameters are taken as known.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.fitted import Fit, FittedModel
from gamlab.fitting.search.newton import LEVEL_CURVATURE
from gamlab.linalg import eigen, row_squares
from gamlab.terms.base import Term
from gamlab.terms.smooth_term import SmoothTerm

_STEP = 1e-4
#: With more degrees of freedom than this, t is normal.
_NORMAL = 1e6


class _Slope(NamedTuple):
    """The derivative of a term's penalty in a parameter, and that parameter's row of the `errors`."""

    term: SmoothTerm
    row: int
    matrix: Any


@dataclass(frozen=True, eq=False)
class GroupVariances:
    """The estimated variances of a model's random effects.

    `errors` is a root of the covariance of their parameters and of log φ, which comes last.
    """

    slopes: list[_Slope]
    errors: Array

    def shares(self, moves: Array, partners: Array, tested: Collection[Term] = ()) -> Array:
        """``u' (∂S/∂ρ) u`` in a row for each parameter, and a column for each u and its partner.

        The null hypothesis does not involve the variances of the `tested` terms.
        """
        shares = np.zeros((len(self.errors) - 1, moves.shape[1]))
        for term, row, matrix in self.slopes:
            if term not in tested:
                shares[row] += np.einsum("ij,ij->j", partners[term.columns], matrix @ moves[term.columns])
        return shares

    def inverse_df(self, shares: Array, variances: Array) -> Array:
        """For each column of `shares`, given its c'u."""
        slopes = -shares / np.where(variances > 0, variances, np.inf)
        return row_squares(slopes.T @ self.errors[:-1] + self.errors[-1]) / 2


_KNOWN: WeakKeyDictionary[Fit, GroupVariances | None] = WeakKeyDictionary()


def group_variances(model: FittedModel) -> GroupVariances | None:
    """None unless REML or ML estimated such variances, and the standard errors rest on them."""
    if (fit := model.fit) not in _KNOWN:
        is_modelled = fit.curvature.size and fit.converged and not (fit.sandwich or fit.family.fits_quantiles)
        _KNOWN[fit] = _estimated(model) if is_modelled else None
    return _KNOWN[fit]


def _estimated(model: FittedModel) -> GroupVariances | None:
    smoothing, curvature = model.fit.smoothing, model.fit.curvature
    pairs = zip(model.design.smooth, smoothing.owners, strict=True)
    owned = [(term, j) for term, own in pairs if term.is_random for j in set(own) if smoothing.is_free[j]]
    if not (parameters := sorted({j for _, j in owned})):
        return None
    places = [*(smoothing.is_free.cumsum() - 1)[parameters], *[-1] * model.has_scale]
    values, axes = eigen(curvature[np.ix_(places, places)])
    kept = values > LEVEL_CURVATURE  # a variance that is estimated as zero adds nothing to any error
    errors = np.zeros((len(parameters) + 1, kept.sum()))
    errors[: len(places)] = axes[:, kept] / np.sqrt(values[kept])
    return GroupVariances(
        [_Slope(term, parameters.index(j), _slope(model, term, j)) for term, j in owned], errors
    )


def _slope(model: FittedModel, term: SmoothTerm, parameter: int) -> Any:
    smoothing = model.fit.smoothing
    is_moved = np.arange(len(smoothing.values)) == parameter

    def penalty(factors: Array) -> Any:
        return replace(smoothing, values=smoothing.values * factors).penalty_of(model.design, term)

    if not term.angles:
        return penalty(is_moved)
    return (penalty(np.exp(_STEP * is_moved)) - penalty(np.exp(-_STEP * is_moved))) / (2 * _STEP)


def _bounded(model: FittedModel, inverse_df: Array) -> Array:
    with np.errstate(divide="ignore"):
        df = np.maximum(1 / inverse_df, 1)
    return np.minimum(np.where(df < _NORMAL, df, np.inf), model.test_df or np.inf)


def pooled_df(
    model: FittedModel,
    moves: Array,
    total: float,
    tested: Collection[Term] = (),
    partners: Array | None = None,
) -> float | None:
    """The denominator's df for a sum of squared contrasts whose mean is `total` φ, or None for χ².

    With `partners`, it is a sum of products of two contrasts.
    """
    if not (variances := group_variances(model)):
        return model.test_df
    shares = variances.shares(moves, moves if partners is None else partners, tested)
    df = float(_bounded(model, variances.inverse_df(shares.sum(axis=1)[:, None], np.array([total])))[0])
    return df if df < np.inf else None


def joint_df(model: FittedModel, columns: Array | slice, rows: Array | None = None) -> float | None:
    """That for a Wald test of some coefficients, or of independent contrasts `rows` of them."""
    if not group_variances(model) or model.fit.structure.has_sparse(columns):
        return model.test_df
    root = model.fit.unwidened.dense_root
    whitened = np.linalg.qr((root[columns] if rows is None else rows @ root[columns]).T)[0]
    return pooled_df(model, root @ whitened, whitened.shape[1] * model.fit.scale)


def contrast_df(model: FittedModel, rows: Array) -> Any:
    """The df of each row's t statistic, or the model's `test_df` if they do not differ."""
    if not group_variances(model):
        return model.test_df
    is_dense = np.count_nonzero(rows[:, model.fit.structure.sparse], axis=1) == 0
    return _separate_df(model, rows[is_dense] @ model.fit.unwidened.dense_root, is_dense)


def coefficient_df(model: FittedModel, count: int | None = None) -> Any:
    """The same for the first `count` coefficients, or for all."""
    if not group_variances(model):
        return model.test_df
    is_dense = model.fit.structure.levels[:count] < 0
    return _separate_df(model, model.fit.unwidened.dense_root[:count][is_dense], is_dense)


def _separate_df(model: FittedModel, loadings: Array, is_dense: Array) -> Array:
    """Contrasts of many levels keep the residual df, since each would cost a pass over all the levels."""
    inverse_df, variances = np.zeros(len(is_dense)), group_variances(model)
    assert variances
    moves = model.fit.unwidened.dense_root @ loadings.T
    inverse_df[is_dense] = variances.inverse_df(
        variances.shares(moves, moves), row_squares(loadings) * model.fit.scale
    )
    return _bounded(model, inverse_df)
