"""Explaining, validating and imputing where a table has rare labels, delayed entry or several rows a patient."""

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from cohorta.evaluation import explanation_pages
from cohorta.evaluation.validation_page import findings
from tests.reference import clinical, frame

pytestmark = pytest.mark.filterwarnings("ignore::cohorta.CohortaWarning")


def test_rows_that_enter_too_late_for_the_model_are_left_out():
    rng = np.random.default_rng(1)

    def cohort(last_entry, end):
        x, entry = rng.normal(size=4000), rng.uniform(50, last_entry, 4000)
        time, stop = entry + rng.exponential(20 * np.exp(-x / 2)), np.minimum(entry + 15, end)
        return pd.DataFrame({"x": x}), frame(np.minimum(time, stop), 1 * (time <= stop)).assign(entry=entry)

    model, (X, y) = co.CoxPH().fit(*cohort(75, 80)), cohort(85, 200)
    result = co.validate(model, X, y, 10)
    assert result.scores["rows"].item() == np.sum(y["entry"] <= 70)
    assert result.scores["observed_over_expected"].item() == pytest.approx(1, abs=0.08)
    assert f"Left out {np.sum(y['entry'] > 70):,} rows" in result.cautions[-1]
    assert next(findings(result)).startswith("By 10 after entry")


def test_each_cause_has_its_own_panel_under_a_long_name(tmp_path, monkeypatch):
    X, y = clinical("mgus2")
    model, drawn, draw = co.CoxPH().fit(X[["age"]], y), [], explanation_pages.draw_patient
    model.outcome_columns_ = {"time": "months", "event": "vital_status_at_the_last_follow_up_visit"}
    monkeypatch.setattr(explanation_pages, "draw_patient", lambda *parts: drawn.append(parts) or draw(*parts))
    co.explain(model, X[:1], 120).save_patient(0, tmp_path / "p.html")
    grid, panels = drawn[0][:2]
    assert [title[-1] for title, _ in panels] == ["1", "2"]
    np.testing.assert_allclose([curves[0] for _, curves in panels], model.predict_incidence(X[:1], grid)[0])


def test_the_stand_ins_have_about_the_cohorts_mean_risk():
    X, y = clinical("pbc")
    result = co.explain(co.CoxPH(imputations=2).fit(X, y), X, cause=1)
    assert result.baseline == pytest.approx(result.risk.mean(), rel=0.2)


def test_labels_in_what_if_and_flags():
    X, y = clinical("gbsg2")
    labels = [f"r{row // 2}" if row < 40 else f"c{row % 22}" for row in range(len(X))]
    X = X[["age", "horTh"]].assign(dx=labels, treated=X["pnodes"] > 3)
    model = co.CoxPH().fit(X, y)
    assert "not seen" in model.flag_unusual(X[50:51].assign(dx="typo"))["reason"].item()
    result = co.explain(model, X[50:53])
    assert result.what_if({"treated": "yes", "horTh": False}).equals(result.what_if({"treated": True, "horTh": "no"}))
    assert len(result.plot_effects("age").axes) == 1
    for mistake, message in [
        (lambda: result.what_if({"dx": "typo"}), "no level 'typo'"),
        (lambda: result.what_if({"age": [50, 60]}), "each of the 3 rows"),
        (lambda: result.drivers(5), "row"),
    ]:
        with pytest.raises(co.InputError, match=message):
            mistake()


def test_a_patient_gets_one_age_and_blanks_beside_ticks_stay_blank():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": np.arange(120) // 2, "age": rng.normal(60, 9, 60).repeat(2), "lab": rng.normal(size=120)})
    X.loc[[0, 3, 4, 5], ["age", "lab"]] = np.nan
    with pytest.warns(co.CohortaWarning) as notes:
        result = co.impute(X.assign(tick=np.where(X["id"] % 4, None, "yes")), copies=2)
    assert any("Not filled: 'tick'" in str(note.message) for note in notes)
    for table in (*result.copies, result.best):
        assert (table.groupby("id")[["age", "lab"]].nunique()[:2] == [1, 2]).all(axis=None)
        assert table["age"].notna().all()
        assert table["age"][4] == table["age"][5]
        assert table["tick"].count() == 30


def test_subgroups_refuse_repeated_rows_whatever_the_patient_column_is_called():
    X, y = clinical("gbsg2")
    rows = np.tile(np.arange(100), 3)
    with pytest.raises(co.InputError, match="several rows"):
        co.subgroups(X.iloc[rows].assign(person=rows), y.iloc[rows], groups="person")
