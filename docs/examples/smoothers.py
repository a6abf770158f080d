"""Draw every smoother on the same data: python docs/examples/smoothers.py [output folder]."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gamlab.smoothers import SMOOTHERS, smooth

rng = np.random.default_rng(1)
x = rng.random(250)
y = np.sin(12 * (x + 0.2)) / (x + 0.2) + rng.normal(0, 0.7, len(x))

figure, axes = plt.subplots(3, 4, figsize=(11, 7), sharex=True, sharey=True, layout="constrained")
for method, ax in zip([name for name in SMOOTHERS if name not in ("s", "lo")], axes.flat, strict=True):
    smooth(x, y, method).plot(ax)
    ax.label_outer()
folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "smoothers.png", dpi=90)
