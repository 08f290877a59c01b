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


def time_job(job: Job, *arguments: object) -> Timing:
    """`job(*arguments)` imports and prepares, and returns the work to time. Loading data is the same for all."""
    module = sys.modules[job.__module__].__spec__.name
    command = [sys.executable, "-W", "ignore", "-m", __name__, module, job.__name__, json.dumps(arguments)]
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
    print(
        json.dumps([cold, statistics.median(seconds(work) for _ in range(1 if first > 5 else 3 if first > 0.5 else 9))])
    )


if __name__ == "__main__":
    _run_here(*sys.argv[1:])
