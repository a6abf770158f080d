"""A call of `gam`, which can be read, fitted, and changed for another fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gamlab.data.source import as_partitions, column_names, index_names, snapshot
from gamlab.errors import GamlabError, diverted_warnings
from gamlab.fitting.estimate import arranged, fit_model
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.settings import Settings
from gamlab.fitting.spellings import in_own_spelling, overridden
from gamlab.formula.bars import with_random
from gamlab.formula.scope import Remembering, caller_scope, own_copy
from gamlab.formula.updating import updated
from gamlab.frame.complete_rows import NOTHING_ASIDE
from gamlab.frame.exposure import require_log_link, with_exposure
from gamlab.frame.training import ROW_ARGUMENTS, Training, as_texts, learn_parsed
from gamlab.terms.parsing import ParsedModel, parse_model

#: The arguments that are read with the formula. The others are `Settings`.
_ABOUT_ROWS = (*ROW_ARGUMENTS, "missing", "exposure", "random")


@dataclass(frozen=True, eq=False)
class Request:
    """A formula, its data, the other `arguments` in gamlab's spelling, and the names that they can see."""

    formula: str | Sequence[str]
    data: Any
    arguments: dict[str, Any]
    scope: Remembering

    @classmethod
    def of(cls, formula: str | Sequence[str], data: Any, arguments: Mapping[str, Any]) -> Request:
        """The request that the user's code is making. It does not follow later changes to the arguments."""
        own = {name: own_copy(one) for name, one in in_own_spelling(arguments).items()}
        return cls(formula, snapshot(data), own, Remembering(caller_scope()))

    @cached_property
    def settings(self) -> Settings:
        others = {name: one for name, one in self.arguments.items() if name not in _ABOUT_ROWS}
        settings = Settings.from_arguments(others)
        if "exposure" in self.arguments:
            require_log_link(settings.family)
        return settings

    def parse(self, reserved: Sequence[str] = ()) -> tuple[ParsedModel, dict[str, Any]]:
        """The model, and the arguments that `learn_parsed` needs with it. ``.`` skips `reserved` columns."""
        given = {name: one for name, one in self.arguments.items() if name in _ABOUT_ROWS}
        formula, missing = with_random(self.formula, given.pop("random", None)), given.pop("missing", "drop")
        outline = as_partitions(self.data).outline()
        columns, skipped = column_names(outline), [*reserved, *index_names(outline)]
        formula, by_row = with_exposure(formula, given, columns)
        form = self.settings.family.response_form
        # Texts that have joined the formula are read as arguments too, so that "." skips their columns.
        parsed = parse_model(formula, columns, self.scope, skipped, as_texts(given), form.spans_formulas)
        arguments = {name: parsed.arguments[name] for name in as_texts(by_row)}
        return replace(parsed, arguments=arguments), by_row | {"missing": missing}

    def with_settings(self, changes: Mapping[str, Any]) -> Request:
        """The request with other arguments, which must leave its rows alone."""
        if misplaced := [name for name in _ABOUT_ROWS if name in in_own_spelling(changes)]:
            raise GamlabError(f"{misplaced[0]}= decides which rows are used, so give it to from_formula.")
        changes = {name: one for name, one in changes.items() if name not in _ABOUT_ROWS}
        return replace(self, arguments=overridden(self.arguments, changes)) if changes else self

    def updated(self, formula: str | Sequence[str] | None, changes: Mapping[str, Any]) -> Request:
        """The request after R's ``update``."""
        changes, old = dict(changes), self.formula
        data = self.data if (new := changes.pop("data", None)) is None else new
        changed = old if formula is None else updated([old] if isinstance(old, str) else old, formula)
        texts = [*([formula] if isinstance(formula, str) else formula or ()), *as_texts(changes).values()]
        request = Request.of(changed, data, overridden(self.arguments, changes))
        return replace(request, scope=self.scope.continued(caller_scope(), texts))


class Reading:
    """A request whose rows have been read, and can be fitted under any settings."""

    def __init__(self, request: Request) -> None:
        self.request, settings = request, request.settings
        self._tables = as_partitions(request.data)
        self._parsed, self._by_row = replace(request, data=self._tables).parse()
        request.scope.close()
        self.training = self._learn(settings)

    def __getstate__(self) -> dict[str, Any]:
        # The parts know how to pickle the functions in a Dask graph.
        return vars(self) | {"request": replace(self.request, data=self._tables)}

    def fit(self, request: Request) -> FittedModel:
        """Fit the request that was read, or one that `Request.with_settings` made of it."""
        training, first, settings = self.training, self.request.settings, request.settings
        form, spec = settings.family.response_form, training.spec
        has_parts = training.variables[spec.response].suffixes or spec.follow_up or form.holds_follow_up
        is_misread = has_parts and form != first.family.response_form
        if is_misread or settings.aside not in (first.aside, NOTHING_ASIDE):
            # Two reads of a lazy frame need not line up, so the other columns are not read alone.
            with diverted_warnings():
                training = self._learn(settings)
        arrays = (request.arguments.get(name) for name in ("ar_start", "cov_kwds"))
        return fit_model(*arranged(training, settings, *arrays))

    def _learn(self, settings: Settings) -> Training:
        form = settings.family.response_form
        return learn_parsed(self._parsed, self._tables, aside=settings.aside, form=form, **self._by_row)
