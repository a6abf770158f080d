"""The steps that lead from one partition of a frame to its parts, and the tasks that follow them."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from gamlab.errors import GamlabError, Notice, diverted_warnings
from gamlab.threads import serial, single_blas

#: The name of the partition itself, which every recipe starts from.
SOURCE = "source"


class Step(NamedTuple):
    """An operation on the parts of earlier steps. Its function is pickled, and so cannot change later."""

    operation: Literal["map", "split", "join"]
    inputs: tuple[str, ...]
    function: bytes = b""

    def apply(self, *inputs: list[Any]) -> list[Any]:
        if self.operation == "join":
            return list(zip(*inputs, strict=True))
        results = map(pickle.loads(self.function), *inputs)
        return list(results) if self.operation == "map" else [piece for one in results for piece in one]


#: Steps by name, each after its inputs.
Recipe = Mapping[str, Step]


def pickled(function: Callable[..., Any]) -> bytes:
    """A function as it travels to a task."""
    try:
        return cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise GamlabError(
            f"A function in the formula cannot be sent to Dask's tasks ({error}). "
            "Add its result to the data as a column."
        ) from error


class Report(NamedTuple):
    """What a task made, or the error that stopped it, with its warnings.

    An error travels as a value so that the first partition's is the one raised, whichever task ends first.
    """

    parts: list[Any]
    notices: tuple[Notice, ...] = ()
    error: GamlabError | None = None

    def opened(self, notify: Callable[[Notice], None]) -> list[Any]:
        for notice in self.notices:
            notify(notice)
        if self.error:
            raise self.error
        return self.parts


@dataclass(frozen=True, eq=False)
class Job:
    """What one pass does with each partition.

    Attributes
    ----------
    steps : Recipe
    inputs : tuple of str
        The steps whose parts a task is handed: `SOURCE`, or stored ones.
    target : str
        The step whose parts are wanted.
    combine : bytes
        If not empty, the pickled function that folds those parts into one.
    """

    steps: Recipe
    inputs: tuple[str, ...]
    target: str
    combine: bytes = b""
    numpy_errors: Any = field(default_factory=np.geterr)

    @classmethod
    def of(cls, recipe: Recipe, target: str, stored: Collection[str], combine: bytes = b"") -> Job:
        """The job that reaches `target` from the nearest stored steps."""
        needed = {target}
        for name in reversed(list(recipe)):
            if name in needed and name not in stored:
                needed.update(recipe[name].inputs)
        steps = {name: step for name, step in recipe.items() if name in needed and name not in stored}
        return cls(steps, tuple(sorted(needed - set(steps))), target, combine)

    def run(self, *inputs: Report) -> Report:
        """Follow the steps for one partition, on this thread alone."""
        with diverted_warnings() as notices, serial(), single_blas, np.errstate(**self.numpy_errors):
            try:
                parts = {
                    name: one.opened(notices.append) for name, one in zip(self.inputs, inputs, strict=True)
                }
                for name, step in self.steps.items():
                    parts[name] = step.apply(*(parts[one] for one in step.inputs))
                return Report(_folded(parts[self.target], self.combine), tuple(notices))
            except GamlabError as error:
                return Report([], tuple(notices), error)


def merge(combine: bytes, *reports: Report) -> Report:
    """Fold the reports of consecutive partitions, in their order."""
    notices = tuple(dict.fromkeys(notice for report in reports for notice in report.notices))
    if error := next((report.error for report in reports if report.error), None):
        return Report([], notices, error)
    with single_blas:
        return Report(_folded([part for report in reports for part in report.parts], combine), notices)


def _folded(parts: list[Any], combine: bytes) -> list[Any]:
    return [reduce(pickle.loads(combine), parts)] if combine and parts else parts
