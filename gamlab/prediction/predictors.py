"""Predictors, terms and their variances, for frames of evaluated variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from gamlab.arguments import as_list
from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions
from gamlab.errors import GamlabError
from gamlab.families.response import prior_weights
from gamlab.fitting.fitted import Fit, FittedModel
from gamlab.limits import TERM_ENTRIES, rows_at_once
from gamlab.linalg import BorderedEntries, Covariance, DenseGram
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.model_matrix import Part
from gamlab.messages import did_you_mean
from gamlab.prediction.tails import in_tails, model_rows, term_rows
from gamlab.terms.base import Term
from gamlab.threads import single_blas

#: Rows are predicted this many at a time, which bounds the memory for bases that must be stored.
BATCH_ROWS = 250_000
#: Up to this many rows, setting up blocks costs more than they save.
FEW_ROWS = 100
#: An inflation of a variance that is harmless in the fit, but that the stored columns can multiply by 1e5.
_INFLATED = 1e6


def find_terms(model: FittedModel, labels: str | Iterable[str] | None) -> list[Term]:
    """The terms with these labels. Spaces do not count, and a call's label means all its ``by`` levels."""
    found: list[Term] = []
    for label in () if labels is None else as_list(labels):
        bare = str(label).replace(" ", "").replace("(Intercept)", "Intercept")
        terms = model.design.terms
        named = [term for term in terms if term.label.replace(" ", "") == bare]
        named = named or [term for term in terms if any(bare == one.replace(" ", "") for one in term.aliases)]
        if not named:
            known = [term.label for term in terms]
            nearest = did_you_mean(label, known)
            raise GamlabError(f"The model has no term {label!r}.{nearest} Its terms are {', '.join(known)}.")
        found += [term for term in named if term not in found]
    return found


def least_predictors(model: FittedModel, frame: Frame, exclude: Collection[Term]) -> Array | None:
    """A predictor of positive terms alone is at least its offset. None if the model has no such terms."""
    if not (positive := [term for term in model.design.smooth if term.is_positive]):
        return None
    least = np.zeros((model.design.n_predictors, len(frame))) + (0 if frame.offset is None else frame.offset)
    for term in model.design.terms:
        if term in exclude or model.fit.aliased[term.columns].all():
            continue
        if term not in positive:
            least[list(term.predictors)] = -np.inf
        elif term.by and term.by_level is None:
            is_negative = (frame.values[term.by] < 0).reshape(len(frame), -1).any(axis=1)
            least[np.array(term.predictors)[:, None], is_negative] = -np.inf
    return least


def linear_predictors(
    model: FittedModel, frame: Frame, exclude: Collection[Term] = (), covariance: Covariance | None = None
) -> tuple[Array, Array]:
    """The predictors, of shape (K, n), and their covariances, of shape (K, K, n).

    The latter are empty without `covariance`. The frame need not hold the variables of excluded smooths.
    """
    design, fit = model.design, model.fit
    apart = [term for term in design.smooth if not term.has_matrix and term not in exclude]
    coefficients = np.where(design.mask([*exclude, *apart]), 0, fit.coefficients)
    unused = exclude if covariance else [*exclude, *apart]
    if len(frame) <= FEW_ROWS and len(frame) * design.size <= TERM_ENTRIES:
        eta, variances = _by_rows(model, frame, unused, coefficients, covariance)
    else:
        eta, variances = _by_blocks(model, frame, unused, design.orthogonalized(coefficients), covariance)
        beyond, step = in_tails(model, frame, unused), rows_at_once(design.size)
        for own in (beyond[start : start + step] for start in range(0, len(beyond), step)):
            eta[:, own], dense = _by_rows(model, frame.take(own), unused, coefficients, covariance)
            if covariance:
                variances[:, :, own] = dense
    if frame.offset is not None:
        eta += frame.offset
    for term in apart:
        eta[term.predictor] += term.values(frame, fit.coefficients)
    return eta, variances


def _by_rows(
    model: FittedModel, frame: Frame, unused: Collection[Term], beta: Array, covariance: Covariance | None
) -> tuple[Array, Array]:
    """The same from dense rows, which alone have the tails of shapes."""
    rows = model_rows(model, frame, unused) * model.design.in_predictor[:, None]
    loadings = (
        covariance.loadings(np.concatenate(rows)).reshape(*rows.shape[:2], -1)
        if covariance and len(frame)
        else rows[:, :0]
    )
    return rows @ beta, np.einsum("aij,bij->abi", loadings, loadings)


def _by_blocks(
    model: FittedModel, frame: Frame, unused: Collection[Term], beta: Array, covariance: Covariance | None
) -> tuple[Array, Array]:
    """The same from the blocks that fitting uses, given the orthogonalized coefficients."""
    design, fit, parts = model.design, model.fit, []
    with single_blas:
        covariance = covariance and covariance.masked(~design.mask(unused)).mapped(design.orthogonalized)
        needs_root = covariance and _is_ill_conditioned(fit, covariance)
        for batch in frame.chunks(BATCH_ROWS):
            builder = MatrixBuilder(LocalPartitions([batch]))
            matrix = design.matrix(builder, unused, reused=False)
            spread: DenseGram | BorderedEntries | Covariance | None = None
            if covariance and needs_root:
                spread = matrix.stored.outer_covariance(covariance)
            elif covariance:
                spread = covariance.matrix.selected_entries(matrix.stored)
            parts += matrix.parts.gather(partial(_predict, matrix.stored.outer(beta), spread))
    eta, variances = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    return eta, variances


def _is_ill_conditioned(fit: Fit, covariance: Covariance) -> bool:
    """Whether variances would lose digits if the covariance's root were multiplied out."""
    if fit.information.is_rotated:
        return True
    return (fit.information.diagonal() * covariance.diagonal() / fit.scale).max() > _INFLATED


def _predict(
    coefficients: Array, spread: DenseGram | BorderedEntries | Covariance | None, part: Part
) -> tuple[Array, Array]:
    if spread:
        return (block := part.block()).times(coefficients), block.variances(spread)
    return (eta := part.times(coefficients)), np.empty((len(eta), len(eta), 0))


def term_values(model: FittedModel, term: Term, frame: Frame, covariance: Covariance | None) -> Array:
    """A row of one term's values and, given a `covariance`, a row of their standard errors."""
    width, parts = model.fit.structure.width, [np.empty((1 + bool(covariance), 0))]
    for chunk in frame.chunks(rows_at_once(width if covariance else min(width, term.size))):
        values = term.values(chunk, model.fit.coefficients, rows := term_rows(model, term, chunk))
        errors = [np.sqrt(covariance.variances(rows, term.columns))] if covariance else []
        parts.append(np.array([values, *errors]))
    return np.hstack(parts)


def response_variances(slopes: Array, variances: Array) -> Array:
    """The variance of each column of the response-scale prediction, by the delta method."""
    return np.einsum("cai,abi,cbi->ci", slopes, variances, slopes)


def row_weights(model: FittedModel, frame: Frame) -> Array:
    """The rows' prior weights. For training rows, those include the trials of a two-column response."""
    has_response = model.response.name in frame.values
    return model.fit.family.observe(frame, model.response).weights if has_response else prior_weights(frame)


def standard_errors(variances: Array) -> Array:
    """Their roots. Rounding can take a variance of zero just below it."""
    return np.sqrt(np.maximum(variances, 0))
