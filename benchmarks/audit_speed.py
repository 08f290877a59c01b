"""The audit beside mostlyai-qa and SDMetrics, and its memory on a large table.

    python -m benchmarks.audit_speed peers TABLE.csv     half is real and half unseen; VAEBGM makes the synthetic rows
    python -m benchmarks.audit_speed large TABLE.csv     500,000 rows in each of the three tables

mostlyai-qa's report covers columns, pairs, a discriminator, a projection, exact matches and closest records.
SDMetrics gets the same jobs but the projection, with its closest-record search cut to 1,000 rows a table. `shared`
is those measures here, at their usual sizes, and `whole` is the default audit with its page.
"""

import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import LIMIT_SECONDS, print_header, print_row, seconds, time_job

Work = Callable[[], object]

NAMES = ("real", "synthetic", "unseen")
LARGE_ROWS = 500_000


def read(folder: str) -> list[pd.DataFrame]:
    return [pd.read_csv(f"{folder}/{name}.csv") for name in NAMES]


def shared(folder: str) -> Work:
    from cohorta.auditing.closeness import closeness
    from cohorta.auditing.copies import exact_copies
    from cohorta.auditing.measures import Fidelity
    from cohorta.auditing.space import Space
    from cohorta.auditing.tables import Tables

    frames = read(folder)

    def work() -> object:
        tables, rng = Tables.read(*frames), np.random.default_rng(0)
        space = Space.learn(tables.features, tables.real.values)
        return Fidelity.measure(tables, space, "trees", rng), exact_copies(tables), closeness(tables, space, rng)

    return work


def whole(folder: str) -> Work:
    import cohorta as co

    frames = read(folder)
    return lambda: co.audit(*frames).save(f"{folder}/audit.html")


def mostlyai_qa(folder: str) -> Work:
    from mostlyai import qa

    real, synthetic, unseen = read(folder)
    return lambda: qa.report(
        syn_tgt_data=synthetic,
        trn_tgt_data=real,
        hol_tgt_data=unseen,
        report_path=f"{folder}/qa.html",
        update_progress=lambda *_, **__: None,
    )


def sdmetrics(folder: str) -> Work:
    from sdmetrics.reports.single_table import QualityReport
    from sdmetrics.single_table import DCROverfittingProtection, LogisticDetection, NewRowSynthesis

    real, synthetic, unseen = read(folder)
    kinds = {name: "numerical" if cells.dtype.kind in "if" else "categorical" for name, cells in real.items()}
    metadata = {"columns": {name: {"sdtype": kind} for name, kind in kinds.items()}}

    def work() -> None:
        QualityReport().generate(real, synthetic, metadata, verbose=False)
        LogisticDetection.compute(real, synthetic, metadata)
        NewRowSynthesis.compute(real, synthetic, metadata, synthetic_sample_size=1000)
        named = {"t": real}, {"t": synthetic}, unseen, {"tables": {"t": metadata}}
        DCROverfittingProtection.compute(*named, "t", num_rows_subsample=1000)

    return work


def peers(path: str) -> None:
    import cohorta as co

    table = pd.read_csv(path).sample(frac=1, random_state=0)
    real, unseen = table[::2], table[1::2]
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in zip(
            NAMES, (real, co.VAEBGM(random_state=0).fit(real).sample(len(real)), unseen), strict=True
        ):
            rows.to_csv(f"{folder}/{name}.csv", index=False)
        own = time_job(shared, folder)
        print_header(["Job", "Warm, s", "Ratio to shared", "Cold, s", "Ratio, cold"])
        for job in (shared, whole, mostlyai_qa, sdmetrics):
            timing = own if job is shared else time_job(job, folder)
            over = "over " * (timing.cold > LIMIT_SECONDS)
            warm, cold = min(timing.warm, LIMIT_SECONDS), min(timing.cold, LIMIT_SECONDS)
            print_row([job.__name__, *(f"{over}{x:.3g}" for x in (warm, warm / own.warm, cold, cold / own.cold))])


def large(path: str) -> None:
    """Rows are drawn from the table, and their measurements jittered so that they differ."""
    import cohorta as co

    table, rng = pd.read_csv(path), np.random.default_rng(0)
    measured = [name for name, cells in table.select_dtypes("number").items() if cells.nunique() > 20]
    frames = [table.sample(LARGE_ROWS, replace=True, random_state=seed) for seed in range(3)]
    frames = [rows.assign(**{name: rows[name] + rng.random(len(rows)) for name in measured}) for rows in frames]
    with tempfile.TemporaryDirectory() as folder:
        taken = seconds(lambda: co.audit(*frames).save(Path(folder, "audit.html")))
    print_header(["Rows a table", "Seconds", "Peak memory, GB"])
    print_row([f"{LARGE_ROWS:,}", taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6])


if __name__ == "__main__":
    {"peers": peers, "large": large}[sys.argv[1]](sys.argv[2])
