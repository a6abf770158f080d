"""Spellings that patsy or statsmodels would silently misread give the model that R means."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

from gamlab import DataError
from tests.trust.cases import assert_same_fit, both_algorithms, fit, reloaded


@both_algorithms
@pytest.mark.parametrize(
    ("start", "response", "covariate"),
    [
        ("y / w ~ u", lambda data: data.y / data.w, lambda data: data.u),
        ("y - z ~ u", lambda data: data.y - data.z, lambda data: data.u),
        ("y ~ I(big^2)", lambda data: data.y, lambda data: data.big.astype(float) ** 2),
        ("y ~ I(-u^2 + 1)", lambda data: data.y, lambda data: 1 - data.u**2),
        ("y ~ scale(u)", lambda data: data.y, lambda data: (data.u - data.u.mean()) / data.u.std(ddof=1)),
        ("y ~ I(u > 0.5)", lambda data: data.y, lambda data: 1.0 * (data.u > 0.5)),
        ("y ~ span", lambda data: data.y, lambda data: data.u * 10),
    ],
)
def test_expressions_have_r_s_meaning(curve, data, start, response, covariate):
    data = data.assign(big=(data.u * 1e5).astype("int32"), span=pd.to_timedelta(data.u * 10, "D"))
    gappy = pd.concat([data, data.head(1).assign(u=np.nan, big=None, span=pd.NaT)])
    model = fit(curve, gappy.assign(C=1, I=2, np=3), start)
    expected = fit(curve, data.assign(y=response(data), v=covariate(data)), "y ~ v")
    assert model.params.to_numpy()[:2] == approx(expected.params.to_numpy()[:2], rel=1e-6)
    assert reloaded(model).predict(data.head(2)).to_numpy() == approx(expected.fittedvalues.to_numpy()[:2])


@both_algorithms
def test_unused_and_ordered_categories(curve, data):
    model = fit(curve, data.astype({"g": pd.CategoricalDtype(["none", "a", "b", "c"], ordered=True)}))
    assert model.params.filter(like="g").index.tolist() == ["g.Linear", "g.Quadratic"]
    assert model.fittedvalues.to_numpy() == approx(fit(curve, data).fittedvalues.to_numpy(), abs=1e-6)


@both_algorithms
def test_a_family_object_remembers_nothing(curve, data):
    family = sm.families.Binomial()
    fit(curve, data, "cbind(events, 3) ~ u", family=family)
    model, expected = (fit(curve, data, "event ~ u", family=one) for one in (family, "binomial"))
    assert_same_fit(model, expected)
    assert model.llf == approx(expected.llf)


@both_algorithms
def test_a_binary_response_coded_one_and_two_is_refused(curve, data):
    with pytest.raises(DataError, match=f"{int(data.event.sum())} rows"):
        fit(curve, data, "I(event + 1) ~ u", family="binomial")
