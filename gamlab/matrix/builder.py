"""The training rows, as terms measure them and as the model matrix is made from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions, Partitions
from gamlab.data.sample import Sample
from gamlab.linalg import DenseRows, Rows, Structure
from gamlab.matrix.component import Component, Margin
from gamlab.matrix.cubics import CubicTable
from gamlab.matrix.levels import LevelLayout, LevelPlacement
from gamlab.matrix.model_matrix import BLOCK_ROWS, DenseLayout, Layout, ModelMatrix, Placement, Plan
from gamlab.threads import CORES

if TYPE_CHECKING:
    from gamlab.matrix.piece_sums import PieceSums

#: From this many rows, blocks are sparse and compiled. Smaller fits never wait for Numba to load.
LARGE_ROWS = 5_000
#: Likewise from this many operations in a dense cross-product.
LARGE_WORK = 1e9
#: Fewer rows do not repay the waking of a thread.
THREAD_ROWS = 7_000
#: The most numbers in parametric columns that are stored rather than recomputed.
HELD_ENTRIES = 25_000_000
#: A surface costs less for each row where more rows lie close together.
_BATCH_ROWS = 4 * BLOCK_ROWS
#: The most numbers in a basis that is stored for the entries of matrices.
_FEW_ENTRIES = 500_000
#: Begins the key of an evaluated margin in a frame. No variable can have such a name.
_HELD = "\0margin "


@dataclass(frozen=True, eq=False)
class _Evaluated(Margin):
    """A margin whose rows are held in the frame."""

    columns: int = 0

    @property
    def size(self) -> int:
        return self.columns

    def rows(self, frame: Frame) -> Array:
        return frame.values[self.variables[0]]


class MatrixBuilder:
    """Passes over the training rows. Each margin is tabulated, or else evaluated, only once."""

    def __init__(self, frames: Partitions[Frame]) -> None:
        self.frames = frames
        self.size = size = frames.total(len)
        self.is_large = size >= LARGE_ROWS
        rows = min(_BATCH_ROWS, -(-size // min(max(size // THREAD_ROWS, 1), CORES)))
        self._use(frames.split(lambda frame: frame.chunks(rows)))
        self._samples: dict[tuple[str, ...], Sample] = {}
        self._tables: dict[Margin, CubicTable] = {}
        self._evaluated: dict[Margin, Margin] = {}
        self._pieces: dict[Margin, PieceSums] = {}

    def _use(self, batches: Partitions[Frame]) -> None:
        """Bases are evaluated in batches, and every other pass takes smaller chunks of those."""
        self._batches, self.chunks = batches, batches.split(lambda frame: frame.chunks(BLOCK_ROWS))

    def resampled(self, frame: Frame, size: int) -> MatrixBuilder:
        """A builder for rows taken from `chunks`, which stand for `size` rows. It reuses their bases."""
        builder = MatrixBuilder(LocalPartitions([frame]))
        builder.size, builder.is_large = size, self.is_large
        builder._tables, builder._evaluated = dict(self._tables), dict(self._evaluated)
        return builder

    def with_chunks(self, chunks: Partitions[Frame]) -> MatrixBuilder:
        """A builder for the same rows, as `chunks` that have since gained columns. It reuses their bases."""
        builder = copy(self)
        builder._use(chunks)
        builder._tables, builder._evaluated = dict(self._tables), dict(self._evaluated)
        return builder

    def sample(self, names: tuple[str, ...]) -> Sample:
        """The values of some variables."""
        if names not in self._samples:
            self._samples[names] = Sample(self.frames.map(Margin(names).covariates))
        return self._samples[names]

    def means(self, component: Component) -> Array:
        """The mean of each column."""
        if pieces := self._piece_sums(component):
            return pieces.sums(component.transform) / self.size
        expand, transform = self._alone(component)
        sums = self.chunks.total(lambda frame: expand(frame).transposed_times(np.ones(len(frame))))
        return sums @ transform / self.size

    def moments(self, component: Component) -> tuple[Array, Array]:
        """The mean and the mean square of each column."""
        if pieces := self._piece_sums(component):
            return self.means(component), pieces.square_sums(component.transform) / self.size
        expand, transform = self._alone(component)

        def of_frame(frame: Frame) -> tuple[Array, Array]:
            rows = expand(frame)
            return rows.transposed_times(np.ones(len(frame))), rows.square_sums(transform)

        sums, squares = self.chunks.total(of_frame)
        return sums @ transform / self.size, squares / self.size

    def mean_magnitude(self, component: Component) -> float:
        """The mean absolute entry."""
        expand, transform = self._alone(component)
        total = self.chunks.total(lambda frame: expand(frame).absolute_sums(transform).sum())
        return float(total) / (self.size * component.size)

    def row_norm(self, component: Component) -> float:
        """The largest absolute row sum."""
        if component.grouping and component.grouping.coding is None:
            component = replace(component, grouping=None)
        if pieces := self._piece_sums(component):
            return pieces.row_norm(component.transform)
        factors = [component]
        if len(component.margins) > 1 and component.transform is None and component.grouping is None:
            # The absolute sum of a Kronecker product is the product of its factors' absolute sums.
            factors = [Component((margin,)) for margin in component.margins]
        alone = [self._alone(factor) for factor in factors]

        def of_frame(frame: Frame) -> float:
            sums = (expand(frame).absolute_sums(transform) for expand, transform in alone)
            return float(reduce(np.multiply, sums).max())

        return self.chunks.reduce(of_frame, max)

    def _piece_sums(self, component: Component) -> PieceSums | None:
        """Those of a component that is one tabulated basis."""
        if not self.is_large or component.grouping or len(component.margins) != 1:
            return None
        if not (table := self._tables.get(margin := self._prepare_margin(component.factors[0]))):
            return None
        if margin not in self._pieces:
            from gamlab.matrix.piece_sums import PieceSums

            # These passes are so light that only whole batches repay a thread.
            frames = self._batches if self.size > _BATCH_ROWS else self.frames
            self._pieces[margin] = PieceSums.of(table, frames.map(margin.covariates))
        return self._pieces[margin]

    def _alone(self, component: Component) -> tuple[Callable[[Frame], Rows], Array]:
        """How to make one component's rows, and the map from all their stored columns to the component's."""
        prepared = self._prepare(component)
        if not prepared.grouping and [type(margin) for margin in prepared.margins] == [_Evaluated]:
            (held,), transform = prepared.margins, prepared.transform
            return lambda frame: DenseRows(held.rows(frame).T), np.eye(
                held.size
            ) if transform is None else transform
        if not self.is_large:
            return lambda frame: DenseRows(prepared.rows(frame).T), np.eye(component.size)
        layout = self._layout([component], sparse=True)
        transform = np.zeros((layout.width, component.size))
        transform[: len(layout.transforms[0][1])] = layout.transforms[0][1]
        return layout.rows, transform

    def gram(self, components: Sequence[Component]) -> Array:
        """The unweighted cross-product of the components' columns."""
        ends = np.cumsum([component.size for component in components]).tolist()
        placements = [
            Placement(one, slice(end - one.size, end)) for one, end in zip(components, ends, strict=True)
        ]
        return self.matrix(placements, Structure(ends[-1])).gram().block(slice(None))

    def matrix(
        self,
        placements: Sequence[Placement],
        structure: Structure,
        predictors: int = 1,
        factors: Sequence[Sequence[LevelPlacement]] = (),
        *,
        reused: bool = False,
    ) -> ModelMatrix:
        """The matrix whose dense columns the placements fill, and whose sparse ones the `factors` do.

        Blocks that are `reused` are stored if they fit.
        """
        placements = [one for one in placements if one.is_used]
        sparse = self.is_large or self.size * structure.width**2 > LARGE_WORK
        levels = [self._level_layout(one, reused) for one in factors]
        layouts = [
            self._layout([one.component for one in placements if one.predictor == predictor], sparse)
            for predictor in range(predictors)
        ]
        plan = Plan(layouts, levels)
        return ModelMatrix(
            self.chunks, self.size, plan, plan.reparameterization(placements, structure), reused=reused
        )

    def _level_layout(self, placements: Sequence[LevelPlacement], reused: bool) -> LevelLayout:
        first = placements[0]
        grouping = first.grouping if any(one.is_used for one in placements) else None
        components = (
            one.component if one.is_used else Component((), np.zeros((1, one.component.width)))
            for one in placements
        )
        held = tuple(map(self.held, components) if reused else components)
        return LevelLayout(grouping, held, first.grouping.cells, first.predictor)

    def held(self, component: Component) -> Component:
        """The same columns, evaluated once instead of in each pass, if they are not too many to store."""
        if not self.is_large or self.size * component.size > HELD_ENTRIES:
            return component
        return Component(
            tuple(map(self._evaluate, component.factors)), component.transform, component.grouping
        )

    @property
    def holds_bases(self) -> bool:
        """Whether some basis has been evaluated row by row, which a later builder would have to repeat."""
        return any(margin.is_costly for margin in self._evaluated)

    def forget_samples(self) -> None:
        """Free the sorted copies that terms learned from."""
        self._samples.clear()

    def _layout(self, components: list[Component], sparse: bool) -> Layout:
        prepared = [self._prepare(component) for component in components]
        if not sparse:
            return DenseLayout(prepared)
        from gamlab.matrix.run_layout import RunLayout

        return RunLayout(prepared, self._tables)

    def _prepare(self, component: Component) -> Component:
        margins = tuple(map(self._prepare_margin, component.factors))
        return Component(margins, component.transform, component.grouping)

    def _prepare_margin(self, margin: Margin) -> Margin:
        if not margin.is_costly or margin in self._tables:
            return margin
        if self.is_large and (table := margin.table):
            sample = self.sample(margin.variables)
            if table.breaks[0] <= sample.minimum and sample.maximum <= table.breaks[-1]:
                self._tables[margin] = table
                return margin
        return self._evaluate(margin)

    def _evaluate(self, margin: Margin) -> Margin:
        if margin not in self._evaluated:
            key = f"{_HELD}{len(self._evaluated)}"
            self._use(self._batches.map(lambda frame: frame.with_values(key, margin.rows(frame))).stored())
            self._evaluated[margin] = _Evaluated((key,), columns=margin.size)
        return self._evaluated[margin]


class EntryBuilder(MatrixBuilder):
    """Passes over the entries of matrices. They are many times the rows, so only a few store a basis."""

    def __init__(self, frames: Partitions[Frame], is_large: bool) -> None:
        super().__init__(frames)
        self.is_large = is_large
        if not is_large and self.size > _FEW_ENTRIES // 50:  # blocks are then dense
            self._use(frames.split(lambda frame: frame.chunks(LARGE_ROWS)))

    def _evaluate(self, margin: Margin) -> Margin:
        return super()._evaluate(margin) if self.size * margin.size <= _FEW_ENTRIES else margin


def variables_only(frame: Frame) -> Frame:
    """A builder's frame without the margins that it evaluated."""
    return replace(
        frame, values={name: one for name, one in frame.values.items() if not name.startswith(_HELD)}
    )
