"""Values as JSON and back. Only the listed classes are ever built, so a file cannot run code."""

import datetime as dt
import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from decimal import Decimal
from functools import cache
from typing import Any, TypeAliasType, get_args, get_type_hints
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from mixtab.data.dataset import Dataset
from mixtab.errors import SchemaError
from mixtab.families import Family, Prior, family_named
from mixtab.model.membership import MEMBERSHIPS, Membership
from mixtab.model.model import Model
from mixtab.posterior.extended import WithOutcomes
from mixtab.posterior.history import History
from mixtab.posterior.totals import Totals
from mixtab.schema import Schema
from mixtab.storage.rounding import CompactDraws

_ROOTS = (Model, Dataset, History, WithOutcomes, CompactDraws, Totals)
_INLINE = 100  # larger arrays go beside the JSON

# What an index or a level can be beside numbers and text: the class, to JSON, and back. Subclasses come first.
_LABELS: dict[str, tuple[type, Callable, Callable]] = {
    "NA": (type(pd.NA), str, lambda _: pd.NA),
    "NaT": (type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda value: pd.Timedelta(value).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda value: [str(value), value.freqstr], lambda plain: pd.Period(*plain)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


@cache
def saved_classes() -> dict[str, type]:
    """The dataclasses that the roots' annotations lead to. A field that a file lacks takes its default."""
    found: dict[str, type] = {}
    waiting = list(_ROOTS)
    while waiting:
        cls = waiting.pop()
        if cls not in (Prior, Membership) and cls.__module__.startswith("mixtab.") and cls not in found.values():
            assert cls.__name__ not in found, f"two saved classes are named {cls.__name__}"
            found[cls.__name__] = cls
            waiting += [*cls.__subclasses__(), *(c for hint in get_type_hints(cls).values() for c in _classes_in(hint))]
    return found


def _classes_in(hint: Any) -> Iterator[type]:
    if isinstance(hint, type) and is_dataclass(hint):
        yield hint
    for inner in (hint.__value__,) if isinstance(hint, TypeAliasType) else get_args(hint):
        yield from _classes_in(inner)


@dataclass
class Encoder:
    """Turns a value into JSON's types; any other becomes an object with one key, which names its kind."""

    as_text: bool = False  # whether a value of an unknown class becomes its text, or is an error
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, tuple | frozenset):
            return {"tuple" if isinstance(value, tuple) else "set": self(list(value))}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, Schema):
            return {"schema": self(value.to_dict() | {"columns": dict(value)})}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        if (named := self._name_and_fields(value)) is not None:
            return {named[0]: [named[1], {key: self(item) for key, item in named[2].items()}]}
        for kind, (cls, write, _) in _LABELS.items():
            if isinstance(value, cls):
                return {kind: write(value)}
        if self.as_text:
            return str(value)
        raise SchemaError(f"{value!r:.80} cannot be saved. Use numbers, text, tuples and arrays in its place.")

    def _name_and_fields(self, value: Any) -> tuple[str, str, Mapping[str, Any]] | None:
        if isinstance(value, Family):
            return "family", value.name, value.options | value.priors
        if isinstance(value, Prior):
            return "prior", value.name, value.arguments
        if isinstance(value, Membership):
            return "membership", type(value).__name__, vars(value)
        if is_dataclass(value) and saved_classes().get(type(value).__name__) is type(value):
            return "class", type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value) if f.init}
        return None

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.size <= _INLINE or array.dtype.hasobject:
            return {"array": [array.dtype.str, array.shape, self(array.ravel().tolist())]}
        # Named by content, so that the fits of a sweep share one copy of the table.
        digest = hashlib.sha256(np.ascontiguousarray(array))
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        self._arrays[name := digest.hexdigest()[:24]] = array
        return {"stored": name}

    def stored_arrays(self) -> np.ndarray:
        """The bytes of the large arrays met so far: an .npz archive, compressed with Zstandard."""
        archive, sink = io.BytesIO(), pa.BufferOutputStream()
        np.savez(archive, **self._arrays)  # type: ignore[arg-type]
        with pa.CompressedOutputStream(sink, "zstd") as stream:
            stream.write(archive.getbuffer())
        return np.frombuffer(sink.getvalue(), np.uint8)


class Decoder:
    def __init__(self, stored: np.ndarray | None = None) -> None:
        self.families: Mapping[str, type[Family]] = {}  # in place of those that now go by their names
        self._arrays = {}
        if stored is not None:
            archive = pa.CompressedInputStream(pa.py_buffer(stored), "zstd").read()
            self._arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False))

    def __call__(self, plain: Any) -> Any:
        if isinstance(plain, list):
            return [self(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        ((kind, content),) = plain.items()
        match kind:
            case "tuple":
                return tuple(self(content))
            case "set":
                return frozenset(self(content))
            case "dict":
                return dict(self(content))
            case "array":
                return np.array(self(content[2]), content[0]).reshape(content[1])
            case "stored":
                return self._arrays[content]
            case "schema":
                return Schema.from_dict(self(content))
            case "family" | "prior" | "membership" | "class":
                return self._built(kind, content[0], {key: self(item) for key, item in content[1].items()})
        return _LABELS[kind][2](content)

    def _built(self, kind: str, name: str, values: dict[str, Any]) -> Any:
        if kind == "family":
            return (self.families.get(name) or family_named(name))(**values)
        if kind == "prior":
            return Prior.default(name, **values)
        if kind == "class":
            return saved_classes()[name](**values)
        if name not in MEMBERSHIPS:
            raise SchemaError(f"This fit has a membership part {name!r}. Define or import that class, then load it.")
        membership = object.__new__(MEMBERSHIPS[name])
        vars(membership).update(values)
        return membership
