"""A model with local terms, from its first sweep to its `Fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.design.design import Design
from gamlab.errors import DataError
from gamlab.families.base import Family
from gamlab.fitting.backfitting.adaptive_terms import AdaptiveTests, allow_for_choice
from gamlab.fitting.backfitting.linear_part import LinearPart
from gamlab.fitting.backfitting.scoring import LocalScoring
from gamlab.fitting.backfitting.stacked_rows import StackedRows
from gamlab.fitting.backfitting.stand_ins import line_of
from gamlab.fitting.backfitting.surrogate import Surrogate
from gamlab.fitting.backfitting.term_smoothers import TermSmoother
from gamlab.fitting.fitted import Estimates, Fit
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.penalized_estimates import fletcher_scale
from gamlab.fitting.settings import Settings
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.matrix.builder import MatrixBuilder
from gamlab.terms.local import LocalTerm

#: Rounds of choosing smoothness and backfitting end when one moves the fit by this sum of squares, in scales.
ROUND_TOLERANCE = 1e-3
MAX_ROUNDS = 30
#: Spans come from a grid and may alternate between two values, so they are held after this many rounds.
TUNING_ROUNDS = 4


class WarmStart(NamedTuple):
    """A fit to like rows, to start from: its predictor, local terms' values and smoothing parameters."""

    eta: Array
    terms: Array
    smoothing: Array


class LocalFit:
    """A model with local terms. Its smoothing and family parameters are chosen in its `Surrogate`."""

    def __init__(
        self,
        design: Design,
        terms: list[TermSmoother],
        builder: MatrixBuilder,
        rows: StackedRows,
        family: Family,
        settings: Settings,
        near: WarmStart | None = None,
    ) -> None:
        self.terms, self.builder, self.rows, self.settings = terms, builder, rows, settings
        # Of two equal lines the later is dropped, and that must not be the one in use.
        lines = {term: line_of(term) for term in sorted(terms, key=lambda term: not term.has_line)}
        penalized, design = design.smooth, design.with_smooths([*design.smooth, *lines.values()])
        self.smoothing = SmoothingParameters.of(design, settings.sp)
        self.chosen = self.smoothing.values
        self.linear = linear = LinearPart(design, builder, self.smoothing, rows.first_weights)
        builder.forget_samples()
        self.design = linear.design.with_smooths(penalized)
        self.lines = [design.calls[lines[term].call_key][0].columns for term in terms]
        for term, line in zip(terms, self.lines, strict=True):
            linear.is_held |= linear.positions(line) & (not term.has_line)
            term.shares_line = bool(linear.coordinates.aliased[line].all())
        self.scoring = LocalScoring(linear, terms, family, rows, settings, near and near.eta)
        if near:
            linear.penalize(replace(self.smoothing, values=near.smoothing))
            self.scoring.point.remainders[:] = list(map(TermSmoother.without_line, terms, near.terms))
        self._is_near, self._searched_columns = near is not None, list[slice]()

    def estimates(self, searched: Fit | None, converged: bool) -> Estimates:
        """The fit with its uncertainty, given what `run` returned."""
        scoring, surrogate = self.scoring, self._surrogate()
        eta = scoring.eta(scoring.point)
        covariance, edf, edf1 = surrogate.uncertainty(self.chosen)
        for term, columns, line in zip(self.terms, surrogate.columns, self.lines, strict=True):
            shared = self.linear.coordinates.aliased[line].sum() * term.has_line
            edf[columns] = edf1[columns] = (term.df - shared) / len(edf[columns])
        total_df, aliased = float(edf.sum()), np.zeros(len(edf), dtype=bool)
        scale = self._scale(eta, total_df, searched)
        added, tests = allow_for_choice(surrogate, self.chosen, scoring.working_response, scale)
        design = self._shown(surrogate, tests)
        smoothing = replace(SmoothingParameters.of(design, self.settings.sp), values=self.chosen)
        aliased[: design.parametric_size] = self.linear.coordinates.aliased[: design.parametric_size]
        method, score = self._prediction_error(total_df)
        fit = Fit(
            family=scoring.family,
            algorithm="backfit",
            method=method,
            coefficients=self._coefficients(surrogate),
            aliased=aliased,
            covariance=covariance.scaled(scale),
            corrected=None,
            information=surrogate.information,
            edf=edf,
            edf1=edf1,
            corrected_df=total_df,
            smoothing=smoothing,
            criterion=score,
            curvature=np.empty((0, 0)),
            scale=scale,
            criterion_scale=None,
            deviance=scoring.history[-1],
            stop_reason="converged" if converged else "backfit failure",
            history=tuple(scoring.history),
        )
        if searched and surrogate.columns != self._searched_columns:  # the last sweeps resized a stand-in
            searched = replace(searched, corrected=self._fit_of(surrogate).corrected)
        fit = _with_search(fit, searched) if searched else fit
        return Estimates(design, fit.widened(added) if tests else fit, self.rows.training(eta))

    def _shown(self, surrogate: Surrogate, tests: dict[int, AdaptiveTests]) -> Design:
        """The design in which local terms keep their stand-ins' columns, and have no smoothing parameters."""
        shown = {}
        for index, (term, one) in enumerate(zip(self.fitted_terms(), surrogate.stand_ins, strict=True)):
            curve = term.curve
            if curve and (test := tests.get(index)):
                curve = replace(curve, bends_test=test.bends, whole_test=test.whole)
            shown[term.call] = replace(
                term,
                curve=curve,
                stand_in=surrogate.forms[index],
                component=one.component,
                null_dimension=one.size,
            )
        return surrogate.design.with_smooths(shown.get(one.call, one) for one in surrogate.design.smooth)

    def run(self) -> tuple[Fit | None, bool]:
        """Backfit and choose smoothness by turns. Returns the last search, and whether all converged."""
        scoring, searched = self.scoring, None
        is_tuned = any(term.is_tuned for term in self.terms)
        is_searched = self.smoothing.is_free.any() or len(scoring.family.free_params)
        has_slopes = len(scoring.point.coefficients) - self.linear.is_held.sum() > 1
        # A term without a line leaves a smooth pattern in the residuals, which must be kept from the slopes.
        leaves_pattern = [has_slopes and not term.has_line for term in self.terms]
        scoring.run(tune=is_tuned)
        # From a nearby fit, the first choice of smoothness already sees good partial residuals.
        is_tuned &= not self._is_near
        is_steady = not (is_tuned or is_searched or any(leaves_pattern))
        for count in range(0 if is_steady else MAX_ROUNDS):
            if is_searched or any(leaves_pattern):
                surrogate = self._surrogate()
                searched = self._search(surrogate) if is_searched else None
                if any(leaves_pattern):
                    residuals = scoring.response - scoring.point.total
                    scoring.leftover = surrogate.leftover(residuals, leaves_pattern)
            move = scoring.run(tune=is_tuned and count < TUNING_ROUNDS)
            is_steady = move < ROUND_TOLERANCE + 10 * scoring.precision
            is_steady |= self._is_near and not any(leaves_pattern)
            if is_steady or not scoring.converged:
                break
        return searched, is_steady and scoring.converged and (searched is None or searched.converged)

    def _search(self, surrogate: Surrogate) -> Fit:
        """Choose the smoothing and family parameters, with stand-ins free to correct the local terms."""
        fit, self._searched_columns = self._fit_of(surrogate), surrogate.columns
        self.scoring.family, self.chosen = fit.family, fit.smoothing.values[surrogate.is_own]
        self.linear.penalize(replace(self.smoothing, values=self.chosen))
        return fit

    def _fit_of(self, surrogate: Surrogate) -> Fit:
        scoring = self.scoring
        builder = self.rows.builder_with(scoring.point.remainders.sum(axis=0))
        settings = replace(self.settings, sp=surrogate.parameters(self.smoothing.values))
        fitter = PenalizedFit(surrogate.design, builder, scoring.family, self.rows.response, settings)
        return fitter.estimates(fitter.search()).fit

    def _surrogate(self) -> Surrogate:
        scoring = self.scoring
        coefficients = self.linear.reported(scoring.point.coefficients)
        values = [
            remainder + np.dot(coefficients[line], term.standardized)
            for term, line, remainder in zip(self.terms, self.lines, scoring.point.remainders, strict=True)
        ]
        return Surrogate(self.design, self.terms, values, self.builder, scoring.information())

    def _coefficients(self, surrogate: Surrogate) -> Array:
        fitted = self.linear.reported(self.scoring.point.coefficients)
        coefficients, size = np.empty(surrogate.design.size), self.design.parametric_size
        coefficients[:size] = fitted[:size]
        for term in self.design.smooth:
            coefficients[surrogate.design.columns_of(term)] = fitted[term.columns]
        for columns, projection in zip(surrogate.columns, surrogate.projections, strict=True):
            coefficients[columns] = projection
        return coefficients

    def fitted_terms(self) -> list[LocalTerm]:
        """The local terms with their curves."""
        scoring, linear = self.scoring, self.linear
        coefficients = linear.reported(scoring.point.coefficients)
        return [
            term.fitted(coefficients[line], scoring.nonlinear_squares(index, linear.positions(line)))
            for index, (term, line) in enumerate(zip(self.terms, self.lines, strict=True))
        ]

    def _scale(self, eta: Array, df: float, searched: Fit | None) -> float:
        """Pearson's estimate, as in R's gam package."""
        family, rows = self.scoring.family, self.builder.size
        if known := self.settings.known_scale:
            return known
        if df > rows - 0.5:
            raise DataError(
                f"The terms have {df:.1f} degrees of freedom and there are only {rows} rows, which leaves "
                "nothing to estimate the scale from. Use wider spans or a lower df, or drop terms."
            )
        if searched and family.reports_criterion_scale:
            return searched.scale
        return float(fletcher_scale(family.pearson_sums(self.rows.observed, eta)[0], 0.0, rows, df))

    def _prediction_error(self, df: float) -> tuple[str, float]:
        """GCV or UBRE, which need no likelihood for the smoothers."""
        rows, deviance, charged = self.builder.size, self.scoring.history[-1], self.settings.gamma * df
        if scale := self.settings.known_scale:
            return "UBRE", deviance / rows + scale * (2 * charged / rows - 1)
        return "GCV", rows * deviance / (rows - charged) ** 2 if charged < rows else np.inf


def _with_search(fit: Fit, searched: Fit) -> Fit:
    """Add the criterion that chose the parameters, and their uncertainty."""
    return replace(
        fit,
        method=searched.method,
        criterion=searched.criterion,
        criterion_scale=searched.criterion_scale,
        curvature=searched.curvature,
        stop_reason=fit.stop_reason if searched.converged else searched.stop_reason,
        corrected=searched.corrected and searched.corrected.scaled(fit.scale / searched.scale),
        corrected_df=fit.corrected_df + searched.corrected_df - float(searched.edf.sum()),
    )
