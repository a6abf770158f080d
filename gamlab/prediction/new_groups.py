"""The random effects of groups that training did not see, which are draws from their population."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, kron

from gamlab.arrays import Array
from gamlab.data.frame import Frame, new_labels_key
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.averaging import averaged
from gamlab.linalg import eigen, level_root, row_squares
from gamlab.terms.base import Term
from gamlab.terms.smooth_term import SmoothTerm

#: Below this share of the largest, an eigenvalue of a level's scaled penalty belongs to a fixed effect.
_UNPENALIZED = 1e-13


class _Effects(NamedTuple):
    """One term at the `rows` of new groups: its values are `loadings` times standard normal variables."""

    term: SmoothTerm
    rows: Array
    loadings: Array
    groups: Array


def new_group_variances(model: FittedModel, frame: Frame, excluded: Collection[Term]) -> Array:
    """What new groups add to the variance of each predictor, of shape (K, n)."""
    variances = np.zeros((model.design.n_predictors, len(frame)))
    for term, rows, loadings, _ in _effects(model, frame, excluded):
        variances[np.ix_(np.array(term.predictors), rows)] += row_squares(loadings)
    return variances


def add_new_groups(
    model: FittedModel, frame: Frame, excluded: Collection[Term], seed: int, eta: Array
) -> None:
    """Add new groups' effects to draws of the predictors, of shape (K, n, draws).

    A group's label seeds its draws, so that all its rows share them, in whichever part of the data they are.
    """
    for term, rows, loadings, groups in _effects(model, frame, excluded):
        labels, codes, counts = np.unique(groups, axis=0, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(codes.ravel(), kind="stable"), counts.cumsum()[:-1])
        for label, own in zip(labels.tolist(), members, strict=True):
            rng = np.random.default_rng([seed, term.start, *label])
            eta[np.ix_(np.array(term.predictors), rows[own])] += loadings[own] @ rng.standard_normal(
                (loadings.shape[1], eta.shape[2])
            )


def between_groups(model: FittedModel, rows: Any, named: Collection[str]) -> Any:
    """The loadings of ``rows @ coefficients`` on standard normal draws of the groups' own effects.

    An average over some groups misses that over all possible ones by this much. Groups whose columns are
    `named` are of interest themselves, and are not drawn.
    """
    parts = [csr_array((rows.shape[0], 0))]
    for term, owners in zip(model.design.smooth, model.fit.smoothing.owners, strict=True):
        if not (term.is_random and owners and (grouping := term.component.grouping)):
            continue
        if any(one not in named for name in grouping.variables for one in model.variables[name].sources):
            root = kron(eye_array(grouping.cells), _level_root(model, term, owners), format="csr")
            parts.append(csr_array(rows[:, term.columns]) @ root)
    return csr_array(hstack(parts))


def _effects(model: FittedModel, frame: Frame, excluded: Collection[Term]) -> Iterator[_Effects]:
    for term, owners in zip(model.design.smooth, model.fit.smoothing.owners, strict=True):
        if term in excluded or not (term.is_random and owners and (grouping := term.component.grouping)):
            continue
        is_new = grouping.codes(frame) < 0
        if term.by_level is not None:
            is_new &= frame.values[term.variables[-1]] == term.by_level
        if is_new.any():
            own = frame.take(rows := np.flatnonzero(is_new))
            labels = [own.values.get(new_labels_key(name), own.values[name]) for name in grouping.variables]
            columns = replace(term.component, grouping=None).rows(own)
            yield _Effects(term, rows, columns @ _level_root(model, term, owners), np.column_stack(labels))


def _level_root(model: FittedModel, term: SmoothTerm, owners: tuple[int, ...]) -> Array:
    """A root of ``φ S⁻`` for one level's coefficients, with each variance at its posterior mean."""
    width, variances = term.component.width, averaged(model).variances[list(owners)]
    if term.angles:
        return np.linalg.inv(level_root(-np.log(variances), width)) * np.sqrt(model.fit.scale)
    roots = (
        np.diag(one.root[:width]) if one.root.ndim == 1 else one.root[:, :width] for one in term.penalties
    )
    precision = np.sum(
        [root.T @ root / variance for root, variance in zip(roots, variances, strict=True)], axis=0
    )
    sizes = np.sqrt(precision.diagonal())
    sizes[sizes == 0] = 1
    values, axes = eigen(precision / sizes / sizes[:, None])
    kept = values > _UNPENALIZED * values[-1]
    return axes[:, kept] / sizes[:, None] * np.sqrt(model.fit.scale / values[kept])
