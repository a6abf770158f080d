"""Setting up a survival model, and refusing what it cannot do."""

from __future__ import annotations

from gamlab.data.frame import one_frame
from gamlab.data.partitions import LocalPartitions
from gamlab.design.build import with_dense
from gamlab.design.design import Design
from gamlab.errors import DataError, GamlabError
from gamlab.families.base import Family
from gamlab.families.survival.cox import survival_of, with_survival
from gamlab.families.survival.response import Survival
from gamlab.fitting.objectives.pooled_rows import pools_of
from gamlab.fitting.settings import Settings
from gamlab.frame.training import Training
from gamlab.limits import MAX_BORDER, MAX_COEFFICIENTS
from gamlab.matrix.builder import MatrixBuilder

#: Up to this many coefficients the levels of a factor are held dense, which takes no pools.
_DENSE = 500


def survival_family(training: Training, settings: Settings) -> Family:
    """The family, which if it is one of survival has checked and learned the rows' follow-up."""
    family, follow_up, frames = settings.family, training.spec.follow_up, training.frames
    if not follow_up:
        if family.response_form.holds_follow_up:
            raise GamlabError(f"Fit the {family.name} family with gamlab.gam(), which reads its events.")
        return family
    if not family.response_form.holds_follow_up:
        raise GamlabError(
            f"Surv() and strata() describe a survival model, which the {family.name} family is not. "
            'Use family="cox.ph", or for a parametric model of Surv(log(time), status), "cnorm" or "clog".'
        )
    if not isinstance(frames, LocalPartitions):
        raise DataError(
            f"The {family.name} family cannot be fitted on Dask, as its risk sets join all the rows. "
            "Call compute() on the columns that the model uses."
        )
    if settings.algorithm == "backfit" or not all(term.has_matrix for term in training.spec.smooths):
        raise GamlabError(
            f"The {family.name} family cannot be backfitted. Use a penalized s() in place of each local "
            'smoother, and algorithm="auto".'
        )
    if settings.series or settings.robust and settings.robust.kind not in ("HC0", "HC1", "cluster"):
        asked = (
            f'cov_type="{settings.robust.kind}"'
            if settings.robust and not settings.series
            else "AR(1) errors"
        )
        raise GamlabError(
            f'The {family.name} family has no {asked}. Use cov_type="HC0", "HC1" or "cluster", or a '
            "random effect."
        )
    variables, are_dates = training.variables, training.variables.holds_dates(follow_up.time)
    if follow_up.entry and variables.holds_dates(follow_up.entry) != are_dates:
        raise DataError(
            f"Only one of the start {follow_up.entry!r} and the stop {follow_up.time!r} holds dates. Give "
            "both as dates, or both as times since the same origin."
        )
    return with_survival(family, Survival.of(follow_up, variables.described, frames, are_dates))


def survival_design(design: Design, builder: MatrixBuilder, family: Family, settings: Settings) -> Design:
    """The design with its levels dense, unless they are many and random, and the pools are few."""
    design = with_dense(design, builder, lambda term: not term.spans_groups) or design
    if not design.structure.factors:
        return design
    survival = survival_of(family)
    frame = one_frame(builder.frames.map(lambda own: own.holding(survival.follow_up.variables)))
    pools = int(pools_of(survival.risk_sets(frame), design.structure)[-1]) + 1
    is_affordable = pools <= min(design.size, MAX_COEFFICIENTS) / 2 and pools * design.size <= MAX_BORDER / 2
    if design.size > _DENSE and is_affordable and not settings.robust:
        return design
    if denser := with_dense(design, builder, lambda term: True):
        return denser
    cause = "a robust covariance" if settings.robust else "so many strata or separate periods at risk"
    raise DataError(
        f"With {cause}, a Cox model can have {MAX_COEFFICIENTS:,} coefficients, not {design.size:,}. Leave "
        'out the largest random effect, and allow for its groups by cov_type="cluster".'
    )
