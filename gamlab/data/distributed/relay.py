"""Bringing the warnings of tasks to the user, once each."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

from distributed import get_worker

from gamlab import errors
from gamlab.data.distributed.stores import active_client
from gamlab.errors import Notice, warn


class Relay:
    """Issues the first warning on each subject, however many partitions and passes repeat it.

    The subject is a message's text up to its first colon. What follows is one partition's details.
    """

    def __init__(self) -> None:
        self._first: dict[str, object] = {}
        self._topic: str | None = None

    def issue(self, notice: Notice) -> None:
        claim = object()
        if self._first.setdefault(notice.message.partition(":")[0], claim) is claim:
            warn(*notice)

    def listen(self) -> None:
        """Hear from the active client's workers, which run a lazy result after gamlab has returned."""
        if self._topic is None and (client := active_client()):
            self._topic = f"gamlab-warnings-{uuid4().hex}"
            client.subscribe_topic(self._topic, self._receive)

    def send(self, notice: Notice) -> None:
        """Pass on a warning from inside a task of a lazy result."""
        try:
            worker = get_worker()
        except ValueError:  # the local scheduler
            worker = None
        if worker and self._topic:
            worker.log_event(self._topic, [notice.message, notice.category.__name__])
        else:
            self.issue(notice)

    def _receive(self, event: tuple[float, Any]) -> None:
        message, category = event[1]
        self.issue(Notice(message, getattr(errors, category)))
