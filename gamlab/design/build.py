"""Learning a design from the training rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from gamlab.design.design import Design, T, in_sequence
from gamlab.design.orthogonalization import Orthogonalization
from gamlab.design.sparsity import sparse_terms
from gamlab.errors import FormulaError
from gamlab.frame.variables import Variables
from gamlab.limits import MAX_BORDER, MAX_COEFFICIENTS, MAX_LEVEL_COEFFICIENTS, MAX_LEVEL_WIDTH
from gamlab.matrix.builder import MatrixBuilder
from gamlab.terms.base import Term
from gamlab.terms.build import build_smooths
from gamlab.terms.data import TermData
from gamlab.terms.parametric import ParametricTerm, parametric_terms
from gamlab.terms.parametric_penalties import GivenPenalties, with_penalties
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.spec import ModelSpec


def build_design(
    spec: ModelSpec,
    variables: Variables,
    builder: MatrixBuilder,
    *,
    knots: Mapping[str, Sequence[float]],
    select: bool = False,
    penalties: Mapping[str, GivenPenalties] | None = None,
) -> Design:
    """Learn every parametric and penalized term. Local smoothers are left to backfitting."""
    _check_knots(spec, knots)
    times = ((name, expression.time) for name, expression in variables.expressions.items())
    dates = {name: time for name, time in times if time and time.kind == "datetime"}
    data = TermData(variables.described, builder, knots, select, dates)
    parametric, smooth = list[ParametricTerm](), list[SmoothTerm]()
    for index, side in enumerate(spec.right_sides):
        parametric += _in_side(
            parametric_terms(side, variables.described, variables.rows), index, side.sharing
        )
        smooth += _in_side(build_smooths(side, data, spec.beside(index)), index, side.sharing)
    design = Design(in_sequence(with_penalties(parametric, penalties or {})), (), ()).with_smooths(smooth)
    if (sparse := sparse_terms(design.term_calls, design.size)) or any(one.is_sparse for one in smooth):
        design = design.with_sparse(sparse)
    dense = sum(term.size for term in design.terms if not term.is_sparse)
    if dense > MAX_COEFFICIENTS:
        raise FormulaError(
            f"The model has {dense:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. Lower k, or drop "
            f"terms. Those of a factor with many levels do not count, up to {MAX_LEVEL_WIDTH} for each level."
        )
    if design.size - dense > MAX_LEVEL_COEFFICIENTS or design.size * dense > MAX_BORDER:
        raise FormulaError(
            f"The model has {design.size - dense:,} coefficients for the levels of its factors, and "
            f"{dense:,} others. The limit is {MAX_LEVEL_COEFFICIENTS:,} for the first, and {MAX_BORDER:,} "
            "for all of them times the second. Lower k, or drop terms."
        )
    return replace(
        design, orthogonalizations=_orthogonalizations(design.parametric, len(spec.predictors), builder)
    )


def _in_side(terms: list[T], index: int, sharing: tuple[int, ...]) -> list[T]:
    """Terms that were built for the first formula, moved to another."""
    if not index:
        return terms
    place = (
        {"predictor": sharing[0], "sharing": sharing, "shared_side": index}
        if sharing
        else {"predictor": index}
    )
    return [one.updated(label=one.numbered(one.label, index), **place) for one in terms]


def parametric_design(
    terms: Sequence[ParametricTerm], predictors: int, builder: MatrixBuilder, aliased: Collection[int] = ()
) -> Design:
    """The design of these terms alone, orthogonalized without the columns that are known to be `aliased`."""
    placed = in_sequence(terms)
    return Design(placed, (), _orthogonalizations(placed, predictors, builder, aliased))


def _orthogonalizations(
    placed: Sequence[ParametricTerm], predictors: int, builder: MatrixBuilder, aliased: Collection[int] = ()
) -> tuple[Orthogonalization, ...]:
    by_predictor = ([term for term in placed if term.predictor == index] for index in range(predictors))
    return tuple(Orthogonalization.learn(own, builder, aliased) for own in by_predictor)


def _check_knots(spec: ModelSpec, knots: Mapping[str, Sequence[float]]) -> None:
    known = dict.fromkeys(name for term in spec.smooths if term.has_matrix for name in term.covariates)
    if unused := [name for name in knots if name not in known]:
        choices = f"They use {', '.join(known)}." if known else "Leave out knots=."
        raise FormulaError(f"knots names {unused[0]!r}, which no penalized smooth uses. {choices}")


def with_dense(design: Design, builder: MatrixBuilder, is_chosen: Callable[[Term], bool]) -> Design | None:
    """The design with the chosen terms no longer sparse, if that changes it and stays within limits."""
    sparse = [term for term in design.terms if term.is_sparse]
    left = {term for term in sparse if not is_chosen(term)}
    if len(left) == len(sparse) or design.size - sum(term.size for term in left) > MAX_COEFFICIENTS:
        return None
    design = design.with_sparse(left)
    orthogonalizations = _orthogonalizations(design.parametric, design.n_predictors, builder)
    return replace(design, orthogonalizations=orthogonalizations)
