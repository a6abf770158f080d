"""Quantiles of a response whose distribution is left open."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Derivatives, Observations, RFamily, finite_or_inf, learned, quietly
from gamlab.families.interfaces import QuantileFamily
from gamlab.families.links import LINKS, Link
from gamlab.families.quantile_loss import SmoothedLoss, pinball
from gamlab.families.response import mean_and_variance
from gamlab.limits import MAX_QUANTILES
from gamlab.saved import require

#: Where training frames hold each row's relative spread and, during a fit, its starting predictor.
SPREAD, START = "\0spread", "\0start"
#: A quantile needs so many rows beyond it, and is rough with fewer than the second number.
_LEAST_BEYOND, _FEW_BEYOND = 3, 10
#: From this share of one response, the summary says that it has ties.
_MANY_TIES = 0.2


@dataclass(frozen=True)
class SpreadObservations(Observations):
    """Responses with any `SPREAD` and `START` of their rows."""

    spread: Array | None = None
    start: Array | None = None


@dataclass(frozen=True)
class Quantile(QuantileFamily):
    """Quantile regression, by a smoothed pinball loss that is calibrated to the data, as in R's qgam.

    Each quantile has its own predictor, with the terms of the first formula. A second formula gives the terms
    of the response's spread, which are by default the same.

    Parameters
    ----------
    qu : float or tuple of float
        The probabilities, each between 0 and 1. They are put in increasing order.
    link : str
        Only "identity". The quantiles of ``log(y)`` are the logs of those of ``y``.
    """

    qu: float | tuple[float, ...] = 0.5
    link: str = "identity"
    losses: tuple[SmoothedLoss, ...] = learned(())
    #: The number of unweighted rows that would say as much as the weighted ones.
    effective_rows: float = learned(math.inf)

    name = "quantile"
    allowed_links = ("identity",)
    in_r = RFamily(packages=("qgam",))
    extended = True
    has_rsquared = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = list(self.qu) if isinstance(self.qu, Sequence | np.ndarray) else [self.qu]
        if not (given and all(is_number(level) and 0 < level < 1 for level in given)):
            raise GamlabError(
                f"A quantile is a probability strictly between 0 and 1, not {self.qu!r}. For the 90th "
                'percentile write "quantile(0.9)", and for several "quantile(c(0.1, 0.5, 0.9))".'
            )
        levels = tuple(sorted({float(str(level)) for level in given}))  # a float32 counts as it prints
        if len(levels) > MAX_QUANTILES:
            raise GamlabError(f"One model takes up to {MAX_QUANTILES} quantiles, not {len(levels):,}.")
        object.__setattr__(self, "qu", levels if levels[1:] else levels[0])

    def check_state(self) -> None:
        require(len(self.losses) in (0, self.n_predictors), "its quantiles and their losses disagree")

    # Description

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        return self.qu if isinstance(self.qu, tuple) else (self.qu,)

    @property
    def links(self) -> tuple[Link, ...]:
        return (LINKS["identity"],) * len(self.quantile_levels)

    @property
    def label(self) -> str:
        return f"quantile({', '.join(map(str, self.quantile_levels))})"

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return f"{self.quantile_levels[predictor]} quantile of {response.name}"

    mean_name = predictor_name

    @property
    def is_canonical(self) -> bool:
        return False

    @property
    def mean_is_predictor(self) -> bool:
        return self.n_predictors == 1

    def notes(self, asked: Self) -> Iterator[str]:
        for level, loss in zip(self.quantile_levels, self.losses, strict=True):
            if (beyond := self._beyond(level)) < max(_FEW_BEYOND, loss.edf):
                yield (
                    f"Only about {beyond:,.0f} rows lie beyond the {level} quantile, so its estimates and "
                    "intervals are rough. A family with a distribution can reach further into a tail."
                )
        if (ties := self.losses[0].ties) >= _MANY_TIES:
            yield (
                f"About {ties:.0%} of the responses are equal. Their quantiles jump or bend sharply, which "
                "smooth curves and their intervals miss. A family for counts or zeros may suit them better."
            )

    # The response

    def _beyond(self, level: float) -> float:
        return round(self.effective_rows * min(level, 1 - level), 6)

    def learn(self, parts: Partitions[Observations]) -> Self:
        total, squares = parts.total(lambda part: (part.weights.sum(), part.total(part.weights)))
        (mean, variance), levels = mean_and_variance(parts), self.quantile_levels
        if (spread := math.sqrt(variance)) <= 1e-14 * abs(mean):
            raise DataError("The response is the same in every row, so it has no quantiles to estimate.")
        rough = tuple(SmoothedLoss(level, spread, spread, 0.2 / spread) for level in levels)
        family = replace(self, losses=rough, effective_rows=float(total**2 / squares))
        if family._beyond(level := min(levels, key=family._beyond)) < _LEAST_BEYOND:
            weighted = "" if parts.reduce(lambda part: part.is_unweighted, min) else " (given their weights)"
            needed = math.ceil(round(_LEAST_BEYOND / min(level, 1 - level), 6))
            raise DataError(
                f"The {level} quantile is too extreme for {family.effective_rows:,.0f} rows{weighted}: it "
                f"takes {needed:,} for {_LEAST_BEYOND} to lie beyond it. Choose one nearer to 0.5, or fit a "
                "family with a distribution and use predict_quantiles()."
            )
        return family

    def observe(self, frame: Frame, response: Variable) -> Observations:
        plain, held = super().observe(frame, response), frame.values.get
        return SpreadObservations(plain.y, plain.weights, spread=held(SPREAD), start=held(START))

    # Fitting

    def with_losses(self, losses: Mapping[float, SmoothedLoss]) -> Self:
        return replace(self, qu=tuple(losses), losses=tuple(losses.values()))

    def losses_in_r(self, spread: str) -> list[str]:
        """qgam's family takes the spreads from the bandwidths, divided by their mean."""
        return [
            f"qgam::elf(log({loss.sigma:.17g} * mean({spread})), qu = {loss.level:.17g}, "
            f"co = {loss.bandwidth:.17g} * {spread})"
            for loss in self.losses
        ]

    def start(self, observed: Observations) -> Array:
        known = getattr(observed, "start", None)
        return np.tile(observed.y if known is None else known, (self.n_predictors, 1))

    @cached_property
    def _constants(self) -> Array:
        """p, h, σ, the density and the floor, each as a column with a row for each quantile."""
        return np.array([astuple(loss)[:5] for loss in self.losses]).T[:, :, None]

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        (level, bandwidth, sigma, _, floor), spread = self._constants, _spread(observed)
        u = (eta - observed.y) / (bandwidth * spread)
        odds = np.exp(-np.abs(u))
        tail, rate = odds / (1 + odds), observed.weigh(1 / (sigma * spread))
        loss = observed.total(bandwidth / sigma * (np.maximum(u, 0) + np.log1p(odds) - level * u))
        curvature = tail * (1 - tail) / bandwidth + floor
        gradient = rate * (np.where(u > 0, 1 - tail, tail) - level)
        return Derivatives(finite_or_inf(loss), gradient, _diagonal(rate / spread * curvature, 2))

    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        (_, bandwidth, sigma, _, _), spread = self._constants, _spread(observed)
        chance = special.expit((eta - observed.y) / (bandwidth * spread))
        slope = chance * (1 - chance) * (1 - 2 * chance)
        return _diagonal(observed.weigh(slope / (sigma * spread * np.square(bandwidth * spread))), 3)

    def information(self, observed: Observations, eta: Array) -> Array:
        """The expected curvature. The observed one rests on the few rows that lie near the curve."""
        _, _, sigma, density, _ = self._constants
        return _diagonal(density / sigma * (observed.weights / np.square(_spread(observed))), 2)

    def for_draw(self, observed: Observations, eta: Array, rows: Array) -> Self:
        """With each level corrected for the drawn rows, as the fit's was for its own."""
        each, weights = (
            zip(self.quantile_levels, self.losses, observed.y - eta, strict=True),
            observed.weights,
        )
        losses = (loss.for_draw(level, own, weights, _spread(observed), rows) for level, loss, own in each)
        return replace(self, losses=tuple(losses))

    # Results

    def mean(self, eta: Array) -> Array:
        """The quantiles, sorted so that they never cross, which can only bring them nearer to the truth."""
        return np.sort(eta, axis=0)

    def mean_slope(self, eta: Array) -> Array:
        return (np.argsort(eta, axis=0, kind="stable")[:, None] == np.arange(len(eta))[:, None]).astype(float)

    def check_quantiles(self, levels: Sequence[float]) -> None:
        for level in levels:
            if self._position(level) is None:
                wanted = ", ".join(map(str, sorted({*levels, *self.quantile_levels})))
                raise GamlabError(
                    f"The model was fitted as {self.label}, so it has no {level} quantile. "
                    f'Fit it with family="quantile(c({wanted}))".'
                )

    def _position(self, level: float) -> int | None:
        return next((j for j, own in enumerate(self.quantile_levels) if math.isclose(own, level)), None)

    def quantile(self, p: Array | float, eta: Array, weights: Array, scale: float) -> Array:
        self.check_quantiles(levels := np.unique(p).tolist())
        positions = np.array([self._position(level) for level in levels])[np.searchsorted(levels, p)]
        return self.mean(eta)[positions, np.arange(eta.shape[1])]

    def _no_distribution(self) -> GamlabError:
        return GamlabError(
            "Quantile regression has no distribution, and so no draws of the response or quantile "
            'residuals. For a prediction interval, fit its ends: family="quantile(c(0.025, 0.975))".'
        )

    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        """Twice the pinball loss, summed over the quantiles."""
        levels = np.array(self.quantile_levels)[:, None]
        return 2 * observed.weigh(pinball(observed.y - self.mean(eta), levels).sum(axis=0))

    def predictor_residuals(self, observed: Observations, eta: Array, predictor: int) -> Array:
        """Only the scores average zero."""
        return self.residuals(observed, eta, "pearson")

    def residuals(self, observed: Observations, eta: Array, kind: str) -> Array:
        """Those of the quantile that is nearest to the median. Pearson's is the standardized score."""
        middle = int(np.abs(np.array(self.quantile_levels) - 0.5).round(12).argmin())
        raw = observed.y - self.mean(eta)[middle]
        if kind == "deviance":
            return np.copysign(np.sqrt(2 * observed.weigh(pinball(raw, self.quantile_levels[middle]))), raw)
        if kind in ("working", "pearson"):
            score = -self.derivatives(observed, eta).gradient[middle]
            return score / self.information(observed, eta)[middle, middle] ** (
                1 if kind == "working" else 0.5
            )
        return raw if kind == "response" else super().residuals(observed, eta, kind)

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        """None exists, and the losses of two fits are in different units."""
        return math.nan


def _spread(observed: Observations) -> Array:
    spread = getattr(observed, "spread", None)
    return np.ones(len(observed.y)) if spread is None else spread


def _diagonal(values: Array, order: int) -> Array:
    """Derivatives of shape (K, ..., K, n), given that each predictor has a loss of its own."""
    tensor = np.zeros((len(values),) * order + values.shape[1:])
    tensor[np.diag_indices(len(values), order)] = values
    return tensor
