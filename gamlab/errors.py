"""The errors and warnings that gamlab raises."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


class GamlabError(ValueError):
    """A model cannot be built, fitted or used as asked."""


class FormulaError(GamlabError):
    """A formula cannot be read, or asks for something that does not exist."""


class DataError(GamlabError):
    """The data do not suit the model."""


class GamlabWarning(UserWarning):
    """The result stands, but may not be what was meant."""


class ConvergenceWarning(GamlabWarning):
    """An iteration stopped before it reached its optimum."""


class ExtrapolationWarning(GamlabWarning):
    """A curve was evaluated outside the range of its training data."""


class SeparationWarning(GamlabWarning):
    """A term predicts some responses perfectly, so its estimate is not finite."""


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside gamlab, and how many calls above the caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[GamlabWarning] = GamlabWarning) -> None:
    """Issue a warning that points at the user's line, however deep the call is."""
    warnings.warn(message, category, stacklevel=user_frame()[1] + 1)
