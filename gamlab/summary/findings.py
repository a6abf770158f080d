"""The numbers behind a summary's two tables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.diagnostics.concurvity import worst_concurvity
from gamlab.diagnostics.vif import Inflation, variance_inflation
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.few_groups import coefficient_df
from gamlab.inference.reference import two_sided_p
from gamlab.inference.smooth_tests import smooth_tests
from gamlab.terms.base import Term

PARAMETRIC_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "vif")
SMOOTH_COLUMNS = ("edf", "ref_df", "statistic", "p_value", "concurvity")


class Findings(NamedTuple):
    """A row of `parametric` for each parametric coefficient, and one of `smooth` for each smooth term."""

    model: FittedModel
    parametric: Array
    smooth: Array
    inflation: dict[Term, Inflation]

    @classmethod
    def of(cls, model: FittedModel) -> Findings:
        inflation = variance_inflation(model)
        return cls(model, _parametric(model, inflation), _smooth(model), inflation)


def _parametric(model: FittedModel, inflation: dict[Term, Inflation]) -> Array:
    fit, size = model.fit, model.design.parametric_size
    estimates, errors = fit.coefficients[:size], np.sqrt(fit.covariance.diagonal()[:size])
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    factors = np.full(size, np.nan)
    for term, own in inflation.items():
        factors[term.columns] = own.gvif
    p_values = two_sided_p(statistics, coefficient_df(model, size))
    table = np.column_stack([estimates, errors, statistics, p_values, factors])
    table[fit.aliased[:size]] = np.nan
    return table


def _smooth(model: FittedModel) -> Array:
    concurvity, pairs = worst_concurvity(model), zip(model.design.smooth, smooth_tests(model), strict=True)
    rows = [(model.edf(term), *test, concurvity[term.label]) for term, test in pairs]
    return np.reshape(rows, (-1, len(SMOOTH_COLUMNS)))
