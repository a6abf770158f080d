"""The model matrix: parts that expand into blocks, and the map from their columns to the model's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.linalg import (
    DenseRows,
    Gram,
    PlainGram,
    Reparameterization,
    RowBlock,
    Rows,
    Sparse,
    Structure,
    principal_axes,
)
from gamlab.matrix.component import Component
from gamlab.matrix.levels import LevelLayout

#: Enough rows to hide Python's overhead, and few enough to stay in the cache.
BLOCK_ROWS = 30_000


class Placement(NamedTuple):
    """A component, the model's columns that it fills, and the predictor that it adds to.

    One that is not used gives zeros, and reads none of its variables.
    """

    component: Component
    columns: slice | Array
    predictor: int = 0
    is_used: bool = True


class Measured(NamedTuple):
    """A cross-product, and the `magnitudes` of the sums of squares that made up its diagonal."""

    gram: Gram
    magnitudes: Array

    @property
    def cancels(self) -> bool:
        """Whether some column is so small a difference of stored ones that its products lose five digits."""
        return not self.gram.is_rotated and bool((self.magnitudes > 1e5 * self.gram.diagonal()).any())


class Layout(ABC):
    """A way to store one predictor's components.

    `transforms` has for each the first stored column that it reads, and the map from those to its own.
    """

    width: int
    bytes_per_row: int
    transforms: list[tuple[int, Array]]

    @abstractmethod
    def rows(self, frame: Frame) -> Rows: ...

    def times(self, frame: Frame, coefficients: Array) -> Array:
        """``X @ coefficients``, where nothing else is wanted of the rows."""
        return self.rows(frame).times(coefficients)


class DenseLayout(Layout):
    """Components side by side, as `DenseRows`."""

    def __init__(self, components: list[Component]) -> None:
        self.components = components
        *columns, self.width = accumulate((component.size for component in components), initial=0)
        self.transforms = [(first, np.eye(one.size)) for first, one in zip(columns, components, strict=True)]
        self.bytes_per_row = 8 * self.width

    def rows(self, frame: Frame) -> DenseRows:
        columns = np.empty((self.width, len(frame)))
        if self.components:
            np.concatenate([component.rows(frame).T for component in self.components], out=columns)
        return DenseRows(columns)


class RotatedLayout(Layout):
    """Another layout's columns times a matrix, as `DenseRows`."""

    def __init__(self, source: Layout, axes: Array) -> None:
        self.source, self.axes, self.width = source, axes, axes.shape[1]
        self.transforms = [(0, np.eye(self.width))]
        self.bytes_per_row = 8 * self.width + source.bytes_per_row

    def rows(self, frame: Frame) -> DenseRows:
        return DenseRows(self.source.rows(frame).product(self.axes).T)


@dataclass(frozen=True, eq=False)
class Plan:
    """All that it takes to expand a frame into a block."""

    layouts: Sequence[Layout]
    factors: Sequence[LevelLayout]

    @cached_property
    def spans(self) -> list[slice]:
        """The stored columns of each predictor's layout."""
        return list(starmap(slice, pairwise(accumulate((one.width for one in self.layouts), initial=0))))

    @cached_property
    def structure(self) -> Structure:
        return Structure.stacked(self.spans[-1].stop, (one.shape for one in self.factors))

    def reparameterization(self, placements: Sequence[Placement], model: Structure) -> Reparameterization:
        """From the coefficients of the columns that the placements fill, to those of the stored ones."""
        pieces = []
        for predictor, (layout, span) in enumerate(zip(self.layouts, self.spans, strict=True)):
            own = (placement for placement in placements if placement.predictor == predictor)
            for placement, (first, transform) in zip(own, layout.transforms, strict=True):
                start = span.start + first
                pieces.append((slice(start, start + len(transform)), placement.columns, transform))
        if not model.factors:
            return Reparameterization.of(self.structure, model, pieces, None)
        stored, source = self.structure.sparse, np.concatenate([one.ravel() for one in model.factors])
        places, shape = (stored[source >= 0], source[source >= 0]), (self.structure.size, model.size)
        return Reparameterization.of(
            self.structure, model, pieces, Sparse((np.ones(len(places[0])), places), shape)
        )

    def block(self, frame: Frame) -> RowBlock:
        factors = [
            one.rows(frame, own) for one, own in zip(self.factors, self.structure.factors, strict=True)
        ]
        return RowBlock([layout.rows(frame) for layout in self.layouts], self.spans, factors, self.structure)


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows. Their block is kept if the data are small, and otherwise expanded for each pass."""

    frame: Frame
    plan: Plan
    kept: RowBlock | None

    def block(self) -> RowBlock:
        return self.kept or self.plan.block(self.frame)

    def times(self, coefficients: Array) -> Array:
        """The block's `times`, if possible without expanding it."""
        if self.kept or self.plan.factors:
            return self.block().times(coefficients)
        layouts = zip(self.plan.layouts, self.plan.spans, strict=True)
        return np.stack([layout.times(self.frame, coefficients[span]) for layout, span in layouts])


class ModelMatrix:
    """Blocks work in their own stored columns. Sums over them are mapped to the model's columns once.

    Attributes
    ----------
    parts : Partitions of Part
    stored : Reparameterization
        From the model's coefficients to those of the stored columns.
    """

    #: Beyond this many bytes, expanding a block again is faster than fetching it from memory.
    KEPT_BYTES = 48_000_000
    #: The most bytes in one block.
    BLOCK_BYTES = 32_000_000

    def __init__(
        self, frames: Partitions[Frame], size: int, plan: Plan, stored: Reparameterization, *, reused: bool
    ) -> None:
        """The `frames` have `size` rows. Blocks that are `reused` for many passes are worth keeping."""
        self.size, self.plan, self.stored, self._reused = size, plan, stored, reused
        in_levels = sum(12 * one.shape[1] + 12 for one in plan.factors)
        row_bytes = max(sum(layout.bytes_per_row for layout in plan.layouts) + in_levels, 1)
        if (rows := max(self.BLOCK_BYTES // row_bytes, 1)) < min(size, BLOCK_ROWS):
            frames = frames.split(lambda frame: frame.chunks(rows))
        keep = reused and size * row_bytes <= self.KEPT_BYTES
        self.parts = frames.map(lambda frame: Part(frame, plan, plan.block(frame) if keep else None))

    def measured(self, stored_gram: PlainGram) -> Measured:
        """A cross-product of the stored columns, as one of the model's."""
        magnitudes = self.stored.inner_magnitudes(np.abs(stored_gram.diagonal()))
        return Measured(self.stored.inner_gram(stored_gram), magnitudes)

    def rotated(self, measured: Measured) -> ModelMatrix:
        """The same matrix, stored as each predictor's principal axes in this cross-product of its columns."""
        axes, rotation = principal_axes(self.stored, self.plan.spans, *measured)
        plan = Plan(list(map(RotatedLayout, self.plan.layouts, axes)), self.plan.factors)
        return ModelMatrix(
            self.parts.map(lambda part: part.frame), self.size, plan, rotation, reused=self._reused
        )

    def gram(self, *, weighted: bool = False) -> PlainGram:
        """The cross-product, under the prior weights if asked, as if the predictors stood side by side."""

        def of_part(part: Part) -> PlainGram:
            count, prior = len(part.plan.layouts), part.frame.weights
            weights = prior if weighted and prior is not None else 1.0
            return part.block().gram(np.full((count, count, len(part.frame)), weights))

        measured = self.measured(self.parts.total(of_part))
        return self.rotated(measured).gram(weighted=weighted) if measured.cancels else measured.gram.plain
