"""Tests that a fully penalized term has no variance.

Wood (2013), "A simple test for random effects in regression models", Biometrika 100. The *other* random
effects count as random, and all else as fixed. The statistic measures the estimates by their covariance in a
*reduced* model, which holds the others at zero and observes the data's pull on each of them with noise. Every
matrix is reached through a root of the covariance, which stays accurate under huge penalties.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import qr

from gamlab.arrays import Array
from gamlab.design.design import Effect
from gamlab.design.terms import SmoothTerm
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.mixtures import mixture_tail
from gamlab.inference.wald import UNTESTABLE, TermTest, standardized, term_test
from gamlab.linalg import BlockDiagonal, Covariance, triangle

#: Below this share of the largest, a weight of the null distribution is rounding error.
_NEGLIGIBLE = 1e-11
_NEWTON_STEPS = 3


class VarianceTests:
    """The tests of one model, which share some products."""

    def __init__(self, model: FittedModel) -> None:
        self._model, self._fit, self._head = model, model.fit, model.design.head
        self._information = model.fit.information

    def of(self, effect: Effect) -> TermTest:
        precisions = self._penalties * self._is_random
        precisions[effect.columns] = 0
        test = self._in_tail if effect.columns.start >= self._head else self._in_head
        statistic, weights = test(effect, precisions, self._with_tail_reduced(precisions))
        if weights.max() <= _NEGLIGIBLE * min(self._unrivalled_weights[effect.columns].max(), 1):
            return UNTESTABLE  # unpenalized terms span it
        weights = weights[weights > _NEGLIGIBLE * weights.max()]
        statistic, df_resid = statistic / self._fit.scale, self._model.test_df
        p_value = mixture_tail(statistic, weights, None if df_resid is None else max(round(df_resid), 1))
        return term_test(statistic, len(weights), p_value, df_resid)

    @cached_property
    def _inverse(self) -> Covariance:
        """The covariance at unit scale, in working coefficients."""
        scaled = self._fit.covariance.scaled(1 / self._fit.scale)
        return Covariance(self._model.design.working(scaled.root), scaled.tail)

    @cached_property
    def _unrivalled_weights(self) -> Array:
        """Roughly the null weight that each coefficient would have if no other column overlapped it."""
        return self._information.diagonal() * self._inverse.diagonal()

    @cached_property
    def _is_random(self) -> Array:
        is_random = np.zeros(self._model.design.size, dtype=bool)
        for effect in self._model.design.smooth:
            is_random[effect.columns] = isinstance(effect.term, SmoothTerm) and effect.term.is_random
        return is_random

    @cached_property
    def _penalties(self) -> Array:
        """The diagonal of the penalty, which for random effects and the tail is all of it."""
        design, smoothing = self._model.design, self._fit.smoothing
        penalties = np.zeros(design.size)
        for effect, owners in zip(design.smooth, smoothing.owners, strict=True):
            assert isinstance(effect.term, SmoothTerm)
            for penalty, owner in zip(effect.term.penalties, owners, strict=True):
                diagonal = penalty.matrix if penalty.matrix.ndim == 1 else penalty.matrix.diagonal()
                penalties[effect.columns] += smoothing.values[owner] * diagonal
        return penalties

    def _in_head(self, effect: Effect, precisions: Array, reduced: Covariance) -> tuple[float, Array]:
        return self._solve(np.eye(effect.size, len(precisions), effect.columns.start), precisions, reduced)

    def _in_tail(self, effect: Effect, precisions: Array, reduced: Covariance) -> tuple[float, Array]:
        """The test of a term with many levels, at a cost linear in their number.

        The head meets the levels only in a small subspace, where the test is solved densely. Outside it the
        levels are independent, and each has the weights that it would have if the head were known.
        """
        scoring, shares = self._level_scores(effect, precisions, reduced)
        own = slice(effect.columns.start - self._head, effect.columns.stop - self._head)
        in_metric, in_spread = (scoring @ one[own] for one in self._met(effect, precisions, reduced))
        # With the middle columns, the weights keep their sums of squares and cubes.
        met = np.hstack([in_metric, (shares - shares.mean())[:, None] * in_metric, in_spread])
        basis = qr(met, mode="economic", check_finite=False)[0]
        tested = np.zeros((basis.shape[1], len(precisions)))
        tested[:, effect.columns] = (scoring.T @ basis).T
        statistic, weights = self._solve(tested, precisions, reduced)
        scores = scoring @ self._fit.coefficients[effect.columns]
        outside = scores - basis @ (basis.T @ scores)
        taken = np.linalg.eigvalsh(basis.T * shares @ basis)
        return statistic + outside @ outside, np.concatenate([weights, _without(np.sort(shares), taken)])

    def _solve(self, tested: Array, precisions: Array, reduced: Covariance) -> tuple[float, Array]:
        """The statistic and null weights of ``tested @ coefficients``."""
        held, pulls = self._other_rows(precisions)
        noise = np.eye(2 * len(pulls) + len(tested), len(pulls), -len(held))
        joint = np.hstack([reduced.loadings(np.vstack([held, pulls, tested])), noise])
        # The end of a triangular root is that of the last variables, given the earlier ones.
        metric = triangle(joint.T)[-len(tested) :, -len(tested) :].T
        standard = standardized(metric, tested)
        scores, moves = (
            standard @ self._model.design.working(self._fit.coefficients),
            self._inverse @ standard.T,
        )
        spread = moves.T @ (self._information @ moves + precisions[:, None] * moves)
        return float(scores @ scores), np.linalg.eigvalsh(spread)

    def _other_rows(self, precisions: Array) -> tuple[Array, Array]:
        """For the other random effects of the head: rows that pick them out, and the data's pulls on them."""
        others = np.flatnonzero(precisions[: self._head])
        held = (others[:, None] == np.arange(len(precisions))).astype(float)
        pulls = np.hstack([self._information.corner[others], self._information.border.T[others]])
        return held, pulls / np.sqrt(precisions[others])[:, None]

    def _with_tail_reduced(self, precisions: Array) -> Covariance:
        """The covariance of the model that is reduced in the tail's other random effects.

        Each level is a small least squares problem in its remaining coefficient, if it has one, and in the
        standard normal variables behind the root's columns.
        """
        inverse, head, tail = self._inverse, self._head, self._inverse.tail
        if not precisions[head:].any():
            return inverse
        strengths = np.sqrt(precisions[head + tail.positions[0]])
        is_other, root, solver = strengths > 0, inverse.root[:head], np.linalg.inv(tail.blocks)
        pulls = (self._information.border @ root)[tail.positions]
        own = np.concatenate(
            [solver, self._information.tail.blocks[:, is_other] / strengths[is_other, None]], 1
        )
        shared = np.concatenate([tail.blocks.mT @ pulls, pulls[:, is_other] / strengths[is_other, None]], 1)
        deviations = ~is_other / np.linalg.norm(own, axis=1)
        own *= deviations[:, None]
        along = own.mT @ shared
        left = (shared - own @ along).reshape(-1, root.shape[1])
        full = np.vstack([root, tail.in_order(-deviations[:, :, None] * along)])
        narrowed = standardized(np.hstack([triangle(left).T, np.eye(root.shape[1])]), full.T).T
        return Covariance(narrowed, tail.holding(deviations[:, :, None] * np.eye(tail.width)))

    def _level_scores(
        self, effect: Effect, precisions: Array, reduced: Covariance
    ) -> tuple[BlockDiagonal, Array]:
        """The map from the term's coefficients to scores, and their weights, if the head were known."""
        places, within = self._model.design.places_in_level(effect), self._inverse.within.blocks
        information = self._information.tail.blocks + np.diag(
            precisions[self._head + reduced.tail.positions[0]]
        )
        solver = np.linalg.inv(reduced.tail.among(places))
        moves = solver @ within[:, places]
        shares, axes = np.linalg.eigh(moves @ information @ moves.mT)
        return BlockDiagonal(axes.mT @ solver, np.arange(effect.size).reshape(shares.shape)), shares.ravel()

    def _met(self, effect: Effect, precisions: Array, reduced: Covariance) -> tuple[Array, Array]:
        """The directions of the tail in which the head changes the statistic, and its null distribution."""
        head, inverse, information = self._head, self._inverse, self._information
        tail, places = information.tail, self._model.design.places_in_level(effect)
        # Where unpenalized columns of the head can stand in for the term, its weights are zero.
        own = np.zeros_like(tail.blocks)
        own[:, places[:, None], places] = np.linalg.pinv(tail.among(places), hermitian=True)
        confounded = reduced.within @ (
            self._penalties[head:, None] * (tail.holding(own) @ information.border)
        )
        if reduced is inverse:
            return inverse.root[head:], confounded
        pulls = reduced.within @ self._other_rows(precisions)[1].T[head:]
        moves = inverse.within @ (information @ inverse.root + precisions[:, None] * inverse.root)[head:]
        return np.hstack([reduced.root[head:], pulls]), np.hstack([confounded, inverse.root[head:], moves])


def _without(values: Array, taken: Array) -> Array:
    """Sorted values less the one nearest to each of the sorted `taken`, bent to make up the difference.

    The sums of their first three powers become those of `values` less those of `taken`.
    """
    order, nearest = np.arange(len(taken)), np.searchsorted((values[1:] + values[:-1]) / 2, taken)
    removed = order + np.maximum.accumulate(nearest - order).clip(0, len(values) - len(taken))
    unit = max(values[-1], np.finfo(float).tiny)
    rest, exponents = np.delete(values, removed) / unit, np.arange(1, 4)[:, None]
    sums = ((values / unit) ** exponents).sum(axis=1) - ((taken / unit) ** exponents).sum(axis=1)
    for _ in range(_NEWTON_STEPS):
        powers, slopes = rest**exponents, exponents * rest ** (exponents - 1)
        rest = rest + np.linalg.lstsq(slopes @ powers.T, sums - powers.sum(axis=1), rcond=1e-9)[0] @ powers
    return unit * rest
