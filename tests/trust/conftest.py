import warnings

import pytest

from tests.trust.cases import simulate


@pytest.fixture
def data():
    return simulate()


@pytest.fixture(autouse=True)
def warnings_are_errors():
    """A warning that a test does not expect fails it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield
