"""Sizes past which a model is refused before anything is allocated."""

MAX_COEFFICIENTS = 5000
"""Coefficients outside the largest random effect; their cross-product is held dense."""

MAX_RANDOM_LEVELS = 20000
"""Levels of the one random effect that is eliminated rather than held dense."""
