"""Random intercepts and slopes: their covariance between levels, and their estimates in each."""

from __future__ import annotations

from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import eye_array, kron

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.linalg import Covariance, Sparse, level_root
from gamlab.terms.smooth_term import SmoothTerm

#: A variance counts as zero where a level's rows have less than this share of a say in its effect.
_NO_SAY = 1e-4


def effect_terms(model: FittedModel) -> list[SmoothTerm]:
    """The terms that are random intercepts and slopes, with a variance to report."""
    pairs = zip(model.design.smooth, model.fit.smoothing.owners, strict=True)
    values = model.fit.smoothing.values
    return [term for term, own in pairs if term.effect_names and own and values[list(own)].all()]


def log_parameters(model: FittedModel, term: SmoothTerm) -> Array:
    return np.log(model.fit.smoothing.values_of(model.design, term))


def effect_root(term: SmoothTerm, parameters: Array, scale: float) -> Array:
    """A root of the covariance of one level's effects, at these log parameters and this scale."""
    root = np.linalg.inv(level_root(parameters, term.component.width)) * np.sqrt(
        scale / term.penalties[0].rescaling
    )
    return root if term.component.transform is None else term.component.transform @ root


def deviations_and_correlations(root: Array) -> tuple[Array, Array]:
    deviations = np.linalg.norm(root, axis=1)
    return deviations, np.clip(root @ root.T / np.outer(deviations, deviations), -1, 1)


def lost_directions(model: FittedModel, term: SmoothTerm) -> int:
    """How many combinations of a level's effects have no variance."""
    information = model.fit.information.diagonal()[term.columns].mean()
    precisions = np.exp(log_parameters(model, term)[: term.component.width]) * term.penalties[0].rescaling
    return int((information < _NO_SAY * precisions).sum())


def group_of(term: SmoothTerm) -> str:
    grouping = term.component.grouping
    return ":".join(grouping.variables[::-1]) if grouping else ""


def random_effects(model: FittedModel, covariance: Covariance) -> pd.DataFrame:
    """A row for each effect in each level."""
    if not (terms := effect_terms(model)):
        raise GamlabError('The model has no random intercepts or slopes, such as (1 | g) or s(g, bs="re").')
    tables = []
    for term in terms:
        component, names = term.component, term.effect_names
        factors = [
            model.variables[name].levels or ()
            for name in (component.grouping.variables if component.grouping else ())
        ]
        levels = (
            factors[0]
            if len(factors) == 1
            else [":".join(map(str, cell[::-1])) for cell in product(*factors)]
        )
        own = np.eye(1) if component.transform is None else component.transform
        rows = Sparse(kron(eye_array(len(levels)), own))
        table = {
            "term": term.label,
            "group": group_of(term),
            "level": np.repeat(np.array(levels, object), len(names)),
        }
        table |= {"effect": names * len(levels), "estimate": rows @ model.fit.coefficients[term.columns]}
        tables.append(pd.DataFrame(table | {"std_error": np.sqrt(covariance.variances(rows, term.columns))}))
    return pd.concat(tables, ignore_index=True)
