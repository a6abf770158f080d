"""Fit random combinations of formula, family and data in gamlab and in a live mgcv, and compare them.

Usage: python -m tests.benchmarks.agreement [--cases N] [--seed N] [--store FOLDER]
    [--only mgcv|paths] [--further]
Each case is also fitted through dense blocks, compiled ones and Dask. Prints each disagreement with its
cause, then the counts. Exits 1 if one is unexplained, if the paths differ, if any figure is impossible, or
if gamlab has the worse optimum more often than mgcv. `--store` keeps mgcv's results, which take hours.
`--further` draws survival, distributional, spatial and functional models.
"""

import argparse
import json
import tempfile
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.linalg import svdvals

from gamlab.fitting.mixed_responses import has_mixed_responses
from gamlab.inference import smooth_tests
from gamlab.inference.few_groups import group_variances
from tests.mgcv.live import Case, fit_in_mgcv, with_mvn_constants
from tests.mgcv.simulation import CENSORED, SHAPES, reshaped, simulate
from tests.paths import PATHS, criterion_gap, differences, figures, fit_by, impossibilities

CLASSICAL = [
    *["gaussian", "binomial", "poisson", "Gamma(link=log)"] * 2,
    "gaussian(link=log)",
    "binomial(link=probit)",
    "binomial(link=cloglog)",
    "poisson(link=sqrt)",
    "Gamma",
    "inverse.gaussian(link=log)",
    "quasipoisson",
    "quasibinomial",
    "negbin(3)",
    "Tweedie(1.5, link='log')",
]
EXTENDED = ["nb", "tw", "betar", "scat", "ocat(R=4)", "gaulss", "multinom(K=2)"]
# At most one term comes from each group, so that no two smooths share a covariate by accident.
TERMS = [
    [
        "s(x)",
        "s(x, bs='cr', k=12) + s(z, bs='cr')",
        "s(x, z, k=20)",
        "te(x, z)",
        "te(x, z, bs=c('ps', 'tp'), k=c(5, 4))",
        "s(x) + s(z) + ti(x, z, k=4)",
        "f + s(x, by=f, k=6)",
        "f + s(x, by=f, k=6, id=1)",
        "s(x, k=6) + s(x, f, bs='sz', k=5)",
        "s(x) + s(x, by=u, k=6)",
    ],
    ["s(v)", "s(v, bs='ps')", "s(log(v), bs='bs', k=8)", "s(v, bs='ts')", "poly(v, 2)", "s(v, k=4, fx=TRUE)"],
    ["s(t, bs='cr', k=7)", "s(t, m=3)", "t * g", "g"],
    ["s(c, bs='cc')", "s(c, bs='cp', k=7)"],
    ["s(id, bs='re')", "s(id, bs='re') + s(id, u, bs='re')"],
]
#: The further families, each with the formulas of its other predictors.
FURTHER_FAMILIES = {
    **dict.fromkeys(["cox.ph", "cnorm", "clog", "cpois", "ziP", "quasi(link='log', variance='mu^2')"], []),
    **dict.fromkeys(["gammals", "gumbls", "ziplss"], ["~ s(x, k=6)"]),
    **{"gevlss": ["~ s(x, k=6)", "~ 1"], "twlss": ["~ 1", "~ 1"], "shash": ["~ s(x, k=6)", "~ 1", "~ 1"]},
    "mvn(d=2)": ["y_1 ~ s(x, k=6)"],
}
#: Each takes the place of the first group of `TERMS`.
FURTHER_TERMS = [
    "s(x, bs='gp')",
    "s(x, z, bs='gp', k=20)",
    "f + s(x, by=f, bs='gp', k=6)",
    "s(x, bs='gp', m=c(2, 0.5, 1.5), k=8)",
    "s(x, z, bs='ds', k=20, m=c(1, 0.5))",
    "te(x, z, bs=c('gp', 'ds'), k=4)",
    "s(I(15 * u), I(300 * x), bs='sos', k=20)",
    "t2(x, z, k=4)",
    "s(x) + s(region, bs='mrf', xt=list(nb=list(a=c('b'), b=c('a', 'c'), c=c('b', 'd'), d=c('c'))))",
    "s(cbind(x, z, u))",
    "s(cbind(x, z), by=cbind(u, w), k=6)",
    "te(cbind(x, z), cbind(u, o), k=4)",
]
#: A soap film that is zero on its boundary, in covariates of its own. mgcv's free boundaries are approximate.
_SHORE = "list(east=c(-1, 13, 12.4, -0.6), north=c(-5, -4.1, 5, 4.3))"
FILM = f"s(east, north, bs='sw', xt=list(bnd=list({_SHORE}), nmax=60))"
FILM_KNOTS = {"east": [1.7, 5.9, 10.3] * 2, "north": [-1.6] * 3 + [1.9] * 3}
#: mgcv's figures that are wrong for a family, as docs/mgcv.md explains.
WRONG_IN_MGCV = {"cnorm": {"aic"}, "clog": {"aic"}}
FAULTS = ("gamlab failed", "different result", "impossible output", "paths differ")


ROWS = {150: 0.15, 600: 0.25, 2000: 0.25, 6000: 0.22, 20_000: 0.09, 50_000: 0.04}


def random_case(seed):
    """A case, and the shape of its covariate x."""
    rng = np.random.default_rng(seed)
    family = str(rng.choice(EXTENDED if rng.random() < 0.3 else CLASSICAL))
    terms = [rng.choice(group) for position, group in enumerate(TERMS) if not position or rng.random() < 0.45]
    is_general = family.startswith(("gaulss", "multinom"))
    terms += ["offset(o)"] * (rng.random() < 0.2 and not is_general and family != "Gamma")
    formula = f"y ~ {' + '.join(terms)}"
    options = {"method": str(rng.choice(["REML", "REML", "ML"] + ["GCV.Cp"] * (family in CLASSICAL)))}
    if is_general:
        formula, options = [formula, "~ s(x, k=6)"], {}
    elif rng.random() < 0.2 and family in CLASSICAL:
        options["weights"] = "w"
    if rng.random() < 0.15:
        options["select"] = True
    if rng.random() < 0.1 and family in CLASSICAL:
        options["gamma"] = 1.4
    rows, shape = int(rng.choice(list(ROWS), p=list(ROWS.values()))), str(rng.choice(list(SHAPES)))
    return Case(formula, family, reshaped(seed, simulate(seed, family, rows), shape), options), shape


def further_case(seed):
    """A case with a further family, a further term or both, on plain covariates and up to 6,000 rows."""
    rng = np.random.default_rng(seed)
    is_further = rng.random() < 0.5
    family = str(rng.choice(list(FURTHER_FAMILIES) if is_further else CLASSICAL + ["nb", "tw"]))
    groups = [TERMS[0] if is_further and rng.random() < 0.6 else FURTHER_TERMS, *TERMS[1:]]
    terms = [rng.choice(group) for position, group in enumerate(groups) if not position or rng.random() < 0.3]
    data = simulate(seed, "Gamma" if family == "cox.ph" else family, int(rng.choice([300, 600, 2000, 6000])))
    data["region"], data["event"] = np.array(list("abcd"))[(data.c // 3).astype(int)], (data.w > 1) * 1.0
    formula = f"{'cbind(y, y2)' if family in CENSORED else 'y'} ~ {' + '.join(terms)}"
    formula = [formula, *others] if (others := FURTHER_FAMILIES.get(family)) else formula
    return Case(formula, family, data, {"weights": "event"} if family == "cox.ph" else {}), "plain"


def furthest_case(seed):
    """A further case, which may also have a shared term, a penalized polynomial or a soap film."""
    (case, shape), rng = further_case(seed), np.random.default_rng([seed, 1])
    if rng.random() > 0.3:
        return case, shape
    data = case.data.assign(east=rng.uniform(0, 12, len(case.data)), north=10 * case.data.o)
    if isinstance(case.formula, list):
        return replace(case, formula=[*case.formula, "1 + 2 ~ s(east, k=5) - 1"], data=data), shape
    term, options = FILM, {"knots": FILM_KNOTS}
    if rng.random() < 0.5:
        term, options = "poly(east, 3)", {"paraPen": {"poly(east, 3)": [np.diag([1.0, 4, 9]).tolist()]}}
    return replace(case, formula=f"{case.formula} + {term}", data=data, options=case.options | options), shape


def verdict(case, want):
    try:
        model = case.fit()
    except ValueError as error:
        return "both refuse" if "error" in want else "gamlab failed", str(error)
    if "error" in want:
        return "mgcv failed", want["error"]
    if case.family.startswith("multinom"):
        # mgcv's log likelihood is too large by one for each row in the reference class.
        excess = (case.data.y == 0).sum()
        want = want | {"criterion": want["criterion"] + excess, "aic": want["aic"] + 2 * excess}
    if case.family.startswith("mvn"):
        want = with_mvn_constants(want, model)
    if not (found := set(differences(model, case.data, want)) - WRONG_IN_MGCV.get(case.family, set())):
        return "agree", ""
    gap = criterion_gap(model, want)
    detail = (
        f"{', '.join(sorted(found))}; criterion {gap:+.4f}; AIC {model.aic - (want['aic'] or np.nan):+.2f}"
    )
    return cause(case, model, want, found, gap), detail


def cause(case, model, want, found, gap):
    if model.family.name == "gaulss" and model.family.b != 0.01:
        return "gaulss without mgcv's floor"
    if "aic" in found and model.family.name == "inverse.gaussian" and model.method == "GCV":
        found.remove("aic")
        if not found:
            return "log likelihood of inverse.gaussian under GCV"
    if found == {"p-value"} and group_variances(model.fitted):
        return "tests that count the groups"
    if has_mixed_responses(model.fitted.design, model.family):
        return "covariance of mvn by REML"
    if "p-value" in found and leaves_out_components(model):
        found.remove("p-value")
        if not found:
            return "test without confounded components"
    if found == {"aic"} and isinstance(case.formula, list) and "bs='re'" in case.formula[0]:
        return "AIC of a random effect with several predictors"
    if found == {"aic"} and model.family.name == "mvn" and abs(model.aic - want["aic"]) < 2:
        return "mgcv's curvature for mvn is inexact"
    if found <= {"aic", "p-value"} and np.abs(np.log(model.sp / want["sp"])).max() > 1:
        return "same fit, at another point where the criterion is level"
    if is_outside_the_basis(model, case.data, want) or has_own_thin_plate(model):
        return "mgcv's thin plate basis is inexact"
    if has_lost_eigenvalue(model):
        return "mgcv's penalty lost an eigenvalue"
    if not want["converged"] and gap < 0.005:
        return "mgcv did not converge"
    if model.fitted.cache["separated terms"]:
        return "separation"
    if model.method in ("GCV", "UBRE") and max(want["sp"]) > 1e10:
        # Its GCV search loses rank under such penalties. At gamlab's smaller ones it must give gamlab's fit.
        (there,) = fit_in_mgcv([replace(case, options=case.options | {"sp": list(model.sp)})])
        if is_same_fit(model, case, there) and differences(case.fit(sp=want["sp"]), case.data, want):
            return "mgcv lost digits"
    # At mgcv's smoothing parameters, the same criterion must give mgcv's fit.
    if is_same_fit(case.fit(sp=want["sp"]), case, want) and abs(gap) > 1e-4:
        return "better optimum" if gap < 0 else "worse optimum"
    return "worse optimum" if found == {"criterion"} and gap > 0 else "different result"


def is_same_fit(model, case, want):
    excused = {"aic", "p-value"} if leaves_out_components(model) else {"aic"}
    return set(differences(model, case.data, want)) <= excused


def leaves_out_components(model):
    """Whether some smooth's test differs from one that takes every component, as mgcv's does."""
    own = smooth_tests.smooth_tests(model.fitted)
    with patch.object(smooth_tests, "_INFLATED", np.inf):
        return not np.allclose(own, smooth_tests.smooth_tests(model.fitted), equal_nan=True)


def is_outside_the_basis(model, data, want):
    """Whether no coefficients of gamlab's columns give mgcv's predictor, to a hundredth of its errors."""
    se = np.array(want["se"])
    rows = model.predict(data, type="lpmatrix").to_numpy() / se[:, None]
    target = (np.array(want["link"]) - (data.o if "offset" in str(model.formula) else 0)) / se
    basis = np.linalg.qr(rows[:, rows.any(axis=0)])[0]
    return np.abs(target - basis @ (basis.T @ target)).max() > 0.01


def has_own_thin_plate(model):
    """Whether an outlier made mgcv's columns collinear, so that gamlab took others, with another sp."""
    margins = (margin for term in model.fitted.design.smooth for margin in term.component.margins)
    return any(getattr(margin.basis, "trends", None) is not None for margin in margins)


def has_lost_eigenvalue(model):
    """Whether a penalty has a positive eigenvalue so small that mgcv takes it for zero."""
    roots = (penalty.root for term in model.fitted.design.smooth for penalty in term.penalties)
    shares = ((values / values[0]) ** 2 for values in (svdvals(root) for root in roots if root.ndim == 2))
    return any(((one > 1e-24) & (one < np.finfo(float).eps ** (2 / 3))).any() for one in shares)


def faults_of_paths(case):
    """What is impossible on any path, and what differs from the dense one."""
    paths = [path for path in PATHS if (path, case.family) != ("dask", "cox.ph")]
    try:
        models = [fit_by(path, case.formula, case.data, case.family, **case.options) for path in paths]
    except ValueError as error:
        return {"gamlab failed": str(error)}
    impossible = [name for model in models for name in impossibilities(model, case.data)]
    want = figures(models[0], case.data)
    different = [name for model in models[1:] for name in differences(model, case.data, want)]
    different += ["converged"] * (len({model.converged for model in models}) > 1)
    return {
        "impossible output": impossible,
        "paths differ": different,
        "not converged": not models[0].converged and models[0].stop_reason,
    }


def from_mgcv(seed, case, store):
    path = store / f"{seed}.json"
    if not path.exists():
        path.write_text(json.dumps(fit_in_mgcv([case])[0]))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", type=Path, default=Path(tempfile.mkdtemp()))
    parser.add_argument("--only", choices=["mgcv", "paths"])
    parser.add_argument("--further", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts, by_shape = Counter(), defaultdict(list)
    for seed in range(options.seed, options.seed + options.cases):
        case, shape = (furthest_case if options.further else random_case)(seed)
        found = {}
        if options.only != "paths":
            kind, found[kind] = verdict(case, from_mgcv(seed, case, options.store))
            by_shape[shape].append(kind == "agree")
        if options.only != "mgcv":
            found |= {name: what for name, what in faults_of_paths(case).items() if what}
        counts.update(list(found))
        for name, what in found.items():
            if name != "agree":
                print(f"{seed} {shape}: {name}: {what}\n    {case}", flush=True)
    print(*(f"{count} {kind}" for kind, count in counts.most_common()), sep=", ")
    print(*(f"{shape}: {sum(own)} of {len(own)} agree" for shape, own in by_shape.items()), sep=", ")
    return any(counts[kind] for kind in FAULTS) or counts["worse optimum"] > counts["better optimum"]


if __name__ == "__main__":
    raise SystemExit(main())
