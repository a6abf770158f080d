"""Fitting a model with local smoothers again to resampled rows."""

from __future__ import annotations

import numpy as np

from gamlab.arrays import Array
from gamlab.blocks.survey import Survey
from gamlab.data.frame import Frame
from gamlab.data.partitions import LocalPartitions
from gamlab.design.variables import Training
from gamlab.errors import GamlabError
from gamlab.fitting.backfitting.backfit import backfit
from gamlab.fitting.backfitting.surrogate import with_smooths
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.separation import separated_terms
from gamlab.formula.model import ParsedModel
from gamlab.inference.bootstrap_bands import BandGrid
from gamlab.inference.refits import comparable, nested_smooths, refuse_failure, with_own_levels
from gamlab.inference.resampling import Clusters, Drawn
from gamlab.progress import progress_bar
from gamlab.threads import serial


class BackfitRefit:
    """Draws of a model with curves that no coefficients describe. Its other terms keep their columns.

    A draw is the coefficients, followed by each local curve's values on its grid, at its label's `spans`.
    """

    def __init__(self, model: FittedModel, frame: Frame, clusters: Clusters | None, reselect: bool) -> None:
        if not reselect:
            raise GamlabError("reselect=False cannot hold local smoothers. Give each its df or span instead.")
        self.model, self._frame = model, frame
        smooths = model.design.predictors[0].smooths
        self._design = with_smooths(model.design, [smooth for smooth in smooths if not smooth.spec.is_local])
        self.nested = nested_smooths(self._design, frame, clusters)
        local = [effect for effect in model.design.smooth if effect.label in model.fit.curves]
        self._grids = {effect.label: BandGrid.of(model, effect).frame for effect in local}
        self._means = {label: curve.values(frame).mean() for label, curve in model.fit.curves.items()}
        self.spans, self.width = {}, model.design.size
        for label, grid in self._grids.items():
            self.spans[label] = slice(self.width, self.width + len(grid))
            self.width += len(grid)

    def __call__(self, drawn: Drawn) -> Array:
        """The draw, with NaN for what it cannot estimate. A failed fit raises."""
        model, design, frame = self.model, self._design, self._frame.take(drawn.rows)
        for smooth in self.nested:
            design, frame = with_own_levels(design, frame, smooth, drawn.picks)
        variables, frames = model.variables, LocalPartitions([frame])
        parsed = ParsedModel(model.spec, variables.expressions, {}, variables.functions)
        training = Training(parsed, variables, frames, 0, 0, LocalPartitions([(len(frame), None)]))
        with serial(), progress_bar() as silent:
            design, fit, rows = backfit(
                training, design, Survey(frames), model.fit.family, model.settings, silent
            )
        refuse_failure(model, fit.converged, separated_terms(design, fit, rows))
        draw = np.empty(self.width)
        draw[: model.design.size] = comparable(model, design, frames, fit.coefficients, fit.aliased)
        for label, span in self.spans.items():
            # A fit centres its curves on its own rows. Here they are centred as the model's are.
            curve = fit.curves[label]
            shift = (curve.values(self._frame).mean() - self._means[label]) * model.spec.predictors[
                0
            ].intercept
            draw[span] = curve.values(self._grids[label]) - shift
            draw[0] += shift
        return draw
