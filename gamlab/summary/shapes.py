"""The notes on terms with a shape: where it binds, and whether the data contradict it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.fitted import FittedModel
from gamlab.terms.shapes import Conditions
from gamlab.terms.smooth_term import SmoothTerm

#: A condition binds if it is met by less than this share of its standard error.
_TIGHT = 1e-4


def shape_notes(model: FittedModel) -> Iterator[str]:
    for term in model.design.shaped:
        places = [place for one in term.conditions if (place := _binding(model, term, one))]
        shapes = " and ".join(
            one.shape.name + f" in {one.variable}" * (len(term.covariates) > 1) for one in term.conditions
        )
        binds = f"binds where it is {', and '.join(places)}" if places else "does not bind"
        yield f"{term.label} is held {shapes}. The constraint {binds}."
        if others := _unbound(model, term):
            yield f"The shape of {term.label} does not bind {', '.join(others)}, so predictions may lack it."
        if term.is_positive and model.spec.right_sides[term.side].drops_intercept:
            yield "A positive term is not centred, and so takes the place of the intercept."
        if term.label in model.fit.contradicted:
            yield (
                f"The data clearly contradict the shape of {term.label}, so its curve and intervals may "
                'mislead. Compare a fit with bs="bs".'
            )


def _unbound(model: FittedModel, term: SmoothTerm) -> list[str]:
    """The labels of the terms without a shape that vary with a column in which this one has its own."""
    design, variables = model.design, model.variables
    columns = {source for one in term.conditions for source in variables[one.variable].sources}
    return [
        other.label
        for other in design.terms
        if other not in design.shaped
        and {*other.predictors} & {*term.predictors}
        and not model.fit.aliased[other.columns].all()
        and any(columns & {*variables[name].sources} for name in other.variables)
    ]


def _binding(model: FittedModel, term: SmoothTerm, conditions: Conditions) -> str:
    """Such as "flat for x from 0 to 0.4". A surface need be so only at some values of its other margins."""
    errors = np.linalg.norm(conditions.rows @ model.fit.unwidened.root(term.columns), axis=2)
    is_tight = (conditions.rows @ model.fit.coefficients[term.columns] <= _TIGHT * errors).any(axis=1)
    if not is_tight.any():
        return ""
    firsts, afters = np.flatnonzero(np.diff(is_tight, prepend=False, append=False)).reshape(-1, 2).T
    # A polynomial is zero on a stretch only if the control points on both sides of it are too.
    lows, highs = conditions.stretches[firsts, 1], conditions.stretches[afters - 1, 0]
    ends = np.where(lows > highs, (lows + highs) / 2, [lows, highs]).T
    name, limit = conditions.variable, conditions.shape.limit
    texts = (_texts(model, name, pair) for pair in ends)
    ranges = " and ".join(f"near {low}" if low == high else f"from {low} to {high}" for low, high in texts)
    return f"{'partly ' * (conditions.rows.shape[1] > 1)}{limit} for {name} {ranges}"


def _texts(model: FittedModel, name: str, values: Array) -> list[str]:
    """Values of a covariate within its range, to about a hundredth of that."""
    variable, time = model.variables[name], model.variables.expressions[name].time
    assert variable.minimum is not None and variable.maximum is not None
    values = values.clip(variable.minimum, variable.maximum)
    digits = 2 - round(np.log10(variable.maximum - variable.minimum))
    if time and time.is_datetime:
        return list(time.texts(values.round(max(digits, 0))))
    return [f"{value + 0:.12g}" for value in values.round(digits)]
