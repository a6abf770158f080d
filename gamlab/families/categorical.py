"""What the families of categories share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.values import Level
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Distribution, Family, Observations, RFamily
from gamlab.families.response import prior_weights, refuse_rows, require_one_column

MOST_CATEGORIES = 100


class CategoricalFamily(Family):
    """A response of labels or consecutive whole numbers, whose `mean` is each category's probability."""

    in_r = RFamily(packages=("mgcv",))
    is_categorical = True
    extended = True
    is_discrete = True
    has_rsquared = False
    allows_serial_errors = False

    @property
    @abstractmethod
    def n_categories(self) -> int | None:
        """How many categories there are, or None while the data have yet to say."""

    @abstractmethod
    def _call_for(self, count: int) -> str:
        """The R call for this many categories."""

    def _check_count(self, argument: str, least: int) -> None:
        self._check_number(argument, least - 1, MOST_CATEGORIES + least - 1)
        value = getattr(self, argument)
        if value != int(value):
            raise GamlabError(f"{self.name}: {argument} must be a whole number, not {value!r}.")
        object.__setattr__(self, argument, int(value))

    def categories(self, response: Variable) -> tuple[Level, ...]:
        first = self.in_r.first_code
        return response.levels or tuple(range(first, first + (self.n_categories or 0)))

    @property
    def description(self) -> str:
        return self.label

    def mean_name(self, response: Variable, predictor: int) -> str:
        return f"Probability of {response.name}"

    def for_classes(self, count: int) -> Self:
        return self

    def response_columns(self, observed: Observations) -> Array:
        return self._indicators(observed).astype(float)

    def _indicators(self, observed: Observations) -> Array:
        return observed.y == np.arange(self.n_categories or 0)[:, None]

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_one_column(frames, response, self.name)
        first, last = self.in_r.first_code, self.in_r.first_code + MOST_CATEGORIES - 1
        remedy = (
            f"Code the categories as {first}, {first + 1}, ... without gaps, or as an ordered Categorical."
        )
        if response.levels is None:
            fault = f"is not a whole number from {first} to {last}"
            refuse_rows(
                frames, response, lambda y: (y != np.rint(y)) | (y < first) | (y > last), fault, remedy
            )
        elif len(response.levels) > MOST_CATEGORIES:
            raise DataError(
                f"The response {response.name!r} has {len(response.levels):,} categories, but the limit is "
                f"{MOST_CATEGORIES}. Merge the rare ones."
            )
        totals = np.trim_zeros(
            frames.total(lambda frame: category_totals(self.observe(frame, response))), "b"
        )
        if np.count_nonzero(totals) < 2:
            raise DataError(
                f"The response {response.name!r} has only one category. Include rows from another."
            )
        if not totals.all():
            code = int(totals.argmin())
            empty = code + first if response.levels is None else response.levels[code]
            raise DataError(f"The response {response.name!r} has no row in category {empty!r}. {remedy}")
        if self.n_categories not in (None, len(totals)):
            raise DataError(
                f"The response {response.name!r} has {len(totals)} categories, but the family expects "
                f"{self.n_categories}. Use {self._call_for(len(totals))}."
            )

    def observe(self, frame: Frame, response: Variable) -> Observations:
        first = self.in_r.first_code if response.levels is None else 0
        return Observations(frame.values[response.name] - float(first), prior_weights(frame))

    def fitted(self, eta: Array) -> Array:
        return eta

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return Categories(np.cumsum(self.mean(eta)[:-1], axis=0))


def category_totals(observed: Observations) -> Array:
    """The weight in each category, padded with zeros to `MOST_CATEGORIES`."""
    return np.bincount(observed.y.astype(np.intp), observed.weights, MOST_CATEGORIES)


@dataclass(frozen=True)
class Categories:
    """A distribution on codes from zero, given the cumulative probabilities of all but the last."""

    cumulative: Array

    def cdf(self, y: Array) -> Array:
        padded = np.pad(self.cumulative, ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0)))
        position = np.clip(np.floor(y) + 1, 0, len(padded) - 1).astype(np.intp)
        return padded[position, np.arange(padded.shape[1])]

    def ppf(self, p: Array) -> Array:
        return (self.cumulative < p).sum(axis=0, dtype=float)

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Array:
        return self.ppf(random_state.random(size))
