"""The further names by which statsmodels' users, and the tools built on it, read a result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arguments import check_choice
from gamlab.errors import GamlabError
from gamlab.frame.variables import Variables
from gamlab.inference import hypotheses, statistics
from gamlab.inference.constant import has_constant
from gamlab.inference.few_groups import group_variances, joint_df
from gamlab.inference.wald import estimable_columns, parametric_test
from gamlab.results.checks import Checks
from gamlab.results.margins import Margins
from gamlab.results.predictions import Predictions
from gamlab.results.serial import SerialResults
from gamlab.results.statsmodels_objects import Influence, MarginalEffects, ModelView


class StatsmodelsNames(Checks, Margins, Predictions, SerialResults):
    """The further names by which statsmodels' users, and the tools built on it, read a result."""

    @property
    def model(self) -> ModelView:
        """The model's names and arrays: `endog`, `exog`, `endog_names` and `exog_names`."""
        return ModelView(self)

    @property
    def resid(self) -> pd.Series:
        """The same as `resid_response`."""
        return self._by_row("resid", lambda outcome: self.family.residual_columns(*outcome, "response"))

    @property
    def mu(self) -> pd.Series | pd.DataFrame:
        """The same as `fittedvalues`."""
        return self.fittedvalues

    @property
    def rsquared(self) -> float:
        """The share of the response's variance explained. Without a constant, of its sum of squares."""
        return statistics.rsquared(self.fitted)

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return statistics.pearson_chi2(self.fitted)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals, whitened for AR(1) errors. Only least squares has one."""
        fit = self.fitted.fit
        return (
            math.nan
            if not fit.family.is_least_squares
            else fit.serial.squares
            if fit.serial
            else fit.deviance
        )

    @property
    def llnull(self) -> float:
        """The log likelihood of an intercept beside any offset, at this fit's scale and family parameters."""
        return statistics.null_log_likelihood(self.fitted)

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        """A share explained, from `llf` and `llnull`.

        Parameters
        ----------
        kind : {"cs", "mcf"}
            Cox and Snell's, or McFadden's.
        """
        check_choice("kind", kind, ("cs", "cox", "lr", "mcf", "mcfadden"))
        if kind.startswith("mcf"):
            return 1 - self.llf / self.llnull
        return -math.expm1(2 * (self.llnull - self.llf) / self.nobs)

    @property
    def prsquared(self) -> float:
        """McFadden's `pseudo_rsquared`."""
        return self.pseudo_rsquared("mcf")

    @property
    def fvalue(self) -> float:
        """Wald's F against a constant predictor. It is NaN with penalties or several predictors."""
        test = hypotheses.overall_test(self.fitted)
        return test.statistic if self.use_t or not test.ref_df else test.statistic / test.ref_df

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`, by chi-squared if the scale is known."""
        return hypotheses.overall_test(self.fitted).p_value

    @property
    def k_constant(self) -> int:
        """One if the parametric terms hold a constant, in an intercept or in their span, and else zero."""
        return int(has_constant(self.fitted))

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t and F, rather than z and chi-squared."""
        return self.fitted.test_df is not None

    def f_test(self, r_matrix: Any, *, unconditional: bool = False) -> Any:
        """The same as `wald_test`, as an F test even where the scale is known."""
        return hypotheses.wald_test(self.fitted, r_matrix, unconditional, as_f=True)

    def wald_test_terms(self, *, scalar: bool = True) -> Any:
        """The tests of `anova`, and of the intercept, in statsmodels' table. They are always `scalar`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
        """
        from statsmodels.stats.contrast import WaldTestResults

        model, names = self.fitted, {"p_value": "pvalue", "ref_df": "df_constraint"}
        constants = {
            one.label: parametric_test(model, one) for one in model.design.parametric if not one.variables
        }
        tests = constants | dict(
            zip((table := self.anova()).index, table.iloc[:, 1:].to_numpy(), strict=True)
        )
        table = pd.DataFrame(np.array(list(tests.values())), list(tests), table.columns[1:]).rename(
            columns=names
        )
        table = table[["statistic", *names.values()]]
        if self.use_t and group_variances(model):  # each has its own, and a smooth's is not kept
            own = {
                one.label: joint_df(model, estimable_columns(model, one)) for one in model.design.parametric
            }
            table["df_denom"] = pd.Series(own, dtype=float)
        elif self.use_t:
            table["df_denom"] = model.test_df
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def get_influence(self) -> Influence:
        """The figures of `influence`, under statsmodels' names."""
        return Influence(self)

    def get_hat_matrix_diag(self) -> Any:
        """Each row's leverage, as an array."""
        return np.asarray(self.influence().leverage)

    def get_margeff(
        self, at: str = "overall", method: str = "dydx", *, dummy: bool = True
    ) -> MarginalEffects:
        """The effects of `avg_slopes`, under statsmodels' names.

        Parameters
        ----------
        at : {"overall", "mean"}
            Whether numbers keep their values in each row, or stand at their means.
        method : {"dydx"}
        dummy : bool
            Has no effect: a factor or a column of two values gives a change between levels.
        """
        if at not in ("overall", "mean") or method != "dydx":
            raise GamlabError(
                'get_margeff() takes at="overall" or "mean", and method="dydx". avg_slopes() can hold '
                "columns at any values, and avg_comparisons() gives ratios."
            )
        variables = self.fitted.variables
        columns = (variables.columns[name] for name in variables.column_keys if at == "mean")
        means = {
            one.name: one.typical
            for one in columns
            if one.kind == "number" and _is_slope(variables, one.name)
        }
        return MarginalEffects(self.avg_slopes(at=means or None), self.fitted.test_df)


def _is_slope(variables: Variables, column: str) -> bool:
    """Whether no term reads the column as labels."""
    return all(one.levels is None for one in variables.described.values() if column in one.sources)
