"""Blocks whose rows are combined with the previous rows of their series."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.data.series import COUNT, LAG, Predecessors, predecessors
from gamlab.linalg import LevelRows, RowBlock
from gamlab.matrix.model_matrix import ModelMatrix, Part


@dataclass(frozen=True, eq=False)
class LaggedPart:
    """A part, with the `earlier` rows that precede some of its own in other parts.

    An *extended* vector has a value for each own row and then for each earlier one. `previous` indexes it.
    """

    own: Part
    earlier: Part
    previous: Array

    @cached_property
    def _lags(self) -> tuple[Array, Array]:
        return pd.factorize(self.own.frame.values[LAG])

    def correlations(self, rho: float) -> Array:
        """Each row's with its previous one: ``r = ρ ** lag``, or zero for the first of a series."""
        return self._by_lag(rho)[self._lags[0]]

    def _by_lag(self, rho: float) -> Array:
        return rho ** self._lags[1] * (self._lags[1] > 0)

    def log_jacobian(self, rho: float) -> float:
        """That of the whitening: ``-Σ log √(1 - r²)``."""
        counts = np.bincount(self._lags[0], self.own.frame.values.get(COUNT))
        return -float(counts @ np.log(1 - self._by_lag(rho) ** 2)) / 2

    def whitening(self, rho: float) -> Whitening:
        r = self._by_lag(rho)
        factors = (np.array([np.ones(len(r)), -r]) / np.sqrt(1 - r * r)).take(self._lags[0], axis=1)
        if COUNT in self.own.frame.values:
            factors *= np.sqrt(self.own.frame.values[COUNT])
        return Whitening(factors[0], factors[1], self.previous)

    def blocks(self) -> LaggedBlock:
        return LaggedBlock(self.own.block(), self.earlier.block(), self.previous)

    def times(self, coefficients: Array) -> Array:
        """``X @ coefficients``, extended."""
        return np.concatenate([self.own.times(coefficients)[0], self.earlier.times(coefficients)[0]])

    def extended(self, values: Callable[[Frame], Array]) -> Array:
        return np.concatenate([values(self.own.frame), values(self.earlier.frame)])


def lagged_parts(matrix: ModelMatrix) -> Partitions[LaggedPart]:
    """The parts of a matrix whose frames have places and lags."""
    return matrix.parts.map(partial(_lagged, predecessors(matrix.parts.map(lambda part: part.frame))))


def _lagged(find: Callable[[Frame], Predecessors], part: Part) -> LaggedPart:
    earlier, previous = find(part.frame)
    is_kept = part.kept or 100 * len(earlier) < len(part.frame)
    return LaggedPart(part, Part(earlier, part.plan, part.plan.block(earlier) if is_kept else None), previous)


@dataclass(frozen=True, eq=False)
class Whitening:
    """The map from extended vectors u to ``own * u[i] + other * u[previous[i]]``."""

    own: Array
    other: Array
    previous: Array

    def __call__(self, extended: Array) -> Array:
        return self.own * extended[: len(self.own)] + self.other * extended[self.previous]

    def transposed(self, values: Array, size: int) -> Array:
        extended = np.bincount(self.previous, self.other * values, size)
        extended[: len(values)] += self.own * values
        return extended

    def after(self, factors: Array) -> Whitening:
        """The map that first multiplies by these extended factors."""
        return Whitening(
            self.own * factors[: len(self.own)], self.other * factors[self.previous], self.previous
        )


@dataclass(frozen=True, eq=False)
class LaggedBlock:
    """The rows of a `LaggedPart`, for one predictor."""

    own: RowBlock
    earlier: RowBlock
    previous: Array

    def times(self, coefficients: Array) -> Array:
        """``X @ coefficients``, extended."""
        return np.concatenate([self.own.times(coefficients)[0], self.earlier.times(coefficients)[0]])

    def transposed_times(self, extended: Array) -> Array:
        own, earlier = np.split(extended[None], [len(self.previous)], axis=1)
        return self.own.transposed_times(own) + self.earlier.transposed_times(earlier)

    def combined(self, by: Whitening) -> RowBlock:
        """The block with each column mapped. A row and its previous one must share any eliminated level."""
        (rows,), (earlier,), factors = self.own.predictors, self.earlier.predictors, []
        for own, before in zip(self.own.factors, self.earlier.factors, strict=True):
            values = np.column_stack(list(map(by, np.vstack([own.values, before.values]).T)))
            factors.append(LevelRows(own.codes, values, own.positions, own.predictor))
        combined = rows.combined(earlier, by.previous, by.own, by.other)
        return RowBlock([combined], self.own.spans, factors, self.own.structure)
