"""The names that the user's code can see."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from gamlab.errors import user_frame


def caller_scope() -> Mapping[str, Any]:
    """The locals and globals of the code that called into gamlab."""
    frame = user_frame()[0]
    return (
        ChainMap(dict(frame.f_locals), frame.f_globals)
        if frame.f_locals is not frame.f_globals
        else frame.f_globals
    )
