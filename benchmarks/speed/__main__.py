"""Time every feature, and print a Markdown table for each size.

    python -m benchmarks.speed [--sizes 500 10000 1000000 wide] [--features cox savae ...]

Each row is measured in one go, on a machine that should be idle. With --results, finished rows are kept in that file
and are not measured again.
"""

import argparse
import json
import shlex
import sys
import tempfile
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks.speed import ours, peers, tables
from benchmarks.speed.features import FEATURES, Feature
from benchmarks.speed.report import print_table
from benchmarks.timing import LIMIT_SECONDS, Timing, time_command, time_job, time_process

_R_JOBS = Path(__file__).with_name("peers.R")


def _prepare(size: str, features: list[Feature]) -> None:
    time_job(tables.writing, size, warm=False)
    with Path("table.csv").open() as file:
        Path("few.csv").write_text("".join(next(file) for _ in range(1 + ours.EXPLAINED)))
    if any(feature.job[0] in (ours.predict, ours.explain, ours.check) for feature in features):
        time_job(ours.save_models, warm=False)


def _fastest_peer(jobs: dict[str, str], limit: float, pythons: dict[str, str]) -> tuple[str, Timing]:
    """A peer is stopped once it is slower than one that finished. The cold time is the least of any."""
    found: dict[str, Timing] = {}
    for name, job in jobs.items():
        patience = min([limit, *(own.cold for own in found.values() if own.finished)])
        if name == "R":
            found[name] = time_process(["Rscript", str(_R_JOBS), job], patience)
        else:
            python = pythons.get(name, sys.executable)
            found[name] = time_job(getattr(peers, name), job, limit=patience, python=python, may_fail=True)
        if found[name].failed:
            print(f"The peer {name} failed.", file=sys.stderr)
    name, best = min(found.items(), key=lambda item: (item[1].failed, not item[1].finished, item[1].warm))
    name = name if best.finished else ", ".join(own for own in found if not found[own].failed)
    return name, replace(best, cold=min((own.cold for own in found.values() if own.finished), default=best.cold))


def _measure(feature: Feature, size: str, given: argparse.Namespace) -> dict[str, Any]:
    library = time_job(*feature.job, limit=given.limit, may_fail=True)
    row: dict[str, Any] = {"library": asdict(library)}
    if feature.command and library.finished and library.cold < given.command_limit:
        settings = ours.plain_network(tables.SIZES[size][0]).items()
        words = feature.command.format(plain_network=" ".join(f"--set {name}={value}" for name, value in settings))
        row["command"] = asdict(time_command(shlex.split(words), given.limit))
    if jobs := {name: job for name, job in feature.peers.items() if name not in given.without}:
        slowest = max(given.lead * own["cold"] for own in row.values())
        name, timing = _fastest_peer(jobs, min(given.limit, slowest), dict(given.python))
        row["peer"] = asdict(timing) | {"name": name}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=tables.SIZES, default=list(tables.SIZES))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--results", type=lambda name: Path(name).resolve(), help="a JSON file")
    parser.add_argument("--limit", type=float, default=LIMIT_SECONDS, help="stop any job after so many seconds")
    parser.add_argument(
        "--lead", type=float, default=float("inf"), help="stop a peer at this multiple of our cold time"
    )
    parser.add_argument(
        "--command-limit", type=float, default=LIMIT_SECONDS, help="skip the command of a job that took longer"
    )
    parser.add_argument(
        "--python", nargs=2, action="append", default=[], metavar=("PEER", "PATH"), help="a peer's own interpreter"
    )
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    given = parser.parse_args()
    results = json.loads(given.results.read_text()) if given.results and given.results.exists() else {}
    for size in given.sizes:
        rows = results.setdefault(size, {})
        waiting = {name: FEATURES[name] for name in given.features if size in FEATURES[name].sizes and name not in rows}
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if waiting:
                _prepare(size, list(waiting.values()))
            for name, feature in waiting.items():
                print(f"Timing {name} at {size}", file=sys.stderr)
                rows[name] = _measure(feature, size, given)
                if given.results:
                    given.results.write_text(json.dumps(results, indent=1))
        print_table(tables.SIZES[size], {name: rows[name] for name in given.features if name in rows})


if __name__ == "__main__":
    main()
