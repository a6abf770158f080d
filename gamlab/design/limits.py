"""Sizes past which a model is refused before anything is allocated."""

from collections.abc import Iterable

from gamlab.data.frame import Variable
from gamlab.errors import DataError

MAX_COEFFICIENTS = 5000
"""Coefficients outside the tail; their cross-product is held dense."""

MAX_TAIL_COEFFICIENTS = 100_000
"""Coefficients of the one factor whose random effects are eliminated level by level."""

MAX_LEVEL_WIDTH = 30
"""Those coefficients for each level."""

MAX_BORDER = 100_000_000
"""Those coefficients, times the number of all others."""

MAX_MAGNITUDE = 1e30
"""The largest size of a variable, and the reciprocal of the least. Fitting forms up to its eighth power."""


def refuse_extreme_units(variables: Iterable[Variable]) -> None:
    """Refuse numbers whose powers would overflow, or vanish."""
    for variable in variables:
        size = max(abs(variable.minimum or 0), abs(variable.maximum or 0))
        if size > MAX_MAGNITUDE or 0 < size < 1 / MAX_MAGNITUDE:
            raise DataError(
                f"The largest value of {variable.name!r} has size {size:.3g}, and it must be from "
                f"{1 / MAX_MAGNITUDE:.0e} to {MAX_MAGNITUDE:.0e}. Change its units, or if that value is a "
                "code for missing, replace it with NaN."
            )
