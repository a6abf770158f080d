"""The t and normal reference distributions of single estimates."""

from typing import Any

from scipy import special

from gamlab.errors import GamlabError


def two_sided_p(statistic: Any, df: float | None) -> Any:
    """The p-value of t statistics on `df`, or of z statistics for None."""
    return 2 * (special.ndtr(-abs(statistic)) if df is None else special.stdtr(df, -abs(statistic)))


def critical_value(alpha: float, df: float | None) -> float:
    """How many standard errors a two-sided interval reaches: t on `df`, or normal for None."""
    if not 0 < alpha < 1:
        raise GamlabError(f"alpha must lie between 0 and 1, such as 0.05 for 95% intervals. Got {alpha!r}.")
    return -float(special.ndtri(alpha / 2) if df is None else special.stdtrit(df, alpha / 2))
