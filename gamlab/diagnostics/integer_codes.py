"""Linear terms whose numbers may be the codes of categories."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.fitting.fitted import FittedModel, Outcome, cached
from gamlab.inference.wald import chisq_test
from gamlab.linalg import eigen
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.model_matrix import ModelMatrix, Part
from gamlab.terms.base import Term
from gamlab.threads import single_blas

MOST_CODES = 12
#: A factor is clearly better below this p-value, if BIC agrees and it removes this share of the deviance.
CLEAR_P_VALUE = 1e-3
CLEAR_SHARE = 1e-3
_FIRST_ROWS = 100
#: The model already spans a combination of the indicators that keeps less than this share of its information.
_SPANNED = 1e-3


@cached("integer codes")
def integer_codes(model: FittedModel) -> dict[str, tuple[int, ...]]:
    """The values of each numeric column that enters the model as it is and holds only a few whole numbers."""
    frames, found = model.rows("Looking for integer codes").frames, {}
    for name in model.variables.predictors:
        variable = model.variables.described.get(name)
        column = model.variables.columns.get(name)
        if not (variable and column and column.kind == "number" and variable.levels is None) or column.means:
            continue
        if float(column.minimum or 0).is_integer() and float(column.maximum or 0).is_integer():
            values = frames.reduce(partial(_few_values, name), np.union1d)
            if len(values) <= MOST_CODES and (values == np.rint(values)).all():
                found[name] = tuple(map(int, values))
    return found


def _few_values(name: str, frame: Frame) -> Array:
    """The distinct values, or too many of them. The first rows usually settle it."""
    values = frame.values[name]
    seen = np.unique(values[:_FIRST_ROWS])
    if len(seen) <= MOST_CODES:
        seen = np.union1d(seen, values[~np.isin(values, seen)])
    return seen[: MOST_CODES + 1]


@cached("notes on integer codes")
def integer_code_notes(model: FittedModel) -> tuple[str, ...]:
    """A note for each linear term of a few whole numbers that fits clearly better as a factor."""
    uses = Counter((k, name) for e in model.design.terms for k in e.predictors for name in _sources(model, e))
    linear = [
        term
        for term in model.design.parametric
        if len(term.variables) == 1
        and not (term.penalties or term.sharing)
        and uses[term.predictor, term.variables[0]] == 1
    ]
    codes = integer_codes(model)
    suspects = [term for term in linear if len(codes.get(term.variables[0], ())) > 2]
    # The test needs a likelihood that is a sum over independent rows.
    if not suspects or model.settings.is_dependent or model.spec.follow_up:
        return ()
    notes = []
    with single_blas:
        # With the fitted predictors as their offsets, the frames need no term evaluated again.
        pairs = model.rows("Testing integer codes").pairs()
        frames = pairs.map(lambda pair: replace(pair[0], offset=pair[1].eta))
        matrix = model.design.matrix(MatrixBuilder(frames), reused=False)
        for term in suspects:
            (name,) = term.variables
            gain, df = _gain_as_factor(model, matrix, term, np.array(codes[name]))
            if (p_value := _clear_p_value(model, gain, df)) is not None:
                shown = name if name.isidentifier() else f"`{name}`"
                notes.append(
                    f"{term.label} holds only {len(codes[name])} whole numbers, and fits clearly better "
                    f"as a factor (p {f'= {p_value:.1g}' if p_value > 1e-16 else '< 1e-16'}). "
                    f"If they are codes, write C({shown})."
                )
    return tuple(notes)


def _sources(model: FittedModel, term: Term) -> set[str]:
    """The columns whose shape a term decides. An interaction leaves that to the main effects."""
    if not term.is_smooth and len(term.variables) > 1:
        return set()
    return {source for name in term.variables for source in model.variables[name].sources}


def _gain_as_factor(model: FittedModel, matrix: ModelMatrix, term: Term, codes: Array) -> tuple[float, int]:
    """The score statistic for adding an indicator of each code, as a deviance, and its degrees of freedom."""
    fit = model.fit
    sums = partial(_score_sums, model.without_rows(), term, codes)
    score, information, stored = matrix.parts.total(sums)
    cross = matrix.stored.inner_gradient(stored)
    inverse = fit.unwidened.mapped(model.design.orthogonalized)
    if not (information > 0).all():
        return 0.0, 0
    root = np.sqrt(information)
    explained = cross.T @ (inverse @ cross) / fit.scale / np.outer(root, root)
    values, vectors = eigen(np.eye(len(codes)) - explained)
    is_new = np.abs(values) > _SPANNED
    # Where the line fits very badly, the observed information can be negative. One is its upper bound.
    values = np.where(values < 0, 1.0, values)
    return float(((score / root @ vectors[:, is_new]) ** 2 / values[is_new]).sum()), int(is_new.sum())


def _score_sums(model: FittedModel, term: Term, codes: Array, part: Part) -> tuple[Array, Array, Array]:
    """For the indicators D: the loss's gradient, the diagonal of ``D.T W D``, and ``X.T W D``."""
    block, frame, family, own = part.block(), part.frame, model.fit.family, term.predictor
    assert frame.offset is not None
    outcome = Outcome(family.observe(frame, model.response), frame.offset)
    gradient, weights = family.derivatives(*outcome).gradient[own], family.information(*outcome)[own]
    groups, count = np.searchsorted(codes, frame.values[term.variables[0]]), len(codes)
    cross = [block.transposed_times(weights * (groups == group)) for group in range(count)]
    score, information = (np.bincount(groups, one, count) for one in (gradient, weights[own]))
    return score, information, np.column_stack(cross)


def _clear_p_value(model: FittedModel, gain: float, df: int) -> float | None:
    """The test's p-value if the gain is clear, and otherwise None."""
    scale, spare = model.fit.scale, model.df_resid - df
    if not df or spare < 1 or gain < CLEAR_SHARE * model.fit.deviance:
        return None
    if model.has_scale:
        scale = max(scale * model.df_resid - gain, 1e-12 * gain) / spare
    p_value = chisq_test(gain / scale, df, spare if model.has_scale else None).p_value
    is_clear = p_value < CLEAR_P_VALUE and gain / scale > df * math.log(model.counts.used)
    return p_value if is_clear else None
