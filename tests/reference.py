"""The clinical tables and R's values for them."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import cohorta as co

DATA = Path(__file__).parent / "data"

OUTCOMES = {
    "bcdeter": {"time": "lower", "upper": "upper"},
    "channing": {"time": "age", "event": "death", "entry": "ageentry"},
    "ebmt": {"time": "time", "event": "status"},
    "gbsg2": {"time": "time", "event": "cens", "censored": 0},
    "heart": {"time": "stop", "event": "event", "entry": "start"},
    "lung": {"time": "time", "event": "status", "censored": 1},
    "melanoma": {"time": "time", "event": "status"},
    "mgus2": {"time": "etime", "event": "event"},
    "pbc": {"time": "time", "event": "status"},
}


def path_of(name):
    return DATA / "clinical" / f"{name}.csv"


@cache
def _table(name):
    return co.read_table(path_of(name))


def clinical(name):
    """Covariates, with no identifier, and the outcome."""
    table = _table(name)
    y = co.outcome(table, **OUTCOMES[name])
    return table.drop(columns=[*y.attrs["columns"].values(), "id", "obs"], errors="ignore"), y


def cases(group):
    loaded = json.loads((DATA / "oracle" / f"{group}.json").read_text())
    return [pytest.param(case, id=name) for name, case in loaded.items()]


def table_of(case):
    """The rows that R used, and their outcome."""
    name = case["file"].removesuffix(".csv")
    table = _table(name)
    if case["filter"].startswith("!is.na("):
        table = table.dropna(subset=case["filter"][7:-1])
    elif case["filter"] != "TRUE":
        table = table.query(case["filter"])
    table = table.reset_index(drop=True)
    assert len(table) == case["n"]
    if "event > 0" in case["formula"]:
        table = table.assign(event=table["event"] > 0)
    return table, co.outcome(table, **OUTCOMES[name])


def frame(time, event, **more):
    return pd.DataFrame({"time": time, "event": event, **more})


def peak_memory(work, setup=""):
    """The kB by which `work` raises a child process's peak memory after `setup`, and what it wrote to stderr."""
    if sys.platform != "linux":
        pytest.skip("reads Linux's peak memory")
    # `getrusage` would start from the peak of the process which ran the child.
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"{setup}\nbefore = {peak}\n{work}\nprint({peak} - before)"
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    return int(done.stdout), done.stderr
