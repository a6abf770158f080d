"""The coefficients that z-scored variables would have, without fitting again."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.sample import Sample
from gamlab.errors import GamlabError, warn
from gamlab.fitting.fitted import FittedModel
from gamlab.formula.transforms import variance
from gamlab.linalg import qr_r, stacked_qr_r
from gamlab.terms.base import Term
from gamlab.terms.parametric import INTERCEPT, joined_rows
from gamlab.threads import single_blas

_CHUNK_ROWS = 20_000


def standardized_coefficients(model: FittedModel) -> Array:
    """The same fit, written in z-scores of the numeric variables of parametric and ridge terms."""
    coefficients, uncentred = model.fit.coefficients.copy(), []
    linear = [term for term in model.design.terms if term.is_linear and term.by is None]
    baseline = [INTERCEPT] * model.fit.family.absorbs_constant  # it has no coefficient
    for predictor in range(model.design.n_predictors):
        terms = [term for term in linear if predictor in term.predictors]
        names = dict.fromkeys(name for term in terms for name in term.variables)
        numbers = [name for name in names if model.variables[name].levels is None]
        if not numbers:
            continue
        apart = [term for term in terms if term.sharing or term in model.design.penalized]
        fixed = [name for name in numbers if not _may_shift(name, [*baseline, *terms], apart, numbers)]
        scores = {name: _z_score(model, name, name in fixed) for name in numbers}
        with single_blas:
            _rewrite(coefficients, model, terms, apart, scores)
        uncentred += fixed
    if uncentred:
        warn(
            f"{', '.join(dict.fromkeys(uncentred))} could be scaled but not centred: without an intercept or "
            "main effects that would absorb the shift, centring gives another model."
        )
    return coefficients


def _may_shift(name: str, terms: Sequence[Term], apart: Collection[Term], numbers: Collection[str]) -> bool:
    """Whether, for each term with this variable, the model spans the same term without it."""
    products = [set(term.variables) for term in terms if term not in apart]
    users = (term for term in terms if name in term.variables)
    rests = [set() if term.is_smooth else set(term.variables) - {name} for term in users]
    return all(any(rest <= one and (one - rest).isdisjoint(numbers) for one in products) for rest in rests)


def _z_score(model: FittedModel, name: str, uncentred: bool) -> tuple[Array | float, Array]:
    """The shift and the divisor. A constant is left as it is."""
    sample = Sample(model.rows("standardized_params()").frames.map(lambda frame: frame.values[name]))
    varies = sample.minimum < sample.maximum
    return sample.mean * (varies & (not uncentred)), np.where(varies, np.sqrt(variance(sample, 0)), 1.0)


def _rewrite(
    coefficients: Array,
    model: FittedModel,
    terms: Sequence[Term],
    apart: Sequence[Term],
    scores: dict[str, Any],
) -> None:
    """Change the terms' coefficients to their values when the variables are z-scores."""
    parametric, shift = [term for term in terms if term not in apart], 0.0
    # Penalized and shared columns may be collinear, so they are rescaled directly and hand on a constant.
    for term in (term for term in apart if not scores.keys().isdisjoint(term.variables)):
        if len(term.variables) > 1 and not term.is_smooth:
            raise GamlabError(
                f"standardized_params() cannot rescale {term.label}. Use scale() in the formula."
            )
        means, divisors = (np.hstack([scores[name][j] for name in term.variables]) for j in (0, 1))
        shift += float(means @ model.fit.coefficients[term.columns])
        coefficients[term.columns] = divisors * model.fit.coefficients[term.columns]
    columns = np.flatnonzero(model.design.mask(parametric))
    is_used, before = ~model.fit.aliased[columns], coefficients[columns]
    spare = int(model.fit.family.absorbs_constant)

    def factor(frame: Frame) -> Array:
        z = {name: (frame.values[name] - mean) / divisor for name, (mean, divisor) in scores.items()}
        scored = joined_rows(parametric, replace(frame, values=frame.values | z))
        constant = np.ones((len(frame), spare))
        return qr_r(
            np.column_stack([constant, scored[:, is_used], joined_rows(parametric, frame) @ before + shift])
        )

    if size := int(is_used.sum()):
        chunks = model.rows("standardized_params()").frames.split(lambda frame: frame.chunks(_CHUNK_ROWS))
        upper = chunks.reduce(factor, stacked_qr_r)[spare:, spare:]
        coefficients[columns[is_used]] = solve_triangular(upper[:size, :size], upper[:size, size])
