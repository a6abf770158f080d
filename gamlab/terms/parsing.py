"""From formulas and the names of the columns to a specification. No row is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gamlab.data.follow_up import FollowUp
from gamlab.data.source import absent_column, matching
from gamlab.errors import DataError, FormulaError
from gamlab.formula.advice import GAPS, missing_backticks
from gamlab.formula.algebra import expand
from gamlab.formula.bars import Bar, bars
from gamlab.formula.expression import Expression
from gamlab.formula.names import Names, is_patsy_tensor
from gamlab.formula.origin import Origin
from gamlab.formula.survival import STRATA, SURV, as_stratum, surv_arguments
from gamlab.formula.syntax import Node, is_name, parse, parse_expression
from gamlab.terms.call import Call, entries
from gamlab.terms.registry import FUNCTIONS, resolve
from gamlab.terms.shapes import in_one_spelling
from gamlab.terms.sharing import require_terms, shared_apart, shared_sides
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.spec import ModelSpec, PredictorSpec

# The options that an unnamed number, and unnamed text, most likely mean. Other smooths have k and bs.
_LIKELY_OPTIONS = {"lo": ("span", "span"), "smooth": ("span", "method"), "ridge": ("alpha", "alpha")}


@dataclass(frozen=True, eq=False)
class ParsedModel:
    """A specification, with the expression of each variable and where it first stands.

    It can learn from any number of data sets that have the same columns. `group_notes` is None until some
    rows have shown which numbers are codes for groups, and then says what was decided. `arguments` holds
    those such as ``weights`` that were given as text.
    """

    spec: ModelSpec
    expressions: dict[str, Expression]
    origins: dict[str, Origin]
    functions: dict[str, Callable[..., Any]]
    group_notes: tuple[str, ...] | None = None
    arguments: dict[str, Expression] = field(default_factory=dict)


def parse_model(
    formula: str | Sequence[str],
    columns: Sequence[str],
    scope: Mapping[str, Any],
    reserved: Sequence[str] = (),
    arguments: Mapping[str, str] | None = None,
    several_responses: bool = False,
) -> ParsedModel:
    """Read one formula, or one for each predictor, and any `arguments` that are expressions in the columns.

    ``.`` skips the response, the `reserved` columns and those that the arguments read, but for ``subset``'s.
    With `several_responses` each formula may have one, and they become the columns of the model's response.
    """
    formulas = tuple(formula) if isinstance(formula, list | tuple) else (formula,)
    texts = tuple(text for text in formulas if isinstance(text, str))
    if not texts or len(texts) < len(formulas):
        raise FormulaError("The formula must be text, such as 'y ~ s(x)', or a list of such texts.")
    names = Names(columns, scope, (*FUNCTIONS, "offset", SURV, STRATA))
    expressions = {name: _argument(name, text, names) for name, text in (arguments or {}).items()}
    read = (source for name, one in expressions.items() if name != "subset" for source in one.sources)
    try:
        parsed = _parse_texts(texts, names, [*reserved, *read], several_responses)
        return replace(parsed, arguments=expressions)
    except FormulaError as error:
        raise FormulaError(missing_backticks(" ".join(texts), columns) + str(error)) from None


def _argument(name: str, text: str, names: Names) -> Expression:
    """A column by its bare name, whatever that holds, or else an expression."""
    if names.is_column(text):
        return Expression("column", text, text=text)
    try:
        return names.variable(parse_expression(text))
    except FormulaError as error:
        cause = absent_column(text, list(names.columns)) if is_name(text) else str(error)
        raise DataError(
            f"{cause}\n{name}= takes a column's name, an expression in the columns, or an array."
        ) from None


def _parse_texts(
    texts: tuple[str, ...], names: Names, reserved: Sequence[str], several_responses: bool
) -> ParsedModel:
    sides, numbered = shared_apart([parse(text) for text in texts])
    left = sides[0][0]
    if left is None:
        raise Origin(texts[0], 0, 1).error("The formula needs a response on the left of ~.")
    if extras := [extra for extra, _ in sides[1:] if extra is not None]:
        if not several_responses:
            raise extras[0].origin.error("Only the first formula has a response. Start this one with ~.")
        left = parse(f"~cbind({', '.join(one.text for one in (left, *extras))})")[1]
    reader = _Reader(names, left, reserved)
    predictors = tuple(reader.predictor(right) for _, right in sides)
    shared = shared_sides(numbered, len(predictors), reader.predictor)
    require_terms([*sides, *numbered], [*predictors, *shared])
    follow_up = FollowUp(**reader.left, strata=tuple(reader.strata))
    used = {*follow_up.variables}
    for predictor in (*predictors, *shared):
        used.update(*predictor.terms, predictor.offsets)
        used.update(*(smooth.variables for smooth in predictor.smooths))
    expressions = {name: expression for name, expression in reader.expressions.items() if name in used}
    spec = ModelSpec(
        texts, reader.response, predictors, follow_up if follow_up.variables[1:] else None, shared
    )
    return ParsedModel(spec, expressions, reader.origins, names.functions)


def _unwrapped(option: Any) -> Any:
    """An option's value. As in R, a list of one number or text is that value."""
    is_single = isinstance(option, tuple) and len(option) == 1 and not isinstance(option[0], tuple | dict)
    return option[0] if is_single else option


@dataclass(frozen=True)
class _Offset:
    variable: str


@dataclass(frozen=True)
class _Strata:
    variables: tuple[str, ...]


_Item = str | SmoothTerm | _Offset | _Strata


class _Reader:
    """Collects the variables, smooths and offsets of the formulas, each once however it is spelled."""

    def __init__(self, names: Names, left: Node, reserved: Sequence[str]) -> None:
        self.names = names
        self.expressions: dict[str, Expression] = {}
        self.origins: dict[str, Origin] = {}
        self.spellings: dict[object, str] = {}
        self.numbers: dict[Any, int] = {}
        self.items: list[tuple[_Item, Origin]] = []
        self.left = {part: self.variable(node) for part, node in surv_arguments(left).items()}
        self.response, self.strata = self.left["time"], dict[str, None]()
        self.reserved = {*reserved, *(name for one in self.expressions.values() for name in one.sources)}

    def variable(self, node: Node, *, is_stratum: bool = False) -> str:
        """The name of the variable that a node spells, which is its first spelling."""
        expression = self.names.variable(node)
        if any(one.calls("is.na") for one in expression.walk()):
            raise node.origin.error(f"A term cannot test for missing values. {GAPS}")
        key: object = (expression.value,) if expression.kind == "column" else repr(expression)
        if is_stratum:
            expression, key = as_stratum(expression), (STRATA, key)
        if key not in self.spellings:
            name = expression.text
            while name in self.expressions:  # A column may be named like an expression.
                name = f"`{name}`"
            self.spellings[key], self.expressions[name], self.origins[name] = name, expression, node.origin
        return self.spellings[key]

    def number(self, node: Node) -> list[int]:
        """The place in `items` of what a node names, or of each column that ``.`` stands for."""
        if node.kind == "name" and node.value == ".":
            columns = list(self.names.columns)
            skipped = {position for name in self.reserved for position in matching(name, columns)}
            others = [name for position, name in enumerate(columns) if position not in skipped]
            return [self.number(replace(node, kind="quoted", value=name))[0] for name in others]
        if node.is_bar:
            terms = (self.mixed(bar, node.origin) for bar in bars(node.children[0]))
            return [self.place((term.label,), term, node.origin) for term in terms]
        item: _Item
        if node.kind == "call" and node.value in FUNCTIONS and not is_patsy_tensor(node):
            item = self.smooth(node)
            key: Any = (item.label, item.covariates, item.by, repr(sorted(item.call.options.items())))
        elif node.kind == "call" and node.value == "offset":
            if len(node.children) != 1:
                raise node.origin.error("offset() takes one expression.")
            self.names.warn_if_hidden(node.value)
            key = item = _Offset(self.variable(node.children[0]))
        elif node.kind == "call" and node.value == STRATA:
            if not node.children:
                raise node.origin.error("strata() needs one or more variables.")
            key = item = _Strata(tuple(self.variable(one, is_stratum=True) for one in node.children))
        else:
            key = item = self.variable(node)
        return [self.place(key, item, node.origin)]

    def place(self, key: Any, item: _Item, origin: Origin) -> int:
        if key not in self.numbers:
            self.numbers[key] = len(self.items)
            self.items.append((item, origin))
        return self.numbers[key]

    def mixed(self, bar: Bar, origin: Origin) -> SmoothTerm:
        terms, group = tuple(tuple(map(self.variable, term)) for term in bar.terms), self.variable(bar.group)
        slopes = tuple(dict.fromkeys(name for term in terms for name in term))
        if self.response in (*slopes, group):
            raise origin.error("The response cannot also be a predictor.")
        if group in slopes:
            raise origin.error(f"{group} cannot have a slope within its own levels.")
        label = f"({'+'.join([str(int(bar.intercept)), *map(':'.join, terms)])}|{group})"
        call = Call("|", label, {"intercept": bar.intercept, "terms": terms}, origin, {})
        return resolve(call, (*slopes, group), None)

    def smooth(self, node: Node) -> SmoothTerm:
        self.names.warn_if_hidden(node.value)
        covariates = [child for child in node.children if child.kind != "keyword"]
        named = [child for child in node.children if child.kind == "keyword"]
        if node.value == "s" and len(covariates) == 2 and self.is_number(covariates[1]):
            df = covariates.pop()
            named.insert(0, Node("keyword", "df", (df,), df.origin))
        for later in covariates[1:]:
            # A bare name is more likely a mistyped column, and gets that advice below.
            if later.kind != "name" and (constant := self.names.resolve(later)).kind == "constant":
                is_text = any(isinstance(one, str) for one in entries(constant.value)[:1])
                raise later.origin.error(
                    f"{node.value}() reads unnamed arguments as variables, and this is a constant. Name an "
                    f"option, as in {_LIKELY_OPTIONS.get(node.value, ('k', 'bs'))[is_text]}={later.text}."
                )
        variables = tuple(map(self.variable, covariates))
        if not variables or len(set(variables)) < len(variables):
            raise node.origin.error(f"{node.value}() needs one or more variables, each given once.")
        if self.response in variables:
            raise node.origin.error("The response cannot also be a predictor.")
        by, options, origins = None, {}, {}
        for option in named:
            if option.value in origins:
                raise option.origin.error(f"{option.value!r} is given twice.")
            origins[option.value], value = option.origin, option.children[0]
            if option.value != "by":
                options[option.value] = _unwrapped(self.names.constant(value))
            elif value.text not in ("NA", "NULL", "None"):
                by = self.variable(value)
        label = f"{node.value}({','.join(variables)})"
        return resolve(in_one_spelling(Call(node.value, label, options, node.origin, origins)), variables, by)

    def is_number(self, node: Node) -> bool:
        expression = self.names.resolve(node)
        return expression.kind == "constant" and isinstance(expression.value, int | float)

    def predictor(self, right: Node) -> PredictorSpec:
        intercept, products = expand(right, self.number)
        terms, smooths, offsets = [], [], []
        for product in products:
            factors = []
            for item, origin in (self.items[number] for number in product):
                if item == self.response:
                    raise origin.error("The response cannot also be a predictor.")
                if isinstance(item, str):
                    factors.append(item)
                elif isinstance(item, SmoothTerm):
                    if len(product) > 1:
                        raise origin.error(_interacting_smooth(item))
                    smooths.append(item)
                elif isinstance(item, _Strata):
                    if len(product) > 1:
                        raise origin.error(
                            "strata() cannot be part of an interaction. For an effect in each stratum, "
                            "write x:factor(g) + strata(g)."
                        )
                    self.strata |= dict.fromkeys(item.variables)
                elif len(product) > 1:
                    raise origin.error("An offset cannot be part of an interaction.")
                else:
                    offsets.append(item.variable)
            if factors:
                terms.append(tuple(factors))
        # An intercept would take any level from a positive term, and so undo its shape.
        is_replaced = intercept and any(term.is_positive and term.by is None for term in smooths)
        return PredictorSpec(intercept, tuple(terms), tuple(smooths), tuple(offsets), is_replaced)


def _interacting_smooth(smooth: SmoothTerm) -> str:
    """What to write in place of ``s(x):g``. Local smoothers take no ``by``."""
    variables = ", ".join(smooth.covariates)
    if not smooth.has_matrix:
        remedy = f"Use a penalized g + s({variables}, by=g), or lo({variables}, z) for a number z."
    else:
        remedy = f"Use by=, as in g + {smooth.call.function}({variables}, by=g), or te() for two numbers."
    return f"A smooth cannot be part of an interaction. {remedy}"
