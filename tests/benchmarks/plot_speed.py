"""CPU seconds to draw and render each kind of plot for a million-row fit.

Run ``python tests/benchmarks/plot_speed.py``. It fails if a plot takes two seconds.
"""

import io
import sys
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gamlab

ROWS, SUBJECTS = 1_000_000, 20_000


def fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.random(ROWS) for name in "xzw"})
    group, subject = rng.integers(3, size=ROWS), rng.integers(SUBJECTS, size=ROWS)
    eta = np.sin(6 * data["x"] + group) + data["z"] * data["w"] + rng.normal(0, 0.3, SUBJECTS)[subject]
    data = data.assign(g=pd.Categorical(group), subject=pd.Categorical(subject), y=rng.poisson(np.exp(eta)))
    return gamlab.gam('y ~ g + s(x, by=g) + te(z, w) + s(subject, bs="re")', data, family="poisson")


def main():
    plt.switch_backend("agg")
    model = fit()
    plots = {
        "plot()": model.plot,
        "plot(residuals=True)": lambda: model.plot(residuals=True),
        'plot(scale="response")': lambda: model.plot(scale="response"),
        "plot(simultaneous=True)": lambda: model.plot(simultaneous=True),
        'plot(surface="3d")': lambda: model.plot(surface="3d"),
        "plot_derivatives()": model.plot_derivatives,
        "plot_differences()": model.plot_differences,
        "plot_diagnostics()": model.plot_diagnostics,
    }
    slowest = 0.0
    for name, plot in plots.items():
        start = time.process_time()
        plot().savefig(io.BytesIO())
        slowest = max(slowest, seconds := time.process_time() - start)
        print(f"{name:26}{seconds:5.2f} s")
    return int(slowest >= 2)


if __name__ == "__main__":
    sys.exit(main())
