"""Sizes past which a model is refused before anything is allocated, or a prediction gives a warning."""

MAX_COEFFICIENTS = 5000
"""Coefficients whose cross-product is held dense."""

MAX_LEVEL_COEFFICIENTS = 500_000
"""Coefficients of the factors that are held level by level."""

MAX_LEVEL_WIDTH = 60
"""Those coefficients for each level of one factor."""

MAX_CROSSED = 10_000
"""Those of them that are crossed with the largest factor, and so have a dense Schur complement."""

MAX_FILL = MAX_CROSSED**2
"""Entries in the sparse factorization that a Markov random field needs."""

MAX_BORDER = 100_000_000
"""All coefficients, times the number of dense ones."""

MAX_MODEL_SIZE = MAX_LEVEL_COEFFICIENTS + 2 * MAX_COEFFICIENTS
"""All coefficients. Local smoothers add columns to a design that may already be at its limit."""

MAX_QUANTILES = 20
"""Quantiles in one model. Each is a predictor, and a row's weights grow with their square."""

MAX_SHAPED = 400
"""Coefficients of the terms with a shape, which each step of a fit puts through a quadratic program."""

MAX_ORDER = 20
"""The order ``m`` of a spline or of its penalty."""

MAX_GRID_SIDE, MAX_GRID_ENTRIES = 2000, 50_000_000
"""A soap film's ``nmax``, and the numbers that it holds to solve its equations, or as their solutions."""

MAX_MAGNITUDE = 1e30
"""The largest size of a variable, and the reciprocal of the least. Fitting forms up to its eighth power."""

CURVE_MARGIN, POLYNOMIAL_MARGIN = 0.05, 0.01
"""The share of its range by which a covariate may pass it in silence. Polynomials swing away much sooner."""

#: The most numbers in one dense piece of the model matrix.
TERM_ENTRIES = 1_000_000

#: The most rows that frequency weights may stand for. Each is held in memory.
MAX_REPEATED_ROWS = 20_000_000
#: The responses of one model. Each row has a weight for each pair of them.
MAX_RESPONSES = 10


def rows_at_once(width: int) -> int:
    """How many rows of this width make up one dense piece."""
    return max(TERM_ENTRIES // width, 1)
