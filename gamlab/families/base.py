"""What the fitting loop and the results ask of a response distribution."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.values import Level
from gamlab.errors import GamlabError
from gamlab.families.links import LINKS, POWER_LINKS, Link, link_named, means_near
from gamlab.families.quantile_loss import SmoothedLoss
from gamlab.families.response import Observations, ResponseForm, prior_weights, read_numbers, require_numbers
from gamlab.saved import Saved

#: Decorates methods that meet invalid predictors in the normal course of a fit.
quietly = np.errstate(all="ignore")


class Derivatives(NamedTuple):
    """The summed loss, and each row's derivatives in its K predictors: shapes (K, n) and (K, K, n)."""

    loss: float
    gradient: Array
    hessian: Array

    @classmethod
    def single(cls, loss: float, gradient: Array, hessian: Array) -> Derivatives:
        """The derivatives in one predictor, from vectors. A loss that is no number becomes infinite."""
        return cls(finite_or_inf(loss), gradient[None], hessian[None, None])


class CountMoments(NamedTuple):
    """Each row's weight in a test, its mean and variance, and the variance's derivative in the mean."""

    weights: Array
    mean: Array
    variance: Array
    slope: Array | float


class Distribution(Protocol):
    """Each row's distribution, with the methods of a frozen one from `scipy.stats`."""

    def cdf(self, y: Array, /) -> Array: ...

    def ppf(self, p: Array, /) -> Array: ...

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Array: ...


class Family(Saved, ABC):
    """A likelihood, written as ``saturated(scale) - loss(eta) / scale``.

    Families are frozen dataclasses. Their positional fields are R's arguments, and their keyword-only fields
    hold what they learn from data. Linear predictors `eta` have shape (K, n), and K is 1 for most.
    Methods see one block of rows at a time, so whatever they sum must add up over blocks. The arrays that
    they return may share memory with each other or with the arguments, so callers never write to them.
    """

    #: R's name, such as "Gamma", or the one that it was registered under.
    name: ClassVar[str] = "unregistered"
    #: The packages whose `gam` fits it in R: "mgcv", "gam", both or neither.
    r_packages: ClassVar[tuple[str, ...]] = ()
    #: The names of the links that it accepts.
    allowed_links: ClassVar[tuple[str, ...]] = tuple(LINKS)
    #: Whether the scale is 1 rather than estimated.
    scale_known: ClassVar[bool] = True
    #: Whether mgcv counts it among the extended or general families, which have no GCV.
    extended: ClassVar[bool] = False
    #: Whether the reported scale is the criterion's, rather than Fletcher's estimate.
    reports_criterion_scale: ClassVar[bool] = False
    #: Whether an adjusted R-squared means anything.
    has_rsquared: ClassVar[bool] = True
    #: Whether some responses have positive probability, so that `cdf` jumps.
    is_discrete: ClassVar[bool] = False
    #: If only some responses do, and the others have a density, those few.
    point_masses: ClassVar[tuple[float, ...]] = ()
    #: Whether the response is a category, and the columns of `mean` are the categories' probabilities.
    is_categorical: ClassVar[bool] = False
    #: Whether those categories have an order.
    is_ordered: ClassVar[bool] = False
    #: How the columns of a ``cbind`` response are read.
    response_form: ClassVar[ResponseForm] = ResponseForm()
    #: Whether the response is a time to an event, which is fitted by its partial likelihood.
    is_survival: ClassVar[bool] = False
    #: Whether its predictors are its `quantile_levels`, under losses that the fit calibrates to the data.
    fits_quantiles: ClassVar[bool] = False
    #: The number that R codes the first label of the response by.
    first_code: ClassVar[int] = 0
    #: The ends of the means' range that a response can equal, as a count can be 0.
    mean_bounds: ClassVar[tuple[float, ...]] = ()
    #: Whether mgcv's REML or ML score can be compared with gamlab's.
    criterion_matches_mgcv: ClassVar[bool] = True
    #: Whether mgcv's fit takes account of prior weights, given one predictor.
    mgcv_takes_weights: ClassVar[bool] = True
    #: Whether a weight multiplies the row's loss, so that a row of weight two can stand for two rows.
    weights_multiply_loss: ClassVar[bool] = True
    #: What its likelihood takes weights for: "copies" of rows, "precisions", or None if fitting differs.
    weights_are: ClassVar[str | None] = "copies"
    #: Whether its residuals can have AR(1) errors, given one predictor.
    allows_serial_errors: ClassVar[bool] = True
    #: If no predictor's inverse link gives the mean, the scale on which limits for the mean are formed.
    mean_link: ClassVar[Link | None] = None
    #: Whether `mean` depends on the `free_params`, whose uncertainty averages of it then allow for.
    params_move_mean: ClassVar[bool] = False
    #: Whether the coefficients' covariance allows for the uncertainty of the `free_params`. mgcv's does not.
    params_widen_errors: ClassVar[bool] = False
    #: The families to turn to if its counts vary more than it allows. It then has `count_moments`.
    overdispersed: ClassVar[tuple[str, ...]] = ()
    #: Whether `mean` begins with the `expectation` of the response, rather than with a location.
    predicts_mean: ClassVar[bool] = True
    #: The most that one step may move any predictor but the first. If finite, fits begin at `start`'s mean.
    longest_step: ClassVar[float] = math.inf
    #: The kinds of `residuals` that it has.
    residual_kinds: ClassVar[tuple[str, ...]] = ("response", "pearson", "deviance", "working")

    link: Any = "identity"
    #: The mean size of the response, if `learn` found it.
    typical_size: float = 0.0

    def __post_init__(self) -> None:
        self._check_link(self.link)

    def _check_link(self, link: object) -> None:
        takes_any_power = set(POWER_LINKS) <= set(self.allowed_links)
        is_power = isinstance(link, str) and link not in LINKS and link_named(link) is not None
        if not (isinstance(link, str) and link in self.allowed_links or takes_any_power and is_power):
            choices = ", ".join(map(repr, self.allowed_links))
            if takes_any_power:
                choices += ", or power() of a positive number"
            raise GamlabError(f"The {self.name} family has no link {link!r}. Choose from {choices}.")

    def _check_number(
        self, argument: str, lower: float = -math.inf, upper: float = math.inf, advice: str = ""
    ) -> None:
        """Require an argument to lie strictly between two limits, and store it as a float."""
        value = getattr(self, argument)
        if not (is_number(value) and lower < value < upper):
            limits = [f" above {lower:g}"] * (lower > -math.inf) + [f" below {upper:g}"] * (upper < math.inf)
            raise GamlabError(
                f"{self.name}: {argument} must be a number{' and'.join(limits)}, not {value!r}.{advice}"
            )
        object.__setattr__(self, argument, float(value))

    # Description

    @property
    def links(self) -> tuple[Link, ...]:
        """The link of each predictor."""
        link = link_named(self.link)
        assert link is not None
        return (link,)

    @property
    def effect_links(self) -> tuple[Link, ...]:
        """The links whose inverses effects show on the response scale."""
        return self.links

    @property
    def label(self) -> str:
        """The name that mgcv's summary prints."""
        return self.name

    @property
    def description(self) -> str:
        """The label and the links."""
        links = dict.fromkeys(link.name for link in self.links)
        return f"{self.label}, {' and '.join(links)} link{'s' * (len(links) > 1)}"

    def predictor_name(self, response: Variable, predictor: int) -> str:
        """What a linear predictor measures, for axes and the summary."""
        link = self.links[predictor].name
        return response.name if link == "identity" else f"{response.name} ({link} scale)"

    def mean_name(self, response: Variable, predictor: int) -> str:
        """What a predictor measures on the response scale of effects."""
        return f"Mean of {response.name}"

    def ratio_name(self, response: Variable, predictor: int) -> str:
        """What the exponential of a change in a predictor measures."""
        of_means = "Rate ratio" if self.is_discrete else "Ratio of means"
        names = {"logit": "Odds ratio", "cloglog": "Hazard ratio", "log": of_means}
        name = "Odds ratio" if self.is_categorical else names.get(self.links[predictor].name)
        if name is None:
            return f"exp(effect on {self.predictor_name(response, predictor)})"
        return f"{name} for {self.predictor_name(response, predictor) if self.links[1:] else response.name}"

    @classmethod
    def arguments(cls) -> tuple[str, ...]:
        """The names of R's arguments, in order, with underscores for dots."""
        return tuple(entry.name for entry in fields(cls) if not entry.kw_only)  # type: ignore[arg-type]

    def to_r(self) -> str:
        """The R call that fits this family afresh."""
        given = {name.replace("_", "."): getattr(self, name) for name in self.arguments()}
        listed = ", ".join(f"{name}={r_literal(value)}" for name, value in given.items() if value is not None)
        return f"{self.name}({listed})"

    def mgcv_difference(self, method: str) -> str | None:
        """How mgcv's measures of fit are known to differ from gamlab's, under this criterion."""
        return None

    # Properties of the likelihood

    @property
    def n_predictors(self) -> int:
        """K."""
        return len(self.links)

    @property
    def n_responses(self) -> int:
        """The responses in a row. Several are normal, with a predictor each and no one `distribution`."""
        return 1

    @property
    def has_distribution(self) -> bool:
        """Whether it has a `distribution`, for draws, quantiles and prediction intervals."""
        return type(self).distribution is not Family.distribution

    @property
    def takes_exposure(self) -> bool:
        """Whether an offset in the first predictor is the log of a factor of the mean."""
        return self.effect_links[0].name == "log"

    @property
    def has_joint_mean(self) -> bool:
        """Whether effects on the response scale show all of `mean`, rather than one predictor's parameter."""
        return self.is_categorical or self.mean_link is not None

    @property
    def can_separate(self) -> bool:
        """Whether some responses can be predicted perfectly, by estimates that run off to infinity."""
        return self.is_discrete

    @property
    def mean_is_predictor(self) -> bool:
        """Whether `mean` is `eta` itself, so that terms add up on the scale of the response."""
        return not self.has_joint_mean and all(link.name == "identity" for link in self.links)

    @property
    def attainable_bounds(self) -> tuple[float, ...]:
        """Those of `mean_bounds` that the link reaches at a finite predictor."""
        return tuple(bound for bound in self.mean_bounds if bound not in self.links[0].asymptotes)

    @property
    def is_multimodal_in_scale(self) -> bool:
        """Whether the likelihood can have several maxima in the scale."""
        return False

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is quadratic, so that the weights never change."""
        return False

    @property
    def is_self_concordant(self) -> bool:
        """Whether ``|d log w / dη| ≤ 1`` for the weights w (Bach 2010)."""
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether `information` equals the Hessian of the loss."""
        return True

    # The family's own parameters

    @property
    def free_params(self) -> Array:
        """The family's own estimated parameters, on mgcv's unbounded working scale."""
        return np.empty(0)

    @property
    def free_bounds(self) -> tuple[Array, Array]:
        """The least and greatest `free_params` worth trying. The likelihood is still smooth at them."""
        return np.empty(0), np.empty(0)

    def with_free_params(self, values: Array) -> Self:
        """The same family at other values of `free_params`."""
        return self

    @property
    def params(self) -> dict[str, float]:
        """The family's own parameters by name, as mgcv's ``getTheta(TRUE)`` gives them."""
        return {}

    # The response

    def prepare(self, frames: Partitions[Frame], response: Variable) -> Self:
        """Check the whole response, and return the family ready to be fitted to it."""
        self.validate(frames, response)
        return self.learn(frames.map(lambda frame: self.observe(frame, response)))

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        """Raise a `DataError` if the family cannot describe the response."""
        require_numbers(frames, response, self.name)

    def learn(self, parts: Partitions[Observations]) -> Self:
        """The family with what it needs to know of the whole response, such as a starting value."""
        return self

    def observe(self, frame: Frame, response: Variable) -> Observations:
        """Read the response from a frame."""
        return Observations(read_numbers(frame, response), prior_weights(frame))

    def held_out(self, frame: Frame, response: Variable, eta: Array) -> Observations:
        """Read the response of rows that the fit has not seen, to score these predictors."""
        return self.observe(frame, response)

    def event(self, response: Variable) -> Level | None:
        """The label that counts as a success, if there is one."""
        return None

    def categories(self, response: Variable) -> tuple[Level, ...]:
        """The label of each code, if the columns of `mean` are the probabilities of categories."""
        return ()

    def for_classes(self, count: int) -> Self:
        """The family as a classifier of so many classes."""
        raise GamlabError(f"The {self.name} family does not predict classes. Use GAMRegressor.")

    def response_columns(self, observed: Observations) -> Array:
        """What the first columns of `mean` are the expectations of, of shape (columns, n)."""
        return observed.y[None]

    # Fitting

    def start(self, observed: Observations) -> Array:
        """A valid `eta` close to each response."""
        size = self.typical_size or (np.abs(observed.y).mean() if observed.y.any() else 1.0)
        return self.links[0].link(means_near(observed.y, self.link, size))[None]

    @abstractmethod
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        """The loss (half the deviance, for most) and its derivatives. An invalid `eta` has infinite loss."""

    @abstractmethod
    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        """The third derivatives of the loss, of shape (K, K, K, n)."""

    def information(self, observed: Observations, eta: Array) -> Array:
        """The weights behind the covariance and edf, of shape (K, K, n): Fisher's, where mgcv uses them."""
        return self.derivatives(observed, eta).hessian

    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        """Weights that are never indefinite, of shape (K, K, n), for steps far from the optimum."""
        return self.information(observed, eta)

    def information_unit(self, scale: float, outcomes: Partitions[Any]) -> float:
        """The `information` that stands for one count, in the units of the response and of the predictor."""
        return 1.0

    def information_slope(self, observed: Observations, eta: Array) -> Array:
        """The derivative of `information`, of shape (K, K, K, n). Only GCV needs it."""
        raise GamlabError(f'The {self.name} family has no GCV or UBRE score. Use method="REML" or "ML".')

    def saturated(self, observed: Observations, scale: float) -> Array:
        """The part of the log likelihood free of `eta`, with its two derivatives in the log of the scale."""
        return np.zeros(3)

    @property
    def pilot(self) -> Self | None:
        """An easier likelihood with the same predictors, if the search should begin at its fit."""
        return None

    @property
    def patience(self) -> int | None:
        """The steps after which the search should give up, if `revised` has something better to try."""
        return None

    def revised(self, outcomes: Partitions[Any] | None, converged: bool) -> Self | None:
        """The family to fit in this one's place, if a fit shows that a default does not suit the data.

        `outcomes` holds each part's `Observations` and fitted `eta`, or is None if the fit failed.
        """
        return None

    def at_residuals(self, outcomes: Partitions[Any], stretch: Array | None = None) -> Self:
        """With several responses, the family whose Σ is that of these residuals, times any `stretch`."""
        raise NotImplementedError

    @property
    def whitening(self) -> Array:
        """With several responses, the upper triangular R with RᵀR = Σ⁻¹."""
        raise NotImplementedError

    def with_losses(self, losses: Mapping[float, SmoothedLoss]) -> Self:
        """If it `fits_quantiles`, the family of the quantiles that these losses are for."""
        raise NotImplementedError

    def for_draw(self, observed: Observations, eta: Array, rows: Array) -> Self:
        """If it `fits_quantiles`, the family for a bootstrap draw of these `rows` of a fit."""
        raise NotImplementedError

    # Results

    def notes(self, asked: Self) -> Iterator[str]:
        """For the summary, how this fitted family departs from the one that was asked for."""
        return iter(())

    @quietly
    def mean(self, eta: Array) -> Array:
        """Predictions on the response scale, of shape (columns, n), as mgcv's ``type="response"``."""
        return np.stack([link.inverse(row) for link, row in zip(self.links, eta, strict=True)])

    @quietly
    def mean_slope(self, eta: Array) -> Array:
        """The derivatives of `mean` in each predictor, of shape (columns, K, n)."""
        slopes = np.stack([link.inverse_deriv(row) for link, row in zip(self.links, eta, strict=True)])
        return np.eye(len(eta))[:, :, None] * slopes

    def expectation(self, eta: Array) -> Array:
        """The expected `response_columns`, of shape (columns, n)."""
        return self.mean(eta)[: None if self.is_categorical else 1]

    def means_with_slopes(self, eta: Array) -> tuple[Array, Array]:
        """`mean` and `mean_slope`, with the `expectation` in the place of any location."""
        return self.mean(eta), self.mean_slope(eta)

    def fitted(self, eta: Array) -> Array:
        """mgcv's fitted values, of shape (K, n)."""
        return self.mean(eta)

    def variance(self, eta: Array) -> Array:
        """The variance of each response, at unit weight and scale."""
        frozen: Any = self.distribution(eta, np.ones(eta.shape[1]), 1.0)
        return frozen.var()

    def variance_slope(self, eta: Array) -> Array | float:
        """The derivative of `variance` in the mean."""
        raise GamlabError(f"The {self.name} family has no variance function.")

    def count_moments(self, observed: Observations, eta: Array) -> CountMoments:
        """What the test of overdispersion compares the responses with."""
        return CountMoments(observed.weights, self.mean(eta)[0], self.variance(eta), self.variance_slope(eta))

    @abstractmethod
    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        """Each row's weighted deviance."""

    def residuals(self, observed: Observations, eta: Array, kind: str) -> Array:
        """Each row's "response", "pearson", "deviance" or "working" residual."""
        self._check_residual_kind(kind)
        if kind == "working":
            _, gradient, hessian = self.derivatives(replace(observed, weights=np.ones(len(observed.y))), eta)
            with np.errstate(divide="ignore"):
                return -gradient[0] / hessian[0, 0]
        if kind == "deviance":
            size = np.sqrt(np.maximum(self.unit_deviance(observed, eta), 0))
            return np.copysign(size, self._deviance_signs(observed, eta))
        raw = self._response_residuals(observed, eta)
        return raw * np.sqrt(observed.weights / self.variance(eta)) if kind == "pearson" else raw

    def residual_columns(self, observed: Observations, eta: Array, kind: str) -> Array:
        """The `residuals` of each response, of shape (responses, n)."""
        return self.residuals(observed, eta, kind)[None]

    def predictor_residuals(self, observed: Observations, eta: Array, predictor: int) -> Array:
        """The residuals in which to look for a pattern that a predictor has missed."""
        return self.residuals(observed, eta, "deviance")

    def scoring_residuals(self, observed: Observations, eta: Array, predictor: int) -> Array:
        """The step in one predictor that each row asks for, by Fisher's scoring. They average zero."""
        gradient, weights = self.derivatives(observed, eta).gradient, self.scoring_weights(observed, eta)
        return -gradient[predictor] / weights[predictor, predictor]

    def _check_residual_kind(self, kind: str) -> None:
        if kind not in self.residual_kinds:
            choices = ", ".join(self.residual_kinds)
            raise GamlabError(f"The {self.name} family has no {kind!r} residuals. Choose from {choices}.")

    def _response_residuals(self, observed: Observations, eta: Array) -> Array:
        return observed.y - self.links[0].inverse(eta[0])

    def _deviance_signs(self, observed: Observations, eta: Array) -> Array:
        return self._response_residuals(observed, eta)

    def pearson_sums(self, observed: Observations, eta: Array) -> Array:
        """The sums behind Fletcher's scale: Pearson's statistic, and that of ``V'(mu) (y - mu) / V(mu)``."""
        raise GamlabError(f"The {self.name} family has no scale to estimate.")

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        """The sum of the log densities."""
        return float(self.saturated(observed, scale)[0] - self.derivatives(observed, eta).loss / scale)

    def criterion_log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        """The sum behind mgcv's ``logLik``, for a fit whose scale REML or ML estimated."""
        return self.log_likelihood(observed, eta, scale)

    def likelihood_scale(
        self, deviance: float, nobs: int, criterion_scale: float | None, reported_scale: float
    ) -> float:
        """The scale that mgcv's ``logLik`` uses. Under GCV and UBRE, `criterion_scale` is None."""
        if self.scale_known:
            return 1.0
        return reported_scale if criterion_scale is None else criterion_scale

    @property
    def likelihood_df(self) -> int:
        """How many estimated parameters the family adds to the degrees of freedom of ``logLik``."""
        return len(self.free_params) + (not self.scale_known)

    def needs_null_fit(self, has_offset: bool) -> bool:
        """Whether the null deviance is that of an intercept refitted at the final family parameters.

        If not, it is the total of `null_deviance`.
        """
        return has_offset

    def null_sums(self, observed: Observations) -> Array:
        """The sums over all rows that `null_deviance` needs."""
        return np.array([observed.weights.sum(), observed.total(observed.y)])

    @quietly
    def null_deviance(self, observed: Observations, eta: Array, sums: Array) -> float:
        """These rows' share of the null deviance, given the fitted `eta` and the total of `null_sums`."""
        at_mean = np.broadcast_to(self.links[0].link(sums[1:] / sums[0]), (1, len(observed.y)))
        return float(self.unit_deviance(observed, at_mean).sum())

    # Simulation

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        """The distribution of each row's response, coded as in `Observations`."""
        raise self._no_distribution()

    def require_distribution(self) -> None:
        """Raise a `GamlabError` unless it `has_distribution`."""
        if not self.has_distribution:
            raise self._no_distribution()

    def _no_distribution(self) -> GamlabError:
        return GamlabError(
            f"The {self.name} family has no distribution, so it has no draws, quantiles or prediction "
            'intervals. Use a family that has one, such as "nb", "tw" or "betar".'
        )

    def completed(self, observed: Observations, eta: Array, rng: np.random.Generator) -> Observations:
        """For checks, the responses with a draw between the limits of each censored one, if there are any."""
        return observed

    def sample(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Draw a response for each row."""
        draws = self.distribution(eta, weights, scale).rvs(size=eta.shape[1], random_state=rng)
        return np.asarray(draws, dtype=float)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float, *, left: bool = False) -> Array:
        """The probability of a response up to `y`, or with `left` of one strictly below it."""
        return self.distribution(eta, weights, scale).cdf(np.nextafter(y, -np.inf) if left else y)

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        """The probabilities whose quantiles are predicted and drawn, unless the user chooses others."""
        return (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)

    def check_quantiles(self, levels: Sequence[float]) -> None:
        """Raise a `GamlabError` unless `quantile` gives the quantiles of these probabilities."""
        self.require_distribution()
        if self.is_categorical and not self.is_ordered:
            raise GamlabError(f"The categories of the {self.name} family have no order, and so no quantiles.")

    def quantile(self, p: Array | float, eta: Array, weights: Array, scale: float) -> Array:
        """The least response whose `cdf` reaches `p`."""
        return self.distribution(eta, weights, scale).ppf(np.broadcast_to(p, eta.shape[1]))


def learned(default: Any) -> Any:
    """A field that `Family.prepare` or the fit sets, and that is no argument of R's."""
    return field(default=default, kw_only=True, repr=False)


def finite_or_inf(loss: float) -> float:
    """The loss, or infinity if it is no number."""
    return float(loss) if math.isfinite(loss) else math.inf


def r_literal(value: object) -> str:
    """A family's argument as R code."""
    if isinstance(value, tuple):
        maker = "list" if isinstance(value[0], str) else "c"
        return f"{maker}({', '.join(map(r_literal, value))})"
    if isinstance(value, str):
        return value if value.startswith("power(") else f'"{value}"'
    return repr(value).removesuffix(".0")
