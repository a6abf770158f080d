"""The model matrix: parts that expand into blocks, and the map from their columns to the model's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.block import Block
from gamlab.blocks.layout import Component
from gamlab.blocks.rows import DenseRows, Rows
from gamlab.blocks.tail import Tail
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.linalg import Bordered, Substitution


class Placement(NamedTuple):
    """A component, the model's columns that it fills, and the predictor that it adds to."""

    component: Component
    columns: slice | Array
    predictor: int = 0


class Layout(Protocol):
    """A way to store one predictor's components.

    `transforms` has for each the first stored column that it reads, and the map from those to its own.
    """

    width: int
    bytes_per_row: int
    transforms: list[tuple[int, Array]]

    def rows(self, frame: Frame) -> Rows: ...


class DenseLayout:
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


@dataclass(frozen=True, eq=False)
class Plan:
    """All that it takes to expand a frame into a block."""

    layouts: list[Layout]
    spans: list[slice]
    tail: Tail | None

    def block(self, frame: Frame) -> Block:
        tail = self.tail.rows(frame) if self.tail else None
        return Block([layout.rows(frame) for layout in self.layouts], self.spans, tail)


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows. Their block is kept if the data are small, and otherwise expanded for each pass."""

    frame: Frame
    plan: Plan
    kept: Block | None

    def block(self) -> Block:
        return self.kept or self.plan.block(self.frame)


class ModelMatrix:
    """Blocks work in their own stored columns. Sums over them are mapped to the model's columns once.

    Attributes
    ----------
    parts : Partitions of Part
    stored : Substitution
        From the model's coefficients to those of the stored columns.
    """

    #: Beyond this many bytes, expanding a block again is faster than fetching it from memory.
    KEPT_BYTES = 48_000_000

    def __init__(
        self,
        frames: Partitions[Frame],
        kept_rows: int | None,
        layouts: list[Layout],
        placements: Sequence[Placement],
        head: int,
        tail: Tail | None,
    ) -> None:
        """`kept_rows` counts the rows if their blocks are worth keeping, as they are for many passes."""
        stored, spans, start = np.zeros((sum(layout.width for layout in layouts), head)), [], 0
        for predictor, layout in enumerate(layouts):
            spans.append(slice(start, start + layout.width))
            own = (placement for placement in placements if placement.predictor == predictor)
            for placement, (first, transform) in zip(own, layout.transforms, strict=True):
                stored[start + first : start + first + len(transform), placement.columns] = transform
            start = spans[-1].stop
        self.stored = Substitution(stored)
        plan = Plan(layouts, spans, tail)
        keep = kept_rows and kept_rows * sum(layout.bytes_per_row for layout in layouts) <= self.KEPT_BYTES
        self.parts = frames.map(lambda frame: Part(frame, plan, plan.block(frame) if keep else None))

    def gram(self) -> Bordered:
        """The unweighted cross-product, as if the predictors' columns stood side by side."""

        def of_part(part: Part) -> Bordered:
            count = len(part.plan.layouts)
            return part.block().gram(np.ones((count, count, len(part.frame))))

        return self.stored.inner_gram(self.parts.total(of_part))
