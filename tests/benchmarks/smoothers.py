"""Print the CPU time of each smoother and of the kernel density beside R's nearest function.

Both sides start from unsorted x. Rscript is taken from $RSCRIPT or the PATH.
"""

import os
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from gamlab.smoothers import density, smooth
from gamlab.smoothers.local import DIRECT_SITES


def cases(rows):
    """For each method its options, and the R call to compare. Kernel windows hold about 100 rows."""
    h, line, spline = 50 / rows, "supsmu(x, y, span = .2)", "smooth.spline(x, y, df = 10)"
    box = f"ksmooth(x, y, 'box', {2 * h}, x.points = x)"
    # By default R joins about 100 fits. With few rows gamlab fits at every one, as delta = 0 does.
    exact = [
        ("lowess", {"span": 0.3}, "lowess(x, y, .3, delta = 0)"),
        ("loess", {"span": 0.3, "degree": 1}, "lowess(x, y, .3, iter = 0, delta = 0)"),
    ]
    return [
        ("linear", {}, "lm(y ~ x)"),
        ("polynomial", {"degree": 5}, "lm(y ~ poly(x, 5))"),
        ("kernel", {"bandwidth": h}, f"ksmooth(x, y, 'normal', {h / 0.3706506}, x.points = x)"),
        ("kernel", {"bandwidth": h, "kernel": "uniform"}, box),
        ("regressogram", {"bins": 20}, "ave(y, cut(x, 20))"),
        ("knn", {"k": 101}, box),
        ("median", {"k": 101}, "runmed(y[order(x)], 101)"),
        ("running_line", {"span": 0.2}, line),
        ("lowess", {"span": 0.3}, "lowess(x, y, .3)"),
        ("loess", {"span": 0.3, "degree": 1}, "lowess(x, y, .3, iter = 0)"),
        *(exact if rows <= DIRECT_SITES else []),
        ("spline", {"df": 10}, spline),
        ("spline", {}, "smooth.spline(x, y)"),
        ("cubic_spline", {"knots": 8}, spline),
        ("supersmoother", {}, "supsmu(x, y)"),
        ("density", {}, "density(x)"),
    ]


def r_seconds(calls, x, y, repeats):
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([x, y]).tofile(Path(folder, "data"))
        lines = [f"d <- matrix(readBin('data', 'double', {2 * len(x)}), ncol = 2); x <- d[, 1]; y <- d[, 2]"]
        lines += [f"cat(sum(system.time(for (i in 1:{repeats}) {call})[1:2]), '')" for call in calls]
        Path(folder, "run.R").write_text("\n".join(lines))
        output = subprocess.check_output([os.environ.get("RSCRIPT", "Rscript"), "run.R"], cwd=folder)
    return [float(seconds) / repeats for seconds in output.split()]


def run(method, x, y, options):
    return density(x).pdf(np.linspace(0, 1, 512)) if method == "density" else smooth(x, y, method, **options)


def main():
    print("| Rows | Method | R call | gamlab, ms | R, ms | R / gamlab |\n|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for rows, repeats in ((1000, 50), (1_000_000, 1)):
        x = rng.random(rows)
        y = np.sin(8 * x) + rng.normal(0, 0.3, rows)
        peers = r_seconds([call for *_, call in cases(rows)], x, y, repeats)
        for (method, options, call), peer in zip(cases(rows), peers, strict=True):
            times = timeit.repeat(
                partial(run, method, x, y, options), timer=time.process_time, number=repeats, repeat=2
            )
            own = min(times) / repeats
            print(
                f"| {rows:,} | {method} | `{call}` | {1e3 * own:.1f} | {1e3 * peer:.1f} | {peer / own:.1f} |"
            )


if __name__ == "__main__":
    main()
