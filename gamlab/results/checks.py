"""The summary, tests and diagnostics."""

from gamlab.results.base import Estimates


class Checks(Estimates):
    """The summary, tests and diagnostics."""
