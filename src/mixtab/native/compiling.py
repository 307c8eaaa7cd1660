"""Compiles a function to machine code, through numba's disk cache where that works."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import resources
from typing import Any

import numba as nb

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
# Routines allocate nothing, so they are spared the counting of references, if numba still has this private option.
with suppress(AttributeError):
    OPTIONS |= {"_nrt": False} if hasattr(nb.core.cpu.CPUTargetOptions, "_nrt") else {}

_INLINED = ("compiling.py", "functions.py", "lanes.py", "machine.py", "routines.py", "row_machine.py")


def compile_function(function: Callable[..., Any], signature: Any) -> Any:
    """The C function. The cache only saves time, so whatever is wrong with it or its folder, we go without."""
    try:
        return _through_cache(function, signature)
    except Exception:  # a fault in the function itself is raised again
        return nb.cfunc(signature, **OPTIONS)(function)


def _through_cache(function: Callable[..., Any], signature: Any) -> Any:
    from numba.core.caching import FunctionCache
    from numba.core.ccallback import CFunc

    class Cache(FunctionCache):
        def _index_key(self, *arguments: Any) -> tuple:
            return super()._index_key(*arguments), _inlined_sources(), _constants(function)

        def load_overload(self, signature: Any, context: Any) -> Any:
            # numba's own first imports its whole compiler, which only the counting of references needs.
            try:
                return (self._load_overload if "_nrt" in OPTIONS else super().load_overload)(signature, context)
            except Exception:
                return self.flush()  # a damaged file, which the new code then replaces

        def save_overload(self, *arguments: Any) -> None:
            with suppress(OSError):
                super().save_overload(*arguments)

    if not hasattr(FunctionCache, "_index_key"):
        raise AttributeError("the cache could not tell that the inlined sources have changed")
    compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, dict(OPTIONS))
    compiled._cache = Cache(function)  # noqa: SLF001
    compiled.compile()
    return compiled


@cache
def _inlined_sources() -> str:
    """numba watches only the function's own file, but code from these is compiled into it too."""
    folder = resources.files(__package__)
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in _INLINED)).hexdigest()


def _constants(function: Callable[..., Any]) -> tuple:
    """So are the numbers that its module imports."""
    return tuple(sorted(item for item in function.__globals__.items() if type(item[1]) in (int, float)))
