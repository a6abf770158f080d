"""Sizes past which a model is refused before anything is allocated."""

from gamlab.data.values import MAX_LEVELS

MAX_COEFFICIENTS = 5000
"""Coefficients outside the largest random effect; their cross-product is held dense."""

MAX_RANDOM_LEVELS = MAX_LEVELS
"""Levels of the one random effect that is eliminated rather than held dense."""
