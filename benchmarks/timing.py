"""Timing jobs side by side, each in a process of its own so that start-up and compilation are counted."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Job = Callable[..., Callable[[], object]]

# The longest that a job may take before it is stopped.
LIMIT_SECONDS = 90


@dataclass(frozen=True)
class Timing:
    """`cold` is the job's imports and first run, with nothing compiled. `warm` is the median of later runs."""

    cold: float
    warm: float


def time_job(job: Job, *arguments: object, cores: int | None = None) -> Timing:
    """`job(*arguments)` imports and prepares, and returns the work to time. `cores` confines it, on Linux."""
    module = sys.modules[job.__module__].__spec__.name
    command = [sys.executable, "-W", "ignore", "-m", __name__, module, job.__name__, json.dumps(arguments)]
    if cores is not None:
        command = ["taskset", "--cpu-list", f"0-{cores - 1}", *command]
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": empty}
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment, timeout=LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            return Timing(float("inf"), float("inf"))
    return Timing(*json.loads(done.stdout.splitlines()[-1]))


def seconds(work: Callable[[], object]) -> float:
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
    job = getattr(__import__(module, fromlist=[name]), name)
    start = time.perf_counter()
    work = job(*json.loads(arguments))
    first = seconds(work)
    cold = time.perf_counter() - start
    # A run of over half a minute is not repeated: start-up is then a small part of it.
    later = [seconds(work) for _ in range(0 if first > 30 else 1 if first > 3 else 3 if first > 0.5 else 9)]
    print(json.dumps([cold, statistics.median(later or [first])]))


if __name__ == "__main__":
    _run_here(*sys.argv[1:])
