"""gamlab's results beside R's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.mixed_responses import has_mixed_responses
from gamlab.inference import statistics
from gamlab.inference.few_groups import group_variances
from gamlab.prediction.predictors import linear_predictors
from gamlab.rbridge.calls import caveats, remarks
from gamlab.rbridge.series import in_series_order
from gamlab.rbridge.session import RFit, fit_in_r
from gamlab.summary import table
from gamlab.summary.findings import PARAMETRIC_COLUMNS, SMOOTH_COLUMNS, Findings
from gamlab.threads import single_blas

TOLERANCE = 0.05
"""Two fits agree if no row's linear predictor differs by more than this many standard errors."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """One model as gamlab and R fit it. Each frame has the columns `gamlab`, `R` and `difference`.

    Attributes
    ----------
    package : str
        R's package and its version.
    parametric : pandas.DataFrame
        By coefficient and quantity: `estimate`, and from mgcv `std_error`, `statistic` and `p_value`.
    smooth : pandas.DataFrame
        By term and quantity: `edf`, `ref_df`, `statistic` and `p_value`.
    statistics : pandas.DataFrame
        Measures of fit, the family's parameters, and the estimated smoothing parameters.
    largest_gap : float
        The greatest difference between the linear predictors of a row, in gamlab's standard errors.
    notes : list of str
        What is known to differ, and R's warnings.
    """

    package: str
    parametric: pd.DataFrame
    smooth: pd.DataFrame
    statistics: pd.DataFrame
    largest_gap: float
    notes: list[str]

    @property
    def agrees(self) -> bool:
        """Whether `largest_gap` is at most a twentieth of a standard error."""
        return self.largest_gap <= TOLERANCE

    def __repr__(self) -> str:
        return table.as_text(self._report())

    def _repr_html_(self) -> str:
        return table.as_html(self._report())

    def _report(self) -> table.Report:
        frames = {"Parametric terms": self.parametric, "Smooth terms": self.smooth, "Fit": self.statistics}
        tables = [_shown(title, frame) for title, frame in frames.items() if len(frame)]
        gap = f"{self.largest_gap:.1g} standard errors"
        verdict = f"{'agree' if self.agrees else 'differ'}: their predictors are at most {gap} apart"
        return table.Report(f"gamlab and R's {self.package}", [("The fits", verdict)], tables, [], self.notes)


def compare(model: FittedModel, timeout: float | None) -> Comparison:
    """Fit the model's training rows in R."""
    frame = in_series_order(one_frame(model.rows("compare_mgcv()").frames, "compare_mgcv()"))
    r_fit = fit_in_r(model, frame, timeout)
    if model.fit.sandwich:
        model = replace(model, fit=replace(model.fit, covariance=model.fit.unwidened, sandwich=None))
    with single_blas:
        findings = Findings.of(model)
    design, results = model.design, r_fit.results
    estimable = ~model.fit.aliased[: design.parametric_size]
    quantities = PARAMETRIC_COLUMNS[: 4 if r_fit.package == "mgcv" else 1]
    theirs = np.full((len(estimable), len(quantities)), np.nan)
    theirs[estimable] = results["parametric"].reshape(len(quantities), -1).T
    labels = [term.label for term in design.smooth]
    gap = _largest_gap(model, frame, results["predictor"])
    return Comparison(
        f"{r_fit.package} {r_fit.version}",
        _by_term(design.names[: len(theirs)], quantities, findings.parametric, theirs),
        _by_term(labels, SMOOTH_COLUMNS[:4], findings.smooth, results["smooth"].reshape(4, -1).T),
        _statistics(model, r_fit),
        gap,
        list(_notes(model, r_fit, gap)),
    )


def _notes(model: FittedModel, r_fit: RFit, gap: float) -> Iterator[str]:
    """What explains the differences, as far as it is known, and R's warnings."""
    yield from (known := caveats(model))
    fit, theirs = model.fit, r_fit.results.get("criterion", np.empty(0))
    yield from remarks(model)
    if group_variances(model):
        yield (
            "Beside random effects, gamlab's p-values take Satterthwaite's degrees of freedom, and its test "
            "of a nested effect integrates out the coarser one."
        )
    if has_mixed_responses(model.design, fit.family):
        yield "Beside random effects, gamlab estimates the covariance of mvn by REML, so the fits differ."
    if model.settings.robust:
        yield "So gamlab's figures here are the model's own too."
    if fit.family.fits_quantiles:
        yield (
            "R is given gamlab's loss, spreads and smoothing parameters. Its edf and tests differ, since "
            "gamlab calibrates the covariance too."
        )
    elif fit.serial:
        yield "With AR(1) errors, bam's log likelihood, AIC and score are not those of the model, and differ."
    elif model.settings.scale > 0:
        yield "At a given scale, mgcv's log likelihood and AIC do not depend on the residuals."
    elif r_fit.package == "mgcv" and (difference := fit.family.mgcv_difference(fit.method)):
        yield difference
    is_comparable = len(theirs) and fit.family.in_r.has_same_criterion and not (known or fit.serial)
    if is_comparable and gap > TOLERANCE and not math.isclose(fit.criterion, theirs[0], rel_tol=1e-6):
        yield (
            f"{'gamlab' if fit.criterion < theirs[0] else 'R'} has the lower {fit.method} score. "
            "If the score has several minima, that is the better one."
        )
    yield from (f"R warned: {warning}" for warning in r_fit.warnings)


def _side_by_side(ours: Array, theirs: Array, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"gamlab": ours, "R": theirs, "difference": ours - theirs}, index)


def _by_term(terms: Sequence[str], quantities: Sequence[str], ours: Array, theirs: Array) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([terms, quantities], names=["term", "quantity"])
    return _side_by_side(ours[:, : len(quantities)].ravel(), theirs.ravel(), index)


def _statistics(model: FittedModel, r_fit: RFit) -> pd.DataFrame:
    fit, results = model.fit, r_fit.results
    ours = {"deviance": fit.deviance, "df_resid": model.df_resid, "scale": fit.scale}
    if fit.family.fits_quantiles:  # R's other measures are of the smoothed loss
        return _side_by_side(np.array([model.df_resid]), results["df_resid"], pd.Index(["df_resid"]))
    if r_fit.package == "mgcv":
        ours |= {
            "criterion": fit.criterion,
            "deviance_explained": statistics.deviance_explained(model),
            "rsquared_adj": statistics.adjusted_rsquared(model),
            "llf": statistics.log_likelihood(model),
            "aic": statistics.aic(model),
        }
    smoothing = fit.smoothing
    estimated = [
        (f"sp of {label}", value)
        for label, value, is_free in zip(smoothing.labels, smoothing.values, smoothing.is_free, strict=True)
        if is_free
    ]
    rows = [(name, value, next(iter(results[name]), math.nan)) for name, value in ours.items()]
    own = list(fit.family.params.items()) if fit.family.extended else []
    for key, named in {"family_params": own, "sp": estimated}.items():
        theirs = results.get(key, np.empty(0))
        theirs = theirs if len(theirs) == len(named) else np.full(len(named), np.nan)
        rows += [(*pair, value) for pair, value in zip(named, theirs, strict=True)]
    names, *columns = zip(*rows, strict=True)
    return _side_by_side(np.array(columns[0]), np.array(columns[1]), pd.Index(names))


def _largest_gap(model: FittedModel, frame: Frame, theirs: Array) -> float:
    eta, variances = linear_predictors(model, frame, covariance=model.fit.covariance)
    # A perfect fit has no standard error, but still has rounding error.
    errors = np.sqrt(np.maximum(np.einsum("aai->ai", variances), 0)) + 1e-10 * np.abs(eta).max() + 1e-300
    return float((np.abs(eta - theirs.reshape(eta.shape)) / errors).max())


def _shown(title: str, frame: pd.DataFrame) -> table.Table:
    labels = [" ".join(label) if isinstance(label, tuple) else label for label in frame.index]
    rows = [
        (label, f"{ours:.6g}", f"{theirs:.6g}", f"{difference:.1g}")
        for label, (ours, theirs, difference) in zip(labels, frame.to_numpy(), strict=True)
    ]
    return table.Table((title, "gamlab", "R", "Difference"), rows)
