"""Every term of a model of house prices, and its residuals.

Run ``python housing.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

model = gamlab.gam("y ~ area + C(zone) + s(age) + x:group", gamlab.datasets.housing())
model.plot().savefig(folder / "housing.png", dpi=120)
model.plot_diagnostics().savefig(folder / "housing_diagnostics.png", dpi=90)
