"""The parametric coefficients as a table presents them: with intervals, or as ratios."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamlab.arguments import check_alpha
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.few_groups import coefficient_df
from gamlab.inference.reference import critical_value


@dataclass(frozen=True)
class Presentation:
    """The options that `summary` and `compare` share."""

    conf_int: bool = False
    exponentiate: bool = False
    alpha: float = 0.05

    def __post_init__(self) -> None:
        check_alpha(self.alpha)
        for name in ("conf_int", "exponentiate"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise GamlabError(f"{name}= is True or False, not {value!r}. Give the level as alpha=.")

    @property
    def level(self) -> str:
        return f"{100 * (1 - self.alpha):.10g}%"

    def title(self, model: FittedModel) -> str:
        """What the estimates are."""
        if not self.exponentiate:
            return "Estimate"
        family = model.fit.family
        ratios = {
            family.ratio_name(model.response, one).partition(" for ")[0] for one in range(family.n_predictors)
        }
        return (
            ratio if len(ratios) == 1 and not (ratio := ratios.pop()).startswith("exp(") else "exp(Estimate)"
        )


def coefficient_table(model: FittedModel, presentation: Presentation) -> pd.DataFrame:
    """`estimate`, `std_error`, `lower` and `upper`. The standard error is always on the predictor's scale."""
    fit, size = model.fit, model.design.parametric_size
    estimates = np.where(fit.aliased, np.nan, fit.coefficients)[:size]
    errors = np.where(fit.aliased, np.nan, np.sqrt(fit.covariance.diagonal()))[:size]
    reach = critical_value(presentation.alpha, coefficient_df(model, size)) * errors
    values = np.array([estimates, estimates - reach, estimates + reach])
    with np.errstate(over="ignore"):
        estimates, lower, upper = np.exp(values) if presentation.exponentiate else values
    columns = {"estimate": estimates, "std_error": errors, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, list(model.design.names[:size]))
