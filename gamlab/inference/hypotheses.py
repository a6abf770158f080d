"""Tests of linear hypotheses about named coefficients, as statsmodels' results."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
import patsy

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.constant import constant_coefficients, has_constant
from gamlab.inference.few_groups import contrast_df, joint_df
from gamlab.inference.robust import is_degenerate
from gamlab.inference.wald import UNTESTABLE, TermTest, chisq_test, covariance_of, joint_test
from gamlab.linalg import row_squares
from gamlab.messages import listing

#: Below this singular value of their standardized root, some constraints repeat the others.
_REDUNDANT = 1e-9


def t_test(model: FittedModel, hypotheses: Any, unconditional: bool) -> Any:
    """Test each constraint on its own."""
    from statsmodels.stats.contrast import ContrastResults

    matrix, estimates, nulls, root = _contrasts(model, hypotheses, unconditional)
    errors = np.sqrt(row_squares(root))
    scores = (estimates - nulls) / errors
    if (df := contrast_df(model, matrix)) is None:
        return ContrastResults(effect=estimates, statistic=scores, sd=errors, distribution="norm")
    df = df if np.size(df) > 1 else np.asarray(df).item()
    return ContrastResults(effect=estimates, t=scores, sd=errors, df_denom=df)


def wald_test(model: FittedModel, hypotheses: Any, unconditional: bool, *, as_f: bool = False) -> Any:
    """Test all the constraints together: by F, or at a known scale by χ² unless `as_f`."""
    from statsmodels.stats.contrast import ContrastResults

    matrix, estimates, nulls, root = _contrasts(model, hypotheses, unconditional)
    errors = np.sqrt(row_squares(root))
    directions, deviations, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    directions = directions[:, deviations > _REDUNDANT]
    rank, targets = directions.shape[1], nulls / errors
    if np.linalg.norm(targets - directions @ (directions.T @ targets)) > 1e-6 * np.linalg.norm(targets):
        raise GamlabError(
            "The constraints contradict each other. Remove one of those that repeat the others."
        )
    statistic = float(np.square(((estimates - nulls) / errors) @ directions / deviations[:rank]).sum())
    used = np.flatnonzero(matrix.any(axis=0))
    df = joint_df(model, used, (directions.T / errors) @ matrix[:, used])
    if model.test_df or as_f:
        return ContrastResults(F=statistic / rank, df_num=rank, df_denom=df or model.df_resid)
    result = ContrastResults(statistic=statistic, df_denom=rank, distribution="chi2", dist_args=(rank,))
    result.pvalue = np.float64(chisq_test(statistic, rank, df).p_value)
    return result


def overall_test(model: FittedModel) -> TermTest:
    """The test that the predictor is constant. Penalties, and further predictors, leave no such F test."""
    design, fit, columns = model.design, model.fit, np.flatnonzero(~model.fit.aliased)
    if design.penalized or design.n_predictors > 1:
        return UNTESTABLE
    if (intercept := design.intercept(0)) is not None or not has_constant(model):
        return joint_test(model, columns[columns != intercept])
    if len(columns) < 2 or is_degenerate(fit, columns) or (ones := constant_coefficients(model)) is None:
        return UNTESTABLE
    estimates, precision = fit.coefficients[columns], fit.covariance.marginal(columns).precision()[0]
    rest = estimates - ones * (ones @ (precision @ estimates)) / (ones @ (precision @ ones))
    return chisq_test(float(rest @ (precision @ rest)), len(columns) - 1, model.test_df)


def _contrasts(model: FittedModel, hypotheses: Any, unconditional: bool) -> tuple[Array, Array, Array, Array]:
    """Combinations of the coefficients, their estimates, their null values, and their covariance's root."""
    names, covariance = model.design.names, covariance_of(model, unconditional)
    if isinstance(hypotheses, pd.Series | pd.DataFrame):
        hypotheses = _by_name(hypotheses, names)
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(_respaced(hypotheses, names))
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise GamlabError(
            f"The hypothesis cannot be read: {error}\nWrite it in the names of model.params, such as "
            f'"{names[-1]} = 0", or as a matrix with {len(names)} columns.'
        ) from None
    matrix, nulls = constraint.coefs, constraint.constants[:, 0]
    if not (np.isfinite(matrix).all() and np.isfinite(nulls).all() and matrix.any(axis=1).all()):
        raise GamlabError("Each constraint must involve a coefficient, and hold only finite numbers.")
    if len(aliased := np.flatnonzero(matrix.any(axis=0) & model.fit.aliased)):
        raise GamlabError(f"{names[aliased[0]]} is not estimable, so it cannot be tested. Leave it out.")
    return matrix, matrix @ model.fit.coefficients, nulls, covariance.loadings(matrix)


def _respaced(hypotheses: Any, names: tuple[str, ...]) -> Any:
    """Any text, with each coefficient spaced as in its name. patsy's users write ``I(x ** 2)``."""
    if isinstance(hypotheses, dict):
        return {_respaced(key, names): value for key, value in hypotheses.items()}
    if isinstance(hypotheses, list):
        return [_respaced(one, names) if isinstance(one, str) else one for one in hypotheses]
    if not isinstance(hypotheses, str):
        return hypotheses
    packed = "".join(hypotheses.split())
    # Longer names come first, since one may hold another, and then those that are spelled exactly.
    found = [name for name in names if "".join(name.split()) in packed]
    found.sort(key=lambda name: (-len("".join(name.split())), name not in hypotheses))
    patterns = ("(" + r"\s*".join(map(re.escape, re.findall(r"\w+|\S", name))) + ")" for name in found)
    return (
        re.sub("|".join(patterns), lambda match: found[(match.lastindex or 0) - 1], hypotheses)
        if found
        else hypotheses
    )


def _by_name(weights: pd.Series | pd.DataFrame, names: tuple[str, ...]) -> Array:
    """A matrix from weights that are labelled by coefficient, in any order. Others count as zero."""
    table = weights.to_frame().T if isinstance(weights, pd.Series) else weights
    if isinstance(table.columns, pd.RangeIndex):
        return table.to_numpy()
    if unknown := [*table.columns.difference(names), *table.columns[table.columns.duplicated()]]:
        raise GamlabError(f"The hypothesis has labels that repeat or are not in params: {listing(unknown)}.")
    return table.reindex(columns=names, fill_value=0).to_numpy()
