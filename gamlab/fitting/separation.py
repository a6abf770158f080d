"""Finding the terms whose estimates run off to infinity, because they predict some responses perfectly."""

from __future__ import annotations

from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.fitting.fitted import Fit, TrainingRows
from gamlab.fitting.problem import Outcome
from gamlab.linalg import row_squares

#: A row whose information is below this share of its prior weight is fitted at the edge of its range.
_VANISHED = 1e-6
#: No identified predictor has a variance this large, at unit scale.
_UNBOUNDED = 1e3
_PROBES = 100


def separated_terms(design: Design, fit: Fit, training: TrainingRows) -> tuple[str, ...]:
    """The labels of the terms that leave the predictor of some rows without any bound."""
    if not fit.family.is_discrete:
        return ()
    pairs = training.frames.join(training.outcomes)
    found = pairs.reduce(partial(_unbounded_terms, design, fit), set.union)
    labels = [effect.label for effect in design.effects if effect.label in found and effect.variables]
    return tuple(labels or sorted(found))


def _unbounded_terms(design: Design, fit: Fit, pair: tuple[Frame, Outcome]) -> set[str]:
    frame, outcome = pair
    if not len(extreme := _vanished_rows(fit.family, outcome)):
        return set()
    # Ordinary rows stand beside the extreme ones, so that a term's differences count and its level does not.
    probes = frame.take(np.concatenate([extreme, np.linspace(0, len(frame) - 1, _PROBES).astype(int)]))
    root = fit.covariance.root / np.sqrt(fit.scale)
    roots = {effect: effect.rows(probes) @ root[effect.columns] for effect in design.effects}
    totals = (
        sum(roots[one] for one in roots if one.predictor == k) for k in {one.predictor for one in roots}
    )
    if max(row_squares(np.asarray(total)).max() for total in totals) < _UNBOUNDED:
        return set()
    spreads = {effect: own - own.mean(axis=0) * bool(effect.variables) for effect, own in roots.items()}
    return {effect.label for effect, spread in spreads.items() if row_squares(spread).max() > _UNBOUNDED / 4}


def _vanished_rows(family: Family, outcome: Outcome) -> Array:
    information = (
        np.einsum("aai->ai", family.scoring_weights(*outcome)).min(axis=0) / outcome.observed.weights
    )
    rows = np.flatnonzero(information < _VANISHED)
    return rows[np.argsort(information[rows])[:: len(rows) // _PROBES + 1]]
