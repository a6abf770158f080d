"""Predictions for new rows, with standard errors and intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.design.design import Effect
from gamlab.errors import GamlabError
from gamlab.families.categorical import CategoricalFamily
from gamlab.families.classical import Quasi
from gamlab.fitting.fitted import FittedModel
from gamlab.inference import intervals, prediction
from gamlab.inference.reference import critical_value
from gamlab.linalg import Covariance
from gamlab.results.base import Estimates, numbered
from gamlab.results.new_rows import Labelled, names_needed, over_rows, weights_of

_TYPES = ("response", "link", "terms", "lpmatrix")


class Predictions(Estimates):
    """Predictions for new rows, with standard errors and intervals."""

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        se_fit: bool = False,
        exclude: str | Iterable[str] | None = None,
        *,
        offset: Any = None,
        unconditional: bool = False,
    ) -> Labelled:
        """Predict each row of `newdata`, on its index. An incomplete row gives NaN.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            By default, the training rows that were used. For a Dask frame the result is lazy.
        type : {"response", "link", "terms", "lpmatrix"}
            The mean; the linear predictor; each term's share of it, without the intercept and offset; or the
            matrix that gives it when multiplied by the coefficients, without the offset.
        se_fit : bool
            Whether to add standard errors.
        exclude : str or list of str, optional
            Terms to count as zero, such as a random effect. Their smooths' columns need not be in `newdata`.
        offset : str or array, optional
            The new rows' offset, for a model that was given ``offset=``.
        unconditional : bool
            Whether the standard errors allow for the uncertainty of the smoothing parameters.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A series, or with `se_fit` the columns ``fit`` and ``se``. Further predictors add ``fit.1``,
            ``se.1`` and so on. The probabilities of `categories` stand under their labels, or with `se_fit`
            are numbered in that order. "terms" has a column for each term, under ``fit`` and ``se`` with
            `se_fit`.
        """
        if type not in _TYPES:
            raise GamlabError(f"There is no type={type!r}. Choose from {', '.join(_TYPES)}.")
        model = self.fitted
        excluded = prediction.find_effects(model, () if exclude is None else exclude)
        covariance = prediction.covariance_of(model, unconditional) if se_fit else None
        names = names_needed(model, excluded, with_offset=type in ("response", "link"))
        compute = {"terms": _terms, "lpmatrix": _lpmatrix}.get(type) or partial(
            _predictors, on_link=type == "link"
        )
        return over_rows(
            model, newdata, names, offset, partial(compute, model.without_rows(), excluded, covariance)
        )

    def get_prediction(
        self,
        newdata: Any = None,
        exclude: str | Iterable[str] | None = None,
        *,
        offset: Any = None,
        weights: Any = None,
        unconditional: bool = False,
    ) -> Prediction:
        """Predict with confidence and prediction intervals.

        Parameters
        ----------
        newdata, exclude, offset, unconditional
            As in `predict`.
        weights : float, str or array, optional
            The new rows' prior weights, or binomial trials, for the prediction intervals. By default, the
            column that the fit used if `newdata` has it, or else one.

        Returns
        -------
        Prediction
        """
        model = self.fitted
        excluded = prediction.find_effects(model, () if exclude is None else exclude)
        names = names_needed(model, excluded, with_offset=True)
        weights = weights_of(model, newdata, weights)
        covariance = prediction.covariance_of(model, unconditional)

        def table(alpha: float, with_responses: bool) -> pd.DataFrame:
            critical = critical_value(alpha, model.test_df)
            compute = partial(
                _intervals, model.without_rows(), excluded, covariance, critical, with_responses
            )
            return over_rows(model, newdata, names, offset, compute, weights)

        return Prediction(table)


class Prediction:
    """Predicted means with their uncertainty, under statsmodels' names."""

    def __init__(self, table: Callable[[float, bool], pd.DataFrame]) -> None:
        self._table = table
        self._means = table(0.05, False)

    @property
    def predicted_mean(self) -> pd.Series:
        """The predicted means."""
        return self._means["mean"]

    @property
    def se_mean(self) -> pd.Series:
        """Their standard errors."""
        return self._means["mean_se"]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """The limits for the means, or with `obs` for new responses."""
        table, prefix = self._table(alpha, obs), "obs" if obs else "mean"
        if f"{prefix}_ci_lower" not in table.columns:
            raise GamlabError("This family has no distribution of numbers to take prediction intervals from.")
        return table[[f"{prefix}_ci_lower", f"{prefix}_ci_upper"]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, standard errors and intervals at confidence ``1 - alpha``.

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, numbered as in `predict`
            with `se_fit` where there are several means. ``obs_ci_lower`` and ``obs_ci_upper`` bound a
            new response, except for quasi families and categories.
        """
        return self._table(alpha, True)


def _predictors(
    model: FittedModel, excluded: list[Effect], covariance: Covariance | None, frame: Frame, *, on_link: bool
) -> Labelled:
    eta, variances = prediction.linear_predictors(model, frame, excluded, covariance)
    fits = eta if on_link else model.fit.family.mean(eta)
    if covariance is None:
        if len(fits) == 1:
            return pd.Series(fits[0], frame.index, name="fit", copy=False)
        if not on_link and (categories := model.fit.family.categories(model.response)):
            return pd.DataFrame(fits.T, frame.index, list(categories), copy=False)
        return _numbered_frame({"fit": fits}, frame)
    variances = (
        np.einsum("aai->ai", variances) if on_link else prediction.response_variances(model, eta, variances)
    )
    return _numbered_frame({"fit": fits, "se": np.sqrt(np.maximum(variances, 0))}, frame)


def _numbered_frame(groups: dict[str, Array], frame: Frame) -> pd.DataFrame:
    count = len(next(iter(groups.values())))
    columns = {numbered(name, j): values[j] for j in range(count) for name, values in groups.items()}
    return pd.DataFrame(columns, frame.index, copy=False)


def _terms(
    model: FittedModel, excluded: list[Effect], covariance: Covariance | None, frame: Frame
) -> pd.DataFrame:
    effects = [effect for effect in model.design.effects if effect.variables and effect not in excluded]
    terms = {effect.label: prediction.term_values(model, effect, frame, covariance) for effect in effects}
    fits = pd.DataFrame({label: values for label, (values, _) in terms.items()}, frame.index)
    if covariance is None:
        return fits
    errors = pd.DataFrame({label: np.sqrt(variances) for label, (_, variances) in terms.items()}, frame.index)
    return pd.concat({"fit": fits, "se": errors}, axis=1)


def _lpmatrix(
    model: FittedModel, excluded: list[Effect], covariance: Covariance | None, frame: Frame
) -> pd.DataFrame:
    if covariance:
        raise GamlabError('type="lpmatrix" has no standard errors. Combine it with cov_params().')
    if local := [label for label in model.fit.curves if label not in {effect.label for effect in excluded}]:
        raise GamlabError(f'{local[0]} is a local smoother, with no matrix of its own. Use type="terms".')
    return pd.DataFrame(
        prediction.model_rows(model, frame, excluded), frame.index, model.design.names, copy=False
    )


def _intervals(
    model: FittedModel,
    excluded: list[Effect],
    covariance: Covariance,
    critical: float,
    with_responses: bool,
    frame: Frame,
) -> pd.DataFrame:
    family = model.fit.family
    eta, variances = prediction.linear_predictors(model, frame, excluded, covariance)
    means, link_errors = family.mean(eta), np.sqrt(np.maximum(variances[0, 0], 0))
    errors = np.sqrt(np.maximum(prediction.response_variances(model, eta, variances), 0))
    if len(means) == 1:
        lower, upper = intervals.mean_limits(family, eta[0], critical * link_errors)[:, None]
    elif isinstance(family, CategoricalFamily):
        lower, upper = intervals.chance_limits(means, critical * errors)
    else:
        lower, upper = means - critical * errors, means + critical * errors
    table = _numbered_frame(
        {"mean": means, "mean_se": errors, "mean_ci_lower": lower, "mean_ci_upper": upper}, frame
    )
    if with_responses and not isinstance(family, Quasi | CategoricalFamily):
        weights = (
            family.observe(frame, model.response).weights
            if model.response.name in frame.values
            else frame.weights
        )
        weights = np.ones(len(frame)) if weights is None else weights
        limits = intervals.response_limits(family, eta, link_errors, weights, model.fit.scale, critical)
        table["obs_ci_lower"], table["obs_ci_upper"] = limits
    return table
