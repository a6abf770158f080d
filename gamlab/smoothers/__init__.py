"""Local smoothers and density estimators."""
