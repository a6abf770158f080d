"""How often default 95% intervals hold the truth, how wide they are, and how often 5% tests reject.

Usage: python -m tests.benchmarks.calibration [--seed N] [--share X] [PART ...]
Prints a Markdown table for each part. `--share 0.1` runs a tenth of the replicates.
"""

import argparse
import warnings
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import gamlab

CURVES = {
    "clear": [
        lambda x: np.sin(2 * np.pi * x),
        lambda x: 0.5 * np.exp(2 * x),
        lambda x: 0.1 * x**11 * (10 * (1 - x)) ** 6 + 5 * (10 * x) ** 3 * (1 - x) ** 10,
    ],
    "faint": [lambda x: x, lambda x: x + 0.8 * (x - 0.5) ** 2, lambda x: np.log(x + 0.2)],
    "borderline": [
        lambda x: 0.25 * np.sin(2 * np.pi * x),
        lambda x: 0.25 * np.sin(4 * np.pi * x),
        lambda x: 2 * (x - 0.5) ** 2,
    ],
}
#: By name: the family, the size of the curves, the mean for a signal, and a draw at that mean.
FAMILIES = {
    "Gaussian": ("gaussian", 1.0, lambda eta: eta, lambda rng, mu: rng.normal(mu)),
    "Poisson": ("poisson", 0.5, lambda eta: np.exp(1 + eta), lambda rng, mu: rng.poisson(mu)),
    "binary": ("binomial", 1.0, expit, lambda rng, mu: rng.binomial(1, mu)),
}
SMOOTHERS = [
    *("spline", "loess", "running_line", "kernel", "knn", "regressogram"),
    *("polynomial", "cubic_spline", "lowess", "median", "supersmoother"),
]


class Interval(NamedTuple):
    """The share of points covered, the mean width, the errors, and the share within 1.96 standard errors."""

    covered: float
    width: float
    errors: np.ndarray
    by_errors: float


def pointwise(truth, estimate, lower, upper, std_error=np.nan):
    truth, estimate, lower, upper = map(np.atleast_1d, (truth, estimate, lower, upper))
    errors = np.abs(estimate - truth)
    by_errors = np.mean(errors < 1.96 * np.asarray(std_error)) if np.isfinite(std_error).all() else np.nan
    return Interval(np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower), errors, by_errors)


def of_table(truth, table):
    return pointwise(truth, table["estimate"], table["lower"], table["upper"], table["std_error"])


def of_band(truth, table):
    covered, width, errors, _ = of_table(truth, table)
    return Interval(covered == 1, width, errors.max(keepdims=True), np.nan)


def of_means(truth, table):
    return pointwise(
        truth, table["mean"], table["mean_ci_lower"], table["mean_ci_upper"], table["mean_se"]
    )._replace(by_errors=np.nan)


def of_responses(truth, table):
    return pointwise(truth, table["mean"], table["obs_ci_lower"], table["obs_ci_upper"])


def of_coefficient(truth, name, model, source=None):
    return pointwise(truth, model.params[name], *(source or model).conf_int().loc[name])


def curves(shapes, name, rows, k, rng):
    family, size, mean, draw = FAMILIES[name]
    data, functions = (
        pd.DataFrame(rng.random((rows, 3)), columns=list("abc")),
        dict(zip("abc", CURVES[shapes], strict=True)),
    )

    def truth(column, x):
        return size * (functions[column](x) - functions[column](data[column]).mean())

    mu = mean(sum(truth(column, data[column]) for column in functions))
    model = gamlab.gam(f"y ~ s(a, k={k}) + s(b, k={k}) + s(c, k={k})", data.assign(y=draw(rng, mu)), family)
    design, predicted = (
        f"{shapes.capitalize()}, {name}, {rows:,} rows",
        model.get_prediction().summary_frame(),
    )
    tables = (
        model.smooth_estimates(n=30),
        model.smooth_estimates(n=30, simultaneous=True),
        model.derivatives(n=30),
    )
    for column in functions:
        curve, band, slope = (table[table["term"] == f"s({column})"] for table in tables)
        x = curve[column].to_numpy()
        yield (design, "Curve"), of_table(truth(column, x), curve)
        yield (design, "Simultaneous band"), of_band(truth(column, x), band)
        yield (
            (design, "Derivative"),
            of_table((truth(column, x + 1e-5) - truth(column, x - 1e-5)) / 2e-5, slope),
        )
    yield (design, "Mean"), of_means(mu, predicted)
    if name != "binary":
        yield (design, "New response"), of_responses(draw(rng, mu), predicted)


def differences(rng):
    x, group = rng.random(400), np.tile(["a", "b"], 200)
    y = rng.normal(np.sin(2 * np.pi * x) + (group == "b") * 0.5 * x**2)
    model, design = (
        gamlab.gam("y ~ group + s(x, by=group)", {"x": x, "group": group, "y": y}),
        "Two groups' curves",
    )
    table, band = model.differences(n=30), model.differences(n=30, simultaneous=True)
    yield (design, "Difference"), of_table(0.5 * table["x"] ** 2, table)
    yield (design, "Simultaneous band"), of_band(0.5 * band["x"] ** 2, band)


def averages(rng):
    """Marginal effects in a binary model with a faint curve."""
    data = pd.DataFrame({"x": rng.random(500), "g": np.tile(["a", "b"], 250)})

    def chance(x, g):
        return expit(np.log(x + 0.2) + 0.5 * (g == "b"))

    x, g, design = data["x"], data["g"], "Marginal effects, binary, faint"
    model = gamlab.gam("y ~ g + s(x)", data.assign(y=rng.binomial(1, chance(x, g))), "binomial")
    a, b = chance(x, "a").mean(), chance(x, "b").mean()
    yield (design, "`avg_predictions`"), of_table([a, b], model.avg_predictions(variable="g"))
    yield (design, "`avg_comparisons`"), of_table(b - a, model.avg_comparisons("g"))
    slope = np.mean(chance(x + 1e-5, g) - chance(x - 1e-5, g)) / 2e-5
    yield (design, "`avg_slopes`"), of_table(slope, model.avg_slopes("x"))
    yield (design, "`slopes`"), of_table(1 / (x.mean() + 0.2), model.slopes("x"))


def shrunken_averages(rng):
    """The mean of a population of small groups that differ widely."""
    data, codes = subjects(rng, 200, 3)
    mu = np.exp(data["t"] + rng.normal(size=200)[codes])
    for family, y in {
        "Gamma(link=log)": rng.gamma(1.5, mu / 1.5),
        "nb": rng.negative_binomial(1.5, 1.5 / (1.5 + mu)),
    }.items():
        table = gamlab.gam("y ~ t + (1 | id)", data.assign(y=y), family).avg_predictions()
        yield (
            (f"200 groups of 3 rows, `{family}`", "`avg_predictions`"),
            of_table(np.exp(data["t"] + 0.5).mean(), table),
        )


def partly_linear(rng, curve):
    t = rng.random(300)
    x = 2 * t**2 + rng.normal(scale=0.57, size=300) - 1
    mu = 0.5 * x + curve(t)
    return {"x": x, "t": t, "y": rng.normal(mu, 0.5)}, mu


def clear_curve(t):
    return np.sin(2 * np.pi * t) + t


def faint_curve(t):
    return 0.5 * np.log(t + 0.2)


def local(term, rng):
    for name, curve in (("Clear", clear_curve), ("Faint", faint_curve)):
        data, mu = partly_linear(rng, curve)
        model = gamlab.gam(f"y ~ x + {term}", data)
        band = model.smooth_estimates(n=30, simultaneous=True)
        yield (f"`{term}`", f"{name}: mean"), of_means(mu, model.get_prediction().summary_frame())
        yield (f"`{term}`", f"{name}: band"), of_band(curve(band["t"]) - curve(data["t"]).mean(), band)
        yield (f"`{term}`", "Slope of x"), of_coefficient(0.5, "x", model)


def subjects(rng, count, each=6):
    codes = np.repeat(np.arange(count), each)
    data = pd.DataFrame({"id": codes.astype(str), "t": rng.random(count * each), "arm": codes % 2})
    return data, codes


def groups(count, rng):
    (data, codes), design = subjects(rng, count + 50), f"{count} groups of 6 rows"
    level, slope, wave = rng.normal(size=(3, count + 50))[:, codes]
    mean, is_new = 0.5 * data["arm"] + np.sin(2 * np.pi * data["t"]), codes >= count
    fixed, intercepts = "y ~ arm + s(t) + ", 's(id, bs="re")'
    cases = {
        "intercepts": (intercepts, "gaussian", rng.normal(mean + 2 * level)),
        "slopes": (
            f'{intercepts} + s(id, t, bs="re")',
            "gaussian",
            rng.normal(mean + level + 3 * slope * data["t"]),
        ),
        "curves": (
            's(t, id, bs="fs", k=5)',
            "gaussian",
            rng.normal(mean + level + wave * np.cos(2 * np.pi * data["t"]), 0.5),
        ),
        "counts": (intercepts, "poisson", rng.poisson(np.exp(2 + mean + 0.7 * level))),
    }
    for name, (random, family, y) in cases.items():
        model = gamlab.gam(fixed + random, data.assign(y=y)[~is_new], family)
        yield (
            (design, f"New group: {name}"),
            of_responses(y[is_new], model.get_prediction(data[is_new]).summary_frame()),
        )
        if name == "intercepts":
            known = model.get_prediction().summary_frame()
            yield (design, "Known group's mean"), of_means((mean + 2 * level)[~is_new], known)
            yield (design, "Coefficient between groups"), of_coefficient(0.5, "arm", model)
            yield (
                (design, "Standard deviation of groups"),
                pointwise(2, *model.variance_components().loc["s(id)"]),
            )


def trials(rng):
    data = pd.DataFrame({"x": rng.random(300), "n": rng.integers(20, 40, 300)})
    data["k"] = rng.binomial(data["n"], expit(np.sin(2 * np.pi * data["x"])))
    model, new = gamlab.gam("cbind(k, n - k) ~ s(x)", data[:200], "binomial"), data[200:]
    yield (
        ("`cbind(k, n - k)`", "New response"),
        of_responses(new["k"] / new["n"], model.get_prediction(new[["x", "n"]]).summary_frame()),
    )


def edges(rng):
    x = rng.random(100)
    cases = {
        "Counts near 0, identity link, line": ("x", "poisson(link=identity)", lambda x: 0.25 + 3 * x),
        "Counts near 0, identity link, curve": ("s(x)", "poisson(link=identity)", lambda x: 0.15 + 4 * x**2),
        "Risks near 1, log link, line": ("x", "binomial(link=log)", lambda x: np.exp(-0.15 - 1.5 * x)),
    }
    for design, (term, family, mean) in cases.items():
        y = rng.poisson(mean(x)) if family.startswith("poisson") else rng.binomial(1, mean(x))
        table = gamlab.gam(f"y ~ {term}", {"x": x, "y": y}, family).get_prediction().summary_frame()
        yield (design, "Mean at the edge"), of_means(mean(x.min()), table.iloc[[x.argmin()]])


def bootstrap_rows(rng):
    for name, curve in (("Clear", clear_curve), ("Faint", faint_curve)):
        data, _ = partly_linear(rng, curve)
        draws = (model := gamlab.gam("y ~ x + s(t)", data)).bootstrap(200, rng)
        band = draws.bands()
        yield (
            ("300 rows", f"{name} curve"),
            of_table(curve(band["t"]) - curve(data["t"]).mean(), band)._replace(by_errors=np.nan),
        )
        yield ("300 rows", "Slope"), of_coefficient(0.5, "x", model, draws)


def bootstrap_groups(count, is_crossed, rng):
    data, codes = subjects(rng, count, 10 if is_crossed else 6)
    data["y"] = rng.normal(0.5 * data["arm"] + data["t"] + 2 * rng.normal(size=count)[codes])
    formula, design = 'y ~ arm + t + s(id, bs="re")', f"{count} groups"
    if is_crossed:
        data["item"] = np.tile(list("abcdefghij"), count)
        data["y"] += np.tile(rng.normal(size=10), count)
        formula, design = f'{formula} + s(item, bs="re")', f"{design} crossed with 10"
    draws = (model := gamlab.gam(formula, data)).bootstrap(200, rng)
    yield (design, "Coefficient between groups"), of_coefficient(0.5, "arm", model, draws)
    yield (design, "Slope within groups"), of_coefficient(1, "t", model, draws)


def null_data(rng, name, curve):
    family, size, mean, draw = FAMILIES[name]
    data, _ = subjects(rng, 40, 5)
    data = data.assign(x=data["t"], z=rng.random(200), g=np.tile(["a", "b"], 100))
    data["w"] = data["x"] ** 2 + rng.normal(0, 0.3, 200)
    return data.assign(y=draw(rng, mean(size * curve(data["x"])))), family


def term_tests(name, rng):
    data, family = null_data(rng, name, CURVES["clear"][0])
    p_values = gamlab.gam('y ~ w + s(x) + s(z) + s(id, bs="re")', data, family).anova()["p_value"]
    for term in ("w", "s(z)", "s(id)"):
        yield (f"Summary, {name}", f"`{term}`"), (p_values[term], np.nan)


def few_groups(name, rng):
    (family, size, mean, draw), (data, codes) = FAMILIES[name], subjects(rng, 10)
    data = data.assign(z=rng.random(10)[codes], y=draw(rng, mean(size * rng.normal(0, 1.5, 10)[codes])))
    for term, label in {"arm": "arm", "s(z, k=5)": "s(z)"}.items():
        p_value = gamlab.gam(f"y ~ {term} + (1 | id)", data, family).anova()["p_value"][label]
        yield (f"Summary, {name}", f"`{label}` between 10 groups"), (p_value, np.nan)


def nested_groups(rng):
    data, codes = subjects(rng, 30, 4)
    data["site"] = codes // 3
    for term, other in {"(1|id)": codes // 3, "(1|site)": codes}.items():
        y = rng.normal(rng.normal(0, 2, 30)[other])
        p_value = gamlab.gam("y ~ t + (1 | site) + (1 | id)", data.assign(y=y)).anova()["p_value"][term]
        yield ("Summary, Gaussian", f"`{term}`, with 3 ids in each of 10 sites"), (p_value, np.nan)


def comparisons(name, curve, smaller, larger, rng):
    data, family = null_data(rng, name, curve)
    first = gamlab.gam(f"y ~ {smaller}", data, family)
    for terms in larger:
        second = gamlab.gam(f"y ~ {terms}", data, family)
        p_values = [
            gamlab.anova(first, second, test=test)["p_value"].iloc[1]
            for test in (None, "Chisq" if name == "binary" else "F")
        ]
        yield (f"`anova`, {name}", f"`{smaller}` against `{terms}`"), p_values


def local_tests(term, design, rng):
    data, _ = partly_linear(rng, lambda t: t)
    yield (
        ("Summary, Gaussian", design),
        (gamlab.gam(f"y ~ x + {term}", data).anova()["p_value"].iloc[-1], np.nan),
    )


def smoother(method):
    return f'smooth(t, method="{method}")'


LINE, WAVE = CURVES["faint"][0], CURVES["clear"][0]
ADDED = ["s(x) + s(z)", "s(x) + w", 's(x) + s(id, bs="re")']
#: By part, the number of replicates of each simulation.
PARTS = {
    "curves": [
        (250, partial(curves, "clear", "Gaussian", 400, 20)),
        (250, partial(curves, "clear", "Poisson", 400, 20)),
        (200, partial(curves, "clear", "binary", 1000, 20)),
        (200, partial(curves, "clear", "binary", 200, 10)),
        (250, partial(curves, "faint", "Gaussian", 400, 10)),
        (200, partial(curves, "faint", "binary", 1000, 10)),
        (200, partial(curves, "borderline", "Gaussian", 400, 10)),
    ],
    "others": [(400, differences), (200, trials), (300, edges)],
    "groups": [(300, partial(groups, 30)), (400, partial(groups, 10))],
    "local": [
        (100, partial(local, term)) for term in ("s(t, df=6)", "lo(t, span=0.3)", *map(smoother, SMOOTHERS))
    ],
    "tests": [
        *((1000, partial(term_tests, name)) for name in ("Gaussian", "Poisson", "binary")),
        *(
            (100, partial(local_tests, smoother(method), "Bends of `smooth(t)`, all methods"))
            for method in SMOOTHERS
        ),
        (1000, partial(local_tests, "lo(t)", "Bends of `lo(t)`")),
        (1000, partial(comparisons, "Gaussian", LINE, "x", ["s(x)"])),
        (1000, partial(comparisons, "binary", LINE, "x", ["s(x)"])),
        (1000, partial(comparisons, "Gaussian", WAVE, "s(x)", ADDED)),
        (1000, partial(comparisons, "Gaussian", WAVE, "g + s(x)", ["g + s(x, by=g)"])),
        (600, partial(comparisons, "Gaussian", WAVE, "s(x) + s(z)", ["te(x, z)", "s(x) + s(z) + ti(x, z)"])),
        # The null is false in this last one, which gives the power.
        (300, partial(comparisons, "Gaussian", CURVES["borderline"][2], "x", ["s(x, k=10)"])),
        *((1000, partial(few_groups, name)) for name in ("Gaussian", "Poisson")),
        (1000, nested_groups),
    ],
    "bootstrap": [
        (80, bootstrap_rows),
        (200, partial(bootstrap_groups, 20, False)),
        (50, partial(bootstrap_groups, 20, True)),
    ],
    "averages": [(400, averages), (300, shrunken_averages)],
}


def interval_cells(results):
    """The coverage with its simulation error; the width; and its ratio to the best fixed width."""
    covered, widths, errors, by_errors = zip(*results, strict=True)
    best, error = 2 * np.quantile(np.concatenate(errors), 0.95), np.std(covered) / np.sqrt(len(covered))
    plain = "" if np.isnan(by_errors).any() else f"{100 * np.mean(by_errors):.1f}"
    return [
        f"{100 * np.mean(covered):.1f} ± {100 * error:.1f}",
        f"{np.mean(widths):.3g}",
        f"{np.mean(widths) / best:.2f}",
        plain,
    ]


def rejection_cells(results):
    own, of_r = np.mean(np.array(results) < 0.05, axis=0)
    error = np.sqrt(own * (1 - own) / len(results))
    return [
        f"{100 * own:.1f} ± {100 * error:.1f}",
        "" if np.isnan(results)[:, 1].all() else f"{100 * of_r:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--share", type=float, default=1.0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", gamlab.GamlabWarning)
    for part in options.parts:
        results, is_test = defaultdict(list), part == "tests"
        for number, (replicates, simulation) in enumerate(PARTS[part]):
            for replicate in range(max(round(options.share * replicates), 2)):
                rng = np.random.default_rng([options.seed, list(PARTS).index(part), number, replicate])
                for key, result in simulation(rng):
                    results[key].append(result)
        columns = ["Rejected", "R's test"] if is_test else ["Coverage", "Width", "Over best", "± 1.96 se"]
        print(f"\n| {part.capitalize()} | | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}")
        for key, own in results.items():
            print(
                "|",
                " | ".join([*key, *(rejection_cells if is_test else interval_cells)(own)]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
