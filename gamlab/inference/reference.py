"""The t and normal reference distributions of single estimates."""

from typing import Any

from scipy import special

from gamlab.arguments import check_alpha


def two_sided_p(statistic: Any, df: Any) -> Any:
    """The p-value of t statistics on `df`, or of z statistics for None."""
    return 2 * (special.ndtr(-abs(statistic)) if df is None else special.stdtr(df, -abs(statistic)))


def critical_value(alpha: float, df: Any) -> Any:
    """How many standard errors a two-sided interval reaches: t on `df`, or normal for None."""
    check_alpha(alpha)
    return -(special.ndtri(alpha / 2) if df is None else special.stdtrit(df, alpha / 2))
