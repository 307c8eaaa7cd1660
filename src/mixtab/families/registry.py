"""Families by name. One that is defined again, as happens in a notebook, takes the name, but the old one lives on."""

from dataclasses import dataclass
from typing import Any

import cloudpickle

FAMILIES: dict[str, Any] = {}


@dataclass(frozen=True)
class _NewInstance:
    """`copy` calls this as it is. Only pickling takes the class apart."""

    cls: type

    def __call__(self) -> Any:
        return object.__new__(self.cls)

    def __reduce__(self) -> tuple:
        return _from_bytes, (cloudpickle.dumps(self.cls),)


def _from_bytes(pickled: bytes) -> _NewInstance:
    latest = dict(FAMILIES)
    cls = cloudpickle.loads(pickled)  # which defines a class, and so registers it
    FAMILIES.update(latest)
    return _NewInstance(cls)


def pickled_with_class(instance: Any) -> tuple:
    """What `__reduce_ex__` returns for a family whose class pickle could no longer find by its name."""
    return _NewInstance(type(instance)), (), vars(instance)
