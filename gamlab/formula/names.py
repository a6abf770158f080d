"""Resolving the names in a piece of syntax to columns, functions and the caller's constants."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from numbers import Real
from operator import length_hint
from types import ModuleType
from typing import Any

import numpy as np

from gamlab.data.frame import Contrast
from gamlab.data.source import absent_column
from gamlab.errors import GamlabError
from gamlab.formula.expression import TRANSFORMS, Expression, plain
from gamlab.formula.functions import CONSTANT, MAX_SEQUENCE, NAMED_VALUES, ROWWISE, SYNONYMS
from gamlab.formula.spec import Origin
from gamlab.formula.syntax import Node
from gamlab.formula.transforms import SUMMARIES

MAX_DEPTH = 150

SMOOTHS = ("s", "te", "ti", "ridge", "lo", "smooth")

_BUILT_IN = ROWWISE | CONSTANT | SUMMARIES | {name: transform.learn for name, transform in TRANSFORMS.items()}
_METHODS = {name: name for name in ("mean", "median", "min", "max", "sum", "var", "quantile")}
_METHODS |= {"std": "sd", "abs": "abs", "round": "round", "clip": "clip", "isin": "%in%", "astype": "float"}
_KEYWORDS = {"from": "start", "length": "length_out", "a_min": "lower", "a_max": "upper", "contr": "contrast"}
_ADVICE = {
    "t2": "Use te() or ti().",
    "interaction": 'Write a:b for a term. For by=, add a column such as data.a + "." + data.b.',
    "droplevels": "Leave it out, because levels without rows are dropped anyway.",
    "cr": 'Use s(x, bs="cr"), or ns(x, df) without a penalty.',
    "cc": 'Use s(x, bs="cc").',
    **dict.fromkeys(
        ["is.na", "np.isnan", "np.nan_to_num"], "Incomplete rows are dropped first, so fill gaps in the data."
    ),
}
_ABSENT = object()


@contextmanager
def pointing_at(origin: Origin) -> Iterator[None]:
    """Turn a function's complaint about its arguments into an error with a caret."""
    try:
        yield
    except GamlabError:
        raise
    except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
        complaint = re.sub(r"^\S*(<lambda>|_\w+)\(\)", "the function", str(error))
        raise origin.error(f"Cannot evaluate this: {complaint}.") from None


class Names:
    """The columns and the caller's scope. Functions and columns never shadow each other."""

    def __init__(self, columns: Sequence[str], scope: Mapping[str, Any]) -> None:
        self.columns = dict.fromkeys(columns)
        self.scope = scope
        self.functions: dict[str, Callable[..., Any]] = {}

    def variable(self, node: Node) -> Expression:
        """An expression that must read the data."""
        expression = self.resolve(node)
        if expression.sources:
            return expression
        named = next((item for item in (node, *node.children) if item.kind == "name"), None)
        cause = absent_column(named.value, list(self.columns)) if named else "This reads no column."
        raise (named or node).origin.error(f"{cause} Rows come only from the data.")

    def constant(self, node: Node) -> Any:
        """The value of an option, in which no name is a column."""
        expression = Names((), self.scope).resolve(node)
        if expression.kind != "constant":
            raise node.origin.error("An option must be a constant.")
        return expression.value

    def resolve(self, node: Node, depth: int = 0) -> Expression:
        if depth > MAX_DEPTH:
            raise node.origin.error(f"This expression is more than {MAX_DEPTH} operations deep.")
        if node.kind in ("name", "quoted") and node.value in self.columns:
            return Expression("column", node.value, text=node.value)
        with pointing_at(node.origin):
            if node.kind in ("name", "quoted"):
                return self._named_constant(node)
            if node.kind == "literal":
                return Expression("constant", plain(node.value), text=node.text)
            if node.kind == "group":
                return self.resolve(node.children[0], depth + 1)
            if node.kind == "keyword":
                raise node.origin.error("A named argument cannot stand here. To compare, use ==.")
            return self._call(node, depth + 1)

    def _named_constant(self, node: Node) -> Expression:
        value = self._outside(node.value)
        if value is not _ABSENT and length_hint(value) <= MAX_SEQUENCE:
            with suppress(TypeError):
                return Expression("constant", plain(value), text=node.text)
        if self.columns:
            raise node.origin.error(absent_column(node.value, list(self.columns)))
        raise node.origin.error(
            f"{node.value!r} is not a constant in your scope, and an option cannot read the data. "
            "If it is text, put it in quotes."
        )

    def _outside(self, name: str) -> Any:
        """A value that is not a column. The caller may redefine ``T``, ``F`` and ``pi``, as in R."""
        name = self._canonical(name)
        if name in NAMED_VALUES and not (name in ("T", "F", "pi") and np.isscalar(self.scope.get(name))):
            return NAMED_VALUES[name]
        head, *attributes = name.split(".")
        value = _ABSENT if head == "np" else self.scope.get(head, _ABSENT)
        for attribute in attributes:
            public = isinstance(value, ModuleType) and not attribute.startswith("_")
            value = getattr(value, attribute, _ABSENT) if public else _ABSENT
        return value

    def _canonical(self, name: str) -> str:
        head, dot, rest = name.partition(".")
        return f"np.{rest}" if dot and (head == "numpy" or self.scope.get(head) is np) else name

    def _call(self, node: Node, depth: int) -> Expression:
        if node.kind == "call" and node.value == "Q":
            name = self.constant(node.children[0]) if len(node.children) == 1 else None
            if name not in self.columns:
                raise node.origin.error(absent_column(str(name), list(self.columns)))
            return Expression("column", name, text=node.text)
        kind, function, children = self._function(node)
        if function == "float" and len(children) == 2 and children[1].text.strip("'\"") in ("int", "float"):
            truncates = "int" in children[1].text
            function, children = "trunc" if truncates else "float", children[:1]
        arguments, options = [], {}
        for position, child in enumerate(children):
            is_option = kind == "call" and function in TRANSFORMS and position > 0 and function != "pca"
            if child.kind != "keyword":
                arguments.append(self._argument(child, depth, is_option))
                continue
            keyword = child.value
            if kind == "call" and function not in ("list", "dict"):
                keyword = _KEYWORDS.get(keyword, keyword.replace(".", "_"))
            if keyword in options:
                raise child.origin.error(f"{child.value!r} is given twice.")
            # No value is missing by the time a summary sees it.
            if not (keyword == "na_rm" and function in SUMMARIES):
                self._check_keyword(kind, function, keyword, child)
                options[keyword] = self._argument(child.children[0], depth, function in TRANSFORMS)
        if kind == "call" and function == "pca":
            arguments = [Expression("call", "cbind", tuple(arguments), text=node.text)]
        if kind == "call" and function in TRANSFORMS:
            signature(_BUILT_IN[function]).bind(*arguments, **options)
        return Expression(kind, function, tuple(arguments), options, text=node.text).folded()

    def _argument(self, node: Node, depth: int, is_option: bool) -> Expression:
        """In ``poly(x, degree)`` the caller's number is meant, even if a column has that name."""
        if is_option and node.kind == "name" and isinstance(self._outside(node.value), Real | Contrast):
            return self._named_constant(node)
        return self.resolve(node, depth)

    def _check_keyword(self, kind: str, function: str, keyword: str, node: Node) -> None:
        if kind != "call":
            return
        parameters = signature(_BUILT_IN[function]).parameters
        if keyword not in parameters and not any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
            raise node.origin.error(
                f"{function}() has no argument {node.value!r}.{_nearest(keyword, parameters)}"
            )

    def _function(self, node: Node) -> tuple[str, str, tuple[Node, ...]]:
        """The kind and name of what a node calls, and its arguments."""
        if node.kind == "operator":
            unary = {"-": "np.negative", "+": "np.positive", "~": "!"} if len(node.children) == 1 else {}
            return "call", (SYNONYMS | unary).get(node.value, node.value), node.children
        if node.kind in ("sequence", "mapping", "index"):
            return "call", {"sequence": "list", "mapping": "dict", "index": "index"}[node.kind], node.children
        if node.kind == "method":
            return "call", self._method(node.value, node), node.children
        name = self._canonical(node.value)
        if SYNONYMS.get(name, name) in _BUILT_IN and name != "index":
            return "call", SYNONYMS.get(name, name), node.children
        if name in (*SMOOTHS, "offset"):
            raise node.origin.error(f"{name}() must be a term of its own on the right side, joined by +.")
        if callable(function := self._outside(name)):
            self.functions[name] = function
            return "supplied", name, node.children
        owner, _, method = name.rpartition(".")
        if owner in self.columns and owner != "np":
            column = replace(node, kind="name", value=owner, children=())
            return "call", self._method(method, node), (column, *node.children)
        known = [*_BUILT_IN, *SYNONYMS, *SMOOTHS, "offset"]
        advice = f" {_ADVICE[name]}" if name in _ADVICE else _nearest(name, known)
        place = replace(node.origin, end=node.origin.start + len(node.value))
        raise place.error(f"There is no function {node.value!r} for formulas.{advice}")

    def _method(self, name: str, node: Node) -> str:
        if name not in _METHODS:
            raise node.origin.error(
                f"The methods that a formula can call are {', '.join(_METHODS)}; not {name!r}."
            )
        return _METHODS[name]


def _nearest(name: str, known: Any) -> str:
    close = get_close_matches(name, list(known), 1)
    return f" Did you mean {close[0]!r}?" if close else ""
