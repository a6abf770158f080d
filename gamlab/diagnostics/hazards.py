"""Whether hazards are proportional, and each row's influence on a Cox model."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gamlab.arguments import check_choice, check_size
from gamlab.arrays import Array
from gamlab.data.frame import one_frame
from gamlab.errors import GamlabError
from gamlab.families.survival.cox import survival_of
from gamlab.families.survival.risk_sets import RiskSets, Spells, distinct, earliest
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.objectives.pooled_rows import PooledRows
from gamlab.inference.wald import estimable_columns
from gamlab.limits import rows_at_once
from gamlab.linalg import eigen
from gamlab.matrix.builder import MatrixBuilder

#: A change over time that keeps less than this share of its information is one that the model already has.
_SPANNED = 1e-9


class HazardTest(NamedTuple):
    """A score test that an effect is constant in time."""

    statistic: float
    df: int
    p_value: float


class FittedRiskSets:
    """The training rows of a Cox model in one `frame`, their risk `sets`, and the hazards `at` the fit."""

    def __init__(self, model: FittedModel, purpose: str) -> None:
        survival, training = survival_of(model.fit.family, purpose), model.rows(purpose)
        self.model, self.frame, self._frames = model, one_frame(training.frames), training.frames
        self.sets = survival.risk_sets(self.frame)
        self.at = self.sets.hazards(training.eta()[0])

    @cached_property
    def pooled(self) -> PooledRows:
        return PooledRows(self.model.design.matrix(MatrixBuilder(self._frames)), self.sets)

    @cached_property
    def covariates(self) -> tuple[Array, list[str], dict[str, slice]]:
        """Each parametric column and each smooth's fitted values, centred; their names; and each term's."""
        model, design = self.model, self.model.design
        terms = [term for term in design.terms if not term.is_random]
        width = sum(1 if term.is_smooth else term.size for term in terms)
        check_size(
            len(self.frame), width, "The covariates", "Make the largest factor a random effect or strata."
        )
        columns, names, places = [np.empty((len(self.frame), 0))], list[str](), {}
        for term in terms:
            if term.is_smooth:
                chunks = self.frame.chunks(rows_at_once(min(term.size, design.structure.width)))
                values = [term.values(chunk, model.fit.coefficients) for chunk in chunks]
                columns.append(np.concatenate(values)[:, None])
                own = [term.label]
            else:
                kept = estimable_columns(model, term)
                columns.append(term.rows(self.frame)[:, kept - term.start])
                own = [design.names[column] for column in kept]
            places[term.label] = slice(len(names), len(names := names + own))
        return (joined := np.hstack(columns)) - joined.mean(axis=0), names, places

    def means(self, columns: Array) -> Array:
        """The mean of some columns in each risk set."""
        return self.sets.totals(self.at.risks[:, None] * columns) / self.at.totals[:, None]


def schoenfeld_residuals(fitted: FittedRiskSets) -> pd.DataFrame:
    """Each event's covariates, less their mean among the rows at risk."""
    (columns, names, _), is_event = fitted.covariates, fitted.sets.events > 0
    residuals = columns[is_event] - fitted.means(columns)[fitted.sets.last[is_event]]
    return pd.DataFrame(residuals, fitted.frame.index[is_event], names)


def _kaplan_meier(spells: Spells) -> Array:
    """One minus the survival just before each row's time, with the strata and the weights left out."""
    sets = RiskSets(spells._replace(strata=0 * spells.strata, weights=np.ones(len(spells.times))))
    survival = np.cumprod(1 - sets.deaths / sets.totals(np.ones(len(spells.times))))
    return 1 - np.append(1, survival)[sets.last]


def _ranks(spells: Spells) -> Array:
    return pd.Series(earliest(distinct(spells.times)).searchsorted(spells.times, "right")).rank().to_numpy()


_TRANSFORMS: dict[str, Callable[[Spells], Array]] = {
    "km": _kaplan_meier,
    "rank": _ranks,
    "identity": lambda spells: spells.times,
    "log": lambda spells: np.log(
        spells.times, out=np.full(len(spells.times), -np.inf), where=spells.times > 0
    ),
}


def hazard_tests(fitted: FittedRiskSets, transform: str) -> dict[str, HazardTest]:
    """Score tests for adding ``z g(t)`` to the predictor (Grambsch and Therneau, 1994), for each term's z.

    The score's variance is ``I_zz - I_zx V I_xz``. With the Bayesian V, that allows for the penalties.
    """
    check_choice("transform", transform, _TRANSFORMS)
    model, sets, at, (z, _, places) = fitted.model, fitted.sets, fitted.at, fitted.covariates
    g, is_event = np.zeros(sets.size), sets.events > 0
    g[sets.last[is_event]] = _TRANSFORMS[transform](sets.spells)[is_event]
    if not np.isfinite(g).all():
        raise GamlabError('transform="log" needs events at positive times. Use "km" or "rank".')
    g -= np.average(g, weights=sets.deaths)
    means = fitted.means(z)

    def weighted(factors: Array) -> Array:
        """The rows u for which ``X'u`` is ``Σ d · factor · cov(x, z)``, over the risk sets."""
        jumps = (at.jumps * factors)[:, None]
        return at.risks[:, None] * (z * sets.accumulated(jumps) - sets.accumulated(jumps * means))

    scores, information = (sets.events * g[sets.last]) @ z - (sets.deaths * g) @ means, z.T @ weighted(g * g)
    stored = fitted.pooled.matrix.stored
    cross = np.reshape(
        [fitted.pooled.transposed_times(one) for one in weighted(g).T], (-1, stored.outer_structure.size)
    )
    cross = stored.inner_gradient(cross.T)
    variance = information - cross.T @ (model.fit.unwidened.mapped(model.design.orthogonalized) @ cross)
    # A column that is constant within risk sets has only rounding error for information.
    is_informed = information.diagonal() > _SPANNED * (at.risks * sets.accumulated(at.jumps * g * g)) @ z**2
    scales = np.where(is_informed, information.diagonal(), np.inf) ** -0.5
    scores, variance = scores * scales, variance * scales * scales[:, None]
    tested = places | {"GLOBAL": slice(None)}
    return {label: _score_test(scores[own], variance[own, own]) for label, own in tested.items()}


def _score_test(scores: Array, variance: Array) -> HazardTest:
    values, vectors = eigen(variance) if len(scores) else (scores, variance)
    if not (df := int((is_new := values > _SPANNED).sum())):
        return HazardTest(math.nan, 0, math.nan)
    statistic = float(((scores @ vectors[:, is_new]) ** 2 / values[is_new]).sum())
    return HazardTest(statistic, df, float(special.chdtrc(df, statistic)))


def hazard_influence(model: FittedModel) -> pd.DataFrame:
    """Each row's leverage ``∫ (x - x̄)'V(x - x̄) dμ``, and ``u'Vu / edf`` for its score residuals u."""
    design, fitted = model.design, FittedRiskSets(model, "influence()")
    check_size(len(fitted.frame), design.size, "The score residuals", "Use resid_deviance to find outliers.")
    sets, at, pooled = fitted.sets, fitted.at, fitted.pooled
    covariance = model.fit.unwidened.mapped(design.orthogonalized)
    means = pooled.matrix.stored.inner_gradient(pooled.means(at).T).T
    scores, integrals, found, start = pooled.score_rows(at, means), pooled.integrals(at, means), [], 0
    for chunk in fitted.frame.chunks(rows_at_once(design.size)):
        x, rows = design.rows(chunk), slice(start, start := start + len(chunk))
        (own,) = design.orthogonalizations
        x[:, own.columns] = x[:, own.columns] @ own.inverse
        leverages = np.einsum("ij,ji->i", at.expected[rows, None] * x - 2 * integrals(rows), covariance @ x.T)
        found.append([leverages, covariance.variances(scores(x, rows)) / model.fit.edf.sum()])
    leverages, distances = np.hstack(found)
    leverages += at.risks * sets.accumulated(at.jumps * covariance.variances(means)[pooled.pools])
    result = pd.DataFrame({"leverage": leverages, "cooks_distance": distances}, fitted.frame.index)
    return model.rows("influence()").padded(result)
