"""A row's prediction depends on that row alone, in a fresh model and in a saved one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gamlab
from gamlab import DataError, ExtrapolationWarning, GamlabError, GamlabWarning
from tests.trust.cases import both_algorithms, every_curve, fit, reloaded

every_copy = pytest.mark.parametrize(
    "copy", [lambda model: model, reloaded, lambda model: pickle.loads(pickle.dumps(model))], ids="fsp"
)


def predictions(model, rows, **options):
    """What each kind of prediction says of each row."""
    tables = [
        model.predict(rows, se_fit=True, **options),
        model.get_prediction(rows, **options).summary_frame(),
    ]
    return np.hstack([*tables, model.predict(rows, "terms", **options)])


@every_curve
@every_copy
def test_a_row_stands_alone(curve, copy, data):
    model = fit(curve, data, "y ~ poly(u, 2) + I(z - z.mean()) + scale(w) + g")
    expected, model = predictions(model, data), copy(model)
    assert predictions(model, data.iloc[[7]]) == approx(expected[[7]])
    is_kept = (data.g != "a").to_numpy()
    rows = data.loc[is_kept, ["w", "g", "z", "x", "u"]].iloc[::-1]
    rows = rows.astype({"g": pd.CategoricalDtype(["c", "unused", "b"]), "x": "Float64", "u": object})
    assert predictions(model, rows) == approx(expected[is_kept][::-1])
    assert len(predictions(model, data.iloc[:0])) == 0


@every_curve
@every_copy
def test_incomplete_rows_keep_their_place(curve, copy, data):
    model, rows = copy(fit(curve, data)), data.head(4).set_axis([3, 3, 1, 1])
    expected = predictions(model, rows)
    expected[[0, 2]] = np.nan
    rows = rows.assign(x=rows.x.mask([True, False, False, False]), g=rows.g.mask([False, False, True, False]))
    assert predictions(model, rows) == approx(expected, nan_ok=True)
    assert np.isnan(predictions(model, rows.assign(x=None))).all()


@both_algorithms
@every_copy
def test_unseen_levels(curve, copy, data):
    rows = data.head(3).assign(g="new")
    with pytest.raises(DataError, match="'new'.*'a', 'b', 'c'"):
        copy(fit(curve, data)).get_prediction(rows)
    model = copy(fit(curve, data, "y ~ s(g, bs='re')"))
    with pytest.warns(GamlabWarning, match="'new'"):
        assert model.predict(rows).to_numpy() == approx(
            model.predict(data.head(3), exclude="s(g)").to_numpy()
        )


@every_curve
@every_copy
@pytest.mark.parametrize("side", [-1, 1])
def test_extrapolation_is_linear_and_ever_less_sure(curve, copy, data, side):
    model, rows = copy(fit(curve, data)), {"x": 0.5 + side * np.linspace(0.6, 3, 5), "u": 0.5, "g": "a"}
    with pytest.warns(ExtrapolationWarning, match="x") as caught:
        table = model.predict(rows, se_fit=True)
    assert [warning.filename for warning in caught] == [__file__]
    assert np.diff(table.fit, 2) == approx(0, abs=1e-8)
    assert (np.diff(table.se) > 0).all()


@every_curve
def test_offsets_reach_every_prediction(curve, data):
    given = [
        {"start": "events ~ u + offset(o)"},
        {"offset": "o"},
        {"start": "events ~ u + offset(o/4) + offset(3*o/4)"},
    ]
    models = [fit(curve, data, **{"start": "events ~ u", **one}, family="poisson") for one in given]
    expected = models[0].get_prediction(data).summary_frame().filter(like="mean").to_numpy()
    longer = data.assign(o=data.o + np.log(100))
    for model in (*models, reloaded(models[1])):
        assert model.get_prediction(longer).summary_frame().filter(like="mean").to_numpy() == approx(
            100 * expected
        )
        with pytest.raises(DataError, match="'o'"):
            model.predict(data.drop(columns="o"))
    by_array = fit(curve, data, "events ~ u", family="poisson", offset=data.o.to_numpy())
    assert by_array.predict(data, offset=longer.o).to_numpy() == approx(100 * expected[:, 0])
    with pytest.raises(DataError, match="offset="):
        by_array.predict(data)


@both_algorithms
def test_the_callers_variables_never_stand_in_for_columns(curve, data):
    model, x = fit(curve, data), data.pop("x")
    with pytest.raises(DataError, match="'x'"):
        model.predict(data)
    with pytest.raises(GamlabError, match="'x'"):
        gamlab.gam(model.formula, data, offset=0 * x)


@both_algorithms
def test_anova_refuses_different_rows(curve, data):
    with pytest.raises(GamlabError, match="rows"):
        gamlab.anova(fit(curve, data.iloc[1:], "y ~ u"), fit(curve, data.iloc[:-1]))


@both_algorithms
def test_names_stay_text(curve, data):
    name = "<script>50%_$"
    data = data.assign(g=data.g + name).rename(columns={"x": name})
    model = reloaded(fit(curve, data, x=f"`{name}`"))
    assert name in str(model.summary())
    assert "<script>" not in model.summary().as_html() and "&lt;script&gt;" in model.summary().as_html()
    assert r"50\%\_\$" in model.summary().as_latex() and "50%" not in model.summary().as_latex()


@both_algorithms
def test_a_file_cut_short_is_refused(curve, data, tmp_path):
    fit(curve, data).save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(GamlabError, match="cut short|damaged"):
        gamlab.load(path)


@pytest.mark.parametrize("terms", ["x + I(x^2)", "x + I(x**2) + np.power(x, 3)", "I(x^2):u"])
def test_a_polynomial_written_out_warns_once_beyond_its_range(terms, data):
    model = gamlab.gam(f"y ~ {terms}", data)
    with pytest.warns(gamlab.ExtrapolationWarning, match="x") as caught:
        model.predict({"x": [0.5, 3], "u": 0})
    assert len(caught) == 1
