"""Cox's proportional hazards model, with Breslow's treatment of ties.

Its partial likelihood is no sum over rows, so the objective `PartialLikelihood` fits it. Given the fitted
baseline hazard Λ, a row's event is like a Poisson count of mean ``Λ exp(η)``, which gives its residuals.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Derivatives, Family, Observations, RFamily, learned, quietly
from gamlab.families.links import LINKS, Link
from gamlab.families.response import ResponseForm
from gamlab.families.survival.response import Baseline, Survival


@dataclass(frozen=True, kw_only=True)
class Exposed(Observations):
    """Events `y`, with the log of the baseline hazard while the row is at risk, and when it ends.

    `log_deaths` is the log of the number of events at that time, and `span` counts the row's event times.
    """

    log_exposure: Array
    log_hazard: Array
    log_deaths: Array
    span: Array

    @property
    def signature(self) -> Array:
        return self.y + 2 * self.span


@dataclass(frozen=True)
class CoxPH(Family):
    """Cox's proportional hazards model for times to an event, as mgcv's ``cox.ph``.

    The response is ``Surv(time, status)`` or ``Surv(start, stop, status)``, beside any ``strata(g)``. In
    mgcv's spelling it is ``time`` or ``cbind(time, stratum)``, and ``weights`` marks the events.
    """

    name = "cox.ph"
    in_r = RFamily(packages=("mgcv",))
    allowed_links = ("identity",)
    extended = is_discrete = absorbs_constant = True
    response_form = ResponseForm(holds_follow_up=True)
    has_rsquared = False
    residual_kinds = ("response", "deviance", "working")

    link: str = "identity"
    survival: Survival | None = learned(None)

    @property
    def label(self) -> str:
        return "Cox PH"

    @property
    def description(self) -> str:
        return "Cox proportional hazards"

    @property
    def effect_links(self) -> tuple[Link, ...]:
        return (LINKS["log"],)

    @property
    def mean_is_predictor(self) -> bool:
        return False

    @property
    def takes_exposure(self) -> bool:
        return False

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return "log hazard"

    def mean_name(self, response: Variable, predictor: int) -> str:
        return "Relative hazard"

    def ratio_name(self, response: Variable, predictor: int) -> str:
        return "Hazard ratio"

    def mgcv_difference(self, method: str) -> str:
        note = "gamlab's deviance is that of the partial likelihood, and mgcv's sums the squared residuals."
        note += " With random effects, mgcv's AIC leaves out most of the uncertainty of their variances."
        return note + ' mgcv fits cox.ph by REML, even with method="ML".' * (method == "ML")

    def prepare(self, frames: Partitions[Frame], response: Variable) -> Self:
        return self

    @quietly
    def observe(self, frame: Frame, response: Variable) -> Exposed:
        spells, baseline = survival_of(self).spells(frame), baseline_of(self)
        entry, last = (baseline.latest(spells.strata, one) for one in (spells.entries, spells.times))
        jumps = baseline.jumps[last]
        exposure = np.maximum(baseline.cumulative(last) - baseline.cumulative(entry), jumps * spells.events)
        return Exposed(
            spells.events,
            spells.weights,
            log_exposure=np.log(exposure) - baseline.shift,
            log_hazard=np.log(jumps) - baseline.shift,
            log_deaths=np.log(jumps * baseline.totals[last]),
            span=last - entry,
        )

    def held_out(self, frame: Frame, response: Variable, eta: Array) -> Observations:
        """The rows are compared among themselves, as the partial likelihood does not judge the baseline."""
        spells = survival_of(self).spells(frame)
        if not spells.events.any():
            none = np.zeros(len(frame))
            logs = {"log_exposure": none - np.inf, "log_hazard": none, "log_deaths": none}
            return Exposed(spells.events, spells.weights, span=none, **logs)
        return self.with_baseline_of(frame, eta).observe(frame, response)

    def with_baseline_of(self, frame: Frame, eta: Array) -> Self:
        """The family with Breslow's baseline hazard for these rows, which must have an event."""
        sets = survival_of(self).risk_sets(frame)
        at, pools = sets.hazards(eta[0]), np.zeros(sets.size, dtype=np.intp)
        baseline = Baseline(sets.timeline, at.shift, at.jumps, at.totals, pools, np.empty((1, 0)))
        return replace(self, survival=replace(survival_of(self), baseline=baseline))

    @quietly
    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def mean_slope(self, eta: Array) -> Array:
        return self.mean(eta)[None]

    def expectation(self, eta: Array) -> Array:
        """There is none, as the chance of an event depends on how long the row is followed."""
        return np.full_like(eta, np.nan)

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        """At a fixed baseline hazard. Where that is the fitted one, the residuals add up to zero."""
        expected = observed.weigh(expected_events(observed, eta))
        residuals = expected - observed.weigh(observed.y)
        loss = float(residuals.sum()) - self.log_likelihood(observed, eta, 1.0)
        return Derivatives.single(loss, residuals, expected)

    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        return self.derivatives(observed, eta).hessian[None]

    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        # A row that is at risk at no event has no weight, and a working residual of zero.
        return np.maximum(self.information(observed, eta), 1e-300)

    def unit_deviance(self, observed: Any, eta: Array) -> Array:
        """Shares of twice the log partial likelihood's distance from its bound, ``-Σ d log d``."""
        return -2 * observed.weigh(observed.y * (eta[0] + observed.log_hazard))

    def log_likelihood(self, observed: Any, eta: Array, scale: float) -> float:
        return observed.total(observed.y * (eta[0] + observed.log_hazard - observed.log_deaths))

    @quietly
    def residuals(self, observed: Observations, eta: Array, kind: str) -> Array:
        """The response residuals are the martingale residuals."""
        martingale = observed.y - (expected := expected_events(observed, eta))
        if kind == "deviance":
            halves = special.kl_div(observed.y, expected)
            return np.copysign(np.sqrt(2 * observed.weigh(np.maximum(halves, 0))), martingale)
        if kind == "working":
            return np.where(expected > 0, martingale / expected, 0)
        return martingale if kind == "response" else super().residuals(observed, eta, kind)

    def scoring_residuals(self, observed: Observations, eta: Array, predictor: int) -> Array:
        """A row's own weight depends on its time, so all take the mean one."""
        return self.residuals(observed, eta, "response") * len(observed.y) / max(observed.y.sum(), 1)

    def _no_distribution(self) -> GamlabError:
        return GamlabError(
            "A Cox model leaves the distribution of the times open, so it has no draws, quantiles or "
            "prediction intervals for them. Use predict_survival()."
        )


def survival_of(family: Family, purpose: str = "This") -> Survival:
    """What a survival family has learned of its response."""
    if not (isinstance(family, CoxPH) and family.survival):
        raise GamlabError(f'{purpose} needs a survival model. Fit one with family="cox.ph".')
    return family.survival


def baseline_of(family: Family) -> Baseline:
    if not (baseline := survival_of(family).baseline):
        raise GamlabError("The Cox model has no baseline hazard until it is fitted.")
    return baseline


def expected_events(observed: Observations, eta: Array) -> Array:
    """Each row's cumulative hazard while it is at risk."""
    assert isinstance(observed, Exposed)
    return np.exp(observed.log_exposure + eta[0])


def with_survival(family: Family, survival: Survival) -> Family:
    assert isinstance(family, CoxPH)
    return replace(family, survival=survival)
