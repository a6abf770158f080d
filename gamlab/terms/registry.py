"""The kinds of term that a call can give."""

from gamlab.terms.adaptive_surface import AdaptiveSmooth
from gamlab.terms.anova_product import AnovaProduct
from gamlab.terms.base import Role
from gamlab.terms.call import Call
from gamlab.terms.factor_smooth import FactorSmooth
from gamlab.terms.local import LocalTerm
from gamlab.terms.markov import MarkovField
from gamlab.terms.mixed import MixedTerm
from gamlab.terms.random_effect import RandomEffect
from gamlab.terms.regions import with_regions_read
from gamlab.terms.ridge import Ridge
from gamlab.terms.smooth import Smooth
from gamlab.terms.smooth_term import SmoothTerm
from gamlab.terms.soap import SoapSmooth
from gamlab.terms.sum_to_zero import SumToZeroSmooth
from gamlab.terms.tensor import TensorInteraction, TensorProduct

KINDS: list[type[SmoothTerm]] = [
    LocalTerm, RandomEffect, FactorSmooth, SumToZeroSmooth, MarkovField, AdaptiveSmooth, SoapSmooth,
    Smooth, TensorProduct, TensorInteraction, AnovaProduct, Ridge, MixedTerm,
]  # fmt: skip
"""A call goes to the first that matches it."""

FUNCTIONS = frozenset(name for kind in KINDS for name in kind.functions if name.isidentifier())


def resolve(call: Call, covariates: tuple[str, ...], by: str | None) -> SmoothTerm:
    """The term that a call asks for, not yet built."""
    kind = next(kind for kind in KINDS if kind.matches(call))
    term = kind(call.label, covariates, by, call=call)
    regions = term.having(Role.REGION)
    return term.updated(call=with_regions_read(call, len(regions))) if regions else term
