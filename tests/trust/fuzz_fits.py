"""Fit random formulas, options and families to awkward data, and use each result.

Every case must end in a model or a GamlabError, with no warning but gamlab's own. The tests run a few seeds.
For a long run: python -m tests.trust.fuzz_fits FIRST_SEED LAST_SEED
"""

import pickle
import sys
import time
import traceback

import numpy as np

import gamlab
from tests.trust.cases import gamlab_warnings, reloaded, simulate

FAMILIES = [
    *[("y", "gaussian")] * 6,
    *[("event", "binomial"), ("events", "poisson")] * 3,
    *[("event", f"binomial(link={link})") for link in ("probit", "cloglog", "cauchit", "log")],
    *[
        ("events", name)
        for name in ("poisson(link=sqrt)", "poisson(link=identity)", "quasipoisson", "nb", "tw")
    ],
    *[("size", name) for name in ("Gamma", "Gamma(link=log)", "gaussian(link=log)", "inverse.gaussian")],
    ("cbind(events, 3)", "binomial"),
    ("z", "betar"),
    ("y", "scat"),
    ("I(1 + event + (z > 0.5))", "ocat(R=3)"),
    ("I(2 * u)", "gaussian"),
]
PARAMETRIC = [
    "u", "g", "u:g", "u * g", "x", "x + I(2 * x)", "poly(z, 3)", "ns(z, 3)", "bs(u, df=5)", "C(few)", "few",
    "g:h", "g * h", "offset(o)", "I(u > 0.5)", "cut(u, 3)", "scale(u)", "0", "h", "ordered(few)", "log(w)",
    "pca(u, z)",
]  # fmt: skip
PENALIZED = [
    "s(x)", "s(z)", "s(x, bs='cr')", "s(z, bs='ps', k=8)", "s(x, bs='cc')", "s(x, bs='cs')",
    "s(z, bs='ts')", "s(x, k=4, fx=TRUE)", "s(few)", "s(x, by=g)", "s(z, by=u)", "s(g, bs='re')",
    "s(h, u, bs='re')", "s(x, g, bs='fs', k=4)", "s(x, z, k=12)", "te(x, z, k=3)", "ti(x, u, k=3)",
    "ridge(u, z)", "s(u, sp=0)", "s(u, sp=1e9)", "s(x, bs='bs')", "s(z, m=1)", "s(g, x, bs='sz', k=4)",
]  # fmt: skip
METHODS = "linear polynomial kernel regressogram knn median running_line lowess loess spline supersmoother"
LOCAL = [
    *["s(x, df=4)", "s(z, 3)", "s(few, df=2)", "lo(x)", "lo(z, span=0.3, degree=2)", "lo(x, z)", "lo(few)"],
    *[f"smooth(x, method='{method}')" for method in METHODS.split()],
]
OPTIONS = [
    *[{"method": method} for method in ("ML", "GCV.Cp")] * 2,
    *[{"weights": "w"}, {"offset": "o"}, {"select": True}, {"gamma": 1.5}, {"algorithm": "backfit"}],
    *[{"scale": 0.5}, {"scale": -1}],
]


def pick(rng, choices, most):
    return [choices[j] for j in rng.choice(len(choices), rng.integers(most + 1), replace=False)]


def awkward_data(rng, response):
    rows = int(rng.choice([6, 15, 40, 40, 120, 120, 120]))
    data = simulate(rows, int(rng.integers(1000)))
    data["few"], data["h"] = rng.integers(5, size=rows), rng.choice(["p", "q"], rows, p=[0.85, 0.15])
    response = response if response in data else "y"
    changes = [
        {"x": data.x.round(1)},
        {"x": data.x * 1e9},
        {"z": data.z**12},
        {"u": data.u + 1e6},
        {"u": data.x},
        {"u": 1.0},
        {"x": data.x.mask(data.index == 2, 1e3)},
        {"x": data.x.mask(data.u < 0.2)},
        {"w": data.w.mask(data.z < 0.3, 0)},
        {"w": data.w**20},
        {"y": data.y * 1e12, "size": data["size"] * 1e12, "events": data.events * 1e6},
        {"y": data.y * 1e-12, "size": data["size"] * 1e-12},
        {response: data[response].iloc[0]},
        {response: data[response].mask(data.x < 0.5, data[response].min())},
        {response: np.sort(data[response])[data.u.argsort().argsort()]},
    ]
    return data.assign(**{name: to for change in pick(rng, changes, 2) for name, to in change.items()})


def case(seed):
    """The arguments of one call of `gamlab.gam`."""
    rng = np.random.default_rng(seed)
    response, family = FAMILIES[rng.integers(len(FAMILIES))]
    is_local = rng.uniform() < 0.35
    terms = pick(rng, PARAMETRIC, 2) + pick(rng, PENALIZED, 2 - is_local) + pick(rng, LOCAL, 2 * is_local)
    formula = f"{response} ~ {' + '.join(terms) or 1}"
    if not is_local and rng.uniform() < 0.08:
        formula, family = [f"y ~ {' + '.join(terms) or 1}", f"~ {rng.choice(['1', 'u', 's(z)'])}"], "gaulss"
    options = {name: value for option in pick(rng, OPTIONS, 2) for name, value in option.items()}
    return {"formula": formula, "data": awkward_data(rng, response), "family": family, **options}


def check_predictions(model, data):
    fitted = model.fittedvalues
    # As in mgcv, the fitted values of ordered categories are on the latent scale.
    predicted = model.predict(data.loc[fitted.index], "link" if model.family.name == "ocat" else "response")
    assert np.isfinite(fitted.to_numpy()).all(), "fitted values are not finite"
    if model.converged:
        np.testing.assert_allclose(predicted, fitted, rtol=1e-4, atol=1e-4 * np.abs(fitted.to_numpy()).max())
    assert model.predict(data.loc[fitted.index], "link", se_fit=True).notna().all(axis=None), "missing errors"


def check_copies(model, data):
    rows = data.loc[model.fittedvalues.index]
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert copy.predict(rows).equals(model.predict(rows)), "a copy predicts differently"


USES = [
    check_predictions,
    check_copies,
    lambda model, data: str(model.summary()),
    lambda model, data: (model.aic, model.pvalues, model.resid_deviance, model.resid_pearson),
    lambda model, data: model.get_prediction(data).summary_frame(),
    lambda model, data: (model.anova(), model.vif(), model.concurvity()),
    lambda model, data: (model.check(), model.influence()),
    lambda model, data: model.smooth_estimates(),
]


def faults(seed):
    """The exceptions that a user should never see, from one case."""
    arguments, found = case(seed), []

    def attempt(function, *given, **named):
        try:
            with gamlab_warnings():
                return function(*given, **named)
        except gamlab.GamlabError:
            return None
        except Exception as error:
            found.append(error)

    if model := attempt(gamlab.gam, **arguments):
        for use in USES:
            attempt(use, model, arguments["data"])
    return found


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        start = time.process_time()
        for error in faults(seed):
            place = [
                one for one in traceback.extract_tb(error.__traceback__) if "site-packages" not in one[0]
            ][-1]
            print(f"{place.filename}:{place.lineno} {error!r:.90} seed {seed}", flush=True)
        if time.process_time() - start > 5:
            print(f"slow seed {seed}", flush=True)
