"""Fitting a model again to resampled rows, on the columns that it has already learned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.data.partitions import LocalPartitions, Partitions
from gamlab.data.series import COUNT
from gamlab.design.design import Design
from gamlab.errors import GamlabError
from gamlab.families.interfaces import QuantileFamily
from gamlab.families.response import prior_weights
from gamlab.fitting.coordinates import Coordinates
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.fitters import fitter_class
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.search.differences import Taylor
from gamlab.fitting.search.objective import Saturated
from gamlab.fitting.search.selection import Optimum
from gamlab.fitting.search.warm_start import warm_start
from gamlab.fitting.separation import SEPARATED, separated_terms
from gamlab.fitting.serial import SerialFit
from gamlab.fitting.smoothing_parameters import SmoothingParameters
from gamlab.inference.estimability import NullSpace
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.component import Component, Grouping
from gamlab.prediction.predictors import linear_predictors
from gamlab.resampling.clusters import Clusters, Drawn
from gamlab.resampling.stretches import as_new_series
from gamlab.terms.by_variables import side_by_side
from gamlab.terms.smooth_term import SmoothTerm

#: From this many rows, merging the repeats of a draw saves more than it costs.
MERGED_ROWS = 2_000


class Refit(ABC):
    """Fits a model's `design` to draws of its rows. The knots, constraints and scalers stay as they are.

    Attributes
    ----------
    nested : dict
        The random effects whose levels lie within clusters, each with the positions of those factors. Each
        pick of a cluster gets levels of its own, as two copies with one effect would look like one cluster.
    spans : dict
        By label, where a draw holds the values on a grid of each term that its coefficients do not give.
    width : int
        The length of a draw: the coefficients, then those values.
    """

    def __init__(self, model: FittedModel, design: Design, frame: Frame, clusters: list[Clusters]) -> None:
        self.model, self.design, self.width = model, design, model.design.size
        self.spans, self.nested = dict[str, slice](), dict[SmoothTerm, list[int]]()
        for first, *others in design.calls.values():
            if clusters and first.is_random and first.component.grouping:
                grouping = side_by_side([first, *others]).grouping
                assert grouping
                if within := [j for j, one in enumerate(clusters) if one.contain(grouping.codes(frame))]:
                    self.nested[first] = within

    @abstractmethod
    def __call__(self, drawn: Drawn) -> Array:
        """The draw, with NaN for what it cannot estimate. A failed fit raises."""

    def varying(self) -> Array:
        """Which coefficients mean the same in every draw."""
        nested, design = {term.call_key for term in self.nested}, self.model.design
        others = (term for term in design.smooth if term.call_key in nested or not term.has_matrix)
        return ~(self.model.fit.aliased | design.mask(others))

    def with_own_levels(self, frame: Frame, picks: Array) -> tuple[Design, Frame]:
        """Give each nested random effect one level for each of its levels in each pick."""
        design = self.design
        for term, factors in self.nested.items():
            old, key = term.component, f"\0levels {len(frame.values)}"  # no variable can have this name
            assert old.grouping
            codes = old.grouping.codes(frame)
            for own in picks[factors]:
                cells, codes = np.unique(own * (codes.max() + 1) + codes, return_inverse=True)
            component = replace(old, grouping=Grouping((key,), (len(cells),)))
            design = design.with_smooths(
                _with_levels(one, component) if one.component is old else one for one in design.smooth
            )
            frame = frame.with_values(key, codes)
        return design, frame

    def refuse_failure(self, converged: bool, separated: Sequence[str]) -> None:
        """Raise if a draw has not converged, or has separation where the model has none."""
        if new := [label for label in separated if label not in self.model.cache.get(SEPARATED, ())]:
            raise GamlabError(f"Separation in {', '.join(new)}.")
        if not converged:
            raise GamlabError("No convergence.")

    def comparable(self, design: Design, frames: Partitions[Frame], drawn: Array, aliased: Array) -> Array:
        """A draw's coefficients in the model's own positions, with NaN for those whose meaning has changed.

        Without its reference level, that is every coefficient of a factor, and the intercept.
        """
        size, draw = design.parametric_size, np.full(self.width, np.nan)
        draw[:size] = np.where(aliased[:size], np.nan, drawn[:size])
        draw[NullSpace.of(design, frames, aliased[:size], ~self.model.fit.aliased[:size]).columns] = np.nan
        for term in self.model.design.smooth:
            if (source := design.columns_of(term)) and not aliased[source].any():
                draw[term.columns] = drawn[source]
        return draw


def _with_levels(term: SmoothTerm, component: Component) -> SmoothTerm:
    """A random term with another number of levels, each under the penalties of its first."""
    width, before, after = component.width, term.size // component.width, component.size // component.width

    def repeated(root: Array) -> Array:
        if root.ndim == 1:
            return np.tile(root[:width], after)
        return np.kron(np.eye(after), root[: len(root) // before, :width])

    penalties = tuple(replace(one, root=repeated(one.root)) for one in term.penalties)
    return replace(
        term, component=component, penalties=penalties, null_dimension=term.null_dimension // before * after
    )


class PenalizedRefit(Refit):
    """Draws of a model that penalized IRLS fitted."""

    def __init__(self, model: FittedModel, frame: Frame, clusters: list[Clusters], reselect: bool) -> None:
        design, fit = model.design, model.fit
        super().__init__(model, design, frame, clusters)
        self._settings = replace(model.settings, robust=None)
        if not reselect:
            rho = fit.serial.rho if fit.serial else None
            self._settings = replace(self._settings, sp=tuple(fit.smoothing.values), rho=rho)
        self._counts_rows = bool(fit.serial) and all(one.are_whitened for one in clusters)
        self._builder = MatrixBuilder(LocalPartitions([frame]))
        design.matrix(self._builder)
        self._frame = one_frame(self._builder.chunks)
        smoothing = SmoothingParameters.of(design, self._settings.sp)
        self._log_sp = np.log(fit.smoothing.values[smoothing.is_free])
        coordinates = Coordinates(design, smoothing, fit.information)
        self._aliased, start = coordinates.aliased, design.orthogonalized(fit.coefficients)
        self._start = coordinates.reparameterization.inner(start)
        self._outcome = None
        if fit.family.fits_quantiles:
            self._outcome = fit.family.observe(frame, model.response), linear_predictors(model, frame)[0]
        self._saturated = (
            None if clusters or fit.serial or len(frame) < MERGED_ROWS else _shared_saturated(model, frame)
        )

    def _rows_of(self, drawn: Drawn) -> Frame:
        if self._counts_rows:  # a whitened row needs its previous one, drawn or not
            return self._frame.with_values(COUNT, np.bincount(drawn.rows, minlength=len(self._frame)))
        frame = (merged if self._saturated else Frame.take)(self._frame, drawn.rows)
        return as_new_series(frame, drawn.picks) if self.model.fit.serial else frame

    def _optimum(self, fitter: PenalizedFit, is_alike: bool) -> Optimum:
        fit, fitter.steps.saturated = self.model.fit, self._saturated
        if fit.serial and isinstance(fitter, SerialFit):
            optimum = fitter.nearest(self._log_sp, np.arctanh(fit.serial.rho))
        elif found := warm_start(fitter.steps, self._log_sp, self._start if is_alike else None, fit.scale):
            return found
        else:
            optimum = fitter.search(self._log_sp)
        separated = separated_terms(*fitter.estimates(optimum)) if fit.family.can_separate else ()
        self.refuse_failure(optimum.converged, separated)
        return optimum

    def __call__(self, drawn: Drawn) -> Array:
        model, family = self.model, self.model.fit.family
        design, frame = self.with_own_levels(self._rows_of(drawn), drawn.picks)
        builder = self._builder.resampled(frame, len(drawn.rows))
        if self._outcome and isinstance(family, QuantileFamily):
            family = family.for_draw(*self._outcome, drawn.rows)
        if family.is_categorical:
            family.validate(builder.frames, model.response)
        rotate = model.fit.information.is_rotated
        kind = fitter_class(design, family, is_serial=bool(model.fit.serial))
        fitter = kind(design, builder, family, model.response, self._settings, rotate=rotate)
        coordinates = fitter.problem.coordinates
        is_alike = fitter.problem.design is model.design and (coordinates.aliased == self._aliased).all()
        optimum = self._optimum(fitter, is_alike)
        coefficients = fitter.problem.reported(optimum.best.solution.coefficients)
        if is_alike:
            return coefficients
        # A smooth is lost if it has aliased directions beyond those that it has in the model.
        aliased = coordinates.aliased
        for before, after in zip(model.design.smooth, design.smooth, strict=True):
            aliased[after.columns] = aliased[after.columns].sum() > self._aliased[before.columns].sum()
        return self.comparable(fitter.problem.design, builder.frames, coefficients, aliased)


def _shared_saturated(model: FittedModel, frame: Frame) -> Saturated | None:
    """The saturated likelihood, if every draw of as many rows has the same one, up to a constant.

    The rest of the likelihood is linear in the weights, so a repeated row can then stand once.
    """
    family, scale = model.fit.family, model.fit.scale
    if len(family.free_params) or not family.weights_multiply_loss:
        return None
    value, slope, curvature = family.saturated(family.observe(frame, model.response), scale)
    if curvature and model.settings.known_scale is None:
        return None
    return Saturated(np.log(scale), Taylor(value, np.array([slope]), np.zeros((1, 1))))


def merged(frame: Frame, rows: Array) -> Frame:
    """The distinct rows, each weighted by the times that it was drawn."""
    counts = np.bincount(rows)
    frame = frame.take(distinct := np.flatnonzero(counts))
    return replace(frame, weights=prior_weights(frame) * counts[distinct])
