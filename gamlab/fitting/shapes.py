"""The constraints that a design's shapes put on the search, and the shapes that the data contradict."""

from __future__ import annotations

import numpy as np
from scipy import special

from gamlab.design.design import Design
from gamlab.errors import FormulaError
from gamlab.fitting.coordinates import Coordinates
from gamlab.fitting.search.constraints import Constraints
from gamlab.fitting.search.criteria import Evaluation
from gamlab.limits import MAX_SHAPED
from gamlab.linalg import Gram, unit_vectors
from gamlab.terms.shapes import stacked
from gamlab.terms.smooth_term import SmoothTerm

_LEVEL = 0.001
#: A spline overshoots at a sharp bend, by up to about this share of the curve. Enough rows would detect that.
_OVERSHOOT = 0.1


def constraints_of(design: Design, coordinates: Coordinates) -> Constraints | None:
    """A block for each term with a shape, or None if there is none."""
    if not design.shaped:
        return None
    if (size := sum(term.size for term in design.shaped)) > MAX_SHAPED:
        raise FormulaError(
            f"The terms with a shape have {size:,} coefficients, and the limit is {MAX_SHAPED:,}. "
            "Lower k, or use fewer levels."
        )
    source, columns, rows = coordinates.source, [], []
    for term in design.shaped:
        _refuse_overlap(design, term, coordinates)
        columns.append(own := source.searchsorted(term.start) + np.arange(term.size))
        change = coordinates.reparameterization.outer(unit_vectors(len(source), own))[term.columns]
        rows.append(stacked(term.conditions) @ change)
    return Constraints(tuple(columns), tuple(rows))


def _refuse_overlap(design: Design, term: SmoothTerm, coordinates: Coordinates) -> None:
    if coordinates.aliased[term.columns].any():
        raise term.call.refuse(
            "the rows cannot tell its level or trend from the rest of the model, which could undo its shape. "
            "Drop a term that overlaps with it."
            + " Beside a baseline hazard, no term can be held positive."
            * term.is_positive
        )
    intercepts = [one for one in map(design.intercept, term.predictors) if one is not None]
    if term.is_positive and coordinates.aliased[intercepts].any():
        remedy = f", and leave out {term.by} as a term of its own" if term.by else ""
        raise term.call.refuse(f"the intercept would undo its shape. Start the formula with 0 +{remedy}.")


def contradicted_terms(
    design: Design, constraints: Constraints, free: Evaluation, information: Gram
) -> tuple[str, ...]:
    """The labels of the terms whose curves in the `free` fit are far from any with their shapes.

    The squared distance, in standard errors, is referred to χ² on the number of conditions that bind.
    """
    inverse, coefficients, labels = free.solution.inverse, free.solution.coefficients, []
    for term, columns, rows in zip(design.shaped, constraints.columns, constraints.rows, strict=True):
        if projection := Constraints((columns,), (rows,)).project(inverse, coefficients):
            move, own, gram = inverse @ projection.force, coefficients[columns], information.block(columns)
            p_value = special.chdtrc(projection.held.shape[1], projection.force @ move / free.scale)
            share = np.sqrt(move[columns] @ gram @ move[columns] / (own @ gram @ own))
            labels += [term.label] * bool(p_value < _LEVEL and share > _OVERSHOOT)
    return tuple(labels)
