"""A model file must not give back a patient's row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cohorta as co
from cohorta.table.exposure import hidden_rows
from tests.reference import clinical, frame

pytestmark = pytest.mark.filterwarnings("ignore::cohorta.CohortaWarning")


def lone_patients(model, age):
    """Row 7 alone has grade IV, and row 131 alone has one of two receptors missing."""
    X, y = clinical("gbsg2")
    X = X[["age", "tsize", "tgrade", "progrec", "estrec"]].astype({"tgrade": str, "progrec": float, "estrec": float})
    X.loc[7, ["tgrade", "age"]] = "IV", age
    X.loc[100:130, "progrec"] = X.loc[100:131, "estrec"] = np.nan
    return model.fit(X, y), X


def test_rows_that_a_mix_of_columns_picks_out_are_found():
    row = np.arange(400)
    columns = np.column_stack([np.random.default_rng(0).normal(size=400), row == 3, row < 100, row <= 100, row >= 396])
    assert np.flatnonzero(~hidden_rows(columns)).tolist() == [3, 100, 396, 397, 398, 399]
    assert hidden_rows(columns[:12]) is None
    assert hidden_rows(np.eye(60)[:, :50]) is None


@pytest.mark.parametrize("kind", [co.CoxPH, co.AFT])
def test_a_lone_level_is_unrelated_to_the_other_columns(kind):
    model, X = lone_patients(kind(imputations=2), 75)
    profile, design = model.profile_, model.design_
    assert not profile.correlation[5, :2].any()
    rare = design.names.index("tgrade=IV")
    assert_allclose(np.delete(design.base_precision[rare], rare), 0, atol=1e-9)
    root = model.errors_[1] if kind is co.AFT else model.errors_[1].root
    assert_allclose(np.corrcoef(np.hstack([root, -root]))[rare, :2], 0, atol=0.01)
    assert not hidden_rows(profile.scores(model.schema_.read(X)))[[7, 131]].any()


def test_a_small_table_leaves_neither_its_extremes_nor_its_correlations():
    X, y = clinical("gbsg2")
    X = X[["age", "tsize"]][:15].assign(age=np.arange(15) + 40)
    profile = co.CoxPH(penalty=0.1).fit(X, y[:15]).profile_
    assert_array_equal(np.unique(profile.quantiles[:, 0]), [42, 47, 52])
    assert_array_equal(profile.encoding.columns[0].knots, [42, 47, 52])
    assert profile.correlation is None


def test_a_risk_set_of_one_leaves_no_mean():
    X, y = clinical("gbsg2")
    time, event, last = y["time"].to_numpy().copy(), y["event"].to_numpy().copy(), y["time"].argmax()
    time[last], event[last] = time[last] + 1, 2
    errors = co.CoxPH().fit(X[["age", "tsize"]], frame(time, event)).errors_
    assert errors[1].drift.all()
    assert not errors[2].drift.any()
