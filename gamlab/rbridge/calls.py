"""The R call that fits a model, given what R calls each of its variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.rows import WEIGHTS
from gamlab.errors import GamlabError
from gamlab.families.interfaces import QuantileFamily
from gamlab.fitting.fitted import FittedModel
from gamlab.rbridge.literals import call, literal
from gamlab.rbridge.series import bam_arguments, bam_caveats
from gamlab.terms.parametric import ParametricTerm
from gamlab.terms.smooth_term import SmoothTerm

#: A longer option, such as a boundary, is defined before the call, since mgcv makes text of its formula.
_LONGEST_OPTION = 200


def package_for(model: FittedModel) -> str:
    """R's gam for a model with local smoothers, and otherwise mgcv. A term that it lacks is refused."""
    is_local = any(term.r_package == "gam" for term in model.design.smooth)
    for term in model.design.smooth:
        reason = term.r_objection
        if not reason and is_local and term.r_package != "gam":
            reason = "mgcv has no local smoothers, and the gam package has no penalized terms"
        if reason:
            raise GamlabError(f"{term.call.label} has no equivalent in R: {reason}.")
    family, package = model.fit.family, "gam" if is_local else "mgcv"
    if "qgam" in family.in_r.packages:
        if model.design.shaped:
            raise GamlabError("R has no equivalent of a quantile with a shape: qgam would ignore the shape.")
        return "qgam"
    if package not in family.in_r.packages:
        where = "R's gam package, which fits local smoothers" if is_local else "mgcv"
        raise GamlabError(f"The {family.name} family has no equivalent in {where}.")
    if model.settings.penalties and model.design.n_predictors > 1:
        raise GamlabError("mgcv takes no paraPen with several formulas.")
    if (follow_up := model.spec.follow_up) and (follow_up.entry or WEIGHTS in model.variables):
        raise GamlabError(
            f"mgcv's {family.name} has no {'delayed entry' if follow_up.entry else 'case weights'}."
        )
    if model.fit.serial and model.design.shaped:
        raise GamlabError("R has no equivalent of a model with both shapes and AR(1) errors.")
    if is_local and model.settings.scale:
        raise GamlabError("scale= has no equivalent in R's gam package, which fits local smoothers.")
    return package


def caveats(model: FittedModel) -> list[str]:
    """Why R's fit of this model is known to differ."""
    found = [caveat for term in model.design.smooth for caveat in term.r_caveats]
    found = list(dict.fromkeys(found))  # the levels of a `by` say the same
    if model.fit.family.fits_quantiles:
        return found
    takes_weights = len(model.spec.predictors) == 1 and model.fit.family.in_r.takes_weights
    if WEIGHTS in model.variables and not takes_weights:
        found.append(f"mgcv's {model.fit.family.name} ignores weights, so expect a gap.")
    if len(model.spec.predictors) > 1 and model.fit.method == "ML":
        found.append(f"mgcv fits {model.fit.family.name} by REML whatever the method, so expect a gap.")
    if not all(side.intercept or side.terms or side.smooths for side in model.spec.predictors):
        found.append("mgcv can fail, or give the wrong columns, for a predictor that has only shared terms.")
    if model.design.shaped:
        found.append("scasm needs mgcv 1.9-4. Its rule for smoothness and its constraints differ a little.")
    return [*found, *bam_caveats(model)]


def remarks(model: FittedModel) -> list[str]:
    """What R's call leaves out, though it fits the same coefficients."""
    serial, robust, found = model.fit.serial, model.settings.robust, []
    if serial and serial.profile is not None:
        found.append("bam cannot estimate rho, so it is given gamlab's estimate.")
    if robust:
        found.append(
            f'R gives the model\'s own standard errors and tests, not those of cov_type="{robust.kind}".'
        )
    return found


def fitting_call(
    model: FittedModel, names: Mapping[str, str], terms: Sequence[Sequence[str]], **arguments: str
) -> str:
    """The call, with an argument on each line, after the definitions of any long options.

    Parameters
    ----------
    model : FittedModel
    names : mapping
        R code for the response and for each variable of a smooth.
    terms : sequence of sequence of str
        For each right side, R code for its parametric terms, any offset, and "0" for no intercept.
    **arguments
        R code for ``data``, and for any other arguments that depend on how the data are held.
    """
    package = package_for(model)
    formulas, firsts = list[str](), [levels[0] for levels in model.design.calls.values()]
    defined: dict[str, str] = {}
    for index, own in enumerate(terms):
        spread = model.spec.spread if index else None
        chosen = spread.smooths if spread else [term for term in firsts if term.side == index]
        smooths = [_smooth(model, term, names, defined) for term in chosen]
        sharing = " + ".join(str(k + 1) for k in (spread or model.spec.right_sides[index]).sharing)
        left = f"{sharing} ".lstrip() if formulas else f"{names[model.spec.response]} "
        if not sharing and model.fit.family.n_responses > 1:
            left = f"{names[model.spec.response]}[, {index + 1}] "
        formulas.append(f"{left}~ {' + '.join([*own, *smooths]) or '1'}")
    if package == "qgam":
        function, arguments = _for_qgam(model, _settings(model, names) | arguments)
    else:
        function = "bam" if model.fit.serial else "scasm" if model.design.shaped else "gam"
        own_settings = _settings(model, names) if package == "mgcv" else {}
        arguments = {"family": model.fit.family.to_r(), **own_settings, **bam_arguments(model), **arguments}
    lines = [formulas[0] if len(formulas) == 1 else call("list", *formulas)]
    lines += [f"{name} = {code}" for name, code in arguments.items()]
    fit = f"{package}::{function}(\n  " + ",\n  ".join(lines) + "\n)"
    return "\n".join([*(f"{name} <- {code}" for code, name in defined.items()), fit])


def _for_qgam(model: FittedModel, arguments: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The function and its arguments. It hands those of mgcv on in a list, which cannot see the data."""
    levels, data = model.fit.family.quantile_levels, arguments["data"]
    # Its smoothing parameters belong to another learning rate, and its criterion is always REML.
    handed = {name: code for name, code in arguments.items() if name not in ("data", "method", "sp")}
    if "weights" in handed:
        handed["weights"] = call("with", data, handed["weights"])
    own = {"qu": literal(levels if levels[1:] else levels[0]), "data": data}
    return "mqgam" if levels[1:] else "qgam", own | ({"argGam": call("list", **handed)} if handed else {})


def calibrated_calls(
    model: FittedModel, names: Mapping[str, str], terms: Sequence[Sequence[str]], **arguments: str
) -> str:
    """A list of a fit for each quantile, under gamlab's own loss. The data must hold each row's `spread`.

    ``qgam()`` cannot be given the spreads, but its family can.
    """
    family, firsts = model.fit.family, [levels[0] for levels in model.design.calls.values()]
    assert isinstance(family, QuantileFamily)
    defined, fits, sps = dict[str, str](), [], np.split(model.fit.smoothing.values, len(terms))
    for side, (own, elf, sp) in enumerate(zip(terms, family.losses_in_r("data$spread"), sps, strict=True)):
        smooths = [_smooth(model, term, names, defined) for term in firsts if term.side == side]
        given = (
            _settings(model, names) | arguments | {"sp": literal(tuple(sp.tolist())) if len(sp) else "NULL"}
        )
        formula = f"{names[model.spec.response]} ~ {' + '.join([*own, *smooths]) or '1'}"
        fits.append(call("mgcv::gam", formula, family=elf, **given))
    return "\n".join([*(f"{name} <- {code}" for code, name in defined.items()), call("list", *fits)])


def penalty_arguments(terms: Mapping[str, ParametricTerm]) -> dict[str, str]:
    """``paraPen``, if any of these terms has penalties, given R's label for each."""
    entries = {
        label: call(
            "list",
            *(literal(_without_rounding(one.matrix)) for one in term.penalties),
            rank=literal(tuple(len(one.root) for one in term.penalties)),
            sp=literal(tuple(-1 if one.sp is None else one.sp for one in term.penalties)),
        )
        for label, term in terms.items()
        if term.penalties
    }
    return {"paraPen": call("list", **entries)} if entries else {}


def _without_rounding(penalty: Array) -> Array:
    """A matrix that was rebuilt from its root, as the user most likely wrote it."""
    sizes = np.sqrt(penalty.diagonal())
    cleaned = np.where(np.abs(penalty) > 1e-13 * np.outer(sizes, sizes), penalty, 0)
    return np.char.mod("%.13g", cleaned).astype(float)


def _settings(model: FittedModel, names: Mapping[str, str]) -> dict[str, str]:
    settings = model.settings
    knots = {names[name]: at for name, at in settings.knots.items() if name in names}
    for smooth in model.design.smooth:
        knots |= dict(_periods(model, smooth, names).values())
    given: dict[str, Any] = {
        "method": not model.design.shaped and settings.method,
        "sp": settings.sp,
        "select": settings.select,
        "gamma": settings.gamma != 1 and settings.gamma,
        "scale": settings.scale,
        "knots": knots,
    }
    arguments = {name: literal(value) for name, value in given.items() if value}
    has_regions = any(term.regions for term in model.design.smooth)
    return arguments | ({"drop.unused.levels": "FALSE"} if has_regions else {})


def _periods(model: FittedModel, smooth: SmoothTerm, names: Mapping[str, str]) -> dict[str, tuple[str, Any]]:
    """For each covariate that got a calendar's period: R code for it, and the period's ends."""
    margins = [margin for term, *_ in model.design.calls.values() for margin in term.component.margins]
    periods = {}
    for margin in smooth.component.margins:
        name, period = margin.variables[0], getattr(margin.basis, "period", None)
        if period and name not in model.settings.knots and period[0] < (model.variables[name].minimum or 0):
            # mgcv gives a variable's knots to every smooth of it, so this one takes a copy.
            is_shared = any(
                name in one.variables and one.basis and not getattr(one.basis, "period", None)
                for one in margins
            )
            periods[name] = (f"I({names[name]})" if is_shared else names[name], period)
    return periods


def _smooth(model: FittedModel, smooth: SmoothTerm, names: Mapping[str, str], defined: dict[str, str]) -> str:
    """The term's call. `defined` gains the code of each long option, with the name that stands for it."""
    names = {**names, **{name: code for name, (code, _) in _periods(model, smooth, names).items()}}
    named = {"by": names[smooth.by]} if smooth.by else {}
    for name, value in smooth.r_arguments(names).items():
        named[name] = code = literal(value)
        if len(code) > _LONGEST_OPTION:
            named[name] = defined.setdefault(code, f"{name}.{len(defined) + 1}")
    return call(smooth.r_function, *(names[name] for name in smooth.covariates), **named)
