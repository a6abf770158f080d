"""A formula's expressions in R's spelling, with the constants that they learned written out."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gamlab.data.columns import Column
from gamlab.errors import GamlabError
from gamlab.formula.constants import as_days
from gamlab.formula.expression import Expression
from gamlab.formula.functions import COMPARISONS, ROWWISE
from gamlab.report.bridge.literals import call, is_name, literal

_OPERATORS = ("+", "-", "*", "/", "^", "%%", "%/%", "&", "|", "%in%", *COMPARISONS)
#: R code for the functions that R spells differently, by their arguments' positions.
_TEMPLATES = {
    "!": "(!{})",
    "I": "{}",
    ":": "(factor({}):factor({}))",
    "[,]": "as.matrix({})[, {}]",
    "float": "as.numeric({})",
    "np.negative": "(-{})",
    "np.positive": "{}",
    "np.square": "({}^2)",
    "np.reciprocal": "(1 / {})",
    "np.exp2": "(2^{})",
    "np.cbrt": "(sign({0}) * abs({0})^(1 / 3))",
    "np.hypot": "sqrt({}^2 + {}^2)",
    "np.radians": "({} * pi / 180)",
    "np.deg2rad": "({} * pi / 180)",
    "np.degrees": "({} * 180 / pi)",
    "np.rad2deg": "({} * 180 / pi)",
    "np.log": "log({})",
    "np.absolute": "abs({})",
    "np.fabs": "abs({})",
    "np.rint": "round({})",
    "np.minimum": "pmin({}, {})",
    "np.maximum": "pmax({}, {})",
    "np.greater": "({} > {})",
    "np.greater_equal": "({} >= {})",
    "np.less": "({} < {})",
    "np.less_equal": "({} <= {})",
    "np.equal": "({} == {})",
    "np.not_equal": "({} != {})",
    "np.logical_xor": "xor({}, {})",
}
#: A function that formulas know under both NumPy's name and R's goes by R's.
_R_NAMES = {function: name for name, function in ROWWISE.items() if not name.startswith("np.")}


def translate(node: Expression, columns: Mapping[str, Column]) -> str:
    """R code that is evaluated among the columns of the data. Operations come in parentheses."""
    if node.kind == "constant":
        code = literal(node.value)
        return f"({code})" if code.startswith("-") else code
    if node.kind == "column":
        return _column(columns[node.value])
    if node.kind == "supplied":
        raise GamlabError(
            f"{node.text} has no equivalent in R, as {node.value}() is your own function. "
            "Add its result to the data, or use compare_mgcv(), which sends R the values."
        )
    if node.learned is not None:
        return _transform(node, node.learned, translate(node.arguments[0], columns))
    return _rowwise(node, columns)


def column_reference(name: str) -> str:
    return name if is_name(name) else call("get", literal(name))


def _column(column: Column) -> str:
    name = column_reference(column.name)
    if column.kind == "datetime":
        return f'(as.numeric(as.POSIXct({name}, tz = "UTC")) / 86400)'
    if column.kind == "timedelta":
        return f'as.numeric({name}, units = "days")'
    return (
        call("ordered", name, levels=literal(column.categories or column.levels)) if column.ordered else name
    )


def _rowwise(node: Expression, columns: Mapping[str, Column]) -> str:
    name = _R_NAMES.get(ROWWISE[node.value], node.value)
    if name == "[polym]":
        learned = node.arguments[0].learned or {}
        variables = (translate(one.arguments[0], columns) for one in node.arguments)
        return call(
            "polym", *variables, degree=literal(learned["degree"]), raw=literal("recurrence" not in learned)
        )
    arguments = [translate(argument, columns) for argument in node.arguments]
    named = {option: translate(value, columns) for option, value in node.options.items()}
    if name in COMPARISONS and any(columns[source].kind == "datetime" for source in node.sources):
        arguments = [_as_days(one) or code for one, code in zip(node.arguments, arguments, strict=True)]
    if name in _OPERATORS:
        return f"({f' {name} '.join(arguments)})"
    if name in _TEMPLATES:
        return _TEMPLATES[name].format(*arguments, *named.values())
    if name == "clip":
        given = dict(zip(("x", "lower", "upper"), arguments, strict=False)) | named
        limits = {"lower": "-Inf", "upper": "Inf"} | {
            key: code for key, code in given.items() if code != "NULL"
        }
        return "pmin(pmax({x}, {lower}), {upper})".format(**limits)
    if name.startswith("np."):
        raise GamlabError(
            f"{node.text} has no equivalent in R, which lacks {name}(). Add its result to the data."
        )
    return call(name, *arguments, **named)


def _as_days(node: Expression) -> str | None:
    """A constant such as "2020-12-31" as a number. Other text, such as "4", R reads for itself."""
    if node.kind == "constant" and isinstance(node.value, str) and not node.value.isdecimal():
        with suppress(ValueError):
            return literal(as_days(node.value))
    return None


def _transform(node: Expression, learned: Mapping[str, Any], x: str) -> str:
    constants = {name: literal(value) for name, value in learned.items() if name != "contrast"}
    match node.value:
        case "center" | "standardize" | "scale" | "minmax":
            shifted = f"({x} - {constants['shift']})"
            return shifted if learned["divisor"] == 1 else f"({shifted} / {constants['divisor']})"
        case "poly":
            return call(
                "poly", x, constants["degree"], **({} if "recurrence" in learned else {"raw": "TRUE"})
            )
        case "bs" | "ns":
            return _spline(node.value, learned, x)
        case "pca":
            return f"(sweep({x}, 2, {constants['shift']}) %*% {constants['loadings']})"
        case "cut":
            options = {"right": constants["right"], "include.lowest": constants["closed"]}
            options["labels"] = "FALSE" if learned["labels"] is None else constants["labels"]
            return call("cut", x, constants["edges"], ordered_result=constants["ordered"], **options)
        case "as.numeric":
            return (
                call("as.numeric", x) if learned["levels"] is None else call("match", x, constants["levels"])
            )
    labels = {} if learned["labels"] == learned["levels"] else {"labels": constants["labels"]}
    return call("ordered" if learned["ordered"] else "factor", x, levels=constants["levels"], **labels)


def _spline(function: str, learned: Mapping[str, Any], x: str) -> str:
    knots, degree, (functions, kept) = (
        learned["knots"],
        learned.get("degree", 3),
        learned["coefficients"].shape,
    )
    options = {"knots": knots[degree + 1 : -degree - 1], "Boundary.knots": knots[[0, -1]]}
    options |= {"degree": degree} if function == "bs" else {}
    # A natural spline loses two functions to its end conditions.
    options |= {"intercept": True} if functions - kept == 2 * (function == "ns") else {}
    return call(f"splines::{function}", x, **{name: literal(value) for name, value in options.items()})
