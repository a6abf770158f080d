"""Tests beside random effects, against the exact ones of balanced designs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gamlab


def grouped(groups, each, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), each)
    data = pd.DataFrame({"g": g, "arm": g % 2, "kind": np.array(list("abc"))[g % 3], "site": g // 4})
    data["t"] = np.tile(np.arange(each), groups) - (each - 1) / 2
    return data.assign(y=2 * rng.normal(size=groups)[g] + rng.normal(size=len(g))), rng


def arms(data):
    return [own.groupby("g").y.mean() for _, own in data.groupby("arm")][::-1]


@pytest.mark.parametrize("groups", [6, 10, 200])
def test_a_contrast_between_groups_is_the_t_test_of_their_means(groups):
    data, _ = grouped(groups, 6)
    model, exact = gamlab.gam("y ~ arm + t + (1 | g)", data), stats.ttest_ind(*arms(data))
    assert model.t_test("arm").df_denom == pytest.approx(groups - 2, rel=1e-3)
    assert model.t_test("arm, t").df_denom[1] == pytest.approx(5 * groups - 1, rel=1e-3)
    found = [
        model.pvalues["arm"],
        model.summary().parametric.p_value["arm"],
        model.anova().p_value["arm"],
        model.t_test("arm").pvalue,
        model.wald_test("arm, 2 * arm").pvalue,
        gamlab.anova(model.update(". ~ . - arm"), model).p_value.iloc[1],
    ]
    assert_allclose(np.array(found, float), exact.pvalue, rtol=2e-3)
    assert_allclose(model.conf_int().loc["arm"], exact.confidence_interval(), rtol=1e-3)


def test_a_factor_between_groups_has_the_f_test_of_their_means():
    data, _ = grouped(9, 5)
    exact = stats.f_oneway(*(own.groupby("g").y.mean() for _, own in data.groupby("kind")))
    test = gamlab.gam("y ~ kind + (1 | g)", data).anova().loc["kind"]
    assert_allclose([test.statistic, test.p_value], exact, rtol=1e-3)


def test_a_mean_slope_has_the_t_test_of_the_slopes():
    data, rng = grouped(8, 7)
    data["y"] += data.t * (rng.normal(0.5, 1, 8)[data.g] + 0.2 * data.groupby("g").y.transform("mean"))
    exact = stats.ttest_1samp([np.polyfit(own.t, own.y, 1)[0] for _, own in data.groupby("g")], 0)
    model = gamlab.gam("y ~ t + (1 + t | g)", data)
    assert model.t_test("t").df_denom == pytest.approx(7, rel=5e-3)
    assert model.pvalues["t"] == pytest.approx(exact.pvalue, rel=5e-3)


def test_a_straight_smooth_between_groups_has_the_test_of_its_line():
    data, _ = grouped(10, 6)
    means = data.groupby("g").y.mean()
    model = gamlab.gam("y ~ s(as.numeric(g), k=5, sp=1e9) + (1 | id)", data.assign(id=data.g))
    assert model.anova().p_value.iloc[0] == pytest.approx(
        stats.linregress(means.index, means).pvalue, rel=1e-3
    )


def test_large_counts_have_the_t_test_of_their_logarithms():
    data, rng = grouped(10, 6)
    data["n"] = rng.poisson(np.exp(8 + rng.normal(size=10)[data.g]))
    model, exact = (
        gamlab.gam("n ~ arm + (1 | g)", data, "poisson"),
        stats.ttest_ind(*arms(data.assign(y=np.log(data.n)))),
    )
    found = [model.pvalues["arm"], model.wald_test("arm").pvalue, model.anova().p_value["arm"]]
    assert_allclose(found, exact.pvalue, rtol=0.01)
    assert any("8.0 for arm" in note for note in model.summary().notes)


def test_a_known_or_vanished_variance_leaves_the_residual_df():
    data, _ = grouped(10, 6)
    model = gamlab.gam("y ~ arm + (1 | g)", data)
    flat = gamlab.gam("y ~ arm + (1 | g)", data.assign(y=data.y - data.groupby("g").y.transform("mean")))
    for one in (model.update(sp=model.sp), flat):
        assert one.t_test("arm").df_denom == pytest.approx(one.df_resid, rel=1e-3)


def test_the_outer_of_two_nested_effects_is_tested_against_the_inner():
    data, rng = grouped(24, 4)
    data["y"] += 1.5 * rng.normal(size=6)[data.site]
    exact = stats.f_oneway(*(own.groupby("g").y.mean() for _, own in data.groupby("site")))
    model = gamlab.gam("y ~ 1 + (1 | site) + (1 | g)", data)
    assert model.anova().p_value["(1|site)"] == pytest.approx(exact.pvalue, rel=0.01)
    added = gamlab.anova(model.update(". ~ . - (1 | site)"), model).p_value.iloc[1]
    assert added == pytest.approx(exact.pvalue, rel=0.01)


def test_so_is_one_with_thousands_of_levels():
    data, rng = grouped(6000, 4)
    data["y"] += 0.3 * rng.normal(size=1500)[data.site]
    exact = stats.f_oneway(*data.groupby("g").y.mean().to_numpy().reshape(1500, 4))
    found = gamlab.gam("y ~ 1 + (1 | site) + (1 | g)", data).anova().p_value["(1|site)"]
    assert 1e-6 < exact.pvalue < 0.2
    assert found == pytest.approx(exact.pvalue, rel=0.15)


@pytest.mark.parametrize("groups", [60, 400])
def test_a_strong_nested_effect_is_plain(groups):
    data, rng = grouped(groups, 8)
    data["site"] = data.g * 6 // groups
    data["y"] += 3 * rng.normal(size=6)[data.site]
    assert gamlab.gam("y ~ 1 + (1 | site) + (1 | g)", data).anova().p_value["(1|g)"] < 1e-50


def test_a_faint_nested_effect_has_the_evidence_of_the_exact_test():
    data, rng = grouped(60, 4)
    data["site"] = data.g // 10
    data["y"] = 3 * rng.normal(size=6)[data.site] + rng.normal(0, 0.4, 60)[data.g] + rng.normal(size=240)
    of_group, of_site = (data.groupby(name).y.transform("mean") for name in ("g", "site"))
    ratio = (((of_group - of_site) ** 2).sum() / 54) / (((data.y - of_group) ** 2).sum() / 180)
    found = gamlab.gam("y ~ 1 + (1 | site) + (1 | g)", data).anova().p_value["(1|g)"]
    assert np.log(found) == pytest.approx(stats.f.logsf(ratio, 54, 180), rel=0.25)


def test_the_tables_under_statsmodels_names_agree_with_their_p_values():
    model = gamlab.gam("y ~ arm + (1 | g)", grouped(8, 6)[0])
    row, effects = model.wald_test_terms().table.loc["arm"], model.get_margeff()
    assert stats.f.sf(row.statistic, 1, row.df_denom) == pytest.approx(row.pvalue)
    assert np.abs(effects.conf_int(effects.pvalues[0])).min() < 1e-8
