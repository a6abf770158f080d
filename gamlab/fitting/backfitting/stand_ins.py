"""Columns that stand in for local smoothers in the design.

A smoother has no coefficients, and so no covariance. A penalized spline with the same degrees of freedom has
nearly the same variance (Silverman, 1984), and one cross-product gives that jointly with every other term.
Smoothers that are projections of a given size stand in for themselves, exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.base import Basis, BasisOptions
from gamlab.bases.cubic import CubicSpline
from gamlab.data.partitions import LocalPartitions
from gamlab.data.sample import Sample
from gamlab.fitting.backfitting.term_smoothers import TermSmoother
from gamlab.linalg import eigen, semidefinite_root
from gamlab.matrix.component import Component, Margin
from gamlab.saved import require
from gamlab.smoothers import Curve
from gamlab.smoothers.local import LocalSmoother
from gamlab.smoothers.sites import Sites, as_columns
from gamlab.terms.local import NO_DF, LocalTerm
from gamlab.terms.smooth_term import TermPenalty

MAX_COLUMNS = 200
_LEAST_ADAPTIVE_DF = 4
#: A stand-in's centring, and a surface's knots, are learned from at most this many rows.
_TYPICAL_ROWS = 4000
#: The range of a stand-in's log smoothing parameter, where zero balances its penalty and its data.
_LOG_PENALTIES = np.linspace(-22, 25, 236)


@dataclass(frozen=True, eq=False)
class ZScores(Basis, tag="stand-in lines"):
    """The z-score of each covariate."""

    centre: Annotated[Array, "d"]
    spread: Annotated[Array, "d"]

    @property
    def size(self) -> int:
        return len(self.centre)

    def rows(self, x: Array) -> Array:
        return (as_columns(x) - self.centre) / self.spread


@dataclass(frozen=True, eq=False)
class RadialSpline(Basis, tag="stand-in surface"):
    """A constant, the `lines`, and ``|z - knots|³ @ mixtures``: a spline in any dimension."""

    lines: ZScores
    stretch: Annotated[Array, "d"]
    knots: Annotated[Array, "k d"]
    mixtures: Annotated[Array, "k functions"]

    def check_state(self) -> None:
        require(len(self.knots) <= MAX_COLUMNS, "a surface has too many knots")

    @property
    def size(self) -> int:
        return 1 + self.lines.size + self.mixtures.shape[1]

    def rows(self, x: Array) -> Array:
        scores = self.lines.rows(x)
        bends = _cubed_distances(scores * self.stretch, self.knots) @ self.mixtures
        return np.column_stack([np.ones(len(scores)), scores, bends])


@dataclass(frozen=True, eq=False)
class FittedCurves(Basis, tag="stand-in curves"):
    """A column for each of some fitted curves."""

    curves: tuple[Curve, ...]

    @property
    def size(self) -> int:
        return len(self.curves)

    def rows(self, x: Array) -> Array:
        return np.column_stack([curve.predict(x) for curve in self.curves])


def line_of(local: TermSmoother) -> LocalTerm:
    """The term with the columns of its line alone."""
    return _with_basis(local.term, ZScores(local.centre, local.spread), (), len(local.centre))


def stand_in(local: TermSmoother) -> LocalTerm:
    """The term with centred columns that can take on its degrees of freedom: penalized, or a line."""
    sites, df = local.smoother.sites, local.variance_df
    if local.is_adaptive:  # its stand-in must hold the bends that it may have smoothed away
        df = max(df, _LEAST_ADAPTIVE_DF * sites.variables)
    size = min(len(sites), int(2 * df - NO_DF) + 6 * sites.variables, MAX_COLUMNS)
    if local.smoother.is_projection and not local.is_adaptive and 0.5 < df < MAX_COLUMNS:
        basis, penalty, null_dimension = _projection(local)
    elif df < sites.variables + NO_DF or size < sites.variables + 2:
        return line_of(local)
    else:
        basis, penalty, null_dimension = (_spline if sites.variables == 1 else _surface)(local, size)
    penalties = (TermPenalty(semidefinite_root(penalty, basis.size - null_dimension)),)
    means = basis.rows(_typical_points(sites)).mean(axis=0)
    return _with_basis(local.term, basis, penalties, null_dimension).constrained(means)


def _with_basis(term: LocalTerm, basis: Basis, penalties: tuple[TermPenalty, ...], free: int) -> LocalTerm:
    component = Component((Margin(term.covariates, basis),))
    return replace(term, component=component, penalties=penalties, null_dimension=free)


def matching_parameter(gram: Array, penalty: Array, df: float) -> float:
    """The smoothing parameter that gives `df` degrees of freedom to columns with this centred `gram`."""
    balance = gram.trace() / penalty.trace()
    values, vectors = eigen(gram + balance * penalty)
    root = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
    shares = eigen(root.T @ gram @ root)[0].clip(0, 1)[:, None]
    traces = (shares / (shares + np.exp(_LOG_PENALTIES) * (1 - shares))).sum(axis=0)
    return float(balance * np.exp(np.interp(-df, -traces, _LOG_PENALTIES)))


def _spline(local: TermSmoother, size: int) -> tuple[Basis, Array, int]:
    x = local.smoother.sites.x
    # Quantiles alone would leave a long tail, where the variance is greatest, with no knot.
    position = np.linspace(0, 1, len(x)) + (x - x[0]) / (x[-1] - x[0])
    chosen = np.searchsorted(position, np.linspace(0, 2, size)).clip(max=len(x) - 1)
    knots = x if size == len(x) else x[np.union1d(chosen, [0, len(x) // 2, len(x) - 1])]
    basis = CubicSpline.learn(Sample(LocalPartitions([knots])), len(knots), BasisOptions())
    return basis, basis.penalties()[0], 2


def _surface(local: TermSmoother, size: int) -> tuple[Basis, Array, int]:
    """Distances are the smoother's own, so that the surface bends in the directions that it does."""
    assert isinstance(local.smoother, LocalSmoother)
    lines, points = ZScores(local.centre, local.spread), _typical_points(local.smoother.sites)
    stretch = local.spread / local.smoother.layout.scale
    stretch /= stretch.max()
    knots = _spread_out(lines.rows(points) * stretch, size)
    null = 1 + lines.size
    free = np.linalg.qr(np.column_stack([np.ones(size), knots]), "complete")[0][:, null:]
    values, vectors = eigen(free.T @ _cubed_distances(knots, knots) @ free)
    kept = values > 1e-10 * values[-1]
    basis = RadialSpline(lines, stretch, knots, free @ vectors[:, kept] / np.sqrt(values[kept]))
    return basis, np.diag(np.arange(basis.size) >= null).astype(float), null


def _projection(local: TermSmoother) -> tuple[Basis, Array, int]:
    """A projection's fits to noise span all its fits. The penalty stays tiny, and guards against aliasing."""
    rank, weighted, rng = round(local.df) + 1, local.weighted, np.random.default_rng(0)
    deviations = 1 / np.sqrt(weighted.weights)
    curves = tuple(weighted.freeze(rng.normal(scale=deviations)) for _ in range(rank))
    return FittedCurves(curves), np.eye(rank), 0


def _typical_points(sites: Sites) -> Array:
    """The covariates at evenly spaced ranks."""
    if sites.rows <= _TYPICAL_ROWS:
        points = sites.repeated()
    else:
        ranks = (np.arange(_TYPICAL_ROWS) + 0.5) * (sites.rows / _TYPICAL_ROWS)
        points = sites.points[sites.counts.cumsum().searchsorted(ranks)]
    return points[:, 0] if sites.variables == 1 else points


def _spread_out(points: Array, count: int) -> Array:
    """Choose each next point as far as possible from those before."""
    chosen, distances, columns = [len(points) // 2], np.full(len(points), np.inf), points.T.copy()
    while len(chosen) < count:
        offsets = columns - columns[:, chosen[-1], None]
        distances = np.minimum(distances, np.einsum("vp,vp->p", offsets, offsets))
        chosen.append(int(distances.argmax()))
    return points[chosen]


def _cubed_distances(points: Array, knots: Array) -> Array:
    squares = sum((along[:, None] - at) ** 2 for along, at in zip(points.T, knots.T, strict=True))
    return squares * np.sqrt(squares)
