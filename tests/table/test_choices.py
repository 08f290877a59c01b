"""What is ambiguous gets a message, and the option that the message names settles it."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohorta as co
from cohorta.table import spelling, values
from cohorta.table.plain import plain_readings
from cohorta.table.schema import Schema
from tests.reference import OUTCOMES, path_of

AGES = list(range(40, 80, 2))


def read(text, **options):
    return co.read_table(io.StringIO(text), **options)


def column(cells, name="x", **options):
    return read(f"n\t{name}\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(cells)), **options)[name]


@pytest.mark.parametrize(
    ("others", "code"),
    [
        (AGES, 999),
        (AGES, -9),
        (AGES, -1),
        (range(150, 400, 10), 999),
        ([0, 1] * 10, 9),
        ([1, 2, 3, 4] * 5, 99),
        (range(-20, 20), -999),
        ([f"{age / 10}".replace(".", ",") for age in AGES], "99,9"),
        ([f"{day}/01/2020" for day in range(1, 30)], "31/12/9999"),
        ([f"2020-01-{day}" for day in range(10, 30)], "1900-01-01"),
    ],
)
def test_a_likely_missing_code_is_an_error_until_it_is_settled(others, code):
    cells, shown = [code, *others, code], {"99,9": "99.9", "31/12/9999": "9999-12-31"}.get(code, str(code))
    with pytest.raises(co.InputError, match=rf"'x' has {shown} in 2 rows.*na={{'x': \['{shown}'\]}}.*not_na=\['x'\]"):
        column(cells)
    for na in ({"X": shown}, [shown]):
        assert np.flatnonzero(column(cells, na=na).isna()).tolist() == [0, len(cells) - 1]
    assert column(cells, not_na=["x"]).notna().all()


@pytest.mark.parametrize(
    "cells",
    [
        [*AGES, 99],
        [*range(5, 1000, 50), 999],
        [0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4, 9],
        [-1, 0, 1] * 9,
        [-1, 1] * 9,
        [*range(-8, 30), -9],
        [1, 2, 999],
    ],
)
def test_ordinary_values_are_no_codes(cells):
    assert column(cells).tolist() == cells


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_clinical_tables_read_as_pandas_reads_them(name):
    pd.testing.assert_frame_equal(co.read_table(path_of(name)), pd.read_csv(path_of(name)))


def test_a_model_remembers_the_missing_codes_of_its_training_file():
    table = co.read_table(co.datasets.gbsg2().replace({"age": {50: 999}}), na={"age": 999})
    model = co.CoxPH(imputations=2).fit(table[["age", "tsize"]], co.outcome(table, "time", "cens", 0))
    risks = model.predict(pd.DataFrame({"age": [999, np.nan, 998], "tsize": 20}))
    assert risks[0] == risks[1] != risks[2]


@pytest.mark.parametrize("mark", ".,")
def test_a_limit_among_measurements(mark):
    cells = [cell.replace(".", mark) for cell in ["<0.5", "1.25", "3.5", "> 100", "≤1", "<2.25"]]
    with pytest.warns(co.CohortaWarning, match=r"'x'.*'<0.5'.*detection_limits={'x': 'half'}"):
        unsettled = column(cells)
    with pytest.raises(co.InputError, match="detection_limits"):
        Schema.infer(unsettled.to_frame())
    assert column(cells, detection_limits={"x": "limit"}).tolist() == [0.5, 1.25, 3.5, 100, 1, 2.25]
    assert column(cells, detection_limits={"x": "half"}).tolist() == [0.25, 1.25, 3.5, 100, 0.5, 1.125]


@pytest.mark.parametrize("count", [20, 700])
def test_slips_of_the_keyboard_make_no_new_category(count):
    assert column(["\uff17\uff10", *range(count)])[0] == 70
    with pytest.warns(co.CohortaWarning, match="holds numbers, but also"):
        column(["\u0667\u0660", *range(count)])
    assert Schema.infer(column(["II", "II.", "\uff29\uff29", "II", "I"] * 9).to_frame()).columns[0].levels == (
        "I",
        "II",
    )


def test_bands_are_labels():
    assert Schema.infer(column(["<1", "1", "2", ">2"] * 5).to_frame()).columns[0].kind == "category"


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["007", "12"], "number", [7, 12]),
        (["72 kg", "80,5kg", "66"], "number", [72, 80.5, 66]),
        (["43861", "20200201", "2020-02-02"], "date", list(pd.date_range("2020-01-31", periods=3))),
        (["1.10", "1.1"], "category", ["1.10", "1.1"]),
        (["1,234", "2,5"], "identifier", ["1,234", "2,5"]),
    ],
)
def test_a_stated_type_decides(cells, kind, expected):
    assert column(cells, types={"x": kind}).tolist() == expected


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["72 kg", "160 lb"], "number", "'72 kg', '160 lb'.*convert"),
        (["72", "heavy"], "number", "'heavy'.*na="),
        (["2020-01-31", "soon"], "date", "should hold dates, but it has 'soon'"),
        (["1"], "colour", "must be 'number' or"),
    ],
)
def test_cells_that_do_not_fit_the_stated_type_are_named(cells, kind, message):
    with pytest.raises(co.InputError, match=message):
        column(cells, types={"x": kind})


def test_a_stated_type_reaches_the_models():
    text = "case_no,ward,ref\n" + "".join(f"{n % 7},{n % 3},{n % 11}\n" for n in range(40))
    table = read(text, types={"case no": "number", "ward": "category", "ref": "identifier"})
    kinds = [column.kind for column in Schema.infer(values.interpret(table.iloc[5:])).columns]
    assert kinds == ["number", "category", "identifier"]
    assert list(read(text, types={"ward": "skip"})) == ["case_no", "ref"]
    with pytest.warns(co.CohortaWarning, match="names 'wart'"):
        read(text, types={"wart": "skip"})


def test_codes_and_dates_are_known_by_their_names():
    assert column(["250.10", "250.1", "401"], "icd9").tolist() == ["250.10", "250.1", "401"]
    assert column(["12E3", "12000"], "patient_id").tolist() == ["12E3", "12000"]
    assert Schema.infer(column([28001, 41001] * 9, "zip").to_frame()).columns[0].levels == ("28001", "41001")
    assert column([20200131, ""], "birth_date")[0] == pd.Timestamp("2020-01-31")
    assert column([20200131], "cost")[0] == 20200131


def test_repeated_headers_and_the_header_row():
    with pytest.raises(co.InputError, match=r"repeats 'a'.*number_repeats"):
        read("a,b,a\n1,2,3\n")
    assert list(read("a,b,a\n1,2,3\n", number_repeats=True)) == ["a", "b", "a (2)"]
    with pytest.raises(co.InputError, match=r"no header.*header_row"):
        read("61,f,1.5\n70,m,2.5\n")
    assert list(read("arm,2019,2020\na,1,2\n")) == ["arm", "2019", "2020"]
    assert read("x,y\na,b\nc,d\n", header_row=2).to_dict("list") == {"a": ["c"], "b": ["d"]}


ROWS = "id,kg,cm\n1,70,170\n2,80,181\n3,66,158\n4,91,177\n"


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (ROWS + "Total,307,686\nMean:,76.75,171.5\n", "2 rows of totals"),
        (ROWS + "Source: the registry,,\n", "'Source: the registry'"),
        (ROWS + "\nExported on 3 May\n", "'Exported on 3 May'"),
        (ROWS.replace("cm\n", "cm\n,-,-\n"), "units"),
        (ROWS.replace("cm\n", "cm\n,(kg),(cm)\n"), "units"),
    ],
)
def test_rows_that_are_no_patients_are_skipped_with_a_warning(text, note):
    with pytest.warns(co.CohortaWarning, match=note):
        pd.testing.assert_frame_equal(read(text), read(ROWS))


def test_rows_that_are_patients_stay():
    assert read(ROWS + ROWS)["id"].tolist() == [1, 2, 3, 4] * 2
    assert len(read(ROWS + "5,,\n")) == 5
    assert len(read("operation,kg\npartial,70\npartial,80\nnone,66\nTotal,91\n")) == 4
    assert len(read(ROWS.replace("cm\n", "cm\nP0,unknown,unknown\n").replace("\n1", "\nP1"), na=["unknown"])) == 5


def test_a_file_of_choices(tmp_path):
    (path := tmp_path / "choices.toml").write_text(
        'decimal = ","\n[files."*.txt"]\nheader_row = 2\n[columns.Sex]\nreplace = { m = "male" }\n'
        '[columns.dose]\nna = [17]\n[columns.absent]\ntype = "date"\n',
        "utf-8-sig",
    )
    (tmp_path / "export.txt").write_text("a;b\nsex;dose\nM;1,234\nmale;17\n")
    table = co.read_table(tmp_path / "export.txt", choices=path)
    assert table.fillna(-1).to_dict("list") == {"sex": ["male", "male"], "dose": [1.234, -1]}
    assert co.read_table(tmp_path / "export.txt", choices=path, decimal=".")["dose"][0] == 1234
    assert read("dose,age\n1.234,61.5\n", choices=path)["dose"][0] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decimal = ,", "line 1"),
        ("colour = 1", "no choice 'colour'"),
        ('dayfirst = "yes"', "dayfirst must be"),
        ("columns = 3", "columns must be"),
        ("[columns]\nage = 3", "section"),
        ('[columns.age]\ntype = "integer"', "type must be"),
    ],
)
def test_a_mistake_in_a_file_of_choices_is_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(co.InputError, match=f"c.toml.*{message}"):
        read(ROWS, choices=tmp_path / "c.toml")


def test_follow_up_as_two_dates():
    table = pd.DataFrame(
        {
            "diagnosed": ["25/12/2019", "01/02/2020", "03/04/2020 10:30"],
            "last seen": ["04/01/2020", "01/03/2020", "03/04/2020"],
            "enrolled": ["27/12/2019", "01/02/2020", "03/04/2020 10:30"],
            "died": ["Yes", "no", "no"],
        }
    )
    y = co.outcome(table, start="diagnosed", end="last_seen", event="died", entry="enrolled")
    assert y.to_dict("list") == {"time": [10, 29, 0], "event": [1, 0, 0], "entry": [2, 0, 0]}
    assert set(y.attrs["columns"].values()) == set(table)
    for wrong, roles, message in [
        (table, {"time": "last seen"}, "holds dates.*start="),
        (table, {"start": "last seen", "end": "diagnosed"}, "'diagnosed' is before 'last seen' in 2 rows"),
        (table.replace("01/02/2020", ""), {"start": "diagnosed", "end": "last seen"}, "'diagnosed' is empty"),
        (table.replace("01/03/2020", ""), {"start": "diagnosed", "end": "last seen"}, "'last seen' is empty"),
        (table.assign(diagnosed=43000), {"start": "diagnosed", "end": "last seen"}, "must hold dates.*types="),
        (table, {"start": "diagnosed"}, "end="),
    ]:
        with pytest.raises(co.InputError, match=message):
            co.outcome(wrong, event="died", **roles)


ODD_CELLS = ["", "NA", "n/a", "nan", "inf", "007", "0x1F", "--5", "+5", " 5", "1.234", "1,5", "1e3", "1" * 17, "-"]
DAYS = st.dates(pd.Timestamp("1700").date(), pd.Timestamp("2200").date()).map(str)


@given(st.data(), st.sampled_from([st.integers(-(10**6), 10**6).map(str), st.floats(-1e9, 1e9).map(repr), DAYS]))
def test_the_quick_reading_of_plain_columns_equals_the_general_one(data, plain):
    cells = data.draw(st.lists(plain, min_size=1, max_size=4)) * 200
    text = pd.Series(cells + data.draw(st.lists(st.sampled_from(ODD_CELLS), max_size=2)), dtype=values.TEXT)
    positions, distinct = values.distinct_cells(text)
    general = {way: values.spread(own, positions, text) for way, own in spelling.readings(distinct).items()}
    for way, quick in plain_readings(text).items():
        assert list(general) == [way]
        pd.testing.assert_series_equal(quick, general[way], check_exact=True)
