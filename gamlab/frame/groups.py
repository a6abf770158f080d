"""Telling which numbers in a random effect or factor smooth are codes for groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.data.partitions import Partitions
from gamlab.data.rows import DataRows
from gamlab.data.values import Labels, as_numbers
from gamlab.formula.expression import Expression
from gamlab.terms.base import Role
from gamlab.terms.parsing import ParsedModel
from gamlab.terms.smooth_term import SmoothTerm


def with_groups(
    parsed: ParsedModel, learned: Mapping[str, Expression], evaluated: Partitions[DataRows]
) -> ParsedModel:
    """The model with a factor in place of each number that stands for groups. Terms keep their labels."""
    if not any(map(_grouped, parsed.spec.smooths)):
        return replace(parsed, group_notes=())
    evidence, smooths = _Evidence(parsed, learned, evaluated), parsed.spec.smooths
    expressions, origins = dict(parsed.expressions), dict(parsed.origins)
    names = {name: evidence.factor_name(name) for smooth in smooths for name in evidence.groups_of(smooth)}
    for name, factor in names.items():
        expressions[factor] = Expression("call", "factor", (parsed.expressions[name],), text=factor)
        origins.setdefault(factor, origins[name])

    def regrouped(smooth: SmoothTerm) -> SmoothTerm:
        groups = evidence.groups_of(smooth)
        return replace(smooth, covariates=tuple(names[v] if v in groups else v for v in smooth.covariates))

    notes = tuple(note for smooth in smooths for note in evidence.notes(smooth))
    return ParsedModel(parsed.spec.with_smooths(regrouped), expressions, origins, parsed.functions, notes)


def _grouped(smooth: SmoothTerm) -> list[str]:
    """The variables among which a term looks for its factors. Random margins count as one random effect."""
    return smooth.having(Role.GROUPING)


class _Evidence:
    """What the rows, and the model's other terms, say about each variable.

    Attributes
    ----------
    factors : set of str
        The variables that hold labels.
    dates, codes : set of str
        The variables of random terms that hold dates, and those that hold dates or whole numbers.
    other_uses : set of str
        The variables that are used outside random terms.
    """

    def __init__(
        self, parsed: ParsedModel, learned: Mapping[str, Expression], evaluated: Partitions[DataRows]
    ) -> None:
        spec, self.learned, self.smooths = parsed.spec, learned, parsed.spec.smooths
        names = {name for smooth in spec.smooths for name in _grouped(smooth)}
        self.factors, fractional = evaluated.reduce(
            partial(_factors_and_fractions, names), lambda a, b: (a[0] | b[0], a[1] | b[1])
        )
        self.dates = {name for name in names if (time := learned[name].time) and time.is_datetime}
        whole = {name for name in names - self.factors - fractional if not learned[name].time}
        self.codes = {name for name in whole if not parsed.expressions[name].calls("as.numeric")} | self.dates
        self.other_uses = {spec.response}
        for predictor in spec.right_sides:
            self.other_uses.update(*predictor.terms, predictor.offsets)
        for smooth in spec.smooths:
            self.other_uses.update(set(smooth.covariates) - set(_grouped(smooth)), filter(None, [smooth.by]))
        self._numbers = {one for name in self.other_uses - self.factors for one in learned[name].sources}
        alone = (own[0] for smooth in spec.smooths if len(own := _grouped(smooth)) == 1)
        self._groups = {learned[name].sources for name in alone if name in self.factors | self.codes}

    def is_group(self, name: str) -> bool:
        """Whether a random effect of its own takes the variable as groups."""
        return self.learned[name].sources in self._groups

    def is_number(self, name: str) -> bool:
        """Whether a term that is not random takes the variable as a number."""
        return self._numbers.issuperset(self.learned[name].sources)

    def groups_of(self, smooth: SmoothTerm) -> list[str]:
        """The numbers that are groups in this term."""
        names = _grouped(smooth)
        if smooth.names_groups:
            return [name for name in names if name not in self.factors]
        codes = [name for name in names if name in self.codes]
        has_factor = not self.factors.isdisjoint(names)
        if len(names) == 1 or has_factor and not smooth.has_slopes:
            return [] if has_factor else codes
        codes = [name for name in codes if name not in self.dates or self.is_group(name)]
        groups = [name for name in codes if self.is_group(name) and not self.is_number(name)]
        unclear = [name for name in codes if self.is_group(name) == self.is_number(name)]
        if has_factor:  # As in mgcv, a number beside a factor is a slope, unless other terms say otherwise.
            unclear = [name for name in unclear if self.is_group(name)]
        elif len(codes) == 1 and not self.is_number(codes[0]):
            return codes
        elif not groups:
            unclear = codes
        if unclear:
            unclear.sort(key=self.is_number)
            raise smooth.call.refuse(
                f"it is unclear whether the whole numbers in {' and '.join(codes)} are "
                f"groups. Write factor({unclear[0]}) for a variable that is, and as.numeric({unclear[-1]}) "
                "for one that is not."
            )
        return groups

    def factor_name(self, name: str) -> str:
        """The name of a variable as groups. It keeps its own unless anything else reads its columns."""
        sources = set(self.learned[name].sources)
        is_slope = any(name in _grouped(one) and name not in self.groups_of(one) for one in self.smooths)
        has_sibling = any(sources & {*one.sources} for other, one in self.learned.items() if other != name)
        return f"factor({name})" if name in self.other_uses or is_slope or has_sibling else name

    def notes(self, smooth: SmoothTerm) -> Iterator[str]:
        """What the summary says of the choices that no other term confirms, or that differ from mgcv's."""
        for name in () if smooth.names_groups else _grouped(smooth):
            if name in self.groups_of(smooth):
                slope = f" For a slope, write as.numeric({name})." * smooth.has_slopes
                yield f"{smooth.label} takes the values of {name} as groups, like factor({name}).{slope}"
            elif name in self.codes - self.dates and smooth.has_slopes and not self.is_number(name):
                yield (
                    f"{smooth.label} has a slope in {name}. If its whole numbers are codes for groups, "
                    f"write factor({name})."
                )


def _factors_and_fractions(names: set[str], rows: DataRows) -> tuple[set[str], set[str]]:
    """The variables that hold labels, and those among `names` that are not one column of whole numbers."""
    if not len(rows):
        return set(), set()
    factors = {name for name, values in rows.values.items() if isinstance(values, Labels)}
    numbers = {name: as_numbers(rows.values[name]) for name in names - factors}
    return factors, {name for name, values in numbers.items() if values.ndim > 1 or np.modf(values)[0].any()}
