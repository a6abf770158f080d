"""A model as R code for people to read and run, on their own columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, count, zip_longest

import numpy as np
import pandas as pd

from gamlab.data.columns import Column
from gamlab.data.follow_up import EVENTS
from gamlab.data.frame import Contrast, Frame, Variable
from gamlab.data.rows import FREQUENCIES, OFFSET, SUBSET, WEIGHTS
from gamlab.data.values import are_booleans
from gamlab.families.survival.cox import survival_of
from gamlab.fitting.fitted import FittedModel
from gamlab.formula.expression import FACTOR_CALLS
from gamlab.rbridge import series
from gamlab.rbridge.calls import caveats, fitting_call, package_for, penalty_arguments, remarks
from gamlab.rbridge.expressions import column_reference, translate
from gamlab.rbridge.literals import call, factor_call, is_r_name, literal
from gamlab.terms.base import Term
from gamlab.terms.parametric import Coding

_ARRAYS = {
    WEIGHTS: "prior_weights",
    OFFSET: "prior_offset",
    SUBSET: "in_subset",
    FREQUENCIES: "frequencies",
    EVENTS: "events",
}
_CONTRASTS = {name: f"contr.{name.lower()}" for name in ("Treatment", "Sum", "Helmert", "Poly")}
_LONGEST_INLINE = 60


def r_source(model: FittedModel) -> str:
    """Attach the package, and fit the model to ``data``."""
    package, frame = package_for(model), _RFrame(model)
    names = {name: frame.name(name) for name in model.variables.predictors if name != OFFSET}
    names[model.spec.response] = frame.response()
    terms, right_sides = [], list(zip_longest(model.spec.right_sides, model.variables.offsets))
    if model.fit.family.fits_quantiles:  # one formula serves them all
        right_sides[1:] = [(model.spec.spread, ())] if model.spec.spread else []
    for right_side, offsets in right_sides:
        terms.append(["0"] * (not (right_side.intercept or right_side.drops_intercept)))
        terms[-1] += [
            ":".join(names[name] for name in term) for term in _in_safe_order(right_side.terms, model)
        ]
        # mgcv would use only the first of several offsets.
        terms[-1] += [call("offset", " + ".join(map(frame.number, offsets)))] if offsets else []
    arguments = {"weights": frame.number(WEIGHTS)} if WEIGHTS in model.variables else {}
    arguments |= penalty_arguments({_label(term, model, names): term for term in model.design.parametric})
    if (follow_up := model.spec.follow_up) and follow_up.status:
        arguments["weights"] = frame.events(follow_up.status)
    if not follow_up and any(
        dropped := tuple(one.drops_intercept for one, _ in right_sides if not one.sharing)
    ):
        arguments["drop.intercept"] = literal(dropped)
    notes = [
        f"# data${_ARRAYS[name]} must hold the array given as {name.strip('()').split()[-1]}=."
        + " Add the log of any exposure=." * (name == OFFSET)
        for name in frame.arrays
    ]
    codings = (one for term in model.design.parametric for own in term.products for one in own)
    notes += [
        f"# Where {name!a} needs all its levels, R codes it by indicators, so its coefficients differ."
        for name in dict.fromkeys(one.variable.name for one in codings if one.full and not one.indicates_all)
    ]
    # Escaping keeps a line break in a name from ending the comment.
    notes += [f"# {caveat.encode('unicode_escape').decode()}" for caveat in caveats(model) + remarks(model)]
    notes += ["# qgam calibrates its loss in another way, so expect a gap."] * (package == "qgam")
    prelude = []
    if frame.series:
        prelude, arguments["AR.start"] = series.prelude(frame.series), series.STARTS
    return "\n".join(
        [
            *notes,
            f"library({package})",
            *prelude,
            fitting_call(model, names, terms, **arguments, data=frame.code()),
        ]
    )


def _label(term: Term, model: FittedModel, names: Mapping[str, str]) -> str:
    """R's label for a term, in which variables stand in the order in which its formula first names them."""
    written = _in_safe_order(model.spec.right_sides[term.side].terms, model)
    order = dict.fromkeys(name for one in written for name in one)
    return ":".join(names[name] for name in order if name in term.covariates)


def _in_safe_order(terms: Sequence[tuple[str, ...]], model: FittedModel) -> Sequence[tuple[str, ...]]:
    """The terms, reordered only if R would otherwise leave out columns.

    After ``x:a``, R takes the factor ``a`` as present, and codes ``a:b`` without it.
    """

    def numbers(term: tuple[str, ...]) -> set[str]:
        return {name for name in term if model.variables[name].levels is None}

    written = set(map(frozenset, terms))
    misleads = (
        len(early) == len(late) == len(shared := frozenset(early) & set(late)) + 1 > 1
        and shared not in written
        and numbers(early) > numbers(late)
        for early, late in combinations(terms, 2)
    )
    return sorted(terms, key=lambda term: (len(term), len(numbers(term)))) if any(misleads) else terms


class _RFrame:
    """The data frame that R fits. Factors, and whatever a formula cannot safely hold, become columns."""

    def __init__(self, model: FittedModel) -> None:
        self.model, self.variables = model, model.variables
        self.columns = _under_r_names(self.variables.columns)
        ruled = (name for rule in self.variables.rules.values() for name in rule.columns)
        self.arrays = [name for name in dict.fromkeys([*self.columns, *ruled]) if name in _ARRAYS]
        self.readers = Counter(source for one in self.variables.described.values() for source in one.sources)
        self.readers.update(
            source
            for names in self.variables.offsets
            for name in names
            for source in self.variables[name].sources
        )
        self.added: dict[str, str] = {}
        own = model.settings.series
        #: None unless R must be told where series start.
        self.series = own if own and (own.columns or model.fit.serial and model.fit.serial.gaps) else None

    def name(self, name: str) -> str:
        """What stands for a variable in the formula."""
        variable, code = self.variables[name], self._code(name)
        if variable.levels and any(name in term.regions for term in self.model.design.smooth):
            code = factor_call(code, variable.levels, variable.ordered)  # with the regions that have no rows
        if variable.levels is not None:
            return self._add(variable, _with_contrast(variable, _as_factor(variable, code)))
        # paraPen finds a term by the text that R makes of it, which is certain only for a name.
        is_penalized = any(name in term.variables for term in self.model.design.penalized)
        if is_r_name(code) or _is_plain(code) and not is_penalized:
            return f"I{code}" if code.startswith("(") else code
        return self._add(variable, call("I", code) if variable.suffixes else code)

    def number(self, name: str) -> str:
        """The same for weights and offsets, where booleans count as numbers."""
        code = self._code(name)
        if any(self.columns[source].kind == "bool" for source in self.variables[name].sources):
            code = call("as.numeric", code)
        return code if _is_plain(code) else self._add(self.variables[name], code)

    def events(self, status: str) -> str:
        """mgcv's weights for a survival model, which are 1 for an event."""
        shift = " - 1" * (survival_of(self.model.fit.family).event == 2)
        code = call("as.numeric", self._code(status)) + shift
        return code if _is_plain(code) else self._add(self.variables[status], code)

    def response(self) -> str:
        variable, family = self.model.response, self.model.fit.family
        if (follow_up := self.model.spec.follow_up) and follow_up.strata:
            cells = call("interaction", *map(self._code, follow_up.strata), drop="TRUE")
            strata = self._add(self.variables[follow_up.strata[0]], call("as.integer", cells), is_new=True)
            return call("cbind", self.name(variable.name), strata)
        if variable.levels is None:
            return self.name(variable.name)
        code = self._code(variable.name)
        if family.is_categorical:
            shift = "" if family.in_r.first_code else " - 1"
            return self._add(variable, call("match", code, literal(variable.levels)) + shift)
        if not are_booleans(variable.levels):
            return self._add(variable, _as_factor(variable, code))
        return self._add(variable, call("as.numeric", code))

    def code(self) -> str:
        """The frame, without the rows that gamlab dropped before it placed knots or learned constants."""
        data, counts = series.ORDERED if self.series else "data", self.model.counts
        rules = {
            key: translate(one.expression, _under_r_names(one.columns))
            for key, one in self.variables.rules.items()
        }
        if SUBSET in rules:
            data = call("subset", data, rules[SUBSET])
        if FREQUENCIES in rules:
            counted = f"with(d, pmax({rules[FREQUENCIES]}, 0, na.rm = TRUE))"
            data = f"(function(d) d[rep(seq_len(nrow(d)), {counted}), ])({data})"
        if counts.missing:
            names = [one.name for key, one in self.columns.items() if key not in self.variables.keeping_gaps]
            if self.variables.keeping_gaps:
                data = call("subset", data, call("complete.cases", *map(column_reference, names)))
            else:
                data = f"na.omit({data}[{literal((*names, *[series.STEP] * bool(self.series)))}])"
        if counts.weightless and WEIGHTS in self.variables:
            data = call("subset", data, f"{self._code(WEIGHTS)} > 0")
        if (
            counts.weightless
            and self.model.response.suffixes
            and self.model.fit.family.response_form.counts_trials
        ):
            data = call("subset", data, f"rowSums({self._code(self.model.spec.response)}) > 0")
        if not self.added:
            return data
        return (
            "transform(\n    "
            + ",\n    ".join([data, *(f"{k} = {v}" for k, v in self.added.items())])
            + "\n  )"
        )

    def _code(self, name: str) -> str:
        return translate(self.variables.expressions[name], self.columns)

    def _add(self, variable: Variable, code: str, *, is_new: bool = False) -> str:
        """Define a column. It keeps the name of its source if nothing else reads that."""
        name, *others = (self.columns[source].name for source in variable.sources)
        expression = self.variables.expressions[variable.name]
        is_factor_call = expression.calls(*FACTOR_CALLS)
        is_recoded = (expression.arguments[0] if is_factor_call else expression).kind == "column"
        if (
            is_new
            or others
            or not (is_r_name(name) and is_recoded and self.readers[variable.sources[0]] == 1)
        ):
            stem = "_".join(re.findall("[A-Za-z0-9]+", variable.name))[:30]
            stem = stem if is_r_name(stem) else f"v_{stem}"
            taken = {*self.added, *(column.name for column in self.columns.values())}
            candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            name = next(candidate for candidate in candidates if candidate not in taken)
        self.added[name] = code
        return name


def _under_r_names(columns: Mapping[str, Column]) -> dict[str, Column]:
    """The columns, with a name for each that was an array."""
    return {key: replace(one, name=_ARRAYS[key]) if key in _ARRAYS else one for key, one in columns.items()}


def _is_plain(code: str) -> bool:
    """Whether code survives mgcv, which turns a formula into text and back."""
    return len(code) <= _LONGEST_INLINE and '"' not in code


def _as_factor(variable: Variable, code: str) -> str:
    if code.startswith(("factor(", "ordered(", "cut(")):
        return code
    return factor_call(code, variable.levels or (), variable.ordered)


def _with_contrast(variable: Variable, factor: str) -> str:
    contrast, levels = variable.contrast, variable.levels or ()
    if contrast is None or contrast == Contrast("Poly" if variable.ordered else "Treatment"):
        return factor
    coding = Coding(variable)
    if contrast.argument is None and contrast.name in _CONTRASTS:
        return call("C", factor, _CONTRASTS[contrast.name])
    if coding.reference is not None:
        base = str(levels.index(coding.reference) + 1)
        return call("C", factor, call("contr.treatment", literal(tuple(map(str, levels))), base=base))
    matrix = coding.rows(Frame(pd.RangeIndex(len(levels)), {variable.name: np.arange(len(levels))}))
    return call("C", factor, literal(matrix), str(coding.size))
