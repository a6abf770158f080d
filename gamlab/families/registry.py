"""The families by name. Parsing and saving look them up here."""

import inspect
from dataclasses import is_dataclass
from types import MappingProxyType

from gamlab.errors import GamlabError
from gamlab.families.base import Family
from gamlab.families.beta import Beta
from gamlab.families.censored import CensoredLogistic, CensoredNormal, CensoredPoisson
from gamlab.families.classical import Gamma, Gaussian, InverseGaussian, Poisson, QuasiPoisson
from gamlab.families.distributional.dispersion import GammaLocationScale, TweedieLocationScale
from gamlab.families.distributional.extreme_value import GeneralizedExtremeValue, GumbelLocationScale
from gamlab.families.distributional.location_scale import GaussianLocationScale
from gamlab.families.distributional.sinh_arcsinh import SinhArcsinh
from gamlab.families.multinomial import Multinomial
from gamlab.families.multivariate import MultivariateNormal
from gamlab.families.negative_binomial import FixedNegativeBinomial, NegativeBinomial
from gamlab.families.ordinal import OrderedCategorical
from gamlab.families.proportions import Binomial, QuasiBinomial
from gamlab.families.quantiles import Quantile
from gamlab.families.quasi_likelihood import QuasiLikelihood
from gamlab.families.scaled_t import ScaledT
from gamlab.families.survival.cox import CoxPH
from gamlab.families.tweedie import EstimatedTweedie, Tweedie
from gamlab.families.two_part.hurdle import LinkedHurdle, TwoPredictorHurdle
from gamlab.families.two_part.ordered_beta import OrderedBeta
from gamlab.families.two_part.zero_inflated import ZeroInflatedNegativeBinomial
from gamlab.formula.syntax import is_name
from gamlab.messages import did_you_mean
from gamlab.saved import REGISTRIES

_BUILT_IN: list[type[Family]] = [
    Gaussian, Binomial, Poisson, Gamma, InverseGaussian, QuasiPoisson, QuasiBinomial,
    QuasiLikelihood, CensoredNormal, CensoredLogistic, CensoredPoisson,
    LinkedHurdle, TwoPredictorHurdle, ZeroInflatedNegativeBinomial, OrderedBeta,
    NegativeBinomial, FixedNegativeBinomial, EstimatedTweedie, Tweedie, Beta, ScaledT,
    OrderedCategorical, GaussianLocationScale, Multinomial,
    CoxPH, Quantile,
    GammaLocationScale, GumbelLocationScale, GeneralizedExtremeValue, SinhArcsinh, TweedieLocationScale,
    MultivariateNormal,
]  # fmt: skip
_families = {family.name: family for family in _BUILT_IN}

FAMILIES = MappingProxyType(_families)
"""Every family by name, registered ones included."""
REGISTRIES["family"] = "family", FAMILIES


def register_family(name: str, family: type[Family]) -> None:
    """Let ``family=name`` mean a family of your own, and let its models be saved and loaded.

    Parameters
    ----------
    name : str
        Any name but a built-in one. It becomes the class's `name`. Registering it again replaces its family.
    family : type
        A frozen dataclass derived from `gamlab.families.Family`, whose fields are numbers, text and tuples.
    """
    if not (isinstance(name, str) and is_name(name)):
        raise GamlabError(f"{name!r} cannot name a family. Use letters, digits, dots and underscores.")
    if family in _BUILT_IN or _spelling(name) in (_spelling(one.name) for one in _BUILT_IN):
        raise GamlabError(f"{name!r} or its class is a built-in family. Register a subclass, by a new name.")
    if not (is_dataclass(family) and isinstance(family, type) and issubclass(family, Family)):
        raise GamlabError("A family must be a frozen dataclass that subclasses gamlab.families.Family.")
    if inspect.isabstract(family):
        raise GamlabError(f"{family.__name__} must define {', '.join(sorted(family.__abstractmethods__))}.")
    # R has no such family, even if it has the one that this is derived from.
    family.name, family.in_r = name, vars(family).get("in_r", family.in_r._replace(packages=()))
    _families[name] = family


def family_named(name: str) -> type[Family]:
    """The family of this name, in any case and with underscores for dots."""
    for known in (name, *_families):
        if known in _families and _spelling(known) == _spelling(name):
            return _families[known]
    hint = did_you_mean(name, _families)
    raise GamlabError(f"gamlab has no family {name!r}.{hint} Choose from {', '.join(_families)}.")


def _spelling(name: str) -> str:
    return name.lower().replace("_", ".")
