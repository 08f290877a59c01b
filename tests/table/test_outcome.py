import numpy as np
import pandas as pd
import pytest

import cohorta as co
from cohorta.table.outcome import as_outcome
from tests.reference import clinical, frame


def read(events, name="status", **options):
    return co.outcome(pd.DataFrame({"days": range(1, len(events) + 1), name: events}), "days", name, **options)


def test_one_and_two_is_an_error_with_both_readings():
    for attempt in (lambda: read([1, 2, 2]), lambda: as_outcome(frame([1, 2, 3], [1, 2, 2]))):
        with pytest.raises(co.InputError, match=r"censored=1.*2 causes and nobody is censored.*censored='none'"):
            attempt()
    assert read([1, 2, 2], censored=1)["event"].tolist() == [0, 1, 1]
    assert as_outcome(read([1, 2, 2], censored="none")).event.tolist() == [1, 2, 2]


def test_text_events_need_to_be_told_which_is_censored():
    events = ["alive", "relapse", "Death ", "ALIVE", "death"]
    with pytest.raises(co.InputError, match=r"'status' holds 'alive', 'Death', 'relapse'.*censored="):
        read(events)
    assert read(events, censored="Alive")["event"].tolist() == [0, 2, 1, 0, 1]
    y = read(events, censored="alive", causes=["relapse", "death"])
    assert y["event"].tolist() == [0, 1, 2, 0, 2]
    assert y.attrs["causes"] == ["relapse", "Death"]
    assert read(events, censored=["alive", "relapse"])["event"].tolist() == [0, 0, 1, 0, 1]


@pytest.mark.parametrize("name", ["censored", "cens", "alive", "is_alive", "CNSR", "EventFree", "censoring_status"])
@pytest.mark.parametrize("events", [[0, 1, 1], [False, True, True], ["no", "yes", "yes"]])
def test_a_name_that_suggests_censoring_is_an_error_until_settled(name, events):
    with pytest.raises(co.InputError, match=rf"'{name}'.*censored={events[0]}.*censored={events[1]}"):
        read(events, name)
    assert read(events, name, censored=events[0])["event"].tolist() == [0, 1, 1]
    assert read(events, name, censored=events[1])["event"].tolist() == [1, 0, 0]


@pytest.mark.parametrize("events", [[0, 1], [0.0, 1.0], ["0", "1"], ["No", "YES"], ["n", "y"], pd.array([False, True])])
def test_plain_indicators_need_no_option(events):
    assert read(events)["event"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([0, 1, None], {}, "empty in 1 row"),
        (["no", "yes", "n/a"], {}, "empty in 1 row"),
        ([0, 1, 9], {}, "do not count up"),
        ([0, 1, 99], {"censored": 0}, "do not count up"),
        ([-1, 1, 1], {}, "Which of them"),
        (["a", "b"], {"censored": "c"}, "names 'c'"),
        ([0, 1, 2], {"causes": [1]}, "also holds '2'"),
        (list(range(40)), {}, "right column"),
    ],
)
def test_doubtful_events_are_refused(events, options, message):
    with pytest.raises(co.InputError, match=message):
        read(events, **options)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": [1, -1, -2]}, "'time' has a negative time in 2 rows"),
        ({"time": [1, None, 2]}, "'time' is empty in 1 row"),
        ({"time": [1, np.inf, 2]}, "infinite"),
        ({"time": ["1", "soon", "2"]}, "'time' should hold numbers.*'soon'"),
        ({"time": pd.to_datetime(["2020-01-01"] * 3)}, "holds dates"),
        ({"event": [1, 0.5, 0]}, "'event' must hold"),
        ({"entry": [0, 5, 0]}, "'entry' is later"),
        ({"entry": [0, 2, 0]}, "equals the time of the event"),
        ({"upper": [0.5, 2, None]}, "'upper' is earlier"),
        ({"upper": [1, 2, 4]}, "censored patient"),
    ],
)
def test_impossible_outcomes_are_refused(columns, message):
    with pytest.raises(co.InputError, match=message):
        as_outcome(frame([1, 2, 3], [1, 1, 0]).assign(**columns))


def test_intervals_are_read_from_two_columns():
    y = as_outcome(clinical("bcdeter")[1])
    assert (y.event.sum(), (y.upper > y.time).sum(), (y.time == 0).sum()) == (58, 56, 5)


def test_scikit_survival_arrays_and_durations_are_outcomes():
    array = np.array([(True, 5.0), (False, 7.0)], dtype=[("cens", "?"), ("days", "f8")])
    for y in (array, frame(pd.to_timedelta([5, 7], unit="D"), [True, False])):
        assert (as_outcome(y).time.tolist(), as_outcome(y).event.tolist()) == ([5, 7], [1, 0])


def test_a_part_of_an_outcome_keeps_every_cause():
    assert as_outcome(read([0, 1, 2]).iloc[:2]).causes == ("1", "2")


def dated(start, start_zone, end, end_zone):
    dates = {"a": pd.Timestamp(start, tz=start_zone), "b": pd.Timestamp(end, tz=end_zone)}
    return pd.DataFrame(dates | {"died": ["yes", "no"]})


def days(table):
    return co.outcome(table, start="a", end="b", event="died")["time"][0]


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (("2020-01-01", "Europe/Madrid", "2020-03-31", "Europe/Madrid"), 90),  # Summer time takes an hour from these.
        (("2020-01-01", "Australia/Sydney", "2020-01-11", None), 10),
        (("2020-01-01 14:00", "Europe/Madrid", "2020-01-01", "Europe/Madrid"), 0),
        (("2020-01-01 12:00", "Europe/Madrid", "2020-01-01 17:00", "UTC"), 0.25),
        (("2020-03-28 23:00", "Europe/Madrid", "2020-03-29 06:00", "Europe/Madrid"), 0.25),
        (("2020-01-01 22:00", "America/New_York", "2020-01-01", None), 0),  # A moment meets a date on its own clock.
        (("2020-01-01 18:00", "America/New_York", "2020-01-03", None), 1.25),
        (("2020-01-01", "Asia/Tokyo", "2019-12-31 21:00", "UTC"), 0.25),
        (("2019-12-31 21:00", "UTC", "2020-01-02", "Asia/Tokyo"), 0.75),
        (("2020-01-01 22:00", "America/New_York", "2020-01-01", "UTC"), 0),
    ],
)
def test_zoned_dates_are_whole_days_apart_and_moments_as_far_as_they_truly_are(dates, expected, tmp_path):
    table = dated(*dates)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    tables = table, table.convert_dtypes(dtype_backend="pyarrow"), co.read_table(path), pd.read_csv(path)
    assert list(map(days, tables)) == [expected] * 4


def test_a_column_whose_offset_changes_keeps_its_moments():
    starts = ["2020-03-28T23:00+01:00", "2020-03-29 04:00:00 +0200", "2020-03-28T11:00+01:00", "2020-03-29 00:00"]
    table = pd.DataFrame({"a": starts, "b": "2020-03-29T10:00Z", "died": [1, 0, 1, 0]})
    assert list(24 * co.outcome(table, start="a", end="b", event="died")["time"]) == pytest.approx([12, 8, 24, 12])


def test_summer_time_moves_no_midnight_to_the_day_before():
    ends = ["2020-02-01 10:00-05:00", "2020-02-05 00:00-05:00", "2020-07-01 00:00-04:00"]
    table = pd.DataFrame({"a": ["2020-01-01", "2020-02-05", "2020-07-01"], "b": ends, "died": [0, 1, 1]})
    assert list(co.outcome(table, start="a", end="b", event="died")["time"] // 1) == [31, 0, 0]


def test_a_zoned_moment_on_the_next_day_by_its_own_clock_is_after_a_plain_date():
    with pytest.raises(co.InputError, match="'b' is before 'a'"):
        days(dated("2020-01-02 08:00", "Australia/Sydney", "2020-01-01", None))
