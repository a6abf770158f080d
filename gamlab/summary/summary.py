"""The summary of a fitted model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from gamlab.data.columns import Column
from gamlab.data.rows import FREQUENCIES, OFFSET, SUBSET, WEIGHTS
from gamlab.data.times import EPOCH
from gamlab.diagnostics.concordance import fitted_concordance
from gamlab.families.survival.cox import baseline_of, survival_of
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.separation import separated
from gamlab.formula.expression import FACTOR_CALLS, Expression
from gamlab.inference import statistics
from gamlab.messages import listing
from gamlab.summary import random_effects
from gamlab.summary.captions import predictor_name
from gamlab.summary.coefficients import Presentation, coefficient_table
from gamlab.summary.dependence import dependence_facts
from gamlab.summary.findings import PARAMETRIC_COLUMNS, SMOOTH_COLUMNS, Findings
from gamlab.summary.notes import notes
from gamlab.summary.numbers import fixed, p_value, significant
from gamlab.summary.table import Fact, Printable, Report, Row, Table

_CLASSES = {
    "LM": "Linear model",
    "GLM": "Generalized linear model",
    "AM": "Additive model",
    "GAM": "Generalized additive model",
    "PLM": "Partially linear model",
    "GPLM": "Generalized partially linear model",
    "GPLPAM": "Generalized partially linear partially additive model",
}
_ROW_ARGUMENTS = {"Subset": SUBSET, "Frequencies": FREQUENCIES, "Weights": WEIGHTS, "Offset": OFFSET}
_ALGORITHMS = {"pirls": "penalized IRLS", "backfit": "backfitting"}


class Summary(Printable):
    """A model's report. It prints as text, and displays as HTML in a notebook.

    Attributes
    ----------
    notes : list of str
        What needs attention.
    """

    def __init__(self, model: FittedModel, presentation: Presentation) -> None:
        self._presentation = presentation
        self._findings = findings = Findings.of(model)
        self._measures = list(_measures(model))
        self.notes = notes(findings)

    @cached_property
    def parametric(self) -> pd.DataFrame:
        """By coefficient: `estimate`, `std_error`, `statistic` (t or z), `p_value` and its term's `vif`.

        With ``conf_int`` it has `lower` and `upper` too. ``exponentiate`` changes those and the estimate.
        """
        values = self._findings.parametric
        names = self._findings.model.design.names[: len(values)]
        frame = pd.DataFrame(values, list(names), list(PARAMETRIC_COLUMNS), copy=True)
        changed = ["estimate"] * self._presentation.exponentiate + [
            "lower",
            "upper",
        ] * self._presentation.conf_int
        return frame.assign(**{name: self._coefficients[name].to_numpy() for name in changed})

    @cached_property
    def smooth(self) -> pd.DataFrame:
        """By term: `edf`, `ref_df`, `statistic` (F or chi-squared), `p_value` and the worst `concurvity`."""
        labels = [term.label for term in self._findings.model.design.smooth]
        return pd.DataFrame(self._findings.smooth, labels, list(SMOOTH_COLUMNS), copy=True)

    @cached_property
    def random(self) -> pd.DataFrame:
        """By `term` and `effect`: `group`, `levels`, `std_dev`, and `correlations` with earlier effects."""
        rows = list(random_effects.effects(self._findings.model))
        return pd.DataFrame(rows, columns=random_effects.Effect._fields).set_index(["term", "effect"])

    @cached_property
    def tables(self) -> list[Any]:
        """As in statsmodels: the facts and measures, the coefficients, and any smooth and random terms."""
        from gamlab.summary.simple_tables import EscapingTable

        report, alpha, letter = self._report(), self._presentation.alpha, self._letter
        titles = self._estimate_titles if self._presentation.exponentiate else ("coef", "std err")
        header = ("", *titles, letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]")
        frame = self._coefficients.assign(**self.parametric[["statistic", "p_value"]])
        columns = frame[["estimate", "std_error", "statistic", "p_value", "lower", "upper"]]
        rows = [
            (name, *map(significant, row)) for name, row in zip(frame.index, columns.to_numpy(), strict=True)
        ]
        others = (EscapingTable(one.rows, one.header) for one in self._term_tables() if one.rows)
        return [
            EscapingTable([*report.facts, *report.measures]),
            EscapingTable(rows or [("",) * 7], header),
            *others,
        ]

    @cached_property
    def _coefficients(self) -> pd.DataFrame:
        return coefficient_table(self._findings.model, self._presentation)

    @property
    def _estimate_titles(self) -> tuple[str, str]:
        style = self._presentation
        return style.title(self._findings.model), "SE of log" if style.exponentiate else "Std. error"

    @property
    def _letter(self) -> str:
        return "z" if self._findings.model.test_df is None else "t"

    def _term_tables(self) -> list[Table]:
        header = (
            "Smooth terms",
            "edf",
            "Ref. df",
            "Chi-sq" if self._letter == "z" else "F",
            "p-value",
            "Concurvity",
        )
        return [Table(header, list(_smooth_rows(self._findings))), random_effects.table(self._findings.model)]

    def _parametric_table(self) -> Table:
        style = self._presentation
        limits = {"lower": f"Lower {style.level}", "upper": f"Upper {style.level}"} if style.conf_int else {}
        titles = dict(zip(("estimate", "std_error"), self._estimate_titles, strict=True)) | limits
        is_plain = not (style.conf_int or style.exponentiate)
        shown = self._findings.parametric[:, :2] if is_plain else self._coefficients[list(titles)].to_numpy()
        header = ("Parametric terms", *titles.values(), self._letter, "p-value", "VIF")
        return Table(header, list(_parametric_rows(self._findings, shown.tolist())))

    def _report(self) -> Report:
        model, parametric = self._findings.model, self._parametric_table()
        tables = [parametric, *(one.widened(len(parametric.header)) for one in self._term_tables())]
        name = statistics.model_class(model)
        title = _CLASSES[name]
        if model.fit.family.is_least_squares:
            title = title.removeprefix("Generalized ").capitalize()
        return Report(
            f"{title} ({name})",
            list(_facts(model)),
            [one for one in tables if one.rows],
            self._measures,
            self.notes,
        )


def _facts(model: FittedModel) -> Iterator[Fact]:
    fit, counts, formulas = model.fit, model.counts, model.spec.formulas
    for position, formula in enumerate(formulas):
        yield "" if position else "Formula", " ".join(formula.split())
    yield "Family", fit.family.description
    if (event := fit.family.event(model.response)) is not None:
        yield "Event", f"{model.response.name} = {event}"
    if categories := fit.family.categories(model.response):
        yield "Categories", listing(categories, 20, str)
    if fit.family.n_predictors > 1:
        first, *others = (predictor_name(model, index) for index in range(fit.family.n_predictors))
        yield "Predictors", "; ".join([first, *(f"{name} (.{j})" for j, name in enumerate(others, 1))])
    yield "Method", _method(model)
    yield from dependence_facts(model)
    reasons = {"missing values": counts.missing, "zero weight": counts.weightless}
    dropped = [f"{count:,} dropped for {reason}" for reason, count in reasons.items() if count]
    dropped += [f"{counts.unchosen:,} outside the subset"] * bool(counts.unchosen)
    used = f"{counts.used:,} used" + " with their repeats" * (FREQUENCIES in model.variables.rules)
    yield "Rows", ", ".join([used, *dropped])
    if model.spec.follow_up:
        yield from _follow_up(model)
    given = model.variables.expressions | {key: one.expression for key, one in model.variables.rules.items()}
    for title, argument in _ROW_ARGUMENTS.items():
        if one := given.get(argument):
            yield title, "given as an array" if one.value == argument else one.text or one.value
    references: dict[str, Any] = {}
    for term in model.design.parametric:
        references |= term.references
    if references:
        yield "Reference", ", ".join(f"{name} = {level}" for name, level in references.items())
    columns = model.variables.columns
    if units := [unit for one in model.variables.expressions.values() for unit in _units(one, columns)]:
        yield "Units", ", ".join(dict.fromkeys(units))
    zones = {name: column.time.zone for name, column in columns.items() if column.time}
    if any(zones.values()):
        yield "Time zone", ", ".join(f"{name} in {zone}" for name, zone in zones.items() if zone)


def _follow_up(model: FittedModel) -> Iterator[Fact]:
    survival, strata = survival_of(model.fit.family), baseline_of(model.fit.family).timeline.strata
    yield "Events", f"{survival.events:,}"
    if sources := [one for name in survival.follow_up.strata for one in model.variables[name].sources]:
        yield "Strata", f"{len(strata):,}, by {' and '.join(sources)}"


def _units(expression: Expression, columns: Mapping[str, Column]) -> Iterator[str]:
    """What the times in an expression count, where they serve as numbers."""
    if expression.calls("[count]") and not expression.time:
        yield f"{expression.text} in {expression.arguments[1].value.replace('secs', 'seconds')}"
    elif expression.kind == "column" and (time := columns[expression.value].time):
        yield f"{expression.value} in days" + f" since {EPOCH} UTC" * time.is_datetime
    elif not expression.calls(*FACTOR_CALLS):
        for operand in expression.operands:
            yield from _units(operand, columns)


def _method(model: FittedModel) -> str:
    """The algorithm, after the criterion if that chose anything."""
    fit, settings, is_free = model.fit, model.settings, model.fit.smoothing.is_free
    algorithm = _ALGORITHMS[fit.algorithm]
    if fit.algorithm == "pirls" and not len(is_free):
        algorithm = "least squares" if fit.family.is_least_squares else "IRLS"
    asked = {
        "select=True": settings.select,
        f"gamma={settings.gamma:g}": settings.gamma != 1,
        "sp given": fit.algorithm == "pirls" and not is_free.all(),
    }
    chooses = is_free.any() or len(fit.family.free_params) or model.estimates_rho
    method = f"{fit.method}, by {algorithm}" if chooses else algorithm
    return ", ".join([method, *(text for text, applies in asked.items() if applies)])


def _marked(model: FittedModel, label: str, p: float) -> str:
    return p_value(p) + "!" * (label in separated(model))


def _parametric_rows(findings: Findings, shown: list[list[float]]) -> Iterator[Row]:
    """`shown` holds each estimate with its uncertainty. A term's VIF stands on its first row only."""
    model, rows = findings.model, findings.parametric.tolist()
    for term in model.design.parametric:
        is_first = True
        for column in range(term.columns.start, term.columns.stop):
            name, (_, _, statistic, p, vif) = model.design.names[column], rows[column]
            if model.fit.aliased[column]:
                yield name, "not estimable", *[""] * (len(shown[column]) + 2)
                continue
            test = fixed(statistic), _marked(model, term.label, p)
            yield name, *map(significant, shown[column]), *test, fixed(vif) * is_first
            is_first = False


def _smooth_rows(findings: Findings) -> Iterator[Row]:
    model = findings.model
    for term, (edf, ref_df, statistic, p, worst) in zip(
        model.design.smooth, findings.smooth.tolist(), strict=True
    ):
        test = fixed(ref_df, 3), fixed(statistic), _marked(model, term.label, p)
        yield term.label, fixed(edf, 3), *test, fixed(worst)


def _measures(model: FittedModel) -> Iterator[Fact]:
    """The measures of fit that the family has."""
    fit, explained = model.fit, fixed(100 * statistics.deviance_explained(model), 1)
    if fit.family.fits_quantiles:
        yield "Pinball loss explained", f"{explained}%"
        yield "Residual df", fixed(model.df_resid)
        return
    measures = {
        "Adjusted R-squared": fixed(statistics.adjusted_rsquared(model), 3),
        "Concordance": fixed(fitted_concordance(model), 3),
        "Deviance explained": explained and explained + "%",
        "Scale" if model.has_scale else "Scale (known)": significant(fit.scale, 5),
        "Residual df": fixed(model.df_resid),
        "Log likelihood": fixed(statistics.log_likelihood(model)),
        "AIC": fixed(statistics.aic(model)),
        "BIC": fixed(statistics.bic(model)),
        f"{fit.method} score": "" if fit.has_working_likelihood else significant(fit.criterion, 6),
    }
    yield from ((name, value) for name, value in measures.items() if value)
