"""The thesis's federated scenarios on real patients.

    python -m benchmarks.federation_accuracy DATA RESULTS.csv [--model VAEBGM] [--seeds 10]

DATA is a folder with support.csv, flchain.csv and rotterdam.csv, each with `time`, `event` and `age`. Runs that are
already in RESULTS.csv are not repeated.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import pandas as pd

import cohorta as co

SCARCE = [2, 3, 5, 6]
RUN = ["table", "scenario", "seed"]


def summarise(results: pd.DataFrame) -> None:
    measure = "c" if "c" in results else "js"
    wide = results.pivot_table(measure, [*RUN, "site"], "strategy")
    print(wide.groupby(["scenario", "site"]).mean().round(4).to_string())
    for strategy in wide.columns.difference(["isolated", "pooled"]):
        own = wide[["isolated", strategy, "pooled"]].dropna()
        gain = own[strategy] - own["isolated"]
        scarce = own.index.get_level_values("scenario").isin(SCARCE)
        smallest = scarce & (own.index.get_level_values("site") == "site 3")
        closed = gain[smallest].mean() / (own["pooled"] - own["isolated"])[smallest].mean()
        by_site = gain[scarce].groupby("site").mean().round(4).to_dict()
        print(f"{strategy}: {smallest.sum()} scarce runs, gap closed {closed:.3f}, change by site {by_site}")
        print(gain[scarce].groupby(["table", "site"]).mean().unstack().round(4).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default="SAVAE", choices=["SAVAE", "VAEBGM"])
    parser.add_argument("--tables", nargs="+", default=["support", "flchain", "rotterdam"])
    parser.add_argument("--scenarios", nargs="+", type=int, default=range(1, 8))
    parser.add_argument("--strategies", nargs="+", default=["fedsds", "fedsds-biased", "fedavg", "fedprox"])
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    warnings.simplefilter("ignore", co.CohortaWarning)
    results = pd.read_csv(given.results) if given.results.exists() else pd.DataFrame(columns=[*RUN, "strategy"])
    for seed, name, scenario in itertools.product(range(given.seeds), given.tables, given.scenarios):
        done = set(results.loc[(results[RUN] == [name, scenario, seed]).all(axis=1), "strategy"])
        if wanted := [strategy for strategy in given.strategies if strategy not in done]:
            table = pd.read_csv(given.data / f"{name}.csv").drop(columns="fold", errors="ignore")
            found = co.simulate_federation(
                table,
                getattr(co, given.model)(n_jobs=1),
                scenario=scenario,
                strategies=wanted,
                time="time",
                event="event",
                random_state=seed,
            )
            found = found[~found["strategy"].isin(done)].assign(table=name, scenario=scenario, seed=seed)
            results = pd.concat([results, found]) if len(results) else found
            results.to_csv(given.results, index=False)
    summarise(results)


if __name__ == "__main__":
    main()
