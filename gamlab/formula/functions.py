"""The functions that treat each row alone, and those that build constants.

A formula can reach nothing but these tables, the transforms, and functions that its author supplies.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gamlab.data.frame import Contrast
from gamlab.data.source import days_since_epoch
from gamlab.data.values import Labels, as_numbers, either, listing, missing_rows
from gamlab.errors import DataError

MAX_SEQUENCE = 100_000

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _numbers(value: Any) -> Any:
    if isinstance(value, str | dict | Contrast) or value is None:
        raise TypeError(f"{value!r} is not a number")
    return np.asarray(as_numbers(value), dtype=float)


def _truth(result: Any, *operands: Any) -> Any:
    """Booleans that are missing wherever an operand is."""
    if np.ndim(result) != 1:
        return bool(result)
    return Labels.of_booleans(result, either(missing_rows(value) for value in operands if np.ndim(value)))


def _numeric(function: Callable[..., Any], *counts: int) -> Callable[..., Any]:
    """Wrap a NumPy function. Counting the arguments keeps a column from becoming its ``out``."""

    def apply(*values: Any) -> Any:
        if counts and len(values) not in counts:
            raise TypeError(f"it takes {' or '.join(map(str, counts))} argument(s), not {len(values)}")
        numbers = [_numbers(value) for value in values]
        if any(number.ndim == 2 for number in numbers):
            numbers = [number[:, None] if number.ndim == 1 else number for number in numbers]
        result = function(*numbers)
        return _truth(result, *numbers) if result.dtype == bool else result

    return apply


def _compare(symbol: str, left: Any, right: Any) -> Any:
    test = COMPARISONS[symbol]
    sides = [side for side in (left, right) if isinstance(side, Labels) and not side.is_boolean]
    if not sides:
        left, right = (_date(side) if isinstance(side, str) else side for side in (left, right))
        return _numeric(test)(left, right)
    labels = sides[0]
    if symbol not in ("==", "!=") and not labels.ordered:
        raise DataError(f"{symbol} needs numbers or an ordered factor, but it holds {listing(labels.levels)}")

    def ranks(side: Any) -> Any:
        coded = (side if isinstance(side, Labels) else Labels.of(np.atleast_1d(side))).aligned(labels.levels)
        if symbol not in ("==", "!=") and coded.codes.max(initial=-1) >= len(labels.levels):
            raise DataError(f"the levels that can be compared are {listing(labels.levels)}")
        numbers = np.where(coded.codes < 0, np.nan, coded.codes)
        return numbers if isinstance(side, Labels | np.ndarray) else numbers[0]

    return _numeric(test)(ranks(left), ranks(right))


def _date(text: str) -> float:
    try:
        return days_since_epoch([str(text)])[0]
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor a date such as '2020-12-31'") from None


def _is_in(x: Any, values: Any) -> Labels:
    labels, wanted = Labels.of(x), set(_combine(values))
    return Labels.of_booleans(
        labels.lookup([level in wanted for level in labels.levels], False), labels.codes < 0
    )


def _choose(test: Any, yes: Any, no: Any) -> Any:
    """Labels if either branch is text or a factor, and numbers otherwise."""
    if not (_is_label(yes) or _is_label(no)):
        return _numeric(lambda test, *sides: np.where(np.isnan(test), np.nan, np.where(test, *sides)))(
            test, yes, no
        )
    test = _numbers(test)
    sides = [
        side.lookup(side.levels, None, object) if isinstance(side, Labels) else np.array(side, dtype=object)
        for side in (yes, no)
    ]
    chosen = np.where(np.isnan(test), np.array(None), np.where(test, sides[0], sides[1]))
    return Labels.of(chosen) if chosen.ndim else chosen.item()


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or isinstance(value, Labels) and not value.is_boolean


def _log(x: Any, base: Any = None) -> Any:
    return np.log(_numbers(x)) if base is None else _numeric(lambda x, b: np.log(x) / np.log(b))(x, base)


def _round(x: Any, digits: int = 0, decimals: int = 0) -> Any:
    return np.round(_numbers(x), operator.index(digits) + operator.index(decimals))


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    return _numeric(np.clip)(x, -np.inf if lower is None else lower, np.inf if upper is None else upper)


def _combine(*items: Any, **named: Any) -> tuple[Any, ...]:
    groups = (item if isinstance(item, tuple) else (item,) for item in (*items, *named.values()))
    return tuple(value for group in groups for value in group if value is not None)


def _list(*items: Any, **named: Any) -> Any:
    if items and named:
        raise ValueError("name all of its items, or none")
    return named or items


def _checked_length(length: float) -> int:
    if not 0 <= length <= MAX_SEQUENCE:
        raise ValueError(f"a sequence may have 0 to {MAX_SEQUENCE:,} values, not {length:g}")
    return int(length)


def _sequence(
    start: float = 1, to: float | None = None, by: float | None = None, length_out: int | None = None
) -> Any:
    if length_out is not None:
        steps = np.arange(_checked_length(length_out))
        return start + steps * (by or 1) if to is None else np.linspace(start, to, len(steps))
    start, to = (1, start) if to is None else (start, to)
    by = (1 if to >= start else -1) if by is None else by
    return start + by * np.arange(_checked_length((to - start) / by + 1 + 1e-10))


def _range(start: float, stop: float | None = None, step: float = 1) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    _checked_length((stop - start) / step)
    return np.arange(start, stop, step)


def _repeat(x: Any, times: int) -> tuple[Any, ...]:
    _checked_length(len(_combine(x)) * times)
    return _combine(x) * int(times)


def _contrast(name: str, keyword: str = "") -> Callable[..., Contrast]:
    def build(*given: Any, **named: Any) -> Contrast:
        if len(given) + len(named) > bool(keyword) or set(named) - {keyword}:
            raise TypeError(f"its only argument is {keyword}" if keyword else "it takes no arguments")
        return Contrast(name, *given, *named.values())

    return build


_UFUNCS = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
    # Incomplete rows are gone before any function runs, so a test for them would mislead.
    if name not in ("isnan", "isnat", "isfinite", "fmax", "fmin") and not name.startswith("_")
}
_R_NAMES = {name: name for name in ("log2", "log10", "log1p", "expm1", "sqrt", "exp", "abs", "sign")}
_R_NAMES |= {name: name for name in ("floor", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
_R_NAMES |= {"ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"}
_R_NAMES |= {"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh"}
_OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power", "%%": "mod"}
_OPERATORS |= {"%/%": "floor_divide", "&": "logical_and", "|": "logical_or", "!": "logical_not"}

ROWWISE: dict[str, Callable[..., Any]] = {
    f"np.{name}": _numeric(function, function.nin) for name, function in _UFUNCS.items()
}
ROWWISE |= {name: ROWWISE[f"np.{numpy_name}"] for name, numpy_name in (_R_NAMES | _OPERATORS).items()}
ROWWISE |= {symbol: partial(_compare, symbol) for symbol in COMPARISONS}
ROWWISE |= {
    "I": lambda x: x,
    "%in%": _is_in,
    "log": _log,
    "round": _round,
    "clip": _clip,
    "ifelse": _choose,
    "pmin": _numeric(lambda *values: reduce(np.minimum, values)),
    "pmax": _numeric(lambda *values: reduce(np.maximum, values)),
    "plogis": _numeric(lambda x: 1 / (1 + np.exp(-x)), 1),
    "qlogis": _numeric(lambda p: np.log(p / (1 - p)), 1),
    "float": lambda x: _numbers(x),
    "cbind": lambda *values, **named: np.column_stack(
        np.broadcast_arrays(*map(_numbers, (*values, *named.values())))
    ),
}

CONTRASTS = {
    "Treatment": _contrast("Treatment", "reference"),
    "Sum": _contrast("Sum", "omit"),
    "Poly": _contrast("Poly", "scores"),
    "Helmert": _contrast("Helmert"),
    "Diff": _contrast("Diff"),
}

CONSTANT: dict[str, Callable[..., Any]] = CONTRASTS | {
    "c": _combine,
    "list": _list,
    "dict": lambda **named: named,
    "index": lambda items, key: items[key],
    ":": lambda start, to: _sequence(start, to),
    "seq": _sequence,
    "rep": _repeat,
    "range": _range,
    "np.linspace": lambda start, stop, num=50: np.linspace(start, stop, _checked_length(num)),
    "np.array": lambda items: items,
    "as.Date": _date,
}

SYNONYMS = {
    "np.where": "ifelse",
    "np.round": "round",
    "np.around": "round",
    "np.clip": "clip",
    "np.isin": "%in%",
    "np.arange": "range",
    "np.float64": "float",
    "as.factor": "factor",
    "as.ordered": "ordered",
    "as.double": "as.numeric",
    "np.mean": "mean",
    "np.median": "median",
    "np.min": "min",
    "np.max": "max",
    "np.sum": "sum",
    "np.quantile": "quantile",
    "len": "length",
    "%": "%%",
    "//": "%/%",
}

NAMED_VALUES: dict[str, Any] = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["NA", "NaN", "np.nan"], np.nan),
    **dict.fromkeys(["Inf", "np.inf"], np.inf),
    **dict.fromkeys(["pi", "np.pi"], np.pi),
    "np.e": np.e,
    **{name: Contrast(name) for name in CONTRASTS},
    **{f"contr.{name.lower()}": Contrast(name) for name in ("Treatment", "Sum", "Poly", "Helmert")},
}
