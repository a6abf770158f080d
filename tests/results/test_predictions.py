import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gamlab
from gamlab.inference import prediction
from tests.mgcv.simulation import response, simulate

DATA = simulate(0, "poisson", 300)


@pytest.fixture(scope="module")
def model():
    return gamlab.gam("y ~ f + u + s(x, by=f, k=5) + s(id, bs='re') + offset(o)", DATA, "poisson")


def test_terms_and_lpmatrix_add_up_to_the_predictor(model):
    link = model.predict(DATA, type="link", se_fit=True)
    matrix = model.predict(DATA, type="lpmatrix")
    assert list(matrix @ model.params + DATA.o) == approx(list(link["fit"]))
    assert list(np.sqrt((matrix @ model.cov_params() * matrix).sum(axis=1))) == approx(list(link["se"]))
    terms = model.predict(DATA, type="terms", se_fit=True)
    assert list(terms["fit"].sum(axis=1) + model.params["Intercept"] + DATA.o) == approx(list(link["fit"]))
    assert list(terms["se", "u"]) == approx(list(DATA.u.abs() * model.bse["u"]))


def test_excluded_smooths_count_as_zero_and_need_no_column(model):
    terms = model.predict(DATA, type="terms")
    without = model.predict(DATA.drop(columns=["id", "x"]), type="link", exclude=["s(id)", "s(x)", "u"])
    assert list(without) == approx(list(model.params["Intercept"] + terms["f"] + DATA.o))
    with pytest.raises(gamlab.GamlabError, match=r"Did you mean 's\(id\)'"):
        model.predict(DATA, exclude="s(idd)")


def test_incomplete_rows_keep_their_place(model):
    new = DATA.head(4).assign(u=[0, np.nan, 0, 0]).set_axis(list("abab"))
    for result in (model.predict(new), model.get_prediction(new).summary_frame()["obs_ci_upper"]):
        assert list(result.index) == list("abab")
        assert list(result.isna()) == [False, True, False, False]
    assert model.predict(new.assign(u=np.nan), se_fit=True).isna().all(axis=None)
    assert model.predict(new.head(0)).empty


def test_large_data_in_batches_predicts_like_small(model, monkeypatch):
    monkeypatch.setattr(prediction, "BATCH_ROWS", 6000)
    many = model.predict(pd.concat([DATA] * 40), se_fit=True)
    assert many.to_numpy() == approx(np.tile(model.predict(DATA, se_fit=True), (40, 1)), rel=1e-9)


def test_unconditional_errors_are_wider(model):
    plain, wide = (model.predict(DATA, se_fit=True, unconditional=flag)["se"] for flag in (False, True))
    assert (wide > plain).all()
    with pytest.raises(gamlab.GamlabError, match="REML"):
        gamlab.gam("y ~ s(x)", DATA, method="GCV").conf_int(unconditional=True)


def test_editing_the_data_afterwards_changes_nothing():
    data = {"x": DATA.x.to_numpy().copy(), "y": DATA.y.to_numpy().copy()}
    model = gamlab.gam("y ~ s(x)", data)
    before = model.predict() + model.resid_response
    data["x"][:], data["y"][:] = 0, 0
    assert list(model.predict() + model.resid_response) == list(before)


@pytest.mark.parametrize("family", ["gaussian", "Gamma(link=log)", "betar", "scat", "nb"])
def test_prediction_intervals_cover_new_responses(family):
    rng, covered = np.random.RandomState(0), []
    for _ in range(25):
        x = rng.uniform(size=160)
        data = pd.DataFrame(
            {"x": np.r_[0, 1, x[2:]], "y": response(rng, family, np.sin(5 * np.r_[0, 1, x[2:]]))}
        )
        table = gamlab.gam("y ~ s(x)", data[:80], family).get_prediction(data[80:]).summary_frame(0.1)
        covered.append(data.y[80:].between(table.obs_ci_lower, table.obs_ci_upper).mean())
    # An interval of whole numbers holds more than its nominal share.
    assert 0.87 < np.mean(covered) < (0.97 if family == "nb" else 0.93)


def test_probabilities_of_categories_add_to_one_and_their_limits_stay_inside():
    data = simulate(1, "ocat", 200)
    model = gamlab.gam("y ~ s(x)", data, "ocat(R=4)")
    assert list(model.predict(data).sum(axis=1)) == approx([1] * 200)
    limits = model.get_prediction(data).summary_frame().filter(like="_ci_")
    assert limits.shape[1] == 8 and ((limits > 0) & (limits < 1)).all(axis=None)


def test_two_steps_equal_one():
    unfitted = gamlab.GAM.from_formula("y ~ s(x)", DATA, family="poisson", weights="w")
    for method in ("ML", "REML"):
        direct = gamlab.gam("y ~ s(x)", DATA, "poisson", weights="w", method=method)
        assert list(unfitted.fit(method=method).params) == list(direct.params)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "fREML"}, "no method 'fREML'"),
        ({"subset": [1]}, "no argument subset"),
        ({"weight": "w"}, "Did you mean weights"),
        ({"sp": [1, 2]}, "2 values, and the model has 1"),
        ({"gamma": 0}, "positive number"),
        ({"family": "nb", "method": "GCV"}, "no GCV"),
        ({"family": "gaulss"}, "takes 2 formulas"),
        ({"knots": [1, 2]}, "dict by variable"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(gamlab.GamlabError, match=message):
        gamlab.gam("y ~ s(x)", DATA, **arguments)


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "ocat"), (["y ~ x", "~ x"], "multinom(K=2)")])
def test_probabilities_stand_under_their_categories(formula, family):
    labels = ["low", "fair", "high"]
    y = pd.Categorical(np.repeat(labels, [30, 90, 180]), labels, ordered=True)
    model = gamlab.gam(formula, DATA.assign(y=y), family)
    chances = model.predict(DATA)
    assert model.categories == tuple(labels)
    assert chances.mean().to_dict() == approx({"low": 0.1, "fair": 0.3, "high": 0.6}, abs=0.005)
    assert list(model.predict(DATA, se_fit=True)["fit.2"]) == approx(list(chances["high"]))


def test_terms_of_one_covariate_keep_labels_of_their_own():
    model = gamlab.gam("y ~ s(x, k=4) + s(x, bs='cc')", DATA, "poisson")
    terms, labels = model.predict(type="terms"), ["s(x)", "s(x)[2]"]
    assert list(terms.columns) == list(model.edf.index) == list(model.variance_components().index) == labels
    assert list(terms.sum(axis=1) + model.params["Intercept"]) == approx(list(model.predict(type="link")))


def test_a_smooth_that_another_has_emptied_has_no_test():
    table = gamlab.gam("mpg ~ s(weight, 4) + s(weight, k=5)", gamlab.datasets.auto()).summary().smooth
    assert list(table["p_value"].isna()) == [False, True]
