"""Sparse rows for large data: a few runs of adjacent columns each, expanded a block at a time."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from math import prod
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.linalg import Rows
from gamlab.matrix import kernels
from gamlab.matrix.component import Component, Grouping, Margin
from gamlab.matrix.cubics import RUN, CubicTable, run_count
from gamlab.saved import require

_NO_ORIGINS = np.empty(0, dtype=np.intp)


class RunRows(Rows):
    """Rows stored as `gamlab.matrix.kernels` describes. The first `fixed` runs start alike in all rows."""

    def __init__(self, starts: Array, values: Array, width: int, fixed: int) -> None:
        self.starts, self.values, self.width, self.fixed = starts, values, width, fixed
        self.count = starts.shape[1]

    def times(self, coefficients: Array) -> Array:
        return kernels.multiply(self.starts, self.values, _NO_ORIGINS, _plain(coefficients, self.width))

    def product(self, matrix: Array) -> Array:
        return kernels.product(self.starts, self.values, _in_runs(matrix, self.width))[:, : matrix.shape[1]]

    def transposed_times(self, values: Array) -> Array:
        sums, values = np.zeros(self.width), _plain(values, self.count)
        kernels.accumulate(self.starts, self.values, values, _NO_ORIGINS, self.fixed, sums)
        return sums

    def cross(self, other: Self, weights: Array) -> Array:
        out, weights = np.zeros((self.width, other.width)), _plain(weights, self.count)
        first = self.fixed if other is self else -1
        kernels.cross(self.starts, self.values, other.starts, other.values, weights, first, out)
        if other is not self:
            return out
        kernels.cross_fixed(self.starts, self.values, weights, self.fixed, out)
        return out + out.T

    def bilinear(self, other: Self, middle: Array) -> Array:
        middle, first = _plain(middle, self.width, other.width), self.fixed if other is self else -1
        out = kernels.bilinear(self.starts, self.values, other.starts, other.values, middle, first)
        kernels.bilinear_fixed(self.starts, self.values, middle, max(first, 0), out)
        return out

    def group_sums(self, codes: Array, weights: Array, groups: int) -> Array:
        sums, weights = np.zeros(groups * self.width), _plain(weights, self.count)
        kernels.accumulate(self.starts, self.values, weights, codes * self.width, 0, sums)
        return sums.reshape(groups, self.width)

    def group_times(self, codes: Array, table: Array) -> Array:
        table = _plain(table, len(table), self.width)
        return kernels.multiply(self.starts, self.values, codes * self.width, table.ravel())

    def combined(self, earlier: Self, previous: Array, own: Array, other: Array) -> Self:
        is_inside = previous.min() >= 0 and previous.max() < self.count + earlier.count
        require(is_inside and len(previous) == self.count, "a series leads outside its rows")
        starts, values = _empty(2 * len(self.starts) - self.fixed, self.count)
        factors = _plain(own, self.count), _plain(other, self.count)
        kernels.combine(
            self.starts, self.values, earlier.starts, earlier.values, previous, *factors, starts, values
        )
        return type(self)(starts, values, self.width, self.fixed)

    def absolute_sums(self, transform: Array) -> Array:
        return kernels.absolute_sums(self.starts, self.values, _in_runs(transform, self.width))

    def square_sums(self, transform: Array) -> Array:
        return np.einsum("ij,ij->j", transform, self.cross(self, np.ones(self.count)) @ transform)


def _in_runs(matrix: Array, rows: int) -> Array:
    """The matrix with columns of zeros to fill its last run."""
    padded = np.zeros((rows, RUN * run_count(matrix.shape[1])))
    padded[:, : matrix.shape[1]] = matrix
    return padded


def _plain(values: Array, *shape: int) -> Array:
    """The one array type that the kernels are compiled for. Read-only arrays would compile again."""
    # The kernels check no bounds.
    require(values.shape == shape, "a basis, a variable or a matrix does not have the size that it declares")
    flags = values.flags
    return (
        values
        if flags.c_contiguous and flags.writeable and values.dtype == float
        else values.astype(float, "C")
    )


@dataclass(frozen=True, eq=False)
class _Factor:
    """One factor of a row-wise Kronecker product: `entries` adjacent values among `size` columns."""

    source: Margin | Grouping
    size: int
    entries: int
    table: CubicTable | None = None

    def fill(self, frame: Frame, starts: Array, values: Array) -> None:
        if isinstance(self.source, Grouping):
            codes = self.source.codes(frame)
            starts[0] = np.maximum(codes, 0)
            values.fill(0)
            values[0, :, 0] = codes >= 0
        elif table := self.table:
            x = _plain(self.source.covariates(frame), len(frame))
            kernels.fill_cubics(x, table.breaks, table.buckets, table.first, table.cubics, starts, values)
        else:
            kernels.fill_dense(_plain(self.source.rows(frame), len(frame), self.size), starts, values)


@dataclass(frozen=True, eq=False)
class _Lines(Margin):
    """A column of ones, then each variable less its origin: what thin plate splines can share runs for."""

    origins: tuple[float, ...] = field(default=(), kw_only=True)

    @property
    def size(self) -> int:
        return 1 + len(self.variables)

    def rows(self, frame: Frame) -> Array:
        rows = np.ones((len(frame), self.size))
        for column, name, origin in zip(rows.T[1:], self.variables, self.origins, strict=True):
            np.subtract(frame.values[name], origin, out=column)
        return rows


class RunRecipe:
    """How to expand a component into runs, whose columns `transform` maps to the component's own.

    A lone basis may leave its last run to `_Lines`. Then `line` is its variable and origin, and `on_line`
    maps the constant and that line to the component's columns.
    """

    line: tuple[str, float] | None = None

    def __init__(self, component: Component, tables: dict[Margin, CubicTable]) -> None:
        self.factors = []
        maps: list[Array] = [np.ones((1, 1))]
        for margin in component.margins:
            if table := tables.get(margin):
                self.factors.append(_Factor(margin, len(table.transform), table.entries, table))
            elif margin.basis and margin.basis.is_indicators:
                self.factors.append(_Factor(Grouping(margin.variables, (margin.size,)), margin.size, 1))
            else:
                self.factors.append(_Factor(margin, margin.size, margin.size))
            maps.append(table.transform if table else np.eye(margin.size))
        self.transform = maps[-1] if len(maps) <= 2 else reduce(np.kron, maps)
        if component.transform is not None:
            self.transform = self.transform @ component.transform
        if grouping := component.grouping:
            self.factors.insert(0, _Factor(grouping, grouping.cells, 1))
            coding = np.eye(grouping.cells) if grouping.coding is None else grouping.coding
            self.transform = np.kron(coding, self.transform)
        elif len(self.factors) == 1:
            self._leave_line(component.margins[0])
        *outer, last = [factor.entries for factor in self.factors] or [1]
        self.runs = prod(outer) * run_count(last)
        self.adds_up_to_one = bool(self.factors) and all(
            f.table and f.table.is_b_splines for f in self.factors
        )
        self.is_fixed = all(factor.entries == factor.size for factor in self.factors)

    def _leave_line(self, margin: Margin) -> None:
        (factor,), origin = self.factors, margin.basis and margin.basis.line_origin
        kept = RUN * run_count(factor.size - 2)
        if origin is None or not factor.table or factor.table.is_b_splines or kept >= factor.size:
            return
        self.factors, self.line = [replace(factor, size=kept, entries=kept)], (margin.variables[0], origin)
        self.transform, self.on_line = self.transform[:kept], self.transform[-2:].copy()
        self.on_line[: kept + 2 - factor.size] = 0  # the constant may be in the last run that is kept

    def fill(self, frame: Frame, starts: Array, values: Array) -> None:
        if not self.factors:
            kernels.fill_dense(np.ones((len(frame), 1)), starts, values)
            return
        *outer, last = self.factors
        right = _empty(run_count(last.entries), len(frame)) if outer else (starts, values)
        last.fill(frame, *right)
        stride = last.size
        while outer:
            factor = outer.pop()
            left = _empty(run_count(factor.entries), len(frame))
            factor.fill(frame, *left)
            product = _empty(factor.entries * len(right[0]), len(frame)) if outer else (starts, values)
            kernels.fill_product(*left, *right, stride, *product)
            right, stride = product, stride * factor.size


class RunLayout:
    """Components side by side, as `RunRows`."""

    def __init__(self, components: list[Component], tables: dict[Margin, CubicTable]) -> None:
        recipes = [RunRecipe(component, tables) for component in components]
        self._lines = list(dict.fromkeys(recipe.line for recipe in recipes if recipe.line))
        # Beside lines, or B-splines that add up to one, an intercept needs no run of its own.
        self._host = next((recipe for recipe in recipes if recipe.adds_up_to_one), None)
        stored = [recipe for recipe in recipes if recipe.factors or not (self._host or self._lines)]
        if self._lines:
            names, origins = zip(*self._lines, strict=True)
            stored.insert(0, RunRecipe(Component((_Lines(names, origins=origins),)), {}))
        stored.sort(key=lambda recipe: not recipe.is_fixed)
        *columns, end = accumulate((len(recipe.transform) for recipe in stored), initial=0)
        self._columns = dict(zip(stored, columns, strict=True))
        self.transforms = list(map(self._transform, recipes))
        self.width = end + RUN - 1  # a last run may reach, with zeros, past the last column
        self.runs = sum(recipe.runs for recipe in stored)
        self.bytes_per_row = self.runs * (8 * RUN + 4)
        self._fixed = sum(recipe.runs for recipe in stored if recipe.is_fixed)

    def _transform(self, recipe: RunRecipe) -> tuple[int, Array]:
        if recipe not in self._columns:  # an intercept
            if self._host:
                return self._columns[self._host], recipe.transform.repeat(len(self._host.transform), axis=0)
            return 0, recipe.transform
        if not recipe.line:
            return self._columns[recipe], recipe.transform
        before = np.zeros((self._columns[recipe], recipe.transform.shape[1]))
        before[[0, 1 + self._lines.index(recipe.line)]] = recipe.on_line
        return 0, np.vstack([before, recipe.transform])

    def rows(self, frame: Frame) -> RunRows:
        starts, values = _empty(self.runs, len(frame))
        run = 0
        for recipe, column in self._columns.items():
            own = slice(run, run := run + recipe.runs)
            recipe.fill(frame, starts[own], values[own])
            if column:
                starts[own] += column
        return RunRows(starts, values, self.width, self._fixed)


def _empty(runs: int, rows: int) -> tuple[Array, Array]:
    return np.empty((runs, rows), dtype=np.int32), np.empty((runs, rows, RUN))
