"""Functions that join the labels of several columns into one factor. Levels are spelled as R spells them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import cycle, islice, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from gamlab.data.values import Labels, Level, either, missing_rows
from gamlab.errors import DataError
from gamlab.formula.constants import combine

MAX_COMBINATIONS = 100_000


def interaction(*factors: Labels, sep: str = ".", drop: bool = False) -> Labels:
    """Every combination of levels, the first varying fastest. `standard_call` sees to `drop`."""
    return _combinations(factors[::-1], lambda texts: sep.join(texts[::-1]))


def cross(left: Any, right: Any) -> Labels:
    """R's ``a:b`` for two factors, in which the second varies fastest."""
    if not (isinstance(left, Labels) and isinstance(right, Labels)):
        raise ValueError("inside a call, a:b crosses two factors. For a product of numbers, write a * b")
    return _combinations((left, right), ":".join)


def _combinations(factors: tuple[Labels, ...], join: Callable[[tuple[str, ...]], str]) -> Labels:
    """The full product, the last factor varying fastest, so that all parts of the data agree on its order."""
    sizes = [len(factor.levels) for factor in factors]
    if prod(sizes) > MAX_COMBINATIONS:
        raise DataError(
            f"it has {prod(sizes):,} combinations of levels, and the limit is {MAX_COMBINATIONS:,}. "
            "Use paste(), which makes only those that occur"
        )
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor, size in zip(factors, sizes, strict=True):
        codes = codes * size + factor.codes
    if (missing := either(map(missing_rows, factors))) is not None:
        codes[missing] = -1
    names = [join(texts) for texts in product(*(map(_text, factor.levels) for factor in factors))]
    declared = all(factor.declared or factor.is_boolean for factor in factors)
    return Labels(codes, (), declared).renamed(names)


def paste(*items: Any, sep: str = " ") -> Any:
    """The text of columns and constants, joined in each row. Only combinations that occur are made."""
    if not isinstance(sep, str):
        raise TypeError("sep= is text")
    if count := max((len(item) for item in items if isinstance(item, tuple)), default=0):
        rows = zip(*(cycle(combine(item)) for item in items), strict=False)  # as in paste0("Q", 1:4)
        return tuple(paste(*row, sep=sep) for row in islice(rows, count))
    return reduce(partial(_paste_two, sep), map(as_character, items))


def _paste_two(sep: str, left: Labels | str, right: Labels | str) -> Labels | str:
    if isinstance(left, str):
        if isinstance(right, str):
            return left + sep + right
        return right.renamed([f"{left}{sep}{level}" for level in right.levels])
    if isinstance(right, str):
        return left.renamed([f"{level}{sep}{right}" for level in left.levels])
    size, complete = len(right.levels), (left.codes >= 0) & (right.codes >= 0)
    codes = np.full(len(left), -1)
    codes[complete], pairs = pd.factorize((left.codes * size + right.codes)[complete])
    names = [f"{left.levels[pair // size]}{sep}{right.levels[pair % size]}" for pair in pairs.tolist()]
    return Labels(codes, ()).renamed(names)


def paste0(*items: Any) -> Any:
    return paste(*items, sep="")


def as_character(x: Any) -> Labels | str:
    """Plain text, whose levels are sorted as text whatever order they had."""
    if isinstance(x, Level):
        return _text(x)
    if not isinstance(x, Labels | np.ndarray):
        raise TypeError(f"{x!r} is not one label")
    labels = Labels.of(x)
    return Labels(labels.codes, ()).renamed([_text(level) for level in labels.levels])


def _text(level: Level) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)
