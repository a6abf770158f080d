"""Example data that needs no download."""

from importlib import resources

import numpy as np
import pandas as pd

__all__ = ["auto", "housing"]


def auto() -> pd.DataFrame:
    """Fuel consumption of 392 cars of 1970 to 1982.

    The Auto MPG data of R. Quinlan, from the UCI Machine Learning Repository, under CC BY 4.0, without the
    cars' names and the six incomplete rows.

    Returns
    -------
    pandas.DataFrame
        ``mpg``, ``cylinders``, ``displacement``, ``horsepower``, ``weight`` (pounds), ``acceleration``
        (seconds to 60 mph), ``year``, and ``origin`` (1 America, 2 Europe, 3 Japan).
    """
    with resources.files(__name__).joinpath("auto.csv").open() as file:
        return pd.read_csv(file)


def housing(rows: int = 600, seed: int = 0) -> pd.DataFrame:
    """Simulated house prices.

    Parameters
    ----------
    rows : int
    seed : int

    Returns
    -------
    pandas.DataFrame
        ``y``, the price in thousands; ``area`` in square metres; ``zone`` (centre, inner or outer);
        ``age`` in years, which lowers the price until houses become historic; ``x``, the kilometres to a
        motorway, whose effect differs by ``group`` (a or b); and ``rooms``, which follows the area and has
        no effect of its own.
    """
    # NumPy promises that this generator's stream never changes, so the printed examples stay true.
    rng = np.random.RandomState(seed)
    area, age, x = (
        rng.uniform(40, 200, rows).round(1),
        rng.uniform(0, 100, rows).round(1),
        rng.uniform(0, 10, rows),
    )
    zone, group, x = rng.randint(3, size=rows), rng.randint(2, size=rows), x.round(2)
    price = 120 + 2 * area + np.array([0, -45, -80])[zone] + np.array([2, -3])[group] * x
    price += 70 * np.exp(-age / 18) + 35 / (1 + np.exp((70 - age) / 7)) + rng.normal(0, 15, rows)
    return pd.DataFrame(
        {
            "y": price.round(2),
            "area": area,
            "zone": np.array(["centre", "inner", "outer"])[zone],
            "age": age,
            "x": x,
            "group": np.array(["a", "b"])[group],
            "rooms": np.maximum(np.round(area / 28 + rng.normal(0, 0.5, rows)), 1).astype(int),
        }
    )
