"""What the fitting loop asks of a response distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable


@dataclass(frozen=True)
class Observations:
    """Responses as the likelihood reads them.

    Attributes
    ----------
    y : ndarray
        Shape (n,). Proportions for a binomial response, and codes from zero for categories.
    weights : ndarray
        Shape (n,). Prior weights, times the trials of a ``cbind`` response.
    trials : ndarray or None
        The trials of a ``cbind`` response.
    """

    y: Array
    weights: Array
    trials: Array | None = None


class Derivatives(NamedTuple):
    """The summed loss, and each row's derivatives in its K predictors: shapes (K, n) and (K, K, n)."""

    loss: float
    gradient: Array
    hessian: Array


class Family(ABC):
    """A likelihood, written as ``saturated(scale) - loss(eta) / scale``.

    Families are frozen dataclasses. Linear predictors `eta` have shape (K, n), and K is 1 for most.
    Methods see one block of rows at a time, so whatever they sum must add up over blocks.
    """

    #: R's name, such as "Gamma".
    name: ClassVar[str]
    #: Whether the scale is 1 rather than estimated.
    scale_known: ClassVar[bool] = True
    #: Whether mgcv counts it among the extended or general families, which have no GCV.
    extended: ClassVar[bool] = False

    @property
    def n_predictors(self) -> int:
        """K."""
        return 1

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is quadratic, so that the weights never change."""
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether `information` equals the Hessian of the loss."""
        return False

    @property
    def free_params(self) -> Array:
        """The family's own estimated parameters, on mgcv's unbounded working scale."""
        return np.empty(0)

    def with_free_params(self, values: Array) -> Self:
        """The same family at other values of `free_params`."""
        return self

    @property
    def params(self) -> dict[str, float]:
        """The family's own parameters by name, as mgcv's ``getTheta(TRUE)`` gives them."""
        return {}

    @abstractmethod
    def start(self, observed: Observations) -> Array:
        """A valid `eta` close to each response."""

    @abstractmethod
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        """The loss (half the deviance, for most) and its derivatives. An invalid `eta` has infinite loss."""

    @abstractmethod
    def hessian_slope(self, observed: Observations, eta: Array) -> Array:
        """The third derivatives of the loss, of shape (K, K, K, n)."""

    @abstractmethod
    def information(self, observed: Observations, eta: Array) -> Array:
        """The weights behind the covariance and edf, of shape (K, K, n): Fisher's, where mgcv uses them."""

    def information_slope(self, observed: Observations, eta: Array) -> Array:
        """The derivative of `information`, of shape (K, K, K, n). Only GCV needs it."""
        raise NotImplementedError

    @abstractmethod
    def saturated(self, observed: Observations, scale: float) -> Array:
        """The part of the log likelihood free of `eta`, with its two derivatives in the log of the scale."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Predictions on the response scale, of shape (columns, n), as mgcv's ``type="response"``."""

    @abstractmethod
    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        """Each row's weighted deviance."""

    @abstractmethod
    def observe(self, frame: Frame, response: Variable) -> Observations:
        """Read the response from a frame."""
