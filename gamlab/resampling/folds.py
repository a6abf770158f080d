"""Fitting a formula without one fold, and predicting that fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.data.partitions import LocalPartitions
from gamlab.data.rows import WEIGHTS
from gamlab.data.source import Table
from gamlab.families.base import Family
from gamlab.families.response import prior_weights
from gamlab.fitting.estimate import fit_model
from gamlab.fitting.fitted import FittedModel, Outcome
from gamlab.fitting.settings import Settings
from gamlab.frame.training import Training
from gamlab.frame.variables import Variables
from gamlab.matrix.component import Grouping
from gamlab.prediction.predictors import linear_predictors


class Losses(NamedTuple):
    """One model's record on one fold: weighted sums over the rows scored, then two statistics of its fit.

    `error` is the squared error, or for quantiles the pinball loss.
    `responses` has a sum for each column of the mean, and `spread` adds their squared deviations.
    """

    rows: int
    weight: float
    error: float
    deviance: float
    log_loss: float
    responses: Array
    spread: float
    train_error: float
    df: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One fold's predictions, by a model that has not seen it.

    Attributes
    ----------
    model : FittedModel
        Without its rows.
    frame, eta, positions
        The rows that it could evaluate, their predictors, and where they stand in the fold.
    obstacles : dict
        By cause, the positions of the rows that it cannot predict.
    train_error : float
    seen : (Frame, ndarray) or None
        In a survival model, the follow-up and the predictors of the training rows.
    """

    model: FittedModel
    frame: Frame
    eta: Array
    positions: Array
    obstacles: dict[str, Array]
    train_error: float
    seen: tuple[Frame, Array] | None = None

    def losses(self, scored: Array) -> Losses:
        """The sums over the rows of the fold that `scored` marks."""
        fit, rows = self.model.fit, np.flatnonzero(scored[self.positions])
        family = fit.family
        frame, eta = self.frame.take(rows), self.eta[:, rows]
        outcome = Outcome(family.observe(frame, self.model.response), eta)
        observed, y = outcome.observed, family.response_columns(outcome.observed)
        weight, responses = float(observed.weights.sum()), y @ observed.weights
        return Losses(
            len(rows),
            weight,
            _total_error(family, outcome),
            *(self._beside_seen(frame, eta) if self.seen else self._misfit(frame, eta)),
            responses,
            observed.total(np.square(y - responses[:, None] / weight).sum(axis=0)) * bool(np.ptp(observed.y)),
            self.train_error,
            float(fit.edf.sum()) + len(family.free_params),
        )

    def _misfit(self, frame: Frame, eta: Array) -> tuple[float, float]:
        """The deviance and the log loss of some rows."""
        family, scale = self.model.fit.family, self.model.fit.scale
        observed = family.held_out(frame, self.model.response, eta)
        return float(family.unit_deviance(observed, eta).sum()), -family.log_likelihood(observed, eta, scale)

    def _beside_seen(self, frame: Frame, eta: Array) -> tuple[float, float]:
        """What the rows add to those of the training rows (Verweij and van Houwelingen, 1993).

        Their own partial likelihood would compare them only with each other, and a single row with none.
        """
        assert self.seen
        joined = one_frame(LocalPartitions([self.seen[0], _follow_up(self.model, frame)]))
        both, alone = self._misfit(joined, np.hstack([self.seen[1], eta])), self._misfit(*self.seen)
        return both[0] - alone[0], both[1] - alone[1]


def hold_out(training: Training, fold: Table, everything: Variables, settings: Settings) -> HeldOut:
    """Fit the `training` rows and predict the `fold`. `everything` lends only the names of its levels."""
    model = fit_model(_with_all_levels(training, everything), settings)
    variables, rows = model.variables, model.rows("Cross-validation")
    responses = model.spec.response_variables
    frame, complete = variables.evaluate(fold, [*variables.predictors, *responses, WEIGHTS])
    positions = np.arange(len(frame)) if complete is None else np.flatnonzero(complete)
    obstacles = {
        f"a level of {':'.join(names)} that the other folds lack": positions[_is_unseen(model, names, frame)]
        for names in _fixed_cells(model)
    }
    if complete is not None:
        obstacles["a term that is undefined beyond the other folds' range"] = np.flatnonzero(~complete)
    family = model.fit.family
    error, weight = rows.outcomes.total(
        lambda one: (_total_error(family, one), float(one.observed.weights.sum()))
    )
    eta = linear_predictors(model, frame)[0]
    seen = (_follow_up(model, one_frame(rows.frames)), rows.eta()) if model.spec.follow_up else None
    return HeldOut(model.without_rows(), frame, eta, positions, obstacles, error / weight, seen)


def _follow_up(model: FittedModel, frame: Frame) -> Frame:
    assert model.spec.follow_up
    return replace(frame.holding(model.spec.follow_up.variables), weights=prior_weights(frame), offset=None)


def _total_error(family: Family, outcome: Outcome) -> float:
    """Categories become indicators, whose squared error is Brier's score."""
    if family.fits_quantiles:
        return float(family.unit_deviance(*outcome).sum()) / (2 * family.n_predictors)
    responses = family.response_columns(outcome.observed)
    return outcome.observed.total(np.square(responses - family.expectation(outcome.eta)).sum(axis=0))


def _with_all_levels(training: Training, everything: Variables) -> Training:
    """Give back the levels that these rows lack, as empty ones, so that every contrast stays defined."""
    described, recodings = dict(training.variables.described), {}
    for name, variable in described.items():
        own, levels = variable.levels or (), everything[name].levels or ()
        if set(own) < set(levels):
            position = {level: code for code, level in enumerate(levels)}
            recodings[name] = np.array([position[level] for level in own])
            described[name] = replace(variable, levels=levels)

    def recoded(frame: Frame) -> Frame:
        values = {name: codes[frame.values[name]] for name, codes in recodings.items()}
        return replace(frame, values=frame.values | values)

    variables = replace(training.variables, described=described)
    return replace(training, variables=variables, frames=training.frames.map(recoded))


def _fixed_cells(model: FittedModel) -> list[tuple[str, ...]]:
    """The sets of factors that give each of their cells an effect which no penalty can supply."""
    fixed = (
        (one.by or "",) if one.is_random else [name for name in one.variables if name not in one.regions]
        for one in model.design.terms
    )
    factors = {name for name, one in model.variables.described.items() if one.levels is not None}
    cells = (tuple(name for name in names if name in factors) for names in fixed)
    return [names for names in dict.fromkeys(cells) if names]


def _is_unseen(model: FittedModel, names: tuple[str, ...], frame: Frame) -> Array:
    cells = Grouping(names, tuple(len(model.variables[name].levels or ()) for name in names)).codes
    seen = model.rows("Cross-validation").frames.reduce(lambda rows: np.unique(cells(rows)), np.union1d)
    return ~np.isin(cells(frame), seen)
