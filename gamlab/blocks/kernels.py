"""Row loops over a sparse matrix that is stored as runs of four adjacent columns.

Run `r` of row `i` holds ``values[r, i]`` in the columns from ``starts[r, i]``. A cubic spline fills one run.
"""

import numpy as np
from numba import njit

from gamlab.arrays import Array
from gamlab.blocks.simd import add_product, lane_sum, load, splat, store, times

kernel = njit(nogil=True, cache=True, error_model="numpy")


@kernel
def fill_cubics(
    x: Array, breaks: Array, buckets: Array, first: Array, table: Array, starts: Array, values: Array
) -> None:
    """Evaluate ``table[piece, run, power]``, cubics in the distance from the start of each piece.

    `buckets` holds the piece at equally spaced points, which nearly always settles the search.
    """
    runs, n = starts.shape
    last = len(buckets) - 2
    low, density = breaks[0], (last + 1) / (breaks[-1] - breaks[0])
    for i in range(n):
        bucket = np.uintp(min(max((x[i] - low) * density, 0.0), last))
        piece, beyond = np.intp(buckets[bucket]), np.intp(buckets[bucket + np.uintp(1)])
        while piece < beyond:
            middle = (piece + beyond + 1) >> 1
            if x[i] >= breaks[np.uintp(middle)]:
                piece = middle
            else:
                beyond = middle - 1
        t = splat(x[i] - breaks[np.uintp(piece)])
        for r in range(runs):
            at = 16 * (piece * runs + r)
            value = add_product(load(table, at + 8), t, load(table, at + 12))
            value = add_product(load(table, at), t, add_product(load(table, at + 4), t, value))
            store(values, 4 * (r * n + i), value)
            starts[r, i] = first[np.uintp(piece)] + 4 * r


@kernel
def fill_dense(rows: Array, starts: Array, values: Array) -> None:
    """Cut dense rows into runs."""
    n, width = rows.shape
    for r in range(len(starts)):
        for i in range(n):
            starts[r, i] = 4 * r
            if 4 * r + 4 <= width:
                store(values, 4 * (r * n + i), load(rows, i * width + 4 * r))
            else:
                for lane in range(4):
                    values[r, i, lane] = rows[i, 4 * r + lane] if 4 * r + lane < width else 0.0


@kernel
def fill_product(
    left_starts: Array,
    left: Array,
    right_starts: Array,
    right: Array,
    stride: int,
    starts: Array,
    values: Array,
) -> None:
    """The row-wise Kronecker product with a left factor whose entries are adjacent."""
    runs, n = right_starts.shape
    for entry in range(len(starts) // runs):
        for r in range(runs):
            out = entry * runs + r
            for i in range(n):
                starts[out, i] = (left_starts[0, i] + entry) * stride + right_starts[r, i]
                factor = splat(left[entry >> 2, i, entry & 3])
                store(values, 4 * (out * n + i), times(factor, load(right, 4 * (r * n + i))))


@kernel
def multiply(starts: Array, values: Array, origins: Array, vectors: Array) -> Array:
    """Each row times the vector that begins at its origin in `vectors`, or at 0 if there are no origins."""
    runs, n = starts.shape
    out = np.empty(n)
    for i in range(n):
        origin = origins[i] if len(origins) else 0
        total = splat(0.0)
        for r in range(runs):
            total = add_product(total, load(values, 4 * (r * n + i)), load(vectors, origin + starts[r, i]))
        out[i] = lane_sum(total)
    return out


@kernel
def accumulate(starts: Array, values: Array, weights: Array, origins: Array, sums: Array) -> None:
    """The transpose of `multiply`: add each weighted row to the vector at its origin."""
    runs, n = starts.shape
    for i in range(n):
        origin = origins[i] if len(origins) else 0
        weight = splat(weights[i])
        for r in range(runs):
            at = origin + starts[r, i]
            store(sums, at, add_product(load(sums, at), weight, load(values, 4 * (r * n + i))))


@kernel
def cross(
    left_starts: Array, left: Array, right_starts: Array, right: Array, weights: Array, same: bool, out: Array
) -> None:
    """Add ``left.T @ diag(weights) @ right`` to `out`. For the `same` matrix, ``out + out.T`` is that sum."""
    runs, n = left_starts.shape
    width = out.shape[1]
    for i in range(n):
        for a in range(runs):
            w0, w1 = splat(weights[i] * left[a, i, 0]), splat(weights[i] * left[a, i, 1])
            w2, w3 = splat(weights[i] * left[a, i, 2]), splat(weights[i] * left[a, i, 3])
            top = left_starts[a, i] * width
            for b in range(a + 1 if same else len(right_starts)):
                run = load(right, 4 * (b * n + i))
                if same and a == b:
                    run = times(run, splat(0.5))
                at = top + right_starts[b, i]
                store(out, at, add_product(load(out, at), w0, run))
                store(out, at + width, add_product(load(out, at + width), w1, run))
                store(out, at + 2 * width, add_product(load(out, at + 2 * width), w2, run))
                store(out, at + 3 * width, add_product(load(out, at + 3 * width), w3, run))


@kernel
def bilinear(
    left_starts: Array, left: Array, right_starts: Array, right: Array, middle: Array, same: bool
) -> Array:
    """The diagonal of ``left @ middle @ right.T``. For the `same` matrix, `middle` must be symmetric."""
    runs, n = left_starts.shape
    width = middle.shape[1]
    out = np.empty(n)
    for i in range(n):
        total = splat(0.0)
        for a in range(runs):
            x0, x1, x2, x3 = (
                splat(left[a, i, 0]),
                splat(left[a, i, 1]),
                splat(left[a, i, 2]),
                splat(left[a, i, 3]),
            )
            top = left_starts[a, i] * width
            for b in range(a + 1 if same else len(right_starts)):
                run = load(right, 4 * (b * n + i))
                if same and a == b:
                    run = times(run, splat(0.5))
                at = top + right_starts[b, i]
                tile = add_product(times(x0, load(middle, at)), x1, load(middle, at + width))
                tile = add_product(tile, x2, load(middle, at + 2 * width))
                total = add_product(total, run, add_product(tile, x3, load(middle, at + 3 * width)))
        out[i] = lane_sum(total) * (2 if same else 1)
    return out


@kernel
def largest_row_sum(starts: Array, values: Array, transform: Array) -> float:
    """The largest absolute row sum of the product with `transform`, whose width is a multiple of four."""
    runs, n = starts.shape
    width = transform.shape[1]
    entries = np.empty(4)
    largest = 0.0
    for i in range(n):
        row_sum = 0.0
        for column in range(0, width, 4):
            total = splat(0.0)
            for r in range(runs):
                for lane in range(4):
                    at = (starts[r, i] + lane) * width + column
                    total = add_product(total, splat(values[r, i, lane]), load(transform, at))
            store(entries, 0, total)
            row_sum += (abs(entries[0]) + abs(entries[1])) + (abs(entries[2]) + abs(entries[3]))
        largest = max(largest, row_sum)
    return largest
