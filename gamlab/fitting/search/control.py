"""The limits and tolerances of the search, and the reasons for which it stops."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

StopReason = Literal[
    "converged",
    "iteration limit",
    "step failure",
    "singular Hessian",
    "precision limit",
    "pirls failure",
    "backfit failure",
    "invalid",
    "unknown",
]
#: For messages, the cause behind each reason but the first.
CAUSES: dict[StopReason, str] = {
    "iteration limit": "the search reached its iteration limit",
    "step failure": "no step lowered the criterion, though it is not at a minimum",
    "singular Hessian": "the criterion falls without bound where the likelihood has no clear maximum, as it "
    "can if far outliers in a covariate have a spread of their own",
    "precision limit": "a curve bends within so little of its covariate's range that its basis runs out of "
    "digits. Transform the covariate, or measure it from each group's own start",
    "pirls failure": "penalized IRLS found no minimum in the coefficients",
    "backfit failure": "backfitting did not settle",
    "invalid": "an edf, a variance or the scale is out of its range",
    "unknown": "its file does not record why",
}


@dataclass(frozen=True)
class Control:
    """Tolerances and gains are in units of log likelihood, so they hold for any criterion and response."""

    max_iterations: int = 100
    #: The search ends with a step that will leave less than this to gain.
    tolerance: float = 1e-6
    #: A step that moves no weight by a share c, below this, leaves about c² of its gain.
    weight_error: float = 0.02
    #: That leaves the leverages out, so it needs fewer coefficients than this for each row.
    low_leverage: float = 1 / 200
    #: It is stuck, not at a minimum, if its trust region has shrunk below this and its slope is still above.
    stuck: float = 0.01
    #: It has also converged if so many steps in all gain less than this, and the next promises no more.
    stalled_steps: int = 8
    stalled_gain: float = 1e-3
    #: Steps stop at this indefiniteness, where H cancels three quarters of a penalty and a pole is near.
    indefiniteness: float = 12.0
    #: A criterion that falls by this much more than predicted is sliding towards a pole.
    slide: float = 0.25
    #: Whether to search again with Fisher's weights after a pole. A family's own remedy comes first.
    tries_scoring: bool = True

    max_irls_steps: int = 200
    #: IRLS goes no further. Under separation gain and curvature vanish together, so this keeps a fit finite.
    irls_tolerance: float = 1e-9
    #: IRLS has converged if halving cannot find a gain that is predicted to be less than this.
    irls_stall: float = 1e-4
    #: Between steps, IRLS needs only come within this share of the step's gain, as in inexact Newton methods.
    forcing: float = 0.1
    #: An approximation is of use once IRLS has less than this to gain for each row.
    rough_gain_per_row: float = 0.05
    #: A step that gains more is too far from the optimum for the derivative of the weights to matter.
    far_gain: float = 500.0

    #: Most searches end within this many steps. Any further ones pay for the exact Hessian.
    cheap_steps: int = 6
    #: The Hessian at the optimum may be off by this share, which moves the AIC by about as much.
    hessian_error: float = 0.02
    #: With more coefficients than this for each row, the local Hessian is always off by more than that.
    high_leverage: float = 1 / 25
    #: The longest step after a failed one, and the longest that no pass checks.
    safe_radius: float = 1.0
    #: How far the quadratic in θ, and the correction to the Hessian, are trusted.
    theta_radius: float = 1.5
    correction_radius: float = 2.0

    max_restarts: int = 10
    #: Another local minimum of REML or ML must be lower by this much to be taken.
    likelihood_margin: float = 0.01
    #: GCV and UBRE have many shallow minima that are noise, so another must gain two units of AIC.
    gcv_margin: float = 1.0

    #: A search from a nearby fit ends sooner, since bootstrap draws differ by far more than this.
    warm_tolerance: float = 0.02
    warm_steps: int = 5

    def adjusted(self, steps: int | None, slack: float) -> Control:
        """With the user's limit of steps, if any, and the tolerance times `slack`."""
        control = replace(self, max_iterations=steps, max_irls_steps=steps) if steps else self
        return control if slack == 1 else replace(control, tolerance=self.tolerance * slack)
