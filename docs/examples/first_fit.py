"""Fit a partially linear model to simulated house prices, and print its summary."""

import gamlab

model = gamlab.gam("y ~ area + C(zone) + s(age) + x:group", gamlab.datasets.housing())
print(model.summary())
