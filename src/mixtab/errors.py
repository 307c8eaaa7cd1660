"""What mixtab raises and warns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DataError(ValueError):
    """The table, or a file, cannot be used as it is. The message says how to mend it."""


class SchemaError(ValueError):
    """The schema, a prior or an option cannot be used as it is. The message says how to mend it."""


class ConvergenceWarning(UserWarning):
    """The fit cannot be trusted; `fit.diagnostics.messages` says why."""


def did_you_mean(name: object, valid: Iterable[object]) -> str:
    """A sentence, with a leading space, that names the nearest valid name; empty if none is near."""
    by_folded = {str(candidate).casefold(): candidate for candidate in valid}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def joined(items: Iterable[object]) -> str:
    """As in "a, b and c"."""
    texts = list(map(str, items))
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


class Problems(list[str]):
    """Collects errors, so that one message can name every column at fault."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if self:
            raise DataError("\n".join(self))
