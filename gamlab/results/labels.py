"""Arrays with a row for each predictor or mean, as pandas objects under mgcv's numbered names."""

from __future__ import annotations

import pandas as pd

from gamlab.arrays import Array


def labelled(columns: Array, index: pd.Index, name: str, copy: bool = True) -> pd.Series | pd.DataFrame:
    """A series for one column, or a frame with columns `name`, `name.1` and so on."""
    if len(columns) == 1:
        return pd.Series(columns[0], index, name=name, copy=copy)
    return pd.DataFrame(columns.T, index, [numbered(name, j) for j in range(len(columns))], copy=copy)


def numbered(name: str, position: int) -> str:
    return f"{name}.{position}" if position else name


def numbered_frame(groups: dict[str, Array], index: pd.Index) -> pd.DataFrame:
    """A column for each row of each group: all the first rows, then all the second, and so on."""
    count = len(next(iter(groups.values())))
    columns = {numbered(name, j): values[j] for j in range(count) for name, values in groups.items()}
    return pd.DataFrame(columns, index, copy=False)
