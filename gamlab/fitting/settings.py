"""How a model is to be fitted, checked once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any
from unicodedata import normalize

import numpy as np

from gamlab.arguments import as_list, is_number
from gamlab.data.rows import blaming
from gamlab.data.times import Time
from gamlab.errors import GamlabError
from gamlab.families import Family, as_family
from gamlab.fitting.robust import Robust
from gamlab.fitting.spellings import read_control
from gamlab.formula.constants import plain
from gamlab.frame.complete_rows import Aside
from gamlab.frame.dependence import GROUPS
from gamlab.frame.series import START, Series, checked_series
from gamlab.frame.variables import Variables
from gamlab.messages import did_you_mean
from gamlab.saved import Saved
from gamlab.terms.call import entries
from gamlab.terms.parametric_penalties import GivenPenalties, read_penalties
from gamlab.terms.spec import ModelSpec

METHODS = {"REML": "REML", "ML": "ML", "GCV.CP": "GCV.Cp", "GCV": "GCV.Cp", "FREML": "REML", "IRLS": "REML"}
#: mgcv's default tolerance, which stands for gamlab's.
_DEFAULT_EPSILON = 1e-7
ALGORITHMS = ("auto", "pirls", "backfit")
#: What to do about arguments of mgcv and statsmodels that gamlab lacks.
_ELSEWHERE = {
    "min_sp": " Fix a smoothing parameter with sp=, or smooth more with gamma=.",
    "H": " Give a penalty through paraPen=, with its sp.",
    "G": " Pass the formula and the data.",
    "fit": " GAM.from_formula() sets a model up without fitting it.",
    "nei": " gamlab has no NCV. Allow for dependent rows with rho=, random effects or cov_type=.",
    "contrasts": " Set a contrast in the formula, as in C(g, contr.sum).",
    "use_t": " Tests use t where the scale is estimated or there are clusters, and otherwise z.",
}


@dataclass(frozen=True, eq=False)
class Settings(Saved, tag="settings"):
    """The arguments of `gamlab.gam` that are not data. `scale` is as in mgcv: 0 leaves it to the family.

    Errors are AR(1) if there are `series`, and a `rho` of None is then estimated. `maxit` and `epsilon` are
    those of mgcv's ``gam.control``, and `penalties` is its ``paraPen``.
    """

    family: Family
    method: str = "REML"
    algorithm: str = "auto"
    sp: tuple[float, ...] | None = None
    select: bool = False
    gamma: float = 1.0
    knots: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    scale: float = 0.0
    series: Series | None = None
    rho: float | None = None
    robust: Robust | None = None
    maxit: int | None = None
    epsilon: float | None = None
    drop_intercept: tuple[bool, ...] = (False,)
    penalties: dict[str, GivenPenalties] = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        family: Any = "gaussian",
        method: str = "REML",
        algorithm: str = "auto",
        sp: Any = None,
        select: bool = False,
        gamma: float = 1.0,
        knots: Any = None,
        scale: float | None = None,
        rho: Any = None,
        ar_start: Any = None,
        correlation: Any = None,
        cov_type: Any = None,
        cov_kwds: Any = None,
        control: Any = None,
        drop_intercept: Any = False,
        paraPen: Any = None,
    ) -> Settings:
        """Settings from the user's arguments."""
        family = as_family(family)
        method = _method(method, family)
        if algorithm not in ALGORITHMS:
            raise GamlabError(f'There is no algorithm {algorithm!r}. Choose "auto", "pirls" or "backfit".')
        if not isinstance(select, bool | np.bool_):
            raise GamlabError(f"select must be True or False, not {select!r}.")
        if not (is_number(gamma) and gamma > 0):
            raise GamlabError(f"gamma must be a positive number, not {gamma!r}.")
        scale = _scale(scale, family, method)
        if not (knots is None or hasattr(knots, "items")):
            raise GamlabError('knots must be a dict by variable, such as {"month": [0.5, 12.5]}.')
        knots = {} if knots is None else {name: _knots(name, at) for name, at in knots.items()}
        sp = None if sp is None else _numbers(sp, "sp")
        series, rho = checked_series(rho, ar_start, correlation)
        if series and rho is None and method == "GCV.Cp":
            raise GamlabError('GCV and UBRE cannot estimate rho. Use method="REML" or "ML", or give rho=.')
        return cls(
            family=family,
            method=method,
            algorithm=algorithm,
            sp=sp,
            select=bool(select),
            gamma=float(gamma),
            knots=knots,
            scale=scale,
            series=series,
            rho=rho,
            robust=Robust.checked(cov_type, cov_kwds),
            drop_intercept=_dropped_intercepts(drop_intercept, family),
            **({} if control is None else _limits(**read_control(control))),
            penalties={} if paraPen is None else read_penalties(paraPen),
        )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Settings:
        """Like `checked`, refusing by name any argument that it does not take."""
        refuse_unknown([name for name in arguments if name not in _ARGUMENTS])
        return cls.checked(**arguments)

    def in_days(self, variables: Variables) -> Settings:
        """The settings with their knots as numbers. Only the variables can tell how to read a time."""
        knots = {}
        known = {normalize("NFC", name): name for name in variables.described}
        for key, given in self.knots.items():
            name = known.get(normalize("NFC", str(key)), key)
            with blaming(f"knots[{name}]"):
                knots[name] = variables.in_days(name, given) if name in variables else given
        return replace(self, knots=knots)

    def backfits(self, spec: ModelSpec) -> bool:
        """Whether backfitting was asked for, or a local smoother needs it."""
        return self.algorithm == "backfit" or not all(term.has_matrix for term in spec.smooths)

    @property
    def slack(self) -> float:
        """What `epsilon` multiplies tolerances by. Below a thousandth, gains would be rounding."""
        return 1.0 if self.epsilon is None else max(self.epsilon / _DEFAULT_EPSILON, 1e-3)

    @property
    def is_dependent(self) -> bool:
        """Whether rows may be correlated, in series or in clusters."""
        return bool(self.series or self.robust and (self.robust.groups or self.robust.maxlags))

    @property
    def aside(self) -> Aside:
        """What must be read of the data, beyond the formula's columns."""
        names = [*(self.series.columns if self.series else ()), self.robust and self.robust.groups]
        columns = tuple(name for name in names if name and name not in (START, GROUPS))
        return Aside(columns, bool(self.series))

    @property
    def known_scale(self) -> float | None:
        """The scale, unless it is estimated."""
        if self.scale:
            return self.scale if self.scale > 0 else None
        return 1.0 if self.family.scale_known else None


_ARGUMENTS = tuple(signature(Settings.checked).parameters)


def refuse_unknown(names: Iterable[str]) -> None:
    """Raise for the first of these arguments, with what to use in its place if there is something."""
    for name in names:
        known = [*_ARGUMENTS, "weights", "offset", "missing", "subset", "exposure", "freq_weights", "random"]
        nearest = did_you_mean(name, known) or f" It takes {', '.join(known)}."
        advice = _ELSEWHERE.get(name.replace(".", "_"), nearest)
        raise GamlabError(f"gamlab has no argument {name}.{advice}")


def _method(given: Any, family: Family) -> str:
    if not (method := METHODS.get(str(given).upper())):
        raise GamlabError(f'There is no method {given!r}. Choose "REML", "ML" or "GCV.Cp".')
    if family.extended and method == "GCV.Cp":
        raise GamlabError(f'The {family.name} family has no GCV or UBRE score. Use method="REML" or "ML".')
    return method


def _scale(scale: Any, family: Family, method: str) -> float:
    is_statsmodels_default = isinstance(scale, str) and scale == "X2" and not family.scale_known
    if scale is None or is_statsmodels_default:
        return 0.0
    if not is_number(scale):
        raise GamlabError(
            f"scale must be a number: positive if known, negative to estimate it. Got {scale!r}."
        )
    if scale and family.extended and family.scale_known:
        raise GamlabError(f"The {family.name} family has no scale parameter. Leave out scale=.")
    if scale < 0 and family.scale_known and method != "GCV.Cp":
        raise GamlabError(
            f'The {family.name} likelihood has no scale to estimate. Use a quasi family, "nb" or '
            'method="GCV.Cp".'
        )
    return float(scale)


def _dropped_intercepts(given: Any, family: Family) -> tuple[bool, ...]:
    dropped = as_list(given)
    are_flags = all(isinstance(one, bool | np.bool_) for one in dropped)
    if not are_flags or len(dropped) not in (1, family.n_predictors):
        raise GamlabError(f"drop_intercept is True or False, or that for each predictor, not {given!r}.")
    return tuple(map(bool, dropped))


def _limits(maxit: Any = None, epsilon: Any = None) -> dict[str, Any]:
    if not (maxit is None or is_number(maxit) and maxit >= 1):
        raise GamlabError(f"The limit of iterations must be 1 or more, not {maxit!r}.")
    if not (epsilon is None or is_number(epsilon) and epsilon > 0):
        raise GamlabError(f"The tolerance must be a positive number, not {epsilon!r}.")
    return {"maxit": maxit and int(maxit), "epsilon": epsilon and float(epsilon)}


def _knots(name: str, given: Any) -> tuple[Any, ...]:
    with suppress(TypeError):
        knots = entries(plain(given))
        if all(isinstance(knot, Time | str) or is_number(knot) for knot in knots):
            return tuple(float(knot) if is_number(knot) else knot for knot in knots)
    raise GamlabError(f"The knots of {name} must be finite numbers, dates or durations, not {given!r}.")


def _numbers(values: Any, what: str) -> tuple[float, ...]:
    listed = np.atleast_1d(np.asarray(values, dtype=object))
    if not all(map(is_number, listed)):
        raise GamlabError(f"{what} must be finite numbers, not {values!r}.")
    return tuple(map(float, listed))
