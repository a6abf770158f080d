"""Requiring arrays to have shapes that agree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gamlab.report.archive import require

_KINDS = {"": "f", "int": "iu", "bool": "b"}


def measure(owner: Any, known: Mapping[str, int] | None = None, /, **patterns: str) -> dict[str, int]:
    """Match the arrays in `owner`, a record or a dict, to patterns such as ``"n 4"`` and ``"int: n"``.

    A letter stands for the same length throughout. The lengths are returned, with the `known` ones.
    """
    sides = dict(known or {})
    for name, pattern in patterns.items():
        array = owner[name] if isinstance(owner, dict) else getattr(owner, name)
        kind, _, letters = pattern.rpartition(":")
        complaint = f"its array {name!r} does not fit the rest"
        require(isinstance(array, np.ndarray) and array.dtype.kind in _KINDS[kind], complaint)
        require(array.ndim == len(letters.split()), complaint)
        for letter, side in zip(letters.split(), array.shape, strict=True):
            require(side == (int(letter) if letter.isdigit() else sides.setdefault(letter, side)), complaint)
    return sides


def is_within(codes: Any, count: int) -> bool:
    """Whether the codes can index that many things."""
    return bool(((codes >= 0) & (codes < count)).all())


def is_rising(points: Any) -> bool:
    """Whether sorted points span a length that one can divide by."""
    return (
        points.ndim == 1
        and len(points) > 1
        and (np.diff(points) >= 0).all()
        and 1e-300 < np.ptp(points) < np.inf
    )
