"""Measures of fit, as mgcv defines them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import one_frame
from gamlab.data.partitions import Partitions
from gamlab.design.build import parametric_design
from gamlab.fitting.fitted import FittedModel, Outcome, cached
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.settings import Settings
from gamlab.inference.constant import has_constant
from gamlab.inference.reference import critical_value
from gamlab.matrix.builder import MatrixBuilder
from gamlab.terms.parametric import INTERCEPT
from gamlab.threads import single_blas


def model_class(model: FittedModel) -> str:
    """LM, GLM, AM, GAM, PLM, GPLM or GPLPAM. A ridge term counts as parametric, being linear."""
    smooths = sum(not term.is_linear for term in model.spec.smooths)
    has_parametric = smooths < len(model.spec.smooths) or any(one.terms for one in model.spec.right_sides)
    if smooths > 1 and has_parametric:
        return "GPLPAM"
    name = "LM" if not smooths else "PLM" if has_parametric else "AM"
    return name if model.fit.family.is_least_squares else f"G{name}"


@cached("log likelihood")
def log_likelihood(model: FittedModel) -> float:
    fit, outcomes = model.fit, model.rows("The log likelihood").outcomes
    family, rows, serial, scale = fit.family, model.counts.used, fit.serial, _likelihood_scale(model)
    if serial:  # For other families, the working model's likelihood is not that of the responses.
        of_whitened = -(serial.squares / scale + rows * math.log(2 * math.pi * scale)) / 2
        return of_whitened + serial.log_jacobian if family.is_least_squares else math.nan
    is_searched = scale == fit.criterion_scale and model.has_scale and model.design.has_matrix
    of_rows = family.criterion_log_likelihood if is_searched else family.log_likelihood
    return float(outcomes.total(lambda outcome: of_rows(*outcome, scale)))


def _likelihood_scale(model: FittedModel) -> float:
    fit = model.fit
    squares = fit.serial.squares if fit.serial else fit.deviance
    scale = fit.family.likelihood_scale(squares, model.counts.used, fit.criterion_scale, fit.scale)
    return max(model.settings.known_scale or scale, 1e-280)


def null_log_likelihood(model: FittedModel) -> float:
    """That of an intercept alone, beside any offset, at the fit's scale and family parameters."""
    fit, own = model.fit, log_likelihood(model)
    if fit.serial or math.isnan(own):
        return math.nan
    if fit.family.absorbs_constant:  # the null model has no intercept to fit
        return own - (null_deviance(model) - fit.deviance) / 2
    scale = _likelihood_scale(model)
    fitted, null = (
        outcomes.total(lambda outcome: fit.family.log_likelihood(*outcome, scale))
        for outcomes in (model.rows("llnull").outcomes, _intercept_outcomes(model))
    )
    return float(own - fitted + null)


def likelihood_df(model: FittedModel) -> float:
    """The degrees of freedom that AIC and BIC charge."""
    family = model.fit.family
    is_given = not family.scale_known and model.settings.known_scale is not None
    return model.fit.corrected_df + family.likelihood_df - is_given + model.estimates_rho


def rho_interval(model: FittedModel, alpha: float) -> tuple[float, float] | None:
    """If ρ was estimated, the least and the greatest that a likelihood ratio test would accept."""
    reach, serial = critical_value(alpha, None), model.fit.serial
    if not serial or serial.profile is None:
        return None
    thetas, values = serial.profile
    scores = np.sqrt(2 * (values - values.min()))  # nearly linear on each side
    first, last = np.flatnonzero(scores <= reach)[[0, -1]]

    def limit(inner: int, outer: int) -> float:
        if not 0 <= outer < len(scores):
            return math.copysign(1, outer) if thetas[inner] else 0.0  # a positive ρ is bounded by zero
        return math.tanh(np.interp(reach, scores[[inner, outer]], thetas[[inner, outer]]))

    return limit(first, first - 1), limit(last, last + 1)


def aic(model: FittedModel) -> float:
    return 2 * (likelihood_df(model) - log_likelihood(model))


def bic(model: FittedModel) -> float:
    return math.log(model.counts.used) * likelihood_df(model) - 2 * log_likelihood(model)


@cached("null deviance")
def null_deviance(model: FittedModel) -> float:
    """The deviance of an intercept alone, beside any offset."""
    family, training = model.fit.family, model.rows("The null deviance")
    if family.absorbs_constant:
        return _baseline_deviance(model)
    # As in mgcv, an extended family's null model has an intercept even where the formula has none.
    has_intercept = family.extended or model.spec.predictors[0].intercept
    has_offset = training.frames.reduce(lambda frame: frame.offset is not None, max)
    if has_intercept and family.needs_null_fit(has_offset):
        return float(_intercept_outcomes(model).total(lambda outcome: family.unit_deviance(*outcome).sum()))
    sums = training.outcomes.total(lambda outcome: family.null_sums(outcome.observed))
    return float(training.outcomes.total(lambda outcome: family.null_deviance(*outcome, sums)))


def _baseline_deviance(model: FittedModel) -> float:
    family, frame = model.fit.family, one_frame(model.rows("The null deviance").frames)
    eta = np.zeros((1, len(frame))) if frame.offset is None else frame.offset
    return float(family.unit_deviance(family.held_out(frame, model.response, eta), eta).sum())


def _intercept_outcomes(model: FittedModel) -> Partitions[Outcome]:
    family, builder = model.fit.family, MatrixBuilder(model.rows("The null deviance").frames)
    intercepts = [replace(INTERCEPT, predictor=index) for index in range(family.n_predictors)]
    design = parametric_design(intercepts, family.n_predictors, builder)
    with single_blas:
        fitter = PenalizedFit(design, builder, family, model.response, Settings(family))
        return fitter.problem.objective.outcomes(fitter.steps.at_fixed_theta())


def deviance_explained(model: FittedModel) -> float:
    null = null_deviance(model)
    return 1 - model.fit.deviance / null if null > 0 else math.nan


@cached("adjusted R-squared")
def adjusted_rsquared(model: FittedModel) -> float:
    family, rows = model.fit.family, model.counts.used
    if not family.has_rsquared:
        return math.nan
    outcomes = model.rows("The adjusted R-squared").outcomes
    weight, total = outcomes.total(
        lambda one: (one.observed.weights.sum(), one.observed.weights @ one.observed.y)
    )

    def sums(outcome: Outcome) -> Array:
        means = np.stack([family.mean(outcome.eta)[0], np.full(outcome.eta.shape[1], total / weight)])
        deviations = np.sqrt(outcome.observed.weights) * (outcome.observed.y - means)
        return np.stack([deviations.sum(axis=1), np.einsum("ij,ij->i", deviations, deviations)])

    first, second = outcomes.total(sums)
    residual, overall = second - first**2 / rows
    spread = overall * model.df_resid
    return float(1 - residual * (rows - 1) / spread) if spread > 0 else math.nan


@cached("R-squared")
def rsquared(model: FittedModel) -> float:
    """``1 - Σ w (y - μ)² / Σ w (y - ȳ)²``. As in statsmodels, ȳ is zero if the model has no constant."""
    family, outcomes = model.fit.family, model.rows("R-squared").outcomes
    if not family.has_rsquared:
        return math.nan
    weight, total = outcomes.total(
        lambda one: (one.observed.weights.sum(), one.observed.total(one.observed.y))
    )
    centre = total / weight * has_constant(model)

    def squares(outcome: Outcome) -> Array:
        observed = outcome.observed
        return np.array(
            [observed.total((observed.y - one) ** 2) for one in (family.mean(outcome.eta)[0], centre)]
        )

    residual, overall = outcomes.total(squares)
    return float(1 - residual / overall) if overall > 0 else math.nan


def pearson_chi2(model: FittedModel) -> float:
    family, outcomes = model.fit.family, model.rows("pearson_chi2").outcomes
    return float(
        outcomes.total(lambda outcome: np.square(family.residual_columns(*outcome, "pearson")).sum())
    )
