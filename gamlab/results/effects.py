"""Effects as tidy frames, and draws from the fitted model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamlab.arguments import as_list, check_choice, check_count, check_size, generator
from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.data.partitions import LocalPartitions
from gamlab.effects.axes import read_points
from gamlab.effects.requests import EffectRequest, confidence_of
from gamlab.effects.slopes import slopes
from gamlab.effects.tables import tidy
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.inference.shapes import Shapes
from gamlab.inference.wald import covariance_of
from gamlab.prediction import simulation
from gamlab.prediction.evaluation import portable_for_means
from gamlab.prediction.predictors import find_terms
from gamlab.results.labels import numbered
from gamlab.results.new_rows import over_rows, response_frame, weights_of
from gamlab.results.plots import Plots
from gamlab.terms.base import Term


class Effects(Plots):
    """Effects as tidy frames, their plots, and draws from the fitted model."""

    def smooth_estimates(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "link",
        reference: Any = None,
        exponentiate: bool = False,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """Evaluate terms over the range of their covariates, with intervals.

        Parameters
        ----------
        terms : str or list of str, optional
            Labels of smooth or parametric terms. By default, every smooth.
        n : int, optional
            The points along each covariate: by default 100 for a curve and 40 for a surface.
        at : dict, optional
            By column, a value or values to use in place of the grid, or of the typical value.
        scale : {"link", "response"}
            The term's share of the linear predictor; or the predicted mean, with other columns at their mean
            or commonest level, and with other random effects and exposures left out.
        reference : dict or value, optional
            Show the prediction less that at this value of a column, such as ``{"age": 50}``, through every
            term that reads the column. The band has no width there. A bare value serves for a single curve.
        exponentiate : bool
            Whether to turn the link scale into ratios: of odds, rates or hazards, as the link has it.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Whether each curve's intervals hold jointly at all its points, rather than one at a time.
        unconditional : bool
            Whether to allow for the uncertainty of the smoothing parameters.
        seed : int or None
            For the draws behind simultaneous intervals.

        Returns
        -------
        pandas.DataFrame
            ``term``, the columns that vary and those that were held, then ``estimate``, ``std_error``,
            ``lower`` and ``upper``. Combinations of levels that the training rows lack are left out.
        """
        request = EffectRequest.checked(
            self.fitted,
            terms,
            n,
            at,
            alpha,
            simultaneous,
            unconditional,
            seed,
            scale=scale,
            reference=reference,
            exponentiate=exponentiate,
        )
        return tidy(request.estimates())

    def derivatives(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        variable: str | None = None,
        order: int = 1,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """Find where terms rise and fall, on the scale of the linear predictor. Times count in days.

        Parameters
        ----------
        terms, n, at, alpha, simultaneous, unconditional, seed
            As in `smooth_estimates`.
        variable : str, optional
            The column to differentiate along, or a covariate such as ``log(x)``. By default, each column.
        order : {1, 2}

        Returns
        -------
        pandas.DataFrame
            The columns of `smooth_estimates`, with ``variable``, and ``sign``: 1 or -1 where the interval
            lies above or below zero, and otherwise 0.
        """
        request = EffectRequest.checked(
            self.fitted, terms, n, at, alpha, simultaneous, unconditional, seed, along=variable
        )
        pairs = request.derivative_axes(variable, order)
        return tidy([request.derivative(effect, axis, order) for effect, axis in pairs], with_sign=True)

    def differences(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        group_means: bool = True,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """Compare the curves of each pair of levels, on the scale of the linear predictor.

        Parameters
        ----------
        terms : str or list of str, optional
            By default, every smooth with a factor ``by``, or with ``bs="fs"`` or ``"sz"``.
        group_means : bool
            Whether to compare whole predictions, with other columns at their typical values. If not, only
            the terms that vary along the curve count, so only shapes are compared.
        n, at, alpha, simultaneous, unconditional, seed
            As in `smooth_estimates`. `at` may choose and order the levels.

        Returns
        -------
        pandas.DataFrame
            The curve of ``level`` less that of ``reference``, both levels of ``factor``, with the columns of
            `smooth_estimates` and the ``sign`` of `derivatives`.
        """
        request = EffectRequest.checked(
            self.fitted, terms, n, at, alpha, simultaneous, unconditional, seed, totals=group_means
        )
        return tidy(request.differences(), with_sign=True)

    def slopes(
        self,
        x: str,
        by: str | Iterable[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """The change in the linear predictor for each unit of a column, within each group.

        Other numbers, and `x` itself, stand at their means. Other factors that interact with `x` are averaged
        with equal weights. Random slopes count only if their groups are in `by`, and offsets never do.

        Parameters
        ----------
        x : str
            A numeric column of the data, however the formula transforms it.
        by : str or list of str, optional
            Columns to break the slope down by. One with many numbers stands at its minimum, mean and maximum.
        at : dict, optional
            By column, one value or several to stand at, such as ``{"age": [10, 50]}``.
        alpha : float
            One minus the confidence level.
        unconditional : bool
            Whether to allow for the uncertainty of the smoothing parameters.

        Returns
        -------
        pandas.DataFrame
            The columns of `by` and `at` and those that were held, then ``estimate``, ``std_error``,
            ``statistic``, ``p_value``, ``lower`` and ``upper``. A slope that the rows cannot identify is NaN.
            A family with several predictors adds ``predictor``.
        """
        model, confidence = self.fitted, confidence_of(self.fitted, unconditional, alpha)
        table = slopes(model, x, [] if by is None else as_list(by), read_points(model.variables, at))
        return table.frame(table.figures(model, confidence, None))

    def simulate(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        draws: int = 100,
        seed: int | None = None,
        fixed_coefficients: bool = False,
        unconditional: bool = False,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Draw coefficients from their normal posterior, and from those, means or new responses.

        Each draw keeps the shapes of the terms that have one.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            By default, the training rows that were used.
        type : {"response", "mean", "coefficients"}
        draws : int
        seed : int, optional
            One seed gives the same coefficients under every `type`.
        fixed_coefficients : bool
            Whether to keep the coefficients at their estimates, as R's ``simulate`` does.
        unconditional, exclude, offset, weights
            As in `get_prediction`.

        Returns
        -------
        pandas.DataFrame
            For coefficients, a row for each draw. Otherwise the rows of `newdata`, with columns ``draw_1``,
            ``draw_2`` and so on; further means add ``draw_1.1``, as in `predict`. Binomial responses
            are proportions, and categories are labels.
        """
        model = self.fitted
        check_choice("type", type, ("response", "mean", "coefficients"))
        check_count("draws", draws, 1, 1_000_000)
        check_size(draws, model.design.size, "The draws of the coefficients", "Ask for fewer at a time.")
        rng = generator(seed)
        covariance = covariance_of(model, unconditional)
        errors = covariance.draw(rng, draws) * (not fixed_coefficients)
        if shapes := Shapes.of(model):
            errors = shapes.projected(errors, covariance)
        if type == "coefficients":
            if any(argument is not None for argument in (newdata, exclude, offset, weights)):
                raise GamlabError(
                    "Coefficients need no rows: leave out newdata, exclude, offset and weights."
                )
            index = pd.RangeIndex(1, draws + 1, name="draw")
            return pd.DataFrame(self.params.to_numpy() + errors.T, index, list(model.design.names))
        excluded = find_terms(model, exclude)
        own_seed, with_noise = int(rng.integers(2**63)), type == "response"
        compute = partial(_drawn_frame, portable_for_means(model), excluded, errors, own_seed, with_noise)
        if model.training and isinstance(model.training.frames, LocalPartitions) and newdata is None:
            # Each part has its own noise, and the fit's parts depend on the number of cores.
            whole = LocalPartitions([one_frame(model.training.frames)])
            model = replace(model, training=replace(model.training, frames=whole))
        weights = weights_of(model, newdata, weights) if with_noise else weights
        return over_rows(model, newdata, compute, excluded, offset, weights)


def _drawn_frame(
    model: FittedModel, excluded: list[Term], errors: Array, seed: int, with_noise: bool, frame: Frame
) -> pd.DataFrame:
    drawn = simulation.draw_rows(model, excluded, errors, frame, seed, with_noise=with_noise)
    names = [
        numbered(f"draw_{draw + 1}", column)
        for column in range(len(drawn))
        for draw in range(errors.shape[1])
    ]
    values = drawn[0] if len(drawn) == 1 else np.hstack(list(drawn))
    if with_noise:
        return response_frame(model, values, frame.index, names)
    return pd.DataFrame(values, frame.index, names, copy=False)
