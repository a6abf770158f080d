"""Quantile regression beside R's qgam, on simulated truths with skewed and unequal noise.

Usage: python -m tests.benchmarks.quantiles [--runs N] [--seed N] [--cache FOLDER] [--hard]
It needs Rscript with qgam, on the path or in RSCRIPT. The cache keeps R's predictions between calls.
With --hard, it gives gamlab's coverage on counts, long tails and small groups instead, and needs no R.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import gamlab

LEVELS = (0.1, 0.5, 0.95)
NEW_ROWS = 1000
BOTH = "y ~ s(x) + s(z)"
QGAM = """
suppressMessages(library(qgam))
args <- commandArgs(TRUE)
data <- read.csv(args[1])
formulas <- lapply(args[-(1:3)], as.formula)
if (length(formulas) == 1) formulas <- formulas[[1]]
found <- lapply(split(data, data$run), function(rows) sapply(eval(str2lang(args[3])), function(q) {
  capture.output(model <- suppressWarnings(qgam(formulas, rows[!is.na(rows$y), ], qu = q)))
  unlist(predict(model, rows[is.na(rows$y), ], se.fit = TRUE))
}))
writeBin(unlist(found, use.names = FALSE), args[2])
"""


def signal(x, z):
    return 2 * np.sin(2 * np.pi * x) + 3 * z**2


class Truth(NamedTuple):
    rows: int
    formulas: list[str]
    response: Callable


TRUTHS = {
    "Skewed": Truth(1000, [BOTH], lambda x, z: stats.gamma(2, signal(x, z))),
    "Heavy tails": Truth(300, [BOTH], lambda x, z: stats.t(3, signal(x, z))),
    "Unequal": Truth(500, [BOTH], lambda x, z: stats.norm(signal(x, z), 0.3 + 2 * x**2)),
    "Skewed and unequal, with a second formula": Truth(
        500, [BOTH, "~ s(z)"], lambda x, z: stats.lognorm(0.6, signal(x, z), 1.5 + np.cos(2 * np.pi * z))
    ),
    "Skewness that changes": Truth(
        1000, [BOTH], lambda x, z: stats.gamma(1 + 15 * z**2, signal(x, z), (1 + 15 * z**2) ** -0.5)
    ),
    "Unequal, with a second formula": Truth(
        500, [BOTH, "~ s(x)"], lambda x, z: stats.norm(signal(x, z), 0.3 + 2 * x**2)
    ),
}


class Hard(NamedTuple):
    """A `response` that is a function of a sine wave, plus any normal effects of groups of this `size`."""

    response: Callable
    size: int = 0

    def simulate(self, seed, count=600):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"x": rng.random(count), "g": np.arange(count) // (self.size or count)})
        effects = rng.normal(size=count)[rows.g] * bool(self.size)
        response = self.response(np.sin(2 * np.pi * rows.x.to_numpy()) + effects)
        return rows.assign(y=response.ppf(rng.random(count))), response


HARD_LEVELS = (0.1, 0.5, 0.9, 0.97)
HARD = {
    "Counts with a mean near 2": Hard(lambda wave: stats.poisson(np.exp(0.5 + 0.7 * wave))),
    "Counts with a mean near 8": Hard(lambda wave: stats.poisson(np.exp(2 + 0.5 * wave))),
    "Lognormal": Hard(lambda wave: stats.lognorm(1, scale=np.exp(wave))),
    "Lognormal, twice as wide in its log": Hard(lambda wave: stats.lognorm(2, scale=np.exp(wave))),
    "Cauchy": Hard(lambda wave: stats.cauchy(2 * wave)),
    "Groups of 3 rows": Hard(stats.norm, 3),
    "Groups of 6 rows": Hard(stats.norm, 6),
}


def coverage(truth, level, seed):
    """The percentage of the rows whose intervals hold their true quantiles."""
    rows, response = truth.simulate(seed)
    model = gamlab.gam("y ~ s(x)" + ' + s(g, bs="re")' * bool(truth.size), rows, f"quantile({level})")
    (lower, upper), true = model.get_prediction(rows).conf_int().to_numpy().T, response.ppf(level)
    return 100 * np.mean((lower <= true) & (true <= upper))


def print_hard(seeds):
    print("| Response | " + " | ".join(map(str, HARD_LEVELS)) + " |\n|---" + "|--:" * len(HARD_LEVELS) + "|")
    for name, truth in HARD.items():
        own = seeds[::4] if truth.size else seeds  # each data set holds many groups
        found = ([coverage(truth, level, seed) for seed in own] for level in HARD_LEVELS)
        cells = " | ".join(f"{np.mean(one):.1f}% ± {stats.sem(one):.1f}" for one in found)
        print(f"| {name} | {cells} |", flush=True)


def simulate(truth, seed):
    """The training rows, and new ones without a response."""
    rng = np.random.default_rng([seed, list(TRUTHS.values()).index(truth)])
    rows, new = (pd.DataFrame(rng.random((n, 2)), columns=["x", "z"]) for n in (truth.rows, NEW_ROWS))
    return rows.assign(y=truth.response(rows.x, rows.z).ppf(rng.random(truth.rows))), new


def by_qgam(name, seeds, folder):
    """Of shape (runs, levels, 3, rows): the estimates, and the limits of their 95% intervals."""
    truth, result = TRUTHS[name], Path(folder, f"{name} {seeds.start} {seeds.stop}.bin")
    if not result.exists():
        data, script = result.with_suffix(".csv"), Path(folder, "qgam.R")
        pd.concat(pd.concat(simulate(truth, seed)).assign(run=seed) for seed in seeds).to_csv(data)
        script.write_text(QGAM)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, data, result, f"c{LEVELS}", *truth.formulas]
        subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    fits, errors = np.moveaxis(np.fromfile(result).reshape(len(seeds), len(LEVELS), 2, -1), 2, 0)
    return np.stack([fits, fits - 1.96 * errors, fits + 1.96 * errors], axis=2)


def by_gamlab(truth, seed):
    rows, new = simulate(truth, seed)
    models = (gamlab.gam(truth.formulas, rows, f"quantile({level})") for level in LEVELS)
    columns = ["mean", "mean_ci_lower", "mean_ci_upper"]
    return [model.get_prediction(new).summary_frame()[columns].to_numpy().T for model in models]


def scores(truth, seed, predictions):
    """For each level: the percentage by which the loss passes the truth's, the coverage and the width."""
    new = simulate(truth, seed)[1]
    response = truth.response(new.x.to_numpy(), new.z.to_numpy())
    nodes, masses = np.polynomial.legendre.leggauss(16)
    nodes, masses = (nodes[:, None] + 1) / 2, masses / 2
    for level, (fit, lower, upper) in zip(LEVELS, predictions, strict=True):
        # The expected loss has the slope F(q) - τ in q, so the excess is the integral of that.
        true = response.ppf(level)
        excess = masses @ (response.cdf(true + nodes * (fit - true)) - level) * (fit - true)
        least = level * (response.mean() - masses @ response.ppf(level * nodes))
        covered = (lower <= true) & (true <= upper)
        yield 100 * excess.mean() / least.mean(), 100 * covered.mean(), (upper - lower).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--cache")
    parser.add_argument("--hard", action="store_true")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    if options.hard:
        print_hard(seeds)
        return
    print(
        "| Noise | Rows | Quantile | Excess loss | qgam's | Difference | Coverage | qgam's | Width | qgam's |"
    )
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, truth in TRUTHS.items():
            sides = [by_gamlab(truth, seed) for seed in seeds], by_qgam(name, seeds, options.cache or folder)
            found = np.array(
                [[[*scores(truth, *run)] for run in zip(seeds, own, strict=True)] for own in sides]
            )
            for level, own in zip(LEVELS, found.transpose(2, 3, 0, 1), strict=True):
                (loss, covered, width), gaps = own.mean(axis=2), own[0, 0] - own[0, 1]
                print(
                    f"| {name} | {truth.rows:,} | {level} | {loss[0]:.2f}% | {loss[1]:.2f}% "
                    f"| {gaps.mean():+.2f} ± {stats.sem(gaps):.2f} | {covered[0]:.1f}% | {covered[1]:.1f}% "
                    f"| {width[0]:.2f} | {width[1]:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
