"""The parametric columns of the model matrix, in R's order and under patsy's names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from math import prod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from gamlab.arrays import Array
from gamlab.data.frame import Contrast, Frame, Variable
from gamlab.data.values import Level, positions
from gamlab.errors import DataError, FormulaError
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.matrix.component import Component, Grouping, Margin, row_kron
from gamlab.matrix.levels import LevelPlacement
from gamlab.messages import listing
from gamlab.saved import Saved, require, require_sizes
from gamlab.terms.base import Term
from gamlab.terms.smooth_term import TermPenalty
from gamlab.terms.spec import PredictorSpec

_MAX_POLYNOMIAL_LEVELS = 95
_MAX_FACTORS_IN_TERM = 8
_MAX_SATURATED_LEVELS = 50
_CONTRASTS = {name: getattr(patsy, name) for name in ("Sum", "Poly", "Helmert", "Diff")}


@dataclass(frozen=True, eq=False)
class Coding(Saved, tag="coding"):
    """How one variable enters a product. A factor is `full` if it has a column for every level."""

    variable: Variable
    full: bool = False

    @property
    def size(self) -> int:
        """The number of columns, found without building a contrast that may be too large."""
        levels, contrast = self.variable.levels, self.variable.contrast
        if levels is None or contrast and contrast.name in ("Matrix", "Coded"):
            return len(self.suffixes)
        return len(levels) - (not self.full)

    @property
    def indicates_all(self) -> bool:
        """Whether a factor's columns are the indicators of all its levels."""
        return self.full and not (self.variable.contrast and self.variable.contrast.codes_full_rank)

    @property
    def suffixes(self) -> tuple[str, ...]:
        if self.variable.levels is None:
            return self.variable.suffixes or ("",)
        if self.indicates_all:
            return tuple(f"[{level}]" for level in self.variable.levels)
        if self.omitted is not None:
            return tuple(
                f"[T.{level}]" for code, level in enumerate(self.variable.levels) if code != self.omitted
            )
        return self._contrasts[1]

    @cached_property
    def omitted(self) -> int | None:
        """The code of the level without a column, under treatment coding."""
        contrast = self.variable.contrast or Contrast("Treatment")
        if self.full or self.variable.levels is None or contrast.name != "Treatment":
            return None
        return 0 if contrast.argument is None else _position(self.variable, contrast.argument)

    @property
    def reference(self) -> Level | None:
        """That level, if the factor has a contrast."""
        levels = self.variable.levels
        return (
            levels[self.omitted] if levels and self.omitted is not None and self.variable.contrast else None
        )

    @cached_property
    def indicated(self) -> Array | None:
        """The codes of the levels, if each column is the indicator of one."""
        if self.variable.levels is None or not (self.indicates_all or self.omitted is not None):
            return None
        return np.delete(np.arange(len(self.variable.levels)), [] if self.omitted is None else self.omitted)

    @cached_property
    def _contrasts(self) -> tuple[Array, tuple[str, ...]]:
        return _contrast_matrix(self.variable, self.full)

    def rows(self, frame: Frame) -> Array:
        values = frame.values[self.variable.name]
        if self.variable.levels is None:
            return values if values.ndim == 2 else values[:, None]
        if self.indicated is not None:
            return (values[:, None] == self.indicated).astype(float)
        return self._contrasts[0].take(values, axis=0)


def _position(variable: Variable, level: Any) -> int:
    """Where a level stands. As in patsy, a whole number that is not a level is a position."""
    levels = variable.levels or ()
    if isinstance(level, Level) and (position := positions([level], levels)[0]) >= 0:
        return position
    if isinstance(level, int) and -len(levels) <= level < len(levels):
        return level % len(levels)
    raise DataError(f"In {variable.name}, {level!r} is not among the levels: {listing(levels, 30)}.")


def _contrast_matrix(variable: Variable, is_full: bool) -> tuple[Array, tuple[str, ...]]:
    """The columns, with a row for each level, and what each adds to the name."""
    names = [str(level) for level in variable.levels or ()]
    contrast = variable.contrast or Contrast("Treatment")
    arguments = [] if contrast.argument is None else [contrast.argument]
    if arguments and contrast.name == "Sum":
        arguments = [names[_position(variable, contrast.argument)]]
    if contrast.name == "Poly" and len(names) > _MAX_POLYNOMIAL_LEVELS:
        raise DataError(
            f"{variable.name!r} has {len(names):,} ordered levels, and polynomial contrasts allow "
            f"{_MAX_POLYNOMIAL_LEVELS}. Use C({variable.name}, Treatment), or a smooth of its numbers."
        )
    try:
        if contrast.name == "Coded":
            coded = patsy.ContrastMatrix(*contrast.argument[is_full])
        elif contrast.name != "Matrix":
            coded = code_contrast_matrix(is_full, names, _CONTRASTS[contrast.name](*arguments))
        else:
            matrix = np.array(contrast.argument, dtype=float).reshape(len(contrast.argument), -1)
            coded = patsy.ContrastMatrix(matrix, [f"[custom{j}]" for j in range(matrix.shape[1])])
    except (patsy.PatsyError, TypeError, ValueError) as error:
        raise FormulaError(f"The contrast of {variable.name} cannot be used: {error}.") from None
    if len(coded.matrix) != len(names) or not np.isfinite(coded.matrix).all():
        raise FormulaError(
            f"The contrast of {variable.name} needs a row of numbers for each of {listing(names)}."
        )
    return coded.matrix, tuple(coded.column_suffixes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ParametricTerm(Term, tag="parametric term"):
    """A product of variables, or with no covariates the intercept.

    Attributes
    ----------
    column_names : tuple of str
    products : tuple of tuple of Coding
        The runs of columns, each a product whose last member varies fastest. There are several when a
        term must also span lower terms that the formula leaves out, as ``a:b`` does alone.
    penalties, null_dimension
        Any that ``paraPen`` gives it, and the number of directions that they then leave free.
    """

    column_names: tuple[str, ...]
    products: tuple[tuple[Coding, ...], ...]
    penalties: tuple[TermPenalty, ...] = ()
    null_dimension: int = 0

    is_linear = True
    link_id: ClassVar[None] = None
    angles: ClassVar[int] = 0
    penalty_names: ClassVar[tuple[str, ...]] = ()

    def check_state(self) -> None:
        sizes = [[coding.size for coding in codings] for codings in self.products]
        for own in sizes:
            require_sizes(own, MAX_COEFFICIENTS, self.label)
        require(sum(map(prod, sizes)) == self.size, f"{self.label} has miscounted its columns")
        require(all(one.root.shape[-1] == self.size for one in self.penalties), "a penalty is misshapen")

    @property
    def size(self) -> int:
        return len(self.column_names)

    @property
    def names(self) -> list[str]:
        return [self.numbered(name, self.side) for name in self.column_names]

    @property
    def references(self) -> dict[str, Level]:
        """The reference level of each factor that has one."""
        found = {coding.variable.name: coding.reference for codings in self.products for coding in codings}
        return {name: level for name, level in found.items() if level is not None}

    def rows(self, frame: Frame) -> Array:
        if not self.covariates:
            return np.ones((len(frame), 1))
        runs = [row_kron([coding.rows(frame) for coding in codings]) for codings in self.products]
        return runs[0] if len(runs) == 1 else np.hstack(runs)

    def by_levels(self, copies: Sequence[Term]) -> LevelPlacement | None:
        (codings, *others) = self.products
        factors = [one for one in codings if one.variable.levels is not None]
        if others or self.penalties or not factors or any(one.variable.suffixes for one in codings):
            return None
        has_columns = np.ones(1, dtype=bool)
        for one in factors:
            if one.indicated is None:
                return None
            has_columns = np.outer(
                has_columns, np.arange(len(one.variable.levels or ())) != one.omitted
            ).ravel()
        names = tuple(one.variable.name for one in factors)
        grouping = Grouping(names, tuple(len(one.variable.levels or ()) for one in factors))
        margins = tuple(Margin((one.variable.name,)) for one in codings if one not in factors)
        return LevelPlacement(Component(margins), grouping, has_columns, self.start, self.predictor)

    def component(self) -> Component | None:
        """The same columns as one component, or None if a variable is a matrix or the cells are too many."""
        members = {
            coding.variable.name: coding.variable for codings in self.products[::-1] for coding in codings
        }
        factors = {name: len(member.levels) for name, member in members.items() if member.levels is not None}
        if any(member.suffixes for member in members.values()):
            return None
        margins = tuple(Margin((name,)) for name in members if name not in factors)
        if not factors:
            return Component(margins)
        grouping = Grouping(tuple(factors), tuple(factors.values()))
        if grouping.cells * self.size > 2 * MAX_COEFFICIENTS**2:
            return None
        if (
            len(self.products) == 1
            and grouping.cells == self.size
            and all(coding.indicates_all for coding in self.products[0] if coding.variable.levels)
        ):
            return Component(margins, grouping=grouping)
        codes = np.indices(grouping.levels).reshape(len(factors), -1)
        cells = {name: np.ones(grouping.cells) for name in members} | dict(zip(factors, codes, strict=True))
        coding = self.rows(Frame(pd.RangeIndex(grouping.cells), cells))
        return Component(margins, grouping=Grouping(grouping.variables, grouping.levels, coding))


INTERCEPT = ParametricTerm("Intercept", (), column_names=("Intercept",), products=((),))


def joined_rows(terms: Sequence[Term], frame: Frame) -> Array:
    """The columns of some terms, side by side."""
    columns = np.empty((sum(term.size for term in terms), len(frame)))
    return np.concatenate([term.rows(frame).T for term in terms], out=columns).T


def parametric_terms(
    predictor: PredictorSpec, variables: Mapping[str, Variable], rows: int
) -> list[ParametricTerm]:
    """The intercept and the parametric terms, each coded so that it adds only what earlier terms lack."""
    terms = [()] * (predictor.intercept or predictor.drops_intercept) + list(predictor.terms)
    # In mgcv's products, the variable that these sorted terms name first varies fastest.
    rank = {name: position for position, name in enumerate(dict.fromkeys(chain(*terms)))}
    spanned: dict[frozenset[str], set[Any]] = defaultdict(set)
    built, size = [], 0
    for term in terms:
        _check_factors(term, variables, rows)
        numbers = frozenset(name for name in term if variables[name].levels is None)
        slowest_first = sorted(term, key=rank.__getitem__, reverse=True)
        choices = pick_contrasts_for_term(patsy.Term(term), numbers, spanned[numbers])
        products = tuple(
            tuple(
                Coding(variables[name], full.get(name, False))
                for name in slowest_first
                if name in numbers or name in full
            )
            for full in choices
        )
        size += sum(prod(coding.size for coding in codings) for codings in products)
        if size > MAX_COEFFICIENTS:
            raise DataError(
                f"With {':'.join(term)!r} the model has {size:,} parametric coefficients, and the limit is "
                f'{MAX_COEFFICIENTS:,}. Leave out identifiers, or use a random effect, s(factor, bs="re").'
            )
        label, names = ":".join(term) or "Intercept", _column_names(term, products)
        built.append(ParametricTerm(label, term, column_names=names, products=products))
    return [term for term in built[predictor.drops_intercept :] if term.products]


def _check_factors(term: tuple[str, ...], variables: Mapping[str, Variable], rows: int) -> None:
    factors = {name: levels for name in term if (levels := variables[name].levels) is not None}
    if len(factors) > _MAX_FACTORS_IN_TERM:
        raise FormulaError(
            f"{':'.join(term)} crosses {len(factors)} factors; the limit is {_MAX_FACTORS_IN_TERM}."
        )
    for name, levels in factors.items():
        if len(levels) < 2:
            raise DataError(f"{name!r} has only the level {levels[0]!r} in the rows used. Leave it out.")
        if len(levels) == rows > _MAX_SATURATED_LEVELS:
            raise DataError(
                f"{name!r} has a different level in each of the {len(levels):,} rows, so it identifies them. "
                "Leave it out."
            )


def _column_names(term: tuple[str, ...], products: tuple[tuple[Coding, ...], ...]) -> tuple[str, ...]:
    names = []
    for codings in products:
        members = [coding.variable.name for coding in codings]
        for suffixes in product(*(coding.suffixes for coding in codings)):
            suffix = dict(zip(members, suffixes, strict=True))
            names.append(":".join(name + suffix[name] for name in term if name in suffix) or "Intercept")
    return tuple(names)
