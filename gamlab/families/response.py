"""The response as likelihoods read it, and the checks that it must pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.values import are_booleans
from gamlab.errors import DataError
from gamlab.families.numerics.special import quadrature_rule


class ResponseForm(NamedTuple):
    """What the columns of a response mean, as far as reading the rows depends on it."""

    #: Whether they add up to trials, so that a row of zeros holds nothing and is dropped.
    counts_trials: bool = False
    #: Whether they are limits, which may be infinite.
    holds_limits: bool = False
    #: Whether they are times to an event and their strata, in which case weights may mark the events.
    holds_follow_up: bool = False
    #: Whether each is a response in its own right, which its own formula may name.
    spans_formulas: bool = False


#: For rows that are read before a family is known.
TRIALS = ResponseForm(counts_trials=True)


@dataclass(frozen=True)
class Observations:
    """Responses as the likelihood reads them.

    Keep one object for each block of rows: it remembers the small summaries that likelihoods ask of it.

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

    def take(self, rows: slice | Array) -> Self:
        """The rows at these positions."""
        return type(self)(**{name: own[..., rows] for name, own in self._arrays().items()})

    @staticmethod
    def joined(parts: Sequence[Observations]) -> Observations:
        """The rows of all the parts."""
        names = parts[0]._arrays()
        return type(parts[0])(**{name: np.hstack([getattr(part, name) for part in parts]) for name in names})

    def _arrays(self) -> dict[str, Array]:
        """The fields that it has. A subclass may add arrays, with the rows on their last axis."""
        return {one.name: own for one in fields(self) if (own := getattr(self, one.name)) is not None}

    @property
    def signature(self) -> Array:
        """A number for each row, on which models must agree if their likelihoods are to be compared."""
        return self.y

    @cached_property
    def is_unweighted(self) -> bool:
        """Whether every weight is one."""
        return bool((self.weights == 1).all())

    @cached_property
    def is_binary(self) -> bool:
        """Whether every response is zero or one."""
        return bool(((self.y == 0) | (self.y == 1)).all())

    @cached_property
    def tally(self) -> tuple[Array, Array]:
        """Non-negative responses and their weights, with equal counts merged where that shortens the list."""
        if self.y.max(initial=0) >= len(self.y) or (self.y != np.rint(self.y)).any():
            return self.y, self.weights
        totals = np.bincount(self.y.astype(np.intp), self.weights)
        seen = np.flatnonzero(totals)
        return seen.astype(float), totals[seen]

    @cached_property
    def log_y_sum(self) -> float:
        """The unweighted sum of the log responses."""
        return float(np.log(self.y).sum())

    def positive_log_y(self) -> tuple[Array, Array]:
        """The logs of the positive responses, and their weights."""
        positive = self.y > 0
        return np.log(self.y[positive]), self.weights[positive]

    @cached_property
    def log_y_rule(self) -> tuple[Array, Array]:
        """Fewer points than `positive_log_y` has, which give the same sums of smooth functions."""
        return quadrature_rule(*self.positive_log_y())

    @cached_property
    def log_weight_sum(self) -> float:
        """The sum of the logs of the positive weights."""
        return 0.0 if self.is_unweighted else float(np.log(self.weights[self.weights > 0]).sum())

    def weigh(self, values: Array) -> Array:
        """Multiply by the weights. The result may be `values` itself."""
        return values if self.is_unweighted else values * self.weights

    def total(self, values: Array) -> float:
        """The weighted sum."""
        return float(self.weigh(values).sum())


def prior_weights(frame: Frame) -> Array:
    """A frame's weights, with ones that take no memory if it has none."""
    return np.broadcast_to(1.0, len(frame)) if frame.weights is None else frame.weights


def describe_rows(frames: Partitions[Frame], response: Variable, test: Callable[[Array], Array]) -> str:
    """Say how many responses meet `test` and which is the first, or nothing if none does."""

    def search(frame: Frame) -> tuple[int, str]:
        values = frame.values[response.name]
        found = test(values)
        if not found.any():
            return 0, ""
        row = int(found.argmax())
        shown = ", ".join(f"{value:.10g}" for value in np.atleast_1d(values[row]))
        return int(found.sum()), f"{shown} in row {frame.index[row : row + 1].tolist()[0]!r}"

    count, first = frames.reduce(search, lambda a, b: (a[0] + b[0], a[1] or b[1]))
    if count == 0:
        return ""
    return f"1 row ({first})" if count == 1 else f"{count:,} rows (first {first})"


def refuse_rows(
    frames: Partitions[Frame], response: Variable, test: Callable[[Array], Array], fault: str, remedy: str
) -> None:
    """Raise a `DataError` if any response meets `test`."""
    if rows := describe_rows(frames, response, test):
        raise DataError(f"The response {response.name!r} {fault} in {rows}. {remedy}")


def column_count(frames: Partitions[Frame], response: Variable) -> int:
    """How many columns the response has."""
    return frames.reduce(lambda frame: int(np.prod(frame.values[response.name].shape[1:])), max)


def require_one_column(frames: Partitions[Frame], response: Variable, family: str) -> None:
    """Refuse a ``cbind`` response."""
    if (columns := column_count(frames, response)) != 1:
        raise DataError(
            f"The response {response.name!r} has {columns} columns, but the {family} family takes one. "
            'For counts of successes and failures, use family="binomial".'
        )


def require_numbers(frames: Partitions[Frame], response: Variable, family: str) -> None:
    """Refuse a response that is not one column of numbers. Booleans count as 0 and 1."""
    require_one_column(frames, response, family)
    if response.levels and not are_booleans(response.levels):
        raise DataError(
            f"The response {response.name!r} holds labels, such as {response.levels[0]!r}, but the {family} "
            'family needs numbers. Convert the column, or use family="binomial", "ocat" or "multinom".'
        )


def read_numbers(frame: Frame, response: Variable) -> Array:
    """The response as floats: truth values as 0 and 1, and other labels as their codes."""
    values = frame.values[response.name]
    if are_booleans(response.levels):
        return np.array(response.levels, dtype=float)[values]
    return np.asarray(values, dtype=float)


def weighted_mean(parts: Partitions[Observations], function: Callable[[Array], Array]) -> float:
    """The weighted mean of a function of the response, over all parts."""
    total, weight = parts.total(lambda part: (part.total(function(part.y)), float(part.weights.sum())))
    return total / weight


def mean_and_variance(parts: Partitions[Observations]) -> tuple[float, float]:
    """The weighted mean and variance of the response, over all parts."""
    mean = weighted_mean(parts, lambda y: y)
    return mean, weighted_mean(parts, lambda y: np.square(y - mean))


def require_positive(frames: Partitions[Frame], response: Variable, family: str, for_zeros: str) -> None:
    """Refuse a response that is ever zero or negative."""
    require_numbers(frames, response, family)
    remedy = (
        f'The {family} family needs positive values. Drop those rows, or use family="{for_zeros}" for zeros.'
    )
    refuse_rows(frames, response, lambda y: y <= 0, "is zero or negative", remedy)


def require_non_negative(frames: Partitions[Frame], response: Variable, family: str) -> None:
    """Refuse a response that is ever negative, or always zero."""
    require_numbers(frames, response, family)
    remedy = (
        f'The {family} family needs values of zero or more. Correct those rows, or use family="gaussian".'
    )
    refuse_rows(frames, response, lambda y: y < 0, "is negative", remedy)
    if not frames.total(lambda frame: int(read_numbers(frame, response).any())):
        raise DataError(
            f"The response {response.name!r} is zero in every row, so the {family} family has no mean to "
            "estimate. Include rows with positive values."
        )
