"""What a model predicts on the scale of its response: means, or probabilities of survival."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.families.survival.cox import expected_events, survival_of
from gamlab.fitting.fitted import FittedModel, Outcome
from gamlab.linalg import Covariance
from gamlab.prediction import intervals, predictors, survival
from gamlab.prediction.new_groups import new_group_variances
from gamlab.prediction.predictors import standard_errors
from gamlab.results.labels import labelled, numbered, numbered_frame
from gamlab.results.new_rows import Labelled
from gamlab.terms.base import Term


def response_scale(model: FittedModel) -> ResponseScale:
    """That of a model. It holds no rows, and so can be sent to workers."""
    return (SurvivalScale if model.spec.follow_up else ResponseScale)(model.without_rows())


@dataclass(frozen=True, eq=False)
class ResponseScale:
    """The family's means, which depend only on the linear predictors."""

    model: FittedModel

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that it reads of new rows, beside the terms'."""
        return ()

    def fitted(self, outcome: Outcome) -> Array:
        """mgcv's fitted values of some training rows."""
        return self.model.fit.family.fitted(outcome.eta)

    def predict(self, excluded: list[Term], covariance: Covariance | None, frame: Frame) -> Labelled:
        """The predictions, with standard errors if there is a `covariance`."""
        model, family = self.model, self.model.fit.family
        eta, variances = predictors.linear_predictors(model, frame, excluded, covariance)
        means = family.mean(eta)
        if covariance is not None:
            errors = standard_errors(predictors.response_variances(family.mean_slope(eta), variances))
            return numbered_frame({"fit": means, "se": errors}, frame.index)
        if categories := family.categories(model.response):
            return pd.DataFrame(means.T, frame.index, list(categories), copy=False)
        return labelled(means, frame.index, "fit", copy=False)

    def moments(
        self, excluded: list[Term], covariance: Covariance, averaged: Covariance, frame: Frame
    ) -> pd.DataFrame:
        """All that intervals need of the rows. Those named rmse are under the `averaged` covariance."""
        model = self.model

        def errors_under(covariance: Covariance) -> tuple[Array, Array, Array, Array]:
            eta, variances = predictors.linear_predictors(model, frame, excluded, covariance)
            means, slopes = model.fit.family.means_with_slopes(eta)
            of_means = predictors.response_variances(slopes, variances)
            return eta, means, standard_errors(of_means), standard_errors(np.einsum("aai->ai", variances))

        eta, means, mean_errors, link_errors = found = errors_under(covariance)
        *_, wider_mean, wider_link = found if averaged is covariance else errors_under(averaged)
        groups = {
            "mean": means,
            "mean_se": mean_errors,
            "mean_rmse": np.maximum(mean_errors, wider_mean),
            "eta": eta,
            "eta_rmse": np.maximum(link_errors, wider_link),
            "group_sd": np.sqrt(new_group_variances(model, frame, excluded)),
        }
        if (least := predictors.least_predictors(model, frame, excluded)) is not None:
            groups["least_eta"] = least
        columns = {numbered(name, j): row for name, rows in groups.items() for j, row in enumerate(rows)}
        return pd.DataFrame(columns | {"weights": predictors.row_weights(model, frame)}, frame.index)

    def limits(self, means: Array, mean_reach: Array, eta: Array, reach: Array, least: Array) -> Array:
        """The lower and upper limits, on a scale that keeps them in range. Any `least` bounds `eta` below."""
        family = self.model.fit.family
        if family.is_categorical:
            return intervals.probability_limits(means, mean_reach)
        if family.mean_link:
            return intervals.limits_on_link(family.mean_link, means, mean_reach)
        if least.size:
            reach = np.minimum(reach, (eta + reach - least) / 2)
            eta = np.maximum(eta, least + reach)
        ends = zip(family.links, eta, reach, strict=True)
        limits = np.stack([link.mean_limits(*own) for link, *own in ends], axis=1)
        if not family.predicts_mean:
            limits[:, 0] = means[0] - mean_reach[0], means[0] + mean_reach[0]
        # Limits are sorted as the quantiles are.
        return np.array([family.mean(one) for one in limits]) if family.fits_quantiles else limits


class SurvivalScale(ResponseScale):
    """The probability of surviving to each row's own time. Its eta is the log of the cumulative hazard."""

    @property
    def variables(self) -> tuple[str, ...]:
        follow_up = survival_of(self.model.fit.family).follow_up
        return follow_up.time, *follow_up.strata

    def fitted(self, outcome: Outcome) -> Array:
        return np.exp(-expected_events(*outcome))[None]

    def predict(self, excluded: list[Term], covariance: Covariance | None, frame: Frame) -> Labelled:
        logs, errors = self._log_hazards(excluded, [covariance] if covariance else [], frame)
        fits = survival.survival_at(logs)
        if not errors:
            return labelled(fits, frame.index, "fit", copy=False)
        return numbered_frame({"fit": fits, "se": survival.survival_errors(logs, errors[0])}, frame.index)

    def moments(
        self, excluded: list[Term], covariance: Covariance, averaged: Covariance, frame: Frame
    ) -> pd.DataFrame:
        logs, errors = self._log_hazards(excluded, [covariance, averaged], frame)
        means = {"mean": survival.survival_at(logs), "mean_se": survival.survival_errors(logs, errors[0])}
        return numbered_frame(means | {"eta": logs, "eta_rmse": np.maximum(*errors)}, frame.index)

    def limits(self, means: Array, mean_reach: Array, eta: Array, reach: Array, least: Array) -> Array:
        return survival.survival_limits(eta, reach)

    def _log_hazards(
        self, excluded: list[Term], covariances: list[Covariance], frame: Frame
    ) -> tuple[Array, list[Array]]:
        times = frame.values[self.model.spec.response][None]
        return survival.log_cumulative_hazards(self.model, frame, times, excluded, covariances)
