"""Random effects in lme4's notation: ``(1 | g)``, ``(0 + x | g)`` and ``(1 + x | g)``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.limits import MAX_LEVEL_COEFFICIENTS
from gamlab.linalg import dependent_columns, inverse_root
from gamlab.matrix.component import Component, Margin
from gamlab.terms.base import Role
from gamlab.terms.data import TermData
from gamlab.terms.parametric import ParametricTerm, joined_rows, parametric_terms
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.random_effect import RANDOM_ROLE
from gamlab.terms.smooth_term import TermPenalty
from gamlab.terms.spec import PredictorSpec

#: Their covariance has k (k + 1) / 2 parameters, which few data sets can inform beyond this k.
_MOST_CORRELATED = 10
_COLLINEAR = 1e-11


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectColumns(Margin, tag="effect columns"):
    """The columns of some parametric terms."""

    terms: tuple[ParametricTerm, ...]

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    def rows(self, frame: Frame) -> Array:
        return joined_rows(self.terms, frame)


class MixedTerm(PenalizedTerm, tag="mixed term"):
    """Effects with any covariance in each level of the last covariate.

    One effect alone is the same as ``s(g, bs="re")``. Several are held in columns that are orthonormal over
    the rows, so that the search does not depend on the units or the origin of a slope's variable.
    """

    functions, arguments = ("|",), ("intercept", "terms")
    takes_matrices = names_groups = True

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return (*[Role.NONE] * (len(self.covariates) - 1), RANDOM_ROLE)

    @property
    def is_iid(self) -> bool:
        return self.component.width == 1

    @property
    def angles(self) -> int:
        return self.component.width * (self.component.width - 1) // 2

    @property
    def effect_names(self) -> list[str]:
        own = (one for one in self.component.margins if isinstance(one, EffectColumns))
        return [name for margin in own for term in margin.terms for name in term.column_names] or [
            "Intercept"
        ]

    def unconstrained(self, data: TermData) -> Self:
        *slopes, group = self.covariates
        if data.variables[group].levels is None:
            raise self.call.refuse(f"{group} has several columns, so it cannot name the groups.")
        grouping, margins = data.cells((group,)), tuple[Margin, ...]()
        if slopes:
            effects = PredictorSpec(self.call.options["intercept"], self.call.options["terms"], (), ())
            terms = parametric_terms(effects, data.variables, data.builder.size)
            margins = (EffectColumns(tuple(slopes), terms=tuple(terms)),)
        component = Component(margins, None, grouping)
        self.call.check_size(component.size, MAX_LEVEL_COEFFICIENTS)
        if (width := component.width) == 1:
            return self.updated(component=component).with_penalties([np.ones(component.size)], 0, data)
        if width > _MOST_CORRELATED:
            raise self.call.refuse(
                f"it correlates {width} effects, and the limit is {_MOST_CORRELATED}. For a factor f with "
                f"many levels, write (1 | {group}/f)."
            )
        gram = data.builder.gram([Component(margins)]) / data.builder.size
        if dependent_columns(gram, _COLLINEAR).any():
            raise self.call.refuse("some of its effects are constant or repeat the others. Remove them.")
        penalties = tuple(TermPenalty(np.tile(place, grouping.cells)) for place in np.eye(width))
        return self.updated(component=component.times(inverse_root(gram)[0]), penalties=penalties)

    def numbered(self, label: str, predictor: int) -> str:
        return f"{label}.{predictor}" if predictor else label

    @property
    def r_objection(self) -> str | None:
        if self.angles:
            return "mgcv has no correlated random effects. Use gamm4 or lme4, or || for independent ones"
        return None

    @property
    def r_function(self) -> str:
        return "s"

    @property
    def r_options(self) -> dict[str, Any]:
        return {"bs": "re"}
