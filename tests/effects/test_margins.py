"""Marginal effects against R's marginaleffects, closed forms, numerical gradients and simulation."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

import gamlab
from gamlab.results import GAMResults

R = json.loads(Path(__file__).with_name("margins_reference.json").read_text())
FIGURES = ["estimate", "std_error"]


@pytest.fixture(scope="module")
def auto():
    auto = gamlab.datasets.auto().dropna()
    return auto.assign(g=auto.origin.astype("category"), thrifty=auto.mpg > 25, late=1 * (auto.year > 76))


@pytest.fixture(scope="module")
def cars(auto):
    formula = "thrifty ~ g * late + s(log(weight), k=5) + s(acceleration, by=g, k=4, sp=1)"
    return gamlab.gam(formula, auto, "binomial")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    data = pd.DataFrame(
        {"x": rng.gamma(3, 1, n), "age": rng.integers(50, 80, n), "time": rng.uniform(1, 3, n)}
    )
    data["g"], data["site"] = np.resize(list("abcd"), n), rng.integers(10, size=n)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.age, "D")
    eta = np.sin(data.x) / 2 + (data.g == "b") / 3 + data.site / 20
    data["y"], data["size"] = rng.normal(eta, 0.2 + data.x / 10), rng.gamma(5, np.exp(eta) / 5)
    data["n"], data["share"] = (
        rng.negative_binomial(4, 4 / (4 + data.time * np.exp(eta))),
        rng.beta(4 * np.exp(eta), 4),
    )
    data["grade"], data["k"] = (
        np.digitize(eta + rng.logistic(size=n), [0, 1]),
        rng.binomial(data.age, data.share),
    )
    return data


@pytest.mark.parametrize(
    ("name", "method", "arguments"),
    [
        ("predictions", "avg_predictions", {"variable": "g"}),
        ("groups", "avg_predictions", {"by": "g"}),
        ("weighted", "avg_predictions", {"by": "g", "weights": "cylinders"}),
        ("slope", "avg_slopes", {"variable": "weight"}),
        ("slopes_by_group", "avg_slopes", {"variable": "acceleration", "by": "g"}),
        ("slope_of_binary", "avg_slopes", {"variable": "late"}),
        ("compared_slopes", "avg_slopes", {"variable": "weight", "by": "g", "hypothesis": "pairwise"}),
        ("levels", "avg_comparisons", {"variable": "g"}),
        ("pairs", "avg_comparisons", {"variable": "g", "contrast": "pairwise"}),
        ("unit", "avg_comparisons", {"variable": "acceleration"}),
        ("step", "avg_comparisons", {"variable": "weight", "step": 100}),
        ("values", "avg_comparisons", {"variable": "weight", "at": {"weight": [2000, 3000]}}),
        ("ratio", "avg_comparisons", {"variable": "late", "by": "g", "comparison": "ratio"}),
    ],
)
def test_figures_match_marginaleffects(cars, auto, name, method, arguments):
    for rows in (auto, None)[: 2 - ("weights" in arguments)]:
        table = getattr(cars, method)(**arguments, newdata=rows)
        assert_allclose(table.estimate, R[name]["estimate"], rtol=2e-3)
        assert_allclose(table.std_error, R[name]["std_error"], rtol=5e-3)


def test_an_odds_ratio_is_tested_on_the_log_scale(cars):
    (estimate,), (error,) = R["log_odds_ratio"].values()
    row = cars.avg_comparisons("late", comparison="odds_ratio").iloc[0]
    expected = np.exp(estimate + error * stats.norm.ppf([0.5, 0.025, 0.975]))
    assert_allclose(
        [row.estimate, row.lower, row.upper, row.statistic], [*expected, estimate / error], rtol=2e-3
    )


def test_a_linear_models_effects_are_its_coefficients(data):
    model = gamlab.gam("y ~ g + x + day", data)
    table = model.avg_slopes()
    assert list(table.variable) == ["g", "g", "g", "x", "day"] and list(table.level[:3]) == ["b", "c", "d"]
    expected = np.column_stack([model.params, model.bse, model.tvalues, model.pvalues, model.conf_int()])[1:]
    assert_allclose(table.loc[:, "estimate":], expected, rtol=1e-5)
    assert_allclose(model.avg_comparisons().loc[:, "estimate":], expected, rtol=1e-5)


def test_the_mean_of_each_group_has_the_interval_of_its_link(data):
    model = gamlab.gam("n ~ C(site)", data, "poisson")
    table = model.avg_predictions(by="site")
    assert list(table.site) == list(range(10))
    assert_allclose(table.loc[:, "estimate":], model.get_prediction(table).summary_frame().iloc[:, :4])


@pytest.mark.filterwarnings("ignore::gamlab.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y", "gaussian"),
        ("y", "scat"),
        ("size", "Gamma"),
        ("size", "inverse.gaussian(link=log)"),
        ("size", "tw"),
        ("n", "quasipoisson"),
        ("n", "nb"),
        ("share", "betar"),
        ("cbind(k, age - k)", "binomial(link=cloglog)"),
        ("I(grade + 1)", "ocat(theta=1)"),
        (["grade", "~ x"], "multinom(K=2)"),
        (["y", "~ s(x, k=4)"], "gaulss"),
    ],
)
def test_every_family_gives_the_delta_method_of_its_predictions(data, formula, family):
    response, *others = [formula] if isinstance(formula, str) else formula
    model = gamlab.gam([f"{response} ~ g + s(log(x), k=4)", *others], data, family)

    def effects(coefficients):
        fitted = replace(model.fitted, fit=replace(model.fitted.fit, coefficients=coefficients))

        def mean(**columns):
            means = pd.DataFrame(GAMResults(fitted).predict(data.assign(**columns))).to_numpy()
            return (means ** ([1, -1] if family == "gaulss" else 1)).mean(axis=0)

        slope = (mean(x=data.x + 1e-4) - mean(x=data.x - 1e-4)) / 2e-4
        return np.hstack([mean(g="b"), slope, mean(g="b") / mean(g="a")])

    options = {"at": {"g": ["a", "b"]}, "comparison": "difference" if response == "y" else "ratio"}
    tables = [
        model.avg_predictions(at={"g": "b"}),
        model.avg_slopes("x"),
        model.avg_comparisons("g", **options),
    ]
    table, beta = pd.concat(tables[: 2 if response == "y" else 3]), model.params.to_numpy()
    gradient = np.array([effects(beta + h) - effects(beta - h) for h in 1e-5 * np.eye(len(beta))]) / 2e-5
    expected = effects(beta), np.sqrt((gradient * (model.cov_params().to_numpy() @ gradient)).sum(axis=0))
    assert_allclose(table[FIGURES], np.transpose(expected)[: len(table)], rtol=2e-3, atol=1e-6)


def test_averages_of_ordered_categories_allow_for_their_estimated_cut_points(data, tmp_path):
    model = gamlab.gam("I(grade + 1) ~ 1", data, "ocat")
    table, shares = model.avg_predictions(), data.grade.value_counts(normalize=True).sort_index()
    assert list(table.category) == [1, 2, 3]
    assert_allclose(
        table[FIGURES], np.column_stack([shares, np.sqrt(shares * (1 - shares) / 300)]), rtol=0.01
    )
    model.save(tmp_path / "model")
    assert_frame_equal(gamlab.load(tmp_path / "model").avg_predictions(newdata=data), table)


def test_a_column_that_is_only_cut_is_compared_by_its_levels(data):
    model = gamlab.gam("y ~ cut(x, 3) + I(age > 64)", data)
    assert_allclose(model.avg_comparisons().estimate, model.params[1:])


def test_a_factor_may_be_named_as_in_the_formula(data):
    model = gamlab.gam("y ~ C(g) + s(x, by=g, k=4) + I(x > 3)", data)
    assert_frame_equal(model.avg_comparisons("C(g)"), model.avg_comparisons("g"))
    table = model.avg_predictions("I(x > 3)")
    assert_allclose(table.estimate, model.avg_predictions(at={"x": table.x}).estimate)


def test_backfitting_gives_the_effects_of_a_spline_of_the_same_freedom(data):
    penalized = gamlab.gam("n ~ g + s(log(x))", data, "poisson")
    backfitted = gamlab.gam(f"n ~ g + s(log(x), df={penalized.edf.sum()})", data, "poisson")
    ours, theirs = backfitted.avg_slopes(), penalized.avg_slopes()
    assert (abs(ours.estimate - theirs.estimate) < 0.2 * theirs.std_error).all()
    assert_allclose(ours.std_error, theirs.std_error, rtol=0.1)


@pytest.mark.parametrize("step", ["I(age >= 65)", "I(1 * (age >= 65))", "floor(age / 5)", "cut(age, 3)"])
def test_a_jump_is_no_slope(data, step):
    model = gamlab.gam(f"y ~ age + {step}", data)
    assert_allclose(model.avg_slopes("age").estimate, model.params["age"], rtol=1e-6)
    assert_allclose(model.slopes("age", at={"age": 65}).estimate, model.params["age"], rtol=1e-6)


def test_slopes_follow_a_transform_where_it_is_steep_or_wraps(data):
    data = data.assign(dose=np.where(data.g == "a", 0, 10**data.x / 100))
    model = gamlab.gam("y ~ log(dose + 0.01)", data)
    assert_allclose(
        model.avg_slopes().estimate, model.params.iloc[1] * (1 / (data.dose + 0.01)).mean(), rtol=2e-3
    )
    model = gamlab.gam("y ~ I(age %% 7)", data)
    assert_allclose(model.avg_slopes().estimate, model.params.iloc[1], rtol=1e-6)


@pytest.mark.parametrize(("term", "offset"), [(" + offset(log(time))", None), ("", "log_time")])
def test_offsets_count_and_can_be_set(data, term, offset):
    data = data.assign(log_time=np.log(data.time))
    model = gamlab.gam(f"n ~ s(x){term}", data, "poisson", offset=offset)
    rate, at = (
        (model.fittedvalues / data.time).mean(),
        {"log_time": np.log(1000)} if offset else {"time": 1000},
    )
    for rows in (None, data):
        assert_allclose(model.avg_predictions(newdata=rows).estimate, data.n.mean())
        assert_allclose(model.avg_predictions(at=at, newdata=rows).estimate, 1000 * rate)
        assert_allclose(model.avg_slopes(list(at), newdata=rows).estimate, data.n.mean() if offset else rate)
    curve = model.smooth_estimates(scale="response", at=at, n=3)
    assert_allclose(curve.estimate, model.predict(curve))


def test_trials_weight_the_rows_when_asked(data):
    model = gamlab.gam("cbind(k, age - k) ~ s(x)", data, "binomial")
    assert_allclose(model.avg_predictions().estimate, model.fittedvalues.mean())
    assert_allclose(model.avg_predictions(weights=True).estimate, data.k.sum() / data.age.sum())


def test_random_effects_count_unless_excluded(data):
    model = gamlab.gam("size ~ x + s(site, bs='re')", data, "quasipoisson")
    assert list(model.avg_slopes().variable) == ["x"]
    for exclude in (None, "s(site)"):
        expected = model.predict(exclude=exclude).groupby(data.site).mean()
        assert_allclose(model.avg_predictions(by="site", exclude=exclude).estimate, expected)


def test_new_rows_may_be_grouped_by_any_column_and_have_gaps(data):
    model = gamlab.gam("n ~ C(g) + s(log(x))", data, "poisson")
    rows = data.assign(
        x=data.x.mask(data.age < 55), half=pd.Categorical(np.where(data.site > 4, "a", "z"), ["z", "a"])
    )
    rows.loc[:9, "half"] = np.nan
    table = model.avg_comparisons("g", by="half", at={"g": ["d", "a"]}, newdata=rows)
    change = model.predict(rows.assign(g="a")) - model.predict(rows.assign(g="d"))
    assert list(table.half) == ["z", "a"]
    assert_allclose(table.estimate, change.groupby(rows.half, observed=True).mean())


def test_a_comparison_within_its_own_groups_is_the_effect_on_the_treated(data):
    model = gamlab.gam("n ~ g * x", data, "poisson")
    change = model.predict(data.assign(g="b")) - model.predict(data.assign(g="a"))
    assert_allclose(
        model.avg_comparisons("g", "g", at={"g": ["a", "b"]}).estimate, change.groupby(data.g).mean()
    )


def test_a_number_takes_its_quartiles(data):
    table = gamlab.gam("y ~ log(x)", data).avg_predictions("x")
    assert_allclose(table.x, data.x.quantile([0, 0.25, 0.5, 0.75, 1]))


def test_pairs_of_predictions_are_comparisons(data):
    model = gamlab.gam("n ~ g + s(x)", data, "poisson")
    for pairs, first in {
        "pairwise": "(c) - (a)",
        "sequential": "(c) - (b)",
        "reference": "(c) - (a)",
    }.items():
        table = model.avg_predictions("g", hypothesis=pairs)
        assert table.hypothesis[1] == first
        assert_frame_equal(
            table.loc[:, "estimate":], model.avg_comparisons("g", contrast=pairs).loc[:, "estimate":]
        )


def test_the_ratio_of_two_groups_ratios_is_their_interaction(data):
    model = gamlab.gam("n ~ g * I(age > 64)", data, "poisson")
    table = model.avg_comparisons("g", "I(age > 64)", "ratio", hypothesis="reference")
    assert_allclose(
        table[["estimate", "p_value"]], np.column_stack([np.exp(model.params), model.pvalues])[-3:]
    )


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("bonferroni", "b"), ("fdr", "fdr_bh")])
def test_adjusted_p_values_match_statsmodels(data, adjust, method):
    model = gamlab.gam("y ~ C(site)", data)
    plain, table = (model.avg_comparisons("site", contrast="pairwise", adjust=one) for one in (None, adjust))
    assert_allclose(table.p_value, multipletests(plain.p_value, method=method)[1])
    critical = stats.t.isf(0.025 / (1 if adjust == "fdr" else 45), model.df_resid)
    assert_allclose(table.upper - table.estimate, critical * table.std_error)


def test_the_single_step_adjustment_of_balanced_pairs_is_tukeys(data):
    rows = data.head(24)
    table = gamlab.gam("y ~ g", rows).avg_comparisons("g", contrast="pairwise", adjust="single-step")
    tukey, pairs = stats.tukey_hsd(*(own for _, own in rows.y.groupby(rows.g))), np.triu_indices(4, 1)[::-1]
    assert_allclose(table.p_value, tukey.pvalue[pairs], atol=0.008)
    assert_allclose(
        table.upper - table.estimate, (tukey.confidence_interval().high - tukey.statistic)[pairs], rtol=0.02
    )


def test_an_average_that_needs_an_empty_cell_is_missing(data):
    rows = data.assign(old=data.age > 64).query("not (old and g == 'd')")
    model = gamlab.gam("y ~ g * old", rows)
    with pytest.warns(gamlab.GamlabWarning, match="training rows lack"):
        assert list(model.avg_comparisons("g").estimate.isna()) == [False, False, True]


def test_saved_models_average_their_rows_or_new_ones(data, tmp_path):
    model = gamlab.gam("n ~ C(g) + s(log(x)) + I(x * time)", data, "poisson")
    model.save(tmp_path / "rows", data=True)
    model.save(tmp_path / "bare")
    expected, bare = model.avg_slopes(by="g"), gamlab.load(tmp_path / "bare")
    assert_frame_equal(gamlab.load(tmp_path / "rows").avg_slopes(by="g"), expected)
    assert_frame_equal(bare.avg_slopes(by="g", newdata=data), expected)
    with pytest.raises(gamlab.GamlabError, match="newdata="):
        bare.avg_slopes()


def test_dask_and_blocks_give_the_same_averages(data):
    frames = pytest.importorskip("dask.dataframe")
    formula, spread = (
        "n ~ C(g) + s(log(x), k=5) + offset(log(time))",
        frames.from_pandas(data.sort_values("g"), 3),
    )
    model = gamlab.gam(formula, data, "poisson")
    expected = model.avg_slopes(by="g")
    assert_frame_equal(gamlab.gam(formula, spread, "poisson").avg_slopes(by="g"), expected, rtol=1e-4)
    assert_frame_equal(model.avg_slopes(by="g", newdata=spread), expected)
    assert_frame_equal(model.avg_slopes(by="g", newdata=pd.concat([data.sort_values("g")] * 500)), expected)


def test_intervals_cover_the_true_averages():
    rng, covered, n = np.random.default_rng(1), [], 500
    x, g = rng.gamma(3, 1, n), rng.integers(2, size=n)

    def chance(x, g):
        return special.expit(np.sin(x) + 0.6 * g - 0.5)

    untreated, treated = chance(x, 0).mean(), chance(x, 1).mean()
    truth = [treated, (chance(x + 1e-5, g) - chance(x, g)).mean() / 1e-5, treated / untreated]
    for _ in range(120):
        model = gamlab.gam("y ~ g + s(x)", {"x": x, "g": g, "y": rng.random(n) < chance(x, g)}, "binomial")
        tables = (
            model.avg_predictions(at={"g": 1}),
            model.avg_slopes("x"),
            model.avg_comparisons("g", None, "ratio"),
        )
        covered.append(
            [one.lower[0] < value < one.upper[0] for one, value in zip(tables, truth, strict=True)]
        )
    assert np.mean(covered, axis=0).min() > 0.87 and 0.91 < np.mean(covered) < 0.985


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("avg_slopes", {"variable": "X"}, "Did you mean 'x'"),
        ("avg_slopes", {"variable": {"x": 1}}, "names of columns"),
        ("avg_slopes", {"variable": "log(x)"}, "cannot move apart from I.x > 3"),
        ("avg_slopes", {"by": "site"}, "pass the data as newdata"),
        ("avg_slopes", {"adjust": "tukey"}, "no adjust='tukey'"),
        ("avg_slopes", {"variable": "x", "hypothesis": "pairwise"}, "0 pairs"),
        ("avg_slopes", {"weights": "time"}, "had no weights"),
        ("avg_slopes", {"weights": [1, 2]}, "weights= is True"),
        ("avg_predictions", {"at": {"x": -1}}, "log.x. has no value where x is -1"),
        ("avg_predictions", {"newdata": {"x": [np.nan], "g": ["a"]}}, "no complete row"),
        ("avg_predictions", {"offset": 0}, "needs newdata"),
        ("avg_comparisons", {"comparison": "lift"}, "no comparison='lift'"),
        ("avg_comparisons", {"comparison": "odds_ratio"}, "between 0 and 1"),
        ("avg_comparisons", {"variable": "g", "step": 1}, "is a factor"),
        ("avg_comparisons", {"variable": "x", "step": 0}, "other than zero"),
        ("avg_comparisons", {"variable": "x", "step": -0.9}, "log.x. has no value"),
    ],
)
def test_bad_arguments_are_named(data, method, arguments, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        getattr(gamlab.gam("size ~ g + log(x) + I(x > 3)", data), method)(**arguments)
