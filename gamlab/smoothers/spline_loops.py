"""Compiled steps of a cubic B-spline fit. Imported on first use.

A point in interval i touches the four B-splines from i on. A band matrix holds entry (i, i + k) at [i, k].
"""

import numpy as np
from numba import njit

from gamlab.arrays import Array


@njit(nogil=True, cache=True, error_model="numpy")
def basis(padded: Array, x: Array, interval: Array) -> Array:
    """The four B-splines at each x by de Boor's recursion, continued as lines beyond the end knots."""
    values = np.zeros((len(x), 4))
    for row in range(len(x)):
        i, at = interval[row] + 3, min(max(x[row], padded[0]), padded[-1])
        values[row, 0] = 1.0
        for degree in range(1, 4):
            carried = 0.0
            for k in range(degree):
                right, left = padded[i + k + 1] - at, at - padded[i + k + 1 - degree]
                share = values[row, k] / (right + left)
                values[row, k], carried = carried + right * share, left * share
            values[row, degree] = carried
        step, k = 3 * (x[row] - at) / (padded[i + 1] - padded[i]), 0 if x[row] < at else 2
        values[row, k] -= step
        values[row, k + 1] += step
    return values


@njit(nogil=True, cache=True, fastmath=True)
def moments(values: Array, starts: Array, v: Array) -> Array:
    """Bᵀv, where interval i holds the points from starts[i] to starts[i + 1]."""
    sums = np.zeros(len(starts) + 2)
    for i in range(len(starts) - 1):
        b, near = values[starts[i] : starts[i + 1]], v[starts[i] : starts[i + 1]]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(near)):
            s0, s1 = s0 + b[j, 0] * near[j], s1 + b[j, 1] * near[j]
            s2, s3 = s2 + b[j, 2] * near[j], s3 + b[j, 3] * near[j]
        sums[i], sums[i + 1], sums[i + 2], sums[i + 3] = sums[i] + s0, sums[i + 1] + s1, sums[i + 2] + s2, s3
    return sums


@njit(nogil=True, cache=True, fastmath=True)
def combine(values: Array, interval: Array, c: Array) -> Array:
    """Bc."""
    fit = np.empty(len(values))
    for j in range(len(values)):
        i = np.uintp(interval[j])
        i1, i2, i3 = i + np.uintp(1), i + np.uintp(2), i + np.uintp(3)
        fit[j] = values[j, 0] * c[i] + values[j, 1] * c[i1] + values[j, 2] * c[i2] + values[j, 3] * c[i3]
    return fit


@njit(nogil=True, cache=True, fastmath=True)
def quadratic_forms(values: Array, interval: Array, band: Array) -> Array:
    """The diagonal of B Σ Bᵀ, for a symmetric band matrix Σ."""
    forms = np.empty(len(values))
    for j in range(len(values)):
        total = 0.0
        for a in range(4):
            for b in range(a, 4):
                total += (1 if a == b else 2) * values[j, a] * values[j, b] * band[interval[j] + a, b - a]
        forms[j] = total
    return forms


@njit(nogil=True, cache=True, fastmath=True)
def interval_roots(values: Array, starts: Array, mass: Array) -> Array:
    """For each interval, four rows with the same cross-product as its weighted points."""
    roots = np.zeros((len(starts) - 1, 4, 4))
    for i in range(len(roots)):
        gram = roots[i]
        for j in range(starts[i], starts[i + 1]):
            for a in range(4):
                weighted = mass[j] * values[j, a]
                for b in range(4):
                    gram[a, b] += weighted * values[j, b]
        floors = (1e-13 * gram[0, 0], 1e-13 * gram[1, 1], 1e-13 * gram[2, 2], 1e-13 * gram[3, 3])
        for a in range(4):
            scale = 1 / np.sqrt(gram[a, a]) if gram[a, a] > max(floors[a], 1e-290) else 0.0
            for b in range(4):
                gram[a, b] *= scale if b >= a else 0.0
            for b in range(a + 1, 4):
                for c in range(b, 4):
                    gram[b, c] -= gram[a, b] * gram[a, c]
    return roots


@njit(nogil=True, cache=True, error_model="numpy")
def triangularize(data: Array, penalty: Array, root_lambda: float) -> Array:
    """The band factor R of the data rows stacked on the scaled penalty rows, by Givens rotations.

    Adding their cross-products instead would lose the data wherever knots are close.
    """
    factor = np.zeros((len(data) + 3, 4))
    row = np.empty(4)
    for i in range(len(data)):
        for r in range(6):
            for k in range(4):
                row[k] = root_lambda * penalty[i, r, k] if r < 2 else data[i, r - 2, k]
            for a in range(4):
                if abs(row[a]) > 1e-150:
                    inverse = 1 / np.sqrt(factor[i + a, 0] ** 2 + row[a] ** 2)
                    cosine, sine = factor[i + a, 0] * inverse, row[a] * inverse
                    for b in range(a, 4):
                        held = factor[i + a, b - a]
                        factor[i + a, b - a], row[b] = (
                            cosine * held + sine * row[b],
                            cosine * row[b] - sine * held,
                        )
    return factor


@njit(nogil=True, cache=True, error_model="numpy")
def inverse_band(factor: Array) -> Array:
    """The band of (RᵀR)⁻¹, by Hutchinson and de Hoog's (1985) recursion."""
    size = len(factor)
    band = np.zeros((size + 3, 4))
    for i in range(size - 1, -1, -1):
        for k in range(3, -1, -1):
            total = 1 / factor[i, 0] if k == 0 else 0.0
            for m in range(1, 4):
                total -= factor[i, m] * band[i + min(m, k), abs(m - k)]
            band[i, k] = total / factor[i, 0]
    return band[:size]
