"""Progress bars that appear only when a job turns out to be long, and only where a person is watching."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gamlab.threads import is_serial

DELAY_SECONDS = 2.0


class Progress:
    """Counts steps, and opens a bar at the first step after the delay. Short jobs never import tqdm."""

    def __init__(self, total: int | None, description: str, unit: str) -> None:
        self._options = {"total": total, "desc": description, "unit": unit}
        self._due = time.monotonic() + DELAY_SECONDS
        self._count = 0
        self._bar: Any = None

    def update(self, steps: int = 1) -> None:
        self._count += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() >= self._due and not is_serial():
            from tqdm import tqdm

            # None disables the bar unless the stream is a terminal, which a notebook's is not.
            disable = False if "ipykernel" in sys.modules else None
            self._bar = tqdm(initial=self._count, leave=False, disable=disable, **self._options)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress_bar(total: int | None = None, description: str = "", unit: str = "step") -> Iterator[Progress]:
    """A `Progress` that is cleared however the job ends, Ctrl-C included."""
    progress = Progress(total, description, unit)
    try:
        yield progress
    finally:
        progress.close()
