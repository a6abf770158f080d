"""Predictions for new rows, with standard errors and intervals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arguments import check_choice, check_size
from gamlab.data.frame import Frame
from gamlab.data.source import as_table
from gamlab.diagnostics.residuals import scaled_residuals
from gamlab.diagnostics.subsample import whole_pairs
from gamlab.errors import GamlabError, diverted_warnings
from gamlab.fitting.fitted import FittedModel, Outcome
from gamlab.inference.averaging import interval_covariance
from gamlab.inference.wald import covariance_of
from gamlab.linalg import Covariance
from gamlab.prediction import predictors
from gamlab.prediction.forecasts import Continuation
from gamlab.prediction.predictors import standard_errors
from gamlab.prediction.quantiles import quantiles_at, read_levels
from gamlab.prediction.simulation import noise_generator
from gamlab.prediction.tails import model_rows
from gamlab.results.base import BaseResults
from gamlab.results.intervals import Prediction, forecast_moments
from gamlab.results.labels import labelled, numbered_frame
from gamlab.results.new_rows import Labelled, new_rows, over_rows, response_frame, weights_of
from gamlab.results.response_scale import response_scale
from gamlab.terms.base import Term

_WHICH: dict[str | None, str] = {"mean": "response", "linear": "link"}


class Predictions(BaseResults):
    """Predictions for new rows, with standard errors and intervals."""

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        se_fit: bool = False,
        exclude: str | Iterable[str] | None = None,
        *,
        terms: str | Iterable[str] | None = None,
        offset: Any = None,
        exposure: Any = None,
        unconditional: bool = False,
        exog: Any = None,
        which: str | None = None,
    ) -> Labelled:
        """Predict each row of `newdata`, on its index. An incomplete row gives NaN.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            By default, the training rows that were used. For a Dask frame the result is lazy.
        type : {"response", "link", "terms", "lpmatrix"}
            The mean; the linear predictor; each term's share of it, without the intercept and offset; or the
            matrix that gives it when multiplied by the coefficients, without the offset. The response of a
            Cox model is the probability of surviving the row's own time.
        se_fit : bool
            Whether to add standard errors.
        exclude : str or list of str, optional
            Terms to count as zero, such as a random effect. Their smooths' columns need not be in `newdata`.
        terms : str or list of str, optional
            The only terms to count, as in mgcv. The intercept is one of them only if it is named.
        offset : str or array, optional
            The new rows' offset, for a model that was given ``offset=``.
        exposure : array, optional
            The new rows' exposure, for a model that was given an array as ``exposure=``.
        unconditional : bool
            Whether the standard errors allow for the uncertainty of the smoothing parameters.
        exog, which : optional
            statsmodels' spellings of `newdata`, and of `type`: "mean" or "linear".

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A series, or with `se_fit` the columns ``fit`` and ``se``. Further predictors add ``fit.1``,
            ``se.1`` and so on. The probabilities of `categories` stand under their labels, or with `se_fit`
            are numbered in that order. "terms" has a column for each term, under ``fit`` and ``se`` with
            `se_fit`.
        """
        if which is not None:
            check_choice("which", which, _WHICH)
        check_choice("type", type := _WHICH.get(which, type), ("response", "link", "terms", "lpmatrix"))
        model = self.fitted
        newdata, offset = new_rows(model, newdata, exog, offset, exposure)
        excluded = predictors.find_terms(model, exclude)
        if terms is not None:
            kept = {*predictors.find_terms(model, terms)} - {*excluded}
            excluded = [term for term in model.design.terms if term not in kept]
        covariance = covariance_of(model, unconditional) if se_fit else None
        if type == "lpmatrix" and newdata is None:
            _check_matrix_size(model, model.counts.used)
        if type == "response":
            scale = response_scale(model)
            compute = partial(scale.predict, excluded, covariance)
            return over_rows(model, newdata, compute, excluded, offset, also=scale.variables)
        function = {"link": _link, "terms": _terms, "lpmatrix": _lpmatrix}[type]
        compute = partial(function, model.without_rows(), excluded, covariance)
        return over_rows(model, newdata, compute, excluded, offset, adds_terms=type == "link")

    def get_prediction(
        self,
        newdata: Any = None,
        exclude: str | Iterable[str] | None = None,
        *,
        offset: Any = None,
        weights: Any = None,
        unconditional: bool = False,
        exposure: Any = None,
        exog: Any = None,
    ) -> Prediction:
        """Predict with confidence and prediction intervals.

        Parameters
        ----------
        newdata, exclude, offset, unconditional, exposure, exog
            As in `predict`.
        weights : float, str or array, optional
            The new rows' prior weights, or binomial trials, for the prediction intervals. By default, the
            column that the fit used if `newdata` has it, or else one, times the trials of a ``cbind``
            response.

        Returns
        -------
        Prediction
            Its intervals allow for the estimated smoothing parameters. For a new level of a random effect,
            the mean is the population's, and the interval of a new response adds the spread between groups.
        """
        model = self.fitted
        newdata, offset = new_rows(model, newdata, exog, offset, exposure)
        excluded = predictors.find_terms(model, exclude)
        scale, weights = response_scale(model), weights_of(model, newdata, weights)
        covariances = covariance_of(model, unconditional), interval_covariance(model)
        compute = partial(scale.moments, excluded, *covariances)
        moments = over_rows(model, newdata, compute, excluded, offset, weights, also=scale.variables)
        return Prediction(scale.model, moments)

    def predict_quantiles(
        self,
        newdata: Any = None,
        q: float | Iterable[float] | None = None,
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Predict quantiles of each row's response, at the estimated coefficients.

        Parameters
        ----------
        newdata, exclude, offset, weights
            As in `get_prediction`.
        q : float or list of float, optional
            Probabilities between 0 and 1. By default 0.03, 0.1, 0.25, 0.5, 0.75, 0.9 and 0.97.

        Returns
        -------
        pandas.DataFrame
            A column for each probability, labelled by that number. Binomial responses are proportions, and
            ordered categories are labels. A new level of a random effect adds the spread between groups.
        """
        model = self.fitted
        excluded = predictors.find_terms(model, exclude)
        compute = partial(_quantiles, model.without_rows(), excluded, read_levels(self.family, q))
        return over_rows(model, newdata, compute, excluded, offset, weights_of(model, newdata, weights))

    @property
    def resid_quantile(self) -> pd.Series:
        """Each response's place in its fitted distribution, as a standard normal score (z-score).

        Where the distribution function jumps, the place is drawn within the jump, the same at every call.
        """
        self.family.require_distribution()
        compute = partial(_quantile_residuals, self.fitted.without_rows())
        pairs = whole_pairs(rows := self.fitted.rows("resid_quantile"))
        frames, outcomes = pairs.map(itemgetter(0)), pairs.map(itemgetter(1))
        return replace(rows, frames=frames, outcomes=outcomes).by_row(compute)

    def forecast(self, newdata: Any, *, offset: Any = None, weights: Any = None) -> Prediction:
        """Predict rows that continue the series of a Gaussian model with AR(1) errors.

        Unlike `get_prediction`, it carries the last residual of each series forward.

        Parameters
        ----------
        newdata : DataFrame or dict
            Rows that follow the last one used, a step each, or at their own times if the fit named a time.
            Each continues the series of its group, or else the last series.
        offset, weights
            As in `get_prediction`.

        Returns
        -------
        Prediction
            Its means and intervals are conditional on the training rows' responses.
        """
        model, table = self.fitted, as_table(newdata)
        continuation = Continuation.of(model, table)
        with diverted_warnings():
            complete = model.variables.evaluate(table, offset=offset)[1]
        compute = partial(
            forecast_moments, model, continuation if complete is None else continuation.take(complete)
        )
        moments = over_rows(model, table, compute, [], offset, weights_of(model, table, weights))
        return Prediction(model.without_rows(), moments)


def _link(model: FittedModel, excluded: list[Term], covariance: Covariance | None, frame: Frame) -> Labelled:
    eta, variances = predictors.linear_predictors(model, frame, excluded, covariance)
    if covariance is None:
        return labelled(eta, frame.index, "fit", copy=False)
    return numbered_frame({"fit": eta, "se": standard_errors(np.einsum("aai->ai", variances))}, frame.index)


def _quantiles(
    model: FittedModel, excluded: list[Term], levels: Sequence[float], frame: Frame
) -> pd.DataFrame:
    return response_frame(model, quantiles_at(model, frame, levels, excluded).T, frame.index, levels)


def _quantile_residuals(model: FittedModel, frame: Frame, outcome: Outcome) -> pd.Series:
    residuals = scaled_residuals(model.fit, outcome, "quantile", noise_generator(model, frame, 0))
    return pd.Series(residuals, frame.index, name="resid_quantile")


def _terms(
    model: FittedModel, excluded: list[Term], covariance: Covariance | None, frame: Frame
) -> pd.DataFrame:
    terms = [term for term in model.design.terms if term.variables and term not in excluded]
    found = {term.label: predictors.term_values(model, term, frame, covariance) for term in terms}
    fits, *errors = (
        pd.DataFrame({label: rows[j] for label, rows in found.items()}, frame.index)
        for j in range(1 + bool(covariance))
    )
    return pd.concat({"fit": fits, "se": errors[0]}, axis=1) if errors else fits


def _lpmatrix(
    model: FittedModel, excluded: list[Term], covariance: Covariance | None, frame: Frame
) -> pd.DataFrame:
    if covariance:
        raise GamlabError('type="lpmatrix" has no standard errors. Combine it with cov_params().')
    if local := [term.label for term in model.design.smooth if not (term.has_matrix or term in excluded)]:
        raise GamlabError(f'{local[0]} is a local smoother, with no matrix of its own. Use type="terms".')
    _check_matrix_size(model, len(frame))
    return pd.DataFrame(model_rows(model, frame, excluded), frame.index, model.design.names, copy=False)


def _check_matrix_size(model: FittedModel, rows: int) -> None:
    check_size(rows, model.design.size, "The model matrix", "Pass fewer rows at a time as newdata.")
