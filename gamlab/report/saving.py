"""Saving a fitted model, and loading it without trusting the file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.fitting.fitted import FittedModel
from gamlab.report import archive, catalogue
from gamlab.report.archive import Damaged, require
from gamlab.report.codec import Decoder, Encoder, conforms
from gamlab.report.integrity import check_model, check_rows
from gamlab.report.integrity.records import check_record
from gamlab.report.saved_rows import SavedRows
from gamlab.threads import single_blas

MIGRATIONS: dict[int, Callable[[Any], Any]] = {}
"""For each older format, what turns its document into one of the next."""

#: What reading nonsense raises, wherever no check has foreseen it.
_SYMPTOMS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(model: FittedModel, path: Path, data: bool) -> None:
    """Write the model and its figures, and with `data` its rows."""
    rows = SavedRows.of(model) if data else None
    with single_blas:
        figures = {figure.__name__: figure(model) for figure in catalogue.FIGURES}
    plain = replace(model, variables=replace(model.variables, functions={}), training=None, figures=figures)
    encoder = Encoder(catalogue.tag_of)
    document = {"root": encoder.encode((plain, rows)), "objects": encoder.objects}
    arrays = np.concatenate(encoder.chunks)
    try:
        _restored(archive.FORMAT, document, arrays)
    except Damaged as error:
        raise GamlabError(f"This model would not load again, so it was not saved: {error}.") from None
    archive.write(path, document, arrays)


def load(path: Path, functions: Mapping[str, Callable[..., Any]]) -> FittedModel:
    """Read a model, check that its parts agree, and give it the user's `functions`."""
    try:
        model = _restored(*archive.read(path))
    except GamlabError:
        raise
    except (Damaged, *_SYMPTOMS) as error:
        cause = error if isinstance(error, Damaged) else f"its contents make no sense ({error!s:.200})"
        raise GamlabError(
            f"Cannot load {path}: {cause}. Get another copy, or save the model again."
        ) from error
    nodes = (node for expression in model.variables.expressions.values() for node in expression.walk())
    needed = dict.fromkeys(node.value for node in nodes if node.kind == "supplied")
    if missing := [name for name in needed if not callable(functions.get(name))]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise GamlabError(
            f"The formula calls your own {', '.join(f'{name}()' for name in missing)}, "
            f"and a saved model holds no code. Load it with functions={{{example}}}."
        )
    return replace(
        model, variables=replace(model.variables, functions={name: functions[name] for name in needed})
    )


def _restored(version: int, document: Any, arrays: Array) -> FittedModel:
    for older in range(version, archive.FORMAT):
        document = MIGRATIONS[older](document)
    decoder = Decoder(catalogue.class_of, arrays)
    root = decoder.decode(document["objects"], document["root"])
    require(conforms(root, tuple[FittedModel, SavedRows | None]), "it holds no model")
    model, rows = root
    _check(model, rows, decoder.built)
    return replace(model, training=rows and rows.restored(model))


@cache
def _figure_types() -> dict[str, Any]:
    return {figure.__name__: get_type_hints(figure)["return"] for figure in catalogue.FIGURES}


@np.errstate(all="ignore")
def _check(model: FittedModel, rows: SavedRows | None, records: list[Any]) -> None:
    for record in records:
        check_record(record)
    types = _figure_types()
    require(model.figures.keys() == types.keys(), "it lacks some of its figures")
    for name, value in model.figures.items():
        require(conforms(value, types[name]), f"its {name} has the wrong type")
    check_model(model)
    if rows:
        check_rows(rows, model)
