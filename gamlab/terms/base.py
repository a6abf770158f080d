"""The interface that all terms share. Code outside this package reads only this and `SmoothTerm`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from gamlab.arrays import Array
from gamlab.bases.domains import Domain
from gamlab.data.frame import Frame
from gamlab.linalg import Field
from gamlab.matrix.levels import LevelPlacement
from gamlab.saved import Saved
from gamlab.terms.regions import Regions
from gamlab.terms.tails import Tail


class Role(Flag):
    """How a covariate enters a term. With no role, it only multiplies coefficients."""

    NONE = 0
    #: It enters through a basis or a smoother.
    SMOOTHED = auto()
    #: Beyond its training range, the term is extrapolated.
    BOUNDED = auto()
    #: If it is a factor, or holds codes for groups, each level has coefficients of its own.
    GROUPING = auto()
    #: Its levels are draws from a population, so a prediction may have new ones.
    RANDOM = auto()
    #: Its text is labels, even where that spells numbers.
    LABELS = auto()
    #: Its levels are the regions of a map, which gives an estimate also for those without rows.
    REGION = auto()
    CURVE = SMOOTHED | BOUNDED


@dataclass(frozen=True, eq=False)
class QuadraticForm(Saved, tag="quadratic form"):
    """A sum of `squares`, which under the null is φ times a sum of χ²₁ variables with these `weights`."""

    squares: float
    weights: Annotated[Array, "k"]


@dataclass(frozen=True, eq=False)
class Term(Saved, ABC):
    """Some columns of the model matrix, which are tested and shown together.

    Attributes
    ----------
    label : str
        mgcv's label, such as ``x:g`` or ``s(Time):Dietd1``.
    covariates : tuple of str
    by, by_level
        The name of its ``by`` variable and, if that is a factor, the code of the level that it covers.
    predictor, start : int
        The linear predictor that it adds to, and the position of its first coefficient.
    is_sparse : bool
        Whether its columns are held level by level.
    sharing, shared_side
        If predictors share it, all of them, of which `predictor` is the first; and the number of its formula.
    is_smooth : bool
        Whether it has a row in the table of smooth terms.
    is_linear : bool
        Whether its columns are its covariates themselves, or their products.
    has_matrix : bool
        Whether its values are Xβ. If not, X gives only their uncertainty.
    least_step : float
        The share of a covariate's range below which a finite difference would miss the term's trend.
    """

    label: str
    covariates: tuple[str, ...]
    by: str | None = None
    by_level: int | None = None
    predictor: int = 0
    start: int = 0
    is_sparse: bool = False
    sharing: tuple[int, ...] = ()
    shared_side: int = 0

    is_smooth: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    has_matrix: ClassVar[bool] = True
    least_step: ClassVar[float] = 0.0

    def updated(self, **changes: Any) -> Self:
        """A copy with some fields changed. `dataclasses.replace` is slow enough to show in small fits."""
        term, fields = object.__new__(type(self)), self.__dataclass_fields__
        vars(term).update({name: one for name, one in vars(self).items() if name in fields}, **changes)
        return term

    @property
    def predictors(self) -> tuple[int, ...]:
        """The linear predictors that it adds to."""
        return self.sharing or (self.predictor,)

    @property
    def side(self) -> int:
        """The place of its formula among `ModelSpec.right_sides`, which its label shows."""
        return self.shared_side or self.predictor

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that it reads."""
        return self.covariates if self.by is None else (*self.covariates, self.by)

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        """The role of each covariate. The formula alone decides them."""
        return (Role.NONE,) * len(self.covariates)

    def having(self, role: Role) -> list[str]:
        """The covariates with this role."""
        return [name for name, own in zip(self.covariates, self.roles, strict=True) if role in own]

    @property
    def is_random(self) -> bool:
        """Whether its levels are draws from a population."""
        return bool(self.having(Role.RANDOM))

    @property
    def spans_groups(self) -> bool:
        """Whether by design it spans whatever is constant in its groups, but for its penalty."""
        return self.is_random

    @property
    def regions(self) -> dict[str, Regions]:
        """The map of each covariate that holds regions."""
        return {}

    @property
    def sparse_penalty(self) -> Field | None:
        """Its penalty and constraint, if they join levels that are held sparse."""
        return None

    def held(self, copies: Sequence[Self], is_sparse: bool) -> list[Self]:
        """Its `copies` for a factor ``by``, or itself, with their columns level by level or not."""
        return [one.updated(is_sparse=is_sparse) for one in copies]

    @property
    def is_iid(self) -> bool:
        """Whether it is a simple random effect: independent N(0, σ²) coefficients, one for each level."""
        return False

    @property
    def effect_names(self) -> list[str]:
        """If it is random intercepts and slopes, the name of each in a level."""
        return []

    @property
    def is_curve(self) -> bool:
        """Whether it is a curve or a surface, or one for each level."""
        return bool(self.having(Role.SMOOTHED))

    @property
    def is_summed(self) -> bool:
        """Whether its variables are matrices, over whose columns it adds up a function."""
        return False

    def is_isotropic(self, names: Collection[str]) -> bool:
        """Whether it takes a unit of each of these variables for the same distance."""
        return False

    @property
    def domains(self) -> dict[tuple[str, ...], Domain]:
        """By pairs of its covariates, the domains outside which it has no value, such as a soap film's."""
        return {}

    @property
    def has_curvature(self) -> bool:
        """Whether its second derivatives mean anything."""
        return True

    @property
    def has_slopes(self) -> bool:
        """Whether a number among its grouping covariates would be a random slope."""
        return any(Role.GROUPING in role and Role.SMOOTHED not in role for role in self.roles)

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @cached_property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The name of each coefficient."""

    @property
    def aliases(self) -> tuple[str, ...]:
        """Labels that choose it together with the other levels of its ``by``."""
        return ()

    @property
    def call_key(self) -> Hashable:
        """What it shares with the other levels of its ``by``, and with no other term."""
        return self

    @property
    def identity(self) -> Hashable:
        """What it shares with the same term in another model of the same rows."""
        return frozenset(self.variables), self.predictors, self.size

    @cached_property
    def tails(self) -> list[Tail]:
        """What keeps it convex or concave where its `rows` level off."""
        return []

    @property
    def whole_test(self) -> QuadraticForm | None:
        """For a term that chose its own span, the test that it is zero."""
        return None

    def numbered(self, label: str, predictor: int) -> str:
        """A label as mgcv writes it in this predictor."""
        return f"{label}.{predictor}" if predictor else label

    @abstractmethod
    def by_levels(self, copies: Sequence[Term]) -> LevelPlacement | None:
        """Its columns and those of its `copies` for a factor ``by``, if each belongs to one level."""

    @abstractmethod
    def rows(self, frame: Frame) -> Any:
        """Its columns, of shape (n, size): an array, or a sparse matrix if each row meets few of them."""

    def values(self, frame: Frame, coefficients: Array, rows: Any = None) -> Array:
        """Its share of the predictor, given all the `coefficients`, and its `rows` if they are at hand."""
        return (self.rows(frame) if rows is None else rows) @ coefficients[self.columns]
