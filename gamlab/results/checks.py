"""The summary, tests and diagnostics."""

from __future__ import annotations

import pandas as pd

from gamlab.errors import GamlabError
from gamlab.inference.concurvity import Concurvity, overall_concurvity, pairwise_concurvity
from gamlab.inference.inflation import Inflation, variance_inflation
from gamlab.report.summary import Summary
from gamlab.results.base import Estimates
from gamlab.threads import single_blas


class Checks(Estimates):
    """The summary, tests and diagnostics."""

    def summary(self) -> Summary:
        """The model's report: coefficients with VIF, smooth terms with concurvity, and measures of fit.

        Returns
        -------
        Summary
            It prints as text, and has `as_html()`, `as_latex()` and the frames `parametric` and `smooth`.
        """
        with single_blas:
            return Summary(self.fitted)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def vif(self) -> pd.DataFrame:
        """The variance inflation of each parametric term, by the other terms and by the smooths.

        Returns
        -------
        pandas.DataFrame
            `gvif`, the number `df` of estimable columns, and `gvif_adj`, which is ``gvif ** (1 / (2 * df))``.
            Without smooths these are the figures of R's ``car::vif``.
        """
        with single_blas:
            found = variance_inflation(self.fitted)
        return pd.DataFrame(found.values(), [effect.label for effect in found], Inflation._fields)

    def concurvity(self, full: bool = True) -> pd.DataFrame:
        """The share of each term, from 0 to 1, that other terms could stand in for.

        Parameters
        ----------
        full : bool
            Whether to set each term against all the others together, or against one at a time.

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
                overall = overall_concurvity(self.fitted)
                return pd.DataFrame(overall.values(), list(overall), Concurvity._fields)
            pairs = pairwise_concurvity(self.fitted)
        index = pd.MultiIndex.from_tuples(list(pairs), names=["term", "other"])
        return pd.DataFrame(pairs.values(), index, Concurvity._fields)
