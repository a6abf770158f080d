"""Building the penalized terms of one predictor together."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from gamlab.errors import FormulaError
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.terms.by_variables import copies, warn_of_missing_main_effects
from gamlab.terms.call import suggest
from gamlab.terms.data import TermData
from gamlab.terms.matrix_covariates import build_summed
from gamlab.terms.penalized import PenalizedTerm
from gamlab.terms.shapes import check_attainable
from gamlab.terms.side_conditions import impose_side_conditions
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.spec import PredictorSpec


def build_smooths(
    predictor: PredictorSpec, data: TermData, beside: Sequence[PredictorSpec] = ()
) -> list[SmoothTerm]:
    """The terms in the formula's order, one for each level of a factor ``by``. Local ones come later."""
    terms = [term for term in predictor.smooths if isinstance(term, PenalizedTerm)]
    centred = [term for term in terms if term.by and term.is_ordinary and term.call.options.get("pc") is None]
    centred = [term for term in centred if not term.is_positive]
    warn_of_missing_main_effects(centred, beside or [predictor], data.variables)
    _check_total_size(terms)
    built: dict[PenalizedTerm, PenalizedTerm] = {}
    for linked in _sharing_a_basis(terms, data):
        built.update(zip(linked, _built(linked, data), strict=True))
    _check_links(list(built.values()))
    result: list[SmoothTerm] = []
    identified = impose_side_conditions([built[term] for term in terms], data.builder, predictor.intercept)
    for index, term in enumerate(identified):
        if term.has_shape:
            check_attainable(term.call, term.conditions)
        # Calls that differ only in their options, as in s(t) + s(t, bs="cc"), need distinct labels.
        earlier = sum((one.label, one.by) == (term.call.label, term.by) for one in terms[:index])
        mark = f"[{earlier + 1}]" if earlier else ""
        levels = copies(term, data.variables)
        result += [term.updated(label=label + mark, by_level=level) for label, level in levels]
    return result


def _built(linked: list[PenalizedTerm], data: TermData) -> list[PenalizedTerm]:
    """Terms that take one basis."""
    first, (shape, *others) = linked[0], [data.variables[term.covariates[0]].suffixes for term in linked]
    if not first.may_be_summed or not any([shape, *others]):
        return first.build(replace(data, linked=tuple(linked)))
    if any(other != shape for other in others):
        raise first.call.refuse("the terms that share its id must all have matrices of one shape.", "id")
    return build_summed(linked, data)


def _check_total_size(terms: Sequence[PenalizedTerm]) -> None:
    """Refuse terms that are too large together. One that is too large by itself has its own message."""
    sizes = [term.least_size for term in terms]
    if sum(sizes) > MAX_COEFFICIENTS >= max(sizes):
        raise FormulaError(
            f"The {len(terms):,} smooths ask for {sum(sizes):,} coefficients or more, and the limit is "
            f"{MAX_COEFFICIENTS:,}. Lower k, or drop terms."
        )


def _sharing_a_basis(terms: Sequence[PenalizedTerm], data: TermData) -> list[list[PenalizedTerm]]:
    """The terms, grouped by ``id`` and by the factors over which they repeat a basis."""
    groups: dict[Hashable, list[PenalizedTerm]] = {}
    for term in terms:
        call = term.call
        for name in call.options:
            if name not in term.arguments:
                raise call.refuse(
                    f"{call.function}() has no argument {name!r}.{suggest(name, term.arguments)}", name
                )
        factors = tuple((term.covariates.index(name), name) for name in data.split(term.covariates)[0])
        shares_basis = term.link_id is not None and term.is_curve
        members = groups.setdefault((term.link_id, factors) if shares_basis else term, [])
        members.append(term)
        first = members[0]
        if (call.function, len(term.covariates)) != (first.call.function, len(first.covariates)):
            raise call.refuse(f"it shares an id with {first.label}, so it must be of the same kind.", "id")
        for name, value in call.options.items():
            if name != "id" and first.call.options.get(name) != value:
                message = f"it shares an id with {first.label}, whose arguments it takes. Set {name} there."
                raise call.refuse(message, name)
    return list(groups.values())


def _check_links(terms: Sequence[PenalizedTerm]) -> None:
    """Refuse linked terms whose penalties cannot be paired."""
    firsts: dict[str | None, PenalizedTerm] = {}
    for term in terms:
        first = firsts.setdefault(term.link_id, term)
        if term.link_id is not None and len(first.penalties) != len(term.penalties):
            message = f"it shares an id with {first.call.label}, which has another number of penalties."
            raise term.call.refuse(message, "id")
