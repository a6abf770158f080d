"""The posterior of the coefficients near a fit, at other smoothing parameters than its own.

The loss is taken as quadratic in β, which is exact for a Gaussian model, so nothing here reads the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.backfitting.inverses import guarded_inverse
from gamlab.fitting.coordinates import Coordinates
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.separation import separated
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.linalg import Covariance, Gram, Penalty, eigen

#: The step of a profile in log λ. The posterior is wider than this unless a term has over 50 edf.
_STEP = 0.2
#: A profile ends where every direction is within this of 0 edf, or of 1.
_MARGIN = 1e-3
#: An eigenvalue between 0 and 1 is known to about this.
_ROUNDING = 1e-13
#: The posterior leaves out this share of its roughest fits. With few levels, σ² would have no mean.
_TAIL = 0.01
#: A direction whose variance grows by less than this share is left as it is.
_NEGLIGIBLE = 1e-3
#: A score seldom exceeds this many times the square root of its information.
_LARGEST_SCORE = 3


@dataclass(frozen=True, eq=False)
class Profile:
    """The posterior at multiples f of one smoothing parameter, by Woodbury's identity.

    Let ``λⱼSⱼ = R'R``, and let d and U be the eigenvalues and eigenvectors of ``R V R'``. With ``M = V R'U``,
    ``b = U'Rβ`` and ``g = (f - 1) / (1 - d + f d)``, the mean is ``β - M (g ∘ b)`` and the inverse is
    ``V - M diag(g) M'``.

    Attributes
    ----------
    shifts : ndarray
        The increasing values of log f.
    moves, d, b : ndarray
        M, d and b.
    shares : ndarray
        What d would be without data: the penalty's shares of the total one.
    """

    shifts: Array
    moves: Array
    d: Array
    b: Array
    shares: Array
    scale: float

    def _determinants(self, d: Array) -> Array:
        return 1 - d + np.exp(self.shifts)[:, None] * d

    @cached_property
    def _g(self) -> Array:
        return np.expm1(self.shifts)[:, None] / self._determinants(self.d)

    @cached_property
    def edf(self) -> Array:
        """At each shift, the degrees of freedom of each direction that depend on this penalty."""
        prior, posterior = ((1 - d) / self._determinants(d) for d in (self.shares, self.d))
        return np.maximum(posterior - prior, 0)

    @cached_property
    def log_likelihood(self) -> Array:
        """The restricted log likelihood at each shift, less that at none."""
        determinants = np.log(self._determinants(self.d) / self._determinants(self.shares)).sum(axis=1)
        return -(self._g @ self.b**2 / self.scale + determinants) / 2

    @cached_property
    def weights(self) -> Array:
        """The posterior probability of each shift, under Jeffreys' prior: the length of the vector of edf."""
        logs = self.log_likelihood + np.log(np.linalg.norm(self.edf, axis=1) + 1e-300)
        weights = np.exp(logs - logs.max())
        weights[weights.cumsum() < _TAIL * weights.sum()] = 0
        return weights / weights.sum()

    @property
    def variance_ratio(self) -> float:
        """The posterior mean of the variance component φ / λ, over its present value."""
        return float(self.weights @ np.exp(-self.shifts))

    @property
    def mean_change(self) -> Array:
        """How far the mean of the coefficients moves when it is averaged over the shifts."""
        return -self.moves @ (self.weights @ self._g * self.b)

    def added_root(self, about_mean: bool = False) -> Array:
        """A root of what the average adds to φV, in the directions in which it adds anything.

        That is ``M (E[(g ∘ b)(g ∘ b)'] - φ diag E[g]) M'``, the mean square about the present estimate, or
        `about_mean` the variance.
        """
        steps = self._g * self.b
        steps = steps - about_mean * (self.weights @ steps)
        added = (steps.T * self.weights) @ steps / self.scale - np.diag(self.weights @ self._g)
        # The columns of M / √d are uncorrelated parts of V, so these eigenvalues are relative to it.
        lengths = np.sqrt(self.d)
        values, axes = eigen(added * lengths * lengths[:, None])
        kept = values > _NEGLIGIBLE
        return self.moves / lengths @ (axes[:, kept] * np.sqrt(self.scale * values[kept]))


@dataclass(frozen=True, eq=False)
class Posterior:
    """``β ~ N(V X'Wz, φV)`` in fitting coefficients, at the free log smoothing parameters `log_sp`.

    `hessian` is X'WX, and `moments` is X'Wz for the working response z. With several predictors
    the loss need not be convex.
    """

    coordinates: Coordinates
    hessian: Gram
    moments: Array
    log_sp: Array
    scale: float
    is_convex: bool = True

    @classmethod
    def of(cls, model: FittedModel) -> Posterior | None:
        """None where the loss is far from quadratic, or an old file lacks its stand-ins' penalties."""
        fit, smoothing = model.fit, model.fit.smoothing
        terms = [form for term in model.design.smooth if (form := term.penalized_form)]
        if not fit.converged or separated(model) or len(terms) < len(model.design.smooth):
            return None
        design = model.design.with_smooths(terms)
        unknown = SmoothingParameters.of(design)
        values = unknown.values.copy()
        for places, owners in zip(unknown.all_owners, smoothing.all_owners, strict=True):
            for place, owner in zip(places, owners, strict=False):  # a stand-in has no owners
                values[place] = np.nan if smoothing.is_free[owner] else smoothing.values[owner]
        coordinates = Coordinates(
            design, replace(unknown, values=values, is_free=np.isnan(values)), fit.information
        )
        change, log_sp = coordinates.reparameterization, np.log(smoothing.values[smoothing.is_free])
        hessian = change.inner_gram(fit.information)
        beta = change.inner(model.design.orthogonalized(fit.coefficients))
        moments = hessian @ beta + coordinates.penalties.at(log_sp).times(beta)
        is_convex = fit.family.n_predictors == 1 or fit.family.fits_quantiles
        return cls(coordinates, hessian, moments, log_sp, fit.scale, is_convex)

    @cached_property
    def penalty(self) -> Penalty:
        return self.coordinates.penalties.at(self.log_sp)

    @cached_property
    def inverse(self) -> Covariance:
        return guarded_inverse(self.penalty.added_to(self.hessian))

    @cached_property
    def mean(self) -> Array:
        return self.inverse @ self.moments

    def profile(self, parameter: int) -> Profile | None:
        """None for an angle, and for sparse levels, which are many enough to fix their variance."""
        penalties, penalty = self.coordinates.penalties, self.penalty
        unrotated, directions = penalties.strengths[parameter] > 0, np.flatnonzero(penalty.parts[parameter])
        if not unrotated.any() or self.inverse.structure.per_level(unrotated[: penalties.size]):
            return None
        rows = np.sqrt(penalty.parts[parameter, directions, None]) * penalty.directions.rows(directions)
        loadings = self.inverse.loadings(rows)
        d, axes = eigen(loadings @ loadings.T)
        b = rows @ self.mean @ axes
        d = (d if self.is_convex else _backed_by_scores(d, b**2 / self.scale)).clip(_ROUNDING, 1 - _ROUNDING)
        least, most = np.log(1 / np.array([d.max(), d.min()]) - 1) + [math.log(_MARGIN), -math.log(_MARGIN)]
        return Profile(
            shifts=_STEP * np.arange(min(least // _STEP, 0), max(most // _STEP, 0) + 1),
            moves=self.inverse @ (rows.T @ axes),
            d=d,
            b=b,
            shares=np.maximum(np.sort(penalty.shares(parameter, np.flatnonzero(unrotated))), d),
            scale=self.scale,
        )


def _backed_by_scores(d: Array, squares: Array) -> Array:
    """The d of a `Profile`, where 1 − d is no less than the `squares` of b make credible.

    In a direction that the penalty rules, 1 − d is the observed information and b the score, whose mean
    square is the expected information. By chance the observed one can be nil or negative, and a quadratic
    loss would then fall without bound as the penalty is lifted.
    """
    least = squares / np.where(d < 1, _LARGEST_SCORE**2, 1)
    return np.minimum(d, 1 - np.minimum(least, 0.5))
