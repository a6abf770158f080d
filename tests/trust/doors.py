"""Every public way to fit a model, each reduced to one array of numbers that can be compared."""

import re

import numpy as np
import pandas as pd
import pytest

import gamlab
from tests.trust.cases import reloaded, simulate

NEW = simulate(8, seed=1).assign(x=np.linspace(0.2, 0.8, 8))


def one_call(data, **arguments):
    model = gamlab.gam(data=data, **arguments)
    return np.append(
        model.predict(NEW, se_fit=True), [model.nobs, model.deviance, *model.summary().smooth.p_value]
    )


def two_steps(data, **arguments):
    return (
        gamlab.GAM.from_formula(data=data, **arguments).fit().get_prediction(NEW).summary_frame().to_numpy()
    )


def saved(data, **arguments):
    return reloaded(gamlab.gam(data=data, **arguments)).predict(NEW, se_fit=True).to_numpy()


def bootstrap(data, **arguments):
    return gamlab.gam(data=data, **arguments).bootstrap(reps=3, seed=1).params.dropna(axis=1).to_numpy()


def cross_validation(data, formula, **arguments):
    table = gamlab.cross_validate([formula], data, folds=3, seed=1, **arguments)
    return table[["mse", "deviance", "train_mse"]].to_numpy()


def estimator(data, formula, weights=None, offset=None, **arguments):
    pytest.importorskip("sklearn")
    response, terms = formula.split(" ~ ")
    terms += f" + offset({offset})" if offset else ""
    regressor = gamlab.sklearn.GAMRegressor(f"{response} ~ {terms}", **arguments)
    features = data[[name for name in data.columns if name != response]]
    return regressor.fit(features, data[response], sample_weight=weights and data[weights]).predict(
        NEW.reindex(columns=features.columns)
    )


def partitioned(data, **arguments):
    frames = pytest.importorskip("dask.dataframe")
    if not isinstance(data, pd.DataFrame) or re.search(r"(lo|smooth)\(", arguments["formula"]):
        pytest.skip("Only penalized IRLS reads Dask frames.")
    return one_call(frames.from_pandas(data, 2, sort=False), **arguments)


#: The entry points that read the rows themselves. The estimators follow scikit-learn's rules for gaps.
READERS = [one_call, two_steps, cross_validation, partitioned]
every_reader = pytest.mark.parametrize("door", READERS)
every_door = pytest.mark.parametrize("door", [*READERS, saved, bootstrap, estimator])
