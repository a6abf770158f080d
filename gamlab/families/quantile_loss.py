"""The smoothed pinball loss of Fasiolo and others (2021), and its calibration to a fit's residuals."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.saved import Saved

#: A histogram's nodes are this far apart in the inverse sinh, so that neighbours differ by 1%.
_STEP, _SIDE = 0.01, 4000
#: The slope of the residuals' quantile function is taken over this many normal scores on each side.
_REACH = 0.5
#: Among tied residuals that slope is zero, so it is held to this share of the slope across the middle.
_LEAST_SLOPE = 0.1
#: The corrected level takes away most of the bias of smoothing, so the paper's bandwidth can be widened.
_WIDENING = 2.0
#: The floor of a row's curvature, as a share of the expected one. It changes the steps, not their end.
_FLOOR = 1e-3
#: One correction serves all rows only as far as their spreads are right, so it keeps to this part of a tail.
_MOST_CORRECTION = 0.7
#: Equally likely values of a standard normal variable.
_SCORES = special.ndtri(np.arange(0.5, 25) / 25)


def pinball(residuals: Array, levels: Array | float) -> Array:
    """The loss whose mean is least at the quantile: ``r (τ - [r < 0])``."""
    return residuals * (levels - (residuals < 0))


def _nearby_levels(level: float, rows: float) -> Array:
    """Levels within sampling error of this one. The mean of their quantiles varies less than its own."""
    return level + math.sqrt(level * (1 - level) / rows) * _SCORES


class Histogram(NamedTuple):
    """Masses at increasing nodes, which stand for any number of values."""

    nodes: Array
    masses: Array

    @staticmethod
    def masses_of(values: Array, weights: Array, unit: float) -> Array:
        """What adds up over blocks of rows. Two nodes share each weight, which keeps it continuous."""
        shares, below = np.modf(np.clip(np.arcsinh(values / unit) / _STEP + _SIDE, 0, 2 * _SIDE - 1))
        below, size = below.astype(np.intp), 2 * _SIDE + 1
        return np.bincount(below, weights * (1 - shares), size) + np.bincount(
            below + 1, weights * shares, size
        )

    @classmethod
    def of(cls, masses: Array, unit: float) -> Histogram:
        held = np.flatnonzero(masses)
        return cls(unit * np.sinh(_STEP * (held - _SIDE)), masses[held])

    def quantiles(self, levels: Array) -> Array:
        return np.interp(levels * self.masses.sum(), self.masses.cumsum() - self.masses / 2, self.nodes)

    def chances(self, quantile: float, bandwidth: float) -> Array:
        """For each node, the smoothed indicator that it lies below a quantile."""
        return special.expit((quantile - self.nodes) / bandwidth)

    def smoothed_level(self, quantile: float, bandwidth: float) -> float:
        """The level at which the smoothed loss of these values is least at this quantile."""
        return float(np.average(self.chances(quantile, bandwidth), weights=self.masses))

    def below(self, quantile: float) -> float:
        return float(self.masses[self.nodes < quantile].sum())

    def near(self, quantile: float, bandwidth: float) -> float:
        """The total of ψ(1 - ψ) for those chances ψ. Over the bandwidth, it is a density."""
        chances = self.chances(quantile, bandwidth)
        return float(chances * (1 - chances) @ self.masses)


class Residuals(NamedTuple):
    """A fit's residuals over their rows' spreads, with the `unit` below which they are rounding error.

    The share `ties` of the rows have the commonest response. `fitted` holds w / s, which weighs the scores
    that add up to zero in a fit, at the residuals of the other rows. The rest are at the residual that each
    row would have in a fit to the others: `tied` holds w / s for the tied rows, `untied` the weights w of the
    others, and `left_out` and `squares` hold w and w² for all.

    `fit_variance` is the mean variance of the fitted values in these units, and `spread_variance` that of
    the log spreads.
    """

    fitted: Histogram
    tied: Histogram
    untied: Histogram
    left_out: Histogram
    squares: Histogram
    unit: float
    edf: float
    ties: float
    fit_variance: float
    spread_variance: float

    @property
    def rows(self) -> float:
        """The number of unweighted rows that would say as much."""
        return float(self.left_out.masses.sum() ** 2 / self.squares.masses.sum())

    @property
    def mean_weight(self) -> float:
        """That of the weighted rows, ``Σw² / Σw``."""
        return float(self.squares.masses.sum() / self.left_out.masses.sum())

    def size(self, level: float) -> float:
        """A quantile of their absolute values, were the tied rows to have the smallest and be left out."""
        order = np.argsort(sizes := np.abs(self.left_out.nodes))
        share = np.array(self.ties + level * (1 - self.ties))
        return max(float(Histogram(sizes[order], self.left_out.masses[order]).quantiles(share)), self.unit)

    @property
    def blur(self) -> float:
        """How widely the tied rows would lie if they were as dense as the others."""
        return self.ties * self.size(0.5)

    @property
    def _total_rate(self) -> float:
        return float(self.fitted.masses.sum() + self.tied.masses.sum())

    def smoothed_level(self, level: float, bandwidth: float) -> float:
        """The level at which the smoothed loss is least at this quantile.

        A fit that rests on tied rows gives them whatever chances agree with its own level, right or wrong.
        So they count as below the quantile or above, and any that are on it make up its share.
        """
        quantile, total = self.quantile(level), self._total_rate
        lacking = level - self.left_out.below(quantile) / self.left_out.masses.sum()
        tied = np.clip(self.tied.below(quantile) + lacking * total, 0, self.tied.masses.sum())
        return float(self.fitted.chances(quantile, bandwidth) @ self.fitted.masses + tied) / total

    def density(self, quantile: float, bandwidth: float) -> float:
        """That at a quantile. Tied rows count only where it rests on them, as if they were spread out."""
        untied = self.untied.near(quantile, bandwidth) / (float(self.left_out.masses.sum()) * bandwidth)
        return untied + self.tied.near(quantile, bandwidth) / (self._total_rate * self.size(0.5))

    def score_variance(self, level: float, bandwidth: float) -> float:
        """That of the smoothed indicator that a residual is below a quantile."""
        deviations = self.squares.chances(self.quantile(level), bandwidth) - self.smoothed_level(
            level, bandwidth
        )
        return float(np.average(deviations**2, weights=self.squares.masses))

    def spread_noise(self, level: float, bandwidth: float, variance: float) -> float:
        """What the errors of the spreads add to a score's `variance`, since they scale the bandwidth.

        They come from the same rows, so the two correlate as the scores of the quantile and of the spread do.
        """
        if not self.spread_variance:
            return 0.0
        nodes, masses = self.left_out
        chances = self.left_out.chances(quantile := self.quantile(level), bandwidth)
        rate = np.average((nodes - quantile) / bandwidth * chances * (1 - chances), weights=masses)
        error = rate * math.sqrt(self.spread_variance * self.rows / max(self.edf, 1))
        squares = (nodes - self.quantile(0.5)) ** 2
        sizes = squares / (squares + self.size(0.75) ** 2 / 3)
        (first, shared), (_, second) = np.cov(chances, sizes, aweights=masses, ddof=0)
        correlation = shared / math.sqrt(first * second) if first * second else 0.0
        return float(error**2 + 2 * max(error * correlation, 0) * math.sqrt(variance))

    def quantile(self, level: float) -> float:
        """The shift that puts this share of new rows below the fit."""
        return float(self.left_out.quantiles(_nearby_levels(level, self.rows)).mean())

    def slope(self, level: float) -> float:
        """That of their quantiles in the normal score: for normal residuals, the standard deviation."""
        near = special.ndtri(level) + np.array([-_REACH, _REACH])
        spans = near, np.array([min(near[0], -1), max(near[1], 1)])
        local, wide = (np.ptp(self.left_out.quantiles(special.ndtr(one))) / np.ptp(one) for one in spans)
        return float(max(local, _LEAST_SLOPE * max(wide, self.blur), self.unit))


@dataclass(frozen=True)
class SmoothedLoss(Saved, tag="smoothed pinball loss"):
    """``(h / σ) (log(1 + exp(u)) - p u)``, with ``u = (μ - y) / (h s)`` for a row of relative spread s.

    Attributes
    ----------
    level, bandwidth, sigma : float
        p, h and σ. The learning rate is 1 / σ.
    density : float
        That of the residuals at the quantile, once they are smoothed by the bandwidth.
    floor : float
        What is added to each row's smoothed density in the Hessian. Far from its row the loss is straight,
        and Newton's steps would otherwise have no bound.
    level_error : float
        The standard error that p has from its calibration, with any bias.
    edf, ties : float
        Those of the `Residuals` that it was calibrated to.
    """

    level: float
    bandwidth: float
    sigma: float
    density: float
    floor: float = 0.0
    level_error: float = 0.0
    edf: float = 0.0
    ties: float = 0.0

    @classmethod
    def calibrated(cls, level: float, residuals: Residuals) -> tuple[SmoothedLoss, float]:
        """The loss for this quantile of rows with these residuals, and a factor for its fit's covariance.

        docs/methods.md has the equations.
        """
        rows, score, slope = residuals.rows, special.ndtri(level), residuals.slope(level)
        quantile, height = residuals.quantile(level), math.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
        cube = 9 * max(residuals.edf, 1) / (rows * math.pi**4 * height * (1 + score**2))
        share, kept = _WIDENING * math.cbrt(cube), (1 - residuals.ties) ** 2
        correction = abs(residuals.smoothed_level(level, kept * share * slope) - level) / min(
            level, 1 - level
        )
        share /= math.sqrt(max(correction / _MOST_CORRECTION, 1))  # it grows as the bandwidth squared
        # Tied responses are no shifted copies of one distribution, which the corrected level relies on.
        bandwidth, wide = kept * share * slope, share * max(slope, residuals.blur)
        density = residuals.density(quantile, wide)
        # As the bandwidth narrows, the variance nears that of a plain indicator.
        variance = kept * residuals.score_variance(level, wide) + (1 - kept) * level * (1 - level)
        sigma = residuals.mean_weight * variance / density
        # The level follows a plain quantile of the residuals, which varies more than a smoothed one.
        excess = level * (1 - level) * (density * slope / height) ** 2 - variance
        # In a tail, the few rows beyond the quantile make all these estimates too sure of themselves.
        caution = 1 + residuals.edf / (2 * rows * min(level, 1 - level))
        inflation = caution * (1 + kept * residuals.spread_noise(level, wide, variance) / variance)
        # New rows scatter by the fit's error too, so their quantile lies further out than the true one.
        bias = score * (slope - math.sqrt(max(slope**2 - residuals.fit_variance, slope**2 / 4)))
        error = math.sqrt(max(excess, 0) / rows + (bias * density) ** 2)
        smoothed = residuals.smoothed_level(level, bandwidth)
        loss = cls(
            smoothed, bandwidth, sigma, density, _FLOOR * density, error, residuals.edf, residuals.ties
        )
        return loss, inflation

    def for_draw(
        self, level: float, residuals: Array, weights: Array, spread: Array, rows: Array
    ) -> SmoothedLoss:
        """The loss for a bootstrap draw of the `rows`, whose fit then follows their quantile's error."""
        order = np.argsort(scaled := residuals / spread)
        drawn = weights * np.bincount(rows, minlength=len(weights))
        before, after, scores = (
            Histogram(scaled[order][own > 0], own[own > 0])
            for own in (weights[order], drawn[order], (drawn / spread)[order])
        )
        levels = _nearby_levels(level, weights.sum() ** 2 / (weights @ weights))
        shift = float(np.mean(after.quantiles(levels) - before.quantiles(levels)))
        return replace(self, level=scores.smoothed_level(shift, self.bandwidth))
