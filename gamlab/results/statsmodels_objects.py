"""What `model`, `get_influence` and `get_margeff` return. statsmodels' classes would ignore penalties."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.diagnostics.influence import coefficient_influence
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import Outcome
from gamlab.inference.reference import critical_value
from gamlab.results.labels import labelled

if TYPE_CHECKING:
    from gamlab.results.statsmodels_names import StatsmodelsNames


class ModelView:
    """A fit's model, as statsmodels' tools read it.

    Attributes
    ----------
    endog_names : str
    exog_names : list of str
        One for each coefficient, those of smooths included.
    formula, family, nobs, df_model, df_resid
        As on the result.
    """

    def __init__(self, results: StatsmodelsNames) -> None:
        self._results = results
        self.endog_names, self.exog_names = results.fitted.spec.response, list(results.fitted.design.names)
        self.formula, self.family, self.nobs = results.formula, results.family, results.nobs
        self.df_model, self.df_resid = results.df_model, results.df_resid

    @property
    def endog(self) -> Array:
        """The responses of the rows used. Binomial ones are proportions."""
        family = self._results.family

        def of_part(frame: Frame, outcome: Outcome) -> pd.Series | pd.DataFrame:
            observed = outcome.observed
            columns = family.response_columns(observed) if family.n_responses > 1 else observed.y[None]
            return labelled(columns, frame.index, "y")

        return np.asarray(self._results.fitted.rows("endog").by_row(of_part))

    @property
    def exog(self) -> Array:
        """Their model matrix."""
        return np.asarray(self._results.predict(type="lpmatrix"))


class Influence:
    """Each row's influence, with the smoothing parameters held fixed.

    Attributes
    ----------
    hat_matrix_diag : ndarray
    cooks_distance : tuple of ndarray
        The distances, and their tail probabilities in an F distribution.
    resid_studentized, resid_studentized_internal : ndarray
        The Pearson residuals over ``√(φ (1 - h))``.
    resid_studentized_external : ndarray
        The same, with an estimated scale φ as it would be without the row.
    """

    def __init__(self, results: StatsmodelsNames) -> None:
        if (family := results.family).n_responses > 1:
            raise GamlabError(f"A row of {family.name} has no one studentized residual. Use influence().")
        table, df = results.influence(), results.df_resid
        self._model = results.fitted
        self._index, self.hat_matrix_diag = table.index, np.asarray(table.leverage)
        distances = np.asarray(table.cooks_distance)
        self.cooks_distance = distances, special.fdtrc(results.nobs - df, df, distances)
        residuals = results.resid_whitened if results.fitted.fit.serial else results.resid_pearson
        with np.errstate(all="ignore"):
            internal = np.asarray(residuals) / np.sqrt(results.scale * (1 - self.hat_matrix_diag))
            shrinkage = (df - internal**2) / (df - 1) if results.fitted.has_scale else 1.0
            self._rescaling = np.broadcast_to(1 / np.sqrt(shrinkage), internal.shape)
        self.resid_studentized_external = internal * self._rescaling
        self.resid_studentized = self.resid_studentized_internal = internal

    @cached_property
    def dfbetas(self) -> Array:
        """By row and coefficient, the estimate less that without the row, in standard errors.

        It is exact for least squares, and otherwise one step towards the fit without the row.
        """
        return np.asarray(coefficient_influence(self._model)) * self._rescaling[:, None]

    def summary_frame(self) -> pd.DataFrame:
        """Any `dfbetas` as ``dfb_`` and a name; then Cook's distance, leverage, residuals and DFFITS."""
        changes = {}
        with suppress(GamlabError):  # some models have none
            changes = {f"dfb_{a}": b for a, b in zip(self._model.design.names, self.dfbetas.T, strict=True)}
        with np.errstate(all="ignore"):
            odds = np.sqrt(self.hat_matrix_diag / (1 - self.hat_matrix_diag))
        columns = {
            "cooks_d": self.cooks_distance[0],
            "standard_resid": self.resid_studentized,
            "hat_diag": self.hat_matrix_diag,
            "dffits_internal": self.resid_studentized * odds,
            "student_resid": self.resid_studentized_external,
            "dffits": self.resid_studentized_external * odds,
        }
        return pd.DataFrame(changes | columns, self._index)


class MarginalEffects:
    """Average marginal effects.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : ndarray
        In the order of the rows of `summary_frame`.
    """

    def __init__(self, slopes: pd.DataFrame, df: float | None) -> None:
        self._slopes, self._df = slopes, df
        columns = ("estimate", "std_error", "statistic", "p_value")
        self.margeff, self.margeff_se, self.tvalues, self.pvalues = (
            slopes[one].to_numpy() for one in columns
        )

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and the upper limit of each."""
        # The error behind the test can be wider than the standard error.
        errors = np.divide(
            self.margeff, self.tvalues, out=self.margeff_se.copy(), where=abs(self.tvalues) > 0
        )
        reach = critical_value(alpha, self._df) * errors
        return np.column_stack([self.margeff - reach, self.margeff + reach])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects under statsmodels' column names."""
        names = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        values = np.column_stack(
            [self.margeff, self.margeff_se, self.tvalues, self.pvalues, self.conf_int(alpha)]
        )
        labels = self._slopes.iloc[:, : self._slopes.columns.get_loc("estimate")]
        return pd.DataFrame(values, [_label(**row) for row in labels.to_dict("records")], names)

    summary = summary_frame


def _label(variable: str, level: Any = None, reference: Any = None, **others: Any) -> str:
    """A row's name. Of `others`, the values at which columns are held are the same in all rows."""
    name = variable if pd.isna(level) else f"{variable}[T.{level}]"
    return f"{name}, {others['category']}" if "category" in others else name
