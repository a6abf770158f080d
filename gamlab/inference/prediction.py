"""Predictors, terms and their variances, for frames of evaluated variables."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.matrix import Part
from gamlab.blocks.survey import Survey
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions
from gamlab.design.design import Effect
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.linalg import Bordered, Covariance
from gamlab.threads import single_blas

#: Rows are predicted this many at a time, which bounds the memory for bases that must be stored.
BATCH_ROWS = 250_000
TERM_ENTRIES = 1_000_000


def find_effects(model: FittedModel, labels: str | Iterable[str]) -> list[Effect]:
    """The terms with these labels. Spaces do not count, and a call's label means all its ``by`` levels."""
    found: list[Effect] = []
    for label in [labels] if isinstance(labels, str) else labels:
        bare = str(label).replace(" ", "").replace("(Intercept)", "Intercept")
        effects = model.design.effects
        named = [effect for effect in effects if effect.label.replace(" ", "") == bare]
        named = named or [effect for effect in effects if effect.smooth and bare in _call_labels(effect)]
        if not named:
            known = [effect.label for effect in effects]
            nearest = "".join(
                f" Did you mean {one!r}?" for one in difflib.get_close_matches(str(label), known, 1)
            )
            raise GamlabError(f"The model has no term {label!r}.{nearest} Its terms are {', '.join(known)}.")
        found += [effect for effect in named if effect not in found]
    return found


def _call_labels(effect: Effect) -> tuple[str, str]:
    assert effect.smooth
    spec = effect.smooth.spec
    return spec.label.replace(" ", ""), f"{spec.label}:{spec.by}".replace(" ", "")


def covariance_of(model: FittedModel, unconditional: bool) -> Covariance:
    """The coefficients' covariance: with `unconditional`, allowing for estimated smoothing parameters."""
    fit = model.fit
    if (
        unconditional
        and fit.corrected is None
        and fit.method not in ("REML", "ML")
        and fit.smoothing.is_free.any()
    ):
        raise GamlabError(
            f'unconditional=True needs a fit by method="REML" or "ML", and this one used {fit.method}.'
        )
    return fit.corrected if unconditional and fit.corrected else fit.covariance


def linear_predictors(
    model: FittedModel, frame: Frame, exclude: Collection[Effect] = (), covariance: Covariance | None = None
) -> tuple[Array, Array]:
    """The predictors, of shape (K, n), and their covariances, of shape (K, K, n).

    The latter are empty without `covariance`. The frame need not hold the variables of excluded smooths.
    """
    design, fit, count = model.design, model.fit, len(model.design.predictors)
    curves = [effect for effect in design.smooth if effect.label in fit.curves and effect not in exclude]
    is_included = np.ones(design.size)
    for effect in exclude:
        is_included[effect.columns] = 0
    coefficients = fit.coefficients * is_included
    for effect in curves:
        coefficients[effect.columns] = 0
    needed = [
        effect for effect in design.smooth if effect not in exclude and (covariance or effect not in curves)
    ]
    without = {effect.smooth for effect in design.smooth if effect.smooth} - {
        effect.smooth for effect in needed
    }
    eta = np.zeros((count, len(frame))) if frame.offset is None else frame.offset.copy()
    variances = np.empty((count, count, len(frame) if covariance else 0))
    with single_blas:
        working, spread, start = design.working(coefficients), None, 0
        if covariance:
            root = design.working(covariance.root * is_included[:, None])
            spread = Covariance(root, covariance.tail * is_included[design.head :]).bordered()
        for batch in frame.chunks(BATCH_ROWS):
            matrix = design.matrix(Survey(LocalPartitions([batch])), without, reused=False)
            stored_spread = matrix.stored.outer_covariance(spread) if spread else None
            predict = partial(_predict, matrix.stored.outer(working), stored_spread)
            for own_eta, own_variances in matrix.parts.gather(predict):
                rows = slice(start, start := start + own_eta.shape[1])
                eta[:, rows] += own_eta
                if covariance:
                    variances[:, :, rows] = own_variances
    for effect in curves:
        eta[effect.predictor] += fit.curves[effect.label].values(frame)
    return eta, variances


def _predict(coefficients: Array, spread: Bordered | None, part: Part) -> tuple[Array, Array | None]:
    block = part.block()
    return block.times(coefficients), block.variances(spread) if spread else None


def term_values(
    model: FittedModel, effect: Effect, frame: Frame, covariance: Covariance | None = None
) -> tuple[Array, Array]:
    """One term's contribution at each row, and its variance (empty without `covariance`)."""
    curve = model.fit.curves.get(effect.label)
    values, variances = [np.empty(0)], [np.empty(0)]
    for chunk in frame.chunks(max(TERM_ENTRIES // effect.size, 1)):
        rows = effect.rows(chunk)
        values.append(curve.values(chunk) if curve else rows @ model.fit.coefficients[effect.columns])
        if covariance:
            variances.append(covariance.quadratic(rows, effect.columns))
    return np.concatenate(values), np.concatenate(variances)


def model_rows(model: FittedModel, frame: Frame, exclude: Collection[Effect] = ()) -> Array:
    """The dense model matrix, in reported coefficients, with zeros for excluded terms."""
    rows = np.zeros((len(frame), model.design.size))
    for effect in model.design.effects:
        if effect not in exclude:
            rows[:, effect.columns] = effect.rows(frame)
    return rows


def response_variances(model: FittedModel, eta: Array, variances: Array) -> Array:
    """The variance of each column of the response-scale prediction, by the delta method."""
    slopes = model.fit.family.mean_slope(eta)
    return np.einsum("cai,abi,cbi->ci", slopes, variances, slopes)
