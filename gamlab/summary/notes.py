"""The notes under a summary. There is one only where something needs attention."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np

from gamlab.diagnostics.autocorrelation import AUTOCORRELATED, autocorrelated
from gamlab.diagnostics.dispersion import OVERDISPERSION, overdispersion
from gamlab.diagnostics.integer_codes import integer_code_notes
from gamlab.diagnostics.stiffness import STIFF_TERMS, stiff_terms
from gamlab.families.interfaces import CountFamily
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.search.control import CAUSES
from gamlab.fitting.separation import separated
from gamlab.inference.statistics import null_deviance
from gamlab.messages import listing
from gamlab.summary import random_effects
from gamlab.summary.dependence import autocorrelation_note, dependence_notes
from gamlab.summary.findings import SMOOTH_COLUMNS, Findings
from gamlab.summary.shapes import shape_notes

HIGH_VIF = 5
HIGH_CONCURVITY = 0.8
#: Below this share of the null deviance, the deviance is rounding error.
_ROUNDING = 1e-24
#: Short series pull a correlation down, so one below this would understate the case.
_WORTH_SHOWING = 0.1


def notes(findings: Findings) -> list[str]:
    return list(dict.fromkeys(_all_notes(findings)))


def _all_notes(findings: Findings) -> Iterator[str]:
    model, fit = findings.model, findings.model.fit
    if not fit.converged:
        yield f"The fit did not converge: {CAUSES[fit.stop_reason]}. Every figure here may be off."
    if fit.has_fisher_criterion:
        yield (
            f"The {fit.method} score uses the expected information, since the observed one is close to "
            "singular. Do not compare it with the scores of other models."
        )
    if is_exact := model.has_scale and _is_exact(model):
        yield "The model fits the response exactly, so standard errors and tests reflect only rounding."
    if labels := separated(model):
        yield (
            f"Separation in {listing(labels, show=str)}: some responses are predicted perfectly. "
            "Tests marked ! are unreliable."
        )
    if names := [model.design.names[column] for column in np.flatnonzero(fit.aliased)]:
        yield f"Not estimable, being zero or a combination of other columns: {listing(names, show=str)}."
    yield from _high_inflation(findings)
    yield from _high_concurvity(findings)
    if not is_exact:
        yield from _overdispersion(model)
        yield from _autocorrelation(model)
        yield from _stiffness(model)
    yield from shape_notes(model)
    yield from dependence_notes(model)
    yield from integer_code_notes(model)
    for part in dict.fromkeys(term.tested_part for term in model.design.smooth if term.tested_part):
        labels = tuple(term.label for term in model.design.smooth if term.tested_part == part)
        yield f"For {listing(labels, show=str)}, the test is of the {part} only."
    for name, column in model.variables.columns.items():
        if column.merged:
            yield (
                f"In {name}, spellings that differ only in outer spaces or Unicode form are one level: "
                f"{listing(column.merged)}."
            )
    yield from random_effects.notes(model)
    yield from model.variables.notes
    yield from fit.family.notes(model.settings.family)
    yield from (note for term in model.design.smooth for note in term.notes)


def _is_exact(model: FittedModel) -> bool:
    response, has_offset = model.response, any(model.variables.offsets)
    is_constant = response.minimum is not None and response.minimum == response.maximum and not has_offset
    is_intercept = is_constant and model.spec.predictors[0].intercept
    return is_intercept or not 0 < _ROUNDING * null_deviance(model) < model.fit.deviance


def _high_inflation(findings: Findings) -> Iterator[str]:
    high = {term: own for term, own in findings.inflation.items() if own.gvif_adj**2 > HIGH_VIF}
    if high:
        unit = " per degree of freedom" * any(own.df > 1 for own in high.values())
        is_centred = all(findings.model.design.intercept(term.predictor) is not None for term in high)
        yield (
            f"VIF above {HIGH_VIF}{unit} for {listing([one.label for one in high], show=str)}: "
            "overlap with other terms inflates the standard errors."
            + ("" if is_centred else " Without an intercept, the VIF is uncentred.")
        )


def _high_concurvity(findings: Findings) -> Iterator[str]:
    terms, worst = findings.model.design.smooth, findings.smooth[:, SMOOTH_COLUMNS.index("concurvity")]
    if labels := [term.label for term in compress(terms, worst > HIGH_CONCURVITY)]:
        yield (
            f"Concurvity above {HIGH_CONCURVITY} for {listing(labels, show=str)}: other terms can mimic part "
            "of the curve. concurvity(full=False) shows which."
        )


def _overdispersion(model: FittedModel) -> Iterator[str]:
    family, is_tested = model.fit.family, not model.fit.sandwich and model.has(OVERDISPERSION)
    if isinstance(family, CountFamily) and is_tested and (ratio := overdispersion(model)):
        families = " or ".join(f'"{name}"' for name in family.overdispersed)
        yield (
            f"Overdispersion: the variance is {ratio:,.1f} times what the family allows, so standard errors "
            f"and p-values are too small. Use family={families}, or add a missing term or random effect."
        )


def _autocorrelation(model: FittedModel) -> Iterator[str]:
    found = autocorrelated(model) if model.has(AUTOCORRELATED) else {}
    for time, (group, correlation) in islice(found.items(), 1):
        size = f" ({correlation:.2f} at lag 1)" * (correlation > _WORTH_SHOWING)
        yield autocorrelation_note(model, time, group, size)


def _stiffness(model: FittedModel) -> Iterator[str]:
    found = stiff_terms(model) if model.has(STIFF_TERMS) else {}
    for term in model.design.smooth:
        if (biased := found.get(term.label)) is not None:
            harm = f", and that biases the estimate of {listing(biased, show=str)}" if biased else ""
            yield f"{term.label} is too stiff: it misses part of the curve{harm}. {term.loosening}."
