"""Functions that make or change factors. Like the transforms, each learns constants and replays them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Contrast
from gamlab.data.partitions import Partitions
from gamlab.data.sample import Sample
from gamlab.data.values import Labels, Level, Tally, Values, listing, plain_levels
from gamlab.errors import DataError
from gamlab.formula.functions import NAMED_VALUES
from gamlab.formula.transforms import Constants, whole


def learn_factor(
    x: Partitions[Values], levels: Any = None, labels: Any = None, ordered: Any = None
) -> Constants:
    tally = Tally.over(x)
    found = tally.levels()
    if levels is not None:
        levels = _distinct("levels", levels)
        others = Labels(np.arange(0), tuple(level for level in found if tally.counts.get(level))).aligned(
            levels
        )
        if unlisted := others.levels[len(levels) :]:
            raise DataError(f"levels= lacks {listing(unlisted)}. List them, or drop their rows from the data")
    levels = found if levels is None else levels
    labels = levels if labels is None else _distinct("labels", labels, len(levels))
    ordered = tally.ordered if ordered is None else bool(ordered)
    return {"levels": levels, "labels": labels, "ordered": ordered, "contrast": tally.contrast}


def _distinct(option: str, given: Any, count: int | None = None) -> tuple[Level, ...]:
    levels = plain_levels(given if isinstance(given, tuple) else [given])
    if len(set(levels)) < len(levels) or count not in (None, len(levels)):
        raise ValueError(f"{option}= needs {count or 'only'} distinct values, but has {listing(levels)}")
    return levels


def learn_ordered(x: Partitions[Values], levels: Any = None, labels: Any = None) -> Constants:
    return learn_factor(x, levels, labels, ordered=True)


def learn_coded(x: Partitions[Values], contrast: Any = None, levels: Any = None) -> Constants:
    if isinstance(contrast, str):
        contrast = NAMED_VALUES.get(f"contr.{contrast.removeprefix('contr.')}", contrast)
    if isinstance(contrast, tuple):
        contrast = Contrast("Matrix", contrast)
    if not isinstance(contrast, Contrast | None):
        raise ValueError(f"the contrast is Treatment, Sum, Poly, Helmert, Diff or a matrix, not {contrast!r}")
    constants = learn_factor(x, levels)
    return constants | {"contrast": contrast or constants["contrast"]}


def learn_relevel(x: Partitions[Values], ref: Level) -> Constants:
    constants = learn_factor(x)
    levels = constants["levels"]
    if constants["ordered"]:
        raise ValueError("an ordered factor has no reference level. Use C(x, Treatment(reference))")
    if isinstance(ref, int) and 1 <= ref <= len(levels) and not isinstance(ref, bool):
        first = levels[ref - 1]
    else:
        first = next((level for level in levels if str(level) == str(ref)), None)
    if first is None:
        raise DataError(f"{ref!r} is not among its levels, {listing(levels)}")
    levels = (first, *(level for level in levels if level != first))
    return constants | {"levels": levels, "labels": levels}


def factor(
    x: Values, levels: tuple[Level, ...], labels: tuple[Level, ...], ordered: bool, contrast: Any
) -> Labels:
    coded = Labels.of(x).aligned(levels)
    return Labels(coded.codes, labels + coded.levels[len(levels) :], True, ordered, contrast)


def learn_as_numeric(x: Partitions[Values]) -> Constants:
    is_factor = any(x.gather(lambda values: isinstance(values, Labels) and not values.is_boolean))
    return {"levels": Tally.over(x).levels() if is_factor else None}


def as_numeric(x: Values, levels: tuple[Level, ...] | None) -> Array:
    """Numbers as they are, booleans as 0 and 1, and a factor's levels as 1, 2, ..., as in R."""
    if levels is None:
        return x.lookup(x.levels, np.nan, float) if isinstance(x, Labels) else x
    codes = known_codes(Labels.of(x), levels)
    return np.where(codes < 0, np.nan, codes + 1.0)


def known_codes(labels: Labels, levels: tuple[Level, ...]) -> Array:
    """The codes of labels that must all be among `levels`."""
    aligned = labels.aligned(levels)
    if unseen := unseen_levels(aligned, levels):
        raise DataError(f"training did not see {listing(unseen)}. The known levels are {listing(levels, 30)}")
    return aligned.codes


def unseen_levels(aligned: Labels, levels: tuple[Level, ...]) -> list[Level]:
    """The levels that occur in `aligned` beyond the `levels` to which it was aligned."""
    if len(aligned.levels) == len(levels):
        return []
    return [aligned.levels[code] for code in np.unique(aligned.codes[aligned.codes >= len(levels)])]


def learn_cut(
    x: Sample,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Constants:
    if isinstance(breaks, tuple):
        edges = np.sort(np.array(breaks, dtype=float))
    else:
        edges = np.linspace(x.minimum, x.maximum, whole("breaks", breaks, 2) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (x.maximum - x.minimum) / 1000
    if len(edges) < 2 or not np.all(np.diff(edges) > 0):
        raise DataError(f"it needs two or more distinct breaks, but has {listing(edges.tolist())}")
    if labels is None:
        labels = _interval_names(edges, whole("dig.lab", dig_lab, 1, 17), right, include_lowest)
    return {
        "edges": edges,
        "labels": None if labels is False else _distinct("labels", labels, len(edges) - 1),
        "right": bool(right),
        "closed": bool(include_lowest),
        "ordered": bool(ordered_result),
    }


def _interval_names(edges: Array, least_digits: int, right: bool, closed: bool) -> tuple[str, ...]:
    for digits in range(least_digits, 18):
        texts = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)


def cut(
    x: Array, edges: Array, labels: tuple[Level, ...] | None, right: bool, closed: bool, ordered: bool
) -> Values:
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if closed:
        codes[x == edges[0]], codes[x == edges[-1]] = 0, len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is None:
        return np.where(codes < 0, np.nan, codes + 1.0)
    return Labels(codes, labels, declared=True, ordered=ordered)
