"""Fitting a model with AR(1) errors. Unless it is Gaussian, its working model is fitted until it settles."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.series import LAG, WHITENED, lies_within, series_of
from gamlab.design.build import with_dense
from gamlab.design.design import Design
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Family, Observations, quietly
from gamlab.fitting.fitted import Autoregression, Estimates, Outcome, TrainingRows
from gamlab.fitting.objectives.serial_rows import SerialRows, WorkingRows
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.penalized_estimates import estimates_at
from gamlab.fitting.rho_profile import ProfilePoint, rho_profile
from gamlab.fitting.search.control import Control
from gamlab.fitting.search.pirls import MAX_HALVINGS
from gamlab.fitting.search.selection import Optimum
from gamlab.fitting.settings import Settings
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.matrix.builder import MatrixBuilder, variables_only
from gamlab.matrix.model_matrix import ModelMatrix
from gamlab.progress import Progress

#: A working model that has not settled after this many fits may be cycling. It then takes half steps, and
#: its family keeps its own parameters.
_WHOLE_STEPS = 20


class SerialFit(PenalizedFit):
    """A `PenalizedFit` to frames that have places and lags."""

    _profile: Sequence[ProfilePoint] = ()

    def _objective_of(
        self, family: Family, response: Variable, progress: Progress | None
    ) -> Callable[[ModelMatrix], SerialRows]:
        rho, is_positive = self.settings.rho, bool(self.settings.series and self.settings.series.is_positive)
        return partial(
            SerialRows, family=family, response=response, rho=rho, progress=progress, is_positive=is_positive
        )

    @property
    def _rows(self) -> SerialRows:
        assert isinstance(self.problem.objective, SerialRows)
        return self.problem.objective

    def search(self, log_sp: Array | None = None) -> Optimum:
        optimum = self.nearest(log_sp)
        if self.settings.rho is None:
            self._profile = rho_profile(self.steps, optimum.best)
            lowest = min(self._profile, key=lambda point: point.value)
            if lowest.value < optimum.best.value - self.control.likelihood_margin:
                optimum = self.nearest(lowest.log_sp, lowest.theta)
                self._profile = rho_profile(self.steps, optimum.best)
        return optimum

    def nearest(self, log_sp: Array | None, theta: float | None = None) -> Optimum:
        """The optimum that is nearest to these log smoothing parameters, and to this θ if that is free."""
        if theta is not None and self.settings.rho is None:
            self._rows.restart(np.clip([theta], *self._rows.theta_bounds))
            self._adopt(self.problem)
        optimum = super().search(log_sp)
        if self._rows.responses.is_least_squares:
            return optimum
        for iteration in range(self.control.max_iterations):
            rows, best, count = self._rows, optimum.best, self.steps.penalties.count
            fitted = rows.fitted(best.solution.coefficients)
            if fitted.total(_squared_move) < self.control.tolerance * best.scale:
                return optimum
            family, rows.theta, is_early = rows.responses, best.x[count:], iteration < _WHOLE_STEPS
            outcomes = _valid_step(family, fitted, 1 if is_early else 0.5)
            family = _with_best_params(family, outcomes, best.scale) if is_early else family
            rows.linearize(family, outcomes.map(partial(_linearized, family)))
            rows.use(self.problem.coordinates.reparameterization)
            self._adopt(self.problem)
            try:
                optimum = super().search(best.x[:count])
            except np.linalg.LinAlgError:
                raise DataError(
                    f"With AR(1) errors, some {family.name} means ran to the edge of their range. "
                    'Choose a link that cannot reach it, such as log, or use cov_type="HAC" in place of rho=.'
                ) from None
        return replace(optimum, stop_reason="iteration limit")

    def estimates(self, optimum: Optimum) -> Estimates:
        rows, steps, count = self._rows, self.steps, self.steps.penalties.count
        if self.settings.rho is None:
            # The local Hessian is exact in the smoothing parameters, but not in θ.
            moved = steps.move(optimum.iterate, optimum.best) or optimum.iterate
            last = steps.corrected(moved, np.arange(count + 1) == count)
            best = steps.propose(last, self.control.safe_radius if optimum.converged else 0)
            optimum = replace(optimum, iterate=last, best=best)
        design, fit, _ = estimates_at(
            optimum, self.problem, self.criterion, self.control, self.settings.robust
        )
        family, theta = rows.responses, optimum.best.x[count:]
        coefficients = (optimum.best.solution if optimum.converged else optimum.iterate.point).coefficients
        results = rows.fitted(coefficients).map(partial(_results, family, rows.rho(theta)))
        training = TrainingRows(results.map(lambda pair: pair[0]), results.map(lambda pair: pair[1]))
        deviance, series, gaps = results.total(partial(_sums, family))
        profile = np.array([(one.theta, one.value) for one in self._profile]).T if self._profile else None
        serial = Autoregression(
            rows.rho(theta), profile, fit.deviance, rows.log_jacobian(theta).value, series, gaps
        )
        return Estimates(design, replace(fit, family=family, deviance=deviance, serial=serial), training)


def serial_design(design: Design, builder: MatrixBuilder, family: Family, settings: Settings) -> Design:
    """Refuse what cannot have AR(1) errors, and hold whole any levels that change within a series."""
    frames = builder.frames
    if family.n_predictors > 1 or not family.allows_serial_errors:
        raise GamlabError(
            f"AR(1) errors need a family with one mean and residual for each row, unlike {family.name}. "
            'Leave out rho= and correlation=, and use cov_type="HAC" or "cluster".'
        )
    if settings.rho is None and not frames.reduce(lambda frame: frame.values[LAG].any(), max):
        raise DataError(
            "No series has two rows, so rho cannot be estimated. Check ar_start= or correlation=."
        )
    placed = ((terms, terms[0].by_levels(terms)) for terms in design.term_calls if terms[0].is_sparse)
    changing = {
        term: one.grouping.variables[0]
        for terms, one in placed
        if one and not lies_within(frames, series_of, one.grouping.codes)
        for term in terms
    }
    if not changing:
        return design
    if not (denser := with_dense(design, builder, changing.__contains__)):
        term, factor = next(iter(changing.items()))
        raise DataError(
            f"The levels of {term.label} change within a series, so with AR(1) errors the model can have "
            f"{MAX_COEFFICIENTS:,} coefficients, not {design.size:,}. Give each level its own series, with "
            f'correlation="corAR1(form=~1|{factor})".'
        )
    return denser


def _squared_move(pair: tuple[WorkingRows, Array]) -> float:
    rows, fitted = pair
    return float(np.square(rows.roots * (fitted + rows.offset - rows.outcome.eta[0])).sum())


def _valid_step(
    family: Family, fitted: Partitions[tuple[WorkingRows, Array]], share: float
) -> Partitions[tuple[WorkingRows, Outcome]]:
    """The parts with their next predictors: this share of the way to the fit, or less if that is invalid."""

    def stepped(share: float, pair: tuple[WorkingRows, Array]) -> tuple[WorkingRows, Outcome]:
        rows, (observed, eta) = pair[0], pair[0].outcome
        return rows, Outcome(observed, eta + share * (pair[1] + rows.offset - eta))

    for halving in range(MAX_HALVINGS):
        trial = fitted.map(partial(stepped, share / 2**halving))
        if math.isfinite(trial.total(lambda pair: family.derivatives(*pair[1]).loss)):
            return trial
    return fitted.map(partial(stepped, 0))


def _linearized(family: Family, pair: tuple[WorkingRows, Outcome]) -> WorkingRows:
    return WorkingRows.at(family, pair[0].part, pair[1], pair[0].offset)


def _own(rows: WorkingRows, outcome: Outcome) -> Outcome:
    """An extended outcome without the earlier rows."""
    size, (observed, eta) = len(rows.part.previous), outcome
    return Outcome(Observations(observed.y[:size], observed.weights[:size]), eta[:, :size])


def _with_best_params(family: Family, parts: Partitions[tuple[WorkingRows, Outcome]], scale: float) -> Family:
    """The family with its own parameters at the maximum of the rows' separate likelihoods, at these means."""
    if not (count := len(family.free_params)):
        return family
    from scipy.optimize import minimize

    outcomes = parts.map(lambda pair: _own(*pair)).stored()
    rows = outcomes.total(lambda outcome: outcome.eta.size)

    @quietly
    def loss(x: Array) -> float:
        trial, scale = family.with_free_params(x[:count]), math.exp(x[count:].sum())
        return -outcomes.total(lambda outcome: trial.log_likelihood(*outcome, scale)) / rows

    # Early means are rough, so each move is limited.
    start = np.append(family.free_params, [math.log(scale)] * (not family.scale_known))
    lower, upper = start - Control.theta_radius, start + Control.theta_radius
    lower[:count], upper[:count] = np.clip([lower[:count], upper[:count]], *family.free_bounds)
    found = minimize(loss, start, jac="3-point", bounds=np.column_stack([lower, upper]), tol=1e-10)
    return family.with_free_params(found.x[:count])


def _results(family: Family, rho: float, pair: tuple[WorkingRows, Array]) -> tuple[Frame, Outcome]:
    rows, fitted = pair
    outcome = Outcome(rows.outcome.observed, (fitted + rows.offset)[None])
    whitened = rows.part.whitening(rho)(family.residuals(*outcome, "deviance"))
    return variables_only(rows.part.own.frame).with_values(WHITENED, whitened), _own(rows, outcome)


def _sums(family: Family, pair: tuple[Frame, Outcome]) -> tuple[float, int, int]:
    lags = pair[0].values[LAG]
    return float(family.unit_deviance(*pair[1]).sum()), int((lags == 0).sum()), int((lags > 1).sum())
