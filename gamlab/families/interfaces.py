"""What only some families can do. The code that needs one of these asks for it, and for no one family."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from gamlab.arrays import Array
from gamlab.data.partitions import Partitions
from gamlab.families.base import Family, Observations
from gamlab.families.quantile_loss import SmoothedLoss


class CountMoments(NamedTuple):
    """Each row's weight in a test, its mean and variance, and the variance's derivative in the mean."""

    weights: Array
    mean: Array
    variance: Array
    slope: Array | float


class CountFamily(Family):
    """Counts whose mean fixes their variance, which can therefore be tested for overdispersion."""

    #: The families to turn to if the counts vary more than it allows.
    overdispersed: ClassVar[tuple[str, ...]]

    @abstractmethod
    def count_moments(self, observed: Observations, eta: Array) -> CountMoments:
        """What the test of overdispersion compares the responses with."""


class MultivariateFamily(Family):
    """Several responses, whose covariance Σ is that of their residuals."""

    @abstractmethod
    def at_residuals(self, outcomes: Partitions[Any], stretch: Array | None = None) -> Self:
        """The family whose covariance Σ is that of these residuals, times any `stretch` on both sides."""

    @property
    @abstractmethod
    def whitening(self) -> Array:
        """The upper triangular R with RᵀR = Σ⁻¹."""


class QuantileFamily(Family):
    """Its predictors are its `quantile_levels`, under losses that the fit calibrates to the data."""

    fits_quantiles = True

    @abstractmethod
    def with_losses(self, losses: Mapping[float, SmoothedLoss]) -> Self:
        """The family of the quantiles that these losses are for."""

    @abstractmethod
    def for_draw(self, observed: Observations, eta: Array, rows: Array) -> Self:
        """The family for a bootstrap draw of these `rows` of a fit."""

    @abstractmethod
    def losses_in_r(self, spread: str) -> list[str]:
        """R's family for each fitted loss, given R code for the rows' spreads."""
