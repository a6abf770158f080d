"""A curve with its partial residuals, where it rises, and the same term by backfitting.

Run ``python curves.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

houses = gamlab.datasets.housing()
model = gamlab.gam("y ~ area + zone + s(age) + x:group", houses)
backfitted = gamlab.gam("y ~ area + zone + lo(age, span=0.3) + x:group", houses)

figure, axes = plt.subplots(1, 3, figsize=(10.2, 2.9), layout="constrained")
model.plot("s(age)", residuals=True, simultaneous=True, ax=axes[0])
model.plot_derivatives(simultaneous=True, ax=axes[1])
backfitted.plot("lo(age)", ax=axes[2])
figure.savefig(folder / "curves.png", dpi=90)
