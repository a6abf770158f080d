"""Semiparametric regression with R's formulas and mgcv's numbers."""

from gamlab import datasets, families
from gamlab.bases import register_basis
from gamlab.errors import (
    ConvergenceWarning,
    DataError,
    ExtrapolationWarning,
    FormulaError,
    GamlabError,
    GamlabWarning,
    SeparationWarning,
)
from gamlab.model import GAM, gam
from gamlab.results import GAMResults
from gamlab.smoothers import density, smooth

__all__ = [
    "GAM",
    "ConvergenceWarning",
    "DataError",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMResults",
    "GamlabError",
    "GamlabWarning",
    "SeparationWarning",
    "datasets",
    "density",
    "families",
    "gam",
    "register_basis",
    "smooth",
]
