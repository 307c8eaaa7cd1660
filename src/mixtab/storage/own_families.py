"""Finds a user's families again. A file holds no code, so it recognises each by a few values of its log-density."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mixtab.errors import SchemaError
from mixtab.families import Family, family_named
from mixtab.families.priors import UNCOMPILED
from mixtab.families.supports import SUPPORTS
from mixtab.model.model import Model

_VALUES = np.array([0.0, 1.0, 0.3, 0.8, 2.0, 7.0, -1.5])


def fingerprints(models: Iterable[Model]) -> dict[str, dict[str, Any]]:
    """By the name of each family that is not built in."""
    found: dict[str, dict[str, Any]] = {}
    for model in models:
        for name, part in model.columns.items():
            family = part.family
            if type(family).__module__.startswith("mixtab.") or family.is_vector or family.name in found:
                continue
            values = model.parameters_of(name, model.constrain(np.full((1, model.size), 0.3)))
            arguments = {**part.of_family({key: value[0] for key, value in values.items()}), **part.constants}
            options = family.bare().options
            found[family.name] = {"options": options, "arguments": arguments}
            found[family.name]["log_density"] = _log_density(family.bare(), arguments)
    return found


def recognise(saved: Mapping[str, Mapping[str, Any]]) -> dict[str, type[Family]]:
    """The classes that give the saved values: the latest of each name, or one that it has replaced."""
    found = {}
    for name, fingerprint in saved.items():
        candidates = [family_named(name), *(cls for cls in _subclasses(Family) if vars(cls).get("name") == name)]
        if (match := next((cls for cls in candidates if _matches(cls, **fingerprint)), None)) is None:
            raise SchemaError(
                f"The family {name!r} has another distribution than when this fit was saved. "
                "Define it as it was, then load the fit."
            )
        found[name] = match
    return found


def _matches(cls: type[Family], options: dict, arguments: dict, log_density: np.ndarray) -> bool:
    try:
        return np.allclose(_log_density(cls(**options), arguments), log_density, rtol=1e-6, equal_nan=True)
    except (AttributeError, TypeError, ValueError):  # it has other parameters, or another support
        return False


def _log_density(family: Family, arguments: Mapping[str, np.ndarray]) -> np.ndarray:
    values = _VALUES[:2] if family.kind == "label" else _VALUES[SUPPORTS[family.support].contains(_VALUES)]
    tensors = {name: pt.constant(np.asarray(value, float)) for name, value in arguments.items()}
    with np.errstate(all="ignore"):
        return family.log_density(pt.constant(values[:, None]), **tensors).eval(mode=UNCOMPILED)


def _subclasses(cls: type[Family]) -> Iterator[type[Family]]:
    for subclass in reversed(cls.__subclasses__()):
        yield subclass
        yield from _subclasses(subclass)
