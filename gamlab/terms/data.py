"""The training rows, as a term measures them while it is built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import add
from gamlab.data.sample import Sample
from gamlab.data.times import TimeScale
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.component import Component, Grouping, Margin
from gamlab.terms.by_variables import copies, multiplies
from gamlab.terms.smooth_term import SmoothTerm

T = TypeVar("T", bound=SmoothTerm)


@dataclass(frozen=True, eq=False)
class TermData:
    """What terms are built from. Measurements are pooled over the `linked` ones.

    Attributes
    ----------
    variables, builder
        The variables, and their training rows.
    knots, select
        As given to `gamlab.gam`.
    dates : mapping of str to TimeScale
        The variables that are dates or timestamps.
    linked : tuple of SmoothTerm
        The term being built, and any others that take its basis because they have its ``id``.
    """

    variables: Mapping[str, Variable]
    builder: MatrixBuilder
    knots: Mapping[str, Sequence[float]]
    select: bool
    dates: Mapping[str, TimeScale]
    linked: tuple[SmoothTerm, ...] = ()
    _moved: dict[tuple[Margin, SmoothTerm], Margin] = field(default_factory=dict)
    _means: dict[tuple[Margin, ...], Array] = field(default_factory=dict)

    @cached_property
    def repeats(self) -> int:
        """The most copies that a factor ``by`` makes of the basis."""
        return max(len(copies(term, self.variables)) for term in self.linked)

    def names_in(self, term: SmoothTerm, names: tuple[str, ...]) -> tuple[str, ...]:
        """The covariates of a linked term that stand where these do in the first."""
        return tuple(term.covariates[self.linked[0].covariates.index(name)] for name in names)

    def moved(self, margins: tuple[Margin, ...], term: SmoothTerm) -> tuple[Margin, ...]:
        """The margins on a linked term's covariates. Each is made once, so that it is evaluated once."""
        if term is self.linked[0]:
            return margins
        moved = ((one, Margin(self.names_in(term, one.variables), one.basis)) for one in margins)
        return tuple(self._moved.setdefault((one, term), new) for one, new in moved)

    def pooled(self, margins: tuple[Margin, ...], transform: Array | None = None) -> list[Component]:
        """One copy of the basis for each linked term."""
        return [Component(self.moved(margins, term), transform) for term in self.linked]

    def multiplies(self, term: SmoothTerm) -> bool:
        """Whether a term's ``by`` leaves it no constant, so that it is not centred."""
        return multiplies(term, self.variables, self.builder)

    def on_rows(self, term: T) -> T:
        """A term that was built from these data, as it applies to the model's rows."""
        return term

    def require_numbers(self, names: tuple[str, ...]) -> None:
        for term in self.linked:
            for name in self.names_in(term, names):
                self.linked[0].require_number(self.variables[name])

    def split(self, names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The factors among these variables, and the numbers."""
        numbers = tuple(name for name in names if self.variables[name].levels is None)
        return tuple(name for name in names if name not in numbers), numbers

    def cells(self, factors: tuple[str, ...]) -> Grouping:
        return Grouping(factors, tuple(len(self.variables[name].levels or ()) for name in factors))

    def sample(self, names: tuple[str, ...]) -> Sample:
        samples = [self.builder.sample(self.names_in(term, names)) for term in self.linked]
        return reduce(lambda left, right: Sample(left.parts.join(right.parts).map(np.concatenate)), samples)

    def moments(self, margins: tuple[Margin, ...]) -> tuple[Array, Array]:
        """The means and mean squares of the margins' products."""
        means, squares = reduce(add, map(self.builder.moments, self.pooled(margins)))
        self._means[margins] = means / len(self.linked)
        return self._means[margins], squares / len(self.linked)

    def means(self, component: Component) -> Array:
        """The mean of each column in one copy of the basis."""
        if (margins := component.margins) not in self._means:
            means = reduce(add, map(self.builder.means, self.pooled(margins)))
            self._means[margins] = means / len(self.linked)
        return component.apply(self._means[margins])
