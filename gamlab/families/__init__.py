"""Links and likelihoods. Each family goes by its class name and by R's."""

from gamlab.families.base import Derivatives, Family, Observations
from gamlab.families.classical import Gamma, Gaussian, InverseGaussian, Poisson, QuasiPoisson
from gamlab.families.parse import as_family
from gamlab.families.proportions import Binomial, QuasiBinomial

__all__ = [
    "Binomial",
    "Derivatives",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Observations",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "as_family",
]
