"""Where a smooth or a density is drawn. Importing this module loads matplotlib."""

from typing import Any

from matplotlib.axes import Axes

from gamlab.errors import GamlabError
from gamlab.figures import new_figure


def given_or_new(ax: Any) -> Any:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return new_figure().subplots()
    if not isinstance(ax, Axes):
        raise GamlabError(f"ax= takes one set of matplotlib axes, not {type(ax).__name__}.")
    return ax
