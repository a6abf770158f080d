"""Tensor product smooths, ``te`` and ``ti`` (Wood 2006)."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate
from math import prod

import numpy as np

from gamlab.bases.registry import BASES
from gamlab.design.drafts import Draft, Setting, draft_basis
from gamlab.design.options import (
    BasisRequest,
    basis_class,
    check_size,
    entries,
    extras,
    flags,
    per_margin,
    refuse,
    request_basis,
    whole_number,
)

_SINGULAR = np.finfo(float).eps ** (2 / 3)


def draft_tensor(setting: Setting) -> Draft:
    """The products of the margins' functions, with one penalty along each margin."""
    spec, requests = setting.spec, _requests(setting)
    count = len(requests)
    check_size(
        spec, setting.repeats * prod(max(part.k, part.basis.least_k(part.options)) for part in requests)
    )
    centred = flags(spec, "mc", count, spec.function == "ti")
    (as_values,) = flags(spec, "np", 1, True)
    drafts = [_margin(setting, *pair, as_values) for pair in zip(requests, centred, strict=True)]
    widths = [len(draft.penalties[0]) for draft in drafts]

    penalties, null_dimension = [], 1
    for axis, (draft, fixed) in enumerate(zip(drafts, flags(spec, "fx", count, False), strict=True)):
        null_dimension *= widths[axis] if fixed else draft.null_dimension
        if not fixed:
            penalty = draft.penalties[0] / np.linalg.eigvalsh(draft.penalties[0])[-1]
            before, after = np.eye(prod(widths[:axis])), np.eye(prod(widths[axis + 1 :]))
            penalties.append(np.kron(before, np.kron(penalty, after)))
    transform = None
    if any(draft.transform is not None for draft in drafts):
        factors = [draft.apply(np.eye(draft.margins[0][0].size)) for draft in drafts]
        transform = reduce(np.kron, factors)
    return Draft(
        tuple(sum(own, ()) for own in zip(*(draft.margins for draft in drafts), strict=True)),
        transform,
        tuple(penalties),
        null_dimension,
        needs_constraint=spec.function == "te" and all(draft.needs_constraint for draft in drafts),
        notes=sum((draft.notes for draft in drafts), ()),
    ).rescaled(setting)


def _requests(setting: Setting) -> list[BasisRequest]:
    spec = setting.spec
    sizes = [whole_number(spec, "d", size, 1) for size in entries(spec.options.get("d"))]
    dimensions = [1] * len(spec.variables) if sizes == [None] else [size or 0 for size in sizes]
    if sum(dimensions) != len(spec.variables) or 0 in dimensions:
        raise refuse(spec, f"the entries of d must add up to its {len(spec.variables)} covariates.", "d")
    count = len(dimensions)
    names, ks, ms = (
        per_margin(spec, "bs", count, "cr"),
        per_margin(spec, "k", count),
        per_margin(spec, "m", count),
    )
    xt = spec.options.get("xt")
    xts = (xt,) * count if isinstance(xt, dict) else per_margin(spec, "xt", count)
    requests = []
    for axis, end in enumerate(accumulate(dimensions)):
        positions = tuple(range(end - dimensions[axis], end))
        basis = basis_class(spec, names[axis])
        if len(positions) > 1 and names[axis] in ("cr", "cs", "ps", "cp"):
            basis = BASES["ts" if names[axis] == "cs" else "tp"]
        own = extras(spec, xts[axis])
        requests.append(request_basis(spec, positions, basis, setting.knots, k=ks[axis], m=ms[axis], xt=own))
    return requests


def _margin(setting: Setting, request: BasisRequest, centred: bool, as_values: bool) -> Draft:
    draft = draft_basis(setting, request)
    if len(draft.penalties) != 1:
        raise refuse(setting.spec, "a margin must have exactly one penalty. Choose another basis.", "bs")
    if centred and draft.needs_constraint:
        draft = draft.constrained(draft.column_means(setting))
    if not as_values or len(request.positions) > 1 or request.basis.cardinal:
        return draft
    sample, basis = setting.sample(request.positions), draft.margins[0][0].basis
    assert basis is not None
    values = draft.apply(basis.rows(np.linspace(sample.minimum, sample.maximum, len(draft.penalties[0]))))
    # The two ends of a cyclic margin coincide, so its values there cannot serve as coefficients.
    if 1 / np.linalg.cond(values) < _SINGULAR:
        return draft
    return draft.transformed(np.linalg.inv(values))
