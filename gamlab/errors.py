"""The errors and warnings that gamlab raises."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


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


def warn(message: str, category: type[GamlabWarning] = GamlabWarning) -> None:
    """Issue a warning that points at the user's line, however deep the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
