"""`Partitions` on Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
import dask.dataframe as dd

from gamlab.arrays import Array
from gamlab.data.distributed.recipes import SOURCE, Job, Recipe, Report, Step, merge, pickled
from gamlab.data.distributed.relay import Relay
from gamlab.data.distributed.sorting import SortedBuckets
from gamlab.data.distributed.stores import Graph, Store, compute
from gamlab.data.partitions import LocalPartitions, Ordered, Partitions

T = TypeVar("T")
U = TypeVar("U")

#: How many summaries one task combines.
_FAN_IN = 16


class _Source:
    """A Dask frame, and where the warnings about its rows go."""

    _pickle: bytes

    def __init__(self, frame: dd.DataFrame) -> None:
        self.frame, self.relay = frame, Relay()

    def __getstate__(self) -> dict[str, Any]:
        return {"_pickle": cloudpickle.dumps(self.frame), "relay": Relay()}

    @cached_property
    def frame(self) -> dd.DataFrame:
        """Unpickled on first use, so that a model loads and predicts where its files are out of reach."""
        return cloudpickle.loads(self._pickle)

    @cached_property
    def optimized(self) -> dd.DataFrame:
        """The frame as Dask runs it, which may have fewer partitions."""
        return self.frame.optimize()

    @cached_property
    def keys(self) -> list[Any]:
        return self.optimized.__dask_keys__()


@dataclass(frozen=True, eq=False, repr=False)
class DaskPartitions(Partitions[T]):
    """The parts that a recipe makes of each partition of a Dask frame.

    `map`, `split` and `join` only extend the recipe. A pass is one task for each partition, which follows
    the recipe from the nearest steps that were `stored`.
    """

    source: _Source
    recipe: Recipe = field(default_factory=dict)
    name: str = SOURCE
    stores: Mapping[str, Store] = field(default_factory=dict)

    @staticmethod
    def of(frame: dd.DataFrame) -> DaskPartitions[Any]:
        """The partitions of a frame, each one part."""
        return DaskPartitions(_Source(frame))

    def outline(self) -> Any:
        return self.source.frame._meta

    def narrowed(self, keys: Sequence[Any]) -> DaskPartitions[T]:
        return self.of(self.source.frame[list(keys)])

    def map(self, function: Callable[[T], U]) -> DaskPartitions[U]:
        return self._then(Step("map", (self.name,), pickled(function)))

    def split(self, function: Callable[[T], Iterable[U]]) -> DaskPartitions[U]:
        return self._then(Step("split", (self.name,), pickled(function)))

    def join(self, other: Partitions[U]) -> DaskPartitions[tuple[T, U]]:
        assert isinstance(other, DaskPartitions) and other.source is self.source
        both = replace(self, recipe={**self.recipe, **other.recipe}, stores={**self.stores, **other.stores})
        return both._then(Step("join", (self.name, other.name)))

    def reduce(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        return self.map(function)._fold(combine)[0]

    def stored(self) -> DaskPartitions[T]:
        store = Store()
        self._fill(store)
        # Earlier stores are not carried on, so that they are freed once nothing else reads them.
        stored = replace(self, stores={self.name: store})
        stored.map(lambda _: None)._fold(lambda first, _: first)  # raises any error here, as in memory
        return stored

    def ordered(self: DaskPartitions[Array], *, distinct: bool) -> Ordered:
        return SortedBuckets(self, self.of, distinct=distinct)

    def concatenated(self) -> Any:
        relay = self.source.relay
        if not self.stores:
            # Mapping the frame itself tells Dask that the result lines up with it, whatever its index.
            job = Job.of(self.recipe, self.name, ())
            (meta,) = job.run(_as_report(self.outline())).opened(lambda _: None)
            relay.listen()
            return self.source.frame.map_partitions(
                _Lazy(job, relay, meta), meta=meta, enforce_metadata=False
            )
        meta, name = self._empty_part(), _unique("rows")
        graph, tasks = self._tasks()
        rows = {(name, index): (partial(_stacked, relay, meta), task) for index, task in enumerate(tasks)}
        return dd.from_graph(graph | rows, meta, self.source.optimized.divisions, list(rows), "gamlab")

    def _then(self, step: Step) -> DaskPartitions[Any]:
        name = uuid4().hex
        return replace(self, recipe={**self.recipe, name: step}, name=name)

    def _tasks(self, combine: bytes = b"") -> tuple[Graph, list[tuple[Any, ...]]]:
        """For each partition the task that reports its parts, and the graph that those depend on."""
        job, key = Job.of(self.recipe, self.name, self.stores, combine), _unique("job")
        graph, inputs = {key: job}, []
        for name in job.inputs:
            if store := self.stores.get(name):
                if not store.is_reachable:  # the scheduler has changed, or this is a copy
                    replace(self, name=name, stores={})._fill(store)
                inputs.append([store.task(index) for index in range(len(self.source.keys))])
            else:
                graph.update(self.source.optimized.__dask_graph__())
                inputs.append([(_as_report, partition) for partition in self.source.keys])
        return graph, [(Job.run, key, *own) for own in zip(*inputs, strict=True)]

    def _fill(self, store: Store) -> None:
        store.fill(*self._tasks(), _unique("store"))

    def _fold(self, combine: Callable[[T, T], T]) -> list[T]:
        """The parts combined into one, if there are any, in a tree that does not depend on timing."""
        function = pickled(combine)
        graph, tasks = self._tasks(function)
        name = _unique("pass")
        while True:
            keys = [(name, index) for index in range(len(tasks))]
            graph.update(zip(keys, tasks, strict=True))
            if len(keys) == 1:
                return compute(graph, keys)[0].opened(self.source.relay.issue)
            name, starts = _unique("merge"), range(0, len(keys), _FAN_IN)
            tasks = [(partial(merge, function), *keys[start : start + _FAN_IN]) for start in starts]

    def _empty_part(self) -> Any:
        """The first pandas part without its rows, from as few partitions as it takes."""
        graph, tasks = self.map(lambda part: part.iloc[:0].copy())._tasks()  # type: ignore[attr-defined]
        keys = [_unique("meta") for _ in tasks]
        reports = (compute(graph | {key: task}, [key])[0] for key, task in zip(keys, tasks, strict=True))
        return next(part for report in reports for part in report.opened(self.source.relay.issue))


@dataclass(frozen=True, eq=False)
class _Lazy:
    """A job as a function of a partition."""

    job: Job
    relay: Relay
    meta: Any
    __name__ = "gamlab"  # Dask names the tasks after it

    def __call__(self, table: Any) -> Any:
        return _stacked(self.relay, self.meta, self.job.run(_as_report(table)))

    def __dask_tokenize__(self) -> str:
        return self.job.target


def _unique(kind: str) -> str:
    return f"gamlab-{kind}-{uuid4().hex}"


def _as_report(table: Any) -> Report:
    return Report([table])


def _stacked(relay: Relay, meta: Any, report: Report) -> Any:
    parts = report.opened(relay.send)
    return LocalPartitions(parts or [meta]).concatenated()
