"""Draws of means and of new responses, given draws of the coefficients."""

from __future__ import annotations

import zlib
from collections.abc import Collection

import numpy as np
import pandas as pd

from gamlab.arguments import check_size
from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.limits import rows_at_once
from gamlab.prediction.evaluation import predictor_of_mean
from gamlab.prediction.new_groups import add_new_groups
from gamlab.prediction.predictors import row_weights
from gamlab.prediction.tails import add_own_tails
from gamlab.terms.base import Term


def draw_rows(
    model: FittedModel,
    excluded: Collection[Term],
    errors: Array,
    frame: Frame,
    seed: int,
    *,
    with_noise: bool,
) -> Array:
    """Means, of shape (columns, n, draws), for each column of the coefficients' `errors`.

    `with_noise`, a new response at each mean instead. The `seed` is for that, and for new groups' effects.
    """
    family, draws = model.fit.family, errors.shape[1]
    check_size(len(frame), draws, "The draws", "Ask for fewer at a time.")
    rng = noise_generator(model, frame, seed) if with_noise else None
    columns = family.n_responses if rng else len(family.mean(np.zeros((family.n_predictors, 0))))
    drawn, start = np.empty((columns, len(frame), draws)), 0
    for chunk in frame.chunks(rows_at_once(max(draws, model.fit.structure.width))):
        eta = _predictors(model, excluded, errors, chunk)
        add_own_tails(model, chunk, excluded, errors, eta)
        add_new_groups(model, chunk, excluded, seed, eta)
        eta = eta.reshape(family.n_predictors, -1)
        values = _responses(model, chunk, eta, rng) if rng else family.mean(eta)
        drawn[:, start : (start := start + len(chunk))] = values.reshape(columns, len(chunk), draws)
    return drawn


def noise_generator(model: FittedModel, frame: Frame, seed: int) -> np.random.Generator:
    """A generator that gives each partition of a Dask frame its own noise, wherever it is computed."""
    arrays = [pd.util.hash_pandas_object(frame.index).to_numpy()]
    names = (*model.variables.predictors, model.response.name)
    arrays += [frame.values[name] for name in names if name in frame.values]
    return np.random.default_rng([seed, *(zlib.crc32(np.ascontiguousarray(one).data) for one in arrays)])


def _predictors(model: FittedModel, excluded: Collection[Term], errors: Array, frame: Frame) -> Array:
    terms = [term for term in model.design.terms if term not in excluded]
    by_predictor = (
        [term for term in terms if k in term.predictors] for k in range(model.design.n_predictors)
    )
    totals = (predictor_of_mean(model, own, frame) for own in by_predictor)
    eta = np.array([total.values[:, None] + total.rows @ errors for total in totals])
    return eta if frame.offset is None else eta + frame.offset[:, :, None]


def _responses(model: FittedModel, frame: Frame, eta: Array, rng: np.random.Generator) -> Array:
    family = model.fit.family
    weights = np.repeat(row_weights(model, frame), eta.shape[1] // len(frame))
    is_weighted = np.isfinite(weights)
    try:
        responses = family.sample(rng, eta, np.where(is_weighted, weights, 1), model.fit.scale)
    except GamlabError:
        raise
    except ValueError:
        raise GamlabError(
            f"The {family.links[0].name} link gave some means that the {family.name} family cannot have. "
            "Pass fixed_coefficients=True, or fit with a link that keeps the mean in range."
        ) from None
    return np.where(is_weighted, responses, np.nan)
