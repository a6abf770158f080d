"""Quantile regression, against known quantiles, statsmodels' exact estimates and simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import quantreg

import gamlab
from gamlab import DataError, GamlabError
from tests.benchmarks.quantiles import HARD, coverage

pytestmark = pytest.mark.filterwarnings("error::gamlab.ConvergenceWarning", "error::RuntimeWarning")

LEVELS = [0.1, 0.5, 0.9]
THREE = "quantile(c(0.1, 0.5, 0.9))"


def truth(rows):
    return stats.gamma(3, np.sin(6 * rows.x) + (rows.g == "b"), 0.1 + 0.5 * rows.x)


def simulate(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows), "g": rng.choice(["a", "b"], rows)})
    return data.assign(y=truth(data).ppf(rng.random(rows)), w=rng.uniform(0.5, 2, rows))


def pinball(y, quantile, level):
    return np.mean(np.maximum(level * (y - quantile), (level - 1) * (y - quantile)))


DATA = simulate()


@pytest.fixture(scope="module")
def upper():
    return gamlab.gam("y ~ g + s(x)", DATA, "quantile(0.9)")


@pytest.fixture(scope="module")
def three():
    return gamlab.gam("y ~ g + s(x)", DATA, THREE)


def test_a_large_fit_finds_the_true_quantiles():
    data = simulate(8000)
    found = gamlab.gam("y ~ g + s(x)", data, THREE).predict(data, se_fit=True).to_numpy().T
    for level, fit, error in zip(LEVELS, found[::2], found[1::2], strict=True):
        assert np.sqrt(np.mean(((fit - truth(data).ppf(level)) / error) ** 2)) < 1.5
        assert error.mean() < 0.06 and abs((data.y < fit).mean() - level) < 0.005


@pytest.mark.parametrize("level", [0.2, 0.9])
def test_a_linear_fit_is_near_the_exact_one(level):
    data = simulate(3000).eval("y = y - sin(6 * x)")
    ours, exact = gamlab.gam("y ~ g + x", data, f"quantile({level})"), quantreg("y ~ g + x", data).fit(level)
    assert (abs(ours.params - exact.params) < 1.5 * exact.bse).all()
    assert_allclose(ours.deviance, 2 * len(data) * pinball(data.y, exact.fittedvalues, level), rtol=2e-3)
    assert_allclose(ours.deviance_explained, exact.prsquared, atol=2e-3)


def test_errors_of_coefficients_and_of_differences_between_quantiles():
    estimates, errors = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.uniform(-1, 1, 400), "noise": rng.normal(size=400)})
        model = gamlab.gam("I(x + noise) ~ x", data, "quantile(c(0.5, 0.7))")
        combinations = np.vstack([np.eye(4), [[-1, 0, 1, 0], [0, -1, 0, 1]]])
        estimates.append(combinations @ model.params)
        errors.append(np.sqrt(np.diag(combinations @ model.cov_params().to_numpy() @ combinations.T)))
    assert_allclose(np.mean(errors, axis=0) / np.std(estimates, axis=0), 1.03, atol=0.22)
    score = stats.norm.ppf(0.7)
    assert_allclose(np.mean(estimates, axis=0), [0, 1, score, 1, score, 0], atol=0.03)


def test_the_bootstrap_agrees_with_the_standard_errors():
    data = simulate(1000).eval("y = y - sin(6 * x)")
    model = gamlab.gam("y ~ scale(x)", data, "quantile(c(0.5, 0.9))")
    assert_allclose(model.bootstrap(150, seed=0).bse, model.bse, rtol=0.35)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e5), (-3, 0)])
def test_any_units_give_the_same_fit(upper, factor, shift):
    family = f"quantile({0.9 if factor > 0 else 0.1})"
    other = gamlab.gam("y ~ g + s(x)", DATA.assign(y=factor * DATA.y + shift), family).predict(se_fit=True)
    expected = upper.predict(se_fit=True)
    assert_allclose((other.fit - shift) / factor, expected.fit, atol=1e-3)
    assert_allclose(other.se / abs(factor), expected.se, rtol=1e-2)


def test_weights_are_relative_and_offsets_shift():
    plain = gamlab.gam("y ~ s(x)", DATA, THREE, weights="w").predict(DATA, se_fit=True)
    moved = DATA.assign(y=DATA.y + 9 * DATA.z, w=1000 * DATA.w)
    other = gamlab.gam("y ~ s(x) + offset(9 * z)", moved, THREE, weights="w").predict(moved, se_fit=True)
    assert_allclose(other - np.outer(9 * DATA.z, [1, 0] * 3), plain, atol=2e-3)


def test_weights_move_the_quantile():
    data = pd.DataFrame({"y": (np.arange(2000) + 0.5) / 2000})
    assert_allclose(gamlab.gam("y ~ 1", data, "quantile", weights="y").params, 0.5**0.5, atol=2e-3)


def test_wild_outliers_count_only_by_their_side():
    is_wild = np.arange(len(DATA)) % 50 == 0
    near, far = (
        gamlab.gam("y ~ s(x)", DATA.assign(y=DATA.y + size * is_wild), "quantile") for size in (20, 1e8)
    )
    assert_allclose(far.predict(), near.predict(), atol=0.06)


def test_a_long_tail_narrows_the_bandwidth_until_little_is_left_to_correct():
    data = DATA.assign(y=np.random.default_rng(0).lognormal(0, 2, len(DATA)))
    (loss,) = gamlab.gam("y ~ s(x)", data, "quantile(0.95)").family.losses
    assert 0.9 < loss.level < 0.95


@pytest.mark.parametrize(
    ("name", "runs"), [("Counts with a mean near 2", 20), ("Lognormal", 40), ("Groups of 3 rows", 2)]
)
def test_intervals_cover_on_hard_data(name, runs):
    assert np.mean([coverage(HARD[name], 0.9, seed) for seed in range(runs)]) > 92


def test_a_tail_keeps_the_effects_of_small_groups():
    rows, _ = HARD["Groups of 3 rows"].simulate(0)
    model = gamlab.gam('y ~ s(x) + s(g, bs="re")', rows, "quantile(0.97)")
    assert model.converged and model.sp["s(g)"] ** -0.5 == pytest.approx(1, rel=0.35)


def test_a_quantile_among_zeros_is_zero():
    model = gamlab.gam("y ~ s(x)", DATA.assign(y=(DATA.y - 1.8).clip(0)), "quantile(0.1)")
    assert abs(model.predict()).max() < 0.02
    assert any("responses are equal" in note for note in model.summary().notes)


def test_zeros_in_one_region_do_not_move_the_quantile_in_another():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=10_000)
    data = pd.DataFrame({"x": x, "y": np.maximum(rng.normal(np.sin(2 * np.pi * x)), 0)})
    model = gamlab.gam("y ~ s(x)", data, "quantile(c(0.5, 0.9))")
    assert np.mean((data.y < model.predict(data).iloc[:, 0])[(x > 0.1) & (x < 0.4)]) == pytest.approx(
        0.5, abs=0.02
    )
    # Above the zeros the density is the same at the peak and in the trough, and so is the error.
    errors = model.predict({"x": [0.25, 0.75]}, type="link", se_fit=True).to_numpy()[:, -1]
    assert errors[1] == pytest.approx(errors[0], rel=0.3)


def test_a_level_of_zeros_leaves_the_others_alone():
    rng = np.random.default_rng(0)
    size = rng.choice([0, 2, 3], 900)
    data = pd.DataFrame({"g": size, "y": size * rng.gamma(2, size=900)})
    found = gamlab.gam("y ~ C(g)", data, "quantile(c(0.25, 0.9))").predict({"g": [2, 3]})
    assert_allclose(found, np.outer([2, 3], stats.gamma(2).ppf([0.25, 0.9])), rtol=0.15)


def test_a_median_of_zero_everywhere_keeps_a_usable_bandwidth():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.uniform(size=3000), "y": rng.exponential(size=3000) * (rng.random(3000) < 0.1)}
    )
    model = gamlab.gam("y ~ s(x)", data, "quantile(c(0.5, 0.98))")
    assert model.converged and model.family.losses[0].bandwidth > 1e-5
    assert_allclose(model.predict({"x": [0.5]}), [[0, np.log(5)]], rtol=0.15, atol=1e-3)


def test_the_second_formula_sets_how_the_errors_vary(upper):
    ends = pd.DataFrame({"x": [0.15, 0.85], "g": "a"})
    constant, own = (gamlab.gam(["y ~ g + s(x)", second], DATA, "quantile(0.9)") for second in ("~ 1", "~ x"))
    ratios = [np.divide(*model.predict(ends, se_fit=True).se[::-1]) for model in (constant, own, upper)]
    assert ratios[0] < 1.2 and min(ratios[1:]) > 1.8
    unrelated = gamlab.gam(["y ~ g + s(x)", "~ s(z)"], DATA, "quantile(0.9)")
    assert unrelated.predict(ends).notna().all() and "z" in set(unrelated.calibration().variable)


def test_several_quantiles_are_those_fitted_alone(upper, three):
    alone, joint = upper.predict(DATA, "link", se_fit=True), three.predict(DATA, "link", se_fit=True)
    assert_allclose(joint[["fit.2", "se.2"]], alone, atol=1e-3)
    assert_allclose(three.edf["s.2(x)"], upper.edf["s(x)"], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::gamlab.ExtrapolationWarning")
def test_quantiles_never_cross(three):
    far = pd.DataFrame({"x": np.linspace(-30, 30, 301), "g": "a"})
    assert (np.diff(three.predict(far, "link")) < 0).any()
    table = three.get_prediction(far).summary_frame()
    limits = [table.filter(like=name) for name in ("ci_lower", "ci_upper")]
    for found in (three.predict(far), three.predict_quantiles(far), *limits):
        assert found.shape == (301, 3) and (np.diff(found) >= 0).all()
    means = three.predict(far).to_numpy()
    assert (limits[0].to_numpy() < means).all() and (means < limits[1].to_numpy()).all()
    assert_allclose(three.predict_quantiles(far, [0.9, 0.1]), means[:, [2, 0]])
    assert_allclose(three.avg_predictions(at={"x": -30, "g": "a"}).estimate, means[0])


def test_calibration_counts_the_rows_and_finds_a_missing_curve(three):
    table = three.calibration(bins=5)
    assert table.outside.sum() <= 1 and len(table) == 3 * (2 + 5)
    row = table.query("bin == 'b' and quantile == 0.9").iloc[0]
    below = (DATA.y < three.predict_quantiles(DATA, [0.9]).iloc[:, 0])[DATA.g == "b"]
    assert (row.rows, row.below) == (len(below), pytest.approx(below.mean()))
    assert_allclose([row.lower, row.upper], np.divide(stats.binom(row.rows, 0.9).interval(0.95), row.rows))
    assert gamlab.gam("y ~ g + x", DATA, "quantile").calibration().outside.sum() >= 4


def test_calibration_of_a_distribution():
    counts = DATA.assign(y=np.random.default_rng(1).poisson(np.exp(DATA.x)))
    assert not gamlab.gam("y ~ x", counts, "poisson").calibration(bins=4).outside.any()
    assert gamlab.gam("y ~ g + s(x)", DATA).calibration().outside.mean() > 0.15


def test_cross_validation_gives_the_pinball_loss():
    folds = np.arange(len(DATA)) % 2
    table = gamlab.cross_validate(["y ~ x", "y ~ s(x)"], DATA, folds, family=THREE)
    losses = []
    for fold in (0, 1):
        held, model = DATA[folds == fold], gamlab.gam("y ~ x", DATA[folds != fold], THREE)
        losses += [
            pinball(held.y, *pair) for pair in zip(model.predict(held).T.to_numpy(), LEVELS, strict=True)
        ]
    assert_allclose(table.pinball.iloc[0], np.mean(losses))
    assert table.chosen.tolist() == [False, True]
    assert table.plot().axes[0].get_xlabel() == "Mean pinball loss"


def test_reports_and_plots(upper, three):
    text = str(three.summary())
    assert "0.9 quantile of y (.2)" in text and "Pinball loss explained" in text and "AIC" not in text
    assert len(three.plot().axes) == 6 and len(three.plot_calibration().axes) == 2
    assert len(upper.plot_diagnostics().axes) == 3
    curves = [
        line.get_ydata() for line in three.plot_centiles(points=False).axes[0].lines if len(line.get_ydata())
    ]
    assert len(curves) == 3 and (np.diff(curves, axis=0) > 0).all()
    assert_allclose(upper.resid_response, DATA.y - upper.fittedvalues)
    assert_allclose(three.resid_response, DATA.y - three.fittedvalues.iloc[:, 1])
    assert gamlab.anova(gamlab.gam("y ~ g + x", DATA, "quantile(0.9)"), upper).p_value.iloc[1] < 1e-6
    assert gamlab.compare(upper, upper.update(". ~ . - g")).fit.score.isna().all()


def test_saving_keeps_the_spreads(three, tmp_path):
    three.save(tmp_path / "model", data=True)
    for restored in (gamlab.load(tmp_path / "model"), pickle.loads(pickle.dumps(three))):
        assert_allclose(restored.predict(DATA, se_fit=True), three.predict(DATA, se_fit=True))
        assert_allclose(restored.influence(), three.influence())


def test_dask_gives_the_same_fit():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)
    ours, theirs = (
        gamlab.gam(["y ~ x + offset(z)", "~ x"], one, THREE, weights="w") for one in (DATA, frame)
    )
    assert_allclose([theirs.params, theirs.bse], [ours.params, ours.bse], rtol=1e-4)
    assert_allclose(theirs.calibration().below, ours.calibration().below)


def test_the_call_in_r(upper):
    assert "qgam::qgam(\n  y ~ g + s(x),\n  qu = 0.9," in upper.to_r()
    code = gamlab.gam(["y ~ x", "~ s(z, k=4)"], DATA, THREE, weights="w").to_r()
    assert "mqgam(\n  list(y ~ x, ~ s(z, k = 4)),\n  qu = c(0.1, 0.5, 0.9)" in code
    assert "argGam = list(weights = with(data, w))" in code


@pytest.mark.parametrize("levels", ["0", "1", "90", "-0.1", "c(0.5, 1.5)", "median", "c()"])
def test_a_quantile_is_a_probability(levels):
    with pytest.raises(GamlabError, match="strictly between 0 and 1"):
        gamlab.gam("y ~ x", DATA, f"quantile({levels})")


def test_too_few_rows_in_the_tail():
    with pytest.raises(DataError, match="0.999 quantile is too extreme for 600 rows: it takes 3,000"):
        gamlab.gam("y ~ x", DATA, "quantile(c(0.5, 0.999))")
    notes = gamlab.gam("y ~ x", DATA, "quantile(0.99)").summary().notes
    assert any("about 6 rows lie beyond" in note for note in notes)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ lo(x)", {}, "cannot be backfitted"),
        (["y ~ x", "~ lo(x)"], {}, "cannot be backfitted"),
        ("y ~ x", {"rho": 0.5}, "no AR"),
        (["y ~ x", "~ x", "~ x"], {}, "takes one formula"),
        (["y ~ x", "~ offset(z)"], {}, "no offset"),
        ("y ~ s(x, id=1) + s(z, id=1)", {}, "several quantiles"),
        ("I(0 * y) ~ x", {}, "same in every row"),
    ],
)
def test_what_cannot_be_fitted_is_named(formula, arguments, message):
    with pytest.raises(GamlabError, match=message):
        gamlab.gam(formula, DATA, THREE, **arguments)


def test_what_a_fit_lacks_is_named(upper, three):
    for call, message in [
        (lambda: upper.predict_quantiles(DATA, 0.5), r"quantile\(c\(0.5, 0.9\)\)"),
        (lambda: upper.resid_quantile, "no distribution"),
        (lambda: gamlab.anova(upper, three), "same single quantile"),
    ]:
        with pytest.raises(GamlabError, match=message):
            call()


def test_one_imputed_value_leaves_counts_their_steps():
    counts = DATA.assign(y=np.random.default_rng(1).poisson(2 + DATA.x).astype(float))
    imputed = counts.assign(y=counts.y + 0.01 * (np.arange(len(counts)) == 0))
    clean, other = (gamlab.gam("y ~ s(x)", one, "quantile(0.5)").bse.iloc[0] for one in (counts, imputed))
    assert other == pytest.approx(clean, rel=0.01)
    assert clean > 12**-0.5
