"""Backfitting inside local scoring (Hastie and Tibshirani, 1990)."""

from gamlab.fitting.backfitting.backfit import backfit
from gamlab.fitting.backfitting.refusals import check_model

__all__ = ["backfit", "check_model"]
