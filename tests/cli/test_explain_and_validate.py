import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohorta as co
from tests.reference import clinical, path_of

OLD = "{data}/models/cox-v1.cohorta {data}/clinical/pbc.csv"


@pytest.fixture
def model(run):
    """A model of half of mgus2 in `m`, the other half in b.csv, and three patients in c.csv."""
    table = co.read_table(path_of("mgus2"))
    table[1::2].to_csv("b.csv", index=False)
    table[1:7:2].assign(age=[70, 650, 55]).to_csv("c.csv", index=False)
    X, y = clinical("mgus2")
    fitted = co.CoxPH(imputations=2).fit(X[::2][["age", "sex", "hgb"]], y[::2])
    fitted.save("m")
    return fitted


def test_predict_gives_the_librarys_bands_and_flags(run, model):
    status, out, err = run("predict m c.csv --times 60,120 --level 0.8 --plot p.svg")
    table, X = pd.read_csv(io.StringIO(out)), co.read_table("c.csv")
    assert (status, list(table)[1:4]) == (0, ["survival_60", "survival_60_lower", "survival_60_upper"])
    assert_allclose(table["survival_120_lower"], model.predict_interval(X, 120, 0.8)[0][:, 0], atol=1e-9)
    assert_allclose(table["incidence_2_60_upper"], model.predict_incidence_interval(X, 60, 0.8)[1][:, 1, 0])
    assert table["unusual"].tolist() == [False, True, False]
    _, out, err = run("predict m c.csv --times 60")
    assert "unusual" not in out
    assert "age is above the training range" in err


def test_validate_scores_updates_and_saves_a_model_with_lower_bounds(run, model):
    status, out, _ = run(
        "validate m b.csv --times 60 --by sex --update recalibrate --save n --table v.csv --out v.html"
    )
    assert status == 0
    assert re.search(r"sex = F +2 +60 ", out)
    X, y = (part[1::2] for part in clinical("mgus2"))
    scores = pd.read_csv("v.csv").query("model == 'as saved' and group == 'everyone'")
    assert_allclose(scores["auc"], co.validate(model, X, y, 60).scores["auc"])
    table = pd.read_csv(io.StringIO(run("predict n b.csv --times 60 --level 0.9").out))
    assert np.mean((y["time"].to_numpy() < table["lower_bound"]) & (y["event"].to_numpy() > 0)) == pytest.approx(
        0.09, abs=0.02
    )


def test_explain_gives_the_cohorts_and_a_patients_view(run, model):
    status, out, _ = run("explain m b.csv --time 6 --cause 2 --sage --effect sex --what-if age=60 --out e.html")
    assert status == 0
    assert re.search(r"SAGE.*\n  (age|hgb) .*each value of sex.*With age=60.*associations", out, re.DOTALL)
    status, out, _ = run("explain m c.csv --time 60 --cause 2 --patient 6 --out p.html --values x.csv --times 12")
    expected = co.explain(model, co.read_table("c.csv")[2:], 60, cause=2).values
    assert_allclose(pd.read_csv("x.csv").filter(like="shapley_"), expected)
    assert re.search(r"For id 6,.*age = 55 +-", out, re.DOTALL)
    assert "<h1>id 6</h1>" in Path("p.html").read_text()
    assert run("explain m c.csv --pages all").status == 0
    assert "unlike those" in Path("all/row-0002.html").read_text()


def test_subgroups_with_several_causes(run):
    status, out, _ = run(
        "subgroups {data}/clinical/melanoma.csv --time time --event status --count 3 --set members=1 --table s.csv"
    )
    table = pd.read_csv("s.csv")
    assert (status, len(table), sorted(set(table["subgroup"]))) == (0, 205, ["A", "B", "C"])
    assert re.search("For status = 1, their outcomes .*Gray's test", out)
    assert Path("subgroups.html").exists()


def test_impute_stacks_its_copies(run, tmp_path):
    assert run("impute {data}/clinical/lung.csv --out filled.csv --copies 2").status == 0
    table, real = pd.read_csv(tmp_path / "filled.csv"), pd.read_csv(path_of("lung"))
    assert table["imputation"].tolist() == [1] * 228 + [2] * 228
    assert table.notna().all(axis=None)
    assert_allclose(table[:228][real.columns].where(real.notna()), real)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"predict {OLD} --times 500 --level 0.9", "Fit it again"),
        ("predict m c.csv --times 60 --level 90", "between 0 and 1"),
        ("predict m c.csv --times 60 --show lower-bound", "cohorta validate"),
        ("explain m c.csv --time 9000", "past the model's follow-up"),
        ("explain m c.csv --patient 5", "0 rows of the file have id '5'"),
        ("explain m c.csv --what-if sex=X", "no level 'X'"),
        ("explain m c.csv --what-if age=old", "'age'"),
        ("explain m c.csv --values c.csv", "already read"),
        ("validate m b.csv --update fine-tune", "Only networks"),
        ("validate m b.csv --update recalibrate --save m", "already read"),
        ("validate m b.csv --time etime --event sex --censored F", "causes are '1', '2'"),
    ],
)
def test_mistakes_are_named(run, model, command, message):
    status, _, err = run(command)
    assert (status, message in err) == (2, True)


@pytest.mark.parametrize(("event", "censored"), [(0, 1), (2, 1), ("relapse", "well")])
def test_validate_reads_the_outcome_as_training_did(run, event, censored):
    X, y = clinical("gbsg2")
    status, days = np.where(y["event"], event, censored), pd.to_timedelta(np.arange(len(X)) * 7 % 900, "D")
    seen = (pd.Timestamp("2020-01-01") + days).strftime("%d/%m/%Y")
    table = X[["age"]].assign(time=y["time"], status=status, w=1 + X["age"] % 2, seen=seen)
    table[:400].assign(id=range(400)).to_csv("a.csv", index=False)
    table[400:].to_csv("b.csv", index=False)
    outcome = co.outcome(training := pd.read_csv("a.csv"), "time", "status", censored)
    with pytest.warns(co.CohortaWarning, match="'id'"):
        co.CoxPH(weights="w").fit(training, outcome).save("m")
    for options in ("--update recalibrate --save n", f"--censored {censored}"):
        assert f"with {y['event'][400:].sum()} events" in run(f"validate m b.csv {options}").out
    assert f"with {y['event'][400:].sum()} events" in run("validate n b.csv").out
    assert run("validate m a.csv --save checked").status == 0
    table[:1].assign(seen="03/02/2021").to_csv("one.csv", index=False)
    expected = co.load("m").predict_survival(table[:1].assign(seen="2021-02-03"), 365).item()
    assert pd.read_csv(io.StringIO(run("predict m one.csv --times 365").out))["survival_365"][0] == pytest.approx(
        expected
    )
    assert "+0.0 points" in run("explain m one.csv --what-if seen=03/02/2021").out
    co.load("m")._with(censored_=None).save("old")
    status, out, err = run("validate old b.csv")
    assert "Which of them" in err if event == "relapse" else f"with {y['event'][400:].sum()} events" in out
    if event == 0:
        assert "meant the event" in run("validate old b.csv --censored 0").err


def test_impute_keeps_codes_as_they_were_written(run):
    Path("a.csv").write_text("area,age\n" + "".join(f"0{row % 3},{40 + row if row else ''}\n" for row in range(30)))
    assert run("impute a.csv --best --out b.csv").status == 0
    assert pd.read_csv("b.csv", dtype=str)["area"].tolist() == ["00", "01", "02"] * 10
