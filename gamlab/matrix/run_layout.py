"""How the components of large data are expanded into runs, a block at a time."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from math import prod

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.matrix import kernels
from gamlab.matrix.component import Component, Grouping, Margin
from gamlab.matrix.cubics import RUN, CubicTable, run_count
from gamlab.matrix.model_matrix import Layout
from gamlab.matrix.runs import RunRows, empty_runs, for_kernels


@dataclass(frozen=True, eq=False)
class _Factor:
    """One factor of a row-wise Kronecker product: `entries` adjacent values among `size` columns."""

    source: Margin | Grouping
    size: int
    entries: int
    table: CubicTable | None = None

    def covariate(self, frame: Frame) -> Array:
        return for_kernels(frame.values[self.source.variables[0]], len(frame))

    def fill(self, frame: Frame, starts: Array, values: Array) -> None:
        if isinstance(self.source, Grouping):
            codes = self.source.codes(frame)
            starts[0] = np.maximum(codes, 0)
            values.fill(0)
            values[0, :, 0] = codes >= 0
        elif table := self.table:
            x = self.covariate(frame)
            kernels.fill_cubics(x, table.breaks, table.buckets, table.first, table.cubics, starts, values)
        else:
            kernels.fill_dense(for_kernels(self.source.rows(frame), len(frame), self.size), starts, values)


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
        (factor,), origin = self.factors, margin.basis.line_origin if margin.basis else None
        kept = RUN * run_count(factor.size - 2)
        if origin is None or not factor.table or factor.table.is_b_splines or kept >= factor.size:
            return
        self.factors, self.line = [replace(factor, size=kept, entries=kept)], (margin.variables[0], origin)
        self.transform, self.on_line = self.transform[:kept], self.transform[-2:].copy()
        self.on_line[: kept + 2 - factor.size] = 0  # the constant may be in the last run that is kept

    def times(self, frame: Frame, coefficients: Array) -> Array:
        """Its stored columns times the first of these. A table's functions add up to one cubic first."""
        if len(self.factors) == 1 and (table := self.factors[0].table):
            cubic = table.combined(coefficients[: len(self.transform)])
            return kernels.evaluate_cubic(
                self.factors[0].covariate(frame), table.breaks, table.buckets, cubic
            )
        self.fill(frame, *(runs := empty_runs(self.runs, len(frame))))
        return RunRows(*runs, len(coefficients), 0).times(coefficients)

    def fill(self, frame: Frame, starts: Array, values: Array) -> None:
        if not self.factors:
            kernels.fill_dense(np.ones((len(frame), 1)), starts, values)
            return
        *outer, last = self.factors
        right = empty_runs(run_count(last.entries), len(frame)) if outer else (starts, values)
        last.fill(frame, *right)
        stride = last.size
        while outer:
            factor = outer.pop()
            left = empty_runs(run_count(factor.entries), len(frame))
            factor.fill(frame, *left)
            product = empty_runs(factor.entries * len(right[0]), len(frame)) if outer else (starts, values)
            kernels.fill_product(*left, *right, stride, *product)
            right, stride = product, stride * factor.size


class RunLayout(Layout):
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
        starts, values = empty_runs(self.runs, len(frame))
        run = 0
        for recipe, column in self._columns.items():
            own = slice(run, run := run + recipe.runs)
            recipe.fill(frame, starts[own], values[own])
            if column:
                starts[own] += column
        return RunRows(starts, values, self.width, self._fixed)

    def times(self, frame: Frame, coefficients: Array) -> Array:
        coefficients, total = for_kernels(coefficients, self.width), np.zeros(len(frame))
        for recipe, column in self._columns.items():
            total += recipe.times(frame, coefficients[column:])
        return total
