"""What mgcv's families for location, scale and shape share."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import warn
from gamlab.families.base import Distribution, Observations, RFamily, learned, quietly
from gamlab.families.log_density import LogDensityFamily
from gamlab.families.numerics.taylor import Quantity, variables

_QUADRATURE_POINTS = 12
_STEP = 1e-4
#: Ten or more times a row's information on a shape, which therefore stays near zero.
_RESTRAINT = 15.0
#: The restraints that are tried in turn on a fit that fails, and the steps after which it has failed.
_FALLBACK_RESTRAINTS, _PATIENCE = (0.01, 0.1, 1.0), 35


class SoftLimit(NamedTuple):
    """Each row adds `weight` times the fourth power of any positive `excess` of a shape to the loss.

    That leaves ordinary shapes alone, and gives an optimum to one that would run off. The `warning` has a
    place for the count of such rows.
    """

    excess: Quantity
    weight: float
    warning: str


@dataclass(frozen=True)
class DistributionalFamily(LogDensityFamily):
    """The first parameter places the response, and a later one is the log of its scale or dispersion.

    As in mgcv, `links` give those parameters to `predict`. Effects show the spread itself.
    """

    #: In a `pilot` or after a failure, each row's loss gains this times the squared moves of the shapes.
    restraint: float = learned(0.0)

    in_r = RFamily(packages=("mgcv",))
    # A vast spread or shape can lower the loss, and leave no curvature by which to return.
    longest_step = 2.0
    shape_predictors: ClassVar[tuple[int, ...]] = ()

    @property
    def pilot(self) -> Self | None:
        """Until the first predictor fits, free shapes describe its misfit, and can run off to infinity."""
        return replace(self, restraint=_RESTRAINT) if self.shape_predictors else None

    @property
    def _next_restraint(self) -> float | None:
        stronger = (one for one in _FALLBACK_RESTRAINTS if one > self.restraint)
        return next(stronger, None) if self.shape_predictors else None

    @property
    def patience(self) -> int | None:
        return _PATIENCE if self._next_restraint else None

    def notes(self, asked: Self) -> Iterator[str]:
        if self.restraint:
            names = " and ".join(self.parameter_names[k] for k in self.shape_predictors)
            yield (
                f"The fit found no optimum with a free {names}, so each row adds {self.restraint:g} times "
                "the square of each shape's move from its start to the loss. Shapes need many rows."
            )

    def log_densities(self, observed: Observations, eta: Sequence[Quantity] | Array) -> Quantity:
        densities = super().log_densities(observed, eta)
        for k in self.shape_predictors if self.restraint else ():
            densities = densities - self.restraint * np.square(eta[k] - self.initial[k])
        for excess, weight, _ in self._limits(eta):
            if (excess > 0).any():
                densities = densities - weight * np.maximum(excess, 0) ** 4
        return densities

    @quietly
    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        """Without the restraint, and the penalties of the limits."""
        return observed.total(super().log_densities(observed, eta))

    def _limits(self, eta: Sequence[Quantity] | Array) -> Sequence[SoftLimit]:
        return ()

    def revised(self, outcomes: Partitions[Any] | None, converged: bool) -> Self | None:
        """Restrain the shapes of a fit that failed, or else warn of the limits that hold them.

        Where two modes meet, the Hessian is singular and REML falls without bound. A restraint leaves one.
        """
        if not converged:
            return replace(self, restraint=restraint) if (restraint := self._next_restraint) else None
        if outcomes and (limits := self._limits(np.zeros((self.n_predictors, 0)))):
            counts = outcomes.total(
                lambda one: np.array([(own.excess > 0).sum() for own in self._limits(one.eta)])
            )
            for limit, count in zip(limits, counts, strict=True):
                if count:
                    warn(limit.warning.format(f"{count:,} row{'s' * int(count > 1)}"))
        return None

    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        weights = super().scoring_weights(observed, eta)
        for k in self.shape_predictors:
            weights[k, k] += 2 * self.restraint * observed.weights
        return weights

    @property
    def mean_is_predictor(self) -> bool:
        return False

    def predictor_name(self, response: Variable, predictor: int) -> str:
        if (name := self.parameter_names[predictor]) in ("scale", "dispersion"):
            return f"log {name} of {response.name}"
        return super().predictor_name(response, predictor)


class LocationFamily(DistributionalFamily):
    """A continuous response that the first parameter shifts, though that is not its mean."""

    predicts_mean = False

    @property
    def takes_exposure(self) -> bool:
        return False

    @abstractmethod
    def _distribution(self, /, *parameters: Any, **_: Any) -> Distribution:
        """The distribution at the parameters of `log_density`."""

    @abstractmethod
    def _standard_mean(self, /, *shapes: Any, **_: Any) -> Any:
        """The mean at location 0 and scale 1."""

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return self._distribution(*self.mean(eta))

    @quietly
    def _excess(self, eta: Array) -> Array:
        """The mean less the location."""
        _, log_scale, *shapes = self.mean(eta)
        return np.exp(log_scale) * self._standard_mean(*shapes)

    def expectation(self, eta: Array) -> Array:
        return self.mean(eta)[:1] + self._excess(eta)

    @quietly
    def means_with_slopes(self, eta: Array) -> tuple[Array, Array]:
        means, slopes = self.mean(eta), self.mean_slope(eta)
        means[0] = self.expectation(eta)[0]
        # SciPy has no derivative of a Bessel function in its order, so these slopes are differences.
        for predictor in range(1, len(eta)):
            step = _STEP * np.eye(len(eta))[:, [predictor]]
            slopes[0, predictor] = (self._excess(eta + step) - self._excess(eta - step)) / (2 * _STEP)
        return means, slopes

    def expected_information(self, location: Array, log_scale: Array, *shapes: Array) -> Any:
        """E[score scoreᵀ], by Gaussian quadrature over the normal scores of the response."""
        # The information of a standard response depends only on the shapes, which are often constant.
        if all(np.ptp(shape) == 0 for shape in shapes if len(shape)):
            shapes = tuple(shape[:1] for shape in shapes)
        standard = np.broadcast_arrays(np.zeros(1), np.zeros(1), *shapes)
        distribution, total = self._distribution(*standard), np.zeros(1)
        for node, mass in zip(*np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS), strict=True):
            at_node = self.log_density(distribution.ppf(special.ndtr(node)), *variables(standard, 1))
            score = at_node.derivatives(1, len(standard))
            total = total + mass / math.sqrt(2 * math.pi) * score[:, None] * score
        units = np.ones((len(standard), len(location)))
        units[0] = np.exp(-log_scale)
        return total * units[:, None] * units

    def _response_residuals(self, observed: Observations, eta: Array) -> Array:
        return observed.y - self.expectation(eta)[0]

    @quietly
    def _deviance_signs(self, observed: Observations, eta: Array) -> Array:
        """Positive above the mode, where the deviance is zero."""
        location, *others = self.mean(eta)
        return self.log_density(observed.y, *variables([location], 1), *others).derivatives(1, 1)[0]

    def null_deviance(self, observed: Observations, eta: Array, sums: Array) -> float:
        """As in mgcv there is none: the short tail would make it vast, or infinite."""
        return math.nan
