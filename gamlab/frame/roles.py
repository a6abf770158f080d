"""The part that each variable plays in a model, which decides how its values are checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from gamlab.data.frame import Variable
from gamlab.data.rows import OFFSET
from gamlab.data.text import spell_fractions
from gamlab.data.values import are_booleans
from gamlab.errors import DataError, warn
from gamlab.formula.expression import CURVE_CALLS, LABEL_CALLS, Expression
from gamlab.limits import MAX_MAGNITUDE
from gamlab.messages import listing
from gamlab.terms.base import Role
from gamlab.terms.parsing import ParsedModel
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.spec import ModelSpec

_TAKE_LABELS = (*LABEL_CALLS, "==", "!=", "%in%", ":", "[str]", "[map]")


def _uses(spec: ModelSpec) -> Iterator[tuple[str, Role]]:
    """Each use of a variable in a term."""
    for predictor in spec.right_sides:
        yield from ((name, Role.NONE) for term in predictor.terms for name in term)
    for term in spec.smooths:
        yield from zip(term.variables, (*term.roles, Role.NONE), strict=False)


def predictors(spec: ModelSpec, has_offset: bool) -> tuple[str, ...]:
    """The variables that a prediction needs."""
    return (*dict.fromkeys(name for name, _ in _uses(spec)), *[OFFSET] * has_offset)


def random_factors(spec: ModelSpec) -> tuple[str, ...]:
    """The variables that only random effects use."""
    uses = list(_uses(spec))
    fixed = {name for name, role in uses if Role.RANDOM not in role}
    return tuple(dict.fromkeys(name for name, _ in uses if name not in fixed))


def offsets(spec: ModelSpec, has_argument: bool) -> tuple[tuple[str, ...], ...]:
    """The variables in each predictor's offset. The ``offset`` argument joins the first."""
    first, *others = (predictor.offsets for predictor in spec.predictors)
    return ((*first, *[OFFSET] * has_argument), *others)


def curves(parsed: ParsedModel) -> tuple[dict[str, tuple[str, ...]], dict[str, Expression]]:
    """Which ranges bound each variable, and the expressions that must be evaluated to watch them."""
    bounds: dict[str, tuple[str, ...]] = {
        name: (name,) for name, role in _uses(parsed.spec) if Role.BOUNDED in role
    }
    arguments = {}
    for name, expression in parsed.expressions.items():
        bases = [node for node in expression.walk() if node.calls(*CURVE_CALLS)]
        for argument in (node.arguments[0] for node in (*bases, *_powers(expression))):
            bounds[name] = (*bounds.get(name, ()), argument.text)
            if argument.text not in parsed.expressions:
                arguments[argument.text] = argument
    return bounds, arguments


def _powers(expression: Expression) -> list[Expression]:
    """The power that a term of a polynomial is, such as ``I(x^2)``, if it is one."""
    node = expression.arguments[0] if expression.calls("I") else expression
    if not node.calls("^", "np.power") or node.arguments[1].kind != "constant":
        return []
    exponent = node.arguments[1].value
    return [node] if isinstance(exponent, int) and exponent > 1 else []


def categorical_columns(parsed: ParsedModel) -> frozenset[str]:
    """The columns that the formula itself treats as categories, so that their text may spell numbers."""
    grouping = {name for name, role in _uses(parsed.spec) if Role.LABELS in role}
    categorical, bare = set[str](), set[str]()
    for name, expression in parsed.expressions.items():
        if expression.kind == "column":
            (categorical if name in grouping else bare).add(expression.value)
            continue
        for node in expression.walk():
            if node.kind == "supplied" or node.calls(*_TAKE_LABELS):
                categorical.update(operand.value for operand in node.operands if operand.kind == "column")
    return frozenset(categorical - bare)


def check_kinds(
    parsed: ParsedModel, variables: Mapping[str, Variable], offsets: tuple[tuple[str, ...], ...]
) -> None:
    """Refuse offsets that are not numbers, and matrices where one column is needed."""
    for name in (name for names in offsets for name in names):
        levels = variables[name].levels
        if variables[name].suffixes or levels is not None and not are_booleans(levels):
            holds = f"labels: {listing(levels)}" if levels else "several columns"
            raise DataError(f"The offset {name!r} must be one number in each row, but holds {holds}.")
    for term in parsed.spec.smooths:
        if not term.takes_matrices and (matrices := _matrices(term, variables)):
            if not term.may_be_summed:
                raise term.call.origin.error(
                    f"{matrices[0]} is a matrix, but this {term.call.function}() takes single columns."
                )
            _require_one_shape(term, variables)


def _matrices(term: SmoothTerm, variables: Mapping[str, Variable]) -> list[str]:
    return [name for name in term.variables if variables[name].suffixes]


def _require_one_shape(term: SmoothTerm, variables: Mapping[str, Variable]) -> None:
    """A factor ``by`` is the only variable of a summed term that has one value for each row."""
    names = [name for name in term.variables if name != term.by or variables[name].levels is None]
    widths = {name: len(variables[name].suffixes or [""]) for name in names}
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{name} has {width} column{'s' * (width > 1)}" for name, width in widths.items())
        raise term.call.refuse(
            f"its matrices must be of one shape, but {found}. Repeat a vector in each column of a matrix."
        )


def summed(spec: ModelSpec, variables: Mapping[str, Variable]) -> tuple[str, ...]:
    """The matrices that smooths sum over their columns."""
    terms = (term for term in spec.smooths if term.may_be_summed)
    return tuple(dict.fromkeys(name for term in terms for name in _matrices(term, variables)))


def warn_of_slopes_as_text(parsed: ParsedModel, variables: Mapping[str, Variable]) -> None:
    """Warn where a random slope, whose column may hold any labels, has become a second factor."""
    for term in parsed.spec.smooths:
        for name in (
            term.covariates if len(term.covariates) > 1 and term.has_slopes and not term.names_groups else ()
        ):
            if parsed.expressions[name].kind == "column" and spell_fractions(variables[name].levels or ()):
                warn(
                    f"{term.label} takes {name} as a factor, because it holds numbers as text. For a "
                    f"random slope, convert it with pandas.to_numeric. For a factor, write factor({name})."
                )


def refuse_extreme_units(variables: Iterable[Variable]) -> None:
    """Refuse numbers whose powers would overflow, or vanish."""
    for variable in variables:
        size = max(abs(variable.minimum or 0), abs(variable.maximum or 0))
        if size > MAX_MAGNITUDE or 0 < size < 1 / MAX_MAGNITUDE:
            raise DataError(
                f"The largest value of {variable.name!r} has size {size:.3g}, and it must be from "
                f"{1 / MAX_MAGNITUDE:.0e} to {MAX_MAGNITUDE:.0e}. Change its units, or if that value is a "
                "code for missing, replace it with NaN."
            )
