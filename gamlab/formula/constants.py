"""The named values of a formula, and the functions that build constants such as ``c(1, 5)``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gamlab.data.frame import Contrast
from gamlab.data.source import days_since_epoch

MAX_SEQUENCE = 100_000


def combine(*items: Any, **named: Any) -> tuple[Any, ...]:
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
    start: float | None = None,
    to: float | None = None,
    by: float | None = None,
    length_out: int | None = None,
) -> Any:
    """R's ``seq``."""
    if length_out is not None:
        return _counted_sequence(start, to, by, _checked_length(length_out))
    if to is None:  # seq(5) counts up to 5, but seq(5, by=-1) starts there.
        start, to = (1, start) if by is None else (start, 1)
    first, last = (1 if end is None else end for end in (start, to))
    by = (1 if last >= first else -1) if by is None else by
    return first + by * np.arange(_checked_length((last - first) / by + 1 + 1e-10))


def _counted_sequence(start: float | None, to: float | None, by: float | None, length: int) -> Any:
    if start is not None and to is not None:
        if by is not None:
            raise ValueError("give at most three of from, to, by and length.out")
        return np.linspace(start, to, length)
    steps = np.arange(length) * (1 if by is None else by)
    return (1 if start is None else start) + steps if to is None else to - steps[::-1]


def _range(start: Any, stop: float | None = None, step: float = 1) -> Any:
    """R's range of a vector, or else Python's."""
    if isinstance(start, tuple) and stop is None:
        return min(start), max(start)
    start, stop = (0, start) if stop is None else (start, stop)
    _checked_length((stop - start) / step)
    return np.arange(start, stop, step)


def _repeat(x: Any, times: int = 1, *, each: int = 1) -> tuple[Any, ...]:
    if isinstance(times, tuple):
        raise ValueError("times is one number. Join several repeats with c()")
    _checked_length(len(combine(x)) * each * max(times, 1))
    return tuple(item for item in combine(x) for _ in range(int(each))) * int(times)


def _contrast(name: str, keyword: str = "") -> Callable[..., Contrast]:
    def build(*given: Any, **named: Any) -> Contrast:
        if len(given) + len(named) > bool(keyword) or set(named) - {keyword}:
            raise TypeError(f"its only argument is {keyword}" if keyword else "it takes no arguments")
        return Contrast(name, *given, *named.values())

    return build


def _by_base(n: Any = None, base: int = 1) -> Contrast:
    """R's treatment contrast. `learn_coded` replaces the position of its base with that level."""
    return Contrast("Base", base)


def _python_index(items: Any, key: Any) -> Any:
    if isinstance(key, tuple):
        raise ValueError("Python and R read this index differently, so take the items outside the formula")
    return items[key]


def _r_index(items: Any, key: Any) -> Any:
    """The items at positions that count from 1, or those left without the negative positions."""
    items, places = combine(items), combine(key)
    if not all(type(place) is int and 0 < abs(place) <= len(items) for place in places):
        raise ValueError(f"the positions in an R vector of {len(items)} values count from 1")
    if all(place < 0 for place in places):
        return [item for place, item in enumerate(items, 1) if -place not in places]
    if min(places) < 0:
        raise ValueError("positions are all positive, or all negative")
    return [items[place - 1] for place in places] if isinstance(key, tuple) else items[key - 1]


def _differences(x: Any) -> Any:
    return np.diff(x).squeeze()


def as_days(text: str) -> float:
    try:
        return days_since_epoch([str(text)])[0]
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor a date such as '2020-12-31'") from None


_CONTRASTS = {
    "Treatment": _contrast("Treatment", "reference"),
    "Sum": _contrast("Sum", "omit"),
    "Poly": _contrast("Poly", "scores"),
    "Helmert": _contrast("Helmert"),
    "Diff": _contrast("Diff"),
}
#: R's first argument, the number of levels, is known from the factor.
_R_CONTRASTS: dict[str, Any] = {
    "contr.treatment": _by_base,
    "contr.SAS": lambda n=None: _by_base(base=-1),
    "contr.sum": lambda n=None: Contrast("Sum"),
    "contr.helmert": lambda n=None: Contrast("Helmert"),
    "contr.poly": lambda n=None, scores=None: Contrast("Poly", scores),
}

CONSTANT: dict[str, Callable[..., Any]] = {
    **_CONTRASTS,
    **_R_CONTRASTS,
    "c": combine,
    "list": _list,
    "dict": lambda **named: named,
    "[Python]": _python_index,
    "[R]": _r_index,
    ":": lambda start, to: _sequence(start, to),
    "seq": _sequence,
    "rep": _repeat,
    "rev": lambda x: combine(x)[::-1],
    "diff": _differences,
    "range": _range,
    "np.linspace": lambda start, stop, num=50: np.linspace(start, stop, _checked_length(num)),
    "np.array": lambda items: items,
    "as.Date": as_days,
}

NAMED_VALUES: dict[str, Any] = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["NA", "NaN", "np.nan"], np.nan),
    **dict.fromkeys(["Inf", "np.inf"], np.inf),
    **dict.fromkeys(["pi", "np.pi"], np.pi),
    "np.e": np.e,
    **{name: build() for name, build in (_CONTRASTS | _R_CONTRASTS).items()},
}
