import io
import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from cohorta.auditing.tables import Tables
from tests.auditing.tables import audit, simulated, statuses, thirds


def respelled(table):
    """As another tool might write it."""
    table = table.assign(
        age=table["age"].astype(float).astype(str),
        arm=table["arm"].str.upper() + " ",
        stage=table["stage"].astype("category"),
        marker=table["marker"].astype("float32"),
        admitted=table["admitted"].dt.strftime("%d/%m/%Y"),
        died=table["died"].astype(bool),
    )
    return table.iloc[:, ::-1].rename(columns=str.upper).rename_axis("row").reset_index().set_index(table.index + 7)


def test_another_tools_spelling_changes_no_figure():
    real, second, unseen = (simulated(200, seed) for seed in range(3))
    made = pd.concat([second, real[:20]], ignore_index=True)
    plain, other = (
        audit(real, *pair, time="days", event="died") for pair in ((made, unseen), map(respelled, (made, unseen)))
    )
    assert "Only the synthetic table has 'row'" in other.figures["notes"].pop()
    assert (other.exact_copies, other.figures) == (20, plain.figures)


def test_codes_match_however_they_were_written():
    real = pd.DataFrame({"zip": ["01234", "56789"] * 10, "er-status": ["+", "-"] * 10, "gene": ["AA", "aa"] * 10})
    made = pd.DataFrame({"zip": [1234.0, 56789.0] * 10, "er.status": ["'+", "'-"] * 10, "gene": ["AA", "aa"] * 10})
    tables = Tables.read(real, made)
    assert np.array_equal(tables.real.values, tables.synthetic.values)
    assert [feature.labels for feature in tables.features] == [("01234", "56789"), ("+", "-"), ("AA", "aa")]


@pytest.mark.parametrize("labels", [["250.1", "250.10"], ["7", "007"], ["AA", "Aa", "aa", "other"]])
def test_different_real_labels_stay_apart(labels):
    real = pd.DataFrame({"code": pd.Categorical(labels * 10)})
    tables = Tables.read(real, real.assign(code=labels[0]))
    assert sorted(tables.features[0].labels) == sorted(labels)
    assert np.mean(tables.real.values == tables.synthetic.values) == 1 / len(labels)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda table: pd.read_csv(io.StringIO(table.to_csv(index=False))),
        lambda table: table.assign(seen=table["seen"].dt.tz_localize(None)),
        lambda table: table.assign(seen=table["seen"].dt.tz_convert("UTC")),
    ],
)
def test_zoned_dates_match_however_they_were_written(rewrite):
    zoned = pd.DataFrame({"seen": pd.date_range("2020-01-01", periods=40, freq="7D", tz="Europe/Madrid"), "age": 50})
    zoned.loc[3, "seen"] = pd.NaT
    for tables in (Tables.read(zoned, rewrite(zoned)), Tables.read(rewrite(zoned), zoned)):
        assert np.array_equal(tables.real.values, tables.synthetic.values, equal_nan=True)


@pytest.mark.parametrize("zone", ["Europe/Madrid", "America/New_York", "Asia/Tokyo", "Pacific/Auckland"])
@pytest.mark.parametrize("clock", ["00:00", "14:30"])
def test_zoned_dates_match_as_text_with_offsets_and_in_utc(zone, clock):
    local = pd.Series(pd.date_range(f"2020-01-01 {clock}", periods=40, freq="7D", tz=zone)).mask(np.arange(40) == 3)
    forms = local, local.astype("str"), local.dt.tz_convert("UTC").astype("str")
    for pair in permutations(forms, 2):
        tables = Tables.read(*(pd.DataFrame({"seen": own, "age": 50}) for own in pair))
        assert np.array_equal(tables.real.values, tables.synthetic.values, equal_nan=True)


def test_differing_columns_are_listed_and_can_be_excluded():
    real, made = simulated(50, 0), simulated(50, 1).drop(columns=["age", "arm"]).assign(weight=1.5)
    with pytest.raises(co.InputError, match="synthetic table lacks 'age', 'arm', and adds 'weight'"):
        audit(real, made)
    result = audit(real, made, exclude=["AGE", "arm", "weight"])
    assert list(result.columns.index) == ["stage", "marker", "admitted", "days", "died"]
    assert "Not audited" in result.figures["notes"][-1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda made: made[:3], {}, "synthetic table has 3 rows"),
        (lambda made: made.assign(age="old"), {}, "In the synthetic table: Column 'age' should hold numbers"),
        (lambda made: made.assign(admitted=5), {}, "should hold dates"),
        (lambda made: made.assign(age=np.inf), {}, "infinite"),
        (lambda made: made, {"time": "days"}, "two different columns"),
        (lambda made: made, {"time": "admitted", "event": "died"}, "length of time"),
        (lambda made: made, {"time": "days", "event": "stage"}, "censored="),
        (lambda made: made, {"target": "age", "exclude": "age"}, "excluded"),
        (lambda made: made, {"exclude": "height"}, "no column 'height'"),
        (lambda made: made, {"limits": {"copies": 1}}, "no check 'copies'"),
        (lambda made: made, {"limits": {"detection": -1}}, "from 0 up"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(co.InputError, match=message):
        audit(simulated(50, 0), change(simulated(50, 1)), **options)


def test_a_constant_column_has_finite_figures_or_a_reason(tmp_path):
    result = co.audit(*(simulated(120, seed).assign(dose=5) for seed in range(3)), time="days", event="died")
    column = result.figures["fidelity"]["columns"]["dose"]
    assert (column["ks"], column["js_distance"], column["coverage"], column["bins"]) == (0, 0, 1, ["5"])
    assert column["wasserstein"] == "not applicable: the real column is constant"
    result.save(tmp_path / "audit.json")
    assert "null" not in (text := (tmp_path / "audit.json").read_text())
    assert json.loads(text) == result.figures


@pytest.mark.parametrize(
    "change",
    [
        lambda table, side: table[["age"]],
        lambda table, side: table[["arm"]],
        lambda table, side: table.assign(age=5, arm="a")[["age", "arm"]],
        lambda table, side: table.assign(marker=np.nan, stage=None) if side == 1 else table,
        lambda table, side: table.assign(marker=table["marker"].where(table.index < 2)),
        lambda table, side: table.assign(died=0) if side else table,
        lambda table, side: table.assign(died=0),
        lambda table, side: table.assign(days=-1) if side == 1 else table,
        lambda table, side: table.assign(days=0),
        lambda table, side: table.iloc[[0] * 60] if side == 1 else table,
        lambda table, side: table.assign(marker=1e30, age=-1e12) if side == 1 else table,
        lambda table, side: table[:10],
    ],
)
def test_a_degenerate_table_still_gets_its_report(change, tmp_path):
    tables = [change(simulated(60, side), side) for side in range(3)]
    outcome = {"time": "days", "event": "died", "target": "marker"} if "died" in tables[0] else {}
    result = audit(*tables, **outcome)
    result.save(tmp_path / "audit.html")
    assert not result.passed
    assert "nan" not in json.dumps(result.figures, allow_nan=False).lower().split()


def test_a_label_of_unseen_rows_that_the_synthetic_table_lacks_is_listed(tmp_path):
    real, made, unseen = (simulated(200, seed) for seed in range(3))
    unseen.loc[:7, "stage"], unseen.loc[8, "stage"] = "IV", "V"
    result = audit(real, made, unseen, time="days", event="died", target="stage")
    result.save(tmp_path / "audit.html")
    assert result.missing_labels == {"stage": ["IV", "V"]}
    assert "is missing &#x27;IV&#x27;; it is missing labels that are not named" in (tmp_path / "audit.html").read_text()


def test_repeated_identifiers_are_patients():
    def visits(seed):
        table = simulated(250, seed).rename_axis("patient_id").reset_index()
        return table.assign(patient_id=table["patient_id"] + 1000 * seed + 2).loc[table.index.repeat(4)]

    real, second, unseen = map(visits, range(3))
    result = audit(real, second, pd.concat([unseen, real[:8].assign(age=30)]), time="days", event="died")
    assert "fail" not in statuses(result)
    assert "The unseen rows of fewer than 5 patients are left out" in " ".join(result.figures["notes"])
    assert audit(real, pd.concat([second, real[:8]]), unseen).checks["exact_copies"].text.startswith("Fewer than 5")


def test_thousands_of_codes_and_an_identifier_are_handled():
    real, second, unseen = (
        table.assign(code=[f"C{n}" for n in np.random.default_rng(seed).zipf(1.3, len(table)) % 5000])
        for seed, table in enumerate(thirds("ebmt"))
    )
    result = audit(real, second, unseen)
    assert "fail" not in statuses(result)
    assert len(result.figures["fidelity"]["columns"]["code"]["bins"]) == 11
