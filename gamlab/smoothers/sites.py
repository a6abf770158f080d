"""The distinct values of x, on which every smoother works, so that tied rows get equal fits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamlab.arrays import Array


@dataclass(frozen=True, eq=False)
class Sites:
    """The distinct rows of x, sorted.

    Attributes
    ----------
    points : ndarray of shape (sites, variables)
    counts : ndarray
        How many rows lie at each site.
    codes : ndarray
        The site of each row.
    """

    points: Array
    counts: Array
    codes: Array

    @classmethod
    def of(cls, x: Array) -> "Sites":
        """Group the rows of a finite vector or matrix."""
        x = as_columns(x)
        order = np.argsort(x[:, 0]) if x.shape[1] == 1 else np.lexsort(x.T[::-1])
        ordered = x.take(order, axis=0)
        is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
        codes = np.empty(len(x), np.intp)
        if is_first.all():
            codes[order] = np.arange(len(x))
            return cls(ordered, np.broadcast_to(np.intp(1), len(x)), codes)
        codes[order] = np.cumsum(is_first) - 1
        starts = np.flatnonzero(is_first)
        return cls(ordered[starts], np.diff(starts, append=len(x)), codes)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def variables(self) -> int:
        return self.points.shape[1]

    @property
    def x(self) -> Array:
        """The values of a single variable."""
        return self.points[:, 0]

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def ranges(self) -> Array:
        """The range of each variable."""
        return np.array([self.x[-1] - self.x[0], *map(np.ptp, self.points.T[1:])])

    def take(self, rows: Array) -> "Sites":
        """The sites of some of the rows, which need no second sort."""
        codes = self.codes.take(rows)
        counts = np.bincount(codes)
        kept = (counts > 0).nonzero()[0]
        numbers = np.empty(len(counts), np.intp)
        numbers[kept] = np.arange(len(kept))
        return Sites(self.points.take(kept, axis=0), counts.take(kept), numbers.take(codes))

    def total(self, values: Array) -> Array:
        """Sum the rows' values at each site."""
        return np.bincount(self.codes, values, len(self))

    def sort(self, values: Array) -> Array:
        """The rows' values in the order of their sites."""
        return self.total(values) if len(self.codes) == len(self) else values.take(self._order)

    @cached_property
    def _order(self) -> Array:
        return self.codes.argsort()

    def collapsed(self) -> "Sites":
        """The same sites, for data that have been summed to one row at each."""
        return Sites(self.points, self.counts, np.arange(len(self)))

    def repeated(self) -> Array:
        """The rows of x, sorted."""
        return repeat_rows(self.points, self.counts)

    def coarsened(self, limit: int) -> "Sites":
        """Merge neighbours into about `limit` groups, none of them wide or crowded. One variable only."""
        x, half = self.x, limit // 2
        by_rank = np.arange(len(x)) * half // len(x)
        by_width = ((x - x[0]) * (half / (x[-1] - x[0]))).astype(np.intp)
        group = np.cumsum(np.diff(by_rank + by_width, prepend=0) > 0)
        counts = np.bincount(group, self.counts)
        centres = x[0] + np.bincount(group, (x - x[0]) * self.counts) / counts
        return Sites(centres[:, None], counts.astype(np.intp), group.take(self.codes))

    def rank_windows(self, size: int) -> tuple[Array, Array]:
        """For each site, the range of sites that holds the `size` rows centred on it, and their ties."""
        if self.rows == len(self):
            return centred_windows(np.arange(self.rows), size, self.rows)
        ends = np.cumsum(self.counts)
        # The two middle rows of an even run of ties both count, so that mirroring x mirrors the fit.
        first, _ = centred_windows(ends - 1 - self.counts // 2, size, self.rows)
        _, stop = centred_windows(ends - self.counts + self.counts // 2, size, self.rows)
        return np.searchsorted(ends, first, "right"), np.searchsorted(ends, stop, "left") + 1


def centred_windows(centres: Array, size: int, rows: int) -> tuple[Array, Array]:
    """Ranges of `size` rows about each centre, moved inwards at the ends."""
    size = min(size, rows)
    start = centres - size // 2
    np.minimum(np.maximum(start, 0, out=start), rows - size, out=start)
    return start, start + size


def repeat_rows(points: Array, counts: Array) -> Array:
    return points if counts.max() == 1 else np.repeat(points, counts, axis=0)


def as_columns(x: Array) -> Array:
    """A vector or matrix as a float matrix with a column for each variable."""
    x = np.asarray(x, float)
    return x[:, None] if x.ndim == 1 else x
