"""Identifiability of smooths that share covariates (Wood 2017, section 5.6.3)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from gamlab.arrays import Array
from gamlab.blocks.layout import Component
from gamlab.blocks.survey import Survey
from gamlab.design.options import factor_basis, refuse
from gamlab.design.terms import Smooth

_DEPENDENT = 1e-11


def impose_side_conditions(
    smooths: Sequence[Smooth], survey: Survey, has_intercept: bool
) -> tuple[Smooth, ...]:
    """Remove a column for each unpenalized function that a smooth shares with one of fewer covariates.

    The fitted values do not change, because the other smooth supplies that function at no cost.
    """
    result = list(smooths)
    nestable = [index for index, smooth in enumerate(smooths) if _can_nest(smooth)]
    nestable.sort(key=lambda index: len(smooths[index].spec.variables))
    for rank, index in enumerate(nestable):
        spec = smooths[index].spec
        lower = [
            result[other]
            for other in nestable[:rank]
            if smooths[other].spec.by == spec.by
            and not set(spec.variables).isdisjoint(smooths[other].spec.variables)
        ]
        if lower:
            result[index] = _without_shared(smooths[index], lower, survey, has_intercept)
    return tuple(result)


def unpenalized_directions(penalties: Sequence[Array], size: int, count: int) -> Array:
    """An orthonormal basis for the `count` directions that no penalty touches."""
    total = sum((penalty / np.abs(penalty).max() for penalty in penalties), np.zeros((size, size)))
    return np.linalg.eigh(total)[1][:, :count]


def _can_nest(smooth: Smooth) -> bool:
    return smooth.terms[0].null_dimension > 0 and factor_basis(smooth.spec) is None


def _unpenalized_part(smooth: Smooth) -> tuple[Component, Array]:
    """The smooth's unpenalized functions, for all levels of a ``by`` together, and their coefficients."""
    term, component = smooth.terms[0], smooth.component
    directions = unpenalized_directions(
        [penalty.matrix for penalty in term.penalties], term.size, term.null_dimension
    )
    transform = directions if component.transform is None else component.transform @ directions
    return Component(component.margins, transform), directions


def _without_shared(smooth: Smooth, lower: Sequence[Smooth], survey: Survey, has_intercept: bool) -> Smooth:
    own, directions = _unpenalized_part(smooth)
    others = [Component(())] * has_intercept + [_unpenalized_part(other)[0] for other in lower]
    gram = survey.gram([*others, own])
    scales = 1 / np.sqrt(np.diag(gram))
    gram = gram * scales * scales[:, None]
    split = len(gram) - own.size
    cross = gram[:split, split:]
    residual = (
        gram[split:, split:]
        - cross.T @ np.linalg.pinv(gram[:split, :split], _DEPENDENT, hermitian=True) @ cross
    )
    values, vectors = np.linalg.eigh(residual)
    shared = directions @ (scales[split:, None] * vectors[:, values < _DEPENDENT])
    if not shared.size:
        return smooth
    if shared.shape[1] == len(shared):
        raise refuse(smooth.spec, f"it adds nothing to {lower[0].spec.label}. Remove one of them.")
    return _drop_columns(smooth, _redundant_columns(shared))


def _redundant_columns(shared: Array) -> Array:
    """The columns that carry most of the shared functions, so that the others are far from dependent."""
    # The slight tilt settles ties in favour of the later column, whatever the rounding.
    tilted = np.linalg.qr(shared)[0].T * np.linspace(1, 1 + 1e-4, len(shared))
    return qr(tilted, mode="r", pivoting=True)[1][: shared.shape[1]]


def _drop_columns(smooth: Smooth, dropped: Array) -> Smooth:
    component = smooth.component
    kept = np.delete(np.arange(component.width), dropped)
    transform = np.eye(component.width) if component.transform is None else component.transform
    terms = tuple(
        replace(
            term,
            size=len(kept),
            penalties=tuple(
                replace(penalty, matrix=penalty.matrix[np.ix_(kept, kept)]) for penalty in term.penalties
            ),
            null_dimension=term.null_dimension - len(dropped),
        )
        for term in smooth.terms
    )
    return replace(smooth, component=replace(component, transform=transform[:, kept]), terms=terms)
