"""Wall time and peak resident memory of a call or a program."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# Both sides of every comparison get the same cores: one a chain, where the machine has them.
CORES = min(4, os.cpu_count())
RSS_UNITS_PER_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024


@contextmanager
def clock():
    """Yield a dict that holds `seconds` and the process's `peak_gb` once the block has ended."""
    # Linux can forget the peak so far. Elsewhere the figure is the peak since the process began.
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    cost, started = {}, time.perf_counter()
    yield cost
    cost |= _cost(started, resource.getrusage(resource.RUSAGE_SELF))


def clock_program(*command):
    """`seconds` and `peak_gb` of another program, start-up included."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        program = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(program.pid, 0)
        program.returncode = os.waitstatus_to_exitcode(status)
        if program.returncode:
            errors.seek(0)
            raise RuntimeError(f"exit code {program.returncode}: {errors.read()[-200:]}")
    return _cost(started, usage)


def _cost(started, usage):
    return {"seconds": time.perf_counter() - started, "peak_gb": usage.ru_maxrss / RSS_UNITS_PER_GB}
