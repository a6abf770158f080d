"""Which combinations of the parametric coefficients some rows can identify."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.partitions import Partitions
from gamlab.design.design import Design
from gamlab.fitting.fitted import FittedModel, kept
from gamlab.linalg import stacked_triangle, triangle

#: Between unit columns, singular values and cosines below this are rounding error.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Orthonormal rows of `directions` that change no prediction, for columns divided by `norms`."""

    directions: Array
    norms: Array

    @classmethod
    def of(cls, design: Design, frames: Partitions[Frame], aliased: Array, used: Array) -> NullSpace:
        """The null space of the `used` columns, of which a fit to these rows found some to be `aliased`."""
        size = design.parametric_size
        norms, directions = np.ones(size), [np.empty((0, size))]
        owners = np.repeat([e.predictor for e in design.parametric], [e.size for e in design.parametric])
        for predictor in np.unique(owners[(aliased & used)[:size]]):
            is_own = owners == predictor
            columns = np.flatnonzero(is_own & used[:size])
            upper = _factor(design, predictor, frames)[:, used[:size][is_own]]
            lengths = np.linalg.norm(upper, axis=0)
            norms[columns] = np.where(lengths > 0, lengths, 1)
            values, vectors = np.linalg.svd(upper / norms[columns])[1:]
            # A column that only a smooth explains has no null direction here.
            count = min(aliased[columns].sum(), len(columns) - (values > _NEGLIGIBLE).sum())
            directions.append(np.zeros((count, size)))
            directions[-1][:, columns] = vectors[len(columns) - count :]
        return cls(np.vstack(directions), norms)

    def touches(self, contrasts: Array) -> Array:
        """Which rows of `contrasts` have no estimate."""
        scaled = contrasts[:, : len(self.norms)] / self.norms
        overlap = np.linalg.norm(scaled @ self.directions.T, axis=1)
        return overlap > _NEGLIGIBLE * np.linalg.norm(scaled, axis=1)

    @property
    def columns(self) -> Array:
        """The positions of the coefficients that have no estimate of their own."""
        return np.flatnonzero(np.linalg.norm(self.directions, axis=0) > _NEGLIGIBLE)


def _factor(design: Design, predictor: int, frames: Partitions[Frame]) -> Array:
    effects = [effect for effect in design.parametric if effect.predictor == predictor]
    return frames.reduce(
        lambda frame: triangle(np.hstack([effect.rows(frame) for effect in effects])),
        stacked_triangle,
    )


@kept
def null_space(model: FittedModel) -> NullSpace:
    """The directions that the training rows leave open."""
    frames, aliased = model.rows("Telling which slopes are estimable").frames, model.fit.aliased
    return NullSpace.of(model.design, frames, aliased, np.ones_like(aliased))
