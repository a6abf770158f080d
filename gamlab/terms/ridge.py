"""Ridge regression on some columns: ``ridge(x1, x2, alpha=)``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gamlab.bases.linear import LinearBasis
from gamlab.matrix.component import Component, Margin
from gamlab.terms.base import Role
from gamlab.terms.data import TermData
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.smooth_term import TermPenalty


class Ridge(PenalizedTerm, tag="ridge"):
    """The raw columns under an unscaled identity penalty, so that sp is the usual alpha."""

    functions, arguments = ("ridge",), ("alpha", "by", "id")
    is_linear = takes_matrices = True
    r_objection = "neither mgcv nor gam has a ridge term"

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return (Role.NONE,) * len(self.covariates)

    def unconstrained(self, data: TermData) -> Self:
        if factors := data.split(self.covariates)[0]:
            raise self.call.refuse(
                f'{factors[0]} is a factor. Shrink its levels with s({factors[0]}, bs="re").'
            )
        size = sum(len(data.variables[name].suffixes or [""]) for name in self.covariates)
        self.call.check_size(size * data.repeats)
        component = Component((Margin(self.covariates, LinearBasis(size)),))
        return self.updated(component=component, penalties=(TermPenalty(np.ones(size)),))

    def fixed_parameters(self, count: int) -> Sequence[float | None]:
        if self.call.options.get("alpha") is None:
            return [None]
        if (alphas := self.call.numbers("alpha", 1, "one for each penalty"))[0] < 0:
            raise self.call.refuse("alpha cannot be negative. Leave it out to have it estimated.", "alpha")
        return alphas
