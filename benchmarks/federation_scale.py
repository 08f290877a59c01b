"""Fifty sites in one process: seconds and bytes for a round, and for one site's model.

python -m benchmarks.federation_scale TABLE.csv
"""

import sys
import time
import warnings

import pandas as pd

import cohorta as co

SITES = 50
OUTCOME = ["time", "event"]


def main(path: str) -> None:
    warnings.simplefilter("ignore", co.CohortaWarning)
    table = pd.read_csv(path).drop(columns="fold", errors="ignore").sample(frac=1, random_state=0)
    test, table = table[: len(table) // 5], table[len(table) // 5 :]
    sites, y = {f"site {index}": table[index::SITES] for index in range(SITES)}, test[OUTCOME]
    pooled = co.SAVAE(random_state=0).fit(table.drop(columns=OUTCOME), table[OUTCOME])
    print(f"{len(table) // SITES} rows a site. Pooled SAVAE has C {pooled.score(test, y):.3f}.")
    print("| Study | Rounds | Seconds a round | kB from a site | kB to a site | One site's model, s | C |")
    for name, model, strategy in (
        ("SAVAE, isolated", co.SAVAE(), "isolated"),
        ("SAVAE, FedSDS", co.SAVAE(), "fedsds"),
        ("SAVAE, FedAvg", co.SAVAE(), "fedavg"),
        ("VAE-BGM, FedSDS", co.VAEBGM(), "fedsds"),
        ("Cox", co.CoxPH(), None),
        ("Curves", "curves", None),
    ):
        run = co.federate(sites, model, strategy, time="time", event="event", random_state=0)
        start = time.perf_counter()
        own = run.models.get("site 0")
        seconds, rounds = time.perf_counter() - start, run.rounds[:-1]
        sent, received = (run.rounds[column].max() / SITES / 1000 for column in ("bytes_from_sites", "bytes_to_sites"))
        c = f"{own.score(test, y):.3f}" if hasattr(own, "predict") else ""
        figures = f"{len(rounds)} | {rounds['seconds'].mean():.2f} | {sent:.1f} | {received:.0f} | {seconds:.1f} | {c}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
