"""The summary's table of random effects, and its notes on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from gamlab.fitting.fitted import FittedModel
from gamlab.inference import random_effects
from gamlab.inference.few_groups import coefficient_df, group_variances
from gamlab.messages import listing
from gamlab.summary.numbers import fixed, significant
from gamlab.summary.table import Row, Table

#: Below this many degrees of freedom, t differs enough from the normal to need explaining.
_FEW_DF = 30


class Effect(NamedTuple):
    """An effect's standard deviation between levels, and its correlations with the term's earlier ones."""

    term: str
    effect: str
    group: str
    levels: int
    std_dev: float
    correlations: tuple[float, ...]


def effects(model: FittedModel) -> Iterator[Effect]:
    scale = model.fit.criterion_scale or model.fit.scale
    for term in random_effects.effect_terms(model):
        root = random_effects.effect_root(term, random_effects.log_parameters(model, term), scale)
        deviations, correlations = random_effects.deviations_and_correlations(root)
        if random_effects.lost_directions(model, term) == len(root):
            deviations, correlations = 0 * deviations, math.nan * correlations
        for j, name in enumerate(term.effect_names):
            yield Effect(
                term.label,
                name,
                random_effects.group_of(term),
                term.size // len(root),
                deviations[j],
                tuple(correlations[j, :j].tolist()),
            )


def table(model: FittedModel) -> Table:
    """It has six columns like the others, so correlations go on to further rows after the third."""
    rows: list[Row] = []
    for one in effects(model):
        start = f"{one.effect} | {one.group}", f"{one.levels:,}", significant(one.std_dev)
        for first in range(0, max(len(one.correlations), 1), 3):
            cells = [*map(fixed, one.correlations[first : first + 3]), "", "", ""][:3]
            rows.append((*(("", "", "") if first else start), *cells))
    if rows and model.fit.family.is_least_squares:
        rows.append(("Residual", "", significant(math.sqrt(model.fit.scale)), "", "", ""))
    return Table(
        ("Random effects", "Levels", "Std. dev.", "Corr." * any(row[3] for row in rows), "", ""), rows
    )


def _few_groups(model: FittedModel) -> Iterator[str]:
    design, few = model.design, min(_FEW_DF, (model.test_df or math.inf) / 2)
    if not group_variances(model):
        return
    df = coefficient_df(model, design.parametric_size)
    intercepts = {design.intercept(k) for k in range(design.n_predictors)}
    if found := [
        f"{own:.1f} for {design.names[j]}" for j, own in enumerate(df) if own < few and j not in intercepts
    ]:
        yield f"Tests that rest on few groups use t with few degrees of freedom: {listing(found, show=str)}."


def notes(model: FittedModel) -> Iterator[str]:
    yield from _few_groups(model)
    for term in random_effects.effect_terms(model):
        lost, width = random_effects.lost_directions(model, term), term.component.width
        if lost == width:
            yield f"The variance of {term.label} is estimated as zero, so the fit is the same without it."
        elif lost:
            yield (
                f"The covariance of {term.label} is singular: some combination of its effects has no "
                "variance, as with a correlation of ±1. The fit stands, but a simpler term may do as well."
            )
        elif term.size >= model.counts.used and model.fit.family.is_least_squares:
            yield (
                f"{term.label} has as many effects as there are rows, or more, so the data may not tell its "
                "variance from the residual one."
            )
