"""The influence of each row on the fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from gamlab.arguments import check_size
from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.diagnostics.hazards import hazard_influence
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel, Outcome, TrainingRows
from gamlab.fitting.objectives.serial_rows import working_model
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.lagged import LaggedPart, lagged_parts
from gamlab.prediction.predictors import linear_predictors

#: A row whose leverage is this close to one has a coefficient to itself, so the fit cannot do without it.
_SATURATED = 1e-9


def influence(model: FittedModel) -> pd.DataFrame:
    """Each row's leverage and Cook's distance, with the smoothing parameters held fixed."""
    training, fit = model.rows("influence()"), model.fit
    if fit.serial:
        return _whitened_influence(model, training, fit.serial.rho)
    if model.spec.follow_up:
        return hazard_influence(model)
    portable = model.without_rows()

    def of_part(frame: Frame, outcome: Outcome) -> pd.DataFrame:
        variances, hats, shifts = _deletions(portable, frame, outcome)
        distances = np.einsum("ia,abi,ib->i", shifts, variances, shifts) / (fit.scale * fit.edf.sum())
        return pd.DataFrame({"leverage": np.einsum("iaa->i", hats), "cooks_distance": distances}, frame.index)

    return training.by_row(of_part)


def coefficient_influence(model: FittedModel) -> pd.DataFrame:
    """What each row adds to each coefficient, by one Newton step, in the model's own standard errors."""
    training, fit, design = model.rows("dfbetas"), model.fit, model.design
    if fit.serial or model.spec.follow_up or not design.has_matrix:
        raise GamlabError("dfbetas needs independent rows and no local smoother. See influence().")
    check_size(max(model.counts.used, design.size), design.size, "dfbetas", "See influence().")
    portable, covariance = model.without_rows(), fit.unwidened.dense()
    steps = covariance / (fit.scale * np.sqrt(np.where(fit.aliased, np.nan, covariance.diagonal())))

    def of_part(frame: Frame, outcome: Outcome) -> pd.DataFrame:
        scores = -_deletions(portable, frame, outcome)[2] @ design.in_predictor
        return pd.DataFrame(design.rows(frame) * scores @ steps, frame.index, list(design.names))

    return training.by_row(of_part)


def _deletions(model: FittedModel, frame: Frame, outcome: Outcome) -> tuple[Array, Array, Array]:
    """For each row, the predictors' covariance at unit scale, its hat matrix and its `_deletion_scores`."""
    fit = model.fit
    variances = linear_predictors(model, frame, covariance=fit.unwidened)[1] / fit.scale
    hats = np.einsum("abi,bci->iac", fit.family.information(*outcome), variances)
    return variances, hats, _deletion_scores(hats, fit.family.derivatives(*outcome).gradient.T)


def _whitened_influence(model: FittedModel, training: TrainingRows, rho: float) -> pd.DataFrame:
    """The same for the whitened rows of AR(1) errors."""
    design, fit, response = model.design, model.fit, model.response
    frames = training.pairs().map(lambda pair: replace(pair[0], offset=pair[1].eta))
    matrix = design.matrix(MatrixBuilder(frames), reused=False)
    inverse = matrix.stored.outer_covariance(fit.inverse_hessian(design))

    def of_part(part: LaggedPart) -> pd.DataFrame:
        rows, whitening = working_model(fit.family, response, part, at_offset=True), part.whitening(rho)
        hats = part.blocks().combined(whitening.after(rows.roots)).variances(inverse)[0, 0]
        shifts = _deletion_scores(hats[:, None, None], whitening(rows.targets)[:, None])[:, 0]
        distances = hats * shifts**2 / (fit.scale * fit.edf.sum())
        return pd.DataFrame({"leverage": hats, "cooks_distance": distances}, part.own.frame.index)

    result = lagged_parts(matrix).map(of_part).concatenated()
    return training.padded(result)


def _deletion_scores(hats: Array, gradients: Array) -> Array:
    """Each row's gradient as the fit without that row would leave it: ``inv(I - hat) @ gradient``."""
    if hats.shape[1] == 1:
        rest = 1 - hats[:, 0]
        return gradients / np.where(np.abs(rest) > _SATURATED, rest, np.nan)
    rest = np.eye(hats.shape[1]) - hats
    rest[np.abs(np.linalg.det(rest)) <= _SATURATED] = np.nan
    return np.linalg.solve(rest, gradients[:, :, None])[:, :, 0]
