import numpy as np
import pandas as pd
import pytest

import cohorta as co
from benchmarks.imputation_quality import METHODS, errors
from tests.reference import clinical


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_on_pbc_it_beats_median_and_mode_and_is_no_worse_than_the_iterative_imputer():
    X = clinical("pbc")[0]
    simple, iterative, ours = (np.mean([errors(X, name, seed) for seed in (10, 11)], axis=0) for name in METHODS)
    assert (ours < 0.95 * simple).all()
    assert (ours < 1.01 * iterative).all()


def test_copies_keep_the_tables_types_and_known_cells_and_differ_only_where_filled():
    rng, X = np.random.default_rng(0), co.datasets.simulate(120, random_state=0).X
    X = X.assign(
        patient_id=[f"p{row}" for row in range(120)],
        nodes=pd.Series(rng.integers(0, 9, 120), dtype="Int64"),
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 120), unit="D"),
        treated=X["treated"].astype("boolean"),
        site=pd.Categorical(rng.choice(["n", "s", "e"], 120)),
    ).set_axis(np.arange(120)[::-1] // 2)
    X = X.mask(rng.random(X.shape) < 0.15)
    with pytest.warns(co.CohortaWarning, match="Not filled: 'patient_id'"):
        result = co.impute(X, copies=2)
    assert result.filled.equals(X.isna().assign(patient_id=False))
    for table in [*result.copies, result.best]:
        assert table.drop(columns="patient_id").notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(result.filled.to_numpy()), X)
    assert not result.copies[0].equals(result.copies[1])


def test_with_the_outcome_the_copies_keep_an_effect_and_the_spread():
    cohort = co.datasets.simulate(3000, proportional=True, random_state=0)
    X = cohort.X.assign(age=cohort.X["age"].mask(np.arange(3000) % 2 == 0))

    def effect(y):
        copies = co.impute(X, y, copies=4).copies
        assert copies[0]["age"].std() == pytest.approx(10, rel=0.05)
        return np.mean([co.CoxPH().fit(copy, cohort.y).summary()["coef"]["age"] for copy in copies])

    assert effect(cohort.y) == pytest.approx(0.03, abs=0.006)
    assert effect(None) < 0.02


def test_a_complete_table_comes_back_unchanged():
    X = co.datasets.simulate(20, random_state=0).X
    assert all(copy.equals(X) for copy in co.impute(X).copies)
