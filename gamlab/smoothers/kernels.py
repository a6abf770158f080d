"""Kernels, and their sums over one sorted variable in linear time."""

import numpy as np

from gamlab.arrays import Array

KERNELS = ("uniform", "normal", "triangular", "epanechnikov")

AREA = {"uniform": 2.0, "normal": (2 * np.pi) ** 0.5, "triangular": 1.0, "epanechnikov": 4 / 3}
"""The integral of each `profile`."""

EQUIVALENT_BANDWIDTH = {"uniform": 1.7401, "normal": 1.0, "triangular": 2.4320, "epanechnikov": 2.2138}
"""The bandwidth that smooths as much as a normal kernel of bandwidth 1 (Marron and Nolan)."""

SLACK = 1 + 1e-9
"""Widens a closed window, so that rounding does not decide about the points on its edge."""


def profile(kernel: str, distance: Array) -> Array:
    """The kernel at distances in bandwidths, scaled to 1 at the centre."""
    if kernel == "normal":
        return np.exp(-(distance**2) / 2)
    if kernel == "uniform":
        return (distance <= SLACK).astype(float)
    if kernel == "tricube":
        taper = np.maximum(1 - distance * distance * distance, 0)
        return taper * taper * taper
    return np.maximum(1 - (distance if kernel == "triangular" else distance**2), 0)


def box_moments(x: Array, values: Array, centres: Array, start: Array, stop: Array, powers: int) -> Array:
    """The sums of values × (x − centre)^k over sliding windows, in a row for each k below `powers`."""
    from gamlab.smoothers import loops

    sums = np.empty((powers, len(centres)))
    loops.box_moments(x, values, centres, start, stop, sums)
    return sums


class KernelSums:
    """Sums of values × profile(|x − target|), for sorted x and targets measured in bandwidths."""

    def __init__(self, kernel: str, x: Array, targets: Array) -> None:
        self.kernel, self.x, self.targets = kernel, x, targets
        if kernel == "normal":
            self.boxes = np.append(np.flatnonzero(np.diff(np.floor(x), prepend=-np.inf)), len(x))
            return
        reach = SLACK if kernel == "uniform" else 1 / SLACK
        self.start = np.searchsorted(x, targets - reach, "left")
        self.stop = np.searchsorted(x, targets + reach, "right")
        if kernel == "triangular":
            self.middle = np.searchsorted(x, targets)

    def __call__(self, values: Array) -> Array:
        from gamlab.smoothers import loops

        if self.kernel == "normal":
            return loops.gauss_sums(self.x, values, self.targets, self.boxes)
        if self.kernel == "triangular":
            left = box_moments(self.x, values, self.targets, self.start, self.middle, 2)
            right = box_moments(self.x, values, self.targets, self.middle, self.stop, 2)
            return left[0] + left[1] + right[0] - right[1]
        if self.kernel == "uniform":
            return box_moments(self.x, values, self.targets, self.start, self.stop, 1)[0]
        sums = box_moments(self.x, values, self.targets, self.start, self.stop, 3)
        return sums[0] - sums[2]
