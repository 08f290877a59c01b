import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohorta as co
from cohorta.table.write import write_table

CLEAN = "id,dose,arm,seen,ok\n007,1.5,a,2020-01-13,true\n008,1234.25,b,2020-02-03,false\n009,,a,2021-03-04,true\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return co.read_table(path, **options)

    return read


def test_columns_get_their_types_and_codes_stay_as_written(read):
    table = read(CLEAN)
    assert table["id"].tolist() == ["007", "008", "009"]
    np.testing.assert_array_equal(table["dose"], [1.5, 1234.25, np.nan])
    assert table["seen"].tolist() == list(pd.to_datetime(["2020-01-13", "2020-02-03", "2021-03-04"]))
    assert table["ok"].tolist() == [True, False, True]


def dates(*spellings):
    return (
        CLEAN.replace("2020-01-13", spellings[0])
        .replace("2020-02-03", spellings[1])
        .replace("2021-03-04", spellings[2])
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("1234.25", "1 234.25"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.rstrip(),
        CLEAN.replace("e\n", "e,\n"),
        "Study,ABC,site,2020,\n" + CLEAN,
        "Trial export\n\n" + CLEAN,
        "Patient,Treatment,,Visit,Result\n" + CLEAN,
        "Trial export,,,,\nMade on,Monday,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("009,,", "009,N/A,"),
        CLEAN.replace("009,,", "009,.,"),
        CLEAN.replace("true", "TRUE"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        dates("13/01/2020", "03/02/2020", "04/03/2021"),
        dates("1/13/20", "2/3/20", "3/4/21"),
        dates("13.01.2020", "03.02.2020", "04.03.2021"),
        dates("13-Jan-20", "3 February 2020", '"Mar 4, 2021"'),
        dates("13JAN2020", "2020/02/03", "2021-03-04T00:00:00"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content):
    pd.testing.assert_frame_equal(read(content), read(CLEAN))


def test_windows_text_is_read_and_the_guess_is_reported(read):
    with pytest.warns(co.CohortaWarning, match="Windows-1252"):
        table = read("city,age\nMálaga,61\nLeón,70\nMadrid,55\n".encode("cp1252"))
    assert table["city"].tolist() == ["Málaga", "León", "Madrid"]


def test_ambiguous_values_name_the_option_that_settles_them(read):
    days, doses = "a,seen\n1,03/04/2020\n2,05/06/2020\n", 'a,dose\n1,"1,234"\n2,17\n'
    with pytest.raises(co.InputError, match=r"'seen'.*03/04/2020.*dayfirst"):
        read(days)
    assert read(days, dayfirst=True)["seen"][0] == pd.Timestamp("2020-04-03")
    assert read(days, dayfirst=False)["seen"][0] == pd.Timestamp("2020-03-04")
    with pytest.raises(co.InputError, match=r"'dose'.*1,234.*decimal"):
        read(doses)
    assert read(doses, decimal=",")["dose"].tolist() == [1.234, 17]
    assert read(doses, decimal=".")["dose"].tolist() == [1234, 17]


def test_other_columns_settle_an_ambiguous_one(read):
    assert read("a;b\n1,5;1.234\n2,25;17\n")["b"].tolist() == [1234, 17]
    assert read("a;b\n1.5;1.234\n2.25;17\n")["b"].tolist() == [1.234, 17]
    assert read("a\tb\n1,5\t1.234\n2,25\t17\n")["b"].tolist() == [1234, 17]
    assert read("a,b\n1,1.234\n2,17\n")["b"].tolist() == [1.234, 17]
    assert read("a,b\n25/12/2020,03/04/2020\n")["b"][0] == pd.Timestamp("2020-04-03")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b,a\n1,2,3\n", "repeats 'a'"),
        ("a,b,c\n1,2,3\n4,5,6\n\n7,8\n1,2,3\n", "Line 5 .* 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n1,2,3\n", "Line 3 .* 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "quotation mark"),
        (bytes(range(256)) * 4, "encoding"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(co.InputError, match=message):
        read(content)


def test_headers_with_blank_names_keep_every_row(read):
    for header in (",,age,nodes,size", "sex,age,nodes,size"):
        table = read(header + "\nno,Post,05,3,21\nyes,Pre,56,7,12\n")
        assert table["age"].tolist() == [5, 56]


def test_a_missing_file_is_our_error(tmp_path):
    with pytest.raises(co.InputError, match="No such file"):
        co.read_table(tmp_path / "absent.csv")


def test_formulas_are_written_as_text(tmp_path):
    write_table(pd.DataFrame({"=name": ["=1+1", "@x", "-5", "plain"], "n": [-1, 2, 3, 4]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=name,n\n'=1+1,-1\n'@x,2\n-5,3\nplain,4\n"


@given(st.lists(st.tuples(st.floats(-1e12, 1e12), st.integers(-(10**12), 10**12)), min_size=1, max_size=30))
def test_numbers_survive_a_file_exactly(tmp_path_factory, rows):
    table, path = pd.DataFrame(rows, columns=["real", "whole"]), tmp_path_factory.mktemp("t") / "t.csv"
    table.to_csv(path, index=False)
    pd.testing.assert_frame_equal(co.read_table(path), table, check_exact=True)


@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_numbers_are_written_plainly(tmp_path, dtype):
    table = pd.DataFrame({"a": [-0.0, 0.0, 1 / 3, None], "b": [123456789012.0, None, 2, 2]}, dtype=dtype)
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a,b\n0,123456789012\n0,\n0.3333333333,2\n,2\n"
