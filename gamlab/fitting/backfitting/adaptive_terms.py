"""Errors and tests of local terms that chose their own smoothness.

Such a term trades bias for variance, and takes the span that fits the noise best, so figures that take the
span as given are too sure. These come from its stand-in's posterior, averaged over smoothness. The term's
error is its distance from that posterior, whatever the smoother.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.fitting.backfitting.surrogate import Surrogate
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.fitting.uncertainty.score_test import score_test
from gamlab.linalg import eigen
from gamlab.terms.base import QuadraticForm


class AdaptiveTests(NamedTuple):
    """The tests that a term is a line, and that it is zero."""

    bends: QuadraticForm
    whole: QuadraticForm


def allow_for_choice(
    surrogate: Surrogate, own: Array, response: Callable[[], Array], scale: float
) -> tuple[Array, dict[int, AdaptiveTests]]:
    """A root to add to the covariance, and the tests by position among the local terms.

    `own` holds the penalized terms' smoothing parameters, and `response` gives the working response.
    """
    design, labels = surrogate.design, SmoothingParameters.of(surrogate.design).labels
    adaptive = {
        labels.index(stand_in.label): index
        for index, (term, stand_in) in enumerate(zip(surrogate.terms, surrogate.stand_ins, strict=True))
        if term.is_adaptive and stand_in.penalties
    }
    roots, tests = [np.empty((design.size, 0))], dict[int, AdaptiveTests]()
    if not adaptive:
        return roots[0], tests
    posterior = surrogate.posterior(own, np.isin(np.arange(len(labels)), list(adaptive)), response(), scale)
    coordinates = posterior.coordinates
    outer, source = coordinates.reparameterization.outer, coordinates.source
    for parameter, (_, index) in enumerate(sorted(adaptive.items())):
        profile, columns = posterior.profile(parameter), surrogate.columns[index]
        assert profile
        roots.append(outer(profile.added_root(about_mean=True)))
        roots.append(_distance(surrogate, index, outer(posterior.mean + profile.mean_change)))
        whole = (columns.start <= source) & (source < columns.stop)
        bends = whole & coordinates.penalties.is_penalized
        tests[index] = AdaptiveTests(score_test(posterior, bends)[0], score_test(posterior, whole)[0])
    return design.reported(np.hstack(roots)), tests


def _distance(surrogate: Surrogate, index: int, coefficients: Array) -> Array:
    """A root of the square of a local term's distance from its stand-in with these coefficients.

    The stand-in cannot follow steps and jitter, so their sum of squares is shared among its columns.
    """
    columns, projection = surrogate.columns[index], surrogate.projections[index]
    values, axes = eigen(gram := surrogate.information.block(columns))
    kept = values > 1e-13 * values[-1]
    rough = max(surrogate.squares[index] - projection @ gram @ projection, 0)
    root = np.zeros((surrogate.design.size, 1 + kept.sum()))
    root[columns, 0] = coefficients[columns] - projection
    root[columns, 1:] = axes[:, kept] * np.sqrt(rough / kept.sum() / values[kept])
    return root
