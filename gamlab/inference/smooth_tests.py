"""Tests that a smooth term is zero.

Wood (2013), "On p-values for smooth components of an extended generalized additive model", Biometrika 100.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.few_groups import joint_df
from gamlab.inference.variance_tests import VarianceTests
from gamlab.inference.wald import UNTESTABLE, TermTest, chisq_test, term_test, weighted_test, whole_df
from gamlab.inference.weighted_chisq import weighted_chisq_sf
from gamlab.terms.base import Term
from gamlab.terms.smooth_term import SmoothTerm

#: Reference degrees of freedom this close to a whole number are that number.
_ROUNDING = 1e-7
#: A direction with less than this share of a term's largest standard deviation has been constrained away.
_NEGLIGIBLE = 1e-7
_EMPTY = 1e-4
#: Alone, no component has a variance above the scale. Other terms may inflate it this much.
_INFLATED = 1e3
_MOST_DECOMPOSED = 1000


def smooth_tests(model: FittedModel) -> list[TermTest]:
    """The test of each smooth term."""
    fit, variance_tests, tests = model.fit, cache(lambda: VarianceTests(model)), []
    for term, owners in zip(model.design.smooth, fit.smoothing.owners, strict=True):
        if own := term.own_test(fit.scale):
            tests.append(_own_test(*own, model.test_df))
        elif _has_variance_test(term) and owners and fit.smoothing.values[list(owners)].all():
            tests.append(variance_tests().of(term))
        else:
            tests.append(_wald_test(model, term))
    return tests


def _has_variance_test(term: SmoothTerm) -> bool:
    """Whether it is fully penalized, or is a field with too many regions for their principal components."""
    return term.null_dimension == 0 or (term.sparse_penalty is not None and term.size > _MOST_DECOMPOSED)


def _own_test(statistic: float, df: float | Array, df_resid: float | None) -> TermTest:
    return (
        weighted_test(statistic, df, df_resid)
        if isinstance(df, np.ndarray)
        else chisq_test(statistic, df, df_resid)
    )


def _wald_test(model: FittedModel, term: SmoothTerm) -> TermTest:
    """A Wald test of the term's values, at a rank that need not be whole."""
    scores, contrasts = _principal_scores(model, term)
    # A term keeps the freedom of its null space, unless other terms have taken that and left nothing to test.
    # One that its shape holds flat has no freedom either, but is tested.
    if not len(scores) or model.edf(term) < _EMPTY and not term.has_shape:
        return UNTESTABLE
    rank = min(max(float(model.fit.edf1[term.columns].sum()), 1), len(scores))
    df_resid = joint_df(model, term.columns, contrasts[: round(rank)])
    if df_resid and model.fit.sandwich and model.fit.sandwich.clusters:
        # Hotelling's correction, for a covariance that is itself estimated from few clusters.
        if (spare := df_resid + 1 - rank) < 1:
            return UNTESTABLE
        scores, df_resid = scores * math.sqrt(spare / df_resid), spare
    whole = math.floor(rank + _ROUNDING)
    part, statistic = rank - whole, float(scores[:whole] @ scores[:whole])
    if part < _ROUNDING:
        return term_test(statistic, whole, chisq_test(statistic, whole, df_resid).p_value, model.test_df)

    statistic += part * scores[whole] ** 2
    cross = math.sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]
    gap = math.sqrt(1 - part**2)
    weights = np.array([1.0] * (whole - 1) + [(1 + part + gap) / 2, (1 + part - gap) / 2])
    df = whole_df(df_resid)
    # The sign of the cross term is arbitrary, so the p-value averages over both.
    p_value = (
        weighted_chisq_sf(statistic + cross, weights, df) + weighted_chisq_sf(statistic - cross, weights, df)
    ) / 2
    return term_test(statistic + cross, rank, p_value, model.test_df)


def _principal_scores(model: FittedModel, term: Term) -> tuple[Array, Array]:
    """The z-scores and loadings of the principal components of its weighted values, most variable first."""
    fit = model.fit
    factor = fit.information.root(term.columns)
    components, deviations, _ = np.linalg.svd(factor @ fit.covariance.root(term.columns), full_matrices=False)
    kept = ~_is_confounded(model, term, deviations, loadings := components.T @ factor)
    kept &= deviations > _NEGLIGIBLE * min(deviations[kept].max(initial=0), math.sqrt(_INFLATED * fit.scale))
    loadings = loadings[kept]
    signs = np.copysign(1, loadings[:, 0])  # as mgcv signs them
    return signs * (loadings @ fit.coefficients[term.columns]) / deviations[kept], loadings


def _is_confounded(model: FittedModel, term: Term, deviations: Array, loadings: Array) -> Array:
    """Mark the components that only the penalty tells apart from other terms.

    Such is the mean of a level that covers part of the covariate's range. The edf do not count it, so in the
    test it would take the place of a component that they do count.
    """
    fit = model.fit
    is_confounded = deviations**2 > _INFLATED * fit.scale
    if is_confounded.any():
        # The covariances of all the coefficients with these components, at unit variance.
        rows = np.zeros((is_confounded.sum(), model.design.size))
        rows[:, term.columns] = loadings[is_confounded] / deviations[is_confounded, None]
        moves = model.design.orthogonalized(fit.covariance @ rows.T)
        from_data = np.einsum("ij,ij->j", moves, fit.information @ moves) / fit.scale
        is_confounded[is_confounded] = from_data < 0.5
    return is_confounded
