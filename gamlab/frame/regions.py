"""Giving the factor of a Markov random field a level for every region, also for those without rows."""

from __future__ import annotations

from dataclasses import replace

from gamlab.errors import OptionError
from gamlab.frame.variables import Variables
from gamlab.terms.parsing import ParsedModel
from gamlab.terms.smooth_term import SmoothTerm


def with_all_regions(parsed: ParsedModel, variables: Variables) -> tuple[ParsedModel, Variables]:
    """The model with its regions in the order of the levels. New levels come last, so the codes stay."""
    if not any(term.regions for term in parsed.spec.smooths):
        return parsed, variables
    described, columns = dict(variables.described), dict(variables.columns)

    def ordered(term: SmoothTerm) -> SmoothTerm:
        found = []
        for name, regions in term.regions.items():
            try:
                levels = regions.extended(described[name].levels or (), name)
                found.append(regions.in_order(levels))
            except OptionError as error:
                raise term.call.refuse(str(error), error.option) from None
            described[name] = replace(described[name], levels=levels)
            if (expression := variables.expressions[name]).kind == "column":
                columns[expression.value] = replace(columns[expression.value], levels=levels)
        return term.with_regions(found)

    parsed.spec.with_smooths(ordered)  # a later term may add levels, which the earlier ones must then have
    spec = parsed.spec.with_smooths(ordered)
    return replace(parsed, spec=spec), replace(variables, described=described, columns=columns)
