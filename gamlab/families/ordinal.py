"""Ordered categories."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Derivatives, Observations, RFamily, learned, quietly
from gamlab.families.categorical import MOST_CATEGORIES, CategoricalFamily, category_totals
from gamlab.families.links import LINKS
from gamlab.families.theta import ThetaFamily

_LOGIT = LINKS["logit"]


@dataclass(frozen=True)
class OrderedCategorical(CategoricalFamily, ThetaFamily):
    """Categories cut from the predictor plus logistic noise: proportional odds. mgcv's ``ocat``.

    The response is 1 to R, or ordered labels. P(y ≤ j) = logit⁻¹(αⱼ − η), and the first cut point α₁ is −1.

    Parameters
    ----------
    theta : sequence of float, optional
        The R - 2 gaps between cut points, fixed if all are positive. Otherwise they are estimated, starting
        from these sizes.
    link : str
        Only "identity".
    R : int, optional
        The number of categories. By default, as many as the data have.
    """

    theta: tuple[float, ...] | None = None
    link: str = "identity"
    R: int | None = None
    estimate: tuple[float, ...] | None = learned(None)

    name = "ocat"
    params_move_mean = True
    allowed_links = ("identity",)
    in_r = RFamily(packages=("mgcv",), first_code=1)
    theta_is_vector = True
    residual_kinds = ("response", "deviance", "working")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.R is not None:
            self._check_count("R", 2)
        counts = {len(gaps) + 2 for gaps in (self.theta, self.estimate) if gaps} | {self.R or 0}
        if len(counts - {0}) > 1 or max(counts) > MOST_CATEGORIES:
            raise GamlabError(
                f"ocat: theta must hold the R - 2 gaps between cut points, for R up to {MOST_CATEGORIES}, "
                f"but R is {self.R} and theta is {self.theta}."
            )

    @property
    def n_categories(self) -> int | None:
        return self.R if self.theta is None else len(self.theta) + 2

    def _call_for(self, count: int) -> str:
        return f'family="ocat(R={count})"'

    @property
    def gaps(self) -> Array:
        """The current distances between cut points."""
        return np.abs(self.estimate or self.theta or np.ones((self.R or 2) - 2))

    @property
    def cuts(self) -> Array:
        """The current cut points."""
        return np.cumsum([-1.0, *self.gaps])

    @property
    def params(self) -> dict[str, float]:
        return {f"cut{number}": float(cut) for number, cut in enumerate(self.cuts, 1)}

    @property
    def label(self) -> str:
        return f"Ordered Categorical({self._listed_params(2)})"

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return f"latent {response.name}"

    def _unbounded(self) -> Array:
        return np.log(self.gaps)

    def _estimate_at(self, unbounded: Array) -> tuple[float, ...]:
        return tuple(np.exp(unbounded).tolist())

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        return [(-20.0, 5.0)] * len(self.gaps)

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        levels = response.levels or ()
        if len(levels) > 2 and not response.ordered and any(isinstance(level, str) for level in levels):
            raise DataError(
                f"The labels of the response {response.name!r} have no order. Give them one with "
                'pd.Categorical(..., categories=[...], ordered=True), or use family="multinom".'
            )
        super().validate(frames, response)

    def learn(self, parts: Partitions[Observations]) -> Self:
        totals = np.trim_zeros(parts.total(category_totals), "b")
        gaps = np.diff(_LOGIT.link(np.cumsum(totals)[:-1] / totals.sum()))
        return replace(self, R=len(totals), estimate=None if self.theta else tuple(gaps.tolist()))

    def start(self, observed: Observations) -> Array:
        edges = np.concatenate([self.cuts[:1] - 2, self.cuts, self.cuts[-1:] + 2])
        return ((edges[:-1] + edges[1:]) / 2)[observed.y.astype(np.intp)][None]

    def _tails(self, codes: Array, eta: Array) -> tuple[Array, Array, Array]:
        """The probabilities of a lower category, of a higher one, and of this one."""
        edges = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        lower, not_lower = _LOGIT.tails(edges[codes] - eta[0])
        not_higher, higher = _LOGIT.tails(edges[1:][codes] - eta[0])
        # A difference of logistic probabilities factorises, so nothing cancels in the tails.
        width = np.concatenate([[1.0], -np.expm1(-self.gaps), [1.0]])
        return lower, higher, not_lower * not_higher * width[codes]

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        lower, higher, chance = self._tails(observed.y.astype(np.intp), eta)
        hessian = lower * (1 - lower) + higher * (1 - higher)
        loss = -observed.total(np.log(chance))
        return Derivatives.single(loss, observed.weigh(higher - lower), observed.weigh(hessian))

    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        lower, higher, _ = self._tails(observed.y.astype(np.intp), eta)
        slope = higher * (1 - higher) * (1 - 2 * higher) - lower * (1 - lower) * (1 - 2 * lower)
        return observed.weigh(slope)[None, None, None]

    def mean(self, eta: Array) -> Array:
        return self._tails(np.arange(len(self.cuts) + 1)[:, None], eta)[2]

    def mean_slope(self, eta: Array) -> Array:
        lower, higher, chance = self._tails(np.arange(len(self.cuts) + 1)[:, None], eta)
        return (chance * (lower - higher))[:, None]

    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return -2 * observed.weigh(np.log(self._tails(observed.y.astype(np.intp), eta)[2]))

    def _response_residuals(self, observed: Observations, eta: Array) -> Array:
        return observed.y - np.searchsorted(self.cuts, eta[0])

    def _deviance_signs(self, observed: Observations, eta: Array) -> Array:
        return -self.derivatives(observed, eta).gradient[0]

    def needs_null_fit(self, has_offset: bool) -> bool:
        return True
