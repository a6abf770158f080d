"""Whether the scores of several models measure the same thing, so that they can be ranked."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.rows import WEIGHTS
from gamlab.diagnostics.concurvity import unweighted_gram
from gamlab.fitting.fitted import FittedModel
from gamlab.inference import statistics
from gamlab.inference.anova import response_checksum

#: Columns whose sums of squares differ by this share move a REML score by half as much.
_SAME_SIZE = 1e-5


def aic_obstacle(models: Sequence[FittedModel]) -> str | None:
    """Why the models' likelihoods cannot be compared, if they cannot."""
    families = [model.fit.family for model in models]
    if obstacle := _other_rows(models):
        return obstacle
    if not all(map(_has_likelihood, models)):
        return "some have no likelihood"
    if len(set(map(_point_masses, models))) > 1:
        return "some give probabilities where others give densities"
    if not all(family.has_distribution for family in families) and len({one.label for one in families}) > 1:
        return "their families define the likelihood in different ways"
    is_weighted = all(WEIGHTS in model.variables for model in models)
    if is_weighted and len({family.weights_are or family.label for family in families}) > 1:
        return "their families read the weights in different ways"
    return None


def score_obstacle(models: Sequence[FittedModel]) -> str | None:
    """Why their REML, ML, GCV or UBRE scores cannot be compared, if they cannot."""
    method = models[0].fit.method
    if len({(model.fit.method, model.settings.gamma) for model in models}) > 1:
        return "their methods or their gamma differ"
    if any(model.fit.has_working_likelihood for model in models):
        return "with AR(1) errors they are scores of a working model"
    if any(model.fit.family.fits_quantiles for model in models):
        return "each quantile fit has a loss of its own. Use cross_validate()"
    is_alike = len({(model.fit.family.label, model.settings.known_scale) for model in models}) == 1
    if obstacle := _other_rows(models) or (None if is_alike else aic_obstacle(models)):
        return obstacle
    if method != "ML" and not is_alike:
        return "their families, links or scales differ"
    if method == "REML" and not _share_fixed_effects(models):
        return (
            "their fixed effects, among which are the lines in their smooths, differ or are scaled "
            'differently. Fit them by method="ML"'
        )
    if method in ("GCV", "UBRE") and len({model.settings.rho for model in models}) > 1:
        return "their errors have different correlations"
    return None


def _has_likelihood(model: FittedModel) -> bool:
    """A family without a scale has none if it is given one."""
    is_rescaled = model.fit.family.scale_known and model.settings.known_scale not in (None, 1)
    return bool(np.isfinite(statistics.aic(model))) and not is_rescaled


def _point_masses(model: FittedModel) -> Hashable:
    """The responses that have a probability rather than a density."""
    family, ends = model.fit.family, (model.response.minimum, model.response.maximum)
    if family.is_discrete and not family.point_masses:
        return "all"
    return tuple(one for one in family.point_masses if one in ends)


def _other_rows(models: Sequence[FittedModel]) -> str | None:
    is_same = all(_share_rows(models[0], other) for other in models[1:])
    return None if is_same else "they were fitted to different rows, responses or weights"


def _share_rows(first: FittedModel, second: FittedModel) -> bool:
    """Other rows can hold the same discrete responses, so these must also match in labels or in order."""
    shorter, longer = sorted(map(response_checksum, (first, second)), key=len)
    if shorter[:16] != longer[:16] or first.counts.used != second.counts.used:  # in any order
        return False
    if not first.fit.family.is_discrete:
        return True
    labelled = {_labelled_checksum(first), _labelled_checksum(second)}
    if None in labelled:
        return longer.startswith(shorter)
    # Data of one length that lost rows of other labels, as by gaps in other columns.
    lost_others = 0 < _dropped(first) == _dropped(second)
    return len(labelled) == 1 or longer.startswith(shorter) and not lost_others


def _dropped(model: FittedModel) -> int:
    return model.counts.missing + model.counts.weightless + model.counts.unchosen


def _labelled_checksum(model: FittedModel) -> int | None:
    """A digest of the responses with their rows' labels, if those are at hand."""
    if model.training is None or model.training.frames.is_remote:
        return None
    responses = model.training.pairs().gather(lambda pair: pd.Series(pair[1].observed.y, pair[0].index))
    return int(pd.util.hash_pandas_object(pd.concat(responses)).to_numpy().sum())


def _share_fixed_effects(models: Sequence[FittedModel]) -> bool:
    """REML integrates them out under a flat prior, so its score also depends on the size of their columns."""
    first, *others = map(_fixed_effects, models)
    return all(
        one.keys() == first.keys() and all(np.isclose(one[key], first[key], _SAME_SIZE, 0) for key in first)
        for one in others
    )


def _fixed_effects(model: FittedModel) -> dict[Hashable, float]:
    """By what identifies each term's unpenalized columns, a measure of their size."""
    design, fit, gram = model.design, model.fit, unweighted_gram(model)

    def squares(coefficients: Array) -> float:
        return float((own := design.orthogonalized(coefficients)) @ (gram @ own))

    found: dict[Hashable, float] = {}
    for term in design.parametric:
        estimable = design.mask([term]) & ~fit.aliased
        if estimable.any() and (term.null_dimension or not term.penalties):
            names = tuple(design.names[column] for column in np.flatnonzero(estimable))
            found[names, term.null_dimension] = squares(estimable.astype(float))
    for smooth in (one for one in design.smooth if one.null_dimension):
        options = repr(
            {name: one for name, one in sorted(smooth.r_options.items()) if name not in ("k", "sp")}
        )
        key = smooth.label, options, smooth.null_dimension, int(fit.aliased[smooth.columns].sum())
        # A basis may scale its line, so that other values under the same name would pass.
        found |= {name: model.variables[name].maximum or 0 for name in smooth.variables}
        if smooth.is_sparse:
            found[key] = smooth.size
        else:
            free = smooth.unpenalized_directions()
            found[key] = float(np.trace(free.T @ gram.block(smooth.columns) @ free))
    # A smoothing parameter of zero leaves a whole term among them.
    zeros = (label for label, one in zip(fit.smoothing.labels, fit.smoothing.values, strict=True) if not one)
    return found | dict.fromkeys(zeros, design.size)
