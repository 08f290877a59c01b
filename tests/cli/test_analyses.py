import re
from pathlib import Path

import pandas as pd
import pytest

import cohorta as co
from cohorta.cli.model_names import MODELS
from tests.reference import clinical

GBSG = "{data}/clinical/gbsg2.csv --time time --event cens --censored 0"


def test_cox_options_reach_the_model_and_its_results_are_written(run):
    options = "--reference tgrade=II --splines age --interactions horTh:pnodes --strata menostat --set ties=breslow"
    status, out, _ = run(f"fit {GBSG} --model cox {options} --summary s.csv --forest f.pdf --out m")
    settings = {"reference": {"tgrade": "II"}, "splines": ["age"], "interactions": ["horTh:pnodes"]}
    expected = co.CoxPH(**settings, strata="menostat", ties="breslow").fit(*clinical("gbsg2")).summary()
    pd.testing.assert_frame_equal(pd.read_csv("s.csv", index_col="term"), expected)
    assert (status, Path("f.pdf").read_bytes()[:4]) == (0, b"%PDF")
    assert re.search(r"tgrade=I +0\.\d\d \(0\.\d\d to 0\.\d\d\).*Test of proportional hazards.*held-out", out, re.S)


def test_start_stop_rows_with_a_cluster(run):
    heart = "{data}/clinical/heart.csv --time stop --event event --entry start"
    status, out, err = run(f"fit {heart} --model cox --cluster id --out m")
    assert (status, err) == (0, "")
    assert "103 patients" in out


@pytest.mark.parametrize("name", [name for name in MODELS if "savae" not in name])
def test_every_model_fits_and_predicts_competing_risks(run, name):
    melanoma = "{data}/clinical/melanoma.csv"
    fit = run(
        f"fit {melanoma} --time time --event status --covariates age,thick,ulcer --model {name} --no-score --out m"
    )
    predict = run(f"predict m {melanoma} --times 1000")
    assert (fit.status, predict.status) == (0, 0)
    assert (
        predict.out.splitlines()[0]
        == f"row,{'survival_1000,' * (name != 'fine-gray')}incidence_1_1000,incidence_2_1000"
    )


def test_curves(run):
    status, out, _ = run(f"curves {GBSG} --by horTh --strata tgrade --out k.svg --table k.csv")
    test = co.logrank_test(clinical("gbsg2")[1], clinical("gbsg2")[0]["horTh"], strata=clinical("gbsg2")[0]["tgrade"])
    assert (status, f"Stratified log-rank: chi-squared {test.statistic:.2f} on 1 df" in out) == (0, True)
    assert pd.read_csv("k.csv").groupby("group")["events"].sum().to_dict() == {"no": 205, "yes": 94}
    assert (
        "Gray's test for cause '2'" in run("curves {data}/clinical/mgus2.csv --time etime --event event --by sex").out
    )
    assert "Group the values first" in run(f"curves {GBSG} --by age").err


def test_rows_with_no_group_are_reported(run):
    status, _, err = run("curves {data}/clinical/pbc.csv --time time --event status --by trt")
    assert (status, err) == (0, "Note: Left out 106 rows of 418, with no value in 'trt'.\n")


@pytest.mark.parametrize("option", ["--exclude id", "--covariates age", "--group id"])
def test_a_patients_rows_stay_together_whichever_columns_are_chosen(run, option):
    heart = "{data}/clinical/heart.csv --time stop --event event --entry start"
    assert "By 'id' there are 103 patients" in run(f"fit {heart} --model cox {option} --no-score --out m").out


def test_compare(run):
    status, out, _ = run(f"compare {GBSG} --models cox,aft --repeats 1 --horizon 1825 --table t.csv")
    assert (status, "No model clearly beats Cox" in out) == (0, True)
    assert "time = 1825" in Path("comparison.html").read_text()
    assert pd.read_csv("t.csv")["model"].tolist() == ["CoxPH", "AFT", "No covariates"]
    assert "usable times" in run(f"compare {GBSG} --horizon 9000").err
