"""Drawing rows, or whole clusters of them, with replacement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.data.series import CLUSTER
from gamlab.data.storage import factorized
from gamlab.data.values import Labels
from gamlab.errors import DataError, GamlabError
from gamlab.families.survival.cox import survival_of
from gamlab.fitting.fitted import FittedModel
from gamlab.formula.expression import FACTOR_CALLS
from gamlab.resampling.stretches import stretches, whole_units

_CACHED_ROWS = 50_000


class Drawn(NamedTuple):
    """The positions of the drawn `rows`, and by factor the number of the pick that brought each."""

    rows: Array
    picks: Array

    @classmethod
    def of_rows(cls, rows: Array) -> Drawn:
        """Single rows, which are sorted if they are too many to fetch from the cache."""
        rows = np.sort(rows) if len(rows) > _CACHED_ROWS else rows
        return cls(rows, rows[None])


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, and the rows in `order` of their clusters, whose `sizes` follow that order.

    If they `are_whitened`, they are stretches of the whitened rows of AR(1) errors.
    """

    codes: Array
    order: Array
    sizes: Array
    are_whitened: bool = False

    @classmethod
    def of(cls, model: FittedModel, frame: Frame, cluster: Any) -> Clusters:
        """Read `cluster`: a column of the data, or a label for each row."""
        labels = _named(model, frame, cluster) if isinstance(cluster, str) else _aligned(frame, cluster)
        codes = factorized(labels).codes
        if (codes < 0).any():
            row = frame.index[[codes.argmin()]].tolist()[0]
            raise DataError(
                f"cluster= has no label for {(codes < 0).sum():,} of the rows used, first for row {row!r}. "
                "Label them, or fit without them."
            )
        if not codes.any():
            raise DataError("cluster= holds one label, which leaves nothing to resample.")
        return cls.of_codes(codes)

    @classmethod
    def of_codes(cls, codes: Array, count: int = 0) -> Clusters:
        return cls(codes, np.argsort(codes, kind="stable"), np.bincount(codes, minlength=count))

    def __len__(self) -> int:
        return len(self.sizes)

    def draw(self, picked: Array) -> Drawn:
        """The rows of the picked clusters."""
        sizes = self.sizes[picked]
        picks = np.repeat(np.arange(len(picked)), sizes)
        shifts = np.cumsum(self.sizes)[picked] - np.cumsum(sizes)
        return Drawn(self.order[np.arange(len(picks)) + shifts[picks]], picks[None])

    def contain(self, cells: Array) -> bool:
        """Whether no cell has rows in two clusters."""
        owner = np.empty(cells.max() + 1, dtype=self.codes.dtype)
        owner[cells] = self.codes
        return bool((owner[cells] == self.codes).all())


def clusters_of(model: FittedModel, frame: Frame, cluster: Any) -> list[Clusters]:
    """The factors whose levels are drawn. With none, single rows are.

    By default they are the model's own clusters, or else the groups of its random effects, less those that
    are nested in others. Failing those, rows in series are drawn as whole series or in stretches, and
    small strata of a survival model are drawn whole.
    """
    if cluster is not None:
        return [] if cluster is False else [Clusters.of(model, frame, cluster)]
    if CLUSTER not in frame.values and (groups := _outermost_groups(model, frame)):
        return groups
    if (units := whole_units(frame)) is not None:
        return [Clusters.of_codes(units)]
    if not model.settings.is_dependent:
        return _small_strata(model, frame) if model.spec.follow_up else []
    lags = model.settings.robust.maxlags if model.settings.robust else 0
    codes = stretches(frame, max(lags + 1, len(frame) ** (1 / 3)))
    return [replace(Clusters.of_codes(codes), are_whitened=bool(model.fit.serial))]


def _small_strata(model: FittedModel, frame: Frame) -> list[Clusters]:
    """The strata, if they outnumber the rows in each. Drawing rows would break up matched sets."""
    strata = Clusters.of_codes(factorized(survival_of(model.fit.family).strata(frame)).codes)
    return [strata] if len(strata) ** 2 > len(frame) else []


def _outermost_groups(model: FittedModel, frame: Frame) -> list[Clusters]:
    groupings = (term.component.grouping for term in model.design.smooth if term.is_random)
    cells = (factorized(one.codes(frame)).codes for one in groupings if one)
    outermost: list[Clusters] = []
    for candidate in sorted(map(Clusters.of_codes, cells), key=len):
        if len(candidate) > 1 and not any(one.contain(candidate.codes) for one in outermost):
            outermost.append(candidate)
    return outermost


def draw(factors: Sequence[Clusters], picked: Sequence[Array]) -> Drawn:
    """The rows that the picks bring, of each factor or else of single rows.

    With crossed factors, a row stands once for each combination of its levels' picks: the pigeonhole
    bootstrap.
    """
    if not factors:
        return Drawn.of_rows(picked[0])
    drawn = factors[0].draw(picked[0])
    for factor, own in zip(factors[1:], picked[1:], strict=True):
        kept, picks = Clusters.of_codes(factor.codes[drawn.rows], len(factor)).draw(own)
        drawn = Drawn(drawn.rows[kept], np.vstack([drawn.picks[:, kept], picks]))
    return drawn


def _named(model: FittedModel, frame: Frame, name: str) -> Array:
    for variable, expression in model.variables.expressions.items():
        if expression.calls(*FACTOR_CALLS):
            expression = expression.arguments[0]
        is_column = expression.kind == "column" and expression.value == name
        if (is_column or variable == name) and variable in frame.values and frame.values[variable].ndim == 1:
            return frame.values[variable]
    if model.settings.robust and model.settings.robust.groups == name:
        return frame.values[CLUSTER]
    if (source := model.rows("bootstrap()").source).table is None:
        raise GamlabError(
            f"This model has only the variables of its formula, and {name!r} is not one. "
            f"Pass the column itself: cluster=data[{name!r}]."
        )
    values = source.column(name)
    return values.lookup(values.levels, None, object) if isinstance(values, Labels) else values


def _aligned(frame: Frame, cluster: Any) -> Any:
    if isinstance(cluster, pd.Series):
        if cluster.index.equals(frame.index):
            return cluster
        if not cluster.index.is_unique:
            raise DataError(
                "cluster= cannot be matched to the rows used, as its index has duplicates. "
                "Fit the model to data.reset_index()."
            )
        return cluster.reindex(frame.index)
    labels = np.asarray(cluster)
    if labels.shape != (len(frame),):
        raise DataError(
            f"cluster= needs a label for each of the {len(frame):,} rows used, but has shape {labels.shape}. "
            "If rows were dropped, pass a pandas Series, which is matched by its index."
        )
    return labels
