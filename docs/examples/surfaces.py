"""Fuel economy over two covariates, and slices over a third.

Run ``python surfaces.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

cars = gamlab.datasets.auto()
model = gamlab.gam("mpg ~ te(weight, horsepower) + year", cars, family="Gamma(link=log)")

figure = plt.figure(figsize=(10.8, 3), layout="constrained")
term = "te(weight,horsepower)"
model.plot(term, ax=figure.add_subplot(131))
model.plot(term, surface="std_error", ax=figure.add_subplot(132))
model.plot(term, surface="3d", scale="response", ax=figure.add_subplot(133, projection="3d"))
figure.savefig(folder / "surfaces.png", dpi=85)

model = gamlab.gam("mpg ~ te(weight, horsepower, year, k=3)", cars, family="Gamma(link=log)")
model.plot(scale="response", rug=False).savefig(folder / "slices.png", dpi=90)
