"""Inputs of kinds that have broken comparable libraries, for the generators that `test_vaebgm.py` leaves out."""

import random
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from tests.synthesis.test_vaebgm import ward

pytestmark = pytest.mark.filterwarnings("ignore:In the synthetic table")

COLUMNS = ["patient_id", "blood", "exact", "tenths", "base_excess", "five", "admitted", "discharged"]
PUBLIC = {"exact": [-1, 2], "tenths": [0.3, 9.9], "base_excess": [-12, 12], "five": [5, 5]}
BUILDERS = {
    "thesis": lambda **given: co.VAEBGM.thesis(max_epochs=60, learning_rate=0.01, **given),
    "private": lambda **given: co.VAEBGM(epsilon=30, hidden_size=16, public=PUBLIC, **given),
}
both = pytest.mark.parametrize("name", BUILDERS)


@cache
def fitted(name):
    """Private training takes its noise from the system, which is seeded here."""
    with mock.patch.multiple("secrets", randbits=random.Random(0).getrandbits, token_bytes=random.Random(0).randbytes):
        return BUILDERS[name](rules=["admitted <= discharged"], random_state=0).fit(ward()[COLUMNS])


@both
def test_rare_labels_missing_shares_precision_and_rules_survive(name):
    made = fitted(name).sample(10_000, random_state=0)
    assert set(made["blood"]) == {"O", "A", "AB"}
    assert (0.002 if name == "private" else 0.005) < (made["blood"] == "AB").mean() < 0.02
    assert not made["exact"].hasnans
    assert made[["tenths", "base_excess", "discharged"]].isna().mean().tolist() == pytest.approx(
        [0.3, 0.9, 0.25],
        abs=0.07 if name == "private" else 0.05,  # Clipped gradients favour what is common.
    )
    assert made["exact"].between(-1, 2).all()
    assert (made["exact"] != made["exact"].round(8)).mean() > 0.9
    assert (
        made["tenths"].dropna().between(0.3, 9.9)
        & (made["tenths"] == made["tenths"].round(1)).loc[made["tenths"].notna()]
    ).all()
    assert (made["five"] == 5).all()
    assert not (made["admitted"] > made["discharged"]).any()
    assert not made["patient_id"].isin(ward()["patient_id"]).any()


@both
def test_a_condition_gives_every_row_or_an_error(name):
    made = fitted(name).sample(100, {"base_excess": -2.0})
    assert made["base_excess"].tolist() == [-2.0] * 100
    with pytest.raises(co.InputError, match="blood = 'B'"):
        fitted(name).sample(100, {"blood": "B"})


@pytest.mark.parametrize("build", [co.VAEBGM, co.VAEBGM.thesis])
def test_a_last_batch_of_any_size_and_times_of_zero(build):
    table = co.datasets.gbsg2()[["horTh", "time", "cens"]][:100].assign(
        time=lambda t: np.append([0] * 3, t["time"][3:])
    )

    def sample(rows, seed=0):
        model = build(batch_size=32, max_epochs=1, hidden_size=8, scarce=None, random_state=seed).fit(table[:rows])
        assert np.isfinite(model.history_["loss"]).all()
        return model.sample(20)

    assert all(sample(rows)["time"].ge(0).all() for rows in (64, 65, 81, 82, 97, 100))
    pd.testing.assert_frame_equal(sample(100), sample(100))
    assert not sample(100).equals(sample(100, seed=1))
