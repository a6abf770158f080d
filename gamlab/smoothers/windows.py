"""The neighbourhoods of a set of targets, and the kernel-weighted sums that a local polynomial needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from gamlab.arrays import Array
from gamlab.smoothers.kernels import SLACK, KernelSums, box_moments, profile
from gamlab.smoothers.sites import repeat_rows


@dataclass(frozen=True)
class Neighbourhood:
    """How a local polynomial weighs the points about a target.

    Attributes
    ----------
    kernel : str
    degree : int
    rows : int
        The radius is the distance to this many rows, or 1 if this is 0.
    stretch : float
        A factor on that radius, for spans above 1.
    """

    kernel: str
    degree: int
    rows: int = 0
    stretch: float = 1.0

    @property
    def reach(self) -> float:
        """The distance, in radii, beyond which a point has no weight to speak of."""
        return 6.0 if self.kernel == "normal" else SLACK

    def windows(self, points: Array, counts: Array, targets: Array) -> "Windows":
        """The windows about `targets`. With one variable, both points and targets must be sorted."""
        if points.shape[1] > 1:
            return Balls(self, points, counts, targets)
        if self.kernel == "tricube":
            return TricubeWindows(self, points, counts, targets)
        if self.rows:
            return NearestWindows(self, points, counts, targets)
        return FixedWindows(self, points, targets)

    def radii(self, points: Array, counts: Array, targets: Array) -> Array:
        """The radius at each target, widened where ties would leave a tapered window empty."""
        if not self.rows:
            return np.ones(len(targets))
        rows = repeat_rows(points, counts)
        radii = distance_to_rank(rows, targets, self.rows) * self.stretch
        if self.kernel == "tricube":
            radii = np.maximum(radii, distance_to_rank(rows, targets, 1) * 1.001)
        return np.maximum(radii, 1e-14 * np.ptp(points))


def distance_to_rank(rows: Array, targets: Array, rank: int) -> Array:
    """The distance from each target to its `rank`-th nearest row."""
    if rows.shape[1] > 1:
        from scipy.spatial import KDTree

        return KDTree(rows).query(targets, [rank])[0][:, 0]
    from gamlab.smoothers.loops import count_below

    x, at = rows[:, 0], targets[:, 0]
    first = count_below(x[: len(x) - rank] + x[rank:], 2 * at, False)
    return np.maximum(at - x[first], x[first + rank - 1] - at)


def monomials(offsets: Array, degree: int) -> Array:
    """The constant, the variables and then their products, in rows, from offsets in rows by variable."""
    terms = [np.ones(offsets.shape[1]), *(offsets if degree else [])]
    if degree == 2:
        terms += [a * b for a, b in combinations_with_replacement(offsets, 2)]
    return np.array(terms)


class Windows(ABC):
    """Sums over the points near each target. Offsets from a target are measured in its radius."""

    radii: Array

    @abstractmethod
    def moments(self, values: Array) -> Array:
        """The sums of kernel × monomial × value, of shape (monomials, targets)."""

    def gram(self, mass: Array) -> Array:
        """The sums of kernel × mass × each product of monomials, of shape (monomials, monomials, targets)."""
        return self.moments(mass)[None]


class FixedWindows(Windows):
    """One variable, a radius of 1 and degree 0."""

    def __init__(self, rule: Neighbourhood, points: Array, targets: Array) -> None:
        self.radii = np.ones(len(targets))
        self.sums = KernelSums(rule.kernel, points[:, 0], targets[:, 0])

    def moments(self, values: Array) -> Array:
        return self.sums(values)[None]


class NearestWindows(Windows):
    """One variable, equal weights on the nearest rows and their ties, and degree 0."""

    def __init__(self, rule: Neighbourhood, points: Array, counts: Array, targets: Array) -> None:
        from gamlab.smoothers.loops import count_below

        self.x, self.centres = points[:, 0], targets[:, 0]
        self.radii = rule.radii(points, counts, targets)
        start = count_below(self.x, self.centres - self.radii * SLACK, False)
        stop = count_below(self.x, self.centres + self.radii * SLACK, True)
        self.start, self.stop = np.maximum.accumulate(start), np.minimum.accumulate(stop[::-1])[::-1].copy()

    def moments(self, values: Array) -> Array:
        return box_moments(self.x, values, self.centres, self.start, self.stop, 1)


class TricubeWindows(Windows):
    """One variable and the tricube kernel, which is quicker to recompute than to fetch."""

    def __init__(self, rule: Neighbourhood, points: Array, counts: Array, targets: Array) -> None:
        self.x, centres = points[:, 0], targets[:, 0]
        self.terms = rule.degree + 1
        self.radii = rule.radii(points, counts, targets)
        start = np.searchsorted(self.x, centres - self.radii / SLACK, "left")
        stop = np.searchsorted(self.x, centres + self.radii / SLACK, "right")
        self.geometry = centres, self.radii, start, stop

    def moments(self, values: Array) -> Array:
        from gamlab.smoothers.loops import tricube_moments

        return tricube_moments(self.x, values, *self.geometry, self.terms)

    def gram(self, mass: Array) -> Array:
        from gamlab.smoothers.loops import tricube_moments

        powers = np.arange(self.terms)
        return tricube_moments(self.x, mass, *self.geometry, 2 * self.terms - 1)[powers[:, None] + powers]


class Balls(Windows):
    """Several variables: a sparse matrix of kernel × monomial for each monomial."""

    def __init__(self, rule: Neighbourhood, points: Array, counts: Array, targets: Array) -> None:
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        self.radii = rule.radii(points, counts, targets)
        tree, reaches = KDTree(points), self.radii * rule.reach
        near = [
            np.array(tree.query_ball_point(*ball), np.intp) for ball in zip(targets, reaches, strict=True)
        ]
        sizes = np.array([len(members) for members in near])
        layout = np.concatenate(near), np.append(0, np.cumsum(sizes))
        offsets = points.T.take(layout[0], axis=1) - np.repeat(targets.T, sizes, axis=1)
        offsets /= np.repeat(self.radii, sizes)
        kernel = profile(rule.kernel, np.sqrt(np.einsum("vp,vp->p", offsets, offsets)))
        self.terms = monomials(offsets, rule.degree)
        self.matrices = [
            csr_array((kernel * term, *layout), (len(targets), len(points))) for term in self.terms
        ]

    def moments(self, values: Array) -> Array:
        return np.array([matrix @ values for matrix in self.matrices])

    def gram(self, mass: Array) -> Array:
        size, first = len(self.terms), self.matrices[0]
        gram = np.empty((size, size, first.shape[0]))
        for i, j in combinations_with_replacement(range(size), 2):
            product = self.matrices[i].data * self.terms[j]
            gram[i, j] = gram[j, i] = type(first)((product, first.indices, first.indptr), first.shape) @ mass
        return gram


def invert_grams(gram: Array) -> Array:
    """Invert each Gram matrix by sweeping, and drop the monomials that its window cannot determine.

    Dropping the later ones, unlike a pseudo-inverse, still reproduces constants and lines.
    """
    swept = gram.copy()
    for k in range(len(gram)):
        pivot = swept[k, k]
        usable = pivot > 1e-10 * gram[k, k]
        inverse = np.divide(1.0, pivot, out=np.zeros_like(pivot), where=usable)
        column = swept[k] * inverse
        swept -= column[:, None] * swept[k]
        swept[k] = swept[:, k] = column
        swept[k, k] = -inverse
    return -swept
