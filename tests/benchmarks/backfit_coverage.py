"""How often the 95% intervals of a backfitted partially linear model hold the truth.

Usage: python tests/benchmarks/backfit_coverage.py [--replicates N] [--family NAME] [TERM_PART ...]

The predictor is ``0.5 * x + sin(2 pi t) + t`` on 300 rows, where x has a correlation of 0.7 with t and a
curved mean in it. Exits 1 if a term's coverage of the slope is significantly outside 93-97%.
"""

import argparse
import sys
import warnings

import numpy as np

import gamlab

ROWS, SLOPE = 300, 0.5
METHODS = [
    *("spline", "loess", "running_line", "kernel", "knn", "regressogram"),
    *("polynomial", "cubic_spline", "lowess", "median", "supersmoother"),
]
TERMS = ["s(t, df=6)", "lo(t, span=0.3)", *(f"smooth(t, method='{method}')" for method in METHODS)]
RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(-eta))),
}


def replicate(term, family, seed):
    """Whether the slope is covered, the share of rows whose predictor is, and whether the fit converged."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(size=ROWS)
    x = 2 * t**2 + rng.normal(scale=0.57, size=ROWS) - 1
    eta = SLOPE * x + np.sin(2 * np.pi * t) + t
    model = gamlab.gam(f"y ~ x + {term}", {"y": RESPONSES[family](rng, eta), "x": x, "t": t}, family)
    low, high = model.conf_int().loc["x"]
    predicted = model.predict(type="link", se_fit=True)
    return low < SLOPE < high, np.mean(abs(predicted["fit"] - eta) < 1.96 * predicted["se"]), model.converged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--family", choices=RESPONSES, default="gaussian")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gamlab.GamlabWarning)
    allowed, missed = 0.02 + 2 * np.sqrt(0.95 * 0.05 / options.replicates), False
    print("| Term | Slope | Predictor | Converged |\n|---|---|---|---|")
    for term in TERMS:
        if not options.names or any(name in term for name in options.names):
            shares = np.mean([replicate(term, options.family, seed) for seed in range(options.replicates)], 0)
            missed |= abs(shares[0] - 0.95) > allowed
            print(f"| `{term}` |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
