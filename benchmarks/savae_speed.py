"""SAVAE's speed beside eager PyTorch and scikit-survival's forest.

    python -m benchmarks.savae_speed TABLE.csv [TABLE.csv ...]

Each table has covariates, `time` and a 0/1 `event`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_header, print_row, time_job
from cohorta.table.cohort import Cohort

EPOCHS = 40


def load(path: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path).drop(columns="fold", errors="ignore")
    return table.drop(columns=["time", "event"]), table[["time", "event"]]


def savae_fit(path: str, threads: int) -> Callable[[], object]:
    import cohorta as co

    X, y = load(path)
    return lambda: co.SAVAE(random_state=0, n_jobs=threads).fit(X, y)


def forest_fit(path: str, threads: int) -> Callable[[], object]:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    X, y = load(path)
    X = pd.get_dummies(X, dtype=float)
    X, y = X.fillna(X.median()), Surv.from_arrays(y["event"] > 0, y["time"])
    return lambda: RandomSurvivalForest(100, min_samples_leaf=15, n_jobs=threads, random_state=0).fit(X, y)


def savae_epochs(path: str, members: int) -> Callable[[], object]:
    """Networks on every row for a fixed number of epochs. Unlike the peer's, this time includes encoding."""
    import cohorta as co

    cohort = Cohort.read(*load(path))
    return lambda: co.SAVAE(members=members, validation_parts=None, max_epochs=EPOCHS).fit_cohort(cohort)


def torch_epochs(path: str, threads: int) -> Callable[[], object]:
    import torch

    from benchmarks.torch_savae import TorchSavae, train
    from cohorta.survival.observations import event_intervals
    from cohorta.table.encoding import Encoding

    torch.set_num_threads(threads)
    cohort = Cohort.read(*load(path))
    encoding = Encoding.learn(cohort.schema, cohort.matrix, "rank", missing_flags=True)
    unit = np.median(cohort.outcome.time)
    times = [np.log(np.maximum(time / unit, 1e-9)) for time in event_intervals(cohort.outcome, ties_are_rounded=True)]
    columns = [encoding.apply(cohort.matrix), ~np.isnan(encoding.apply(cohort.matrix, missing=np.nan))]
    columns += [part[:, None].astype(np.float32) for part in (*times, cohort.outcome.event)]
    return lambda: train(TorchSavae(*encoding.roles()), columns, EPOCHS)


def main(paths: list[str]) -> None:
    print_header(["Table", "Cores", "Networks", "SAVAE, rows/s", "PyTorch, rows/s", "Ratio", "Ratio, cold"])
    for path in paths:
        rows = EPOCHS * len(load(path)[0])
        alone, together = (time_job(torch_epochs, path, cores, cores=cores) for cores in (1, 2))
        best = min(alone, together, key=lambda timing: timing.warm)
        for cores, members, peer in ((1, 1, alone), (2, 1, best), (2, 6, best)):
            ours = time_job(savae_epochs, path, members, cores=cores)
            peer_warm, peer_cold = members * peer.warm, peer.cold + (members - 1) * peer.warm
            speeds = (f"{members * rows / seconds:,.0f}" for seconds in (ours.warm, peer_warm))
            print_row([Path(path).stem, cores, members, *speeds, peer_warm / ours.warm, peer_cold / ours.cold])

    print_header(
        ["Table", "Threads", "SAVAE, s", "Forest, s", "Ratio", "SAVAE cold, s", "Forest cold, s", "Ratio, cold"]
    )
    for path in paths:
        for threads in (1, 2):
            ours, peer = time_job(savae_fit, path, threads), time_job(forest_fit, path, threads)
            warm, cold = (ours.warm, peer.warm, peer.warm / ours.warm), (ours.cold, peer.cold, peer.cold / ours.cold)
            print_row([Path(path).stem, threads, *warm, *cold])


if __name__ == "__main__":
    main(sys.argv[1:])
