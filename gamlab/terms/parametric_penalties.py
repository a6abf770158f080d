"""The ``paraPen`` argument: penalties that the user puts on the coefficients of parametric terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gamlab.arrays import Array
from gamlab.errors import DataError, GamlabError
from gamlab.limits import MAX_COEFFICIENTS
from gamlab.linalg import eigen, singular
from gamlab.messages import did_you_mean, listing
from gamlab.saved import Saved
from gamlab.terms.parametric import ParametricTerm
from gamlab.terms.smooth_term import TermPenalty

_OPTIONS = ("sp", "rank", "L")
#: On a unit diagonal, smaller eigenvalues than this share of the largest are zero.
_ZERO = 1e-13
#: A matrix that was printed and read again may have eigenvalues, and asymmetries, of this share.
_ROUNDED = 1e-7


@dataclass(frozen=True, eq=False)
class GivenPenalties(Saved, tag="given penalties"):
    """One entry of ``paraPen``: a penalty for each smoothing parameter, and what they leave unpenalized."""

    penalties: tuple[TermPenalty, ...]
    null_dimension: int


def read_penalties(given: Any) -> dict[str, GivenPenalties]:
    """Check the user's argument."""
    if not isinstance(given, Mapping):
        raise GamlabError('paraPen must be a dict from a parametric term to its penalties, as in {"X": [S]}.')
    entries = {}
    for name, entry in given.items():
        try:
            entries[str(name)] = _read_entry(entry)
        except GamlabError as error:
            raise GamlabError(f"Cannot use paraPen[{name!r}]: {error}.") from None
    return entries


def with_penalties(
    terms: Sequence[ParametricTerm], given: Mapping[str, GivenPenalties]
) -> list[ParametricTerm]:
    """The terms, each with the penalties that name it. A name holds in every predictor."""
    terms = list(terms)
    for name, entry in given.items():
        wanted = sorted(name.replace(" ", "").split(":"))
        named = [j for j, term in enumerate(terms) if _spelling(term) == wanted]
        if not named:
            known = [":".join(term.covariates) for term in terms if term.covariates]
            choices = did_you_mean(name, known) or f" The model has {listing(known) or 'none'}."
            raise GamlabError(f"paraPen names {name!r}, which is no parametric term.{choices}")
        for position in named:
            term, size = terms[position], entry.penalties[0].root.shape[-1]
            if term.penalties:
                raise GamlabError(f"paraPen names {term.label} twice. Give all its penalties in one list.")
            if size != term.size:
                raise DataError(
                    f"The penalties of {name!r} are {size} by {size}, but the term has {term.size} "
                    f"coefficients: {listing(term.names)}."
                )
            terms[position] = term.updated(penalties=entry.penalties, null_dimension=entry.null_dimension)
    return terms


def _spelling(term: ParametricTerm) -> list[str]:
    return sorted(":".join(term.covariates).replace(" ", "").split(":")) if term.covariates else []


def _read_entry(entry: Any) -> GivenPenalties:
    options: dict[str, Any] = {}
    matrices = [_checked(one) for one in _matrices(entry, options)]
    if len({one.shape for one in matrices}) != 1:
        raise GamlabError("it needs one or more penalty matrices, all of one size")
    ranks = _numbers(options, "rank", len(matrices), "penalty")
    roots = [_root(matrix, rank) for matrix, rank in zip(matrices, ranks, strict=True)]
    if options.get("L") is not None:
        roots = _linked(roots, _array(options["L"]))
    fixed = _numbers(options, "sp", len(roots), "smoothing parameter")
    penalties = tuple(
        TermPenalty(root, sp=None if sp is None or sp < 0 else sp)
        for root, sp in zip(roots, fixed, strict=True)
    )
    rank = len(roots[0])
    if len(roots) > 1:
        values = singular(np.vstack([root / np.linalg.norm(root) for root in roots]))[1]
        rank = int(np.count_nonzero(values > 1e-9 * values[0]))
    return GivenPenalties(penalties, len(matrices[0]) - rank)


def _matrices(entry: Any, options: dict[str, Any]) -> list[Any]:
    """The matrices in lists and dicts. As in R's list, all that is not one of the options is a penalty."""
    if isinstance(entry, Mapping):
        options |= {name: entry[name] for name in _OPTIONS if name in entry}
        entry = [value for name, value in entry.items() if name not in _OPTIONS]
    elif not isinstance(entry, list | tuple) or entry and all(map(_is_row, entry)):
        return [entry]
    return [matrix for one in entry for matrix in _matrices(one, options)]


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and all(map(np.isscalar, value))


def _array(value: Any) -> Array:
    if max(getattr(value, "shape", ()), default=0) > MAX_COEFFICIENTS:
        raise GamlabError(f"a term may have at most {MAX_COEFFICIENTS:,} coefficients")
    try:
        array = np.array(value.toarray() if issparse(value) else value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise GamlabError(f"it may hold only matrices of finite numbers, and {listing(_OPTIONS)}")
    return array


def _checked(value: Any) -> Array:
    matrix = _array(value)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.any():
        raise GamlabError(
            f"a penalty must be a square matrix that is not zero, and one has shape {matrix.shape}"
        )
    if np.abs(matrix - matrix.T).max() > _ROUNDED * np.abs(matrix).max():
        raise GamlabError("a penalty must be symmetric. For the differences D, give D.T @ D")
    return (matrix + matrix.T) / 2


def _numbers(options: Mapping[str, Any], name: str, count: int, each: str) -> list[Any]:
    if options.get(name) is None:
        return [None] * count
    if (values := _array(options[name])).size != count:
        raise GamlabError(f"{name} needs one number for each {each}, which makes {count}")
    return list(values.ravel().tolist())


def _root(matrix: Array, rank: float | None) -> Array:
    """Rows R with RᵀR equal to the matrix. A negative eigenvalue shows how far the others are rounded."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes[sizes == 0] = 1
    values, vectors = eigen(matrix / sizes / sizes[:, None])
    if values[0] < -_ROUNDED * values[-1] or values[-1] <= 0:
        raise GamlabError("a penalty must be positive semi-definite, and one has a negative eigenvalue")
    found = int(np.count_nonzero(values > max(_ZERO * values[-1], -10 * values[0])))
    if rank is not None and rank not in range(np.count_nonzero(values > _ROUNDED * values[-1]), found + 1):
        raise GamlabError(f"rank is {rank:g} for a penalty whose rank is {found}")
    kept = slice(-int(rank or found), None)
    return (vectors[:, kept] * np.sqrt(values[kept])).T * sizes


def _linked(roots: Sequence[Array], links: Array) -> list[Array]:
    """The sums of the penalties that share each column of mgcv's L."""
    links = links[:, None] if links.ndim == 1 else links
    is_choice = links.ndim == 2 and len(links) == len(roots) and np.isin(links, (0, 1)).all()
    if not (is_choice and (links.sum(axis=1) == 1).all() and links.any(axis=0).all()):
        raise GamlabError(
            "gamlab supports only an L that has a row for each penalty, with a single 1 in the column of its "
            "smoothing parameter"
        )
    stacked = (np.vstack([roots[j] for j in np.flatnonzero(column).tolist()]) for column in links.T)
    return [_root(root.T @ root, None) for root in stacked]
