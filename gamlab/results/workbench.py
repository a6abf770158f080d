"""Scaling, slopes and the bootstrap."""

from gamlab.results.base import Estimates


class Workbench(Estimates):
    """Scaling, slopes and the bootstrap."""
