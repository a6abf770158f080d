"""Which combinations of the parametric coefficients some rows can identify."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.design.design import Design
from gamlab.errors import warn
from gamlab.fitting.fitted import FittedModel, cached
from gamlab.limits import rows_at_once
from gamlab.linalg import qr_r, stacked_qr_r
from gamlab.messages import listing
from gamlab.saved import Saved
from gamlab.terms.base import Term
from gamlab.terms.parametric import joined_rows

#: Between unit columns, singular values and cosines below this are rounding error.
_NEGLIGIBLE = 1e-7
#: A row is estimable up to this cosine with the null space, as columns may be aliased only nearly.
_OVERLAP = 1e-5
#: Predictions are checked up to this many rows times squared parametric columns: about two seconds, once.
MOST_CHECKED_WORK = 1e10


@dataclass(frozen=True, eq=False)
class NullSpace(Saved, tag="null space"):
    """Orthonormal rows of `directions` that change no prediction, for columns divided by `norms`."""

    directions: Array
    norms: Array

    @classmethod
    def of(cls, design: Design, frames: Partitions[Frame], aliased: Array, used: Array) -> NullSpace:
        """The null space of the `used` columns, of which a fit to these rows found some to be `aliased`."""
        size = design.parametric_size
        norms, directions = np.ones(size), [np.empty((0, size))]
        for predictors in _tied_predictors(design):
            columns = np.flatnonzero(design.in_predictor[predictors, :size].any(axis=0) & used[:size])
            if not aliased[columns].any():
                continue
            upper = _identifying_rows(design, predictors, frames)[:, columns]
            lengths = np.linalg.norm(upper, axis=0)
            norms[columns] = np.where(lengths > 0, lengths, 1)
            values, vectors = np.linalg.svd(upper / norms[columns])[1:]
            # A column that only a smooth explains has no null direction here.
            count = min(aliased[columns].sum(), len(columns) - (values > _NEGLIGIBLE).sum())
            directions.append(np.zeros((count, size)))
            directions[-1][:, columns] = vectors[len(columns) - count :]
        return cls(np.vstack(directions), norms)

    def touches(self, contrasts: Any) -> Array:
        """Which rows of `contrasts`, dense or sparse, have no estimate."""
        scaled = contrasts[:, : len(self.norms)] * (1 / self.norms)
        overlap = np.linalg.norm(scaled @ self.directions.T, axis=1)
        return overlap > _OVERLAP * np.sqrt((scaled * scaled).sum(axis=1))

    def among(self, terms: Collection[Term]) -> NullSpace:
        """The null space that these terms would have without the others."""
        others = self.directions.copy()
        for term in terms:
            others[:, term.columns] = 0
        combinations, lengths, _ = np.linalg.svd(others, full_matrices=False)
        return NullSpace(combinations[:, lengths < _NEGLIGIBLE].T @ self.directions, self.norms)

    @property
    def columns(self) -> Array:
        """The positions of the coefficients that have no estimate of their own."""
        return np.flatnonzero(np.linalg.norm(self.directions, axis=0) > _NEGLIGIBLE)


def parametric_qr_r(design: Design, predictor: int, frames: Partitions[Frame]) -> Array:
    """The R of the QR decomposition of one predictor's parametric columns, under the prior weights."""

    def of_frame(frame: Frame) -> Array:
        rows = joined_rows(design.parametric_in(predictor), frame)
        return qr_r(rows if frame.weights is None else rows * np.sqrt(frame.weights)[:, None])

    return frames.reduce(of_frame, stacked_qr_r)


def _tied_predictors(design: Design) -> list[list[int]]:
    """The predictors, each alone unless they share parametric terms."""
    predictors = list(range(design.n_predictors))
    return [predictors] if any(term.sharing for term in design.parametric) else [[k] for k in predictors]


def _identifying_rows(design: Design, predictors: list[int], frames: Partitions[Frame]) -> Array:
    """Among all parametric columns, the R factors of some predictors and the roots of any penalties."""
    size = design.parametric_size
    rows = [np.empty((0, size))]
    for predictor in filter(design.parametric_in, predictors):
        upper = parametric_qr_r(design, predictor, frames)
        rows.append(np.zeros((len(upper), size)))
        rows[-1][:, design.in_predictor[predictor, :size]] = upper
    lengths = np.linalg.norm(np.vstack(rows), axis=0)
    for term in design.parametric:
        for root in (penalty.root for penalty in term.penalties):
            rows.append(np.zeros((len(root), size)))
            rows[-1][:, term.columns] = root * (np.linalg.norm(lengths[term.columns]) / np.linalg.norm(root))
    return np.vstack(rows)


@cached("null space")
def null_space(model: FittedModel) -> NullSpace:
    """The directions that the training rows leave open."""
    frames, aliased = model.rows("Telling what is estimable").frames, model.fit.aliased
    return NullSpace.of(model.design, frames, aliased, np.ones_like(aliased))


def open_directions(model: FittedModel) -> NullSpace | None:
    """The null space that predictions are checked against, if there is one and it is affordable."""
    work = model.counts.used * model.design.parametric_size**2
    if not model.fit.aliased.any() or work > MOST_CHECKED_WORK:
        return None
    return space if len((space := null_space(model)).directions) else None


def warn_if_inestimable(model: FittedModel, frame: Frame, exclude: Collection[Term] = ()) -> None:
    """Warn if a row's prediction depends on which of some aliased columns the fit left out."""
    design, space = model.design, open_directions(model)
    if space is None:
        return
    for chunk in frame.chunks(rows_at_once(design.parametric_size)):
        uses = design.in_predictor.sum(axis=0) * ~design.mask(exclude)
        rows = joined_rows(design.parametric, chunk) * uses[: design.parametric_size]
        if space.touches(rows).any():
            aliased = listing([design.names[column] for column in np.flatnonzero(model.fit.aliased)], 5)
            warn(
                "Some predictions are arbitrary: they need a combination of levels or columns that the "
                f"training rows lack, and take {aliased} as zero. "
                "Drop the aliased terms, or add rows that have the combination."
            )
            return
