"""Counts over time in two habitats, with random sites, and where the habitats differ.

Run ``python groups.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

rng = np.random.default_rng(1)
rows = 1200
day, site, is_wood = rng.integers(730, size=rows), rng.integers(60, size=rows), rng.random(rows) < 0.5
season = np.sin(2 * np.pi * (day - 90) / 365)
rate = np.exp(1.2 + season * np.where(is_wood, 0.3, 0.8) + rng.normal(0, 0.4, 60)[site])
counts = pd.DataFrame(
    {
        "birds": rng.poisson(rate),
        "date": pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D"),
        "habitat": np.where(is_wood, "wood", "field"),
        "site": pd.Categorical(site),
    }
)
model = gamlab.gam('birds ~ habitat + s(date, by=habitat, k=15) + s(site, bs="re")', counts, family="poisson")

figure, axes = plt.subplots(1, 3, figsize=(10.2, 2.9), layout="constrained")
model.plot("s(date)", scale="response", ax=axes[0])
model.plot_differences(simultaneous=True, ax=axes[1])
model.plot("s(site)", ax=axes[2])
figure.savefig(folder / "groups.png", dpi=90)
model.plot_diagnostics().savefig(folder / "groups_diagnostics.png", dpi=90)
