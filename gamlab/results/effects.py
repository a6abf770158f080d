"""Effects as tidy frames, and their plots."""

from gamlab.results.base import Estimates


class Effects(Estimates):
    """Effects as tidy frames, and their plots."""
