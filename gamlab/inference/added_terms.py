"""The test of what one model adds to another, where the data chose their smoothness.

A difference in deviance then has no χ² distribution: under the null the added curve is often shrunk away, and
its degrees of freedom with it. So the larger model's new terms are tested within it, for anything beyond the
terms that they replace.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.uncertainty.posterior import Posterior
from gamlab.fitting.uncertainty.score_test import score_test
from gamlab.inference.few_groups import group_variances, pooled_df
from gamlab.inference.robust import excess_covariance
from gamlab.inference.smooth_tests import smooth_tests
from gamlab.inference.wald import (
    TermTest,
    chisq_test,
    estimable_columns,
    joint_test,
    parametric_test,
    term_test,
    weighted_test,
)
from gamlab.terms.base import Term

#: The new terms hold a function of the replaced ones if they reproduce this share of its sum of squares.
_HELD = 0.5
_RANK_TOLERANCE = 1e-9


def chooses_smoothness(model: FittedModel) -> bool:
    """Whether the fit estimated a smoothing parameter or a span."""
    return bool(model.fit.smoothing.is_free.any()) or any(term.whole_test for term in model.design.smooth)


def added_terms_test(first: FittedModel, second: FittedModel, df_resid: float | None) -> TermTest | None:
    """The test, or None unless the formulas show that one model holds the other."""
    if len({(model.variables.offsets, repr(model.fit.family.links)) for model in (first, second)}) > 1:
        return None
    before, after = _by_identity(first), _by_identity(second)
    lost = [term for key, term in before.items() if key not in after]
    new = [term for key, term in after.items() if key not in before]
    larger = second
    if sum(term.size for term in lost) > sum(term.size for term in new):
        lost, new, larger = new, lost, first
    is_nested = bool(new) and all(any(_may_hold(term, one) for term in new) for one in lost)
    if not is_nested:
        return None
    if larger.fit.sandwich and not any(term.is_smooth for term in new):
        return joint_test(larger, np.concatenate([estimable_columns(larger, term) for term in new]))
    if not larger.design.has_matrix:
        return _beside_local_terms(larger, new, lost, df_resid)
    return _penalized_test(larger, new, lost, df_resid) if all(one.has_matrix for one in lost) else None


def correlations_test(first: FittedModel, second: FittedModel) -> TermTest | None:
    """The likelihood ratio test, if the models differ only in which random effects are correlated."""
    before, after = _by_identity(first), _by_identity(second)
    effects = [
        sorted((one.predictors, one.covariates[-1], name) for one in own for name in one.effect_names or [""])
        for own in (
            [term for key, term in a.items() if key not in b and term.covariates]
            for a, b in [(before, after), (after, before)]
        )
    ]
    df = sum(term.angles for term in second.design.smooth) - sum(term.angles for term in first.design.smooth)
    if not df or effects[0] != effects[1] or not all(name for *_, name in effects[0]):
        return None
    if first.fit.method != second.fit.method or first.fit.method not in ("REML", "ML"):
        raise GamlabError('To test the correlations of random effects, fit both models by "REML" or by "ML".')
    statistic = 2 * (first.fit.criterion - second.fit.criterion) * np.sign(df)
    return chisq_test(max(float(statistic), 0), abs(df), None)


def _by_identity(model: FittedModel) -> dict[Hashable, Term]:
    return {term.identity: term for term in model.design.terms if not model.fit.aliased[term.columns].all()}


def _may_hold(new: Term, lost: Term) -> bool:
    is_within = bool(lost.variables) and set(lost.variables) <= set(new.variables)
    return not new.is_linear and is_within and new.predictors == lost.predictors


def _own_test(model: FittedModel, term: Term) -> TermTest:
    """The term's test in the summary."""
    if not term.is_smooth:
        return parametric_test(model, term)
    return next(
        test for one, test in zip(model.design.smooth, smooth_tests(model), strict=True) if one is term
    )


def _beside_local_terms(
    model: FittedModel, new: list[Term], lost: list[Term], df_resid: float | None
) -> TermTest | None:
    """Such a model has no joint posterior, but has tests of single terms. A local one's is of its bends."""
    term, lines = new[0], sorted((one.variables, one.is_linear) for one in lost)
    if len(new) > 1:
        return None
    if not lost and term.whole_test:
        return weighted_test(term.whole_test.squares / model.fit.scale, term.whole_test.weights, df_resid)
    replaced = [] if term.has_matrix else sorted(((name,), True) for name in term.covariates)
    return _own_test(model, term) if lines == replaced else None


def _penalized_test(
    model: FittedModel, new: list[Term], lost: list[Term], df_resid: float | None
) -> TermTest | None:
    design, posterior = model.design, Posterior.of(model)
    eliminated = [term for term in new if model.fit.structure.per_level(term.columns)]
    dense = [term for term in new if term not in eliminated]
    if not posterior or not all(any(_may_hold(term, one) for term in dense) for one in lost):
        return None
    tests = [_own_test(model, term) for term in eliminated]
    if (tested := design.mask(dense)[posterior.coordinates.source]).any():
        allowed = None
        if lost:
            held = design.orthogonalized(_held(model, dense, lost))
            allowed = posterior.coordinates.reparameterization.inner(held)[tested]
        change = posterior.coordinates.reparameterization
        excess = partial(
            excess_covariance, model.fit, change=lambda root: change.inner(design.orthogonalized(root))
        )
        form, scores = score_test(posterior, tested, allowed, excess if model.fit.sandwich else None)
        statistic, df = form.squares / model.fit.scale, df_resid
        if group_variances(model):
            df = pooled_df(model, change.outer(scores.T), form.weights.sum(), dense)
        test = weighted_test(statistic, form.weights, df_resid)
        tests.append(test._replace(p_value=weighted_test(statistic, form.weights, df).p_value))
    if len(tests) < 2:
        return next(iter(tests), None)
    # Fisher's combination. Each is a test given the other terms, so they are nearly independent.
    statistic, df = -2 * np.log(np.maximum([test.p_value for test in tests], 1e-300)).sum(), 2 * len(tests)
    return term_test(statistic, df, special.chdtrc(df, statistic), df_resid)


def _held(model: FittedModel, new: list[Term], lost: list[Term]) -> Array:
    """Columns of coefficients with which the `new` terms give the functions of the `lost` ones.

    A saved model has no rows, so the terms are compared at points spread over their variables' ranges.
    """
    design = model.design
    containing = [term for term in new if any(_may_hold(term, one) for one in lost)]
    names = {name for term in containing for name in term.variables}
    predictors = {term.predictor for term in containing}
    # Terms are centred in different ways, which their parametric margins make up for.
    margins = [
        one for one in design.parametric if names.issuperset(one.variables) and one.predictor in predictors
    ]
    frame = _spread_points(model, sorted(names), 500 + 10 * sum(one.size for one in (*containing, *margins)))
    held = []
    for predictor in predictors:
        own, free, target = (
            [one for one in terms if one.predictor == predictor] for terms in (containing, margins, lost)
        )
        constants = linalg.orth(_columns(free, frame), _RANK_TOLERANCE)
        ours, theirs = (
            x - constants @ (constants.T @ x) for x in (_columns(own, frame), _columns(target, frame))
        )
        basis = linalg.orth(ours, _RANK_TOLERANCE)
        directions, cosines, _ = np.linalg.svd(
            basis.T @ linalg.orth(theirs, _RANK_TOLERANCE), full_matrices=False
        )
        functions = basis @ directions[:, cosines**2 > _HELD]
        held.append(np.zeros((design.size, functions.shape[1])))
        held[-1][design.mask(own)] = np.linalg.lstsq(ours, functions, _RANK_TOLERANCE)[0]
    return np.hstack(held)


def _columns(terms: list[Term], frame: Frame) -> Array:
    rows = (term.rows(frame) for term in terms)
    return np.hstack(
        [np.empty((len(frame), 0)), *(one.toarray() if sparse.issparse(one) else one for one in rows)]
    )


def _spread_points(model: FittedModel, names: list[str], count: int) -> Frame:
    rng, values = np.random.default_rng(0), dict[str, Array]()
    for variable in map(model.variables.__getitem__, names):
        if variable.levels is None:
            values[variable.name] = rng.uniform(
                variable.minimum or 0, variable.maximum or 0, (count, *np.shape(variable.suffixes or 0))
            )
        else:
            values[variable.name] = rng.permutation(count) % len(variable.levels)
    return Frame(pd.RangeIndex(count), values)
