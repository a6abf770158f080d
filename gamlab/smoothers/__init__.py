"""Local smoothers and density estimators. `base` describes how backfitting uses them."""

from gamlab.smoothers.base import Curve, Linear, Smoother, Weighted
from gamlab.smoothers.densities import Density, density
from gamlab.smoothers.options import OptionError
from gamlab.smoothers.registry import SMOOTHERS, make_smoother
from gamlab.smoothers.scatterplot import Smooth, smooth

__all__ = [
    "SMOOTHERS",
    "Curve",
    "Density",
    "Linear",
    "OptionError",
    "Smooth",
    "Smoother",
    "Weighted",
    "density",
    "make_smoother",
    "smooth",
]
