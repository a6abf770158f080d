"""From effect tables to panels: which picture suits each, and what goes with it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np

from gamlab.arrays import Array
from gamlab.data.columns import Column
from gamlab.data.frame import Frame
from gamlab.errors import GamlabError
from gamlab.families.categorical import CategoricalFamily
from gamlab.fitting.fitted import FittedModel
from gamlab.fitting.problem import Outcome
from gamlab.inference import effects
from gamlab.inference.effects import EffectTable
from gamlab.inference.glimpse import distances_to_data, glimpse
from gamlab.inference.grids import Points
from gamlab.inference.requests import Request, check_choice
from gamlab.inference.residuals import working_residuals
from gamlab.inference.views import View
from gamlab.report.plots import canvas, captions
from gamlab.report.plots.canvas import Panel
from gamlab.report.plots.curves import draw_curves
from gamlab.report.plots.levels import NAMED_LEVELS, draw_levels, draw_ranked
from gamlab.report.plots.sketch import Sketch, place_text, split
from gamlab.report.plots.surfaces import Surface, contour_levels, draw_contours, draw_relief

_MOST_CURVES = 60
_CURVE_POINTS, _CONTOUR_POINTS = 200, 70


@dataclass(frozen=True, eq=False)
class Painter:
    """Turns a request into panels. The options are those of `GAMResults.plot`."""

    request: Request
    rug: bool = True
    residuals: bool = False
    surface: str = "contour"
    too_far: float | None = 0.1

    def __post_init__(self) -> None:
        check_choice("surface", self.surface, ("contour", "3d", "std_error"))
        if self.too_far is not None and not (isinstance(self.too_far, int | float) and self.too_far > 0):
            raise GamlabError(
                f"too_far= is a positive share of the axes, or None for no mask, not {self.too_far!r}."
            )
        if self.residuals:
            self.model.rows("Plotting partial residuals")
            family = self.model.fit.family
            is_additive = all(link.name == "identity" for link in family.links)
            if self.request.on_response and (isinstance(family, CategoricalFamily) or not is_additive):
                raise GamlabError(
                    'Partial residuals lie on the scale of the link. Use scale="link" with them.'
                )

    @property
    def model(self) -> FittedModel:
        return self.request.model

    @cached_property
    def _rows(self) -> tuple[Frame, Outcome] | None:
        is_wanted = self.model.training and (self.rug or self.residuals)
        return glimpse(self.model, "A rug") if is_wanted else None

    def terms(self) -> list[Panel]:
        """The panels of every term."""
        canvas.check_panel_count(len(self.request.views))
        panels = []
        for view in self.request.views:
            request, note = self._for_display(view)
            (table,) = request.estimates()
            quantity = captions.effect_name(self.model, view)
            if request.on_response:
                quantity = captions.mean_name(self.model, view.predictor)
                quantity += " at zero offset" * bool(self.model.variables.offsets[view.predictor])
            sketch = self._sketch(table, captions.title(self.model, view) + note, quantity, marks_sign=False)
            panels += self._panels(replace(sketch, residuals=self._partial_residuals(table, sketch.rows)))
        return panels

    def derivatives(self, variable: str | None, order: int) -> list[Panel]:
        """A panel for each term and each of its covariates."""
        panels = []
        for table in self.request.derivatives(variable, order):
            kind, name = (
                ("Slope", "Second derivative")[order - 1],
                captions.predictor_name(self.model, table.view.predictor),
            )
            quantity = f"{kind} in {table.notes['variable']} of {name}"
            panels += self._panels(self._sketch(table, table.view.label, quantity, marks_sign=True))
        return panels

    def differences(self, group_means: bool) -> list[Panel]:
        """A panel for each pair of levels."""
        panels = []
        for table in self.request.differences(group_means):
            title = f"{table.view.label}, {table.notes['level']} − {table.notes['reference']}"
            quantity = f"Difference in {captions.predictor_name(self.model, table.view.predictor)}"
            panels += self._panels(self._sketch(table, title, quantity, marks_sign=True))
        return panels

    def _for_display(self, view: View) -> tuple[Request, str]:
        """A request with a grid fine enough to look smooth, and no more curves or bands than can be seen."""
        request, note = self.request.only(view), ""
        ticks = request.ticks(view)
        free = [axis for axis in view.numbers if len(ticks[axis.name]) > 1]
        curves = prod(len(ticks[axis.name]) for axis in view.factors)
        is_surface = len([axis for axis in free if axis.name not in request.at]) > 1
        if is_surface:
            canvas.check_panel_count(curves)
        elif free and curves > _MOST_CURVES:
            name = max((axis.name for axis in view.factors), key=lambda name: len(ticks[name]))
            chosen = np.unique(np.linspace(0, len(ticks[name]) - 1, _MOST_CURVES).astype(int))
            request = replace(request, at=request.at | {name: ticks[name][chosen]})
            note = f" ({len(chosen)} of {len(ticks[name]):,} levels)" * (len(chosen) < len(ticks[name]))
        if is_surface or (free and curves > len(canvas.COLOURS)):
            request = replace(request, confidence=replace(request.confidence, simultaneous=False))
        if not is_surface:
            return replace(request, n=request.n or _CURVE_POINTS), note
        return replace(request, n=request.n or (None if self.surface == "3d" else _CONTOUR_POINTS)), note

    def _sketch(self, table: EffectTable, title: str, quantity: str, marks_sign: bool) -> Sketch:
        values = self._rows[0].values if self._rows else {}
        rows = {axis.name: values[axis.name] for axis in table.view.axes if axis.name in values}
        if table.view.by in rows and table.view.by in table.points:
            shown = np.isin(rows[table.view.by], table.points[table.view.by])
            rows = {name: own[shown] for name, own in rows.items()}
        return Sketch(table, title, quantity, not self.request.on_response, marks_sign, rows, None, self.rug)

    def _partial_residuals(self, table: EffectTable, rows: Points) -> Array | None:
        """The drawn function at each row plus its working residual, where one curve or point stands for it."""
        view = table.view
        if not (self.residuals and self._rows) or view.multipliers or len(view.numbers) > 1:
            return None
        if len(rows) < len(table.axes):
            return None
        frame, outcome = self._rows
        residuals = working_residuals(self.model.fit, outcome, view.predictor)
        if view.by:
            residuals = residuals[np.isin(frame.values[view.by], table.points[view.by])]
        if self.request.on_response:
            return effects.predictor_at(self.model, view.predictor, rows).values + residuals
        return effects.term_at(self.model, view, rows).values + residuals

    def _panels(self, sketch: Sketch) -> list[Panel]:
        table, view = sketch.table, sketch.table.view
        sizes = {axis.name: len(np.unique(table.points[axis.name])) for axis in table.axes}
        varying = [axis for axis in table.axes if sizes[axis.name] > 1] or [table.axes[0]]
        held = [
            axis for axis in table.axes if axis not in varying and (axis.name != view.by or view.is_whole)
        ]
        units = [axis for axis in held if axis.name in view.multipliers and axis.name not in self.request.at]
        if units:
            held = [axis for axis in held if axis not in units]
            sketch = replace(
                sketch, quantity=f"{sketch.quantity} per unit of {' × '.join(axis.name for axis in units)}"
            )
        sketch = _placed(sketch, held, {name: values[0] for name, values in table.points.items()}, table)
        numbers = [axis for axis in varying if axis in view.numbers]
        # A few values that at= gives to a number are slices, like the levels of a factor.
        numbers = [
            axis
            for axis in numbers
            if axis.name not in self.request.at or sizes[axis.name] > len(canvas.COLOURS)
        ][:2] or numbers[:1]
        others = [axis for axis in varying if axis not in numbers]
        if len(numbers) == 2:
            return self._surfaces(sketch, (numbers[0], numbers[1]), others)
        if numbers and sizes[numbers[0].name] > 1:
            return [Panel(partial(draw_curves, sketch, numbers[0], others))]
        x, *others = varying
        combinations = prod(sizes[axis.name] for axis in others)
        if view.is_random and sizes[x.name] * combinations > NAMED_LEVELS:
            facets = [axis for axis in others if axis not in view.axes or axis.name == view.by]
            parts = (_placed(sketch, facets, *part) for part in split(table, facets))
            return [Panel(partial(draw_ranked, part)) for part in parts]
        if combinations <= len(canvas.COLOURS):
            return [Panel(partial(draw_levels, sketch, x, others))]
        canvas.check_panel_count(combinations)
        parts = (_placed(replace(sketch, residuals=None), others, *part) for part in split(table, others))
        return [Panel(partial(draw_levels, part, x, [])) for part in parts]

    def _surfaces(self, sketch: Sketch, axes: tuple[Column, Column], facets: list[Column]) -> list[Panel]:
        view, figure = sketch.table.view, "std_error" if self.surface == "std_error" else "estimate"
        if figure == "std_error":
            sketch = replace(
                sketch, quantity=f"Standard error of {sketch.quantity[0].lower()}{sketch.quantity[1:]}"
            )
        sketches, surfaces = [], []
        for place, part in split(sketch.table, facets):
            surface = Surface.of(part, *axes, figure)
            level = int(part.points[view.by][0]) if view.by in part.points else None
            distances = (
                distances_to_data(self.model, view, level, axes, surface.ticks) if self.too_far else None
            )
            if distances is not None:
                surface = surface.within((self.too_far or 0) - distances, trimmed=self.surface != "3d")
            sketches.append(_placed(sketch, facets, place, part))
            surfaces.append(surface)
        levels = contour_levels(surfaces)
        draw, projection = (draw_relief, "3d") if self.surface == "3d" else (draw_contours, None)
        return [
            Panel(partial(draw, *pair, levels), projection) for pair in zip(sketches, surfaces, strict=True)
        ]


def _placed(sketch: Sketch, axes: list[Column], place: Points, part: EffectTable) -> Sketch:
    """The sketch of one part of a table, with the values that define it in its title."""
    return replace(sketch, table=part, title=f"{sketch.title}\n{place_text(axes, place)}".strip())
