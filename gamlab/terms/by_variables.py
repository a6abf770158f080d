"""The ``by`` argument: a copy of a term for each level of a factor, or a term times a number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gamlab.data.frame import Variable
from gamlab.errors import DataError, warn
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.component import Component, Grouping
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.spec import PredictorSpec

_FEW_CODES = 6


def copies(term: SmoothTerm, variables: Mapping[str, Variable]) -> list[tuple[str, int | None]]:
    """The label and level code of each term that the call gives. An ordered factor skips its first level."""
    if term.by is None:
        return [(term.call.label, None)]
    by, label = variables[term.by], f"{term.call.label}:{term.by}"
    if by.levels is None:
        if not term.is_summed:
            term.require_number(by)
        return [(label, None)]
    if by.ordered and len(by.levels) < 2:
        raise DataError(f"{term.call.label}: the ordered factor {term.by} has one level only. Remove by=.")
    return [(label + _level_text(by.levels[code]), code) for code in range(by.ordered, len(by.levels))]


def side_by_side(levels: Sequence[SmoothTerm]) -> Component:
    """The columns of all the terms of one call, so that their basis is evaluated once."""
    first, component = levels[0], levels[0].component
    if first.by is None or first.by_level is None:
        return component
    count, inner, coding = first.by_level + len(levels), component.grouping or Grouping((), ()), None
    if first.by_level or inner.coding is not None:
        within = np.eye(inner.cells) if inner.coding is None else inner.coding
        coding = np.kron(np.eye(count)[:, first.by_level :], within)
    grouping = Grouping((first.by, *inner.variables), (count, *inner.levels), coding)
    return replace(component, grouping=grouping)


def multiplies(term: SmoothTerm, variables: Mapping[str, Variable], builder: MatrixBuilder) -> bool:
    """Whether ``by`` is a number that varies, so that the term holds no constant and is not centred.

    Warns of one that looks like a factor. An indicator of 0 and 1 is a common intended use.
    """
    if term.by is None or variables[term.by].levels is not None:
        return False
    sample, by = builder.sample((term.by,)), term.by
    is_indicator = (sample.minimum, sample.maximum) == (0, 1)
    if not is_indicator and sample.is_whole and 1 < len(sample.distinct) <= _FEW_CODES:
        warn(
            f"{term.label} is multiplied by {by}, which holds only {len(sample.distinct)} whole numbers. "
            f"If they are codes for groups, write factor({by}) + {term.label[:-1]}, by=factor({by}))."
        )
    return bool(sample.minimum < sample.maximum)


def warn_of_missing_main_effects(
    centred: Sequence[SmoothTerm], sides: Sequence[PredictorSpec], variables: Mapping[str, Variable]
) -> None:
    """Warn of each factor ``by`` whose levels have `centred` curves and no term for their means."""
    names = [name for side in sides for term in side.terms if _all_factors(term, variables) for name in term]
    names += [name for side in sides for smooth in side.smooths for name in smooth.covariates]
    covered = {source for name in names if variables[name].levels for source in variables[name].sources}
    for term in centred:
        if term.by and (by := variables[term.by]).levels is not None and covered.isdisjoint(by.sources):
            covered.update(by.sources)
            warn(
                f"{term.label} has a centred curve for each level of {term.by}, but no term lets the levels' "
                f"means differ. You probably meant {term.by} + {term.label[:-1]}, by={term.by})."
            )


def _all_factors(names: tuple[str, ...], variables: Mapping[str, Variable]) -> bool:
    return all(variables[name].levels is not None for name in names)


def _level_text(level: str | int | float | bool) -> str:
    """A level as R prints it."""
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)
