import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from tests.messy import save_workbook

FIT = "fit t.xlsx --start diagnosed --end 'last seen' --event died --model cox --no-score --set imputations=2 --out m"


@pytest.fixture
def export(run):
    """A hospital's export, with one of each thing that has to be settled."""
    rng, count = np.random.default_rng(0), 60
    start = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 900, count), unit="D")
    table = pd.DataFrame(
        {
            "MRN": [f"{row:05}" for row in range(count)],
            "diagnosed": start,
            "last seen": start + pd.to_timedelta(rng.integers(1, 900, count), unit="D"),
            "died": rng.choice(["Yes", "No", "no "], count),
            "age": [999, 999, *rng.integers(40, 90, count - 2).tolist()],
            "C-reactive protein": ["<0.5", *rng.uniform(0.6, 9, count - 1).round(1).tolist()],
            "sex": rng.choice(["M", "male", "female"], count),
            "note\x1b[31m": "[bold]x",
        }
    )
    save_workbook(Path("t.xlsx"), [["Export"], [], list(table), *table.to_numpy().tolist()])
    return table


def test_inspect_shows_every_column_and_all_that_looks_wrong(run, export):
    status, out, err = run("inspect t.xlsx")
    assert (status, err, "\x1b" in out) == (0, "", False)
    for line in (
        r"60 rows and 8 columns from t.xlsx \(sheet 'Sheet1', header row 3\)",
        r"MRN identifier 60 different",
        r"diagnosed date 2015-\S+ to 2017",
        r"constant '\[bold\]x'",
        r"'age' has 999 in 2 rows.*--na age=999.*--not-na age",
        r"'<0.5'.*--detection-limits 'C-reactive protein=half'",
        r"'sex' has 'M', 'male', which may mean the same",
    ):
        assert re.search(line, " ".join(out.split()))


def test_the_options_that_errors_name_settle_them(run, export):
    command = FIT
    for _ in range(2):
        status, _, err = run(command)
        assert status == 2
        command += " " + shlex.join(shlex.split(err[err.index("--") :].replace(". If", " If"))[:2])
    status, out, _ = run(command)
    days = (export["last seen"] - export["diagnosed"]).dt.days
    assert (status, f"the days from 'diagnosed' to 'last seen', from {days.min()} to {days.max()}" in out) == (0, True)
    assert co.load("m").required_columns_ == ["age", "C-reactive protein", "sex"]


def test_saved_choices_can_be_edited_and_serve_every_command_and_other_files(run, export):
    assert run("inspect t.xlsx --na age=999 --save c.toml").status == 0
    text = Path("c.toml").read_text()
    assert tomllib.loads(text)["columns"]["age"] == {"na": ["999"]}
    for section, line in {'protein"]': 'detection_limits = "half"', "sex]": 'replace = { M = "male" }'}.items():
        text = text.replace(f"{section}\n", f"{section}\n{line}\n")
    Path("c.toml").write_text(text)

    assert run(f"{FIT} --choices c.toml").status == 0
    assert list(co.load("m").summary().index) == ["age", "C-reactive protein", "sex=male"]
    Path("new.csv").write_text("mrn,age,c-reactive protein,sex\n00007,999,<0.5,M\n00008,,0.25,male\n")
    assert run("predict m new.csv --times 300 --choices c.toml --out p.xlsx").status == 0
    predicted = co.read_table("p.xlsx")
    assert (predicted["mrn"].tolist(), predicted["survival_300"].nunique()) == (["00007", "00008"], 1)
    assert run("curves t.xlsx --start diagnosed --end last_seen --event died --by sex --choices c.toml").status == 0
    assert run("validate m t.xlsx --start diagnosed --end last_seen --event died --choices c.toml").status == 0
    assert run("inspect t.xlsx --choices c.toml --save again.toml").status == 0
    pd.testing.assert_frame_equal(*(co.read_table("t.xlsx", choices=name) for name in ("c.toml", "again.toml")))


@pytest.mark.parametrize("name", ["gbsg2", "pbc", "mgus2"])
def test_unedited_choices_change_nothing(run, name):
    assert run(f"inspect {{data}}/clinical/{name}.csv --save c.toml").status == 0
    outcome = {"gbsg2": "time --event cens --censored 0", "pbc": "time --event status", "mgus2": "etime --event event"}
    command = (
        f"fit {{data}}/clinical/{name}.csv --time {outcome[name]} --model cox --missing complete --no-score --out m"
    )
    assert run(f"{command} --choices c.toml") == run(command)


def test_every_command_that_reads_a_table_takes_the_choices(run):
    predicting = ("fit", "predict", "explain", "validate", "subgroups", "curves", "compare")
    for command in ("inspect", *predicting, "synthesize", "audit"):
        assert "--choices" in run(f"{command} --help").out


def test_no_output_replaces_the_choices(run, export):
    run("inspect t.xlsx --save c.toml")
    before = Path("c.toml").read_text()
    for command in ("inspect t.xlsx --save ./c.toml", f"{FIT} --summary c.toml"):
        assert run(f"{command} --choices c.toml").status == 2
    assert Path("c.toml").read_text() == before
