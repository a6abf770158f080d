"""Models past the limits are refused with their size, before they cost memory or time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")
CASES = pytest.importorskip("tests.trust.oversized").CASES


@pytest.fixture(scope="module")
def refusals():
    command = [sys.executable, "-m", "tests.trust.oversized"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=600)
    return dict(map(json.loads, run.stdout.splitlines())), f"exit {run.returncode}: {run.stderr}"


@pytest.mark.parametrize("name", CASES)
def test_refused_under_caps(refusals, name):
    messages, ending = refusals
    assert CASES[name][1] in messages.get(name, ""), ending
