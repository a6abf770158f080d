"""The radial functions and polynomials from which thin plate splines are made."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from math import comb, factorial, gamma, pi

import numpy as np

from gamlab.arrays import Array

_CHUNK_ENTRIES = 2**15


def radial_constant(order: int, covariates: int) -> float:
    """The factor that makes the radial function's quadratic form equal the thin plate penalty."""
    half = covariates / 2
    shared = 4**order * pi**half * factorial(order - 1)
    if covariates % 2:
        return gamma(half - order) / shared
    return 2 * (-1) ** (order + 1 + covariates // 2) / (shared * factorial(order - covariates // 2))


def radial_rows(x: Array, knots: Array, order: int, weights: Array | None = None) -> Array:
    """The radial function between rows and knots, times `weights`, computed in chunks that fit the cache."""
    from scipy.spatial.distance import cdist

    covariates = knots.shape[1]
    rows = np.empty((len(x), len(knots) if weights is None else weights.shape[1]))
    step = max(_CHUNK_ENTRIES // len(knots), 1)
    for start in range(0, len(x), step):
        squares = cdist(x[start : start + step], knots, "sqeuclidean")
        values = np.sqrt(squares) if covariates % 2 else np.log(squares + np.finfo(float).tiny)
        for _ in range((2 * order - covariates) // 2):
            values *= squares
        rows[start : start + step] = values if weights is None else values @ weights
    # The logarithm was taken of the squared distance.
    rows *= radial_constant(order, covariates) / (1 if covariates % 2 else 2)
    return rows


def line_product(knots: Array, order: int) -> Callable[[Array], Array]:
    """Multiplication by the radial matrix of increasing knots on a line, in linear time.

    An odd power of |x - y| is a polynomial on each side of x, so a product is a few running sums.
    """
    degree = 2 * order - 1
    # About the median, an outlier does not cost the other knots their digits.
    powers = monomials(knots[:, None] - knots[len(knots) // 2], degree + 1).T
    binomials = [(-1) ** power * comb(degree, power) for power in range(degree + 1)]
    partners = powers[::-1] * (2 * radial_constant(order, 1) * np.array(binomials))[:, None]

    def multiply(vector: Array) -> Array:
        sums = powers * vector
        sums[:, 0] -= powers @ vector / 2
        np.add.accumulate(sums, axis=1, out=sums)
        return np.einsum("ij,ij->j", partners, sums)

    return multiply


def line_taylor(knots: Array, weights: Array, order: int) -> Array:
    """Taylor coefficients to the right of each knot of sums of radial functions on a line.

    The highest derivative is a step function, and each lower one is the running integral of those above.
    `weights` has shape (knots, functions) and is orthogonal to the polynomials of degree below `order`.
    """
    degree = 2 * order - 1
    weights = radial_constant(order, 1) * weights
    widths = np.diff(knots)[:, None]
    taylor = np.empty((degree + 1, *weights.shape))
    np.cumsum(2 * weights, axis=0, out=taylor[degree])
    at_first = monomials(knots[0] - knots[:, None], degree + 1).T @ weights
    for power in reversed(range(degree)):
        change = comb(degree, power) * widths * taylor[degree, :-1]
        for higher in range(degree - 1, power, -1):
            change += comb(higher, power) * taylor[higher, :-1]
            change *= widths
        taylor[power, 0] = -comb(degree, power) * at_first[degree - power] if power < order else 0
        taylor[power, 1:] = change
        np.cumsum(taylor[power], axis=0, out=taylor[power])
    return taylor.transpose(1, 0, 2)


def monomials(x: Array, order: int) -> Array:
    """The monomials of degree below `order` at rows `x`, with the first covariate's power varying fastest."""
    covariates = x.shape[1]
    factors = [
        chosen
        for degree in range(order)
        for chosen in combinations_with_replacement(range(covariates), degree)
    ]
    factors.sort(key=lambda chosen: chosen[::-1])
    columns = np.ones((len(factors), len(x)))
    for column, chosen in zip(columns, factors, strict=True):
        for covariate in chosen:
            column *= x[:, covariate]
    return columns.T
