"""What the terms that a call gives, such as ``s(x)``, add to `Term`: a component and its penalties."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import copysign, sqrt
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from gamlab.arrays import Array
from gamlab.bases.domains import Domain
from gamlab.data.frame import Frame, Variable
from gamlab.errors import DataError
from gamlab.linalg import row_squares, singular
from gamlab.matrix.component import Component, Grouping
from gamlab.matrix.levels import LevelPlacement
from gamlab.saved import Saved, require
from gamlab.terms.base import Role, Term
from gamlab.terms.call import Call, entries
from gamlab.terms.regions import Regions
from gamlab.terms.shapes import Conditions, asks_for_positive, conditions_of
from gamlab.terms.tails import Tail, tails_of


@dataclass(frozen=True, eq=False)
class TermPenalty(Saved, tag="penalty"):
    """One quadratic penalty on a term's coefficients, in mgcv's scaling.

    Attributes
    ----------
    root : ndarray
        The penalty is ``|root @ coefficients|²``. Of shape (rows, k), or (k,) for a diagonal one. Uneven
        knots spread a penalty's eigenvalues over more digits than float64 has, and a root halves that.
    rescaling : float
        The factor by which the natural penalty was multiplied.
    sp : float or None
        The smoothing parameter, where the formula fixes it.
    """

    root: Array
    rescaling: float = 1.0
    sp: float | None = None

    @property
    def matrix(self) -> Array:
        """Of shape (k, k), or (k,) for a diagonal one."""
        return self.root**2 if self.root.ndim == 1 else self.root.T @ self.root

    @cached_property
    def diagonal(self) -> Array:
        return self.root**2 if self.root.ndim == 1 else row_squares(self.root.T)


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothTerm(Term):
    """A term that a call gives. Parsing chooses its class, and building returns copies with columns.

    Attributes
    ----------
    call : Call
    component : Component
        Its columns, times a numeric ``by``. The levels of a factor ``by`` share this object.
    penalties : tuple of TermPenalty
    null_dimension : int
        The number of directions that no penalty touches.
    notes : tuple of str
        What the summary should say about it, such as a reduced ``k`` or an assumed period.
    centring : ndarray or None
        If it is zero at a point ``pc``, the transform that its component would have if it were centred.
    functions, basis
        The names of the calls that this kind of term answers to, and the ``bs`` that they must give, if any.
    takes_matrices : bool
        Whether a covariate may have several columns.
    has_redundant_penalties : bool
        Whether each penalty holds only directions that the others hold too.
    names_groups : bool
        Whether its syntax says which covariates are groups, whatever they hold.
    tested_part : str
        What its test is of, if not of the whole term.
    r_package : str
        The package of R that fits it.
    """

    call: Call
    component: Component = Component(())
    penalties: tuple[TermPenalty, ...] = ()
    null_dimension: int = 0
    notes: tuple[str, ...] = ()
    centring: Array | None = None

    is_smooth = True
    functions: ClassVar[tuple[str, ...]] = ("s",)
    basis: ClassVar[str | None] = None
    takes_matrices: ClassVar[bool] = False
    has_redundant_penalties: ClassVar[bool] = False
    names_groups: ClassVar[bool] = False
    tested_part: ClassVar[str] = ""
    r_package: ClassVar[str] = "mgcv"

    def check_state(self) -> None:
        # R runs this name as code. Local terms answer to s() too.
        require(self.call.function in ("s", *self.functions), "a term calls an unknown function")
        require(all(one.root.shape[-1] == self.size for one in self.penalties), "a penalty is misshapen")
        shape = np.shape(self.component.transform)  # type: ignore[arg-type]
        require(self.centring is None or self.centring.shape == shape, "a constraint is misshapen")

    def unpenalized_directions(self) -> Array:
        """An orthonormal basis for the directions that no penalty touches."""
        matrices = (np.diag(one.root) if one.root.ndim == 1 else one.root for one in self.penalties)
        roots = (root / np.abs(root).max() for root in matrices)
        directions = singular(np.vstack([np.empty((0, self.size)), *roots]))[2]
        return directions[:, self.size - self.null_dimension :]

    @classmethod
    def matches(cls, call: Call) -> bool:
        return call.function in cls.functions and (cls.basis is None or call.entries("bs") == (cls.basis,))

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return (Role.CURVE,) * len(self.covariates)

    @property
    def may_be_summed(self) -> bool:
        """Whether matrices as its variables follow the summation convention."""
        return False

    @property
    def is_summed(self) -> bool:
        return self.component.is_summed

    @property
    def size(self) -> int:
        return self.component.size

    @property
    def names(self) -> list[str]:
        return [f"{self.label}.{j + 1}" for j in range(self.size)]

    @property
    def aliases(self) -> tuple[str, ...]:
        return f"{self.call.label}:{self.by}", self.call.label

    @property
    def domains(self) -> dict[tuple[str, ...], Domain]:
        return {
            one.variables: own for one in self.component.margins if (own := one.basis and one.basis.domain)
        }

    @property
    def has_curvature(self) -> bool:
        return all(one.basis.has_curvature for one in self.component.margins if one.basis)

    @property
    def call_key(self) -> Hashable:
        return self.component

    @property
    def identity(self) -> Hashable:
        return (
            self.call.function,
            self.variables,
            self.by_level,
            self.predictors,
            repr(sorted(self.call.options.items())),
        )

    @property
    def penalized_form(self) -> Self | None:
        """The term with the penalties behind its covariance, if they are known."""
        return self

    @property
    def link_id(self) -> str | None:
        """Its ``id``, as text. Terms with the same one share their smoothing parameters."""
        (name,) = self.call.per_margin("id")
        return None if name is None else f"{name:g}" if isinstance(name, float) else str(name)

    @property
    def penalty_names(self) -> tuple[str, ...]:
        """What follows its label in those of its first smoothing parameters, if not their numbers."""
        return ()

    @property
    def regions(self) -> dict[str, Regions]:
        found = (one for one in self.call.entries("xt") if isinstance(one, Regions))
        return dict(zip(self.having(Role.REGION), found, strict=False))

    def with_regions(self, regions: Iterable[Regions]) -> Self:
        """The term with these in place of its `regions`."""
        if not self.regions:
            return self
        given = iter(regions)
        xt = tuple(next(given) if isinstance(one, Regions) else one for one in self.call.entries("xt"))
        return self.updated(
            call=replace(self.call, options=self.call.options | {"xt": xt if xt[1:] else xt[0]})
        )

    @property
    def has_shape(self) -> bool:
        """Whether it must be increasing, convex or the like. The formula alone decides this."""
        return "sc" in self.call.entries("bs")

    @cached_property
    def conditions(self) -> list[Conditions]:
        """The linear inequalities that give it its shapes."""
        return conditions_of(self.component) if self.has_shape else []

    @cached_property
    def tails(self) -> list[Tail]:
        return tails_of(self.component, self.is_positive) if self.has_shape else []

    @property
    def is_positive(self) -> bool:
        """Whether its shape bounds its level, which it then keeps in place of an intercept."""
        return self.has_shape and asks_for_positive(self.call)

    @property
    def angles(self) -> int:
        """The count of further parameters, which correlate each level's coefficients."""
        return 0

    def by_levels(self, copies: Sequence[Term]) -> LevelPlacement | None:
        inner = self.component.grouping
        # Its penalties must be diagonal within each level, as any two are in some basis.
        if inner and (inner.coding is not None or any(one.root.ndim > 1 for one in self.penalties)):
            return None
        if not inner and (self.by_level is None or len(self.penalties) > 2):
            return None
        grouping, skipped = inner or Grouping((), ()), 0
        if self.by is not None and self.by_level is not None:
            skipped = self.by_level * grouping.cells
            grouping = Grouping(
                (self.by, *grouping.variables), (self.by_level + len(copies), *grouping.levels)
            )
        component = replace(self.component, grouping=None)
        return LevelPlacement(
            component, grouping, np.arange(grouping.cells) >= skipped, self.start, self.predictor
        )

    def numbered(self, label: str, predictor: int) -> str:
        return label.replace("(", f".{predictor}(", 1) if predictor else label

    def rows(self, frame: Frame) -> Any:
        component, codes = self.component, np.zeros(len(frame), dtype=np.intp)
        if (grouping := component.grouping) and grouping.coding is None:
            component, codes = replace(component, grouping=None), codes + grouping.codes(frame)
        elif self.by_level is None:
            return component.rows(frame)
        is_used = (codes >= 0) & (self.by_level is None or frame.values[self.variables[-1]] == self.by_level)
        values = component.rows(frame.take(is_used)).ravel() if is_used.any() else np.empty(0)
        columns = codes[is_used, None] * component.size + np.arange(component.size)
        ends = np.append(0, np.cumsum(is_used) * component.size)
        return csr_array((values, columns.ravel(), ends), (len(frame), self.size))

    def in_days(self, read: Callable[[str, Any], Any]) -> Self:
        """The term with any times in its point ``pc`` as days. `read` converts one covariate's value."""
        call, point = self.call, self.call.options.get("pc")
        values = tuple(map(point.get, self.covariates)) if isinstance(point, dict) else entries(point)
        if point is None or len(values) != len(self.covariates):
            return self
        try:
            days = tuple(map(read, self.covariates, values))
        except DataError as error:
            raise call.option_origins["pc"].error(f"{call.label} cannot use this point: {error}.") from None
        return self.updated(call=replace(call, options=call.options | {"pc": days if days[1:] else days[0]}))

    def own_test(self, scale: float) -> tuple[float, float | Array] | None:
        """A chi-squared statistic and its degrees of freedom or weights, if its coefficients give no test."""
        return None

    def check_points(self, points: Array) -> Array:
        """Values of its covariates, in the units in which the check of its basis finds neighbours."""
        return points

    @abstractmethod
    def advice(self, edf: float, has_pattern: bool) -> str:
        """What to do, given whether neighbouring residuals are alike."""

    @property
    def loosening(self) -> str:
        """How to let it bend more, if that is not left to a penalty."""
        return ""

    @property
    def r_objection(self) -> str | None:
        """Why R has no equivalent, if it has none."""
        return None

    @property
    def r_function(self) -> str:
        return self.call.function

    @property
    def r_options(self) -> dict[str, Any]:
        """The options with which R builds the same term."""
        return {name: value for name, value in self.call.options.items() if value is not None}

    def r_arguments(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Its `r_options`, where R has these names for its variables."""
        return self.r_options

    @property
    def r_caveats(self) -> list[str]:
        """Why R's fit of it is known to differ."""
        return []

    def require_number(self, variable: Variable) -> None:
        """Refuse a factor, or a variable with several columns, where one number is needed."""
        if variable.levels is not None:
            remedy = f'Use by={variable.name} for a curve at each level, or bs="re" for a random effect.'
            raise self.call.refuse(f"{variable.name} is a factor, but a smooth needs numbers. {remedy}")
        if variable.suffixes is not None:
            raise self.call.refuse(f"{variable.name} has several columns. Give each covariate on its own.")

    def transformed(self, matrix: Array, lost: int = 0) -> Self:
        """The term whose columns are these times `matrix`, which removes `lost` unpenalized directions."""
        return self.updated(
            component=self.component.times(matrix),
            penalties=tuple(TermPenalty(one.root @ matrix, one.rescaling, one.sp) for one in self.penalties),
            null_dimension=max(self.null_dimension - lost, 0),
            centring=None if self.centring is None else self.centring @ matrix,
        )

    def constrained(self, constraint: Array) -> Self:
        """Keep the coefficients orthogonal to `constraint`, spanned by its Householder reflector as in R."""
        vector = constraint.copy()
        vector[0] += copysign(sqrt(vector @ vector), vector[0])
        reflector = np.eye(len(vector)) - vector[:, None] * (vector * (2 / (vector @ vector)))
        return self.transformed(reflector[:, 1:], lost=1)
