"""Time backfitting beside R's gam package, and a fresh process's first fit beside Rscript's.

Usage: python -m tests.benchmarks.backfitting [ROWS ...]
Times are CPU times, the best of several. Rscript is taken from $RSCRIPT or the PATH.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import gamlab

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
MODELS = [
    ("y ~ zone + s(age, df=4)", "gaussian"),
    ("y ~ zone + s(area, df=4) + s(age, df=5) + s(x, df=4)", "gaussian"),
    ("y ~ zone + s(area, df=4) + lo(age, span=0.7)", "gaussian"),
    ("y ~ x + lo(area, age)", "gaussian"),
    ("dear ~ x + s(area, df=4) + s(age, df=3)", "binomial"),
    ("count ~ zone + s(area, df=6)", "poisson"),
    ("y ~ x + lo(area) + lo(age)", "Gamma(link=log)"),
]
R_START = "suppressMessages(library(gam)); d <- read.csv('data.csv')"
PYTHON_START = "import pandas, gamlab; d = pandas.read_csv('data.csv')"


def simulate(rows):
    data, rng = gamlab.datasets.housing(rows)[["y", "zone", "area", "age", "x"]], np.random.default_rng(0)
    dear = data.y > rng.logistic(350, 80, rows)
    return data.assign(count=rng.poisson(np.exp(data.y / 300)), dear=dear.astype(int))


def r_seconds(formula, family, repeats, folder):
    fits = f"for (i in 1:{repeats}) gam({formula}, {family}, d)"
    script = f"{R_START}; cat(min(replicate(3, sum(system.time({fits})[1:2]))))"
    return float(subprocess.check_output([RSCRIPT, "-e", script], cwd=folder)) / repeats


def own_seconds(formula, family, repeats, data):
    def fit():
        model = gamlab.gam(formula, data, family)
        return model.bse, model.aic

    return min(timeit.repeat(fit, timer=time.process_time, number=repeats, repeat=3)) / repeats


def process_seconds(command, folder):
    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.check_output(command, cwd=folder)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return min(once() for _ in range(3))


def report(what, own, peer):
    print(f"| {what} | {1e3 * own:.1f} | {1e3 * peer:.1f} | {peer / own:.1f} |", flush=True)


def main(sizes):
    print("| Rows | Model | gamlab, ms | R, ms | R / gamlab |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in sizes:
            data, repeats = simulate(rows), min(max(10_000 // rows, 1), 20)
            data.to_csv(Path(folder, "data.csv"), index=False)
            for model in MODELS:
                times = own_seconds(*model, repeats, data), r_seconds(*model, repeats, folder)
                report(f"{rows:,} | `{model[0]}`, {model[1]}", *times)
        simulate(300).to_csv(Path(folder, "data.csv"), index=False)
        for formula, _ in MODELS[2:4]:
            own = [sys.executable, "-c", f"{PYTHON_START}; print(gamlab.gam({formula!r}, d).summary())"]
            peer = [RSCRIPT, "-e", f"{R_START}; summary(gam({formula}, data = d))"]
            report(f"300 | A fresh process: `{formula}`", *(process_seconds(c, folder) for c in (own, peer)))


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [100, 1000, 3000, 30_000])
