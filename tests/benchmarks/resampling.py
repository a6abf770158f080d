"""Time the bootstrap against a plain loop over `numpy.linalg.lstsq`, and a GAM's draw against a fresh fit.

Usage: python -m tests.benchmarks.resampling
Times are CPU times, the best of several, so threads earn nothing. Exits 1 if a ratio is over its limit.
"""

import sys
import time
from functools import partial

import numpy as np

import gamlab

MODELS = [
    ("y ~ area + zone + s(age)", "gaussian"),
    ("y ~ s(area) + s(x) + s(age)", "gaussian"),
    ("y ~ s(area, bs='cr') + s(x, bs='cr') + s(age, bs='cr')", "gaussian"),
    ("count ~ s(area) + s(x) + s(age)", "poisson"),
    ("dear ~ zone + s(area) + s(age)", "binomial"),
    ("y ~ zone + s(area, df=4) + lo(age)", "gaussian"),
    ("y ~ area + smooth(age, method='loess')", "gaussian"),
    ("count ~ s(area, df=4) + s(age, df=4)", "poisson"),
]


def seconds(run, repeats=5):
    def once():
        start = time.process_time()
        run()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def plain_loop(columns, y, reps):
    rng = np.random.default_rng(0)
    for _ in range(reps):
        rows = rng.integers(len(y), size=len(y))
        np.linalg.lstsq(columns[rows], y[rows], rcond=None)


def comparisons():
    """Yield a description, the bootstrap's time, the time that it is held against, and the greatest ratio."""
    data = gamlab.datasets.housing(300)
    model = gamlab.gam("y ~ area + rooms + age", data)
    columns = model.predict(type="lpmatrix").to_numpy()
    ours, loop = partial(model.bootstrap, 1000, 0), partial(plain_loop, columns, data["y"].to_numpy(), 1000)
    yield "1,000 linear draws of 300 rows, against a loop", seconds(ours), seconds(loop), 1
    for rows, reps in ((300, 100), (2_000, 50), (20_000, 20), (300_000, 10)):
        data, rng = gamlab.datasets.housing(rows), np.random.default_rng(0)
        data = data.assign(count=rng.poisson(np.exp(data.y / 300)), dear=data.y > rng.logistic(350, 80, rows))
        for formula, family in MODELS:
            fit = partial(gamlab.gam, formula, data, family)
            draw = seconds(partial(fit().bootstrap, reps, 0), 2) / reps
            yield f"{formula}, {family}, {rows:,} rows", draw, seconds(fit), 0.5


def main():
    is_met = True
    for description, ours, other, limit in comparisons():
        is_met &= ours <= limit * other
        print(
            f"{1e3 * ours:7.2f} ms / {1e3 * other:7.2f} ms = {ours / other:.2f} (<= {limit})  {description}"
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
