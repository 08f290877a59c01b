"""Clinical tables as people save and type them give each command the clean file's result."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from tests.messy import VARIANTS
from tests.reference import path_of

OUTCOMES = {
    "gbsg2": "--time time --event cens",
    "pbc": "--time time --event status",
    "mgus2": "--time etime --event event",
}
MARKS = {"continental.csv": ",", "typed.csv": "."}


def results(run, name, file):
    """The coefficients, a synthetic table, and the audit of the clean file's first rows against this file."""
    outcome, small = OUTCOMES[name], "--set max_epochs=1 --set hidden_size=8 --set scarce=none"
    for command in (
        f"fit {file} {outcome} --censored 0 --model cox --set imputations=2 --no-score --out m --summary s.parquet",
        f"synthesize {file} {small} --rows 100 --out made.xlsx",
        f"audit {file} copies.csv --discriminator trees --require none --json a.json",
    ):
        status, _, err = run(command)
        if name == "gbsg2" and file in MARKS:  # It has only whole numbers, so nothing tells what 1.814 or 1,814 is.
            assert (status, f"--decimal {MARKS[file]}" in err) == (2, True)
            status, _, err = run(f"{command} --decimal {MARKS[file]}")
        assert status == 0, err
    audit = json.loads(Path("a.json").read_text().lower())
    made = co.read_table("made.xlsx").rename(columns=str.lower)
    return pd.read_parquet("s.parquet")["coef"], made, audit["fidelity"], audit["disclosure"]


@pytest.mark.parametrize("name", OUTCOMES)
def test_fit_synthesize_and_audit_read_every_variant_as_the_clean_file(run, name):
    table = pd.read_csv(path_of(name)).round(4)[:200].iloc[:, :12]
    days = np.random.default_rng(0).integers(0, 4000, len(table))
    table["enrolled"] = pd.Timestamp("1995-01-01") + pd.to_timedelta(days, unit="D")
    table.to_csv("clean.csv", index=False)
    table[:60].to_csv("copies.csv", index=False)
    coefficients, made, *audit = results(run, name, "clean.csv")
    for file, save in VARIANTS.items():
        save(table, Path(file))
        own_coefficients, own_made, *own_audit = results(run, name, file)
        np.testing.assert_allclose(own_coefficients, coefficients, rtol=1e-9, err_msg=file)
        pd.testing.assert_frame_equal(own_made, made, obj=file)
        assert own_audit == audit, file
