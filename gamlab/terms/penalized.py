"""What penalized terms share: the steps from an unconstrained basis to mgcv's parameterization."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from math import prod, sqrt
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.bases.base import PenalizedBasis
from gamlab.bases.cyclic import CyclicCubicSpline
from gamlab.bases.registry import BUILT_IN_BASES
from gamlab.bases.shaped import ShapedSpline
from gamlab.data.frame import Frame
from gamlab.errors import DataError, OptionError
from gamlab.matrix.component import Component, Margin
from gamlab.terms.base import Role
from gamlab.terms.data import TermData
from gamlab.terms.regions import Regions
from gamlab.terms.shapes import held_everywhere, in_r_spelling
from gamlab.terms.smooth_term import SmoothTerm, TermPenalty

#: The shares of its coefficients from which a term's edf may be held back by k, and are near their limit.
_HIGH_EDF, _NEAR_LIMIT = 0.6, 0.9


class PenalizedTerm(SmoothTerm):
    """A term with quadratic penalties. A kind of them supplies `unconstrained`, and `build` does the rest."""

    #: The options that its call may give.
    arguments: ClassVar[tuple[str, ...]] = ("k", "bs", "m", "by", "fx", "xt", "id", "sp", "pc")

    @abstractmethod
    def unconstrained(self, data: TermData) -> Self:
        """The term with its columns and rescaled penalties, before any constraint or ``by`` variable."""

    @property
    def is_ordinary(self) -> bool:
        """Whether it is a smooth of numbers and regions alone, which may be constrained."""
        regions = self.having(Role.REGION)
        return (self.is_curve or bool(regions)) and self.having(Role.GROUPING) == regions

    @property
    def may_be_summed(self) -> bool:
        return self.is_ordinary and not self.regions

    @property
    def needs_centring(self) -> bool:
        """Whether its unconstrained columns can add up to a constant, which it must give up."""
        bases = (one.basis for one in self.component.margins if isinstance(one.basis, PenalizedBasis))
        return self.is_ordinary and not (self.is_positive or any(basis.is_centred for basis in bases))

    def is_isotropic(self, names: Collection[str]) -> bool:
        return self.is_curve and any({*names} <= {*margin.variables} for margin in self.component.margins)

    @property
    def is_unpenalized(self) -> bool:
        return self.call.flags("fx")[0]

    @property
    def least_size(self) -> int:
        """The coefficients that its ``k`` asks for, less its constraints. No default is below 10 in all."""
        ks = self.call.entries("k")
        if len(ks) == 1 and "d" in self.arguments and "d" not in self.call.options:
            ks *= len(self.covariates)  # each has a margin of its own
        size = prod(int(k) - 1 for k in ks) if all(is_number(k) and k > 1 for k in ks) else 9
        return size if len(self.having(Role.SMOOTHED)) == len(self.covariates) else 0

    def fixed_parameters(self, count: int) -> Sequence[float | None]:
        """The smoothing parameter that the call fixes for each penalty. A negative ``sp`` leaves it free."""
        if self.call.options.get("sp") is None:
            return [None] * count
        return [sp if sp >= 0 else None for sp in self.call.numbers("sp", count, "one for each penalty")]

    def build(self, data: TermData) -> list[Self]:
        """This term and those linked to it, each constrained, and multiplied by any numeric ``by``."""
        try:
            shared = self.unconstrained(data)
        except OptionError as error:
            raise self.call.refuse(str(error), error.option) from None
        if any(isinstance(margin.basis, ShapedSpline) for margin in shared.component.margins):
            shared = shared.updated(component=held_everywhere(self.call, shared.component))
        if self.is_unpenalized:
            shared = shared.updated(penalties=(), null_dimension=shared.size)
        return [shared._built_for(term, data) for term in data.linked]

    def _built_for(self, own: SmoothTerm, data: TermData) -> Self:
        term, varies = self, data.multiplies(own)
        if self.call.options.get("pc") is not None:
            term = self.constrained(self._row_at_point())
            if self.needs_centring:
                term = term.updated(centring=self.constrained(data.means(self.component)).component.transform)
        elif self.needs_centring and not varies:
            term = self.constrained(data.means(self.component))
        margins = data.moved(term.component.margins, own)
        if own.by is not None and data.variables[own.by].levels is None:
            margins += (Margin((own.by,)),)
        component = Component(margins, term.component.transform, term.component.grouping)
        term = term.updated(component=component, by=own.by)
        if data.select and term.penalties and term.null_dimension:
            # A penalty on the null space lets the term vanish (Marra and Wood 2011).
            penalties = (*term.penalties, TermPenalty(term.unpenalized_directions().T))
            term = term.updated(penalties=penalties, null_dimension=0)
        term = data.on_rows(term)
        fixed = zip(term.penalties, self.fixed_parameters(len(term.penalties)), strict=True)
        return term.updated(
            call=own.call,
            covariates=own.covariates,
            penalties=tuple(TermPenalty(one.root, one.rescaling, sp) for one, sp in fixed),
            notes=term.notes if own is data.linked[0] else (),
        )

    def _row_at_point(self) -> Array:
        """The columns at the point ``pc``, where the smooth is to be zero."""
        if self.regions:
            raise self.call.refuse("pc takes numbers, and so cannot name a region. Remove it.", "pc")
        if not self.is_ordinary:
            raise self.call.refuse("this basis takes no constraint, so pc does not apply. Remove it.", "pc")
        values = self.call.numbers("pc", len(self.covariates), "one for each covariate")
        point = Frame(pd.RangeIndex(1), dict(zip(self.covariates, np.array(values)[:, None], strict=True)))
        return self.component.rows(point)[0]

    def with_penalties(self, roots: Sequence[Array], null_dimension: int, data: TermData) -> Self:
        """The term with penalties scaled as in mgcv, so that ``‖S‖₁ = ‖X‖∞²``."""
        component, penalties = self.component, []
        parts = data.pooled(component.margins, component.transform) if roots and component.margins else []
        norm = max(map(data.builder.row_norm, parts), default=1.0)
        if norm == 0:
            raise DataError(f"{self.label} is zero in every row. Remove it from the formula.")
        for root in roots:
            size = np.abs(TermPenalty(root).matrix).reshape(-1, root.shape[-1]).sum(axis=0).max()
            penalties.append(TermPenalty(sqrt(factor := float(norm**2 / size)) * root, factor))
        return self.updated(penalties=tuple(penalties), null_dimension=null_dimension)

    def advice(self, edf: float, has_pattern: bool) -> str:
        used = edf / self.size
        if has_pattern and self.has_shape:  # its edf are low wherever the shape binds
            return "Double k, or check the shape"
        if has_pattern:
            return "Double k and refit" if used > _HIGH_EDF else "Pattern remains, but k is not the limit"
        return "edf is near k: try doubling k" if used > _NEAR_LIMIT and self.penalties else ""

    @property
    def r_objection(self) -> str | None:
        if self.is_summed and self.by_level is not None:
            return "mgcv takes no factor by= with matrices"
        margins = (one for one in self.component.margins if isinstance(one.basis, PenalizedBasis))
        is_own = any(type(one.basis) not in BUILT_IN_BASES for one in margins)
        return "its basis is one of your own" if is_own else None

    @property
    def r_options(self) -> dict[str, Any]:
        options, bases = super().r_options, [margin.basis for margin in self.component.margins]
        if self.has_shape:
            xt = in_r_spelling(options["xt"])
            is_shared = self.call.function != "s" and isinstance(options["xt"], dict)
            options["xt"] = (xt,) * len(self.covariates) if is_shared else xt
        elif isinstance(options.get("xt"), str):
            options["xt"] = {"bs": options["xt"]}
        elif self.regions:
            xt = [one.for_r() if isinstance(one, Regions) else one for one in self.call.entries("xt")]
            options["xt"] = xt if xt[1:] else xt[0]
        # gamlab lowers a default k that the data cannot bear, where mgcv would stop.
        if "k" not in options and self.notes and self.is_curve:
            sizes = [basis.size + isinstance(basis, CyclicCubicSpline) for basis in bases if basis]
            for position, name in enumerate(self.call.entries("bs")):
                if name == "re":
                    sizes.insert(position, 5)  # a random margin ignores its k, which only holds its place
            options["k"] = sizes[0] if len(sizes) == 1 else sizes
        return options

    def r_arguments(self, names: Mapping[str, str]) -> dict[str, Any]:
        options = self.r_options
        for margin in self.component.margins:
            if margin.basis and (
                extras := margin.basis.r_extras(tuple(map(names.__getitem__, margin.variables)))
            ):
                options["xt"] = self._with_extras(options["xt"], margin.variables, extras)
        return options

    def _with_extras(self, xt: Any, covariates: tuple[str, ...], extras: dict[str, Any]) -> Any:
        """``xt`` with other entries for the basis of these covariates."""
        return xt | extras

    @property
    def r_caveats(self) -> list[str]:
        label, faults = self.call.label, (one.basis.r_caveat for one in self.component.margins if one.basis)
        return [f"In mgcv's {label}, {fault}, so expect a gap." for fault in faults if fault] + [
            f'In mgcv, rounding decides part of the penalty of {label} (bs="{name}"), so expect a gap.'
            for name in ("cs", "fs")
            if name in self.call.entries("bs")
        ]
