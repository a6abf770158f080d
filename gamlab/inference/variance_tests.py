"""Tests that a fully penalized term has no variance.

Wood (2013), "A simple test for random effects in regression models", Biometrika 100. The other random effects
count as random, and all else as fixed. Every matrix is reached through a root of the covariance, which stays
accurate under huge penalties and has aliased directions already removed.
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
from gamlab.linalg import triangle

#: Below this share of the largest, a weight of the null distribution is rounding error.
_NEGLIGIBLE = 1e-11


class VarianceTests:
    """The tests of one model, which share some products."""

    def __init__(self, model: FittedModel) -> None:
        self._model, self._fit, self._head = model, model.fit, model.design.head

    def of(self, effect: Effect) -> TermTest:
        in_tail = effect.columns.start >= self._head
        statistic, weights = self._in_tail(effect) if in_tail else self._in_head(effect)
        if weights.max() <= _NEGLIGIBLE * min(self._unrivalled_weights[effect.columns].max(), 1):
            return UNTESTABLE  # unpenalized terms span it
        weights = weights[weights > _NEGLIGIBLE * weights.max()]
        statistic, df_resid = statistic / self._fit.scale, self._model.test_df
        p_value = mixture_tail(statistic, weights, None if df_resid is None else max(round(df_resid), 1))
        return term_test(statistic, len(weights), p_value, df_resid)

    @cached_property
    def _root(self) -> Array:
        """The covariance's root at unit scale, in working coefficients."""
        return self._model.design.working(self._fit.covariance.root) / np.sqrt(self._fit.scale)

    @cached_property
    def _information(self) -> Array:
        """The information in the coordinates that the root's columns span."""
        return self._root.T @ (self._fit.information @ self._root)

    @cached_property
    def _unrivalled_weights(self) -> Array:
        """Roughly the null weight that each coefficient would have if no other column overlapped it."""
        return self._fit.information.diagonal() * self._fit.covariance.diagonal() / self._fit.scale

    @cached_property
    def _tail_deviations(self) -> Array:
        return np.sqrt(self._fit.covariance.tail / self._fit.scale)

    @cached_property
    def _precisions(self) -> Array:
        """The penalty on each coefficient of a random effect, and zero for the others."""
        design, smoothing = self._model.design, self._fit.smoothing
        precisions = np.zeros(design.size)
        for effect, owners in zip(design.smooth, smoothing.owners, strict=True):
            assert isinstance(effect.term, SmoothTerm)
            if effect.term.is_random:
                for penalty, owner in zip(effect.term.penalties, owners, strict=True):
                    diagonal = penalty.matrix if penalty.matrix.ndim == 1 else penalty.matrix.diagonal()
                    precisions[effect.columns] += smoothing.values[owner] * diagonal
        return precisions

    def _in_head(self, effect: Effect) -> tuple[float, Array]:
        columns = effect.columns
        return self._solve(
            effect, self._root, self._information, self._root[columns], self._fit.coefficients[columns]
        )

    def _in_tail(self, effect: Effect) -> tuple[float, Array]:
        """The test of a random effect with many levels, at a cost linear in their number.

        The other terms meet the levels only in a small subspace, where the test is solved densely. Outside
        it the levels are independent, and each one's weight is the share of it that is not shrunk away.
        """
        information, deviations, head = self._fit.information, self._tail_deviations[:, None], self._head
        shares = deviations[:, 0] ** 2 * information.tail
        met, centred = deviations * information.border, (shares - shares.mean())[:, None]
        confounded = met / np.where(shares > 0, shares, 1)[:, None]  # holds the directions of zero weight
        basis = qr(np.hstack([met, centred * met, confounded]), mode="economic", check_finite=False)[0]
        root = np.hstack([self._root, np.pad(deviations * basis, ((head, 0), (0, 0)))])
        scores = self._fit.coefficients[head:] / deviations[:, 0]
        inside, reduced = basis.T @ scores, root.T @ (information @ root)
        tested = np.hstack([basis.T @ (self._root[head:] / deviations), np.eye(len(inside))])
        statistic, weights = self._solve(effect, root, reduced, tested, inside)
        outside = scores - basis @ inside
        taken = np.linalg.eigvalsh(reduced[-len(inside) :, -len(inside) :])
        return statistic + outside @ outside, np.concatenate([weights, _without(np.sort(shares), taken)])

    def _solve(
        self, effect: Effect, root: Array, information: Array, tested: Array, estimates: Array
    ) -> tuple[float, Array]:
        """The statistic and null weights of `estimates`, whose rows of the covariance's root are `tested`."""
        precisions = self._precisions.copy()
        precisions[effect.columns] = 0
        others, metric = np.flatnonzero(precisions), tested
        if len(others):
            strengths = np.sqrt(precisions[others])[:, None]
            prior = strengths * root[others]
            information = information + prior.T @ prior
            fixed = self._holding_at_zero(root, others)
            held = root @ fixed
            held[others] = 0
            leak = (self._fit.information @ held)[others] / strengths
            metric = _given(tested @ fixed, leak)
        solved = standardized(metric, np.column_stack([estimates, tested]))
        scores, spread = solved[:, 0], solved[:, 1:]
        return float(scores @ scores), np.linalg.eigvalsh(spread @ information @ spread.T)

    def _holding_at_zero(self, root: Array, others: Array) -> Array:
        """The matrix that turns `root` into that of the model without the `others`."""
        fixed, in_head = np.eye(root.shape[1]), others[others < self._head]
        if len(in_head) < len(others):
            fixed = _given(fixed, root[self._head :] / self._tail_deviations[:, None])
        if len(in_head):
            fixed = fixed @ qr((root[in_head] @ fixed).T, check_finite=False)[0][:, len(in_head) :]
        return fixed


def _given(root: Array, rows: Array) -> Array:
    """A root of ``root @ inv(I + rows.T @ rows) @ root.T``."""
    return standardized(np.hstack([triangle(rows).T, np.eye(rows.shape[1])]), root.T).T


def _without(values: Array, taken: Array) -> Array:
    """Sorted values less the one nearest to each of the sorted `taken`, bent to keep two moments exact."""
    order, nearest = np.arange(len(taken)), np.searchsorted((values[1:] + values[:-1]) / 2, taken)
    removed = order + np.maximum.accumulate(nearest - order).clip(0, len(values) - len(taken))
    rest = np.delete(values, removed)
    powers = np.stack([rest, rest**2])
    errors = [values[removed].sum() - taken.sum(), (values[removed] @ values[removed] - taken @ taken) / 2]
    slopes = np.stack([np.ones(len(rest)), rest]) @ powers.T
    return rest + np.linalg.lstsq(slopes, errors, rcond=1e-9)[0] @ powers
