"""Agreement with the output of R that reference.R stores."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamlab.smoothers import density, smooth

R = {k: np.array(v) for k, v in json.loads(Path(__file__).with_name("reference.json").read_text()).items()}
R["xz"] = np.column_stack([R["x"], R["z"]])


@pytest.mark.parametrize(
    ("name", "x", "method", "options", "tolerance"),
    [
        ("lowess", "x", "lowess", {"span": 0.3}, 1e-6),
        ("lowess_skewed", "skewed", "lowess", {"span": 0.3}, 1e-6),
        ("loess", "x", "loess", {"span": 0.4, "weights": R["w"]}, 1e-7),
        ("surface", "xz", "loess", {"span": 0.5, "weights": R["w"]}, 1e-7),
        ("supersmoother", "x", "supersmoother", {"bass": 3, "weights": R["w"]}, 1e-7),
        ("supersmoother_lone_end", "lone_end", "supersmoother", {}, 1e-7),
        ("median", "x", "median", {"k": 9}, 1e-9),
        ("spline", "tied", "spline", {"df": 7, "weights": R["w"]}, 1e-3),
        ("cubic_spline", "x", "cubic_spline", {"knots": 4, "weights": R["w"]}, 1e-7),
        ("polynomial", "x", "polynomial", {"degree": 4, "weights": R["w"]}, 1e-7),
    ],
)
def test_base_r(name, x, method, options, tolerance):
    assert_allclose(smooth(R[x], R["y"], method, **options).fittedvalues, R[name], atol=tolerance)


@pytest.mark.parametrize(
    ("name", "x", "method", "options", "tolerance"),
    [
        ("s", "x", "s", {"df": 5}, 1e-3),
        ("lo", "tied", "lo", {"span": 0.4}, 1e-7),
        ("lo_few", "few", "lo", {}, 2e-3),
        ("lo_twice", "twice", "lo", {}, 0.04),  # R's own fit moves as much with the order of rows
        ("lo_surface", "xz", "lo", {}, 1e-7),
    ],
)
def test_gam_package_nonlinear_part(name, x, method, options, tolerance):
    fit, root = smooth(R[x], R["y"], method, R["w"], **options).fittedvalues, np.sqrt(R["w"])
    linear = np.column_stack([np.ones(len(fit)), R[x]])
    nonlinear = fit - linear @ np.linalg.lstsq(linear * root[:, None], fit * root)[0]
    assert_allclose(R["y"] - nonlinear, R[name], atol=tolerance)


def test_bandwidth_rules():
    assert density(R["y"]).bandwidth == pytest.approx(R["silverman"])
    assert density(R["y"], bandwidth="sheather-jones").bandwidth == pytest.approx(R["sheather_jones"], 1e-3)
