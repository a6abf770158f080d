"""What every smoother offers, alone or as a term of a backfitted model.

Work is split by how often it changes::

    smoother = make_smoother("loess", x, {"degree": 1})   # once for x: order, ties, neighbourhoods
    smoother = smoother.tuned(y, weights)                 # when `needs_tuning`, or to tune again
    weighted = smoother.weigh(weights)                    # once for each weight vector
    fitted = weighted.apply(y)                            # cheap, for many responses
    curve = weighted.freeze(y)                            # plain data, for prediction

x must be finite and the weights positive: drop other rows first, since they would count in a span.

A linear smoother has the matrix S = E A Eᵀ W, where E maps sites (distinct values of x) to rows and W holds
the weights. Subclasses supply only products with A, and its diagonal, which gives the trace of S.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import DataError, GamlabError, OptionError
from gamlab.smoothers.inputs import MAX_SIZE
from gamlab.smoothers.options import check_name
from gamlab.smoothers.sites import Sites

TUNING_SITES = 2000
"""Beyond this many distinct values of one variable, GCV is computed on merged neighbours."""


class Curve(Protocol):
    """A fitted smooth as plain data. x is a finite vector, or a matrix with a column for each variable."""

    def predict(self, x: Array) -> Array:
        """The fit, continued beyond the data as a line or a constant."""


class Weighted(ABC):
    """A smoother with fixed weights.

    Attributes
    ----------
    weights : ndarray
        The weight of each row.
    """

    def __init__(self, sites: Sites, weights: Array) -> None:
        self.sites = sites
        self.weights = weights

    @cached_property
    def mass(self) -> Array:
        """The total weight at each site."""
        return self.sites.total(self.weights)

    @abstractmethod
    def apply(self, y: Array) -> Array:
        """The fitted value at each row."""

    @abstractmethod
    def freeze(self, y: Array) -> Curve:
        """The fitted curve. At the training rows it equals `apply(y)`."""

    @abstractmethod
    def diagonal(self) -> Array:
        """The diagonal of A; for a nonlinear smoother, that of `linearized()`."""

    @abstractmethod
    def linearized(self) -> "LinearFit":
        """Itself if linear, and otherwise a linear smoother of like bandwidth, for approximate inference."""

    def fit(self, y: Array) -> tuple[Array, Curve]:
        """Both `apply` and `freeze`, sharing their work."""
        return self.apply(y), self.freeze(y)

    @property
    def trace(self) -> float:
        """The trace of the smoother matrix: its degrees of freedom, the constant included."""
        return float(self.mass @ self.diagonal())


class LinearFit(Weighted):
    """A weighted smoother whose fit is linear in the response."""

    @abstractmethod
    def multiply(self, totals: Array) -> Array:
        """A times a vector over the sites."""

    @abstractmethod
    def curve(self, totals: Array) -> Curve:
        """The curve for these weighted totals of the response."""

    def apply(self, y: Array) -> Array:
        return self.multiply(self.sites.total(self.weights * y)).take(self.sites.codes)

    def freeze(self, y: Array) -> Curve:
        return self.curve(self.sites.total(self.weights * y))

    def linearized(self) -> "LinearFit":
        return self


class NonlinearFit(Weighted):
    """A weighted smoother that adapts to the response, and borrows its diagonal from a linear one."""

    @abstractmethod
    def fit(self, y: Array) -> tuple[Array, Curve]: ...

    def freeze(self, y: Array) -> Curve:
        return self.fit(y)[1]

    def diagonal(self) -> Array:
        return self.linearized().diagonal()


class Smoother(ABC):
    """A method and its options, prepared for one x.

    Attributes
    ----------
    method : str
        Its name in the registry.
    defaults : dict
        Its options and their defaults.
    parameter : str or None
        The option that `tuned` chooses.
    several_variables : bool
        Whether x may have more than one column.
    is_projection : bool
        Whether it is least squares on a basis of curves.
    is_adaptive : bool
        Whether it chooses its smoothness from place to place.
    fits_constants : bool
        Whether it is a local constant whatever its options, and so does not reproduce a line.
    is_median : bool
        Whether each fit is a median of responses, which jumps when the weights change at all.
    options : dict
        The options in force. The `parameter` is None until it is given or tuned.
    """

    method: ClassVar[str]
    defaults: ClassVar[dict[str, Any]] = {}
    parameter: ClassVar[str | None] = None
    several_variables: ClassVar[bool] = False
    is_projection: ClassVar[bool] = False
    is_adaptive: ClassVar[bool] = False
    fits_constants: ClassVar[bool] = False
    is_median: ClassVar[bool] = False

    def __init__(self, sites: Sites, options: dict[str, Any]) -> None:
        for name in options:
            check_name(name, self.defaults, f"an option of the {self.method} smoother", name)
        if sites.variables > 1 and not self.several_variables:
            raise OptionError(
                f"The {self.method} smoother takes one variable, not {sites.variables}. "
                "Use loess, kernel or knn for a surface.",
                "method",
            )
        if not sites.ranges.all():
            raise DataError("A variable to smooth over has only one value. Remove it, or give more data.")
        if sites.ranges.min() < 1 / MAX_SIZE:
            raise DataError(
                f"A variable to smooth over has a range below {1 / MAX_SIZE:g}. Change its units."
            )
        self.sites = sites
        self.options = self.defaults | {name: value for name, value in options.items() if value is not None}
        if not self.needs_tuning:
            self._prepare()

    @property
    def is_linear(self) -> bool:
        """Whether, with its options held fixed, `weigh` gives a `LinearFit`."""
        return not self.is_robust

    @property
    def is_robust(self) -> bool:
        """Whether it discounts outliers."""
        return False

    def check_response(self, y: Array) -> None:
        """Refuse a binary response, however it is coded, if the smoother is robust."""
        if self.is_robust and _is_binary(y):
            raise OptionError(
                f"The response has only two values. The {self.method} smoother takes the rarer for outliers, "
                'so it cannot estimate a probability or a mean. Use method="loess" or "spline".',
                "method",
            )

    @property
    def needs_tuning(self) -> bool:
        return self.parameter is not None and self.options[self.parameter] is None

    def weigh(self, weights: Array) -> Weighted:
        """Do the work that depends on the weights but not on the response."""
        if self.needs_tuning:
            raise GamlabError(f"The {self.method} smoother has no {self.parameter}. Give one, or tune it.")
        return self._weigh(np.asarray(weights, float))

    def tuned(self, y: Array, weights: Array) -> Self:
        """A smoother on the same sites whose `parameter` suits this response, whether or not it had one."""
        if self.parameter is None:
            return self
        centred = y - weights @ y / weights.sum()
        return self._with(self.sites, self._choose(centred / (np.abs(centred).max() or 1), weights))

    def warn_if_sparse(self) -> None:  # noqa: B027  (only smoothers of several variables can be)
        """Warn if the number of variables leaves neighbourhoods too empty. Call it once, after tuning."""

    @abstractmethod
    def _prepare(self) -> None:
        """Check the options, and do the work that depends only on x."""

    @abstractmethod
    def _weigh(self, weights: Array) -> Weighted: ...

    def _candidates(self) -> Array:
        """The values of `parameter` to try, from the smoothest to the roughest."""
        raise NotImplementedError

    def _with(self, sites: Sites, value: Any) -> Self:
        return type(self)(sites, self.options | {str(self.parameter): value})

    def _choose(self, y: Array, weights: Array) -> Any:
        """The candidate of least GCV, for a centred response."""
        criterion = GCV(self.sites, y, weights)

        def score(value: Any) -> float:
            return criterion(self._with(criterion.sites, value).weigh(criterion.mass).linearized())

        return best_candidate(self._candidates(), score)


class GCV:
    """Generalized cross-validation, on one row for each site that carries the site's total weight."""

    def __init__(self, sites: Sites, y: Array, weights: Array) -> None:
        if sites.variables == 1 and len(sites) > TUNING_SITES:
            sites = sites.coarsened(TUNING_SITES)
        self.sites = sites.collapsed()
        self.mass, self.totals = sites.total(weights), sites.total(weights * y)
        self.means = self.totals / self.mass
        # The small floor makes exact fits tie, so that rounding does not choose among them.
        self.within = weights @ (y - self.means[sites.codes]) ** 2 + 1e-14 * (weights @ y**2)

    def __call__(self, smoother: LinearFit) -> float:
        residual_share = 1 - smoother.trace / self.sites.rows
        # GCV is 0/0 at interpolation, and often has a false minimum near it.
        if residual_share < 0.4:
            return np.inf
        between = self.mass @ (self.means - smoother.multiply(self.totals)) ** 2
        return float((self.within + between) / residual_share**2)


def best_candidate(candidates: Array, score: Callable[[Any], float]) -> Any:
    """Try every fourth candidate, then those around the best. The earliest wins a tie."""
    scores = {i: score(candidates[i].tolist()) for i in range(0, len(candidates), 4)}

    def best() -> int:
        least = min(scores.values())
        return min(i for i, value in scores.items() if value <= least * (1 + 1e-9))

    centre = best()
    for i in range(max(centre - 3, 0), min(centre + 4, len(candidates))):
        if i != centre:
            scores[i] = score(candidates[i].tolist())
    return candidates[best()].tolist()


def geometric_grid(first: float, last: float) -> Array:
    """A geometric sequence with steps of about 12%."""
    return np.geomspace(first, last, 1 + int(np.ceil(abs(np.log(last / first)) / 0.115)))


def integer_grid(first: int, last: int) -> Array:
    """A `geometric_grid` of distinct whole numbers."""
    counts = np.unique(np.rint(geometric_grid(first, last)).astype(int))
    return counts if first <= last else counts[::-1]


def _is_binary(y: Array) -> bool:
    """Whether there are just two values. Unless they are 0 and 1, one that occurs once is an outlier."""
    low, high = y.min(), y.max()
    counts = np.count_nonzero(y == low), np.count_nonzero(y == high)
    return bool(sum(counts) == len(y) and (min(counts) > 1 or (low, high) == (0, 1)))
