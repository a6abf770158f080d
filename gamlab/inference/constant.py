"""Whether a model has a constant, as statsmodels counts one, and the coefficients that give it."""

from __future__ import annotations

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.fitting.fitted import FittedModel, cached
from gamlab.linalg import qr_r, stacked_qr_r
from gamlab.terms.parametric import joined_rows


def has_constant(model: FittedModel) -> bool:
    """Whether the first predictor has an intercept, or parametric terms that span one, as ``0 + g`` does."""
    if model.spec.predictors[0].drops_intercept:
        return any(term.is_positive and not term.by for term in model.spec.predictors[0].smooths)
    return model.spec.predictors[0].intercept or model.has("spans constant") and _spans_constant(model)


@cached("spans constant")
def _spans_constant(model: FittedModel) -> bool:
    terms, first = model.design.parametric_in(0), model.spec.predictors[0]
    if first.intercept or first.drops_intercept or not terms:
        return first.intercept
    codings = (own for term in terms for own in term.products)
    if any(all(one.variable.levels and one.indicates_all for one in own) for own in codings):
        return True
    return constant_coefficients(model) is not None


def constant_coefficients(model: FittedModel) -> Array | None:
    """The coefficients of the first predictor's estimable parametric columns that give one, if any do."""
    terms = model.design.parametric_in(0)
    estimable = ~model.fit.aliased[model.design.mask(terms)]

    def of_frame(frame: Frame) -> Array:
        return qr_r(np.column_stack([joined_rows(terms, frame)[:, estimable], np.ones(len(frame))]))

    upper = model.rows("Finding the constant").frames.reduce(of_frame, stacked_qr_r)
    upper /= (lengths := np.maximum(np.linalg.norm(upper, axis=0), np.finfo(float).tiny))
    found = np.linalg.lstsq(upper[:, :-1], upper[:, -1], 1e-12)[0]
    is_exact = np.linalg.norm(upper[:, -1] - upper[:, :-1] @ found) < 1e-9
    return found * lengths[-1] / lengths[:-1] if is_exact else None
