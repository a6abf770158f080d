"""Tensor products (Wood 2006): ``te`` and ``ti``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Any, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.base import PenalizedBasis
from gamlab.linalg import singular
from gamlab.matrix.component import Component, Grouping
from gamlab.terms.base import Role
from gamlab.terms.call import Call
from gamlab.terms.data import TermData
from gamlab.terms.margins import BasisRequest, basis_class, basis_role, request_basis, with_basis
from gamlab.terms.markov import REGION_ROLE, region_margin
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.random_effect import RANDOM_ROLE, random_columns
from gamlab.terms.regions import Regions
from gamlab.terms.smooth_term import TermPenalty

_SINGULAR = np.finfo(float).eps ** (2 / 3)
_FACTOR_ROLES = {"re": RANDOM_ROLE, "mrf": REGION_ROLE}
_DEFAULT_K = 5
# What mgcv puts in place of a basis of one covariate, in a margin of several.
_MULTIVARIATE = {"cr": "tp", "ps": "tp", "cp": "tp", "cs": "ts"}


class TensorProduct(PenalizedTerm, tag="tensor product"):
    """The products of the margins' functions, with one penalty along each margin."""

    functions, arguments = ("te",), (*PenalizedTerm.arguments, "d", "np")
    is_unpenalized = False  # fx= applies to each margin
    centres_margins = False
    takes_values = True  # the default of np=

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        # The options are not checked yet, and building refuses those that do not line up.
        count, names, sizes = len(self.covariates), self.call.entries("bs"), self.call.entries("d")
        if len(names) > 1 and all(size in range(count + 1) for size in sizes):
            names = tuple(name for name, size in zip(names, sizes, strict=False) for _ in range(int(size)))
        names = names if len(names) == count else names * count if len(names) == 1 else (None,) * count
        return tuple(_FACTOR_ROLES.get(str(name)) or basis_role(name) for name in names)

    @property
    def names_groups(self) -> bool:  # type: ignore[override]
        return bool(self.having(Role.REGION))

    @property
    def needs_centring(self) -> bool:
        return not self.centres_margins and super().needs_centring

    def check_points(self, points: Array) -> Array:
        """Its fit ignores the covariates' units, so its check must too."""
        return points / np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)

    def unconstrained(self, data: TermData) -> Self:
        margins = self._margins(data)
        component = product([margin.component for margin in margins])
        cells, widths = component.size // component.width, [margin.component.width for margin in margins]
        roots, null_dimension = [], cells
        for axis, fixed in enumerate(self.call.flags("fx", len(margins))):
            null_dimension *= widths[axis] if fixed else margins[axis].null_dimension
            if not fixed:
                root = margins[axis].penalties[0].root
                before, after = np.eye(cells * prod(widths[:axis])), np.eye(prod(widths[axis + 1 :]))
                roots.append(np.kron(before, np.kron(root / singular(root)[1][0], after)))
        notes = sum((margin.notes for margin in margins), ())
        return self.updated(component=component, notes=notes).with_penalties(roots, null_dimension, data)

    def _margins(self, data: TermData) -> list[Self]:
        """Each margin as a term with one penalty. A random effect's is that of one level's column."""
        covariates = self._covariates_by_margin()
        requests = self._requests(covariates, data)
        ks, centred = (
            self.call.per_margin("k", len(covariates)),
            self.call.flags("mc", len(covariates), self.centres_margins),
        )
        margins = {
            axis: self._factor_margin(own, ks[axis], centred[axis], data)
            for axis, own in enumerate(covariates)
            if axis not in requests
        }
        sizes = [max(request.k, request.basis.least_k(request.options)) for request in requests.values()]
        self.call.check_size(data.repeats * prod(sizes) * prod(margin.size for margin in margins.values()))
        margins |= {axis: self._spline_margin(one, centred[axis], data) for axis, one in requests.items()}
        return [margins[axis] for axis in range(len(covariates))]

    def _factor_margin(self, covariates: tuple[str, ...], k: Any, centred: bool, data: TermData) -> Self:
        if covariates[0] not in self.regions:
            return self.updated(
                component=random_columns(covariates, data), penalties=(TermPenalty(np.eye(1)),)
            )
        margin = region_margin(self, covariates[0], k, _DEFAULT_K, data)
        return margin.constrained(data.means(margin.component)) if centred else margin

    def _covariates_by_margin(self) -> list[tuple[str, ...]]:
        count = len(self.covariates)
        sizes = [self.call.whole_number("d", d, 1) for d in self.call.entries("d")]
        dimensions = [1] * count if sizes == [None] else [size or 0 for size in sizes]
        if sum(dimensions) != count or 0 in dimensions:
            raise self.call.refuse(f"the entries of d must add up to its {count} covariates.", "d")
        return [self.covariates[start:end] for start, end in pairwise(accumulate(dimensions, initial=0))]

    def _with_extras(self, xt: Any, covariates: tuple[str, ...], extras: dict[str, Any]) -> Any:
        margins = self._covariates_by_margin()
        each = xt * (len(margins) // len(xt)) if isinstance(xt, tuple) else (xt,) * len(margins)
        return tuple(
            one | extras if own == covariates else one for one, own in zip(each, margins, strict=True)
        )

    def _requests(self, covariates: list[tuple[str, ...]], data: TermData) -> dict[int, BasisRequest]:
        """What is asked of each margin of numbers. The entries of m for the factors only hold a place."""
        call, count, bases = self.call, len(covariates), {}
        for axis, name in enumerate(call.per_margin("bs", count, "cr")):
            if name == "mrf" and len(covariates[axis]) > 1:
                raise call.refuse('bs="mrf" takes one factor. Give it a margin of its own.', "d")
            if str(name) not in _FACTOR_ROLES:
                is_replaced = len(covariates[axis]) > 1 and isinstance(name, str) and name in _MULTIVARIATE
                bases[axis] = basis_class(call, _MULTIVARIATE[name] if is_replaced else name)
        ks = call.per_margin("k", count)
        ms = _shared_out(call, "m", count, [axis for axis, basis in bases.items() if basis.orders])
        xts = _shared_out(call, "xt", count, [axis for axis, basis in bases.items() if basis.extras])
        xts = tuple(None if isinstance(one, Regions) else one for one in xts)
        if any(xts[axis] is not None for axis in range(count) if axis not in bases):
            raise call.refuse("a random effect takes no xt. Remove it.", "xt")
        return {
            j: request_basis(
                call, own, bases[j], data, ks[j], ms[j], call.extras(xts[j]), _DEFAULT_K ** len(own)
            )
            for j, own in enumerate(covariates)
            if j in bases
        }

    def _spline_margin(self, request: BasisRequest, centred: bool, data: TermData) -> Self:
        """Learn a margin. Unless ``np=FALSE``, its coefficients become its values at evenly spaced points."""
        (as_values,), margin = (
            self.call.flags("np", default=self.takes_values),
            with_basis(self, request, data),
        )
        if len(margin.penalties) != 1:
            raise self.call.refuse("a margin must have exactly one penalty. Choose another basis.", "bs")
        basis = margin.component.margins[0].basis
        assert isinstance(basis, PenalizedBasis)
        if centred and not basis.is_centred:
            margin = margin.constrained(data.means(margin.component))
        if not as_values or len(request.covariates) > 1 or basis.cardinal:
            return margin
        sample = data.sample(request.covariates)
        values = margin.component.apply(basis.rows(np.linspace(sample.minimum, sample.maximum, margin.size)))
        # The two ends of a cyclic margin coincide, so its values there cannot serve as coefficients.
        return margin if 1 / np.linalg.cond(values) < _SINGULAR else margin.transformed(np.linalg.inv(values))


class TensorInteraction(TensorProduct, tag="tensor interaction"):
    """The product of centred margins, which leaves out their main effects."""

    functions, arguments, centres_margins = ("ti",), (*TensorProduct.arguments, "mc"), True


def product(factors: Sequence[Component]) -> Component:
    """All products of the factors' columns. Levels vary slowest."""
    transform = grouping = None
    if any(one.transform is not None for one in factors):
        transforms = (np.eye(one.width) if one.transform is None else one.transform for one in factors)
        transform = reduce(np.kron, transforms)
    if groupings := [one.grouping for one in factors if one.grouping]:
        variables = sum((one.variables for one in groupings), ())
        grouping = Grouping(variables, sum((one.levels for one in groupings), ()))
    return Component(sum((one.margins for one in factors), ()), transform, grouping)


def _shared_out(call: Call, name: str, count: int, readers: list[int]) -> tuple[Any, ...]:
    """An option's value for each margin. A single value goes to the margins that read it, if any do."""
    value = call.options.get(name)
    if isinstance(value, tuple):
        return call.per_margin(name, count)
    return tuple(value if axis in readers or not readers else None for axis in range(count))
