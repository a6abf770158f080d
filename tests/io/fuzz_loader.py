"""Edit saved models at random, then load and use them under a cap on memory and time.

Run ``python -m tests.io.fuzz_loader SECONDS [SEED]`` on Linux. It prints each kind of finding once.
Those marked UNSAFE are faults. Other errors from using a model may well come from edited estimates.
"""

import faulthandler
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from scipy.sparse import csr_array

import gamlab
from gamlab.matrix import kernels
from tests.io.exchange_cases import CASES, fitted, simulate
from tests.io.saved.make import FOLDER
from tests.io.tampering import Contents


class Unsafe(BaseException):
    """A compiled loop was about to leave its arrays, or the time ran out."""


def _starts_fit(starts, width):
    return starts.min() >= 0 and starts.max() + 4 <= width


#: What the loops behind predictions assume. Numba cannot check their vector loads.
BOUNDS = {
    "fill_cubics": lambda x, breaks, buckets, first, table, starts, values: (
        x.shape == starts.shape[1:]
        and buckets.max() < len(table)
        and len(starts) <= table.shape[1]
        and 0 < breaks[-1] - breaks[0] < float("inf")
    ),
    "evaluate_cubic": lambda x, breaks, buckets, cubic: (
        buckets.max() < len(cubic) and 0 < breaks[-1] - breaks[0] < float("inf")
    ),
    "fill_dense": lambda rows, starts, values: len(rows) == starts.shape[1],
    "multiply": lambda starts, values, origins, vectors: _starts_fit(
        starts + (origins if len(origins) else 0), len(vectors)
    ),
    "bilinear": lambda left, _, right, __, middle, first: (
        _starts_fit(left, len(middle)) and _starts_fit(right, middle.shape[1])
    ),
}


def guard(name, is_safe):
    kernel = getattr(kernels, name)

    def guarded(*arguments):
        if not is_safe(*arguments):
            raise Unsafe(name)
        return kernel(*arguments)

    setattr(kernels, name, guarded)


def guard_sparse_matrices():
    make = csr_array.__init__

    def guarded(matrix, *arguments, **named):
        make(matrix, *arguments, **named)
        if ((matrix.indices < 0) | (matrix.indices >= matrix.shape[-1])).any():
            raise Unsafe("sparse indices")

    csr_array.__init__ = guarded


def out_of_time(*_):
    raise Unsafe("time")


def attempt(path, rows):
    """How loading and using the file ended."""
    stage = "load"
    signal.alarm(20)
    try:
        model, stage = gamlab.load(path), "use"
        with suppress(Exception):  # it takes its own way to the sparse products, and many models refuse it
            model.slopes("x")
        model.predict(rows, se_fit=True)
        str(model.summary())
        if model.fitted.training:
            model.influence()
    except gamlab.GamlabError as error:
        return "UNSAFE: memory" if "allocate" in str(error) else f"refused at {stage}"
    except (Exception, Unsafe) as error:
        place = [one for one in traceback.extract_tb(error.__traceback__) if "/gamlab/" in one.filename][-1]
        kind = "UNSAFE" if stage == "load" or isinstance(error, Unsafe | MemoryError) else "error"
        return f"{kind} at {stage}: {type(error).__name__} in {Path(place.filename).name}:{place.name}"
    finally:
        signal.alarm(0)
    return "used"


def main(seconds, seed=0):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
    signal.signal(signal.SIGALRM, out_of_time)
    for name, is_safe in BOUNDS.items():
        guard(name, is_safe)
    guard_sparse_matrices()
    rng, outcomes = random.Random(seed), Counter()
    rows = simulate(60).assign(site=range(60)).sample(5000, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in CASES]
        for position, path in enumerate(paths):
            fitted(path.name, 60).save(path, data=position % 3 == seed % 3)
        paths += sorted(FOLDER.glob("format_1/*.gamlab"))
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            contents = Contents(path := rng.choice(paths))
            edits = [contents.mutate(rng) for _ in range(rng.choice([1, 1, 2]))]
            outcome = attempt(contents.write(Path(folder, "edited")), rows)
            if not outcomes[outcome]:
                print(outcome, "|", path.parent.name, path.name, edits, flush=True)
            outcomes[outcome] += 1
    print(
        outcomes.total(), "files:", *(f"\n{count:6} {outcome}" for outcome, count in outcomes.most_common())
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
