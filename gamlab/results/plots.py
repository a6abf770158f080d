"""Plots of the terms and of the residuals. Each imports matplotlib when it is first called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gamlab.arguments import as_list
from gamlab.effects.axes import read_points
from gamlab.effects.calibration import BINS
from gamlab.effects.requests import EffectRequest
from gamlab.errors import distinct_warnings
from gamlab.prediction.quantiles import read_levels
from gamlab.results.base import BaseResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gamlab.plots.layout import Pages


class Plots(BaseResults):
    """Plots of the terms and of the residuals."""

    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        scale: str = "link",
        reference: Any = None,
        exponentiate: bool = False,
        residuals: bool = False,
        rug: bool = True,
        surface: str = "contour",
        too_far: float | None = 0.1,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        ax: Any = None,
    ) -> Figure | Pages:
        """Draw terms with their intervals.

        Parameters
        ----------
        terms : str or list of str, optional
            By default every term, parametric ones included.
        scale, reference, exponentiate, n, at, alpha, simultaneous, unconditional, seed
            As in `smooth_estimates`.
        residuals : bool
            Whether to add partial residuals to curves and levels.
        rug : bool
            Whether to mark where the training rows lie, if the model has them.
        surface : {"contour", "3d", "std_error"}
            For terms of two or more numbers: contours, a surface, or contours of the standard error.
        too_far : float or None
            Contours are blank, and surfaces a bare mesh, beyond this distance from the data. Each covariate's
            range counts as one.
        ax : matplotlib.axes.Axes or sequence of them, optional
            Where to draw, one for each panel. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure or list of them
            More than 48 panels come as pages of 12, in a list whose `savefig` writes them all.
        """
        from gamlab.plots.layout import paged
        from gamlab.plots.terms import TermPlotter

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
            all_terms=True,
        )
        return paged(TermPlotter(request, rug, residuals, surface, too_far).terms(), ax)

    def plot_derivatives(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        variable: str | None = None,
        order: int = 1,
        rug: bool = True,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        ax: Any = None,
    ) -> Figure | Pages:
        """Draw `derivatives`, with a thick line where the band excludes zero.

        It takes the same arguments, and the `rug` and `ax` of `plot`.
        """
        from gamlab.plots.layout import paged
        from gamlab.plots.terms import TermPlotter

        request = EffectRequest.checked(
            self.fitted, terms, n, at, alpha, simultaneous, unconditional, seed, along=variable
        )
        return paged(TermPlotter(request, rug).derivatives(variable, order), ax)

    def plot_differences(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        group_means: bool = True,
        rug: bool = True,
        n: int | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        ax: Any = None,
    ) -> Figure | Pages:
        """Draw `differences`, with a thick line where the band excludes zero.

        It takes the same arguments, and the `rug` and `ax` of `plot`.
        """
        from gamlab.plots.layout import paged
        from gamlab.plots.terms import TermPlotter

        request = EffectRequest.checked(
            self.fitted, terms, n, at, alpha, simultaneous, unconditional, seed, totals=group_means
        )
        return paged(TermPlotter(request, rug).differences(), ax)

    def plot_centiles(
        self,
        x: str | None = None,
        q: float | Iterable[float] | None = None,
        *,
        by: str | Iterable[str] | None = None,
        at: Mapping[str, Any] | None = None,
        points: bool | None = None,
        ax: Any = None,
    ) -> Figure | Pages:
        """Draw quantiles of the response along a covariate, as on a growth chart.

        Other columns stand at their mean or commonest level, and weights at their median. The curves include
        the spread between the groups of a random effect, unless `by` or `at` names them.

        Parameters
        ----------
        x : str, optional
            A numeric column. By default, that of the first smooth.
        q : float or list of float, optional
            As in `predict_quantiles`.
        by : str or list of str, optional
            Factors, with a panel for each of their levels.
        at : dict, optional
            By column, a value or values to stand at, with a panel for each. Those of `x` replace its grid.
        points : bool, optional
            Whether to draw the rows at each panel's levels, out of at most 5,000. By default they are drawn
            unless another number or an offset is held, since the curves then do not describe them.
        ax : matplotlib.axes.Axes or sequence of them, optional
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure or list of them
        """
        from gamlab.plots.centiles import centile_panels
        from gamlab.plots.layout import paged

        model, factors = self.fitted, [] if by is None else as_list(by)
        levels, places = read_levels(self.family, q), read_points(model.variables, at)
        with distinct_warnings():
            return paged(centile_panels(model, x, levels, factors, places, points), ax)

    def plot_calibration(
        self,
        q: float | Iterable[float] | None = None,
        *,
        bins: int = BINS,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Figure | Pages:
        """Draw `calibration`, a panel for each covariate. It takes the same arguments, and `plot`'s `ax`."""
        from gamlab.plots.calibration import calibration_panels
        from gamlab.plots.layout import paged

        return paged(calibration_panels(self.fitted, read_levels(self.family, q), bins, alpha), ax)

    def plot_diagnostics(
        self, *, residuals: str | None = None, alpha: float = 0.05, seed: int | None = 0, ax: Any = None
    ) -> Figure:
        """Draw a QQ plot, residuals against the linear predictor, and observed against fitted.

        A fourth panel has the residuals' autocorrelation: along a time covariate, or else in the order of
        the rows. For counts, a fifth has a hanging rootogram. A large fit shows 5,000 rows.
        Orange lines join the means of bins. A Cox model has a Cox-Snell plot, its deviance or "martingale"
        residuals, and the Schoenfeld residuals of up to four terms, the least proportional first. Quantile
        regression has the panels of `plot_calibration`, and the autocorrelation. ``mvn`` has the first two
        panels for each response, of its Pearson residuals.

        Parameters
        ----------
        residuals : {"quantile", "deviance", "pearson", "whitened"}, optional
            By default quantile residuals, randomized for a discrete family. Quasi families have none, and
            take deviance residuals. With AR(1) errors, the default is whitened ones.
        alpha : float
            One minus the pointwise level of the QQ plot's simulated envelope, and of the autocorrelations'
            band.
        seed : int or None
            For the randomization and the envelope.
        ax : sequence of matplotlib.axes.Axes, optional
            Axes for the first three panels, or for more. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gamlab.plots.diagnostics import diagnostic_panels
        from gamlab.plots.hazards import hazard_panels
        from gamlab.plots.layout import compose

        if self.fitted.spec.follow_up:
            panels = hazard_panels(self.fitted, residuals, alpha)
        else:
            panels = diagnostic_panels(self.fitted, residuals, alpha, seed)
        return compose(panels if ax is None else panels[: max(np.size(ax), 3)], ax)
