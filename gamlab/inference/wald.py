"""Wald tests of parametric terms and of linear hypotheses."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.few_groups import joint_df
from gamlab.inference.robust import is_degenerate
from gamlab.inference.weighted_chisq import weighted_chisq_sf
from gamlab.linalg import Covariance
from gamlab.terms.base import Term


class TermTest(NamedTuple):
    """A test that a term is zero. The statistic is F, or chi-squared if the scale is known."""

    ref_df: float
    statistic: float
    p_value: float


UNTESTABLE = TermTest(0.0, math.nan, math.nan)


def chisq_test(statistic: float, df: float, df_resid: float | None) -> TermTest:
    """The test by a chi-squared statistic or, given `df_resid`, by the F statistic ``statistic / df``."""
    if not df:
        return UNTESTABLE
    p = special.chdtrc(df, statistic) if df_resid is None else special.fdtrc(df, df_resid, statistic / df)
    return term_test(statistic, df, p, df_resid)


def weighted_test(statistic: float, weights: Array, df_resid: float | None) -> TermTest:
    """The test by a sum of χ²₁ variables with these weights. Their sum is its degrees of freedom."""
    if not len(weights):
        return UNTESTABLE
    p_value = weighted_chisq_sf(statistic, weights, whole_df(df_resid))
    return term_test(statistic, weights.sum(), p_value, df_resid)


def whole_df(df_resid: float | None) -> int | None:
    """The denominator's degrees of freedom for a weighted sum of χ² variables, which are rounded."""
    return None if df_resid is None else max(round(df_resid), 1)


def term_test(chi_squared: float, df: float, p_value: float, df_resid: float | None) -> TermTest:
    return TermTest(float(df), float(chi_squared if df_resid is None else chi_squared / df), float(p_value))


def estimable_columns(model: FittedModel, term: Term) -> Array:
    return term.columns.start + np.flatnonzero(~model.fit.aliased[term.columns])


def parametric_test(model: FittedModel, term: Term) -> TermTest:
    """The test that all of a term's estimable coefficients are zero."""
    return joint_test(model, estimable_columns(model, term))


def joint_test(model: FittedModel, columns: Array) -> TermTest:
    """The test that some parametric coefficients are all zero."""
    if not len(columns) or is_degenerate(model.fit, columns):
        return UNTESTABLE
    estimates, precision = (
        model.fit.coefficients[columns],
        model.fit.covariance.marginal(columns).precision()[0],
    )
    statistic = float(estimates @ (precision @ estimates))
    p_value = chisq_test(statistic, len(columns), joint_df(model, columns)).p_value
    return term_test(statistic, len(columns), p_value, model.test_df)


def covariance_of(model: FittedModel, unconditional: bool) -> Covariance:
    """The coefficients' covariance: with `unconditional`, allowing for estimated smoothing parameters."""
    fit = model.fit
    if (
        unconditional
        and fit.corrected is None
        and fit.method not in ("REML", "ML")
        and fit.smoothing.is_free.any()
    ):
        raise GamlabError(
            f'unconditional=True needs a fit by method="REML" or "ML", and this one used {fit.method}.'
        )
    return fit.corrected if unconditional and fit.corrected else fit.covariance
