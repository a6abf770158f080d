"""What `get_prediction` returns: a table of each row's moments, from which come intervals at any level."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from gamlab.data.frame import Frame
from gamlab.data.source import as_partitions
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.averaging import interval_covariance
from gamlab.inference.reference import critical_value
from gamlab.prediction import intervals
from gamlab.prediction.forecasts import Continuation
from gamlab.prediction.predictors import standard_errors
from gamlab.results.labels import numbered, numbered_frame
from gamlab.results.new_rows import Labelled, with_gaps
from gamlab.results.response_scale import ResponseScale, response_scale


class Prediction:
    """Predicted means with their uncertainty, under statsmodels' names."""

    def __init__(self, model: FittedModel, moments: pd.DataFrame) -> None:
        self._model, self._moments = model, moments

    @property
    def predicted_mean(self) -> pd.Series:
        """The predicted means. Several responses have a column each."""
        return self._by_response("mean")

    @property
    def se_mean(self) -> pd.Series:
        """Their standard errors."""
        return self._by_response("mean_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """The limits for the means, or with `obs` for new responses."""
        if not isinstance(obs, bool | np.bool_):
            raise GamlabError(f"obs= is True or False, not {obs!r}. Give the level as alpha=.")
        if obs and not self._has_responses:
            raise GamlabError("This family has no distribution of numbers to take prediction intervals from.")
        prefix = "obs" if obs else "mean"
        responses = range(self._model.fit.family.n_responses)
        names = [numbered(f"{prefix}_ci_{end}", j) for j in responses for end in ("lower", "upper")]
        return self._table(alpha, obs)[names]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, standard errors and intervals at confidence ``1 - alpha``.

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, numbered as in `predict`
            with `se_fit` where there are several means. ``obs_ci_lower`` and ``obs_ci_upper`` bound a
            new response, except for quasi families and categories.
        """
        return self._table(alpha, self._has_responses)

    def _by_response(self, name: str) -> pd.Series:
        count = self._model.fit.family.n_responses
        return self._moments[[numbered(name, j) for j in range(count)] if count > 1 else name]

    @property
    def _has_responses(self) -> bool:
        family = self._model.fit.family
        return family.has_distribution and not family.is_categorical or family.n_responses > 1

    def _table(self, alpha: float, with_responses: bool) -> pd.DataFrame:
        compute = partial(_intervals, self._model, critical_value(alpha, self._model.test_df), with_responses)
        return as_partitions(self._moments).map(compute).concatenated()


def forecast_moments(model: FittedModel, continuation: Continuation, frame: Frame) -> pd.DataFrame:
    """The `ResponseScale.moments` given the last rows. A share r² of a new error's variance is then known."""
    covariances = model.fit.covariance, interval_covariance(model)
    moments = ResponseScale(model).moments([], model.fit.covariance, model.fit.covariance, frame)
    errors, wider = (standard_errors(continuation.variances(model, frame, one)) for one in covariances)
    means, weights = moments["mean"].to_numpy() + continuation.shifts(frame), moments["weights"].to_numpy()
    return moments.assign(
        mean=means,
        eta=means,
        mean_se=errors,
        mean_rmse=wider,
        eta_rmse=wider,
        weights=weights / (1 - continuation.r**2),
    )


def _intervals(model: FittedModel, critical: float, with_responses: bool, table: pd.DataFrame) -> Labelled:
    """The intervals of a table of moments, which reach `critical` times the rmse."""
    complete = table["eta"].notna().to_numpy()
    family, moments = model.fit.family, table[complete]
    means, errors, mean_rmse, eta, link_errors = (
        moments.filter(regex=rf"^{name}(\.|$)").to_numpy().T
        for name in ("mean", "mean_se", "mean_rmse", "eta", "eta_rmse")
    )
    least = moments.filter(regex=r"^least_eta(\.|$)").to_numpy().T
    scale = response_scale(model)
    lower, upper = scale.limits(means, critical * mean_rmse, eta, critical * link_errors, least)
    result = numbered_frame(
        {"mean": means, "mean_se": errors, "mean_ci_lower": lower, "mean_ci_upper": upper}, moments.index
    )
    if with_responses:
        between, weights = moments.filter(like="group_sd").to_numpy().T, moments["weights"].to_numpy()
        lower, upper = intervals.limits_of_each_response(
            family, eta, link_errors, between, weights, model.fit.scale, critical
        )
        ends_of_each = numbered_frame({"obs_ci_lower": lower, "obs_ci_upper": upper}, moments.index)
        result[ends_of_each.columns] = ends_of_each.to_numpy()
    return with_gaps(result, None if complete.all() else complete, table)
