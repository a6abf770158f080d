"""How time and memory grow at ten times the rows or levels, and how long the first large fit compiles.

Usage: python -m tests.benchmarks.scale
Linux only. Each measurement runs in a fresh process. Exits 1 if one misses its goal.
"""

import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import gamlab

FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
GROUPED = ["y ~ s(x0) + (1 | block/g)", "y ~ s(x0) + (1 + x1 | g)", "y ~ s(x0) + s(x1, g, bs='fs', k=5)"]


def frame(rows):
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.uniform(size=rows) for j in range(4)}
    columns["y"] = rng.poisson(np.exp(np.sin(6 * columns["x0"]) + columns["x1"] ** 2)).astype(float)
    return pd.DataFrame(columns, copy=False)


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measured(task):
    """The result, the seconds taken and the peak memory added."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the recorded peak
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    result = task()
    return result, time.perf_counter() - start, resident_megabytes("VmHWM") - before


def fit_and_predict(rows):
    gamlab.gam(FORMULA, frame(20_000), "poisson")
    data = frame(rows)
    model, *fit = measured(lambda: gamlab.gam(FORMULA, data, "poisson"))
    return *fit, *measured(lambda: model.predict(data, se_fit=True))[1:]


def fit_and_summarize(formula, levels):
    """Twenty rows for each level, and ten levels in each block."""

    def grouped(levels):
        data, rng = frame(20 * levels), np.random.default_rng(1)
        g = rng.integers(levels, size=len(data))
        y = data.y + rng.normal(size=levels)[g] + rng.normal(size=levels)[g // 10]
        return data.assign(y=y, g=pd.Categorical(g), block=pd.Categorical(g // 10))

    str(gamlab.gam(formula, grouped(1000)).summary())
    data = grouped(levels)
    return measured(lambda: str(gamlab.gam(formula, data).summary()))[1:]


def compiling():
    data = frame(20_000)
    first, second = (
        measured(lambda: gamlab.gam("y ~ te(x0, x1) + s(x2) + x3", data, "poisson"))[1] for _ in "12"
    )
    return first - second


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print(
        "| Rows | Fit, s | Added memory, MB | Predict with se, s | Added memory, MB |\n|--:|--:|--:|--:|--:|"
    )
    results = [in_fresh_process(fit_and_predict, rows) for rows in (10**6, 10**7)]
    for rows, result in zip((10**6, 10**7), results, strict=True):
        print("| {:,} | {:.2f} | {:.0f} | {:.2f} | {:.0f} |".format(rows, *result))
    print("\n| Model | 10,000 levels, s | MB | 100,000 levels, s | MB |\n|---|--:|--:|--:|--:|")
    for formula in GROUPED:
        cells = (in_fresh_process(fit_and_summarize, formula, levels) for levels in (10**4, 10**5))
        shown = formula.replace("|", "\\|")
        print(f"| `{shown}` |", *("{:.2f} | {:.0f} |".format(*one) for one in cells))
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        cold, cached = in_fresh_process(compiling), in_fresh_process(compiling)
    growth = results[1][0] / results[0][0]
    print(
        f"Time grows {growth:.1f}x. Compiling takes {cold:.1f} s once, and loading the result {cached:.1f} s."
    )
    return growth > 12 or results[1][1] > 1000 or cold > 15


if __name__ == "__main__":
    raise SystemExit(main())
