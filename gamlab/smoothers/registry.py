"""The smoothers by name."""

from typing import Any

from gamlab.arrays import Array
from gamlab.smoothers.base import Smoother
from gamlab.smoothers.local import Kernel, Lo, Loess, Lowess, Nearest
from gamlab.smoothers.options import check_name
from gamlab.smoothers.projections import Line, Polynomial, Regressogram
from gamlab.smoothers.running import Median, RunningLine, Supersmoother
from gamlab.smoothers.sites import Sites
from gamlab.smoothers.splines import GamSpline, RegressionSpline, SmoothingSpline

_CLASSES: list[type[Smoother]] = [
    Line, Polynomial, Kernel, Regressogram, Nearest, Median, RunningLine, Lowess, Loess,
    SmoothingSpline, RegressionSpline, Supersmoother, GamSpline, Lo,
]  # fmt: skip

SMOOTHERS = {smoother.method: smoother for smoother in _CLASSES}


def make_smoother(method: str, x: Array | Sites, options: dict[str, Any]) -> Smoother:
    """Prepare the named smoother for a finite vector, a matrix of variables, or the sites of either."""
    smoother = SMOOTHERS[check_name(method, SMOOTHERS, "a smoothing method", "method")]
    return smoother(x if isinstance(x, Sites) else Sites.of(x), options)
