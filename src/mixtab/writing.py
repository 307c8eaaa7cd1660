"""Writes files all at once or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mixtab.errors import SchemaError

type PathLike = str | os.PathLike[str]

_PREFIX, _SUFFIX = ".mixtab-", ".part"
_FORMATS = {
    ".csv", ".doc", ".docx", ".dta", ".gz", ".htm", ".html", ".jpg", ".json", ".md", ".nc", ".ods", ".parquet", ".pdf",
    ".png", ".pptx", ".sav", ".sql", ".svg", ".toml", ".tsv", ".txt", ".xls", ".xlsm", ".xlsx", ".zip",
}  # fmt: skip


def require_suffix(path: PathLike, what: str, *suffixes: str) -> None:
    """Refuse a name that promises another format, since the program that opens such names could not read it."""
    if (path := Path(path)).suffix.lower() in _FORMATS - set(suffixes):
        raise SchemaError(f"{what}, so it cannot be named {path.name!r}. Name it {path.stem + suffixes[0]!r}.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block succeeds. An earlier file keeps its permissions."""
    target = _resolved(path)
    with _naming(path), _draft_of(target) as draft:
        yield draft
        _finish(draft, target)
        draft.replace(target)


def replace_together(writers: Mapping[Path, Callable[[Path], object]], outdated: Iterable[Path] = ()) -> None:
    """Write each file by its function, and only then replace the earlier ones and remove the `outdated`.

    Whenever this is stopped, the files that remain are all old or all new, and the first is among them. A function
    that writes nothing leaves no file.
    """
    with ExitStack() as stack:
        drafts = {}
        for path, write in writers.items():
            with _naming(path):
                draft = stack.enter_context(_draft_of(target := _resolved(path)))
                write(draft)
                if draft.exists():
                    _finish(draft, target)
                    drafts[target] = draft
        for path in [*map(_resolved, list(writers)[1:]), *outdated]:
            path.unlink(missing_ok=True)
        for target, draft in drafts.items():
            with _naming(target):
                draft.replace(target)


def _resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Errors name the user's file instead of its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    except RuntimeError as error:  # which is all that netCDF says of a full disk
        raise OSError(errno.EIO, f"Writing failed ({error}); the disk may be full", os.fspath(path)) from error


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """A path in a hidden folder beside the target. The folder is locked for as long as its writer lives."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(target.parent)
    folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, target.parent))
    try:
        with FileLock(folder / "lock"):
            (folder / "drafts").mkdir()
            yield folder / "drafts" / target.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """A process that was killed could not remove its drafts, but its lock died with it."""
    for drafts in parent.glob(f"{_PREFIX}*{_SUFFIX}/drafts"):
        with suppress(OSError):  # such as the timeout for a lock that is held
            with FileLock(drafts.parent / "lock", timeout=0):
                shutil.rmtree(drafts, ignore_errors=True)
            shutil.rmtree(drafts.parent)


def _finish(draft: Path, target: Path) -> None:
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    if target.is_file():
        draft.chmod(target.stat().st_mode | 0o200)
