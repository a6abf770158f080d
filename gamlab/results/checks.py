"""The summary, tests, diagnostics and the bootstrap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gamlab.diagnostics.basis_checks import BasisCheck, basis_checks
from gamlab.diagnostics.concurvity import Concurvity, overall_concurvity, pairwise_concurvity
from gamlab.diagnostics.influence import influence
from gamlab.diagnostics.vif import Inflation, variance_inflation
from gamlab.effects.calibration import BINS, calibration_table, calibrations
from gamlab.errors import GamlabError
from gamlab.inference import hypotheses
from gamlab.inference.random_effects import random_effects
from gamlab.inference.smooth_tests import smooth_tests
from gamlab.inference.variance_components import VarianceComponent, variance_components
from gamlab.inference.wald import TermTest, covariance_of, parametric_test
from gamlab.prediction.quantiles import read_levels
from gamlab.resampling.bootstrap import bootstrap
from gamlab.results.base import BaseResults
from gamlab.results.bootstrap import Bootstrap
from gamlab.summary.coefficients import Presentation
from gamlab.summary.summary import Summary
from gamlab.threads import single_blas


class Checks(BaseResults):
    """The summary, tests, diagnostics and the bootstrap."""

    def summary(self, *, conf_int: bool = False, exponentiate: bool = False, alpha: float = 0.05) -> Summary:
        """The model's report: coefficients with VIF, smooth terms with concurvity, and measures of fit.

        Parameters
        ----------
        conf_int : bool
            Whether to add an interval for each coefficient.
        exponentiate : bool
            Whether to show the coefficients and their intervals as odds, rate or hazard ratios.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        Summary
            It prints as text, and has `as_html()`, `as_latex()`, `as_markdown()` and the frames `parametric`,
            `smooth` and `random`.
        """
        with single_blas:
            return Summary(self.fitted, Presentation(conf_int, exponentiate, alpha))

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def vif(self) -> pd.DataFrame:
        """The variance inflation of each parametric term, by the other terms and by the smooths.

        Returns
        -------
        pandas.DataFrame
            `gvif`, the number `df` of estimable columns, and `gvif_adj`, which is ``gvif ** (1 / (2 * df))``.
            Random effects inflate nothing. Without other smooths these are the figures of R's ``car::vif``.
        """
        with single_blas:
            found = variance_inflation(self.fitted)
        return pd.DataFrame(found.values(), [term.label for term in found], Inflation._fields)

    def concurvity(self, full: bool = True, *, random: bool = False) -> pd.DataFrame:
        """The share of each term, from 0 to 1, that other terms could stand in for.

        Parameters
        ----------
        full : bool
            Whether to set each term against all the others together, or against one at a time.
        random : bool
            Whether random effects take part, as in mgcv. By default they explain nothing, and have NaN.

        Returns
        -------
        pandas.DataFrame
            A row for each smooth term and for "para", the parametric terms; or for each pair (term, other).
            `worst` is the largest share of any function that the term could be, `observed` that of the
            fitted function, and `estimate` that of its basis as a whole.
        """
        if not self.fitted.design.smooth:
            raise GamlabError("Concurvity needs a smooth term, and this model has none. Use vif().")
        with single_blas:
            if full:
                overall = overall_concurvity(self.fitted, random)
                return pd.DataFrame(overall.values(), list(overall), Concurvity._fields)
            pairs = pairwise_concurvity(self.fitted, random)
        index = pd.MultiIndex.from_tuples(list(pairs), names=["term", "other"])
        return pd.DataFrame(pairs.values(), index, Concurvity._fields)

    def anova(self) -> pd.DataFrame:
        """Test each term, given all the others. `gamlab.anova` compares models.

        Returns
        -------
        pandas.DataFrame
            By term: `edf`, `ref_df`, `statistic` (F, or chi-squared if the scale is known) and `p_value`.
        """
        model = self.fitted
        parametric = [term for term in model.design.parametric if term.variables]
        with single_blas:
            tests = [parametric_test(model, term) for term in parametric] + smooth_tests(model)
        terms = [*parametric, *model.design.smooth]
        rows = [(model.edf(term), *test) for term, test in zip(terms, tests, strict=True)]
        return pd.DataFrame(rows, [term.label for term in terms], ["edf", *TermTest._fields])

    def check(self) -> pd.DataFrame:
        """Check whether each smooth's basis is large enough, as mgcv's ``k.check`` does.

        Returns
        -------
        pandas.DataFrame
            By term: its number `k` of coefficients, its `edf`, the `k_index` with its `p_value`, and any
            `advice`. An index well below 1 means that neighbouring residuals are alike.
        """
        labels = [term.label for term in self.fitted.design.smooth]
        with single_blas:
            return pd.DataFrame(basis_checks(self.fitted), labels, BasisCheck._fields)

    def calibration(
        self, q: float | Iterable[float] | None = None, *, bins: int = BINS, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Check along each covariate that the right share of the rows lies below each fitted quantile.

        Parameters
        ----------
        q : float or list of float, optional
            As in `predict_quantiles`.
        bins : int
            The most bins of about equal count for a numeric column. A factor has one for each level, unless
            it has over 50, and is then left out.
        alpha : float
            The chance that a bin of a true model lies outside its limits.

        Returns
        -------
        pandas.DataFrame
            By `variable`, `bin` and `quantile`: the count of `rows`, the share `below` the quantile, the
            binomial limits `lower` and `upper` of that share, and whether it is `outside` them.
        """
        return calibration_table(calibrations(self.fitted, read_levels(self.family, q), bins, alpha))

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """The smoothing parameters and the scale as standard deviations, as in mgcv's ``gam.vcomp``.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            `std_dev`, with limits `lower` and `upper` for those that REML or ML estimated.
        """
        found = variance_components(self.fitted, alpha)
        return pd.DataFrame(found.values(), list(found), VarianceComponent._fields)

    def random_effects(self, *, unconditional: bool = False) -> pd.DataFrame:
        """The estimate of each random intercept and slope in each level.

        Parameters
        ----------
        unconditional : bool
            Whether to allow for the uncertainty of the variances.

        Returns
        -------
        pandas.DataFrame
            `term`, `group`, `level`, `effect`, `estimate` and `std_error`. The error is that of predicting
            the level's own effect, and allows for the uncertainty of all the other coefficients.
        """
        return random_effects(self.fitted, covariance_of(self.fitted, unconditional))

    def influence(self) -> pd.DataFrame:
        """The influence of each row on the fit.

        Returns
        -------
        pandas.DataFrame
            On the index of the rows used: `leverage`, which adds up to the total edf, and `cooks_distance`.
        """
        return influence(self.fitted)

    def t_test(self, r_matrix: Any, *, unconditional: bool = False) -> Any:
        """Test linear hypotheses one by one: by t, or by z if the scale is known.

        Parameters
        ----------
        r_matrix : str, list of str, array or tuple
            As in statsmodels: text in the names of `params`, such as ``"x1 = x2, x3 = 1"``; a matrix R,
            for ``R @ params = 0``; or a pair ``(R, q)``. A Series or DataFrame is matched by its labels.
        unconditional : bool
            Whether to allow for the uncertainty of the smoothing parameters.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With `effect`, `sd`, `statistic`, `pvalue`, `conf_int()` and `summary_frame()`.
        """
        return hypotheses.t_test(self.fitted, r_matrix, unconditional)

    def wald_test(self, r_matrix: Any, *, unconditional: bool = False, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly: by F, or by chi-squared if the scale is known.

        Parameters
        ----------
        r_matrix, unconditional
            As for `t_test`.
        scalar : bool
            Has no effect. As statsmodels does with it, the test gives numbers rather than arrays.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With `statistic` and `pvalue`.
        """
        return hypotheses.wald_test(self.fitted, r_matrix, unconditional)

    def bootstrap(
        self, reps: int = 1000, seed: Any = None, *, cluster: Any = None, reselect: bool = True
    ) -> Bootstrap:
        """Fit the model again to rows, or groups of rows, drawn with replacement.

        Scalers, knots and constraints stay as they are, so that a coefficient means the same in each draw.
        Draws that fail are counted, and reported in a warning.

        Parameters
        ----------
        reps : int
            The number of draws.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same draws, on any number of cores.
        cluster : str, Series, array or False, optional
            Draw whole clusters of rows. Give the name of any column of the data, or the labels themselves.
            By default the model's own clusters are drawn, or else the groups of its random effects, or else
            its series or stretches of them. False draws single rows, whitened if errors are AR(1).
        reselect : bool
            Whether each draw chooses its smoothing parameters, and any estimated ``rho``, again.

        Returns
        -------
        Bootstrap
            With ``params``, ``bse``, ``conf_int()``, ``bands()`` and ``failed``.
        """
        return Bootstrap(self.fitted, bootstrap(self.fitted, reps, seed, cluster, reselect))
