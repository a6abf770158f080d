"""Marginal effects, as R's marginaleffects defines them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gamlab.arguments import as_list, check_choice, is_number
from gamlab.arrays import Array
from gamlab.effects import margins
from gamlab.effects.axes import Points, find_column, read_points
from gamlab.effects.checks import check_values
from gamlab.effects.contrasts import CONTRASTS, LabelledEstimates
from gamlab.effects.population import Population, new_population, training_population
from gamlab.effects.requests import confidence_of
from gamlab.effects.tables import exponentiated
from gamlab.errors import GamlabError, distinct_warnings, warn
from gamlab.fitting.fitted import FittedModel
from gamlab.prediction.predictors import find_terms
from gamlab.results.base import BaseResults
from gamlab.terms.base import Term

Names: TypeAlias = str | Iterable[str] | None


class Margins(BaseResults):
    """Predictions, slopes and comparisons on the response scale, averaged over the rows."""

    def avg_predictions(
        self,
        variable: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        hypothesis: str | None = None,
        adjust: str | None = None,
        newdata: Any = None,
        offset: Any = None,
        weights: bool | str = False,
        exclude: Names = None,
        alpha: float = 0.05,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Average the predicted means, as the rows are or with some columns set for all of them.

        Under a link for which shrunken random effects would bias the average, it allows for their spread.

        Parameters
        ----------
        variable : str or list of str, optional
            Columns to set, for every row, to each of their levels in turn. One with many numbers takes its
            minimum, quartiles and maximum.
        by : str or list of str, optional
            Columns whose observed values split the rows into groups.
        at : dict, optional
            By column, one value or several to set for every row.
        hypothesis : {"pairwise", "reference", "sequential"}, optional
            Compare the rows of the table: each pair, each with the first, or each with the one before.
        adjust : {"single-step", "holm", "bonferroni", "fdr"}, optional
            Adjust the whole table for multiplicity. "single-step" uses the correlations of the estimates, as
            Tukey's and Dunnett's methods do. "holm" has Bonferroni's intervals, and "fdr" unadjusted ones.
        newdata : DataFrame or dict, optional
            The rows to average over, by default those of the fit. `by` may then name any of its columns.
        offset, exclude, unconditional
            As in `predict`.
        weights : bool or str
            True weights the training rows by the fit's weights and trials. Text names a column of `newdata`.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            The columns of `variable`, `at` and `by`, then ``estimate``, ``std_error``, ``lower`` and
            ``upper``. A `hypothesis` adds its own column, ``statistic`` and ``p_value``. A family with
            categories adds ``category``, and one with several predictors ``predictor``.
        """
        model = self.fitted
        with distinct_warnings():
            axes, points = _axes(model, variable), _points(model, at)
            # A column that is set for every row no longer tells rows apart.
            set_names = {*_names(variable), *(at or ())}
            groups = [name for name in _names(by) if name not in set_names]
            population = _population(model, groups, newdata, offset, weights, exclude, [*axes, *points])
            estimates = margins.predictions(population, axes, points)
        estimates, figures = _tested(
            model, estimates, hypothesis, adjust, alpha, unconditional, newdata is None
        )
        return estimates.frame(figures if hypothesis else margins.with_mean_limits(model, estimates, figures))

    def avg_slopes(
        self,
        variable: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        hypothesis: str | None = None,
        adjust: str | None = None,
        newdata: Any = None,
        offset: Any = None,
        weights: bool | str = False,
        exclude: Names = None,
        alpha: float = 0.05,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Average the change in the mean for each unit of a column, through every term. Times count in days.

        Parameters
        ----------
        variable : str or list of str, optional
            By default, every column but the groups of random effects. A factor or a column of two values has
            no slope, and gives the differences of `avg_comparisons`.
        by, at, hypothesis, adjust, newdata, offset, weights, exclude, alpha, unconditional
            As in `avg_predictions`. A `hypothesis` compares the groups and the values of `at`.

        Returns
        -------
        pandas.DataFrame
            ``variable``, the columns of `at` and `by`, then ``estimate``, ``std_error``, ``statistic``,
            ``p_value``, ``lower`` and ``upper``.
        """
        model = self.fitted
        with distinct_warnings():
            axes, points = _axes(model, variable, exclude, or_all=True), _points(model, at)
            population = _population(model, _names(by), newdata, offset, weights, exclude, [*axes, *points])
            tables = [
                margins.comparisons(population, axis, points, "difference", "reference", None)
                if margins.is_discrete(model, population.terms, axis)
                else margins.slopes(population, axis, points)
                for axis in axes
            ]
        estimates, figures = _tested(
            model,
            LabelledEstimates.stacked(tables),
            hypothesis,
            adjust,
            alpha,
            unconditional,
            newdata is None,
        )
        return estimates.frame(figures)

    def avg_comparisons(
        self,
        variable: Names = None,
        by: Names = None,
        comparison: str = "difference",
        *,
        contrast: str = "reference",
        step: float | None = None,
        at: Mapping[str, Any] | None = None,
        hypothesis: str | None = None,
        adjust: str | None = None,
        newdata: Any = None,
        offset: Any = None,
        weights: bool | str = False,
        exclude: Names = None,
        alpha: float = 0.05,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Compare the average predictions with every row set to one level of a column, and to another.

        Parameters
        ----------
        variable : str or list of str, optional
            By default, every column but the groups of random effects. `at` may choose and order its levels,
            or give values of a number to compare.
        comparison : {"difference", "ratio", "odds_ratio"}
            Of the two averages. Ratios are tested against 1, and their intervals formed, on the log scale.
        contrast : {"reference", "pairwise", "sequential"}
            Each level against the first, each pair, or each against the one before.
        step : float, optional
            For a number, compare each row's value plus this with the value itself. The default is 1, or one
            day, unless the column has only two values.
        by, at, hypothesis, adjust, newdata, offset, weights, exclude, alpha, unconditional
            As in `avg_predictions`. A `hypothesis` compares the effects of the groups.

        Returns
        -------
        pandas.DataFrame
            ``level`` against ``reference``, both of ``variable``, with the columns of `avg_slopes`.
        """
        model = self.fitted
        check_choice("comparison", comparison, margins.COMPARISONS)
        check_choice("contrast", contrast, CONTRASTS)
        if not (step is None or is_number(step) and step):
            raise GamlabError(f"step= is a number other than zero, in days for times, not {step!r}.")
        with distinct_warnings():
            axes, points = _axes(model, variable, exclude, or_all=True), _points(model, at)
            population = _population(model, _names(by), newdata, offset, weights, exclude, [*axes, *points])
            tables = [
                margins.comparisons(population, axis, points, comparison, contrast, step) for axis in axes
            ]
        operator = "-" if comparison == "difference" else "/"
        estimates, figures = _tested(
            model,
            LabelledEstimates.stacked(tables),
            hypothesis,
            adjust,
            alpha,
            unconditional,
            newdata is None,
            operator,
        )
        return estimates.frame(figures if comparison == "difference" else exponentiated(figures))


def _names(names: Names) -> list[str]:
    found = [] if names is None else as_list(names)
    if isinstance(names, Mapping) or not all(isinstance(name, str) for name in found):
        raise GamlabError("variable= and by= take the names of columns. Give values with at=.")
    return list(dict.fromkeys(found))


def _terms(model: FittedModel, exclude: Names) -> list[Term]:
    excluded = find_terms(model, exclude)
    return [term for term in model.design.terms if term not in excluded]


def _axes(model: FittedModel, variable: Names, exclude: Names = None, *, or_all: bool = False) -> list[str]:
    axes = [find_column(model.variables, name, "variable=") for name in _names(variable)]
    if or_all and not (axes := axes or margins.default_axes(model, _terms(model, exclude))):
        raise GamlabError("The model has no covariate to take an effect of.")
    return axes


def _points(model: FittedModel, at: Mapping[str, Any] | None) -> Points:
    check_values(model.variables, points := read_points(model.variables, at))
    return points


def _population(
    model: FittedModel,
    by: list[str],
    newdata: Any,
    offset: Any,
    weights: bool | str,
    exclude: Names,
    moving: list[str],
) -> Population:
    if not isinstance(weights, bool | str):
        raise GamlabError("weights= is True for the fit's own weights, or the name of a column of newdata.")
    if newdata is not None:
        return new_population(model, _terms(model, exclude), by, weights, newdata, offset, moving)
    if offset is not None:
        raise GamlabError("offset= describes new rows, so it needs newdata.")
    return training_population(model, _terms(model, exclude), by, weights)


def _tested(
    model: FittedModel,
    estimates: LabelledEstimates,
    hypothesis: str | None,
    adjust: str | None,
    alpha: float,
    unconditional: bool,
    is_sample: bool,
    operator: str = "-",
) -> tuple[LabelledEstimates, dict[str, Array]]:
    """If the rows are a sample, so are their groups, apart from those that the table names."""
    labels = estimates.labels if estimates.labels is not None else pd.DataFrame()
    named = {*estimates.places, *labels.get("variable", ())} if is_sample else None
    estimates = estimates if hypothesis is None else estimates.compared(hypothesis, operator)
    figures = estimates.figures(model, confidence_of(model, unconditional, alpha), adjust, named)
    if np.isnan(figures["estimate"]).any():
        warn(
            "Some averages are NaN: they need predictions that the fit cannot give, as for a combination of "
            "levels that the training rows lack. Use by= or newdata= to keep to the rows that allow them."
        )
    return estimates, figures
