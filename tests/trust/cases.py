"""One small data set, the same model under each algorithm, and ways to compare whole fits."""

import tempfile
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gamlab

#: By name: a curve in {x}, and the arguments that go with it.
CURVES = {
    "pirls": ("s({x})", {}),
    "backfit": ("s({x})", {"algorithm": "backfit"}),
    "spline": ("s({x}, df=4)", {}),
    "lo": ("lo({x})", {}),
    "running_line": ('smooth({x}, method="running_line", span=0.4)', {}),
}
every_curve = pytest.mark.parametrize("curve", CURVES)
both_algorithms = pytest.mark.parametrize("curve", ["pirls", "lo"])


def simulate(rows=150, seed=0):
    """Covariates x, z, u and g, weights w, an offset o, and a response for each classical family."""
    rng = np.random.default_rng(seed)
    x, z, u, o = rng.uniform(size=(4, rows))
    g = rng.permutation(np.arange(rows) % 3)
    eta = np.sin(5 * x) + 0.5 * u + 0.3 * g - 0.4
    return pd.DataFrame(
        {
            "y": eta + rng.normal(0, 0.5, rows),
            "events": rng.poisson(np.exp(eta + 1)).astype(float),
            "event": (rng.uniform(size=rows) < 1 / (1 + np.exp(-eta))).astype(float),
            "size": rng.gamma(5, np.exp(eta) / 5),
            "x": x,
            "z": z,
            "u": u,
            "g": np.array(["a", "b", "c"])[g],
            "w": rng.uniform(0.5, 2, rows),
            "o": o / 2,
        }
    )


def model_arguments(curve, start="y ~ u + g", x="x", **arguments):
    term, own = CURVES[curve]
    return {"formula": f"{start} + {term.format(x=x)}", **own, **arguments}


def fit(curve, data, start="y ~ u + g", x="x", **arguments):
    return gamlab.gam(data=data, **model_arguments(curve, start, x, **arguments))


def reloaded(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model", **options)
        return gamlab.load(f"{folder}/model")


def assert_same_fit(model, expected, *, scale=1.0, shift=0.0, tolerance=1e-4):
    """The curves, degrees of freedom and tests agree, once the response's units are undone."""
    assert model.converged
    spread = np.ptp(expected.fittedvalues.to_numpy())
    fitted = (model.fittedvalues.to_numpy() - shift) / scale
    assert fitted == approx(expected.fittedvalues.to_numpy(), abs=tolerance * spread)
    assert model.edf.to_numpy() == approx(expected.edf.to_numpy(), abs=20 * tolerance)
    for table, first in (("parametric", 1), ("smooth", 0)):
        got, want = (getattr(one.summary(), table).p_value.to_numpy()[first:] for one in (model, expected))
        assert np.log(got + 1e-8) == approx(np.log(want + 1e-8), abs=200 * tolerance)


@contextmanager
def gamlab_warnings():
    """Collect gamlab's warnings. Any other, such as NumPy's, is an error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", gamlab.GamlabWarning)
        yield caught
