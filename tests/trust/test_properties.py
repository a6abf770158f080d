"""What must hold for any data and any text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import gamlab
from tests.trust import fuzz_fits
from tests.trust.cases import CURVES, assert_same_fit, fit, gamlab_warnings, reloaded, simulate

quick = settings(derandomize=True, deadline=None, database=None, max_examples=15)
tables = st.builds(simulate, st.integers(80, 200), st.integers(0, 1000))
models = st.builds(
    lambda curve, kind, method: {
        "curve": curve,
        "start": f"{kind[0]} ~ u + g",
        "family": kind[1],
        "method": method,
    },
    st.sampled_from(list(CURVES)),
    st.sampled_from(
        [("y", "gaussian"), ("events", "poisson"), ("size", "Gamma(link=log)"), ("event", "binomial")]
    ),
    st.sampled_from(["REML", "GCV.Cp"]),
)


@quick
@given(tables, models, st.integers(0, 1000))
def test_row_order_does_not_matter(data, model, seed):
    data = data.assign(x=data.x.round(2))
    shuffled, expected = fit(data=data.sample(frac=1, random_state=seed), **model), fit(data=data, **model)
    assert shuffled.fittedvalues.sort_index().to_numpy() == approx(expected.fittedvalues.to_numpy(), abs=1e-5)
    assert shuffled.summary().smooth.to_numpy() == approx(expected.summary().smooth.to_numpy(), rel=1e-3)


@quick
@given(tables, models, st.floats(-12, 12), st.floats(-1e6, 1e6))
def test_units_do_not_matter(data, model, power, shift):
    changed = data.assign(x=(data.x + shift) * 10**power, u=(shift - data.u) / 10**power)
    assert_same_fit(fit(data=changed, **model), fit(data=data, **model), tolerance=1e-3)


@quick
@given(tables, models, st.lists(st.text(max_size=4), min_size=3, max_size=3, unique=True))
def test_level_names_and_the_reference_do_not_matter(data, model, names):
    renamed = data.assign(g=data.g.map(dict(zip("abc", names, strict=True))).astype("category"))
    with gamlab_warnings():
        got, expected = fit(data=renamed, **model), fit(data=data, **model)
    assert got.predict(renamed, se_fit=True).to_numpy() == approx(
        expected.predict(data, se_fit=True).to_numpy(), rel=1e-4, abs=1e-6
    )
    assert got.aic == approx(expected.aic, abs=1e-3)


@quick
@given(tables, models)
def test_training_rows_predict_their_fitted_values_also_when_saved(data, model):
    model = fit(data=data, weights="w" if model["family"] != "binomial" else None, offset="o", **model)
    copy = reloaded(model)
    assert copy.predict(data).to_numpy() == approx(model.fittedvalues.to_numpy(), abs=1e-8)
    assert str(copy.summary()) == str(model.summary())


TOKENS = [
    "x", "z", "u", "g", "y", "events", "s(", "te(", "ti(", "lo(", "smooth(", "ridge(", "C(", "I(", "poly(",
    "bs(", "log(", "offset(", "cbind(", "c(", "np.", ")", ")", ")", "(", "+", "+", "-", "*", ":", "/", "^",
    "**", "~", ",", ",", ".", "`", "'", "k=", "bs=", "by=", "df=", "m=", "sp=", "span=", "'cr'", "'re'",
    "0", "1", "3", "0.5", "-1", "1e400", "TRUE", "NA", "[", "]", "%in%", ">", "=", " ", "\n",
]  # fmt: skip
ARGUMENTS = [
    "k", "bs", "by", "df", "m", "sp", "fx", "id", "d", "xt", "pc", "span", "degree", "method", "alpha",
    "knots", "breaks", "levels",
]  # fmt: skip
VALUES = [
    "0", "1", "2", "-1", "2.5", "1e9", "1e-300", "NA", "None", "TRUE", "'ps'", "''", "g", "x", "c()",
    "c(3,4)", "c(0,0,0)", "list(a=1)",
]  # fmt: skip
PIECES = st.lists(st.sampled_from(TOKENS), max_size=8).map("".join)
CALLS = st.builds(
    "{}({}, {}={})".format,
    st.sampled_from(["s", "te", "ti", "lo", "smooth", "ridge", "poly", "bs", "ns", "C", "cut", "pca"]),
    st.sampled_from(["x", "x, z", "g", "x, g", "x, x", "1", "log(x)", "poly(x, 2)", "x > 2", "y"]),
    st.sampled_from(ARGUMENTS),
    st.sampled_from(VALUES),
)
FORMULAS = st.one_of(st.text(), PIECES, st.one_of(PIECES, CALLS).map("y ~ {}".format))


def check_formula(text, data):
    with gamlab_warnings():
        try:
            model = gamlab.gam(text, data)
        except (gamlab.FormulaError, gamlab.DataError) as error:
            assert str(error)
        else:
            assert np.isfinite(model.fittedvalues).all() and model.summary()


@settings(quick, max_examples=300)
@given(FORMULAS, st.just(simulate(40)))
def test_any_text_ends_in_a_model_or_a_clear_error(text, data):
    check_formula(text, data)


#: Seeds with means at the edge, no residual degrees of freedom, or extreme intervals and tests.
FOUND = [58, 118, 267, 270, 541, 589, 674, 698, 832, 1153, 1523, 1877, 1895, 2104, 10549]


@pytest.mark.parametrize("seed", [*range(20), *FOUND])
def test_random_models(seed):
    assert not fuzz_fits.faults(seed)
