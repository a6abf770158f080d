"""Saving, and the bridge to R."""

from gamlab.results.base import Estimates


class Exchange(Estimates):
    """Saving, and the bridge to R."""
