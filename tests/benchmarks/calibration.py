"""The size of the smooth test, the coverage of intervals and the error of the curve, beside mgcv.

Usage: python -m tests.benchmarks.calibration [--replicates N]
Each data set has a sine in x and no effect of z, and both packages fit y ~ s(x) + s(z) to it by REML.
Prints a Markdown table.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from tests.mgcv.live import Case, fit_in_mgcv
from tests.mgcv.simulation import response

#: For each family, the intercept and slope that turn the simulated signal into its linear predictor.
PREDICTORS = {"gaussian": (5, 1), "binomial": (0, 1.5), "poisson": (1, 0.7), "Gamma(link=log)": (1, 0.7)}


def replicate(family, rows, seed):
    rng = np.random.default_rng([seed, rows, list(PREDICTORS).index(family)])
    x, z = rng.uniform(size=(2, rows))
    signal, (intercept, slope) = np.sin(2 * np.pi * x), PREDICTORS[family]
    data = pd.DataFrame({"x": x, "z": z, "y": response(rng, family, signal)})
    return Case("y ~ s(x) + s(z)", family, data), intercept + slope * signal


def scores(link, se, p_values, truth):
    errors = np.asarray(link) - truth
    return p_values[1] < 0.05, np.mean(np.abs(errors) < 1.96 * np.asarray(se)), np.sqrt(np.mean(errors**2))


def study(family, rows, replicates):
    """The mean rejection rate and coverage, and the median error, for gamlab and then mgcv."""
    cases, truths = zip(*(replicate(family, rows, seed) for seed in range(replicates)), strict=True)
    results = []
    for case, truth, want in zip(cases, truths, fit_in_mgcv(cases, tight=False), strict=True):
        model = case.fit()
        predicted, p_values = model.predict(type="link", se_fit=True), list(model.summary().smooth["p_value"])
        own = scores(predicted["fit"], predicted["se"], p_values, truth)
        results.append([own, scores(want["link"], want["se"], want["p_value"], truth)])
    results = np.array(results)
    return *results[:, :, :2].mean(axis=0).T, np.median(results[:, :, 2], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    replicates = parser.parse_args().replicates
    warnings.simplefilter("ignore")
    print("| Family | Rows | Size | mgcv | Coverage | mgcv | Error | mgcv |\n|---|" + "--:|" * 7)
    for family in PREDICTORS:
        for rows in (100, 1000):
            size, coverage, error = study(family, rows, replicates)
            cells = [*(f"{share:.1%}" for share in (*size, *coverage)), *(f"{value:.4f}" for value in error)]
            print(f"| {family.split('(')[0]} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
