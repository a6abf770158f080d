"""Learning one basis for a term: its only one, or a margin of a tensor product."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.bases.base import BasisOptions, PenalizedBasis
from gamlab.bases.registry import BASES, FACTOR_BASES
from gamlab.data.sample import Sample
from gamlab.data.times import TimeScale
from gamlab.errors import DataError, warn
from gamlab.limits import MAX_ORDER
from gamlab.linalg import semidefinite_root
from gamlab.matrix.component import Component, Margin
from gamlab.terms.base import Role
from gamlab.terms.calendars import calendar_period
from gamlab.terms.call import Call, entries, suggest
from gamlab.terms.data import TermData
from gamlab.terms.smooth_term import SmoothTerm, TermPenalty

T = TypeVar("T", bound=SmoothTerm)

"""The largest entry of ``m``."""

_OTHER_MGCV_BASES = ("scad",)
_UNEVEN_SCALES = 10


@dataclass(frozen=True, eq=False)
class BasisRequest:
    """One basis of some `covariates`. If `k` `is_default`, the data may lower it."""

    covariates: tuple[str, ...]
    basis: type[PenalizedBasis]
    k: int
    is_default: bool
    options: BasisOptions


def basis_role(name: Any) -> Role:
    """The role of a covariate of the basis with this unchecked name. A cyclic one wraps around."""
    basis = BASES.get(name) if isinstance(name, str) else None
    return Role.SMOOTHED if basis and (basis.cyclic or basis.has_domain) else Role.CURVE


def basis_class(call: Call, name: Any, option: str = "bs") -> type[PenalizedBasis]:
    """Look a basis up by name."""
    if isinstance(name, str) and name in BASES:
        return BASES[name]
    if name in FACTOR_BASES:
        raise call.refuse(
            f'"{name}" cannot be part of another basis. Use s(..., bs="{name}") or by=.', option
        )
    if name in _OTHER_MGCV_BASES:
        choices = ", ".join([*BASES, *FACTOR_BASES])
        raise call.refuse(f'mgcv\'s basis "{name}" is not supported. Choose from {choices}.', option)
    raise call.refuse(f"there is no basis {name!r}.{suggest(str(name), [*BASES, *FACTOR_BASES])}", option)


def request_basis(
    call: Call,
    covariates: tuple[str, ...],
    basis: type[PenalizedBasis],
    data: TermData,
    k: Any,
    m: Any,
    xt: dict[str, Any],
    default_k: int | None = None,
) -> BasisRequest:
    """Check what a call asks of one basis."""
    name = next(name for name, known in BASES.items() if known is basis)
    if len(covariates) > 1 and not basis.multivariate:
        raise call.refuse(f'bs="{name}" takes one covariate. Use te() or bs="tp" for several.', "bs")
    for key in xt:
        if key not in basis.extras:
            raise call.refuse(
                f'bs="{name}" does not support {key!r} in xt.{suggest(key, basis.extras)}', "xt"
            )
    given = _given_knots(call, covariates, data.knots)
    orders = _orders(call, name, basis, m) if basis.whole_orders else ()
    parameters = () if basis.whole_orders else _parameters(call, name, basis, m)
    options = BasisOptions(len(covariates), orders, given, xt, parameters, covariates)
    size = call.whole_number("k", k, 1)
    k = size or max(default_k or basis.default_k(options), basis.least_k(options))
    return BasisRequest(covariates, basis, k, size is None, options)


def _orders(call: Call, name: str, basis: type[PenalizedBasis], m: Any) -> tuple[int | None, ...]:
    orders = tuple(call.whole_number("m", order, 0) for order in entries(m))
    # A cubic spline has the order 2, so saying so changes nothing.
    if all(order is None for order in orders) or (basis.cardinal and not basis.orders and orders == (2,)):
        return ()
    if len(orders) > basis.orders:
        allowed = (
            f"at most {basis.orders} in m" if basis.orders else 'no m. Use bs="tp", "ps" or "bs" to set it'
        )
        raise call.refuse(f'bs="{name}" takes {allowed}.', "m")
    if any(order is not None and order > MAX_ORDER for order in orders):
        raise call.refuse(f"m can be at most {MAX_ORDER}.", "m")
    return orders


def _parameters(call: Call, name: str, basis: type[PenalizedBasis], m: Any) -> tuple[float, ...]:
    values = entries(m)
    if all(value is None or value != value for value in values):
        return ()
    if len(values) > basis.orders or not all(map(is_number, values)):
        count = "one finite number" if basis.orders == 1 else f"up to {basis.orders} finite numbers"
        raise call.refuse(f'bs="{name}" takes {count} in m.', "m")
    return values


def _given_knots(call: Call, names: Sequence[str], knots: Mapping[str, Sequence[float]]) -> Array | None:
    if not any(name in knots for name in names):
        return None
    try:
        columns = np.array([knots[name] for name in names], dtype=float).reshape(len(names), -1)
    except (KeyError, TypeError, ValueError):
        raise call.refuse(f"knots must give equally many numbers for {' and '.join(names)}.") from None
    if not np.isfinite(columns).all():
        raise call.refuse("its knots must be finite.")
    return columns[0] if len(names) == 1 else columns.T


def with_basis(term: T, request: BasisRequest, data: TermData) -> T:
    """The term with the columns and natural penalties of one basis, learned from the training values."""
    call, names, options = term.call, request.covariates, request.options
    data.require_numbers(names)
    least = request.basis.least_k(options)
    call.check_size(max(request.k, least) * data.repeats)
    sample = data.sample(names)
    k, notes = _dimension(call, request, sample, least)
    if request.basis.cyclic and options.knots is None:
        ends, note = _period(call, names[0], sample, data.dates.get(names[0]))
        options, notes = replace(options, knots=ends), (*notes, note)
    basis = request.basis.learn(sample, k, options)
    if len(names) > 1 and not basis.has_domain:
        _warn_of_uneven_scales(term, names, sample)
    margins = (Margin(names, basis),)
    transform, matrices = basis.calibrate(partial(data.moments, margins))
    rank = len(matrices[0]) - basis.null_dimension if len(matrices) == 1 else None
    return term.updated(
        component=Component(margins, transform),
        penalties=tuple(TermPenalty(semidefinite_root(matrix, rank)) for matrix in matrices),
        null_dimension=basis.null_dimension,
        notes=notes,
    )


def _dimension(call: Call, request: BasisRequest, sample: Sample, least: int) -> tuple[int, tuple[str, ...]]:
    """The k that the basis and the data allow, and a note if the data lowered it."""
    k, knots, distinct = request.k, request.options.knots, len(sample.distinct)
    names = " and ".join(request.covariates)
    found = f"{distinct} distinct value{'s' * (distinct != 1)} of {names}"
    simpler = f"use {names} as a linear term or as a factor"
    if distinct < (max(least, 3) if knots is None else 3):
        raise DataError(f"{call.label} has only {found}, too few for this smooth. Instead, {simpler}.")
    if k < least:
        warn(f"{call.label}: k={k} is too small for this basis, so k={least} is used.")
        return least, ()
    # Knots that the user placed need no distinct values to stand on.
    if k <= distinct or (knots is not None and (len(knots) > 2 or not request.is_default)):
        return k, ()
    if not request.is_default:
        raise DataError(
            f"{call.label} has k={k} but only {found}. Set k to at most {distinct}, or {simpler}."
        )
    lowered = max(distinct, least)
    return lowered, (f"{call.label} uses k={lowered} in place of {k}, because there are only {found}.",)


def _period(call: Call, name: str, sample: Sample, dates: TimeScale | None) -> tuple[Array | None, str]:
    """The ends of the period where the user gave none, or None for the range, and the note that says so."""
    remedy = f"Set another with knots={{{name!r}: [start, end]}}."
    if not dates and (calendar := calendar_period(name, sample)):
        unit, low, high = calendar
        note = (
            f"{call.label} takes {name} as {unit}, with a period of {high - low:g} from {low:g} to {high:g}."
        )
        return np.array([low, high]), f"{note} {remedy}"
    ends = np.array([sample.minimum, sample.maximum])
    first, last = dates.texts(ends) if dates else (f"{end:g}" for end in ends)
    return None, (
        f"{call.label} takes the range of {name}, {first} to {last}, as its period, "
        f"so these two values get the same effect. {remedy}"
    )


def _warn_of_uneven_scales(term: SmoothTerm, names: tuple[str, ...], sample: Sample) -> None:
    ranges = sample.maximum - sample.minimum
    wide, narrow = ranges.argmax(), ranges.argmin()
    if ranges[wide] > _UNEVEN_SCALES * ranges[narrow]:
        warn(
            f"{term.label} is equally smooth in every direction, but {names[wide]} spans "
            f"{ranges[wide]:.3g} and {names[narrow]} only {ranges[narrow]:.3g}. "
            f"Unless they share a unit, use te({', '.join(term.covariates)})."
        )
