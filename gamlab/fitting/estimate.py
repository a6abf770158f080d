"""From evaluated variables to a fitted model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.linalg import LinAlgError

from gamlab.data.source import SourceRows
from gamlab.design.build import build_design, with_dense
from gamlab.design.design import Design
from gamlab.errors import ConvergenceWarning, DataError, GamlabError, SeparationWarning, warn
from gamlab.families.base import Family
from gamlab.fitting.fitted import Estimates, FittedModel, RowCounts
from gamlab.fitting.fitters import fitter_class
from gamlab.fitting.quantiles.fit import fit_quantiles, for_quantiles
from gamlab.fitting.search.control import CAUSES
from gamlab.fitting.separation import SEPARATED, leading_terms, separated_terms
from gamlab.fitting.serial import serial_design
from gamlab.fitting.settings import Settings
from gamlab.fitting.survival import survival_design, survival_family
from gamlab.fitting.uncertainty.edge_errors import with_edge_errors
from gamlab.fitting.uncertainty.sandwich import robust_design
from gamlab.frame.dependence import GROUPS, with_arrays, with_clusters, with_series
from gamlab.frame.series import START
from gamlab.frame.training import Training
from gamlab.matrix.builder import MatrixBuilder
from gamlab.progress import Progress, progress_bar
from gamlab.threads import single_blas

_LEAST_RESIDUAL_DF = 0.5
#: A fit, and the cached statistics that came cheaply with it.
_Result = tuple[Estimates, dict[str, Any]]


def arranged(
    training: Training, settings: Settings, ar_start: Any = None, cov_kwds: Any = None
) -> tuple[Training, Settings]:
    """Rows that were read with `Settings.aside`, with their series and clusters. Arrays come as arguments."""
    series, groups = settings.series, settings.robust and settings.robust.groups
    arrays = {START: ar_start} if series and series.start == START else {}
    training = with_arrays(training, arrays | ({GROUPS: cov_kwds["groups"]} if groups == GROUPS else {}))
    if groups:
        training = with_clusters(training, groups)
    if series:
        training, series = with_series(training, series)
        settings = replace(settings, series=series)
    return training, settings


def fit_model(training: Training, settings: Settings) -> FittedModel:
    """Learn the design and fit it, by the algorithm that the formula and the settings call for."""
    if any(settings.drop_intercept):
        training = replace(training, spec=training.spec.without_intercepts(settings.drop_intercept))
    training = for_quantiles(training, settings) if settings.family.fits_quantiles else training
    spec, settings = training.spec, settings.in_days(training.variables)
    family = survival_family(training, settings)
    if settings.backfits(spec):
        from gamlab.fitting.backfitting.backfit import check_model

        check_model(training, settings)
    # The model outlives the call, and must not change when the user later edits the data.
    frames = training.frames.map(lambda frame: frame.copy()).stored()
    response = training.variables[spec.response]
    with single_blas, progress_bar(description="Fitting", unit="pass") as progress:
        family = family.prepare(frames, response)
        if (count := family.n_predictors) != len(spec.predictors):
            raise GamlabError(
                f"The {family.name} family takes {count} formula{'s, as a list' * (count > 1)}, "
                f"and {len(spec.predictors)} were given."
            )
        builder, fit_rows = MatrixBuilder(frames), fit_quantiles if family.fits_quantiles else _fit_likelihood
        try:
            estimates, cache = fit_rows(training, builder, family, settings, progress)
        except LinAlgError:
            raise DataError(
                f"The {builder.size:,} rows cannot tell the model's terms apart. Drop terms that overlap, "
                "lower k, or add rows."
            ) from None
        if not estimates.fit.is_possible(estimates.design):
            estimates = estimates._replace(fit=replace(estimates.fit, stop_reason="invalid"))
        else:
            estimates = with_edge_errors(estimates)
        separated = cache[SEPARATED] = separated_terms(*estimates)
    _warn_of_trouble(estimates, separated, settings, builder.size)
    counts = RowCounts(
        training.rows, training.dropped_missing, training.dropped_zero_weight, training.dropped_by_subset
    )
    design, fit, rows = estimates
    if training.table is not None:
        rows = replace(
            rows, source=SourceRows(training.table, training.repeated_positions()), padding=training.padding
        )
    return FittedModel(spec, training.variables, settings, design, fit, counts, rows, cache)


def _design(training: Training, builder: MatrixBuilder, family: Family, settings: Settings) -> Design:
    """The design, with dense columns wherever the family, the algorithm or the errors need them."""
    spec = training.spec
    design = build_design(
        spec,
        training.variables,
        builder,
        knots=settings.knots,
        select=settings.select,
        penalties=settings.penalties,
    )
    if family.attainable_bounds:  # errors at the edge of the means' range need dense columns
        design = with_dense(design, builder, lambda term: not term.is_random) or design
    if spec.follow_up:
        design = survival_design(design, builder, family, settings)
    if settings.backfits(spec) and (fields := [term for term in design.smooth if term.sparse_penalty]):
        if not (denser := with_dense(design, builder, fields.__contains__)):
            raise GamlabError(f"{fields[0].label} has too many regions for backfitting. Give it a k.")
        design = denser
    if settings.series:
        design = serial_design(design, builder, family, settings)
    if settings.robust:
        design = robust_design(design, builder, settings.robust)
    return design


def _fit_likelihood(
    training: Training, builder: MatrixBuilder, family: Family, settings: Settings, progress: Progress
) -> _Result:
    design, response = (
        _design(training, builder, family, settings),
        training.variables[training.spec.response],
    )

    def fit_with(family: Family) -> _Result:
        if settings.backfits(training.spec):
            from gamlab.fitting.backfitting.backfit import backfit

            return backfit(training, design, builder, family, settings, progress), {}
        kind = fitter_class(design, family, is_serial=bool(settings.series))
        fitter = kind(design, builder, family, response, settings, progress)
        estimates, objective = fitter.estimates(fitter.search()), fitter.problem.objective
        # Concurvity would otherwise take a rough cross-product, or evaluate the bases again.
        needs_gram = objective.first.cancels or (builder.holds_bases and not family.is_least_squares)
        needs_gram = needs_gram and not family.absorbs_constant  # concurvity then centres the columns
        return estimates, {"unweighted cross-products": objective.matrix.gram()} if needs_gram else {}

    return _with_suitable_defaults(fit_with, family)


def _with_suitable_defaults(fit_with: Callable[[Family], _Result], family: Family) -> _Result:
    """Fit, and fit again for as long as the family revises its defaults in view of the result."""
    while True:
        try:
            estimates, cache = fit_with(family)
        except (GamlabError, LinAlgError):
            if not (revised := family.revised(None, converged=False)):
                raise
        else:
            if not (revised := family.revised(estimates.training.outcomes, estimates.fit.converged)):
                return estimates, cache
        family = revised


def _warn_of_trouble(estimates: Estimates, separated: tuple[str, ...], settings: Settings, rows: int) -> None:
    if separated:
        warn(
            f"Separation: {', '.join(leading_terms(*estimates, separated))} can predict some responses "
            "perfectly, so the estimates run off to infinity and their tests are unreliable. Merge levels, "
            'drop the term, or penalize it with ridge() or s(..., bs="re").',
            SeparationWarning,
        )
    if not estimates.fit.converged:
        warn(
            f"The fit did not converge: {CAUSES[estimates.fit.stop_reason]}. Its estimates may be off. "
            "Simplify the model, or try another link or method.",
            ConvergenceWarning,
        )
    if settings.known_scale is None and rows - estimates.fit.edf.sum() < _LEAST_RESIDUAL_DF:
        warn(
            f"The fit uses up the degrees of freedom of all {rows:,} rows, so its scale, standard errors and "
            "tests mean nothing. Lower k or df, drop terms, or add rows."
        )
