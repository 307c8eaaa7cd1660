"""Errors and warnings as single lines, and the exit status."""

import io
import os
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mixtab as mt
from mixtab.display.wording import printable

USAGE = 2
_FAILED, _INTERRUPTED, _BROKEN_PIPE = 1, 130, 141
_OPTIONS = "unknown|absent|method|weights_are|weights|unit|strata|psu|dialect|starts"
_KEYWORD = re.compile(rf"""\b({_OPTIONS})=(?:['"]([^'"]*)['"]|(\d+))?""")


def run(command: Callable[[], None]) -> int:
    """The exit status of a command whose warnings and errors each print as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a redirected stream may default to one without the user's letters
    try:
        with warnings.catch_warnings(), _terminating_gently():
            warnings.showwarning = lambda message, *_, **__: say("warning", str(message))
            command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("error", "Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush it again on exit
        say("error", "The output was closed before all of it was written.")
        return _BROKEN_PIPE
    except Exception as error:
        say("error", describe_error(error))
        return _FAILED
    return 0


@contextmanager
def _terminating_gently() -> Iterator[None]:
    """`kill` acts like Ctrl-C, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer --draws, a smaller --k or --method advi."
    expected = isinstance(error, mt.DataError | mt.SchemaError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def say(kind: str, message: str) -> None:
    """The library's advice names keyword arguments, which here are options."""
    line = _KEYWORD.sub(_as_option, " ".join(message.splitlines()))
    print(f"mixtab: {kind}: {printable(line)}", file=sys.stderr)


def _as_option(keyword: re.Match[str]) -> str:
    return shlex.join(filter(None, [f"--{keyword[1].replace('_', '-')}", keyword[2] or keyword[3]]))
