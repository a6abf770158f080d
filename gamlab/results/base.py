"""The numbers of a fitted model, under statsmodels' names."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from gamlab.arguments import check_size
from gamlab.arrays import Array
from gamlab.data.values import Level
from gamlab.diagnostics.condition_number import condition_number
from gamlab.families.base import Family
from gamlab.fitting.fitted import FittedModel, Outcome
from gamlab.inference import statistics
from gamlab.inference.constant import has_constant
from gamlab.inference.few_groups import coefficient_df
from gamlab.inference.reference import critical_value, two_sided_p
from gamlab.inference.scaling import standardized_coefficients
from gamlab.inference.wald import covariance_of
from gamlab.results.labels import labelled
from gamlab.results.response_scale import response_scale


class BaseResults:
    """Coefficients, residuals and measures of fit.

    Attributes
    ----------
    fitted : FittedModel
        The record that everything is read from. Its layout is not part of the public interface.
    """

    def __init__(self, fitted: FittedModel) -> None:
        self.fitted = fitted
        if fitted.training and fitted.training.frames.is_remote:
            from gamlab.io.saving import filled_cache

            filled_cache(fitted)  # the rows may end with the client, and summaries and saving must not

    # The model

    @property
    def formula(self) -> str | list[str]:
        """The formula, or one for each predictor."""
        formulas = self.fitted.spec.formulas
        return formulas[0] if len(formulas) == 1 else list(formulas)

    @property
    def family(self) -> Family:
        """The family, with its own parameters at their estimates."""
        return self.fitted.fit.family

    @property
    def categories(self) -> tuple[Level, ...]:
        """The categories of an ``ocat`` or ``multinom`` response, in the order of their predictions."""
        return self.family.categories(self.fitted.response)

    @property
    def method(self) -> str:
        """The criterion: "REML", "ML", "GCV" or "UBRE"."""
        return self.fitted.fit.method

    @property
    def algorithm(self) -> str:
        """The algorithm that ran: "pirls" or "backfit"."""
        return self.fitted.fit.algorithm

    @property
    def cov_type(self) -> str:
        """The kind of covariance: "nonrobust", or the robust one that was asked for."""
        return robust.kind if (robust := self.fitted.settings.robust) else "nonrobust"

    @property
    def model_class(self) -> str:
        """One of LM, GLM, AM, GAM, PLM, GPLM and GPLPAM."""
        return statistics.model_class(self.fitted)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.fitted.counts.used

    @property
    def converged(self) -> bool:
        """Whether every iteration reached its optimum."""
        return self.fitted.fit.converged

    @property
    def stop_reason(self) -> str:
        """Why the fit stopped: "converged", "iteration limit", "step failure", or another failure's name."""
        return self.fitted.fit.stop_reason

    @property
    def history(self) -> pd.Series:
        """The criterion after each step of the search, or the deviance after each step of backfitting."""
        name = "deviance" if self.algorithm == "backfit" else self.method
        return pd.Series(self.fitted.fit.history, name=name, dtype=float).rename_axis("iteration")

    # Coefficients

    @property
    def params(self) -> pd.Series:
        """The coefficients, parametric ones first. Those that the data cannot identify are NaN."""
        return self._by_coefficient(self.fitted.fit.coefficients)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients."""
        return self._by_coefficient(np.sqrt(self.fitted.fit.covariance.diagonal()))

    @property
    def tvalues(self) -> pd.Series:
        """The coefficients over their standard errors: t statistics, or z when the scale is known."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of `tvalues`, on Satterthwaite's df beside random effects."""
        return two_sided_p(self.tvalues, coefficient_df(self.fitted))

    def conf_int(self, alpha: float = 0.05, *, unconditional: bool = False) -> pd.DataFrame:
        """Intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        unconditional : bool
            Whether to allow for the uncertainty of the smoothing parameters.

        Returns
        -------
        pandas.DataFrame
            The lower limits in column 0 and the upper in column 1, as in statsmodels.
        """
        errors = np.sqrt(covariance_of(self.fitted, unconditional).diagonal())
        params, reach = self.params, critical_value(alpha, coefficient_df(self.fitted)) * errors
        return pd.DataFrame({0: params - reach, 1: params + reach})

    def cov_params(self, *, unconditional: bool = False) -> pd.DataFrame:
        """The coefficients' covariance: mgcv's ``Vp``, with `unconditional` its ``Vc``, or a robust one."""
        size = self.fitted.design.size
        check_size(size, size, "The covariance", "Use bse, or t_test() for combinations of coefficients.")
        covariance, aliased = covariance_of(self.fitted, unconditional).dense(), self.fitted.fit.aliased
        covariance[aliased] = covariance[:, aliased] = np.nan
        names = list(self.fitted.design.names)
        return pd.DataFrame(covariance, names, names, copy=False)

    def standardized_params(self) -> pd.Series:
        """The coefficients if each numeric variable of a linear term were z-scored, with divisor n.

        The fit is the same, so the intercept and the main effects of interactions move. Factors, smooths
        and the response keep their units. ``log(x)`` is z-scored as a whole.

        Returns
        -------
        pandas.Series
            Labelled as `params` is.
        """
        return self._by_coefficient(standardized_coefficients(self.fitted))

    def _by_coefficient(self, values: Array) -> pd.Series:
        names = pd.Index(self.fitted.design.names, dtype=object)
        return pd.Series(np.where(self.fitted.fit.aliased, np.nan, values), names, copy=False)

    # Smoothness

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each smooth term."""
        edf = {term.label: self.fitted.edf(term) for term in self.fitted.design.smooth}
        return pd.Series(edf, name="edf", dtype=float)

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, fixed ones included, in mgcv's order and scaling."""
        smoothing = self.fitted.fit.smoothing
        return pd.Series(smoothing.values, list(smoothing.labels), name="sp", copy=True)

    @property
    def criterion(self) -> float:
        """The REML, ML, GCV or UBRE score, as mgcv prints it."""
        return self.fitted.fit.criterion

    @property
    def family_params(self) -> pd.Series:
        """The family's own parameters, as mgcv's ``getTheta(TRUE)`` gives them."""
        return pd.Series(self.family.params, dtype=float)

    # Fit

    @property
    def df_resid(self) -> float:
        """The rows used, less the total effective degrees of freedom."""
        return self.fitted.df_resid

    @property
    def df_model(self) -> float:
        """The total effective degrees of freedom, not counting a constant."""
        return self.nobs - self.df_resid - has_constant(self.fitted)

    @property
    def scale(self) -> float:
        """The scale parameter: for a Gaussian model, the residual variance."""
        return self.fitted.fit.scale

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self.fitted.fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of an intercept alone, beside any offset."""
        return statistics.null_deviance(self.fitted)

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the model explains."""
        return statistics.deviance_explained(self.fitted)

    @property
    def rsquared_adj(self) -> float:
        """The share of the response's variance explained, adjusted for the degrees of freedom."""
        return statistics.adjusted_rsquared(self.fitted)

    @property
    def llf(self) -> float:
        """The log likelihood. It is NaN for quasi families, and for AR(1) errors unless they are Gaussian."""
        return statistics.log_likelihood(self.fitted)

    @property
    def aic(self) -> float:
        """Akaike's criterion. Under REML and ML it allows for estimated smoothing parameters."""
        return statistics.aic(self.fitted)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the degrees of freedom of `aic`."""
        return statistics.bic(self.fitted)

    @property
    def condition_number(self) -> float:
        """The ratio of the largest to the smallest singular value of the parametric columns."""
        return condition_number(self.fitted)

    # Rows

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted means of the rows used. A family with several predictors has a column for each.

        As in mgcv, ``ocat`` and ``multinom`` give linear predictors. `predict` gives their probabilities.
        A Cox model gives the probability of having no event while the row is at risk.
        """
        return self._by_row("fittedvalues", response_scale(self.fitted).fitted)

    @property
    def resid_response(self) -> pd.Series:
        """The responses less their fitted means."""
        return self._residuals("response")

    @property
    def resid_pearson(self) -> pd.Series:
        """The response residuals over their standard deviations at unit scale."""
        return self._residuals("pearson")

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed square root of each row's deviance."""
        return self._residuals("deviance")

    @property
    def resid_working(self) -> pd.Series:
        """Each row's Newton step in the predictor, as in mgcv: (y - mu) / mu' for a canonical link."""
        return self._residuals("working")

    def _residuals(self, kind: str) -> pd.Series:
        family = self.family
        return self._by_row(f"resid_{kind}", lambda outcome: family.residual_columns(*outcome, kind))

    def _by_row(self, name: str, columns: Callable[[Outcome], Array]) -> pd.Series | pd.DataFrame:
        return self.fitted.rows(name).by_row(
            lambda frame, outcome: labelled(columns(outcome), frame.index, name)
        )
