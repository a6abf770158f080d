"""The probability of each of three ordered classes of fuel economy.

Run ``python categories.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import pandas as pd

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

cars = gamlab.datasets.auto()
cars["economy"] = pd.qcut(cars["mpg"], 3, labels=["low", "fair", "high"])
model = gamlab.gam("economy ~ s(weight) + s(year, k=5)", cars, family="ocat")
model.plot(scale="response").savefig(folder / "categories.png", dpi=100)
