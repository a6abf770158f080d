"""The figure that every plot starts from. Importing this module loads matplotlib."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class ShownOnce(Figure):
    """A figure that a notebook shows as a cell's value, or else when the cell ends, but not both."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)


def new_figure(**options: Any) -> Figure:
    return plt.figure(layout="constrained", FigureClass=ShownOnce, **options)
