"""Fit plus sample, beside mostlyai-engine and CTGAN at their defaults.

    python -m benchmarks.synthesis_speed TABLE.csv [TABLE.csv ...]

Each generator learns the whole table and samples as many rows. A job that passes the time limit is stopped, and
its ratio is then a lower bound.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.timing import LIMIT_SECONDS, print_header, print_row, time_job

Work = Callable[[], object]


def load(path: str) -> pd.DataFrame:
    return pd.read_csv(path).drop(columns="fold", errors="ignore")


def ours(path: str) -> Work:
    import cohorta as co

    table = load(path)
    return lambda: co.VAEBGM(random_state=0).fit(table).sample(len(table))


def mostlyai_engine(path: str) -> Work:
    from mostlyai import engine

    table = load(path)

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            engine.split(tgt_data=table, workspace_dir=folder)
            for step in (engine.analyze, engine.encode, engine.train):
                step(workspace_dir=folder)
            engine.generate(sample_size=len(table), workspace_dir=folder)

    return work


def ctgan(path: str) -> Work:
    """It takes no missing number, so those cells are filled first."""
    from ctgan import CTGAN

    table = load(path)
    table = table.fillna(table.median(numeric_only=True)).fillna("missing")
    discrete = [name for name, cells in table.items() if cells.dtype.kind not in "if" or cells.nunique() <= 10]

    def work() -> object:
        model = CTGAN()
        model.fit(table, discrete)
        return model.sample(len(table))

    return work


def main(paths: list[str]) -> None:
    print_header(["Table", "Peer", "VAEBGM, s", "Peer, s", "Ratio", "VAEBGM cold, s", "Ratio, cold"])
    for path in paths:
        own = time_job(ours, path)
        for peer in (mostlyai_engine, ctgan):
            timing = time_job(peer, path)
            over = "over " * (timing.cold > LIMIT_SECONDS)
            warm, cold = min(timing.warm, LIMIT_SECONDS), min(timing.cold, LIMIT_SECONDS)
            figures = f"{over}{warm:.3g}", f"{over}{warm / own.warm:.3g}", own.cold, f"{over}{cold / own.cold:.3g}"
            print_row([Path(path).stem, peer.__name__, own.warm, *figures])


if __name__ == "__main__":
    main(sys.argv[1:])
