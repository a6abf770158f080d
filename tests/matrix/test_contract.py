"""Every kind of block gives the products of the plain dense matrix, for every kind of term."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import gamlab
from gamlab.design import build, sparsity
from gamlab.frame.training import learn_variables
from gamlab.linalg import DenseRows
from gamlab.matrix import builder as builder_module
from gamlab.matrix.builder import MatrixBuilder
from gamlab.matrix.component import Component
from gamlab.matrix.model_matrix import Measured
from gamlab.terms.by_variables import side_by_side
from tests.mgcv.simulation import simulate

DATA = simulate(0, "gaussian", 400).assign(many=[f"m{i % 25}" for i in range(400)])
FORMULAS = [
    *(f"y ~ s(v, bs='{basis}')" for basis in ("tp", "ts", "cr", "cs", "cc", "cp", "ps", "bs")),
    "y ~ s(x, bs='ad', k=15, m=3) + s(t, m=3) + s(z, bs='ps', m=c(1, 1))",
    "y ~ 0 + s(x, k=3, bs='cr')",
    "y ~ s(x, k=5) + s(z, k=6) + s(v, k=7) + s(t, k=9, m=c(2, 0)) + s(c, bs='cr') + s(x, by=u)",
    "y ~ x * f + poly(z, 3) + many + many:u",
    "y ~ s(x, z, k=13) + ridge(u, v)",
    "y ~ te(x, z, c, bs=c('cr', 'tp', 'cc'), k=4) + ti(v, t)",
    "y ~ f + s(x, by=f) + s(z, by=u) + s(v, by=ordered(f)) + te(c, t, by=f)",
    "y ~ s(x, id, bs='fs', k=5) + s(z, f, bs='sz', k=5) + s(f, g, bs='re')",
    "y ~ s(id, bs='re') + s(x) + s(many, u, bs='re')",
    "y ~ s(x, xt=list(max.knots=15)) + s(z, xt=list(max.knots=100))",
    "y ~ s(many, u, bs='re') + s(x) + s(many, bs='re')",
    "y ~ f + s(x, many, bs='fs', k=4, by=u)",
    ["y ~ f + s(x) + s(many, bs='re')", "~ u + s(z, bs='cr')"],
]


@pytest.fixture(params=["dense", "runs", "runs, expanded in each pass"])
def kind(request, monkeypatch):
    monkeypatch.setattr(sparsity, "MANY_LEVELS", 20)
    if request.param != "dense":
        monkeypatch.setattr(builder_module, "LARGE_ROWS", 100)
        monkeypatch.setattr(builder_module, "BLOCK_ROWS", 150)
    if request.param.endswith("pass"):
        monkeypatch.setattr(builder_module.ModelMatrix, "KEPT_BYTES", 0)
        monkeypatch.setattr(builder_module, "HELD_ENTRIES", 0)
    return request.param


def learn(formula):
    training = learn_variables(formula, DATA)
    builder = MatrixBuilder(training.frames)
    return (
        build.build_design(training.spec, training.variables, builder, knots={}),
        builder,
        training.frames.parts[0],
    )


def plain_matrix(design, frame):
    """The orthogonalized model matrix, indexed by predictor, row and column, straight from the bases."""
    rows = np.zeros((design.n_predictors, len(frame), design.size))
    for term in design.terms:
        rows[term.predictor, :, term.columns] = csr_array(term.rows(frame)).toarray()
    return rows @ design.reported(np.eye(design.size))


def assert_close(got, want):
    assert_allclose(got, want, rtol=0, atol=1e-10 * np.abs(want).max())


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
@pytest.mark.parametrize("rotated", [False, True])
def test_products(formula, kind, rotated):
    design, builder, frame = learn(formula)
    matrix, plain, rng = design.matrix(builder), plain_matrix(design, frame), np.random.default_rng(1)
    if rotated:
        gram = matrix.gram()
        matrix = matrix.rotated(Measured(gram, gram.diagonal()))
    coefficients = rng.normal(size=design.size)
    covariance = (
        matrix.gram().plus(np.full(design.size, 1e3)).inverse()[0].plus(rng.normal(size=(design.size, 5)))
    )
    for part in matrix.parts.parts:
        block, rows = part.block(), plain[:, part.frame.index]
        assert isinstance(block.predictors[0], DenseRows) == (kind == "dense" or rotated)
        values = rng.normal(size=rows.shape[:2])
        weights = values[:, None] + values + 1
        assert_close(block.times(matrix.stored.outer(coefficients)), rows @ coefficients)
        assert_close(part.times(matrix.stored.outer(coefficients)), rows @ coefficients)
        assert_close(
            matrix.stored.inner_gradient(block.transposed_times(values)), np.einsum("ai,aip->p", values, rows)
        )
        for signed in (weights, np.abs(weights)):
            gram = np.einsum("aip,abi,biq->pq", rows, signed, rows, optimize=True)
            assert_close(matrix.stored.inner_gram(block.gram(signed)) @ np.eye(design.size), gram)
        variances = block.variances(covariance.matrix.selected_entries(matrix.stored))
        assert_close(variances, np.einsum("aip,bip->abi", rows @ covariance.dense(), rows))
        assert_close(block.variances(matrix.stored.outer_covariance(covariance)), variances)


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_measurements(formula, kind):
    design, builder, frame = learn(formula)
    for component in map(side_by_side, design.calls.values()):
        rows = component.rows(frame)
        means, squares = builder.moments(component)
        assert_allclose(means, rows.mean(axis=0), atol=1e-10)
        assert_allclose(builder.means(component), means, atol=1e-10)
        assert_close(squares, (rows**2).mean(axis=0))
        assert_close(builder.row_norm(component), np.abs(rows).sum(axis=1).max())
        product = Component(component.margins)
        assert_close(builder.row_norm(product), np.abs(product.rows(frame)).sum(axis=1).max())


@pytest.mark.parametrize("shape", [0.2, 1, 20])
def test_sums_by_piece_equal_those_of_the_rows(shape):
    rng = np.random.default_rng(0)
    data = {"x": rng.gamma(shape, size=50_000).round(4), "y": rng.normal(size=50_000)}
    model = gamlab.gam("y ~ s(x)", data).fitted
    builder, component = MatrixBuilder(model.training.frames), model.design.smooth[0].component
    rows = np.vstack(model.training.frames.gather(component.rows))
    means, squares = builder.moments(component)
    assert means == pytest.approx(rows.mean(axis=0), abs=1e-9)
    assert squares == pytest.approx(np.mean(rows**2, axis=0), rel=1e-9)
    assert builder.row_norm(component) == pytest.approx(np.abs(rows).sum(axis=1).max(), rel=1e-9)
