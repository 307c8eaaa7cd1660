"""Start each measurement in a new process, and share its result between comparisons."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


class Result(dict):
    """A figure that was not measured reads as NaN, so that a failure blanks only the cells that need it."""

    def __missing__(self, name):
        return math.nan


class Runner:
    def __init__(self, folder, seed, timeout, earlier=None, caches=None):
        self.folder, self.seed, self.timeout = Path(folder), seed, timeout
        self._earlier, self._caches = earlier, Path(caches or folder)
        self.failures = {}
        self._results = {}

    def run(self, measurement, table, *, cache, repeat=0, checkout=None, **options):
        """Measure "module:function" on the named table, once for each distinct set of arguments.

        `cache` names the folder of compiled code. `repeat` asks for another process, and `checkout` for another mixtab.
        """
        request = json.dumps({"measurement": measurement, "table": table, "seed": self.seed, "options": options})
        key, title = (request, cache, repeat), f"{measurement} on {table}{', earlier' if checkout else ''}"
        if key not in self._results:
            started = time.perf_counter()
            self._results[key] = self._start(request, self._caches / cache, checkout)
            print(f"[{time.perf_counter() - started:4.0f} s] {title}", file=sys.stderr)
        result = self._results[key]
        if "error" in result:
            self.failures[title] = result["error"]
        return result

    def empty_cache(self, name):
        """A `cache` that no earlier run has filled."""
        return self.folder / f"empty for {name}"

    def ours(self, measurement, table, **options):
        """Measure mixtab with a warm disk cache."""
        self.run("ours:fill_cache", "every family", cache="mixtab")
        return self.run(measurement, table, cache="mixtab", **options)

    def earlier(self, measurement, table, **options):
        """The same for the earlier checkout."""
        if not self._earlier or not Path(self._earlier, "src", "mixtab").is_dir():
            self.failures["the earlier checkout"] = "give its folder as --earlier, or in MIXTAB_EARLIER"
            return Result()
        self.run("ours:fill_cache", "every family", cache="earlier", checkout=self._earlier)
        return self.run(measurement, table, cache="earlier", checkout=self._earlier, **options)

    def _start(self, request, cache, checkout):
        output = self.folder / "figures.jsonl"
        output.write_text("")
        flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={cache / 'pytensor'}"]
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(cache / "numba"),
            "PYTENSOR_FLAGS": ",".join(filter(None, flags)),
            "MPLBACKEND": "agg",
            "TMPDIR": str(self.folder),
        }
        if checkout:
            environment["PYTHONPATH"] = os.pathsep.join([str(Path(checkout, "src")), str(Path(__file__).parents[1])])
        worker = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", request, output],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        result = Result()
        try:
            _, errors = worker.communicate(timeout=self.timeout)
            if worker.returncode:
                result["error"] = f"exit code {worker.returncode}: {' '.join(errors.split())[-200:]}"
        except subprocess.TimeoutExpired:
            result["error"] = f"stopped after {self.timeout:g} s"
        finally:
            if worker.poll() is None:
                # The whole group, or a peer's own processes would slow every later measurement.
                os.killpg(worker.pid, signal.SIGKILL)
                worker.communicate()
        for line in output.read_text().splitlines():
            result |= json.loads(line)
        return result
