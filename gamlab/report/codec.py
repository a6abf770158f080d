"""Frozen dataclasses, tuples, dicts, slices and arrays, as JSON and bytes.

A document lists its arrays and dataclasses, each after those that it refers to.
What was shared stays shared, and a cycle cannot be written. Values are spelled as follows.

==================  ===================================================
array               ``{"array": dtype, "shape": [...], "order": "C"}``
dataclass           ``{"class": tag, "fields": {...}}``
either, as a value  ``{"ref": position}``
tuple               a list
dict, slice         ``{"dict": {...}}``, ``{"slice": [start, stop]}``
NaN and infinities  ``{"float": "nan"}``
==================  ===================================================
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from gamlab.arrays import Array
from gamlab.errors import GamlabError
from gamlab.report.archive import MAX_FILE_BYTES, Damaged, require

_DTYPES = ("<f8", "<i8", "<i4", "<i2", "|i1", "<u8", "<u4", "<u2", "|u1", "|b1")
_ALIGNMENT = 8
_MAX_DIMENSIONS = 4
#: An empty array takes no bytes, so the file's size does not bound its other sides.
_MAX_EMPTY_SIDE = 50_000
#: What one value counts for, when the size of a model with nothing shared is added up.
_VALUE_BYTES = 250
_MAX_DEPTH = 200


class Encoder:
    """Collects the `objects` of a document, and the `chunks` of bytes that its arrays fill, in order."""

    def __init__(self, tag_of: Callable[[type], str]) -> None:
        self.tag_of = tag_of
        self.objects: list[dict[str, Any]] = []
        self.chunks: list[Array] = []
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if type(value) is tuple:
            return list(map(self.encode, value))
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": dict(zip(value, map(self.encode, value.values()), strict=True))}
        if isinstance(value, slice) and value.step is None:
            return {"slice": self.encode((value.start, value.stop))}
        if id(value) not in self._seen:
            self.objects.append(self._array(value) if isinstance(value, np.ndarray) else self._record(value))
            self._seen[id(value)] = len(self.objects) - 1, value
        return {"ref": self._seen[id(value)][0]}

    def _record(self, value: Any) -> dict[str, Any]:
        cls: type = type(value)
        tag, names = self.tag_of(cls), field_types(cls)
        return {"class": tag, "fields": {name: self.encode(getattr(value, name)) for name in names}}

    def _array(self, array: Array) -> dict[str, Any]:
        dtype = array.dtype.newbyteorder("<")
        if dtype.str not in _DTYPES:
            raise GamlabError(f"The model holds an array of type {array.dtype}, which cannot be saved.")
        # The order in memory decides how products round.
        order: Any = "F" if np.isfortran(array) else "C"
        self.chunks.append(array.astype(dtype, copy=False).ravel(order).view(np.uint8))
        self.chunks.append(np.zeros(-array.nbytes % _ALIGNMENT, np.uint8))
        return {"array": dtype.str, "shape": list(array.shape), "order": order}


class Decoder:
    """Builds the objects of a document. It calls only the classes that `class_of` allows."""

    def __init__(self, class_of: Callable[[str], type], arrays: Array) -> None:
        self.class_of, self.unread = class_of, arrays
        self.built: list[Any] = []
        # Sharing could make a small file stand for a vast or deep tree, so both are measured.
        self._extents: list[tuple[int, int]] = []
        self._bytes = self._depth = 0
        self._used: set[int] = set()

    def decode(self, objects: Any, root: Any) -> Any:
        """The value `root`, which may refer to any of the objects."""
        for entry in objects:
            self._bytes, self._depth = _VALUE_BYTES, 0
            self.built.append(self._object(entry))
            require(self._bytes <= 2 * MAX_FILE_BYTES, "its parts repeat beyond the size limit")
            require(self._depth <= _MAX_DEPTH, "its parts are nested too deeply")
            self._extents.append((self._bytes, self._depth + 1))
        require(not len(self.unread), "its arrays do not fill their bytes")
        value = self._value(root)
        require(len(self._used) == len(self.built), "it holds parts that belong to nothing")
        return value

    def _object(self, entry: Any) -> Any:
        match entry:
            case {"array": str(dtype), "shape": list(shape), "order": "C" | "F" as order}:
                return self._array(dtype, shape, order)
            case {"class": str(tag), "fields": dict(given)}:
                return self._record(tag, given)
        raise Damaged("it holds an object that is neither an array nor a record")

    def _array(self, dtype: str, shape: list[Any], order: Any) -> Array:
        require(dtype in _DTYPES, f"it holds an array of type {dtype!r:.20}")
        is_shape = len(shape) <= _MAX_DIMENSIONS and all(type(side) is int and side >= 0 for side in shape)
        require(is_shape and (all(shape) or max(shape) <= _MAX_EMPTY_SIDE), "an array has no valid shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        require(size <= len(self.unread), "an array is larger than its bytes")
        own, self.unread = self.unread[:size], self.unread[size + -size % _ALIGNMENT :]
        self._bytes += size
        return (own != 0 if dtype == "|b1" else own.view(dtype)).reshape(shape, order=order)

    def _record(self, tag: str, given: dict[str, Any]) -> Any:
        cls = self.class_of(tag)
        types = field_types(cls)
        require(given.keys() == types.keys(), f"its {tag} does not have the fields {', '.join(types)}")
        values = {name: self._value(given[name]) for name in types}
        for name, value in values.items():
            require(conforms(value, types[name]), f"the {name} of its {tag} has the wrong type")
        try:
            return cls(**values)
        except GamlabError as error:
            raise Damaged(str(error).rstrip(".")) from None

    def _value(self, value: Any, depth: int = 0) -> Any:
        self._bytes += _VALUE_BYTES
        require(depth <= _MAX_DEPTH, "its parts are nested too deeply")
        match value:
            case list():
                return tuple([self._value(item, depth + 1) for item in value])
            case {"dict": dict(items)}:
                return {key: self._value(item, depth + 1) for key, item in items.items()}
            case {"slice": [int() | None as start, int() | None as stop]}:
                return slice(start, stop)
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"ref": int(position)} if 0 <= position < len(self.built):
                self._used.add(position)
                size, own_depth = self._extents[position]
                self._bytes, self._depth = self._bytes + size, max(self._depth, own_depth)
                return self.built[position]
            case dict():
                raise Damaged("it holds a value of no known kind")
        return value


@cache
def field_types(cls: type) -> dict[str, Any]:
    """The annotation of each field that the class's constructor takes."""
    if not is_dataclass(cls):
        raise GamlabError(f"{cls.__name__} is not a dataclass, so it cannot be saved.")
    # Users' bases may be annotated with names that exist only for type checkers.
    hints = get_type_hints(cls) if cls.__module__.startswith("gamlab.") else {}
    return {field.name: hints.get(field.name, Any) for field in fields(cls) if field.init}


def conforms(value: Any, hint: Any) -> bool:
    """Whether a decoded value has an annotated type."""
    if hint is Any or hint is type(value):
        return True
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is tuple and isinstance(value, tuple):
        hints = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
        return len(hints) == len(value) and all(map(conforms, value, hints))
    if origin is dict and isinstance(value, dict):
        return all(conforms(item, arguments[1]) for item in value.values())
    if getattr(origin, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(origin) if not name.startswith("_"))
    return isinstance(value, int | float if origin is float else origin)
