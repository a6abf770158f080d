"""Saving a fitted model, and loading it without trusting the file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import STATISTICS, FittedModel
from gamlab.io import archive
from gamlab.io.codec import Decoder, encode
from gamlab.io.field_types import type_test
from gamlab.io.migrations import upgraded
from gamlab.io.saved_rows import SavedRows
from gamlab.io.tags import build, record_of, tags
from gamlab.saved import Damaged, Saved, require
from gamlab.threads import single_blas

#: What reading nonsense raises, wherever no check has foreseen it.
_UNFORESEEN_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def filled_cache(model: FittedModel) -> dict[str, Any]:
    """By tag, what stands in for the training rows. The model keeps each once it is computed."""
    with single_blas:
        return {tag: STATISTICS[tag](model) for tag in sorted(STATISTICS) if model.has(tag)}


def save(model: FittedModel, path: Path, data: bool) -> None:
    """Write the model and its cached statistics, and with `data` its rows."""
    rows = SavedRows.of(model) if data else None
    cache = filled_cache(model)
    plain = replace(model, variables=replace(model.variables, functions={}), training=None, cache=cache)
    document, arrays = encode((plain, rows), partial(record_of, tags()))
    try:
        _restored(document, arrays)
    except Damaged as error:
        raise GamlabError(f"This model would not load again, so it was not saved: {error.args[0]}.") from None
    archive.write(path, document, arrays)


def load(path: Path, functions: Mapping[str, Callable[..., Any]]) -> FittedModel:
    """Read a model, whose parts check themselves, and give it the user's `functions`."""
    try:
        model = _restored(*upgraded(*archive.read(path)))
        needed = dict.fromkeys(node.value for node in model.variables.nodes() if node.kind == "supplied")
    except Damaged as error:
        raise GamlabError(f"Cannot load {path}: {error.args[0]}. {error.remedy}") from error
    except _UNFORESEEN_ERRORS as error:
        if type(error) is GamlabError:  # It has its own remedy.
            raise
        cause = f"its contents make no sense ({error!s:.200})"
        raise GamlabError(f"Cannot load {path}: {cause}. {Damaged.remedy}") from error
    if missing := [name for name in needed if not callable(functions.get(name))]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise GamlabError(
            f"The formula calls your own {', '.join(f'{name}()' for name in missing)}, "
            f"and a saved model holds no code. Load it with functions={{{example}}}."
        )
    return replace(
        model, variables=replace(model.variables, functions={name: functions[name] for name in needed})
    )


def _restored(document: Any, arrays: Array) -> FittedModel:
    decoder = Decoder(build, arrays)
    root = decoder.decode(document)
    # Only now is the size of the whole known to be bounded, and with it the work of these checks.
    for record in decoder.records:
        if isinstance(record, Saved):
            record.check_state()
    require(type_test(tuple[FittedModel, SavedRows | None])(root), "it holds no model")
    model, rows = root
    # A statistic that only a newer release computes is of no use here.
    model = replace(model, cache={tag: value for tag, value in model.cache.items() if tag in STATISTICS})
    for tag, value in model.cache.items():
        require(type_test(get_type_hints(STATISTICS[tag])["return"])(value), f"its {tag} has the wrong type")
    return replace(model, training=rows and rows.restored(model))
