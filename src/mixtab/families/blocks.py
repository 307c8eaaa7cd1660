"""What the families over several columns have in common."""

from collections.abc import Iterable
from typing import Any

from mixtab.errors import SchemaError
from mixtab.families.base import Family


class Block(Family, abstract=True):
    option_names = ("columns",)
    is_vector = True

    def __init__(self, columns: Iterable[str] | None = None, **priors: Any) -> None:
        super().__init__(columns=columns, **priors)
        if self.given:
            raise SchemaError(f"given= is for families of one column, and {self.name} has several. Declare them apart.")
        names = self.options.get("columns")
        if not isinstance(names, tuple) or len(set(names)) < max(len(names), 2):
            example = f"mt.{type(self).__name__}(columns=['a', 'b'])"
            raise SchemaError(f"{self.name} needs two or more distinct columns, as in {example}; got {names!r}.")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(str(name).strip() for name in self.options["columns"])

    def sources(self, name: str) -> tuple[str | int, ...]:
        return self.columns

    def feature_names(self, levels: tuple) -> tuple[str, ...]:
        return self.columns
