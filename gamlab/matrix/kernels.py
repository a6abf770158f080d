"""Row loops over a sparse matrix that is stored as runs of four adjacent columns.

Run `r` of row `i` holds ``values[r, i]`` in the columns from ``starts[r, i]``. A cubic spline fills one run.
Indices are made unsigned where it matters, because Numba tests every signed one for a negative value.
"""

from typing import Any

import numpy as np
from numba import njit

from gamlab.arrays import Array
from gamlab.jit import compiled
from gamlab.matrix.simd import add_product, lane_sum, load, splat, store, times

kernel = compiled(error_model="numpy")
inline = njit(inline="always")

#: Rows are taken this many at a time, so that the part of a cross-product in use stays in the fastest cache.
BATCH = 128


@kernel
def find_pieces(x: Array, breaks: Array, buckets: Array, pieces: Array) -> None:
    """`buckets` holds the piece at equally spaced points, which nearly always settles the search."""
    last = len(buckets) - 2
    low, density = breaks[0], (last + 1) / (breaks[-1] - breaks[0])
    for i in range(len(pieces)):
        bucket = np.uintp(min(max((x[i] - low) * density, 0.0), last))
        piece, beyond = np.intp(buckets[bucket]), np.intp(buckets[bucket + np.uintp(1)])
        while beyond - piece > 1:
            middle = (piece + beyond + 1) >> 1
            if x[i] >= breaks[np.uintp(middle)]:
                piece = middle
            else:
                beyond = middle - 1
        # The last step is arithmetic, as a processor cannot predict it.
        pieces[i] = piece + ((beyond - piece) & (x[i] >= breaks[np.uintp(beyond)]))


@kernel
def fill_cubics(
    x: Array, breaks: Array, buckets: Array, first: Array, table: Array, starts: Array, values: Array
) -> None:
    """Evaluate ``table[piece, run, power]``, cubics in the distance from the start of each piece."""
    runs, n = starts.shape
    find_pieces(x, breaks, buckets, starts[0])
    for i in range(n):
        piece = np.intp(starts[0, i])
        t = splat(x[i] - breaks[np.uintp(piece)])
        for r in range(runs):
            at = 16 * (piece * table.shape[1] + r)
            value = add_product(load(table, at + 8), t, load(table, at + 12))
            value = add_product(load(table, at), t, add_product(load(table, at + 4), t, value))
            store(values, 4 * (r * n + i), value)
            starts[r, i] = first[np.uintp(piece)] + 4 * r


@kernel
def evaluate_cubic(x: Array, breaks: Array, buckets: Array, cubic: Array) -> Array:
    """The same for one function, ``cubic[piece, power]``."""
    pieces, out = np.empty(len(x), dtype=np.int32), np.empty(len(x))
    find_pieces(x, breaks, buckets, pieces)
    for i in range(len(x)):
        piece = np.uintp(pieces[i])
        t = x[i] - breaks[piece]
        out[i] = cubic[piece, 0] + t * (cubic[piece, 1] + t * (cubic[piece, 2] + t * cubic[piece, 3]))
    return out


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
def combine(
    own_starts: Array,
    own: Array,
    earlier_starts: Array,
    earlier: Array,
    previous: Array,
    own_factors: Array,
    other_factors: Array,
    starts: Array,
    values: Array,
) -> None:
    """Each row times its own factor, plus its `previous` row, among `own` and then `earlier`, times another.

    Runs that start alike are added, so that a small difference keeps its digits when it is squared. Every run
    but the fixed ones has a second, at the end, which takes the previous row's where they do not.
    """
    (runs, n), m = own_starts.shape, earlier_starts.shape[1]
    for r in range(runs):
        spare = len(starts) - runs + r
        for i in range(n):
            j = previous[i]
            if j < n:
                start, run = own_starts[r, np.uintp(j)], load(own, 4 * (r * n + j))
            else:
                start, run = earlier_starts[r, np.uintp(j - n)], load(earlier, 4 * (r * m + j - n))
            first = times(splat(own_factors[i]), load(own, 4 * (r * n + i)))
            joined = other_factors[i] if start == own_starts[r, i] else 0.0
            starts[r, i] = own_starts[r, i]
            store(values, 4 * (r * n + i), add_product(first, splat(joined), run))
            if spare >= runs:
                starts[spare, i] = start
                store(values, 4 * (spare * n + i), times(splat(other_factors[i] - joined), run))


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
def accumulate(starts: Array, values: Array, weights: Array, origins: Array, fixed: int, sums: Array) -> None:
    """The transpose of `multiply`: add each weighted row to the vector at its origin.

    The first `fixed` runs go to one place in all rows, so their sums stay in registers.
    """
    runs, n = starts.shape
    for r in range(fixed):
        total = load(sums, starts[r, 0])
        for i in range(n):
            total = add_product(total, splat(weights[i]), load(values, 4 * (r * n + i)))
        store(sums, starts[r, 0], total)
    for i in range(n if fixed < runs else 0):
        origin = origins[i] if len(origins) else 0
        weight = splat(weights[i])
        for r in range(fixed, runs):
            at = origin + starts[np.uintp(r), i]
            store(sums, at, add_product(load(sums, at), weight, load(values, 4 * (r * n + i))))


@inline
def _scalars(values: Array, at: int, factor: float) -> tuple:
    """Each entry of a run of the flat `values`, times `factor`, in all four lanes."""
    return (
        splat(factor * values[np.uintp(at)]),
        splat(factor * values[np.uintp(at + 1)]),
        splat(factor * values[np.uintp(at + 2)]),
        splat(factor * values[np.uintp(at + 3)]),
    )


@inline
def _load_tile(matrix: Array, at: int) -> tuple:
    width = matrix.shape[1]
    return (
        load(matrix, at),
        load(matrix, at + width),
        load(matrix, at + 2 * width),
        load(matrix, at + 3 * width),
    )


@inline
def _plus_times(tile: tuple, rows: tuple, run: Any) -> tuple:
    """A four-by-four tile, plus each of `rows` times `run`."""
    return (
        add_product(tile[0], rows[0], run),
        add_product(tile[1], rows[1], run),
        add_product(tile[2], rows[2], run),
        add_product(tile[3], rows[3], run),
    )


@inline
def _scaled(tile: tuple, factor: float) -> tuple:
    by = splat(float(factor))
    return times(tile[0], by), times(tile[1], by), times(tile[2], by), times(tile[3], by)


@inline
def _combined(factors: tuple, tile: tuple) -> Any:
    """The sum of a tile's rows, each times its factor."""
    total = add_product(times(factors[0], tile[0]), factors[1], tile[1])
    return add_product(add_product(total, factors[2], tile[2]), factors[3], tile[3])


@inline
def _add_to_tile(matrix: Array, at: int, rows: tuple, run: Any) -> None:
    width, tile = matrix.shape[1], _plus_times(_load_tile(matrix, at), rows, run)
    store(matrix, at, tile[0])
    store(matrix, at + width, tile[1])
    store(matrix, at + 2 * width, tile[2])
    store(matrix, at + 3 * width, tile[3])


@kernel
def cross(
    left_starts: Array, left: Array, right_starts: Array, right: Array, weights: Array, first: int, out: Array
) -> None:
    """Add ``left.T @ diag(weights) @ right`` to `out`.

    A `first` run that is not negative says that both are one matrix. Only runs from there on are then
    multiplied, by those up to themselves, so that ``out + out.T`` holds the sum.
    """
    runs, n = left_starts.shape
    same, flat = first >= 0, left.ravel()
    for batch in range(0, n, BATCH):
        for a in range(max(first, 0), runs):
            for i in range(np.uintp(batch), np.uintp(min(batch + BATCH, n))):
                row = np.intp(i)
                entries, top = _scalars(flat, 4 * (a * n + row), weights[i]), left_starts[a, i] * out.shape[1]
                for b in range(a if same else len(right_starts)):
                    _add_to_tile(
                        out, top + right_starts[np.uintp(b), i], entries, load(right, 4 * (b * n + row))
                    )
                if same:
                    half = times(load(left, 4 * (a * n + row)), splat(0.5))
                    _add_to_tile(out, top + left_starts[a, i], entries, half)


@kernel
def cross_fixed(starts: Array, values: Array, weights: Array, runs: int, out: Array) -> None:
    """What `cross` leaves out: the first `runs`, which start alike in all rows, so sums stay in registers."""
    n, zero = starts.shape[1], splat(0.0)
    weighted = np.empty(4 * BATCH)
    for batch in range(0, n, BATCH):
        count = min(BATCH, n - batch)
        for a in range(runs):
            for i in range(count):
                run = load(values, 4 * (a * n + batch + i))
                store(weighted, 4 * i, times(splat(weights[np.uintp(batch + i)]), run))
            # Two tiles at once keep the processor's adders busy.
            for b in range(0, a + 1, 2):
                c = min(b + 1, a)
                first = second = (zero, zero, zero, zero)
                for i in range(count):
                    entries = _scalars(weighted, 4 * i, 1.0)
                    first = _plus_times(first, entries, load(values, 4 * (b * n + batch + i)))
                    second = _plus_times(second, entries, load(values, 4 * (c * n + batch + i)))
                top = starts[a, 0] * out.shape[1]
                _add_to_tile(out, top + starts[b, 0], first, splat(0.5 if b == a else 1.0))
                if c > b:
                    _add_to_tile(out, top + starts[c, 0], second, splat(0.5 if c == a else 1.0))


@kernel
def bilinear(
    left_starts: Array, left: Array, right_starts: Array, right: Array, middle: Array, first: int
) -> Array:
    """The diagonal of ``left @ middle @ right.T``. `first` is as for `cross`, with a symmetric `middle`."""
    runs, n = left_starts.shape
    same, out, flat, zero = first >= 0, np.zeros(n), left.ravel(), splat(0.0)
    for batch in range(0, n, BATCH):
        for a in range(max(first, 0), runs):
            for i in range(np.uintp(batch), np.uintp(min(batch + BATCH, n))):
                row, top, sums = np.intp(i), left_starts[a, i] * middle.shape[1], (zero, zero, zero, zero)
                for b in range(a if same else len(right_starts)):
                    tile = _load_tile(middle, top + right_starts[np.uintp(b), i])
                    sums = _plus_times(sums, tile, load(right, 4 * (b * n + row)))
                if same:
                    half = times(load(left, 4 * (a * n + row)), splat(0.5))
                    sums = _plus_times(sums, _load_tile(middle, top + left_starts[a, i]), half)
                out[i] += lane_sum(_combined(_scalars(flat, 4 * (a * n + row), 2.0 if same else 1.0), sums))
    return out


@kernel
def bilinear_fixed(starts: Array, values: Array, middle: Array, runs: int, out: Array) -> None:
    """Add what `bilinear` leaves out: the first `runs`, whose tiles of `middle` stay in registers."""
    n, flat, sums = starts.shape[1], values.ravel(), np.empty(4 * BATCH)
    for batch in range(0, n if runs else 0, BATCH):
        count = min(BATCH, n - batch)
        sums[:] = 0
        for a in range(runs):
            for b in range(0, a + 1, 2):
                c, top = min(b + 1, a), starts[a, 0] * middle.shape[1]
                first = _scaled(_load_tile(middle, top + starts[b, 0]), 1 + (b < a))
                second = _scaled(_load_tile(middle, top + starts[c, 0]), (c > b) * (1 + (c < a)))
                for i in range(count):
                    row, total = batch + i, load(sums, 4 * i)
                    entries = _scalars(flat, 4 * (a * n + row), 1.0)
                    total = add_product(total, _combined(entries, first), load(flat, 4 * (b * n + row)))
                    total = add_product(total, _combined(entries, second), load(flat, 4 * (c * n + row)))
                    store(sums, 4 * i, total)
        for i in range(count):
            out[batch + i] += lane_sum(load(sums, 4 * i))


@inline
def _row_times(starts: Array, values: Array, i: int, matrix: Array, column: int) -> Any:
    """Row `i` times the four columns of `matrix` from `column`."""
    total = splat(0.0)
    for r in range(len(starts)):
        for lane in range(4):
            at = (starts[r, i] + lane) * matrix.shape[1] + column
            total = add_product(total, splat(values[r, i, lane]), load(matrix, at))
    return total


@kernel
def product(starts: Array, values: Array, matrix: Array) -> Array:
    """The product with `matrix`, whose width is a multiple of four."""
    n, width = starts.shape[1], matrix.shape[1]
    out = np.empty((n, width))
    for i in range(n):
        for column in range(0, width, 4):
            store(out, i * width + column, _row_times(starts, values, i, matrix, column))
    return out


@kernel
def absolute_sums(starts: Array, values: Array, matrix: Array) -> Array:
    """The absolute row sums of that product."""
    entries, out = np.empty(4), np.empty(starts.shape[1])
    for i in range(len(out)):
        row_sum = 0.0
        for column in range(0, matrix.shape[1], 4):
            store(entries, 0, _row_times(starts, values, i, matrix, column))
            row_sum += (abs(entries[0]) + abs(entries[1])) + (abs(entries[2]) + abs(entries[3]))
        out[i] = row_sum
    return out
