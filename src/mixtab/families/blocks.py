"""What the families over several columns have in common."""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any, ClassVar

from mixtab.errors import SchemaError
from mixtab.families.base import Family


class Block(Family, abstract=True):
    option_names: ClassVar[tuple[str, ...]] = ("columns",)
    is_vector = True

    def __init__(self, columns: Iterable[str] | None = None, **priors: Any) -> None:
        super().__init__(columns=columns, **priors)
        if self.given:
            raise SchemaError(f"given= is for families of one column, and {self.name} has several. Declare them apart.")
        distinct_columns(self)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(str(name).strip() for name in self.options["columns"])

    def sources(self, name: str) -> tuple[str | int, ...]:
        return self.columns

    def feature_names(self, levels: tuple) -> tuple[str, ...]:
        return self.columns


def distinct_columns(family: Family) -> tuple[str, ...]:
    """The checked names in a family's `columns=`."""
    names = family.options.get("columns")
    if not isinstance(names, tuple) or len(set(names)) < max(len(names), 2):
        example = f"mt.{type(family).__name__}(columns=['a', 'b'])"
        raise SchemaError(f"{family.name} needs two or more distinct columns, as in {example}; got {names!r}.")
    return tuple(str(name).strip() for name in names)


def common_stem(names: Sequence[str]) -> str:
    """The whole words that all names start with: "region" for region_north and region_northeast."""
    found = re.match(r"(.*[^_.:=\[ -])[_.:=\[ -]", commonprefix(list(names)))  # noqa: RUF071 - these are no paths
    return found[1] if found else ""
