"""Tests and diagnostics against their definitions, on the inputs that strain them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import linalg, stats

import gamlab
from gamlab.design import sparsity


def simulated(rows=500, levels=12, seed=0):
    rng = np.random.default_rng(seed)
    x, v, u = rng.uniform(size=rows), rng.uniform(size=rows), rng.normal(size=rows)
    g = np.concatenate([np.arange(levels), rng.integers(levels, size=rows - levels)])
    eta = np.sin(5 * x) / 2 + 0.2 * u + rng.normal(0, 0.3, levels)[g] + rng.normal(0, 0.3, 6)[g % 6]
    numbers = {"x": x, "v": v, "u": u, "t": u + np.sin(4 * x) + rng.normal(0, 0.5, rows)}
    factors = {"g": g, "school": g % 6, "f": rng.integers(3, size=rows)}
    responses = {"y": eta + rng.normal(size=rows), "count": rng.poisson(np.exp(eta))}
    data = pd.DataFrame(numbers | factors | responses | {"w": rng.uniform(0.5, 2, rows)})
    return data.astype(dict.fromkeys(factors, "category"))


DATA = simulated()


def columns_of(model, label):
    matrix = model.predict(type="lpmatrix")
    is_own = matrix.columns.str.startswith(label + ".")
    return matrix.to_numpy(), is_own


def explained(own, others, coefficients):
    projected = linalg.orth(others, 1e-9).T @ own
    worst = np.cos(linalg.subspace_angles(linalg.orth(own, 1e-9), linalg.orth(others, 1e-9))).max() ** 2
    observed = np.square(projected @ coefficients).sum() / np.square(own @ coefficients).sum()
    return [worst, observed, np.square(projected).sum() / np.square(own).sum()]


# Smooth tests


def test_an_unpenalized_smooth_gets_the_exact_f_test_however_small_its_p_value():
    data = DATA.assign(y=DATA.y + 3 * DATA.x)
    model = gamlab.gam("y ~ s(x, k=5, fx=TRUE)", data)
    ratio = (model.null_deviance - model.deviance) / 4 / model.scale
    found = model.summary().smooth.loc["s(x)"]
    assert found["statistic"] == approx(ratio)
    assert found["p_value"] == approx(stats.f.sf(ratio, 4, len(data) - 5), rel=1e-6, abs=0)


def test_a_balanced_random_effect_gets_the_one_way_anova():
    rng = np.random.default_rng(1)
    for levels in (10, 3000):
        y = rng.normal(size=(levels, 4)) + rng.normal(0, 0.4, (levels, 1))
        data = pd.DataFrame({"y": y.ravel(), "g": pd.Categorical(np.repeat(np.arange(levels), 4))})
        model = gamlab.gam("y ~ s(g, bs='re')", data)
        found, ratio = model.summary().smooth.iloc[0], stats.f_oneway(*y).statistic
        assert found["ref_df"] == levels - 1
        exact = stats.f.sf(ratio, levels - 1, round(model.df_resid))
        assert found["p_value"] == approx(exact, rel=1e-3 if exact > 1e-12 else 0.5, abs=0)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ u + s(x) + s(v, bs='cc') + s(g, bs='re')", "gaussian"),
        ("count ~ s(x, bs='cs') + s(school, bs='re') + s(g, bs='re')", "poisson"),
        ("y ~ school + s(x) + s(g, u, bs='re')", "gaussian"),
        ("y ~ u + s(x) + s(g, bs='re') + s(g, u, bs='re')", "gaussian"),
        ("count ~ s(g, u, bs='re') + s(school, bs='re') + s(x, bs='cs') + s(g, bs='re')", "poisson"),
        ("y ~ s(v, bs='cc') + s(school, bs='re') + s(x, g, bs='fs', k=3)", "gaussian"),
    ],
)
def test_many_levels_give_the_answers_of_dense_algebra(formula, family, monkeypatch):
    data = simulated(900, 240)
    estimated = gamlab.gam(formula, data, family)
    sparse = estimated.update(sp=list(estimated.sp))
    monkeypatch.setattr(sparsity, "MANY_LEVELS", 1000)
    monkeypatch.setattr(sparsity, "MANY_COEFFICIENTS", 1000)
    dense = gamlab.gam(formula, data, family, sp=list(sparse.sp))
    assert sparse.fitted.fit.covariance.own and not dense.fitted.fit.covariance.own
    # Only estimated variances have Satterthwaite's degrees of freedom.
    scores = [
        np.log(one.anova().p_value.to_numpy()) for one in (estimated, gamlab.gam(formula, data, family))
    ]
    assert scores[0] == approx(scores[1], rel=0.02, abs=0.01)
    found, exact = sparse.summary().smooth, dense.summary().smooth
    assert found.pop("p_value").to_numpy() == approx(exact.pop("p_value").to_numpy(), rel=5e-3, abs=0)
    for name in ("edf", "ref_df"):
        assert found.pop(name).to_numpy() == approx(exact.pop(name).to_numpy(), rel=1e-5, abs=0, nan_ok=True)
    # A statistic or a concurvity that should be zero is rounding error.
    assert found.to_numpy() == approx(exact.to_numpy(), rel=1e-5, abs=1e-12, nan_ok=True)
    for method in (
        gamlab.GAMResults.concurvity,
        lambda model: model.concurvity(random=True),
        lambda model: model.concurvity(full=False, random=True),
        gamlab.GAMResults.vif,
        gamlab.GAMResults.influence,
    ):
        assert method(sparse).to_numpy() == approx(method(dense).to_numpy(), rel=1e-4, abs=1e-6, nan_ok=True)
    hypothesis = f"{sparse.params.index[-1]} = {sparse.params.index[-2]} + Intercept"
    assert sparse.t_test(hypothesis).sd == approx(dense.t_test(hypothesis).sd, rel=1e-5)


@pytest.mark.parametrize("levels", [12, 200])
def test_a_random_effect_that_a_factor_spans_has_no_test(levels):
    found = gamlab.gam("y ~ g + s(g, bs='re')", simulated(levels=levels)).summary().smooth.iloc[0]
    assert found["ref_df"] == 0 and np.isnan(found["p_value"])


def test_shifts_and_scales_change_no_test():
    formula = "y ~ u + t + s(x) + s(v, bs='cs')"
    moved = DATA.assign(y=DATA.y * 1e-7, u=DATA.u + 1e9, t=DATA.t * 1e8, x=DATA.x * 1e5 + 1e7)
    plain, other = gamlab.gam(formula, DATA), gamlab.gam(formula, moved)
    for method in ("anova", "vif", "concurvity"):
        assert getattr(other, method)().to_numpy() == approx(
            getattr(plain, method)().to_numpy(), rel=1e-3, abs=1e-4
        )


# Collinearity


def test_vif_counts_the_inflation_that_smooths_cause():
    model = gamlab.gam("y ~ t + f + s(x)", DATA, weights="w")
    matrix, covariance = model.predict(type="lpmatrix"), model.cov_params()
    for term, names in {"t": ["t"], "f": ["f[T.1]", "f[T.2]"]}.items():
        gram = np.atleast_2d(np.cov(matrix[names].T, aweights=DATA.w, bias=True)) * DATA.w.sum()
        expected = np.linalg.det(covariance.loc[names, names]) * np.linalg.det(gram / model.scale)
        assert model.vif().loc[term, "gvif"] == approx(expected)
    assert (
        model.vif().loc["t", "gvif"] > 1.1 * gamlab.gam("y ~ t + f", DATA, weights="w").vif().loc["t", "gvif"]
    )


def test_vif_of_a_wide_factor_equals_that_of_its_only_rival():
    data = simulated(levels=40)
    found = gamlab.gam("y ~ u + g", data).vif()
    assert list(found["gvif"]) == approx([1 / (1 - smf.ols("u ~ g", data).fit().rsquared)] * 2)
    assert list(found["df"]) == [1, 39]


def test_aliased_columns_have_no_vif_and_no_test():
    data = DATA.assign(copy=2 * DATA.u)
    model, plain = gamlab.gam("y ~ u + copy + t + x + s(x)", data), gamlab.gam("y ~ u + t + s(x)", data)
    assert model.vif().drop(["copy", "x"]).to_numpy() == approx(plain.vif().to_numpy(), rel=1e-4)
    assert model.vif().loc[["copy", "x"], "gvif"].isna().all()
    assert model.anova().loc[["copy", "x"], "p_value"].isna().all()
    assert model.concurvity().to_numpy() == approx(plain.concurvity().to_numpy(), abs=1e-4)
    with pytest.raises(gamlab.GamlabError, match="copy is not estimable"):
        model.t_test("copy = 0")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("rows", [500, 6000])
def test_concurvity_with_dependent_columns(family, rows):
    model = gamlab.gam("count ~ t + s(x) + s(v) + s(g, bs='re')", simulated(rows), family)
    for label in model.edf.index:
        matrix, is_own = columns_of(model, label)
        expected = explained(matrix[:, is_own], matrix[:, ~is_own], model.params[is_own])
        assert list(model.concurvity(random=True).loc[label]) == approx(expected, abs=1e-6)


def test_para_measures_the_parametric_terms_and_not_the_intercept():
    model = gamlab.gam("y ~ t + f + s(x)", DATA.assign(t=DATA.t + 50))
    matrix, is_smooth = columns_of(model, "s(x)")
    centred = matrix[:, 1:4] - matrix[:, 1:4].mean(axis=0)
    expected = explained(centred, matrix[:, is_smooth], model.params[1:4])[:2]
    assert list(model.concurvity().loc["para"])[:2] == approx(expected)
    assert model.concurvity(full=False).loc["s(x)"].loc["para", "worst"] == approx(expected[0])


def test_each_predictor_has_its_own_collinearity():
    model = gamlab.gam(["y ~ t + s(x)", "~ u + s(x)"], DATA, "gaulss")
    alone = gamlab.gam("y ~ u + s(x)", DATA)
    assert model.concurvity().loc["s.1(x)", "worst"] == approx(alone.concurvity().loc["s(x)", "worst"])
    assert list(model.vif().index) == ["t", "u.1"]
    assert model.influence()["leverage"].sum() == approx(len(DATA) - model.df_resid)


def test_concurvity_needs_a_smooth():
    with pytest.raises(gamlab.GamlabError, match=r"Use vif\(\)"):
        gamlab.gam("y ~ u", DATA).concurvity()


def test_a_model_without_its_rows_keeps_its_tables():
    model = gamlab.gam("count ~ u + s(x) + s(v)", DATA, "poisson")
    text, bare = str(model.summary()), gamlab.GAMResults(replace(model.fitted, training=None))
    assert str(bare.summary()) == text
    pd.testing.assert_frame_equal(bare.concurvity(full=False), model.concurvity(full=False))
    for method in (bare.check, bare.influence):
        with pytest.raises(gamlab.GamlabError, match="needs the training rows"):
            method()


# Basis checks and influence


@pytest.mark.parametrize("rows", [500, 12_000])
def test_check_names_the_term_whose_basis_is_too_small(rows):
    data = simulated(rows)
    data["y"] += 2 * np.sin(14 * data.x) + np.sin(25 * data.x)
    model = gamlab.gam("y ~ s(x, k=6) + s(v) + s(g, bs='re')", data)
    # One time in twenty a sound term shows a pattern by chance, but even then its k is not blamed.
    assert list(model.check()["advice"] == "Double k and refit") == [True, False, False]
    pd.testing.assert_frame_equal(model.check(), model.check())
    assert gamlab.gam("y ~ s(x, k=40)", data).check().loc["s(x)", "k_index"] == approx(1, abs=0.06)


def test_cooks_distance_is_the_shift_from_leaving_a_row_out():
    data = DATA.set_axis(np.arange(len(DATA))[::-1] * 2)
    model = gamlab.gam("y ~ u + s(x, k=5, fx=TRUE)", data)
    matrix = model.predict(type="lpmatrix").to_numpy()
    shift = matrix @ np.linalg.lstsq(matrix[1:], data.y.to_numpy()[1:], rcond=None)[0] - model.fittedvalues
    assert model.influence().loc[data.index[0], "cooks_distance"] == approx(shift @ shift / (6 * model.scale))


def test_a_row_with_its_own_coefficient_has_no_cooks_distance():
    found = gamlab.gam("y ~ u + alone", DATA.assign(alone=DATA.index == 3)).influence()
    assert found.loc[3, "leverage"] == approx(1)
    assert list(found.index[found["cooks_distance"].isna()]) == [3]


def test_fixed_smoothing_parameters_have_no_interval():
    found = gamlab.gam("y ~ s(x, sp=0.1) + s(g, bs='re')", DATA).variance_components()
    assert list(found["lower"].isna()) == [True, False, False]


# Hypotheses


@pytest.mark.parametrize("response", ["y", "count"])
@pytest.mark.parametrize("hypothesis", ["u = t", "C(f)[T.1] = C(f)[T.2], 2 * u = 0.3", np.eye(5)[3:]])
def test_linear_hypotheses_match_statsmodels(response, hypothesis):
    formula = f"{response} ~ C(f) + u + t"
    ours = gamlab.gam(formula, DATA, "gaussian" if response == "y" else "poisson")
    theirs = (
        smf.ols(formula, DATA) if response == "y" else smf.glm(formula, DATA, family=sm.families.Poisson())
    ).fit()
    pd.testing.assert_frame_equal(
        ours.t_test(hypothesis).summary_frame(), theirs.t_test(hypothesis).summary_frame()
    )
    found, expected = ours.wald_test(hypothesis), theirs.wald_test(hypothesis, scalar=True)
    assert (found.statistic, found.pvalue) == approx((expected.statistic, expected.pvalue), rel=1e-5)
    assert str(found).split(":")[0] == str(expected).split(":")[0]


def test_repeated_constraints_count_once_and_bad_ones_are_refused():
    model = gamlab.gam("y ~ u + t + s(x)", DATA)
    assert model.wald_test("u = 0, t = 0, u = t").pvalue == approx(model.wald_test("u = 0, t = 0").pvalue)
    assert model.t_test("s(x).1 = 0", unconditional=True).sd > model.t_test("s(x).1 = 0").sd
    for hypothesis, message in [
        ("u = 0, u = 1", "contradict"),
        ("age = 0", "names of model.params"),
        ([1, 0], "12 columns"),
    ]:
        with pytest.raises(gamlab.GamlabError, match=message):
            model.wald_test(hypothesis)


# Comparisons


def test_anova_of_linear_models_matches_statsmodels():
    formulas = ["y ~ u", "y ~ u + C(f)", "y ~ u + C(f) + x"]
    found = gamlab.anova(*(gamlab.gam(formula, DATA) for formula in formulas))
    expected = sm.stats.anova_lm(*(smf.ols(formula, DATA).fit() for formula in formulas))
    assert found.iloc[1:, :5].to_numpy() == approx(expected.iloc[1:, :5].to_numpy())
    assert found["p_value"].iloc[-1] == approx(expected["Pr(>F)"].iloc[-1])


def test_anova_accepts_the_same_rows_however_they_are_labelled_or_split():
    data = simulated(7000)
    found = gamlab.anova(
        gamlab.gam("y ~ u", data), gamlab.gam("y ~ u + s(x, k=200, bs='cr')", data.set_axis(data.index + 5))
    )
    assert found["p_value"].iloc[1] < 1e-10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "count ~ u", "data": DATA[2:]}, "different rows: 499 and 498"),
        ({"formula": "count ~ u", "data": DATA[:-1]}, "different rows, responses or weights"),
        ({"formula": "y ~ u", "data": DATA[1:]}, "different rows, responses or weights"),
        ({"formula": "count ~ u", "data": DATA[1:], "weights": "w"}, "different rows, responses or weights"),
        ({"formula": "count ~ u", "data": DATA[1:], "family": "poisson"}, "different families"),
    ],
)
def test_anova_refuses_models_that_cannot_be_compared(arguments, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        gamlab.anova(gamlab.gam("count ~ 1", DATA[1:]), gamlab.gam(**arguments))


def test_anova_refuses_bad_arguments_and_tests_no_step_without_degrees_of_freedom():
    models = [gamlab.gam(formula, DATA, "poisson") for formula in ("count ~ u", "count ~ x")]
    assert gamlab.anova(*models)["p_value"].isna().all()
    for arguments, test, message in [
        (models, "F", "estimated scale"),
        (models, "Cp", "no test"),
        ([models], None, "separate"),
    ]:
        with pytest.raises(gamlab.GamlabError, match=message):
            gamlab.anova(*arguments, test=test)


@pytest.mark.parametrize("term", ["s(x)", "te(x, z)"])
def test_rows_sorted_by_the_response_raise_no_alarm(term):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.integers(12, size=900), "z": rng.integers(6, size=900), "y": rng.normal(size=900)}
    )
    found = gamlab.gam(f"y ~ {term}", data.sort_values("y")).check().iloc[0]
    assert found["p_value"] > 0.01
