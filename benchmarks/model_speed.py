"""The classical methods and the networks beside their fastest peers, on simulated cohorts with 20 covariates.

python -m benchmarks.model_speed [ROWS ...]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import print_header, print_row, time_job

Work = Callable[[], object]

BATCH, HIDDEN, BINS = 256, 32, 30


def cohort(rows: int, causes: int = 1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Times are whole days, so they tie as real ones do."""
    rng = np.random.default_rng(rows)
    X = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    time, end = 1000 * rng.exponential(np.exp(-X @ rng.normal(0, 0.2, 20))), rng.uniform(0, 3000, rows)
    event = rng.integers(1, causes + 1, rows) * (time <= end)
    return X, pd.DataFrame({"time": np.ceil(np.minimum(time, end)), "event": event})


def epochs_for(rows: int) -> int:
    return max(15, 400_000 // rows)


def ours(job: str, rows: int) -> Work:
    import cohorta as co

    X, y = cohort(rows, 2 if job == "Fine-Gray" else 1)
    network = {"members": 1, "validation_parts": None, "max_epochs": epochs_for(rows), "batch_size": BATCH}
    network |= {"hidden_size": HIDDEN, "activation": "relu", "dropout": 0.1, "skip": False, "scaling": "standard"}
    return {
        "Cox": lambda: co.CoxPH().fit(X, y).summary(),
        "Fine-Gray": lambda: co.FineGray().fit(X, y).summary(),
        "Kaplan-Meier": lambda: co.kaplan_meier(y),
        "Concordance": lambda: co.metrics.concordance(y, X["x0"]),
        "DeepSurv": lambda: co.DeepSurv(**network).fit(X, y),
        "DeepHit": lambda: co.DeepHit(bins=BINS, **network).fit(X, y),
        "Nnet-survival": lambda: co.NnetSurvival(bins=BINS, **network).fit(X, y),
    }[job]


def lifelines(job: str, rows: int) -> Work:
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.utils import concordance_index

    X, y = cohort(rows)
    table = X.join(y)
    return {
        "Cox": lambda: CoxPHFitter().fit(table, "time", "event").summary,
        "Kaplan-Meier": lambda: KaplanMeierFitter().fit(y["time"], y["event"]),
        "Concordance": lambda: concordance_index(y["time"], -X["x0"], y["event"]),
    }[job]


def scikit_survival(job: str, rows: int) -> Work:
    """Its Cox model gives no standard errors, so it does less."""
    X, y = cohort(rows)
    event, time = y["event"].to_numpy(bool), y["time"].to_numpy()
    if job == "Cox":
        from sksurv.linear_model import CoxPHSurvivalAnalysis
        from sksurv.util import Surv

        return lambda: CoxPHSurvivalAnalysis(ties="efron").fit(X, Surv.from_arrays(event, time))
    if job == "Kaplan-Meier":
        from sksurv.nonparametric import kaplan_meier_estimator

        return lambda: kaplan_meier_estimator(event, time, conf_type="log-log")
    from sksurv.metrics import concordance_index_censored

    return lambda: concordance_index_censored(event, time, X["x0"].to_numpy())


def pycox(job: str, rows: int) -> Work:
    import torchtuples
    from pycox import models

    X, y = cohort(rows)
    inputs, target = X.to_numpy(np.float32), (y["time"].to_numpy(np.float32), y["event"].to_numpy(np.float32))
    cls: Any = {"DeepSurv": models.CoxPH, "DeepHit": models.DeepHitSingle, "Nnet-survival": models.LogisticHazard}[job]
    if job != "DeepSurv":
        target = cls.label_transform(BINS).fit_transform(*target)

    def work() -> object:
        outputs = 1 if job == "DeepSurv" else BINS
        network = torchtuples.practical.MLPVanilla(20, [HIDDEN, HIDDEN], outputs, batch_norm=False, dropout=0.1)
        return cls(network, torchtuples.optim.Adam(0.003)).fit(inputs, target, BATCH, epochs_for(rows), verbose=False)

    return work


PEERS = {
    **dict.fromkeys(("Cox", "Kaplan-Meier", "Concordance"), (lifelines, scikit_survival)),
    **dict.fromkeys(("DeepSurv", "DeepHit", "Nnet-survival"), (pycox,)),
}


def main(sizes: list[int]) -> None:
    print_header(["Job", "Rows", "cohorta, s", "Fastest peer", "Peer, s", "Ratio", "Ratio, cold"])
    for job, peers in PEERS.items():
        for rows in sizes:
            own, others = time_job(ours, job, rows), {peer.__name__: time_job(peer, job, rows) for peer in peers}
            name = min(others, key=lambda name: others[name].warm)
            cold = min(timing.cold for timing in others.values())
            print_row(
                [job, f"{rows:,}", own.warm, name, others[name].warm, others[name].warm / own.warm, cold / own.cold]
            )

    print_header(["Rows", "Fine-Gray, s", "Nanoseconds per n log2 n"])
    for rows in sorted({*sizes, 20_000, 1_000_000}):
        seconds = time_job(ours, "Fine-Gray", rows).warm
        print_row([f"{rows:,}", seconds, round(1e9 * seconds / (rows * np.log2(rows)))])


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [2000, 200_000])
