"""Timing jobs side by side, each in a process of its own so that start-up and compilation are counted.

A job's process prints `@ready` once it has its imports and data, then does its work over and over, with `@done SECONDS`
after each run, until it is stopped.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

Work = Callable[[], object]

LIMIT_SECONDS = 600
# Start-up is a small part of a longer run than this, which is therefore not repeated.
_LONG_SECONDS = 10


@dataclass(frozen=True)
class Timing:
    """`cold` is from a process's start to its first result, with nothing compiled. `warm` is the median of later runs.

    If the job was stopped before it `finished`, they are how long it had run, with and without its imports and data.
    """

    cold: float
    warm: float
    gigabytes: float = 0.0
    finished: bool = True
    failed: bool = False


def time_job(
    job: Callable[..., Work],
    *arguments: object,
    cores: int | None = None,
    limit: float = LIMIT_SECONDS,
    python: str = sys.executable,
    warm: bool = True,
    may_fail: bool = False,
) -> Timing:
    """`job(*arguments)` imports and prepares, and returns the work to time. `cores` confines it, on Linux."""
    module = sys.modules[job.__module__].__spec__.name
    command = [python, "-W", "ignore", "-m", __name__, module, job.__name__, json.dumps(arguments)]
    timing = time_process(command if cores is None else ["taskset", "-c", f"0-{cores - 1}", *command], limit, warm)
    if timing.failed and not may_fail:
        raise RuntimeError(f"The job {job.__name__}{arguments} failed.")
    return timing


def time_process(command: list[str], limit: float, warm: bool = True) -> Timing:
    """`limit` is for the first run, and counts from `@ready`."""
    with tempfile.TemporaryDirectory() as empty, _running(command, empty) as process:
        start, ready, cold, runs = time.perf_counter(), None, 0.0, []
        alarm = threading.Timer(limit, _stop, [process])
        for line in process.stdout:
            if line.startswith("@ready"):
                ready = time.perf_counter()
                alarm.start()
            elif line.startswith("@done"):
                alarm.cancel()
                cold = cold or time.perf_counter() - start
                runs.append(float(line.split()[1]))
                if len(runs) == 1:
                    peak = _peak_so_far(process)
                if not warm or runs[0] > _LONG_SECONDS or len(runs) > 9 or sum(runs[1:]) > 0.5:
                    break
        alarm.cancel()
        end = time.perf_counter()
    if runs:
        return Timing(cold, statistics.median(runs[1:] or runs), peak)
    return Timing(end - start, end - (ready or end), finished=False, failed=ready is None or end - ready < limit)


def time_command(words: list[str], limit: float) -> Timing:
    """Of `cohorta`. Its warm run is a second process, which finds what the first one compiled."""

    def once(cache: str) -> Timing:
        with _running([sys.executable, "-m", "cohorta", *words], cache, subprocess.DEVNULL) as process:
            start, alarm = time.perf_counter(), threading.Timer(limit, _stop, [process])
            alarm.start()
            _, status, usage = os.wait4(process.pid, 0)
            alarm.cancel()
        taken, code = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        finished = code == 0 or (code == 1 and Path(f"{words[0]}.html").exists())  # An audit that did not pass.
        return Timing(taken, taken, usage.ru_maxrss / 1e6, finished, failed=not finished and taken < limit)

    with tempfile.TemporaryDirectory() as cache:
        first = once(cache)
        compiled = any(Path(cache).iterdir())
        second = once(cache) if compiled and first.cold < 2 * _LONG_SECONDS else first
        return replace(first, warm=second.warm) if second.finished else second


@contextmanager
def _running(command: list[str], cache: str, output: int = subprocess.PIPE) -> Iterator[subprocess.Popen]:
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(command, stdout=output, env=environment, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            _stop(process)


def _stop(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _peak_so_far(process: subprocess.Popen) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1e6


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_row(cells: Sequence[object]) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(names: Sequence[str]) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))


def _run_here(module: str, name: str, arguments: str) -> None:
    work = getattr(import_module(module), name)(*json.loads(arguments))
    print("\n@ready", flush=True)
    while True:
        print("\n@done", seconds(work), flush=True)


if __name__ == "__main__":
    _run_here(*sys.argv[1:])
