"""Shapley values against the `shap` package's model-agnostic explainers: `python -m benchmarks.explain_speed`.

Both explain the same saved model for the same patients and background. `shap` gets the model's quickest entry, an
array function with no table to read. Errors are root mean squares against the exact values. cohorta runs at the
fewest orders whose error is no larger than the peer's.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import print_header, print_row, time_job

COLUMNS, BACKGROUND, PATIENTS, CHECKED, TIME = 12, 50, 20, 4, 3.0
# `shap.Explainer` picks the first by itself, with 500 coalitions. The second's default is 2,048 and 2 a column.
PEERS = {"permutation": 500, "kernel": 2048 + 2 * COLUMNS}


def problem(path: str) -> tuple[Any, Any, Any]:
    import cohorta as co
    from benchmarks.known_truth import UNSEEN

    X = UNSEEN["odds"](BACKGROUND + PATIENTS, random_state=1).X
    return co.load(path), X[BACKGROUND:], X[:BACKGROUND]


def ours(path: str, orders: int, patients: int = PATIENTS) -> Callable[[], np.ndarray]:
    import cohorta as co

    model, X, background = problem(path)
    return lambda: co.explain(model, X[:patients], TIME, background=background, orders=orders).values.to_numpy()


def theirs(path: str, kind: str, patients: int = PATIENTS) -> Callable[[], np.ndarray]:
    import shap

    import cohorta as co

    model, X, background = problem(path)
    risk, rows = co.explain(model, X, TIME)._risk, X.to_numpy()[:patients]
    if kind == "kernel":
        return lambda: shap.KernelExplainer(risk, background.to_numpy()).shap_values(rows, l1_reg=False, silent=True)
    return lambda: shap.Explainer(risk, background.to_numpy(), seed=0)(rows, silent=True).values


def compare(name: str, path: str) -> None:
    exact = ours(path, 2**COLUMNS, CHECKED)()

    def error(job: Callable[..., Any], setting: object) -> float:
        return float(np.sqrt(np.mean((job(path, setting, CHECKED)() - exact) ** 2)))

    for kind in PEERS:
        target, orders = error(theirs, kind), 1
        while (own := error(ours, orders)) > target:
            orders += (orders + 1) // 2
        peer, mine = time_job(theirs, path, kind), time_job(ours, path, orders)
        times = mine.cold, mine.warm, peer.cold, peer.warm, peer.cold / mine.cold, peer.warm / mine.warm
        print_row([name, kind, f"{target:.1e}", f"{own:.1e}", orders, *times])


if __name__ == "__main__":
    import cohorta as co
    from benchmarks.known_truth import UNSEEN

    warnings.simplefilter("ignore")
    cohort = UNSEEN["odds"](2000, random_state=0)
    names = ["Model", "shap explainer", "Its error", "Ours", "Orders", "Ours, cold (s)", "warm", "shap, cold", "warm"]
    print_header([*names, "Ratio, cold", "warm"])
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or ["SAVAE", "CoxPH"]:
            getattr(co, name)(random_state=0).fit(cohort.X, cohort.y).save(path := Path(folder) / name)
            compare(name, str(path))
