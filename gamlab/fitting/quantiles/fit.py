"""From a pilot fit of the mean to the calibrated fit of each quantile."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.design.build import build_design
from gamlab.design.design import Design
from gamlab.errors import GamlabError
from gamlab.families import Family, as_family
from gamlab.families.interfaces import QuantileFamily
from gamlab.families.quantile_loss import Histogram, Residuals, SmoothedLoss, pinball
from gamlab.families.quantiles import START
from gamlab.families.response import Observations, weighted_mean
from gamlab.fitting.fitted import Estimates
from gamlab.fitting.quantiles.covariance import with_shared_errors
from gamlab.fitting.quantiles.joint import QuantileOptimum, joint_estimates
from gamlab.fitting.quantiles.spread import LOG_SIZE, with_spread
from gamlab.fitting.quantiles.stages import Regression, Resolution, Search, Stage
from gamlab.fitting.settings import Settings
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.fitting.uncertainty.sandwich import robust_design
from gamlab.frame.training import Training
from gamlab.matrix.builder import MatrixBuilder
from gamlab.progress import Progress
from gamlab.terms.spec import PredictorSpec

#: Wild outliers spoil the pilot mean. Each of up to so many fits of the median undoes some of that.
_MOST_MEDIANS = 6
#: Fits that only calibrate the next one stop within a hundredth of a unit of their criterion's minimum.
_PILOT_EPSILON = 1e-3


def for_quantiles(training: Training, settings: Settings) -> Training:
    """The rows with the first formula for each quantile, and any second one set aside for the spread."""
    (location, *others), count = training.spec.predictors, settings.family.n_predictors
    if len(others) > 1 or training.spec.shared_sides:
        raise GamlabError(
            "Quantile regression takes one formula, which serves every quantile, and may take a second for "
            "the spread. It takes no others."
        )
    if settings.series:
        raise GamlabError('Quantile regression has no AR(1) errors. Use cov_type="HAC" for a time series.')
    if settings.backfits(training.spec):
        raise GamlabError(
            'Quantile regression cannot be backfitted. Use algorithm="auto", and a penalized s() in place '
            "of each local smoother."
        )
    if others and others[0].offsets:
        raise GamlabError("The formula of the spread takes no offset(). Make it an ordinary term.")
    if count > 1 and (settings.penalties or any(term.link_id for term in location.smooths)):
        raise GamlabError("id= and paraPen cannot go with several quantiles. Fit those one at a time.")
    spec = replace(training.spec, predictors=(location,) * count, spread=next(iter(others), None))
    return replace(
        training,
        spec=spec,
        variables=replace(training.variables, offsets=training.variables.offsets[:1] * count),
        frames=training.frames.map(lambda frame: _with_offsets(frame, 1)),
    )


def _with_offsets(frame: Frame, count: int) -> Frame:
    return frame if frame.offset is None else replace(frame, offset=np.tile(frame.offset[0], (count, 1)))


def fit_quantiles(
    training: Training, builder: MatrixBuilder, family: Family, settings: Settings, progress: Progress
) -> tuple[Estimates, dict[str, Any]]:
    """The fit of rows that `for_quantiles` has arranged, and the cached statistics that come with it."""
    assert isinstance(family, QuantileFamily)
    spec, levels, response = training.spec, family.quantile_levels, training.variables[training.spec.response]
    location = _design(training, builder, settings, spec.predictors[:1])
    of_spread = _design(training, builder, settings, (spec.spread,)) if spec.spread else location
    design = _design(training, builder, settings, spec.predictors) if levels[1:] else location
    sps = _sp_by_quantile(settings.sp, location, len(levels))

    exact = Regression(location, builder, response, settings, progress)
    # A quantile's shape need not be that of the median, and says nothing of the spread.
    pilot = replace(exact, settings=replace(settings, sp=None, epsilon=_PILOT_EPSILON), keeps_shapes=False)
    sizes = replace(pilot, design=of_spread, response=LOG_SIZE, keeps_shapes=bool(spec.spread))
    resolution = Resolution.of(builder.frames.map(lambda frame: family.observe(frame, response)))
    median, around_median = _median(pilot, family, resolution)
    if any(term.variables for term in of_spread.terms):
        median, resolution = with_spread(median, around_median, resolution, sizes, family)
        around_median = median.residuals(resolution)

    optima, losses, inflations = [], {}, {}
    for level, sp in zip(levels, sps, strict=True):
        capped = replace(exact, ceiling=_ceiling(location, sp, level, median, around_median))
        rough, final = (replace(capped, settings=replace(one, sp=sp)) for one in (pilot.settings, settings))
        # The median's residuals serve if only the spread varies. The quantile's own need not assume that.
        first = _calibrated(rough, family, level, median, around_median)[0].stage
        search, losses[level], inflations[level] = _calibrated(
            final, family, level, first, first.residuals(resolution), first.rho
        )
        optima.append(QuantileOptimum.of(search))

    if levels[1:]:
        frames = median.rows.map(lambda rows: _with_offsets(_without_start(rows.frame), len(levels)))
        settings = replace(settings, sp=settings.sp and sum(filter(None, sps), ()))
        fitter = Regression(design, builder, response, settings, progress).fitter(
            family.with_losses(losses), frames
        )
        design, fit, rows = joint_estimates(fitter, optima)
    else:
        design, fit, rows = (fitter := search.fitter).estimates(search.optimum)
    fit = with_shared_errors(
        Estimates(design, fit, rows),
        fitter.problem.objective.matrix,
        [*losses.values()],
        [*inflations.values()],
        resolution.step,
    )
    rows = replace(rows, frames=rows.frames.map(_without_start))
    cache = {"null deviance": _null_deviance(builder.frames, family, response, resolution.unit)}
    return Estimates(design, fit, rows), cache


def _design(
    training: Training, builder: MatrixBuilder, settings: Settings, predictors: tuple[PredictorSpec, ...]
) -> Design:
    """The design of some predictors, with its bases held by the builder for all the fits to come."""
    whole, spec = training.spec, replace(training.spec, predictors=predictors)
    everywhere = [*whole.smooths, *(whole.spread.smooths if whole.spread else ())]
    own, known = (
        {name for term in terms for name in term.covariates} for terms in (spec.smooths, everywhere)
    )
    knots = {name: at for name, at in settings.knots.items() if name not in known - own}
    is_location = predictors[0] is not whole.spread
    penalties = settings.penalties if is_location else None
    design = build_design(
        spec, training.variables, builder, knots=knots, select=settings.select, penalties=penalties
    )
    if settings.robust and is_location:
        design = robust_design(design, builder, settings.robust)
    design.matrix(builder, reused=False)
    return design


def _sp_by_quantile(sp: tuple[float, ...] | None, design: Design, count: int) -> list[Any]:
    """The user's smoothing parameters, which are those of one quantile or of each in turn."""
    size = len(SmoothingParameters.of(design).labels)
    if sp and len(sp) == count * size:
        return [sp[start : start + size] for start in range(0, len(sp), size)]
    return [sp] * count


def _median(pilot: Regression, family: QuantileFamily, resolution: Resolution) -> tuple[Stage, Residuals]:
    stage = pilot.search(as_family("gaussian"), pilot.builder.chunks).stage
    residuals = stage.residuals(resolution)
    for _ in range(_MOST_MEDIANS):
        before, stage = residuals, _calibrated(pilot, family, 0.5, stage, residuals)[0].stage
        if (residuals := stage.residuals(resolution)).slope(0.5) > before.slope(0.5) / 2:
            break
    return stage, residuals


def _ceiling(design: Design, sp: Any, level: float, median: Stage, residuals: Residuals) -> Array:
    """The greatest free log smoothing parameters, at which each term varies as much as at the median.

    With few rows in a tail, its own criterion loses effects that the median shows. Those that multiply the
    response shrink with the slope of its quantiles, so the bound allows for that.
    """
    parameters, shrinkage = SmoothingParameters.of(design), residuals.slope(0.5) / residuals.slope(level)
    ceiling = np.full(len(parameters.labels), np.inf)
    ceiling[parameters.is_free] = median.rho + 2 * np.log(max(shrinkage, 1))
    for term, owners in zip(design.smooth, parameters.owners, strict=True):
        if term.angles:  # the parameters of correlated effects are no variances
            ceiling[list(owners)] = np.inf
    return ceiling[SmoothingParameters.of(design, sp).is_free]


def _calibrated(
    regression: Regression,
    family: QuantileFamily,
    level: float,
    last: Stage,
    residuals: Residuals,
    rho: Array | None = None,
) -> tuple[Search, SmoothedLoss, float]:
    """The fit of a quantile under the loss that the `last` fit's `residuals` call for, with its inflation."""
    (loss, inflation), shift = SmoothedLoss.calibrated(level, residuals), residuals.quantile(level)
    frames = last.rows.map(lambda rows: rows.starting_from(shift))
    return regression.search(family.with_losses({level: loss}), frames, rho), loss, inflation


def _without_start(frame: Frame) -> Frame:
    return replace(frame, values={name: own for name, own in frame.values.items() if name != START})


def _null_deviance(frames: Partitions[Frame], family: Family, response: Variable, unit: float) -> float:
    """Twice the pinball loss of constant quantiles, beside any offset."""

    def less_offset(frame: Frame) -> Observations:
        observed = family.observe(frame, response)
        return observed if frame.offset is None else replace(observed, y=observed.y - frame.offset[0])

    def quantiles_near(centre: float, levels: Array) -> Array:
        masses = parts.total(lambda part: Histogram.masses_of(part.y - centre, part.weights, unit))
        return centre + Histogram.of(masses, unit).quantiles(levels)

    parts, levels = frames.map(less_offset), np.array(family.quantile_levels)[:, None]
    # A histogram is finest around its centre, which outliers would draw away if it were the mean.
    constants = quantiles_near(quantiles_near(weighted_mean(parts, lambda y: y), np.array([0.5]))[0], levels)
    return 2 * parts.total(lambda part: part.total(pinball(part.y - constants, levels)))
