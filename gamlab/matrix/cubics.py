"""Piecewise cubic bases as tables, from which large data is evaluated exactly and without storage."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gamlab.arrays import Array
from gamlab.bases.base import Basis
from gamlab.saved import require

#: The columns in one run of a sparse row, and the terms of a cubic.
RUN = 4

_NODES = np.linspace(0, 1, RUN)
_POWERS = np.vander(_NODES, increasing=True)
_INTERPOLATE = np.linalg.inv(_POWERS)
_BUCKETS_PER_PIECE = 8
_FEWEST_BUCKETS = 1024


def run_count(entries: int) -> int:
    return -(-entries // RUN)


@dataclass(frozen=True, eq=False)
class CubicTable:
    """Functions of which `entries` adjacent ones, starting at `first`, are not zero on each piece.

    `cubics` is indexed by piece, run, power and column within the run. `transform` maps the functions to
    the basis that they stand for, whose own cubics are `taylor`, by piece, power and function. `buckets`
    holds the piece at equally spaced points.
    """

    breaks: Array
    buckets: Array
    first: Array
    cubics: Array
    entries: int
    transform: Array
    taylor: Array

    @property
    def is_b_splines(self) -> bool:
        return self.entries < len(self.transform)

    def combined(self, coefficients: Array) -> Array:
        """The cubics, by piece and power, of the sum of its first functions with these coefficients."""
        if not self.is_b_splines:
            padded = np.append(coefficients, np.zeros(self.entries - len(coefficients)))
            return np.tensordot(self.taylor, padded, 1)
        return np.einsum("pkj,pj->pk", self.cubics[:, 0], coefficients[self.first[:, None] + np.arange(RUN)])


def tabulate(basis: Basis, breaks: Array) -> CubicTable:
    """Tabulate a basis: through B-splines if it has about one function for each piece, or else directly."""
    taylor, pieces = basis.taylor(), len(breaks) - 1
    is_rising = (np.diff(breaks) >= 0).all() and 1e-300 < breaks[-1] - breaks[0] < np.inf
    require(is_rising, "the knots of a basis are out of order")
    require(taylor.shape == (pieces, RUN, basis.size), "the cubics of a basis do not fit its knots and size")
    first, transform, stored = np.zeros(pieces, dtype=np.int32), np.eye(basis.size), taylor
    if basis.size > RUN and pieces < 2 * basis.size:
        lengths = np.diff(breaks)[:, None]
        splines = _local_splines(breaks, breaks[:-1, None] + lengths * _NODES)
        stretch = (lengths ** np.arange(RUN))[:, :, None]
        transform = _spline_coefficients(splines, _POWERS @ (taylor * stretch))
        first, stored = np.arange(pieces, dtype=np.int32), _INTERPOLATE @ splines / stretch
    entries = stored.shape[2]
    cubics = np.zeros((pieces, run_count(entries), RUN, RUN))
    for run in range(run_count(entries)):
        own = stored[:, :, RUN * run : RUN * (run + 1)]
        cubics[:, run, :, : own.shape[2]] = own
    breaks = np.array(breaks, dtype=float)
    return CubicTable(breaks, _buckets(breaks), first, cubics, entries, transform, taylor)


def _buckets(breaks: Array) -> Array:
    count = max(_BUCKETS_PER_PIECE * len(breaks), _FEWEST_BUCKETS)
    inner = np.ceil((breaks[1:-1] - breaks[0]) * (count / (breaks[-1] - breaks[0]))).astype(np.intp)
    return np.bincount(np.minimum(inner, count), minlength=count + 1).cumsum(dtype=np.int32)


def _local_splines(breaks: Array, nodes: Array) -> Array:
    """The four cubic B-splines that are not zero on each piece, at its nodes, by de Boor's recurrence."""
    knots = np.concatenate([[breaks[0]] * 2, breaks, [breaks[-1]] * 2])
    splines: Array = np.ones((*nodes.shape, 1))
    for degree in range(1, RUN):
        ends = np.arange(len(nodes))[:, None, None] + np.arange(degree) + 3
        rising = splines * (nodes[:, :, None] - knots[ends - degree]) / (knots[ends] - knots[ends - degree])
        falling, splines = splines - rising, np.zeros((*nodes.shape, degree + 1))
        splines[:, :, :-1] = falling
        splines[:, :, 1:] += rising
    return splines


def _spline_coefficients(splines: Array, values: Array) -> Array:
    """The combinations of B-splines that take these values at the nodes."""
    pieces = np.arange(len(splines))[:, None]
    rows: Array = np.zeros((len(splines), RUN, len(splines) + RUN - 1))
    rows[pieces, :, pieces + np.arange(RUN)] = splines.swapaxes(1, 2)
    rows = rows.reshape(-1, rows.shape[2])
    return np.linalg.solve(rows.T @ rows, rows.T @ values.reshape(len(rows), -1))
