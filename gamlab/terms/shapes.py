"""Terms with a shape: their spellings, and the linear conditions on their coefficients."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.bases.pieces import PiecewiseBasis
from gamlab.bases.shaped import SHAPES, Shape, ShapedSpline, control_points, levelled
from gamlab.limits import MAX_SHAPED
from gamlab.linalg import shortest_move
from gamlab.matrix.component import Component, Margin
from gamlab.terms.call import Call, entries

#: scam's bases. Those that end in By are for a numeric by=, which needs no basis of its own here.
_SCAM: dict[str, tuple[str, ...]] = {"mpi": ("m+",), "mpd": ("m-",), "cx": ("c+",), "cv": ("c-",)}
_SCAM |= {f"m{way}{bend}": (*_SCAM[f"mp{way}"], *_SCAM[bend]) for way in "id" for bend in ("cx", "cv")}
SCAM_BASES = _SCAM | {f"{name}By": codes for name, codes in _SCAM.items()}
SCAM_BASES |= {"po": ("+",), "ipo": ("+", "m+"), "dpo": ("+", "m-")}
_SCAM_SURFACE = re.compile("t[ei]([ds]m[id][12]?|(de|mi|s|cx|cv)c[xv])")

_CHOICES = ", ".join(f'"{code}" ({shape.name})' for code, shape in SHAPES.items())
#: With halves of pieces, the conditions rule out next to no spline that has the shape.
_PARTS = 2


class Conditions(NamedTuple):
    """A term has the `shape` in a `variable` if ``rows @ coefficients >= 0``.

    The `rows` have the shape (along, across, size). Each of those along the variable stands for one of the
    `stretches`, at each control point across any other margins.
    """

    shape: Shape
    variable: str
    rows: Array
    stretches: Array


def in_one_spelling(call: Call) -> Call:
    """The call with each shape checked, and written as ``bs="sc", xt=list(shape=...)``."""
    names = call.entries("bs")
    if len(names) == 1 and isinstance(names[0], str) and _SCAM_SURFACE.fullmatch(names[0]):
        raise call.refuse('give each margin its shape, as in te(x, z, bs=c("mpi", "cr")).', "bs")
    if not any(isinstance(name, str) and (name == "sc" or name in SCAM_BASES) for name in names):
        if any(isinstance(code, str) and code in SHAPES for code in call.entries("xt")):
            raise call.refuse('a shape in xt needs bs="sc".', "xt")
        return call
    options, is_tensor = dict(call.options), call.function != "s"
    given = {key: options.get(key) for key in ("bs", "xt", "m")}
    several = {key: one for key, one in given.items() if is_tensor and isinstance(one, tuple)}
    count, margins = max(map(len, several.values()), default=1), []
    for axis in range(count):
        name, xt, m = (
            call.per_margin(key, count)[axis] if key in several else one for key, one in given.items()
        )
        if not isinstance(name, str):
            raise call.refuse("bs takes the name of one basis for each margin.", "bs")
        if name != "sc" and "xt" not in several and "sc" in names:
            xt = None  # a single value is for the margins that read it
        margins.append(_margin(call, name, xt, m))
    if not any(xt for name, xt, _ in margins if name == "sc"):
        raise call.refuse(f'bs="sc" needs a shape, as in xt="m+". Choose from {_CHOICES}.', "bs")
    for key, values in zip(given, zip(*margins, strict=True), strict=True):
        if values != (given[key],) * count:
            options[key] = values if count > 1 else values[0]
    return replace(call, options=options)


def _margin(call: Call, name: str, xt: Any, m: Any) -> tuple[str, Any, Any]:
    if name in SCAM_BASES:
        if xt is not None:
            raise call.refuse(f'bs="{name}" names its shape itself. Remove xt, or use bs="sc".', "xt")
        order: Any = next(iter(entries(m)), None)  # as in a P-spline, the degree less one
        return "sc", {"shape": SCAM_BASES[name]}, (order + 1, min(order + 1, 2)) if is_number(order) else m
    if xt is None:
        return name, xt, m
    if name != "sc":
        if not isinstance(xt, dict):
            raise call.refuse(
                f'xt has an entry for each margin, and bs="{name}" takes no shape. '
                'Write xt=list(c("m+", "c-"), NULL) for two shapes in the first.',
                "xt",
            )
        return name, xt, m
    for code in (codes := entries(xt)):
        if not isinstance(code, str) or code not in SHAPES:
            raise call.refuse(f"there is no shape {code!r}. Choose from {_CHOICES}.", "xt")
    for one, other in (("m+", "m-"), ("c+", "c-")):
        if one in codes and other in codes:
            both = f"{SHAPES[one].name} and {SHAPES[other].name}"
            raise call.refuse(f'"{one}" and "{other}" contradict each other, being {both}. Keep one.', "xt")
    return name, {"shape": tuple(code for code in SHAPES if code in codes)} if codes else None, m


def asks_for_positive(call: Call) -> bool:
    """Whether a call that is `in_one_spelling` does."""
    xt = call.options["xt"]
    margins = xt if isinstance(xt, tuple) else (xt,)
    return any(isinstance(one, dict) and "+" in entries(one.get("shape")) for one in margins)


def in_r_spelling(xt: Any) -> Any:
    """The ``xt`` that `in_one_spelling` wrote, as mgcv reads it. A list has an entry for each margin."""
    if isinstance(xt, tuple):
        return tuple(one.get("shape", one) if isinstance(one, dict) else one for one in xt)
    return xt["shape"]


def _shapes_of(margin: Margin) -> list[Shape]:
    return margin.basis.shapes if isinstance(margin.basis, ShapedSpline) else []


def held_everywhere(call: Call, component: Component) -> Component:
    """The component with each margin levelled beyond its knots, if another has a shape.

    Continued as a line in z, a surface that rises in x would fall in x somewhere.
    """
    margins = list(component.margins)
    if component.grouping:
        raise call.refuse(
            "random curves and their differences cannot have a shape. Use by= for a curve with a shape at "
            "each level."
        )
    for axis, margin in enumerate(margins):
        if not any(_shapes_of(other) for other in component.margins if other is not margin):
            continue
        basis = margin.basis
        if not isinstance(basis, PiecewiseBasis) or len(margin.variables) > 1:
            raise call.refuse('beside a shape, a margin must be "cr", "cs", "cc", "ps", "cp" or "bs".', "bs")
        if basis.span and np.ptp([*basis.span, *basis.pieces.knots]) > np.ptp(basis.pieces.knots):
            raise call.refuse(f"beside a shape, the knots of {margin.variables[0]} must span its values.")
        if not basis.cyclic:
            margins[axis] = replace(margin, basis=replace(basis, pieces=levelled(basis.pieces)))
    call.check_size(prod(margin.size for margin in margins), MAX_SHAPED)
    return replace(component, margins=tuple(margins))


def conditions_of(component: Component) -> list[Conditions]:
    """The conditions for each shape of each margin. They hold at every value of the other margins."""
    found = []
    for axis, margin in enumerate(component.margins):
        for shape in _shapes_of(margin):
            assert isinstance(margin.basis, PiecewiseBasis)
            along, stretches = control_points(margin.basis.pieces, shape.derivative, _PARTS)
            factors = [shape.sign * along if one is margin else bounds_of(one) for one in component.margins]
            rows = component.apply(reduce(np.kron, factors)).reshape(*map(len, factors), -1)
            rows = np.moveaxis(rows, axis, 0).reshape(len(along), -1, component.width)
            rows /= np.linalg.norm(rows, axis=2, keepdims=True) + 1e-300
            found.append(Conditions(shape, margin.variables[0], rows, stretches))
    return found


def bounds_of(margin: Margin) -> Array:
    """Rows that bound a margin's values. A numeric by= has no basis, and leaves the shape to its curve."""
    return control_points(margin.basis.pieces)[0] if isinstance(margin.basis, PiecewiseBasis) else np.eye(1)


def stacked(conditions: Sequence[Conditions]) -> Array:
    return np.vstack([np.vstack(list(one.rows)) for one in conditions])


def check_attainable(call: Call, conditions: Sequence[Conditions]) -> None:
    """Refuse a term whose other constraints leave no function that has its shapes strictly."""
    try:
        shortest_move(rows := stacked(conditions), np.ones(len(rows)))
    except np.linalg.LinAlgError:
        names = " and ".join(dict.fromkeys(one.shape.name for one in conditions))
        if call.options.get("pc") is not None:
            raise call.refuse(f"it cannot be both {names} and zero at pc. Remove pc.", "pc") from None
        raise call.refuse(
            f"it cannot be {names} and also leave out the main effects. Use one te() for the whole surface."
        ) from None
