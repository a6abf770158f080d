"""Finding the terms whose estimates run off to infinity, because they predict some responses perfectly."""

from __future__ import annotations

from functools import partial
from operator import or_

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.fitting.fitted import Fit, FittedModel, Outcome, TrainingRows, cached

SEPARATED = "separated terms"
#: A row whose information is below this share of its prior weight is fitted at the edge of its range.
_VANISHED = 1e-6
#: No identified predictor has a variance this large, at unit scale.
_UNBOUNDED = 1e3
_PROBES = 100
#: A term leads if its effect, over about this many rows, spans this share of the widest.
_LEADING_ROWS, _LEADING = 5000, 0.15


@cached(SEPARATED)
def separated(model: FittedModel) -> tuple[str, ...]:
    """The model's `separated_terms`. Fitting finds them, and keeps them under this tag."""
    return ()


def separated_terms(design: Design, fit: Fit, training: TrainingRows) -> tuple[str, ...]:
    """The labels of the terms that leave the predictor of some rows without any bound."""
    if not fit.family.can_separate:
        return ()
    pairs, unit = training.pairs(), fit.family.information_unit(fit.scale, training.outcomes)
    found: set[str] = pairs.reduce(partial(_unbounded_terms, design, fit, unit), or_)
    labels = [term.label for term in design.terms if term.label in found and term.variables]
    return tuple(labels or sorted(found))


def leading_terms(design: Design, fit: Fit, training: TrainingRows, labels: tuple[str, ...]) -> list[str]:
    """Those of the separated terms that do the separating. Once they fit every row, no other has any data."""
    terms = [term for term in design.terms if term.label in labels]

    def spreads(frame: Frame) -> Array:
        rows = frame.take(slice(None, None, len(frame) // _LEADING_ROWS + 1))
        return np.array([np.ptp(term.values(rows, fit.coefficients)) if len(rows) else 0 for term in terms])

    reach = np.max(training.frames.gather(spreads), axis=0)
    return [term.label for term, own in zip(terms, reach, strict=True) if own >= _LEADING * reach.max()]


def _unbounded_terms(design: Design, fit: Fit, unit: float, pair: tuple[Frame, Outcome]) -> set[str]:
    frame, outcome = pair
    extreme = _vanished_rows(fit.family, outcome, unit)
    if fit.family.absorbs_constant:  # rows whose events all come first keep their weights
        extreme = np.append(extreme, [outcome.eta.argmin(), outcome.eta.argmax()])
    if not len(extreme):
        return set()
    # Ordinary rows stand beside the extreme ones, so that a term's differences count and its level does not.
    probes = frame.take(np.concatenate([extreme, np.linspace(0, len(frame) - 1, _PROBES).astype(int)]))
    covariance = fit.unwidened.scaled(unit / fit.scale)
    rows = design.rows(probes)
    if fit.family.absorbs_constant:
        rows -= rows.mean(axis=0)
    if max(covariance.variances(rows * is_own).max() for is_own in design.in_predictor) < _UNBOUNDED:
        return set()
    rows -= rows.mean(axis=0) * design.mask(term for term in design.terms if term.covariates)
    variances = {term: covariance.variances(rows[:, term.columns], term.columns) for term in design.terms}
    return {term.label for term, own in variances.items() if own.max() > _UNBOUNDED / 4}


def _vanished_rows(family: Family, outcome: Outcome, unit: float) -> Array:
    information = (
        np.einsum("aai->ai", family.scoring_weights(*outcome)).min(axis=0) / outcome.observed.weights
    )
    rows = np.flatnonzero(information < _VANISHED * unit)
    return rows[np.argsort(information[rows])[:: len(rows) // _PROBES + 1]]
