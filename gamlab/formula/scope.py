"""The names that the user's code can see."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from gamlab.errors import user_frame


def caller_scope() -> Mapping[str, Any]:
    """The locals and globals of the code that called into gamlab."""
    frame = user_frame()[0]
    local = frame.f_locals
    return local if local is frame.f_globals else ChainMap(dict(local), frame.f_globals)
