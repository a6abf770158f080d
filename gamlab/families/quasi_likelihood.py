"""Quasi-likelihood with any link and a choice of variance function."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Observations, RFamily, learned, r_literal
from gamlab.families.classical import Gamma, Gaussian, InverseGaussian, Poisson, Quasi
from gamlab.families.exponential import ExponentialFamily, Means, Slope
from gamlab.families.links import means_near
from gamlab.families.proportions import Binomial
from gamlab.families.response import refuse_rows, require_non_negative, require_numbers, weighted_mean

#: By R's name of a variance function, the family that has it, and so has the same deviance.
_FAMILIES: dict[str, ExponentialFamily] = {
    "constant": Gaussian(),
    "mu(1-mu)": Binomial(),
    "mu": Poisson(),
    "mu^2": Gamma(),
    "mu^3": InverseGaussian(),
}
#: The first `zero_level` lies this far below the log of the mean response, so that the deviance is positive.
_FIRST_DROP = 5.0
_MOST_REFITS = 8


@dataclass(frozen=True, init=False)
class QuasiLikelihood(Quasi, ExponentialFamily):
    """A link and a variance function V(μ), with an estimated scale but no distribution. R's ``quasi``.

    Parameters
    ----------
    link : str
        Any link, by R's name.
    variance : {"constant", "mu(1-mu)", "mu", "mu^2", "mu^3"}
    """

    link: str = "identity"
    #: The argument `variance`, whose name is taken by a method.
    variance_name: str = "constant"
    typical_size: float = learned(1.0)
    #: Under mu^2, the log of the mean at which a response of zero has deviance 1; and the fits that set it.
    zero_level: float = learned(0.0)
    refits: int = learned(0)

    name = "quasi"
    in_r = RFamily(packages=("mgcv", "gam"))

    def __init__(
        self,
        link: str = "identity",
        variance: str = "constant",
        *,
        variance_name: str | None = None,
        typical_size: float = 1.0,
        zero_level: float = 0.0,
        refits: int = 0,
    ) -> None:
        name = "".join(str(variance_name or variance).split())
        if name not in _FAMILIES:
            choices = ", ".join(map(repr, _FAMILIES))
            raise GamlabError(f"The quasi family has no variance {name!r}. Choose from {choices}.")
        vars(self).update(link=link, variance_name=name, typical_size=typical_size)
        vars(self).update(zero_level=zero_level, refits=refits)
        self.__post_init__()

    @classmethod
    def arguments(cls) -> tuple[str, ...]:
        return "link", "variance"

    def to_r(self) -> str:
        return f"{self.name}(link={r_literal(self.link)}, variance={r_literal(self.variance_name)})"

    @property
    def description(self) -> str:
        return f"{super().description}, variance {self.variance_name}"

    def mgcv_difference(self, method: str) -> str | None:
        note = "A response of zero has no finite deviance under mu^2. R puts another number in its place."
        return note if self.variance_name == "mu^2" else None

    @property
    def _like(self) -> Any:
        return _FAMILIES[self.variance_name]

    @property
    def canonical(self) -> tuple[str, float]:  # type: ignore[override]
        return self._like.canonical

    @property
    def mean_bounds(self) -> tuple[float, ...]:  # type: ignore[override]
        return self._like.mean_bounds

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self._like.is_discrete

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        remedy = f"The variance {self.variance_name} does not allow that. Choose another, or drop those rows."
        require_numbers(frames, response, self.name)
        if self.variance_name == "mu(1-mu)":
            refuse_rows(frames, response, lambda y: (y < 0) | (y > 1), "is not between 0 and 1", remedy)
        elif self.variance_name == "mu^3":
            refuse_rows(frames, response, lambda y: y <= 0, "is zero or negative", remedy)
        elif self.variance_name != "constant":
            require_non_negative(frames, response, self.name)

    def learn(self, parts: Partitions[Observations]) -> Self:
        size = weighted_mean(parts, np.abs) or 1.0
        return replace(self, typical_size=size, zero_level=float(np.log(size)) - _FIRST_DROP, refits=0)

    def revised(self, outcomes: Partitions[Any] | None, converged: bool) -> Self | None:
        """Give the zeros under mu^2 a mean deviance of 1, which is their squared Pearson residual.

        Their loss is log μ plus an infinite constant, and the choice of smoothness needs a finite one.
        """
        if self.variance_name != "mu^2" or not outcomes:
            return None

        def sums(outcome: Any) -> tuple[float, float]:
            weights = outcome.observed.weigh(1.0 * (outcome.observed.y == 0))
            return weights.sum(), weights @ np.log(self.mean(outcome.eta)[0])

        weight, total = outcomes.total(sums)
        if not weight or abs(total / weight - self.zero_level) < 0.01:
            return None
        if self.refits == _MOST_REFITS or outcomes.total(lambda one: self.derivatives(*one).loss) <= 0:
            raise DataError(
                "Under the variance mu^2, the responses of zero pull some means down without limit. "
                'Use variance="mu" or family="tw".'
            )
        return replace(self, zero_level=float(total / weight), refits=self.refits + 1)

    def start(self, observed: Observations) -> Array:
        means = means_near(observed.y, self.link, self.typical_size)
        if self.variance_name == "mu(1-mu)":
            means = (observed.y + 0.5) / 2
        elif self.variance_name != "constant":
            means = np.where(means > 0, means, 0.1 * self.typical_size)
        return self.links[0].link(means)[None]

    def _means(self, eta: Array) -> Means:
        return Means(eta[0], *self.links[0].tails(eta[0]))

    def _is_valid(self, at: Means) -> bool:
        return (
            self.variance_name == "constant"
            or super()._is_valid(at)
            and self._variance(at).min(initial=1) > 0
        )

    def _excess(self, observed: Observations, at: Means) -> Array:
        return self._like._excess(observed, at)

    def _variance(self, at: Means) -> Array:
        return self._like._variance(at)

    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        return self._like._variance_slopes(at)

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        loss = self._like._half_deviance(observed, at)
        if self.variance_name != "mu^2" or observed.y.all():
            return loss
        return np.where(observed.y > 0, loss, np.log(at.mu) - self.zero_level + 0.5)
