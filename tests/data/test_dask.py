"""Fits and predictions on Dask's local scheduler, against the same rows in memory."""

import gc
import subprocess
import sys
import threading
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import gamlab
from gamlab.data.distributed import sorting
from gamlab.data.source import as_partitions
from gamlab.threads import is_serial
from tests.data.dask_cases import assert_same_fit, simulated, split

DATA = simulated()
FORMULA = "y ~ zone + log(z) + s(x) + s(group, bs='re')"


@pytest.fixture(scope="module")
def fits():
    return gamlab.gam(FORMULA, split(DATA), weights="w"), gamlab.gam(FORMULA, DATA, weights="w")


def counted(data, reads):
    """A Dask frame that lists the columns of each read."""

    def read(start, columns=None):
        reads.append(columns)
        return data.iloc[start : start + 300][list(data) if columns is None else columns]

    return dd.from_map(read, range(0, len(data), 300), meta=data.iloc[:0])


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ zone * poly(z, 2) + ns(x, df=4) + scale(day) + C(w) + I(z > median(z))", {}),
        ("y ~ zone + s(x, by=zone, bs='cr', k=6) + s(z, bs='cc')", {"method": "GCV"}),
        ("y ~ s(x, z, k=15) + s(day, bs='ps')", {"method": "ML", "select": True}),
        ("y ~ s(x, zone, bs='fs', k=5) + cut(z, 3)", {}),
        ("y ~ s(x, id=1, bs='cr') + s(z, id=1, bs='cr')", {}),
        ("count ~ te(x, z, k=4) + offset(log(z))", {"family": "poisson", "weights": "w"}),
        ("count ~ s(x)", {"family": "nb", "offset": "z"}),
        ("event ~ s(x) + relevel(zone, 'west')", {"family": "binomial"}),
        ("cbind(count, w) ~ s(x)", {"family": "binomial"}),
        ("grade ~ s(x)", {"family": "ocat(R=3)"}),
        (["y ~ s(x)", "~ z"], {"family": "gaulss"}),
        ("y ~ 1", {}),
    ],
)
def test_the_fit_equals_the_fit_in_memory(formula, options):
    fit, expected = gamlab.gam(formula, split(DATA), **options), gamlab.gam(formula, DATA, **options)
    assert_same_fit(fit, expected)
    assert_allclose(fit.fittedvalues.compute(), expected.fittedvalues, rtol=1e-6, atol=1e-6)
    with warnings.catch_warnings(action="ignore", category=gamlab.ExtrapolationWarning):
        assert_allclose(fit.predict(split(DATA)).compute(), expected.predict(DATA), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("partitions", [1, 20])
def test_the_split_does_not_matter(fits, partitions):
    shuffled = dd.from_pandas(DATA.sample(frac=1, random_state=1), npartitions=partitions, sort=False)
    assert_same_fit(gamlab.gam(FORMULA, shuffled, weights="w"), fits[1])


def test_large_parquet_data_with_many_levels(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "BUCKET_ROWS", 3000)
    data = simulated(12_000).assign(site=np.arange(12_000) // 60)
    split(data).to_parquet(tmp_path)
    formula = "count ~ zone + s(x) + s(z, bs='cr') + s(factor(site), bs='re')"
    assert_same_fit(
        gamlab.gam(formula, dd.read_parquet(tmp_path), "poisson"), gamlab.gam(formula, data, "poisson")
    )


def test_unknown_categories_are_learned_over_all_partitions(fits):
    data = split(DATA).astype({"zone": "category", "group": "category"})
    assert not data["zone"].cat.known
    fit = gamlab.gam(FORMULA, data, weights="w")
    assert_same_fit(fit, fits[1])
    assert_series_equal(fit.predict(data[data["w"] > 0]).compute(), fits[1].predict(DATA[DATA["w"] > 0]))


def test_known_categories_keep_their_order():
    data = DATA.astype({"zone": pd.CategoricalDtype(["west", "unused", "east", "north"], ordered=True)})
    assert_same_fit(gamlab.gam("y ~ zone", split(data)), gamlab.gam("y ~ zone", data))


@pytest.mark.parametrize("distinct", [True, False])
@pytest.mark.parametrize("columns, bucket_rows", [("z", 10**6), ("z", 1000), ("y", 1000), (["w", "y"], 1000)])
def test_sorting_is_exact(monkeypatch, columns, bucket_rows, distinct):
    monkeypatch.setattr(sorting, "BUCKET_ROWS", bucket_rows)
    data = simulated(6000).round({"z": 3, "y": 3})
    values = as_partitions(split(data)).map(lambda part: part[columns].to_numpy(float)).stored()
    ordered = values.ordered(distinct=distinct)
    unique, counts = np.unique(data[columns].to_numpy(float), axis=0, return_counts=True)
    expected = unique if distinct else np.repeat(unique, counts, axis=0)
    positions = np.random.default_rng(0).permutation(np.tile(np.arange(len(expected)), 2))
    assert len(ordered) == len(expected)
    assert_array_equal(ordered[positions], expected[positions])


def test_a_task_sorts_a_bounded_share_even_of_tied_rows(monkeypatch):
    monkeypatch.setattr(sorting, "BUCKET_ROWS", 1000)
    rows = as_partitions(split(simulated(6000))).map(lambda part: np.c_[part["w"] > 0, part["y"]]).stored()
    assert max(rows.ordered(distinct=True)._buckets.gather(lambda bucket: len(bucket.values))) <= 1000


def test_summaries_are_combined_in_order_by_serial_tasks():
    parts = as_partitions(dd.from_pandas(DATA, npartitions=40))
    assert parts.total(lambda part: part.index.tolist()) == DATA.index.tolist()
    assert all(parts.gather(lambda _: is_serial()))


def test_a_fit_reads_each_partition_once_and_only_its_columns():
    reads = []
    gamlab.gam("count ~ zone + s(x)", counted(DATA, reads), "poisson").summary()
    assert [sorted(columns) for columns in reads] == [["count", "x", "zone"]] * 3


def test_prediction_reads_nothing_until_computed(fits):
    reads = []
    lazy = fits[0].predict(counted(DATA, reads), exclude="s(group)")
    fits[0].get_prediction(counted(DATA, reads)).summary_frame()
    assert isinstance(lazy, dd.Series) and not reads
    with warnings.catch_warnings(action="ignore", category=gamlab.ExtrapolationWarning):
        lazy.compute()
    assert [sorted(columns) for columns in reads] == [["x", "z", "zone"]] * 3


@pytest.mark.filterwarnings("ignore::gamlab.ExtrapolationWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda fit, data: fit.predict(data),
        lambda fit, data: fit.predict(data, "link", se_fit=True),
        lambda fit, data: fit.predict(data, "terms", se_fit=True),
        lambda fit, data: fit.predict(data, "lpmatrix"),
        lambda fit, data: fit.get_prediction(data).summary_frame(),
        lambda fit, data: fit.get_prediction(data, weights=2).conf_int(obs=True),
        lambda fit, _: fit.predict(se_fit=True),
        lambda fit, _: fit.fittedvalues,
        lambda fit, _: fit.resid_pearson,
    ],
)
def test_results_by_row_are_lazy_and_on_the_index(fits, call):
    lazy, expected = call(fits[0], split(DATA)), call(fits[1], DATA)
    assert_equal = assert_series_equal if expected.ndim == 1 else assert_frame_equal
    assert_equal(lazy._meta, expected.iloc[:0], check_index_type="equiv")
    assert_equal(lazy.compute(), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::gamlab.ExtrapolationWarning")
def test_predictions_line_up_with_a_frame_whose_index_repeats(fits):
    data = DATA.set_axis(np.arange(len(DATA)) % 50)
    frame = split(data)
    assert_allclose(frame.assign(fit=fits[1].predict(frame)).compute()["fit"], fits[1].predict(data))


def test_residuals_line_up_with_a_sorted_frame():
    frame = dd.from_pandas(DATA, npartitions=4)
    residuals = gamlab.gam("y ~ s(x)", frame).resid_response
    assert residuals.divisions == frame.divisions
    assert_array_equal(frame.assign(r=residuals).compute()["r"].isna(), DATA["x"].isna())


def test_tasks_do_not_parse_python(fits, monkeypatch):
    """In Python 3.11, `ast.parse` can raise a SystemError when two threads are in it."""
    with monkeypatch.context() as patched:
        patched.delattr("ast.parse")
        fitted = fits[0].fittedvalues.compute()
    assert_series_equal(fitted, fits[1].fittedvalues)


def test_temporary_files_last_as_long_as_the_results(tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        fitted = gamlab.gam("y ~ s(x)", split(DATA)).fittedvalues
    gc.collect()
    assert list(tmp_path.iterdir()) and len(fitted.compute()) == DATA["x"].count()
    del fitted
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula, changes, options",
    [
        ("y ~ s(xx)", {}, {}),
        ("y ~ s(x)", {}, {"missing": "raise"}),
        ("y ~ s(x)", {"x": np.nan}, {}),
        ("y ~ z", {"z": DATA["z"].mask(DATA["w"] == 2, np.inf)}, {}),
        ("y ~ poly(log(w), 2)", {}, {}),
        ("y ~ log(zone)", {}, {}),
        ("y ~ round(z, w)", {}, {}),
        ("y ~ s(w, k=10)", {}, {}),
        ("y ~ z", {"z": DATA["z"].astype(str)}, {}),
        ("y ~ z", {}, {"family": "poisson"}),
        ("y ~ z", {}, {"weights": "y"}),
    ],
)
def test_errors_are_those_in_memory(formula, changes, options):
    data = DATA.assign(**changes)
    with pytest.raises(gamlab.GamlabError) as expected:
        gamlab.gam(formula, data, **options)
    with pytest.raises(expected.type) as found:
        gamlab.gam(formula, split(data), **options)
    assert str(found.value) == str(expected.value)


def test_a_frame_without_rows_is_refused():
    with pytest.raises(gamlab.DataError, match="no rows"):
        gamlab.gam("y ~ zone + s(x)", split(DATA.iloc[:0]))


def test_prediction_refuses_absent_columns_at_once_and_unseen_levels_when_computed(fits):
    with pytest.raises(gamlab.DataError, match="no column 'x'"):
        fits[1].predict(split(DATA.drop(columns="x")))
    lazy = fits[1].predict(split(DATA.assign(zone="south")))
    with pytest.raises(gamlab.DataError, match="south"):
        lazy.compute()


def test_each_warning_comes_once(fits):
    with pytest.warns(gamlab.GamlabWarning, match="undefined") as caught:
        gamlab.gam("count ~ log(y)", split(DATA))
    assert [warning.filename for warning in caught] == [__file__]
    lazy = fits[1].predict(split(DATA.assign(x=DATA["x"] + 1, group="new")))
    with pytest.warns(gamlab.GamlabWarning) as caught:
        lazy.compute()
    assert sorted(warning.category.__name__ for warning in caught) == [
        "ExtrapolationWarning",
        "GamlabWarning",
    ]


def test_own_functions_run_in_the_tasks():
    lock = threading.Lock()

    def bent(values):
        return np.abs(values - 2)

    def locked(values):
        with lock:
            return values

    assert_same_fit(gamlab.gam("y ~ bent(z)", split(DATA)), gamlab.gam("y ~ bent(z)", DATA))
    with pytest.raises(gamlab.GamlabError, match="cannot be sent"):
        gamlab.gam("y ~ locked(z)", split(DATA))


@pytest.mark.parametrize(
    "call, name",
    [
        (lambda fit, data: gamlab.gam("y ~ x", data, weights=np.ones(len(DATA))), "weights="),
        (lambda fit, data: gamlab.gam("y ~ x", data, offset=data["z"]), "offset="),
        (lambda fit, data: gamlab.gam("y ~ x", DATA, weights=data["w"]), "weights="),
        (lambda fit, data: gamlab.gam("y ~ x", data["y"]), "not Series"),
        (lambda fit, data: gamlab.gam("y ~ lo(x)", data), r"lo\(x\)"),
        (lambda fit, data: gamlab.gam("y ~ s(x)", data, algorithm="backfit"), "ackfit"),
        (lambda fit, data: gamlab.cross_validate(["y ~ x"], data), "cross_validate"),
        (lambda fit, data: fit.bootstrap(reps=5), "bootstrap"),
        (lambda fit, data: fit.compare_mgcv(), "compare_mgcv"),
        (lambda fit, data: fit.get_prediction(data, weights=np.ones(len(DATA))), "weights="),
    ],
)
def test_what_needs_rows_in_memory_is_refused_by_name(fits, call, name):
    with pytest.raises(gamlab.GamlabError, match=name):
        call(fits[0], split(DATA))


def test_a_fit_in_memory_does_not_import_dask():
    code = (
        "import sys, gamlab; gamlab.gam('y ~ s(x)', gamlab.datasets.housing()); print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
