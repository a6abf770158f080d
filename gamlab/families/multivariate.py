"""Several normal responses whose errors are correlated."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations, combinations_with_replacement
from typing import Any, Self

import numpy as np

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Derivatives, Observations, RFamily, finite_or_inf, learned, quietly
from gamlab.families.interfaces import MultivariateFamily
from gamlab.families.links import LINKS, Link
from gamlab.families.numerics.special import LOG_2PI
from gamlab.families.response import ResponseForm, column_count, prior_weights
from gamlab.formula.syntax import parse
from gamlab.limits import MAX_RESPONSES
from gamlab.saved import require

#: A smaller eigenvalue of the residuals' covariance, in units of the responses' spreads, is rounding error.
_SINGULAR = 1e-14


@dataclass(frozen=True)
class Vectors(Observations):
    """Several responses in each row. `columns` has shape (d, n), and `y` is its first row."""

    columns: Array = field(kw_only=True)

    @property
    def signature(self) -> Array:
        return reduce(lambda total, column: total * math.e + column, self.columns)


@dataclass(frozen=True)
class MultivariateNormal(MultivariateFamily):
    """Normal responses with a formula each, and one covariance Σ for all rows. mgcv's ``mvn``.

    The log density is −(y − μ)ᵀ Σ⁻¹ (y − μ) / 2 − log|2π Σ| / 2. As in mgcv, Σ is its maximum likelihood
    estimate, which is the covariance of the residuals. Beside random effects it is REML's.

    Parameters
    ----------
    d : int
        The number of responses, and so of formulas.
    """

    d: int = 2
    #: Σ, row by row.
    entries: tuple[float, ...] = learned(())
    labels: tuple[str, ...] = learned(())
    #: The standard deviation of each response.
    spreads: tuple[float, ...] = learned(())

    name = "mvn"
    extended = True
    has_rsquared = False
    in_r = RFamily(packages=("mgcv",), has_same_criterion=False)
    response_form = ResponseForm(spans_formulas=True)
    residual_kinds = ("response", "pearson", "deviance")

    def __post_init__(self) -> None:
        if not (is_number(self.d) and self.d in range(2, MAX_RESPONSES + 1)):
            raise GamlabError(f"mvn: d must be a whole number from 2 to {MAX_RESPONSES}, not {self.d!r}.")
        object.__setattr__(self, "d", int(self.d))

    def check_state(self) -> None:
        require(len(self.entries) in (0, self.d**2), "a covariance does not fit its responses")

    @property
    def covariance(self) -> Array:
        """Σ."""
        return np.reshape(self.entries, (self.d, self.d))

    @property
    def whitening(self) -> Array:
        """It is found at unit variances, which keeps its digits in any units."""
        sizes = np.sqrt(self.covariance.diagonal())
        return np.linalg.cholesky(np.linalg.inv(self.covariance / np.outer(sizes, sizes))).T / sizes

    # Description

    @property
    def links(self) -> tuple[Link, ...]:
        return (LINKS["identity"],) * self.d

    @property
    def n_responses(self) -> int:
        return self.d

    @property
    def label(self) -> str:
        return "Multivariate normal"

    @property
    def params(self) -> dict[str, float]:
        names = self.labels
        return {
            f"var({names[a]})" if a == b else f"cov({names[a]}, {names[b]})": float(self.covariance[a, b])
            for a, b in combinations_with_replacement(range(len(names)), 2)
        }

    @property
    def likelihood_df(self) -> int:
        return math.comb(self.d + 1, 2)

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return self.labels[predictor]

    def mean_name(self, response: Variable, predictor: int) -> str:
        return f"Mean of {self.labels[predictor]}"

    def mgcv_difference(self, method: str) -> str:
        return (
            "mgcv's log likelihood, AIC and score lack log(2π) / 2 for each response in each row. Its score "
            "and residual degrees of freedom also count the covariance among the coefficients."
        )

    def notes(self, asked: Self) -> Iterator[str]:
        sizes, names = np.sqrt(self.covariance.diagonal()), self.labels
        spreads = (f"{size:.4g} for {name}" for size, name in zip(sizes, names, strict=True))
        correlations = (
            f"{self.covariance[a, b] / (sizes[a] * sizes[b]):.3f} for {names[a]} with {names[b]}"
            for a, b in combinations(range(self.d), 2)
        )
        yield (
            f"The errors have standard deviation {', '.join(spreads)}, "
            f"and correlation {', '.join(correlations)}."
        )

    def _no_distribution(self) -> GamlabError:
        return GamlabError(
            "The mvn family has several responses, so no one quantile. get_prediction() gives intervals for "
            "each, resid_pearson their z-scores, and simulate() draws them together."
        )

    # The response

    def prepare(self, frames: Partitions[Frame], response: Variable) -> Self:
        if (count := column_count(frames, response)) != self.d:
            raise DataError(
                f"mvn(d={self.d}) takes {self.d} responses, but the formulas have {count}. Give each formula "
                'its own, as in ["y0 ~ s(x)", "y1 ~ s(z)"], and set d to their number.'
            )
        parts = frames.map(lambda frame: self.observe(frame, response))
        sums = parts.total(self.null_sums)
        covariance = _covariance(parts.map(lambda part: (part, (sums[1:] / sums[0])[:, None])))
        spreads = tuple(np.sqrt(covariance.diagonal()).tolist())
        labels = _labels(response.name, self.d)
        return replace(self, labels=labels, spreads=spreads)._at(covariance)

    def observe(self, frame: Frame, response: Variable) -> Observations:
        columns = np.ascontiguousarray(frame.values[response.name].T, dtype=float)
        return Vectors(columns[0], prior_weights(frame), columns=columns)

    def response_columns(self, observed: Observations) -> Array:
        return _columns(observed)

    # Fitting

    def _at(self, covariance: Array) -> Self:
        units = np.outer(self.spreads, self.spreads)
        if not units.all() or np.linalg.eigvalsh(covariance / units)[0] < _SINGULAR:
            raise DataError(
                f"The errors of {', '.join(self.labels)} have a singular covariance: one is constant, or the "
                "others and the terms give it exactly, as when shares add up to one. Drop that response, "
                "or if the rows are few, lower k."
            )
        return replace(self, entries=tuple(covariance.ravel().tolist()))

    def at_residuals(self, outcomes: Partitions[Any], stretch: Array | None = None) -> Self:
        covariance = _covariance(outcomes)
        return self._at(covariance if stretch is None else stretch @ covariance @ stretch.T)

    def start(self, observed: Observations) -> Array:
        return _columns(observed)

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        root, whitened = self.whitening, self.whitening @ (eta - _columns(observed))
        loss = finite_or_inf(observed.total(np.square(whitened)) / 2)
        hessian = (root.T @ root)[:, :, None] * observed.weights
        return Derivatives(loss, observed.weigh(root.T @ whitened), hessian)

    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        return np.broadcast_to(0.0, (self.d, self.d, *eta.shape))

    def saturated(self, observed: Observations, scale: float) -> Array:
        peak = np.log(self.whitening.diagonal()).sum() - self.d * LOG_2PI / 2
        return np.array([peak * observed.weights.sum(), 0.0, 0.0])

    # Results

    def expectation(self, eta: Array) -> Array:
        return eta

    def variance(self, eta: Array) -> Array:
        """That of each response, of shape (d, n)."""
        return np.broadcast_to(self.covariance.diagonal()[:, None], eta.shape)

    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return np.square(self.residual_columns(observed, eta, "deviance")).sum(axis=0)

    def residual_columns(self, observed: Observations, eta: Array, kind: str) -> Array:
        """The deviance residuals are whitened, and so independent."""
        self._check_residual_kind(kind)
        raw = _columns(observed) - eta
        if kind == "response":
            return raw
        scaled = self.whitening @ raw if kind == "deviance" else raw / np.sqrt(self.variance(eta))
        return scaled * np.sqrt(observed.weights)

    def residuals(self, observed: Observations, eta: Array, kind: str) -> Array:
        return self.residual_columns(observed, eta, kind)[0]

    def predictor_residuals(self, observed: Observations, eta: Array, predictor: int) -> Array:
        return self.residual_columns(observed, eta, "pearson")[predictor]

    def needs_null_fit(self, has_offset: bool) -> bool:
        return False

    def null_sums(self, observed: Observations) -> Array:
        return np.append(observed.weights.sum(), _columns(observed) @ observed.weights)

    def null_deviance(self, observed: Observations, eta: Array, sums: Array) -> float:
        return float(self.unit_deviance(observed, (sums[1:] / sums[0])[:, None]).sum())

    def sample(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """A draw of all the responses, of shape (d, n)."""
        return eta + np.linalg.cholesky(self.covariance) @ rng.standard_normal(eta.shape)


def _columns(observed: Observations) -> Array:
    assert isinstance(observed, Vectors)
    return observed.columns


def _covariance(outcomes: Partitions[Any]) -> Array:
    """The weighted mean of the residuals' products, from pairs of observations and their means."""

    def sums(outcome: tuple[Observations, Array]) -> tuple[Array, float]:
        observed, means = outcome
        residuals = _columns(observed) - means
        return observed.weigh(residuals) @ residuals.T, float(observed.weights.sum())

    products, weight = outcomes.total(sums)
    return products / weight


def _labels(response: str, count: int) -> tuple[str, ...]:
    """The arguments of a ``cbind`` response, or else the places of its columns."""
    parts = parse(f"~{response}")[1].children if response.startswith("cbind(") else ()
    if len(parts) == count:
        return tuple(part.text for part in parts)
    return tuple(f"{response}[, {column + 1}]" for column in range(count))
