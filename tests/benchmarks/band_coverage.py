"""How often 95% bands contain the whole true curve, in seeded simulations.

Run ``python tests/benchmarks/band_coverage.py [replicates]``. Each replicate fits three smooths. The run
fails unless simultaneous bands cover 93-97% of the clear curves in the designs whose basis is large enough.
The faint curves bend too little for the data to show, so their estimates are often shrunk to lines.
"""

import sys

import numpy as np
import pandas as pd

import gamlab

SHAPES = {
    "clear": {
        "wave": lambda x: np.sin(2 * np.pi * x),
        "rise": lambda x: 0.5 * np.exp(2 * x),
        "peak": lambda x: 0.1 * x**11 * (10 * (1 - x)) ** 6 + 5 * (10 * x) ** 3 * (1 - x) ** 10,
    },
    "faint": {
        "line": lambda x: x,
        "bow": lambda x: x + 0.8 * (x - 0.5) ** 2,
        "log": lambda x: np.log(x + 0.2),
    },
}
#: By family, the size of the curves and a draw of the response.
FAMILIES = {
    "gaussian": (1.0, lambda rng, eta: rng.normal(eta)),
    "poisson": (0.5, lambda rng, eta: rng.poisson(np.exp(1 + eta))),
    "binomial": (1.0, lambda rng, eta: rng.random(len(eta)) < 1 / (1 + np.exp(-eta))),
}
BANDS = {
    "pointwise": {},
    "simultaneous": {"simultaneous": True},
    "unconditional": {"simultaneous": True, "unconditional": True},
}
#: The shapes, family, rows and k. Ten functions cannot follow the peak, which no band allows for.
DESIGNS = [
    ("clear", "gaussian", 400, 20),
    ("clear", "poisson", 400, 20),
    ("clear", "binomial", 1000, 20),
    ("clear", "gaussian", 400, 10),
    ("faint", "gaussian", 400, 10),
    ("faint", "binomial", 1000, 10),
]


def replicate(shapes, family, rows, k, seed):
    """For each band and curve, whether the band holds the centred truth at all 100 points."""
    curves, design = SHAPES[shapes], {"shapes": shapes, "family": family, "rows": rows, "k": k}
    rng = np.random.default_rng(seed)
    size, draw = FAMILIES[family]
    data = pd.DataFrame({name: rng.random(rows) for name in curves})

    def truth(name, x):
        return size * (curves[name](x) - curves[name](data[name]).mean())

    data["y"] = draw(rng, sum(truth(name, data[name]) for name in curves))
    model = gamlab.gam("y ~ " + " + ".join(f"s({name}, k={k})" for name in curves), data, family=family)
    for band, options in BANDS.items():
        for name in curves:
            table = model.smooth_estimates(f"s({name})", seed=seed, **options)
            covered = truth(name, table[name]).between(table["lower"], table["upper"]).all()
            yield {**design, "band": band, "curve": name, "covered": covered}


def main(replicates):
    results = pd.DataFrame(
        row for design in DESIGNS for seed in range(replicates) for row in replicate(*design, seed)
    )
    simultaneous = results[results["band"] == "simultaneous"]
    for table, columns in ((results, "band"), (simultaneous, "curve")):
        shares = table.pivot_table("covered", ["shapes", "family", "rows", "k"], columns, sort=False)
        print((100 * shares).round(1).to_string(na_rep=""))
    coverage = simultaneous.loc[simultaneous["k"] == 20, "covered"].mean()
    print(f"Simultaneous 95% bands with k=20 cover {coverage:.1%} of the curves.")
    return 0 if 0.93 <= coverage <= 0.97 else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 500))
