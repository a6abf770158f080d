"""Tests and diagnostics against the stored output of mgcv and car, which checks.R makes."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gamlab

STORED = json.loads(Path(__file__).with_name("checks.json").read_text())
DATA = pd.DataFrame(STORED["data"])
SMOOTH = STORED["smooth"]
# mgcv's concurvity is wrong where the columns are dependent, as with a random effect.
FULL_RANK = [name for name, case in SMOOTH.items() if "'re'" not in case["arguments"]["formula"]]


@cache
def fit(name):
    return gamlab.gam(data=DATA, **SMOOTH[name]["arguments"])


def stored(name, key):
    return np.array(SMOOTH[name][key], dtype=float)


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_table(name):
    found, expected = fit(name).summary().smooth.to_numpy(), stored(name, "smooth")
    if name == "nested":  # Its effects' p-values and the inner statistic are in test_few_groups.py.
        assert found[1, :3] == approx(expected[1, :3], rel=2e-3, abs=0.01)
        assert found[2, :2] == approx(expected[2, :2], rel=2e-3, abs=0.01)
        found, expected = found[:1], expected[:1]
    assert found[:, :3] == approx(expected[:, :3], rel=2e-3, abs=0.01)
    assert found[:, 3] == approx(expected[:, 3], rel=3e-3, abs=6e-6)


@pytest.mark.parametrize("name", [name for name in SMOOTH if SMOOTH[name]["terms"]])
def test_anova_by_term(name):
    found, expected, smooth = fit(name).anova(), stored(name, "terms"), fit(name).summary().smooth
    assert found.iloc[: len(expected), 1:].to_numpy() == approx(expected, rel=3e-3)
    pd.testing.assert_frame_equal(found.iloc[len(expected) :], smooth.drop(columns="concurvity"))


@pytest.mark.parametrize("name", FULL_RANK)
def test_concurvity(name):
    overall, pairs = fit(name).concurvity().drop("para"), fit(name).concurvity(full=False)
    assert overall.to_numpy() == approx(stored(name, "concurvity"), abs=1e-4)
    assert list(fit(name).summary().smooth["concurvity"]) == approx(list(overall["worst"]), abs=1e-12)
    for measure, expected in SMOOTH[name]["pairwise"].items():
        for (term, other), found in pairs[measure].items():
            if "para" not in (term, other):
                position = overall.index.get_loc
                assert found == approx(expected[position(term)][position(other)], abs=1e-4)


@pytest.mark.parametrize("name", SMOOTH)
def test_k_index(name):
    found, expected = fit(name).check(), stored(name, "k_check")
    assert list(found["k"]) == list(expected[:, 0])
    # mgcv scales a tensor product's covariates in another way, so a few neighbours differ.
    assert found["k_index"].to_numpy() == approx(
        expected[:, 2], abs=0.01 if name == "tensor" else 2e-4, nan_ok=True
    )
    assert found["p_value"].to_numpy() == approx(expected[:, 3], abs=0.03, nan_ok=True)


@pytest.mark.parametrize("name", [name for name in SMOOTH if name != "gcv"])
def test_variance_components(name):
    found, expected = fit(name).variance_components().to_numpy(), stored(name, "components")
    assert found.shape == expected.shape
    is_determined = expected[:, 2] < 50 * expected[:, 0]
    assert found[is_determined] == approx(expected[is_determined], rel=2e-3)
    assert (found[~is_determined, 2] > 50 * found[~is_determined, 0]).all()


def test_variance_components_under_gcv_have_no_intervals():
    found = fit("gcv").variance_components()
    assert found.loc["s(x)", "std_dev"] == approx(SMOOTH["gcv"]["components"], rel=1e-4)
    assert found[["lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("name", SMOOTH)
def test_leverage(name):
    leverage = fit(name).influence()["leverage"]
    assert leverage[:20].to_numpy() == approx(stored(name, "leverage"), rel=3e-3)
    assert leverage.sum() == approx(len(DATA) - fit(name).df_resid)


@pytest.mark.parametrize("name", STORED["comparisons"])
def test_anova_across_models(name):
    case = STORED["comparisons"][name]
    expected = np.array(case["table"], dtype=float)
    models = (gamlab.gam(data=DATA, **arguments) for arguments in case["models"])
    found = gamlab.anova(*models, test="Chisq" if expected.shape[1] == 5 else "F")
    if expected.shape[1] == 5:  # R prints no chi-squared statistic
        found = found.drop(columns="statistic")
    assert found.to_numpy() == approx(expected, rel=3e-3, nan_ok=True)


@pytest.mark.parametrize("name", STORED["linear"])
def test_vif_and_influence_of_linear_models(name):
    case = STORED["linear"][name]
    model, expected = gamlab.gam(data=DATA, **case["arguments"]), np.array(case["vif"])
    assert model.vif().to_numpy()[:, : expected.shape[1]] == approx(expected, rel=1e-5)
    assert approx(np.array([case["leverage"], case["cook"]]), rel=1e-5) == model.influence()[:20].to_numpy().T
