import datetime
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy.stats import ks_2samp
from sklearn.base import clone

import cohorta as co
from tests.reference import clinical, peak_memory

pytestmark = pytest.mark.filterwarnings("ignore:In the synthetic table")

BUILDERS = {"default": co.VAEBGM, "thesis": lambda **given: co.VAEBGM.thesis(max_epochs=40, **given)}
both = pytest.mark.parametrize("name", BUILDERS)


@cache
def ward(rows=5000):
    rng = np.random.default_rng(0)
    admitted = pd.Series(pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, rows), unit="D"))
    city, age = rng.integers(0, 12, rows), rng.normal(60, 12, rows).round()

    def gaps(values, share):
        return pd.Series(values).mask(rng.random(rows) < share)

    table = {
        "patient_id": rng.permutation(rows) + 1,
        "name": [f"Secret{row} Person" for row in range(rows)],
        "notes": [f"confidential remark number {row} about a cough" for row in range(rows)],
        "blood": rng.choice(["O", "A", "AB"], rows, p=[0.94, 0.05, 0.01]),
        "diagnosis": ["Ultrarare"] * 2 + list(rng.choice(["flu", "gout"], rows - 2)),
        "age": age.astype(int),
        "weight": np.append(987654.0, (0.5 * age + rng.normal(45, 5, rows)).round(1)[1:]),
        "exact": rng.uniform(-1, 2, rows),
        "tenths": gaps(rng.integers(3, 100, rows) / 10, 0.3),
        "base_excess": gaps(rng.normal(0, 3, rows).round(1), 0.9),
        "dose": np.where(rng.random(rows) < 0.7, 0, rng.lognormal(3, 1, rows).round(2)).astype(np.float32),
        "five": 5,
        "admitted": admitted,
        "discharged": gaps(admitted + pd.to_timedelta(rng.poisson(4, rows), unit="D"), 0.25),
        "city": [f"city {code}" for code in city],
        "zip": city * 111,
    }
    return pd.DataFrame(table)


@cache
def fitted(name):
    return BUILDERS[name](rules=["admitted <= discharged", "city + zip"], random_state=0).fit(ward())


@cache
def sample(name):
    return fitted(name).sample(10_000, random_state=0)


@both
def test_columns_keep_their_types_ranges_and_precision(name):
    real, made = ward(), sample(name)
    assert (len(made), list(made.dtypes.items())) == (10_000, list(real.dtypes.items()))
    assert made["exact"].between(-1, 2).all()
    assert (made["exact"] != made["exact"].round(8)).mean() > 0.9
    tenths = made["tenths"].dropna()
    assert (tenths.between(0.3, 9.9) & (tenths == tenths.round(1))).all()
    assert (made["five"] == 5).all()
    assert (made["admitted"] == made["admitted"].dt.normalize()).all()
    assert made[["exact", "tenths", "base_excess"]].isna().mean().tolist() == pytest.approx([0, 0.3, 0.9], abs=0.02)
    assert not made["exact"].hasnans


def test_shares_spikes_and_relations_survive():
    made = sample("default")
    assert set(made["blood"]) == {"O", "A", "AB"}
    assert 0.005 < (made["blood"] == "AB").mean() < 0.02
    assert (made["dose"] == 0).mean() == pytest.approx(0.7, abs=0.025)
    assert made["age"].corr(made["weight"]) == pytest.approx(ward()["age"][1:].corr(ward()["weight"][1:]), abs=0.06)
    assert (made["discharged"] - made["admitted"]).mean() / pd.Timedelta(days=1) == pytest.approx(4, abs=0.2)


@both
def test_rules_hold_in_every_row(name):
    made = sample(name)
    assert not (made["admitted"] > made["discharged"]).any()
    assert 0.2 < made["discharged"].isna().mean() < 0.3
    assert (made["city"].str[5:].astype(int) * 111 == made["zip"]).all()


@both
def test_an_outlier_a_rare_label_and_names_are_in_no_sample_and_no_file(name, tmp_path):
    made, path = sample(name), tmp_path / "generator"
    assert made["weight"].max() < 120
    assert set(made["diagnosis"]) == {"flu", "gout"}
    assert made["notes"].isna().all()
    for column in ("patient_id", "name"):
        assert made[column].is_unique
        assert not made[column].isin(ward()[column]).any()
    fitted(name).save(path)
    for content in (path.read_bytes(), pickle.dumps(fitted(name))):
        assert not any(secret in content for secret in (b"Secret", b"Ultrarare", b"confidential", b"987654"))
    # Dates are about 18,000 days, so any trace of the outlier, even in a mean or a spread, would stand out.
    arrays = [array for array in safetensors.numpy.load_file(path).values() if array.dtype.kind == "f" and array.size]
    assert max(np.nanmax(array) for array in arrays) < 20_000
    pd.testing.assert_frame_equal(co.load(path).sample(50, random_state=1), fitted(name).sample(50, random_state=1))


def test_the_run_says_what_it_did_and_can_be_overruled():
    table, kinds = ward()[["name", "diagnosis", "zip", "age"]][:300], {"zip": "category", "AGE": "free-text"}
    with pytest.warns(co.CohortaWarning, match=r"'name' \(identifier\): replaced.*'diagnosis'.*1 label held by fewer"):
        model = co.VAEBGM(scarce=None, kinds=kinds, max_epochs=1, random_state=0).fit(table)
    assert model.columns_["kind"].tolist() == ["identifier", "category", "category", "free text"]


def test_conditions_give_exactly_the_rows_asked_for_from_the_conditional_distribution():
    model = fitted("default")
    made = model.sample(100, {"base_excess": -2.0, "Blood": "ab", "tenths": None})
    assert (len(made), set(made["base_excess"]), set(made["blood"]), made["tenths"].count()) == (100, {-2.0}, {"AB"}, 0)
    # Age is drawn before weight, so only reweighting can make it follow.
    assert model.sample(1000, {"weight": 85.0})["age"].mean() == pytest.approx(
        ward().query("83 < weight < 87")["age"].mean(), abs=2
    )
    assert set(model.sample(20, {"zip": 333})["city"]) == {"city 3"}
    made = model.sample(20, {"discharged": "2019-06-01"})
    assert (made["discharged"] - made["admitted"]).between(pd.Timedelta(0), pd.Timedelta(days=130)).all()


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"blood": "B"}, "blood = 'B'"),
        ({"diagnosis": "Ultrarare"}, "diagnosis = 'Ultrarare'"),
        ({"age": 300}, "age = 300"),
        ({"age": None}, "empty age"),
        ({"name": "x"}, "no column 'name'"),
        ({"city": "city 1", "zip": 333}, "city = 'city 1' and zip = 333"),
    ],
)
def test_an_impossible_condition_is_an_error_that_names_it(conditions, message):
    with pytest.raises(co.InputError, match=message):
        fitted("default").sample(100, conditions)


def test_a_stream_is_the_sample_in_parts():
    parts = list(fitted("default").stream(70_000, random_state=3))
    assert len(parts) > 1
    assert pd.concat(parts)["patient_id"].is_unique
    pd.testing.assert_index_equal(pd.concat(parts).index, pd.RangeIndex(70_000))


def test_a_seed_gives_one_result_and_each_call_gives_new_rows():
    table = co.datasets.gbsg2()
    first, other = (co.VAEBGM(random_state=seed).fit(table) for seed in (0, 1))
    np.random.random(3)
    made = first.sample(50)
    pd.testing.assert_frame_equal(clone(first).fit(table).sample(50), made)
    assert not made.equals(other.sample(50))
    assert not made.equals(first.sample(50))


@both
def test_every_type_comes_back(name, tmp_path):
    rng = np.random.default_rng(0)
    codes, days = rng.integers(0, 3, 200), pd.Series(pd.date_range("2020-01-01", periods=200))
    table = pd.DataFrame(
        {
            "flag": codes > 0,
            "maybe": pd.Series(codes > 1, dtype="boolean").mask(codes == 0),
            "count": pd.Series(rng.integers(0, 50, 200), dtype="Int16").mask(codes == 0),
            "small": codes.astype(np.uint8),
            "stage": pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True),
            "text": pd.Series(["a", "b", None], dtype="string")[codes].array,
            "objects": pd.Series([True, False, None], dtype=object)[codes].array,
            "zoned": (days + pd.Timedelta(hours=12)).dt.tz_localize("Europe/Madrid"),
            "days": days.dt.date,
            "spelled": days.dt.strftime("%d/%m/%Y"),
            "stay": pd.to_timedelta(codes * 36, unit="h"),
            "nothing": np.nan,
        }
    )
    BUILDERS[name](random_state=0).fit(table).save(tmp_path / "m")
    made = co.load(tmp_path / "m").sample(300)
    assert list(made.dtypes.items()) == list(table.dtypes.items())
    for column in ("flag", "maybe", "small", "stage", "text", "objects", "stay"):
        assert set(made[column].dropna()) == set(table[column].dropna())
    assert made["spelled"].isin(table["spelled"]).all()
    assert type(made["days"][0]) is datetime.date
    if name == "default":
        assert (made["maybe"].isna() == made["count"].isna()).mean() > 0.95


def test_distinctive_rows_are_not_copied_but_common_ones_still_occur(tmp_path):
    rng = np.random.default_rng(0)
    # Every value is common, but each row is one of a million combinations, and the network may learn them by heart.
    table = pd.DataFrame(rng.integers(0, 4, (40, 10))).astype(str).add_prefix("q")
    model = co.VAEBGM.thesis(max_epochs=1500, patience=1500, learning_rate=0.01, random_state=0).fit("v" + table)
    model.save(tmp_path / "m")
    fresh, loaded = (own.sample(200_000).merge("v" + table) for own in (model, co.load(tmp_path / "m")))
    assert len(fresh) == 0 < len(loaded)
    coarse = table.iloc[:, :3].astype(int)
    assert len(co.VAEBGM(random_state=0).fit(coarse).sample(1000).merge(coarse.drop_duplicates())) > 200


def test_curves_and_hazard_ratios_survive_with_competing_risks():
    truth = co.datasets.simulate(4000, causes=2, proportional=True, random_state=0)
    real = truth.X.assign(years=truth.y["time"], status=np.take(["alive", "relapse", "death"], truth.y["event"]))
    model = co.VAEBGM(random_state=0).fit(real, time="years", event="status")
    tables = real, model.sample(30_000)
    outcomes = [co.outcome(table, "years", "status", "alive") for table in tables]
    for cause in (1, 2):
        real_curve, made_curve = (co.aalen_johansen(y, cause=cause)["incidence"].asof([1.0, 3, 6]) for y in outcomes)
        np.testing.assert_allclose(made_curve, real_curve, atol=0.02)
    real_fit, made_fit = (
        co.CoxPH().fit(t[truth.X.columns], y).summary() for t, y in zip(tables, outcomes, strict=True)
    )
    assert ((made_fit["coef"] - real_fit["coef"]).abs() < 2 * real_fit["se"]).all()
    assert set(model.sample(30, {"status": "death"})["status"]) == {"death"}


def test_a_rule_on_the_time_does_not_thin_out_the_rows_that_it_binds():
    rng = np.random.default_rng(0)
    death, relapse = rng.exponential(1000, 3000).round(), rng.exponential(1000, 3000).round()
    real = pd.DataFrame({"relapse": np.minimum(relapse, death), "time": death, "event": 1})
    made = co.VAEBGM(time="time", event="event", rules=["relapse <= time"], random_state=0).fit(real).sample(20_000)
    assert (made["relapse"] <= made["time"]).all()
    for column in ("relapse", "time"):
        assert ks_2samp(real[column], made[column], method="asymp").statistic < 0.04


@pytest.mark.parametrize("method", ["pretrain", "average", "maml", "drs"])
def test_each_method_for_scarce_data_learns_a_relation_from_a_hundred_rows(method):
    table = ward()[["age", "weight"]][1:101]
    made = co.VAEBGM(scarce=method, seeds=2, random_state=0).fit(table).sample(2000)
    assert made["age"].corr(made["weight"]) > 0.5


def test_counts_are_per_patient_where_an_identifier_repeats():
    table = pd.DataFrame({"id": np.arange(200) // 10, "drug": ["rare"] * 20 + ["usual"] * 180, "x": np.arange(200) % 7})
    with pytest.warns(co.CohortaWarning, match="counts are of patients"):
        assert set(co.VAEBGM(random_state=0).fit(table).sample(500)["drug"]) == {"usual"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": ["age <= tsize"]}, "breaks the rule 'age <= tsize' in"),
        ({"rules": ["age < horTh"]}, "must compare"),
        ({"rules": ["age"]}, "neither an order"),
        ({"time": "age"}, "two different columns"),
        ({"time": "horTh", "event": "tgrade"}, "lengths of time"),
        ({"kinds": {"age": "colour"}}, "not 'colour'"),
        ({"public": {"age": (1, 99)}}, "only applies"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(co.InputError, match=message):
        co.VAEBGM(**settings).fit(clinical("gbsg2")[0])


def test_many_identifiers_and_codes_take_little_memory():
    script = (
        "import numpy as np, pandas as pd, cohorta as co\n"
        "codes = [f'K{code}' for code in np.random.default_rng(0).integers(0, 5000, 20_000)]\n"
        "table = pd.DataFrame({'patient_id': [f'P{row}' for row in range(20_000)], 'code': codes})\n"
        "made = co.VAEBGM(random_state=0).fit(table).sample(20_000)\n"
        "assert not made['patient_id'].isin(table['patient_id']).any() and made['code'].isin(codes).all()\n"
    )
    peak, notes = peak_memory(script)
    assert peak < 1_900_000
    assert "'patient_id' (identifier)" in notes
    assert "grouped" in notes


def test_an_excluded_identifier_still_tells_whose_rows_belong_together():
    table = pd.DataFrame({"patient_id": np.arange(240) // 6, "job": ["bishop"] * 6 + ["nurse", "clerk"] * 117, "x": 1})
    with pytest.warns(co.CohortaWarning):
        made = co.VAEBGM(exclude=["patient_id", "x"], scarce=None, random_state=0).fit(table).sample(500)
    assert (list(made), set(made["job"])) == (["job"], {"nurse", "clerk"})


def test_what_the_rule_of_five_takes_is_said():
    zips = [f"z{row}" if row < 30 else "z100" for row in range(100)]
    table = pd.DataFrame({"city": ["a", "b"] * 50, "zip": pd.Categorical(zips), "flag": [1] * 4 + [0] * 96})
    with pytest.warns(co.CohortaWarning, match=r"30% of rows with rare combinations of city \+ zip.*made constant"):
        model = co.VAEBGM(rules=["city + zip"], scarce=None, random_state=0).fit(table)
    assert not model.sample(200)["zip"].hasnans


def test_hazards_that_cross_are_kept():
    rng = np.random.default_rng(0)
    treated = rng.random(1500) < 0.5
    table = pd.DataFrame({"treated": treated, "time": rng.weibull(np.where(treated, 0.7, 1.8)).round(3), "event": 1})
    table[["a", "b", "c"]] = rng.normal(size=(1500, 3)).round(1)
    made = co.VAEBGM(time="time", event="event", random_state=0).fit(table).sample(20_000)
    for time in (0.3, 2):
        real, found = ((own["time"] > time).groupby(own["treated"]).mean() for own in (table, made))
        np.testing.assert_allclose(found, real, atol=0.035)


def test_one_relation_among_many_columns_is_kept_and_few_are_invented():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 12))).add_prefix("x")
    table["x11"] = table["x11"] + 2 * table["x0"]
    real, made = (
        own.corr().to_numpy() for own in (table, co.VAEBGM(scarce=None, random_state=0).fit(table).sample(20_000))
    )
    assert made[0, 11] == pytest.approx(2 / 5**0.5, abs=0.08)
    unrelated = np.triu_indices(11, 1)
    assert made[unrelated].std() < 0.75 * real[unrelated].std()
