"""Tests, collinearity, effects and resampling."""
