"""Families with extra probability at zero or one, whose mean is no single parameter."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError
from gamlab.families.base import Observations, quietly
from gamlab.families.links import LINKS
from gamlab.families.log_density import LogDensityFamily
from gamlab.families.numerics.taylor import Quantity, variables
from gamlab.families.response import read_numbers, refuse_rows, require_non_negative

_NEWTON_STEPS = 60


class TwoPartFamily(LogDensityFamily):
    """A family whose predictions and effects are of the mean over all its parts."""

    is_discrete = True
    allows_serial_errors = False

    @abstractmethod
    def _mean_of(self, /, *parameters: Any, **_: Any) -> Quantity:
        """The mean of the response, given what `log_density` takes."""

    @quietly
    def mean(self, eta: Array) -> Array:
        return self._mean_of(*self.parameters(eta))[None]

    @quietly
    def mean_slope(self, eta: Array) -> Array:
        return self._mean_of(*self.parameters(variables(eta, 1))).derivatives(1, len(eta))[None]

    def mean_name(self, response: Variable, predictor: int) -> str:
        return f"Mean of {response.name}"

    def ratio_name(self, response: Variable, predictor: int) -> str:
        return f"exp(effect on {self.predictor_name(response, predictor)})"

    def _response_residuals(self, observed: Observations, eta: Array) -> Array:
        return observed.y - self.mean(eta)[0]

    def needs_null_fit(self, has_offset: bool) -> bool:
        return True

    def _highest_log_density(self, y: Array, eta: Array) -> Array:
        """The maximum over one predictor, by Newton's method from `eta`, in steps of at most one."""
        for _ in range(_NEWTON_STEPS):
            at = self.log_density(y, *self.parameters(variables([eta], 2)))
            step = np.clip(at.derivatives(1, 1).ravel() / np.abs(at.derivatives(2, 1).ravel()), -1, 1)
            eta = eta + np.nan_to_num(step)
            if not np.abs(step).max(initial=0) > 1e-6:
                break
        return self.log_density(y, *self.parameters([eta]))


class ZeroModifiedCounts(TwoPartFamily):
    """Counts whose zeros have a probability of their own."""

    mean_link = LINKS["log"]
    has_rsquared = False

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_non_negative(frames, response, self.name)
        remedy = f'The {self.name} family needs counts. For amounts with zeros, use family="tw".'
        refuse_rows(frames, response, lambda y: y != np.rint(y), "is not a whole number", remedy)
        least, most = np.array(frames.gather(lambda frame: _range(read_numbers(frame, response)))).T
        if least.min() > 0 or most.max() < 2:
            lack, other = ("zeros", '"poisson" or "nb"') if least.min() else ("counts above 1", '"binomial"')
            raise DataError(
                f"The response {response.name!r} has no {lack}, so the {self.name} family cannot estimate "
                f"both of its parts. Use family={other}."
            )

    def start(self, observed: Observations) -> Array:
        eta = super().start(observed)
        eta[0] = np.where(observed.y > 0, np.log(np.maximum(observed.y, 1)), eta[0])
        return eta


def _range(counts: Array) -> tuple[float, float]:
    return counts.min(initial=np.inf), counts.max(initial=0)


class ZeroModified:
    """The distribution in which each positive count is `factor` times as probable as under `counts`."""

    def __init__(self, counts: Any, factor: Array) -> None:
        self.counts, self.factor = counts, factor

    def cdf(self, y: Array) -> Array:
        return np.where(y < 0, 0, np.maximum(1 - self.factor * self.counts.sf(y), 0))

    @quietly
    def ppf(self, p: Array) -> Array:
        beyond = (1 - p) / self.factor
        return np.where(beyond >= self.counts.sf(0), 0, np.maximum(self.counts.isf(beyond), 1))

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Array:
        return self.ppf(random_state.random(size))

    def var(self) -> Array:
        return self.factor * (self.counts.var() + (1 - self.factor) * np.square(self.counts.mean()))
