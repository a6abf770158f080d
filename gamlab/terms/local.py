"""Terms that a local smoother fits by backfitting: ``lo(x)``, ``smooth(x, method=)`` and ``s(x, df=)``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.saved import Saved
from gamlab.smoothers import Curve
from gamlab.smoothers.registry import SMOOTHERS
from gamlab.terms.base import QuadraticForm
from gamlab.terms.call import Call
from gamlab.terms.smooth_term import SmoothTerm, TermPenalty

#: A nonlinear part with fewer degrees of freedom is rounding error.
NO_DF = 1e-3


@dataclass(frozen=True, eq=False)
class BackfitCurve(Saved, tag="backfitted curve"):
    """The term ``level + (x - centre) @ slopes``, plus the `curves` times their `shares`.

    There is one curve, unless local scoring ended on partial steps. `nonlinear_squares` is what the weighted
    residual sum of squares would gain if the term were a line. A smoother that chose its own span has a
    `bends_test` in place of that, and a `whole_test` that includes the line.
    """

    variables: tuple[str, ...]
    curves: tuple[Curve, ...]
    shares: Annotated[Array, "curves"]
    level: float
    centre: Annotated[Array, "d"]
    slopes: Annotated[Array, "d"]
    nonlinear_df: float
    nonlinear_squares: float
    bends_test: QuadraticForm | None = None
    whole_test: QuadraticForm | None = None

    def values(self, frame: Frame) -> Array:
        x = np.column_stack([frame.values[name] for name in self.variables])
        bends = sum(share * curve.predict(x) for share, curve in zip(self.shares, self.curves, strict=True))
        return self.level + (x - self.centre) @ self.slopes + bends


@dataclass(frozen=True, eq=False)
class StandIn(Saved, tag="stand-in penalty"):
    """What makes a local term's columns a penalized spline. Each penalty has its `sp`."""

    penalties: tuple[TermPenalty, ...]
    null_dimension: int


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalTerm(SmoothTerm, tag="local term"):
    """Backfitting gives it its `curve`, which supplies its values and its test.

    Its columns are those of a penalized spline of the same degrees of freedom, and supply its uncertainty.
    """

    curve: BackfitCurve | None = None
    stand_in: StandIn | None = None

    functions, has_matrix, tested_part, r_package = ("lo", "smooth"), False, "nonlinear part", "gam"
    least_step = 0.025  # its steps and corners hide its trend

    @classmethod
    def matches(cls, call: Call) -> bool:
        return call.function in cls.functions or (call.function == "s" and "df" in call.options)

    @property
    def smoother(self) -> tuple[str, dict[str, Any]]:
        """The name of its smoother, and that one's options."""
        options, function = dict(self.call.options), self.call.function
        return options.pop("method", "spline") if function == "smooth" else function, options

    @property
    def whole_test(self) -> QuadraticForm | None:
        return self.curve.whole_test if self.curve else None

    @property
    def penalized_form(self) -> Self | None:
        if (own := self.stand_in) is None:
            return None
        return self.updated(penalties=own.penalties, null_dimension=own.null_dimension)

    def label_among(self, terms: Sequence[SmoothTerm]) -> str:
        """The usual label, with the call's options added if another term would share it."""
        if sum(term.call.label == self.call.label for term in terms) == 1:
            return self.call.label
        options = (f"{name}={_shown(value)}" for name, value in self.call.options.items())
        return f"{self.call.function}({','.join([*self.covariates, *options])})"

    def values(self, frame: Frame, coefficients: Array, rows: Any = None) -> Array:
        assert self.curve
        return self.curve.values(frame)

    def own_test(self, scale: float) -> tuple[float, float | Array]:
        assert self.curve
        if test := self.curve.bends_test:
            return test.squares / scale, test.weights
        df = self.curve.nonlinear_df
        return self.curve.nonlinear_squares / scale, df if df >= NO_DF else 0.0

    def advice(self, edf: float, has_pattern: bool) -> str:
        return "Pattern remains: smooth less" if has_pattern else ""

    @property
    def loosening(self) -> str:
        parameter = SMOOTHERS[self.smoother[0]].parameter
        if parameter is None:
            return "Use a penalized s()"
        verb = "Lower" if parameter in ("span", "bandwidth", "k") else "Raise"
        return f"{verb} its {parameter}, or use a penalized s()"

    @property
    def r_objection(self) -> str | None:
        is_ours = self.call.function == "smooth"
        return "the local smoothers of R's gam package are s(x, df=) and lo()" if is_ours else None


def _shown(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value).replace(" ", "")
