"""Expressions must call known functions, and give one value, or one row of values, for each row."""

from __future__ import annotations

from inspect import signature
from itertools import islice
from typing import Any

import numpy as np

from gamlab.design.replay import Variables
from gamlab.formula.expression import TRANSFORMS, Expression
from gamlab.formula.functions import ROWWISE
from gamlab.formula.transforms import MAX_COLUMNS
from gamlab.report.archive import require
from gamlab.report.integrity.shapes import measure

#: More than the longest formula can hold, with the arguments that are watched for extrapolation.
_MAX_NODES = 500_000
_MAKE_MATRICES = ("cbind", "poly", "bs", "ns", "pca")
#: By the name of a learned constant, the shape of those that are arrays.
_ARRAYS = {"recurrence": "terms degree", "knots": "k", "coefficients": "b c", "edges": "e", "loadings": "p n"}
_MAX_DEGREE = 50


def check_expressions(variables: Variables) -> None:
    nodes = (node for expression in variables.expressions.values() for node in expression.walk())
    require(
        next(islice(nodes, _MAX_NODES, None), None) is None, "its expressions are longer than any formula"
    )
    for name, expression in variables.expressions.items():
        require(expression.kind != "constant", f"{name} reads no column")
        require(set(expression.sources) <= variables.columns.keys(), f"{name} reads an unknown column")
        is_matrix = _is_matrix(expression)
        require(is_matrix in (None, variables[name].suffixes is not None), f"{name} has lost its shape")


def _is_matrix(node: Expression) -> bool | None:
    """Check a node, and say whether it has several columns. Of a user's function that is not known."""
    if node.kind == "constant":
        require(not _holds_array(node.value), "a constant is an array")
        return False
    require(isinstance(node.value, str), "an expression has no name")
    if node.kind == "column":
        require(not node.operands, "a column has arguments")
        return False
    shapes = [_is_matrix(operand) for operand in node.operands]
    require(
        any(operand.kind != "constant" for operand in node.operands), f"{node.value:.40}() reads no column"
    )
    if node.kind == "supplied":
        return None
    is_known = node.kind == "call" and node.value in (ROWWISE if node.learned is None else TRANSFORMS)
    require(is_known, f"it calls {node.value!r:.40}, which is no function for formulas")
    if node.learned is None:
        _check_rowwise(node, shapes)
    else:
        require(node.arguments and node.arguments[0].kind != "constant", f"{node.value}() reads no column")
        require(shapes[0] in (None, node.value == "pca"), f"{node.value}() reads the wrong number of columns")
        _check_learned(node.value, node.learned)
    return True if node.value in _MAKE_MATRICES or True in shapes else None if None in shapes else False


def _check_rowwise(node: Expression, shapes: list[bool | None]) -> None:
    """Lists of constants would broadcast against the rows."""
    is_test = node.value == "%in%"
    for operand in node.operands[: 1 if is_test else None]:
        require(not isinstance(operand.value, tuple), f"{node.value}() is given a list for a column")
    require(
        not is_test or shapes[0] is not True and node.operands[-1].kind == "constant", "%in% lost its list"
    )


def _check_learned(function: str, learned: dict[str, Any]) -> None:
    signature(TRANSFORMS[function].apply).bind(None, **learned)
    arrays = {
        name: (_ARRAYS | {"shift": "p"} if function == "pca" else _ARRAYS).get(name) for name in learned
    }
    sides = measure(learned, **{name: pattern for name, pattern in arrays.items() if pattern})
    require(max(sides.values(), default=0) <= 100 * MAX_COLUMNS, f"{function}() has too many constants")
    for name, value in learned.items():
        if name in ("shift", "divisor", "first") and not arrays[name]:
            require(np.ndim(value) == 0, f"the {name} of {function}() is not one number")
        elif name == "degree":
            require(
                type(value) is int and 0 <= value <= _MAX_DEGREE, f"{function}() has an impossible degree"
            )
    if "recurrence" in learned:
        require(sides["terms"] - 1 == sides["degree"] == learned["degree"], "poly() has lost its degree")
    require(
        max(sides.get("c", 0), sides.get("n", 0)) <= 5 * MAX_COLUMNS, f"{function}() has too many columns"
    )


def _holds_array(value: Any) -> bool:
    if isinstance(value, tuple | dict):
        return any(map(_holds_array, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray)
