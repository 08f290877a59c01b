"""The simulated registries that the jobs read."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Work

SIZES = {"500": (500, 30), "10000": (10_000, 30), "1000000": (1_000_000, 30), "wide": (500, 2000)}
TIMES = [200, 500, 1000]


def registry(rows: int, columns: int, seed: int) -> pd.DataFrame:
    """Related measurements, five flags and five labels. Times are whole days, so they tie as real ones do."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.2, 20)
    values = 0.8 * rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))
    log_hazard = values[:, :20] @ effects + 0.4 * values[:, 10] * values[:, 11] + 0.5 * (np.abs(values[:, 12]) - 0.8)
    table = pd.DataFrame(values.round(2)).add_prefix("x")
    for index in range(5):
        table[f"x{index}"] = np.array(["low", "normal", "raised", "high"])[np.digitize(values[:, index], [-1, 0, 1])]
        table[f"x{index + 5}"] = (values[:, index + 5] > 0.5).astype(int)
    time, end = 1000 * rng.exponential(np.exp(-log_hazard)), rng.uniform(0, 3000, rows)
    cause = rng.integers(1, 3, rows) * (time <= end)
    outcome = {"time": np.ceil(np.minimum(time, end)).astype(int), "event": np.sign(cause), "cause": cause}
    return pd.concat([table, pd.DataFrame(outcome)], axis=1)


def write(folder: Path, size: str) -> None:
    """`table` has one cause and `causes` two; `other` is a second draw, and `gaps` lacks a tenth of ten columns."""
    import pyarrow as pa
    import pyarrow.csv

    whole, other = (registry(*SIZES[size], seed) for seed in (1, 2))
    table = whole.drop(columns="cause")
    hidden = np.random.default_rng(0).random((10, len(table))) < 0.1
    tables = {
        "table": table,
        "causes": table.assign(event=whole["cause"]),
        "other": other.drop(columns="cause"),
        "gaps": table.assign(**{f"x{10 + i}": table[f"x{10 + i}"].mask(rows) for i, rows in enumerate(hidden)}),
    }
    for name, rows in tables.items():
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.Table.from_pandas(rows), folder / f"{name}.csv", options)


def writing(size: str) -> Work:
    """As a job, since a process that has held the tables passes its peak memory on to those that it starts."""
    return lambda: write(Path(), size)


def read(name: str = "table") -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates and the outcome, from the folder that a job runs in."""
    table = pd.read_csv(f"{name}.csv", engine="pyarrow")
    return table.drop(columns=["time", "event"]), table[["time", "event"]]


def fixed_epochs(rows: int) -> int:
    """For networks that are timed at equal work."""
    return min(100, max(3, 400_000 // rows))


def risks(X: pd.DataFrame) -> np.ndarray:
    """Some incidence at `TIMES`, for the metrics to score."""
    return -np.expm1(-np.outer(np.exp(0.3 * X["x10"] + 0.1 * X["x11"] + 0.01 * X["x13"]), TIMES) / 1000)
