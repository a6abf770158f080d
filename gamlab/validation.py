"""Comparing formulas by their error on rows that they were not fitted to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamlab.arguments import as_list, check_choice, generator
from gamlab.arrays import Array
from gamlab.data.frame import Frame, one_frame
from gamlab.data.partitions import LocalPartitions
from gamlab.data.rows import beside
from gamlab.data.series import PLACE
from gamlab.data.source import Table, as_partitions, narrowed, select
from gamlab.data.storage import factorized, read_values
from gamlab.data.times import TimeScale
from gamlab.data.values import Labels, Tally
from gamlab.errors import DataError, GamlabError, distinct_warnings, warn
from gamlab.fitting.estimate import arranged
from gamlab.fitting.request import Request
from gamlab.fitting.settings import Settings
from gamlab.frame.dependence import with_places
from gamlab.frame.training import Training, learn_parsed
from gamlab.progress import progress_bar
from gamlab.resampling.folds import HeldOut, Losses, hold_out
from gamlab.resampling.stretches import dependent_folds
from gamlab.terms.parsing import ParsedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Formula = str | Sequence[str]
SCORES = ("mse", "deviance", "log_loss")


class Validation(pd.DataFrame):
    """The table that `cross_validate` returns. Frames derived from it are plain ones."""

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw each formula's training and validation error, and mark the chosen one.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gamlab.plots.validation import plot_validation

        if "mse" in self and self["mse"].isna().all():
            raise GamlabError('These models have no squared error to draw. Compare their "deviance".')
        return plot_validation(self, ax)


def cross_validate(
    formulas: Formula | Sequence[Formula] | Mapping[str, Formula],
    data: Any,
    folds: Any = 5,
    seed: Any = 0,
    *,
    score: str | None = None,
    weights: Any = None,
    offset: Any = None,
    missing: str | None = None,
    **gam_arguments: Any,
) -> Validation:
    """Score formulas on held-out rows, learning scalers, knots and smoothing parameters again in each fold.

    Every formula is fitted to, and scored on, the same rows. A held-out row that some formula cannot predict,
    because its level occurs in no other fold, is scored for none, with a warning.

    Parameters
    ----------
    formulas : str, list or dict
        One formula, a list of them, or a dict by name. A model with several predictors is itself a list.
    data : DataFrame or dict
        Any that `gam` takes, but a Dask frame.
    folds : int, str or array
        The number of random folds, or each row's fold as labels or as the name of a column. With AR(1)
        errors, clusters or "HAC", counted folds hold whole clusters or series, or else unbroken stretches.
    seed : int, numpy.random.Generator or None
        Decides the random folds.
    score : {"mse", "deviance", "log_loss", "pinball"}, optional
        The column that decides `chosen`. By default "mse", or for a Cox model "deviance". Quantile
        regression has only "pinball".
    weights, offset, missing, **gam_arguments
        As in `gam`. The weights also weigh the scores.

    Returns
    -------
    Validation
        A DataFrame with a row for each formula, and a `plot` method. ``mse``, ``r2``, ``deviance``,
        ``log_loss``, ``train_mse`` and ``df`` are means over folds, and ``mse_se`` is the first one's
        standard error. ``rows`` counts the rows scored. ``chosen`` marks the formula with the fewest degrees
        of freedom within one standard error of the best. For quantile regression the errors are
        ``pinball``, ``pinball_se`` and ``train_pinball``, which are means over the quantiles too.

    Examples
    --------
    >>> import gamlab
    >>> table = gamlab.cross_validate(["mpg ~ weight", "mpg ~ weight + year"], gamlab.datasets.auto())
    >>> table["chosen"].idxmax()
    'mpg ~ weight + year'
    """
    table, reserved = _in_memory(data), [folds] * isinstance(folds, str)
    given = {"weights": weights, "offset": offset, "missing": missing, **gam_arguments}
    request = Request.of("", table, given)
    if "freq_weights" in request.arguments:
        raise GamlabError("cross_validate takes no freq_weights=. Use weights=, or repeat the rows.")
    settings, parsed = request.settings, {}
    form = settings.family.response_form
    scores = ("pinball",) if settings.family.fits_quantiles else SCORES
    default = "deviance" if form.holds_follow_up else scores[0]
    check_choice("score", score := default if score is None else score, scores)
    for label, formula in _labelled(formulas).items():
        parsed[label], by_row = replace(request, formula=formula).parse(reserved)
    _require_one_response(parsed)
    expressions = (value for one in parsed.values() for value in (one.expressions | one.arguments).values())
    sources = [name for value in expressions for name in value.sources]
    table = narrowed(as_partitions(table), [*sources, *reserved, *settings.aside.columns]).outline()
    with distinct_warnings():
        # This pass finds the usable rows and the names of the levels. Nothing else that it learns is used.
        everything = {
            label: learn_parsed(one, table, aside=settings.aside, form=form, **by_row)
            for label, one in parsed.items()
        }
        source = _Source.of(table, sources, by_row | {"subset": None})
        source.arguments["form"] = form
        used = np.arange(len(source.index))
        for training in everything.values():
            used = used if (kept := training.positions()) is None else np.intersect1d(used, kept, True)
        dependent = _dependent_rows(next(iter(everything.values())), settings, request.arguments, used)
        members = _members(folds, seed, table, len(source.index), used, dependent)
        if dependent and settings.series:
            source = replace(source, places=np.zeros(len(source.index), dtype=np.int64))
            source.places[used] = dependent.values[PLACE]
        settings = replace(settings, robust=None)  # no score depends on it
        result = _summarize(list(parsed), _run(source, everything, settings, used, members), score)
    return Validation(result)


def _dependent_rows(
    training: Training, settings: Settings, given: Mapping[str, Any], used: Array
) -> Frame | None:
    """The rows in use with their clusters and places, unless they are exchangeable."""
    if not settings.is_dependent:
        return None
    frame = one_frame(arranged(training, settings, given.get("ar_start"), given.get("cov_kwds"))[0].frames)
    return frame.take(used if (kept := training.positions()) is None else kept.searchsorted(used))


def _in_memory(data: Any) -> Table:
    parts = as_partitions(data)
    if not isinstance(parts, LocalPartitions) or len(parts.parts) != 1:
        raise DataError(
            "cross_validate needs the rows in memory. Call .compute() on the data, or on a sample."
        )
    return parts.parts[0]


def _labelled(formulas: Any) -> dict[str, Formula]:
    if isinstance(formulas, Mapping):
        labelled = dict(formulas)
    else:
        listed = as_list(formulas)
        if len(listed) > 1 and all(isinstance(one, str) and one.lstrip()[:1] == "~" for one in listed[1:]):
            listed = [listed]
        labels = [", ".join(map(str, one)) if isinstance(one, list | tuple) else str(one) for one in listed]
        labelled = dict(zip(labels, listed, strict=True))
    if not labelled:
        raise GamlabError("cross_validate needs at least one formula.")
    return labelled


def _require_one_response(parsed: Mapping[str, ParsedModel]) -> None:
    responses = {}
    for one in parsed.values():
        names = one.spec.response_variables
        responses[repr([one.expressions[name] for name in names])] = " and ".join(names)
    if len(responses) > 1:
        raise GamlabError(
            f"The formulas have different responses ({', '.join(responses.values())}), so their errors "
            "cannot be compared. Give them all the same one, or validate them apart."
        )


@dataclass(frozen=True, eq=False)
class _Source:
    """The columns that any formula reads. Weights and offsets that came as arrays are among them."""

    columns: dict[str, pd.Series]
    index: pd.Index
    arguments: dict[str, Any]
    #: Each row's place in its series, if errors are AR(1). Held-out rows then leave gaps.
    places: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, table: Table, sources: Sequence[str], given: dict[str, Any]) -> _Source:
        index, columns = select(table, list(dict.fromkeys(sources)))
        arguments = dict(given)
        for name, value in given.items():
            if not (value is None or isinstance(value, str)):
                arguments[name] = f"{name}="
                columns[f"{name}="] = beside(name, value, table, len(index))
        return cls({name: _series(column) for name, column in columns.items()}, index, arguments)

    def take(self, rows: Array) -> Table:
        columns = {name: column.array.take(rows) for name, column in self.columns.items()}
        return pd.DataFrame(columns, self.index[rows], copy=False)

    def learn(self, parsed: ParsedModel, rows: Array) -> Training:
        training = learn_parsed(parsed, self.take(rows), **self.arguments)
        return with_places(training, LocalPartitions([self.places[rows]])) if len(self.places) else training


def _series(column: Any) -> pd.Series:
    """Any column as numbers, times or categories, which every fold reads quickly."""
    values, kind = read_values(column)
    if not isinstance(values, Labels):
        if values.ndim == 2:
            return pd.Series(list(values))
        return pd.Series(kind.restore(values) if isinstance(kind, TimeScale) else values, copy=False)
    if kind == "bool":
        return pd.Series(values.lookup(values.levels, None, object), dtype="boolean")
    values = values.cleaned()
    levels = pd.Index(values.levels, dtype=object)
    categories = pd.Categorical.from_codes(values.codes, levels, ordered=values.ordered)
    if values.ordered:  # unused categories keep their ranks
        return pd.Series(categories)
    return pd.Series(categories.set_categories(pd.Index(Tally.of(values).levels(), dtype=object)))


def _members(
    folds: Any, seed: Any, table: Table, size: int, used: Array, dependent: Frame | None
) -> dict[Any, Array]:
    """By each fold's label, the positions of its rows."""
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        if not 2 <= int(folds) <= len(used):
            raise GamlabError(f"folds= must be from 2 to the {len(used):,} usable rows, not {folds}.")
        if dependent:
            codes = dependent_folds(dependent, int(folds), generator(seed))
            return {fold: used[codes == fold] for fold in np.unique(codes).tolist()}
        order = generator(seed).permutation(used)
        return {fold: np.sort(order[fold::folds]) for fold in range(folds)}
    if not (isinstance(folds, str) or pd.api.types.is_list_like(folds)):
        raise GamlabError(f"folds= is a count, a column's name or a label for each row, not {folds!r}.")
    given = (
        select(table, [folds])[1][folds] if isinstance(folds, str) else beside("folds", folds, table, size)
    )
    coded = factorized(np.asarray(given, dtype=object).ravel()[used])
    codes, labels = coded.codes, coded.levels
    if (codes < 0).any():
        raise DataError(
            f"folds= has no label for {(codes < 0).sum():,} of the rows. Label them, or drop them."
        )
    if len(labels) < 2:
        raise DataError("folds= must hold two or more different labels.")
    return {label: used[codes == code] for code, label in enumerate(labels)}


def _run(
    source: _Source,
    everything: dict[str, Training],
    settings: Settings,
    used: Array,
    members: dict[Any, Array],
) -> list[list[Losses]]:
    """The losses of each formula, for each fold that can be scored."""
    results, skipped = [], Counter[str]()
    with progress_bar(len(members) * len(everything), "Cross-validating", "fit") as progress:
        for fold, rows in members.items():
            rest, held, fits = np.setdiff1d(used, rows, True), source.take(rows), list[HeldOut]()
            try:
                for label, whole in everything.items():  # noqa: B007  (the handler names the formula)
                    fits.append(hold_out(source.learn(whole.parsed, rest), held, whole.variables, settings))
                    progress.update()
            except DataError as error:
                skipped[f"fold {fold!r}, without which {label} cannot be fitted ({error})"] += len(rows)
                continue
            scored = np.ones(len(rows), dtype=bool)
            for cause, positions in (pair for fit in fits for pair in fit.obstacles.items()):
                skipped[cause] += int(scored[positions].sum())
                scored[positions] = False
            if scored.any():
                results.append([fit.losses(scored) for fit in fits])
    causes = [f"{count:,} for {cause}" for cause, count in skipped.items() if count]
    listed = "; ".join(causes[:3]) + "; and others" * (len(causes) > 3)
    if len(results) < 2:
        raise DataError(
            f"Fewer than two folds can be scored. Rows left out: {listed}. Simplify the model, merge rare "
            'levels, or use a random effect, s(factor, bs="re"), for groups that the folds hold out whole.'
        )
    if causes:
        warn(
            f"{skipped.total():,} of the {len(used):,} rows are scored for no formula: {listed}. "
            "The scores do not speak for such rows. Merge rare levels, or fix breaks, to include them."
        )
    return results


def _summarize(labels: list[str], folds: list[list[Losses]], score: str) -> pd.DataFrame:
    rows, errors, first = [], [], "mse" if score in SCORES else score
    for losses in zip(*folds, strict=True):
        sums: Any = Losses._make(map(np.array, zip(*losses, strict=True)))
        by_fold: dict[str, Any] = {
            first: sums.error / sums.weight,
            "deviance": sums.deviance / sums.weight,
            "log_loss": sums.log_loss / sums.rows,
        }
        means = {name: values.mean() for name, values in by_fold.items()}
        with np.errstate(invalid="ignore"):
            error = {name: values.std(ddof=1) / np.sqrt(len(values)) for name, values in by_fold.items()}
        errors.append(error[score])
        rows.append(
            {first: means.pop(first), f"{first}_se": error[first]}
            | ({"r2": _rsquared(sums), **means} if first == "mse" else {})
            | {f"train_{first}": sums.train_error.mean(), "df": sums.df.mean(), "rows": sums.rows.sum()}
        )
    table = pd.DataFrame(rows, pd.Index(labels, name="formula", tupleize_cols=False))
    scores = table[score].to_numpy()
    if not np.isfinite(scores).any():
        raise GamlabError(
            f"No formula has a finite {score}. Choose another score=; quasi families lack log_loss, "
            "and censored responses lack mse."
        )
    best = np.nanargmin(scores)
    is_far = ~(scores <= scores[best] + errors[best])
    table["chosen"] = np.arange(len(table)) == np.lexsort((scores, table["df"].round(6), is_far))[0]
    return table


def _rsquared(sums: Any) -> float:
    """The mean over folds. If a fold's response is constant, as when it has one row, the folds are pooled."""
    if (sums.spread > 0).all():
        return 1 - float(np.mean(sums.error / sums.spread))
    deviations = sums.responses / sums.weight[:, None] - sums.responses.sum(axis=0) / sums.weight.sum()
    total = sums.spread.sum() + sums.weight @ np.square(deviations).sum(axis=1)
    return 1 - sums.error.sum() / total if total > 0 else np.nan
