"""Semiparametric regression with R's formulas and mgcv's numbers."""
