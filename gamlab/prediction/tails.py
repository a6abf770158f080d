"""What the tails of convex and concave terms add to predictions beyond the data."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.fitting.fitted import FittedModel
from gamlab.terms.base import Term
from gamlab.terms.tails import Tail


def reached(term: Term, frame: Frame) -> Iterator[tuple[Tail, Array]]:
    """The term's tails in which some rows lie, each with the multiple of its slope that every row gains."""
    if not term.tails:
        return
    factors = np.ones(len(frame)) if term.by is None else frame.values[term.by]
    for tail in term.tails:
        if (reach := tail.reach(frame, factors if term.by_level is None else factors == term.by_level)).any():
            yield tail, reach


def term_rows(model: FittedModel, term: Term, frame: Frame) -> Any:
    """The term's columns, with the tails that its fitted coefficients choose."""
    rows = term.rows(frame)
    for tail, reach in reached(term, frame):
        rows = np.asarray(rows + np.outer(reach, tail.slope(model.fit.coefficients[term.columns])))
    return rows


def model_rows(model: FittedModel, frame: Frame, without: Collection[Term] = ()) -> Array:
    """The same for the dense model matrix, with zeros for the terms left out."""
    rows = model.design.rows(frame, without)
    for term in (term for term in model.design.shaped if term not in without):
        for tail, reach in reached(term, frame):
            rows[:, term.columns] += np.outer(reach, tail.slope(model.fit.coefficients[term.columns]))
    return rows


def in_tails(model: FittedModel, frame: Frame, without: Collection[Term]) -> Array:
    """The positions of the rows to which a tail adds."""
    terms = (term for term in model.design.shaped if term not in without)
    return np.flatnonzero(np.any([reach for term in terms for _, reach in reached(term, frame)], axis=0))


def add_own_tails(
    model: FittedModel, frame: Frame, without: Collection[Term], errors: Array, eta: Array
) -> None:
    """Give each draw in `eta` the tails that its own coefficients choose, in place of the fit's."""
    for term in (term for term in model.design.shaped if term not in without):
        fitted = model.fit.coefficients[term.columns]
        for tail, reach in reached(term, frame):
            drawn = fitted[:, None] + errors[term.columns]
            changes = ((tail.slope(drawn) - tail.slope(fitted)) * drawn.T).sum(axis=1)
            eta[list(term.predictors)] += np.outer(reach, changes)
