"""The saved form of fits: InferenceData, plus what it takes to rebuild them. docs/file-format.md describes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mixtab.errors import DataError, SchemaError
from mixtab.storage import container, format_1, format_2
from mixtab.storage.contents import Contents
from mixtab.storage.format_2 import save, save_without_rows
from mixtab.writing import PathLike

__all__ = ["reading", "save", "save_without_rows"]


@contextmanager
def reading(path: PathLike) -> Iterator[Contents]:
    """The file's contents. Whatever goes wrong in using them is reported as damage to the file."""
    if not (path := Path(path).expanduser().absolute()).is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    try:
        tree, description, has_checksum = container.read(path)
        if description is None:
            raise DataError(f"{str(path)!r} was not saved by mixtab. Open other netCDF files with ArviZ or xarray.")
        if (version := description["format_version"]) > format_2.VERSION:
            raise DataError(
                f"{str(path)!r} has format version {version}, from a newer mixtab; this one reads up to "
                f"{format_2.VERSION}. Upgrade mixtab."
            )
        if version > 1 and not has_checksum:
            raise ValueError("its checksum is gone")
        yield {1: format_1, 2: format_2}[version].read(tree, description)
    except (DataError, SchemaError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise DataError(f"{str(path)!r} is not a mixtab file, or is truncated or damaged ({error!r:.200}).") from error
