"""SAVAE and VAE-BGM under each strategy."""

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from cohorta.errors import quiet
from cohorta.federated.in_process import open_sites
from cohorta.federated.incoming import incoming
from cohorta.federated.messages import Answer, Weights
from cohorta.federated.own_terms import own_labels
from cohorta.federated.protocol import Coordinator, Participant
from cohorta.federated.scenarios import split_as
from cohorta.federated.selection import like_own
from cohorta.federated.shared_rows import unpack
from cohorta.federated.study import make_study
from tests.federated.sites import OUTCOME, QUICK, dealt, shuffled

STRATEGIES = ["fedsds", "fedsds-biased", "fedavg", "fedprox"]


def simulated(rows, seed):
    """Two causes. Stage III doubles the first, and stage II does nothing."""
    rng = np.random.default_rng(seed)
    x, stage = rng.normal(size=(rows, 6)), rng.choice(["I", "II", "III"], rows)
    rates = np.exp([x[:, :3].sum(axis=1) / 2 + 1.0 * (stage == "III"), x[:, 3] - 0.5, np.full(rows, -1)])
    times = rng.exponential(1 / rates)
    table = pd.DataFrame(50 + 10 * x).add_prefix("x").assign(stage=stage)
    return table.assign(time=times.min(axis=0), event=(times.argmin(axis=0) + 1) % 3), np.log(rates[:2])


@pytest.fixture(scope="module")
def sites():
    sites = dealt(simulated(1350, 0)[0], 1000, 300, 50)
    sites["south"] = sites["south"].query("stage != 'II'").drop(columns="x5")
    return sites


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_small_site_that_lacks_a_stage_and_a_column_nears_the_truth(sites, strategy, tmp_path):
    with pytest.warns(co.CohortaWarning, match="'x5' is absent at 'south'"):
        run = co.federate(sites, co.SAVAE(**QUICK, random_state=0), strategy, **OUTCOME)
    run.models["south"].save(tmp_path / "model.cohorta")
    model, (test, truth) = co.load(tmp_path / "model.cohorta"), simulated(2000, 1)
    test, y = test.drop(columns="x5"), test[["time", "event"]]
    best = co.metrics.concordance(y, truth[0])
    assert co.metrics.concordance(y, model.predict(test)) > best - 0.025
    by_stage = [model.predict_incidence(test.assign(stage=stage), [0.3])[:, 0].mean() for stage in ("I", "II", "III")]
    assert by_stage[2] - max(by_stage[:2]) > 0.1 > abs(by_stage[1] - by_stage[0])
    lower, upper = model.predict_interval(test[:200], [0.3])
    survival = model.predict_survival(test[:200], [0.3])
    assert ((lower < survival) & (survival < upper)).all()
    assert (model.band_variance_factor_ > 4) == strategy.startswith("fedsds")
    assert model.get_params() == co.SAVAE(**QUICK, random_state=0, verbose=False).get_params()


def test_isolated_sites_send_nothing_and_get_the_ordinary_fit(sites):
    run = co.federate(sites, co.SAVAE(**QUICK, random_state=0), "isolated", allow=[], **OUTCOME)
    X, y = sites["east"].drop(columns=["time", "event"]), sites["east"][["time", "event"]]
    np.testing.assert_array_equal(run.models["east"].predict(X), co.SAVAE(**QUICK, random_state=0).fit(X, y).predict(X))


def test_a_cohort_under_twenty_sends_nothing_and_still_receives(sites):
    tiny = {"north": sites["north"], "tiny": sites["east"][:15]}
    with pytest.warns(co.CohortaWarning, match="'tiny' (sends nothing: it has fewer than 20|sent nothing)"):
        run = co.federate(tiny, co.SAVAE(**QUICK, random_state=0), **OUTCOME)
    test, truth = simulated(2000, 1)
    y = test[["time", "event"]]
    assert co.metrics.concordance(y, run.models["tiny"].predict(test)) > co.metrics.concordance(y, truth[0]) - 0.025
    with quiet(), pytest.raises(co.FitError, match="needs 2 of its sites, and 1 answered"):
        co.federate(tiny, co.SAVAE(**QUICK), min_sites=2, random_state=0, **OUTCOME)


def _at_round_two(sites, strategy, **options):
    study = make_study(list(sites), co.SAVAE(**QUICK), strategy, 0, **OUTCOME | options)
    parts, coordinator = {site.name: Participant(site) for site in open_sites(sites, study, {}, {})}, Coordinator(study)
    coordinator.advance({n: coordinator.read(n, own.answer(coordinator.request(n)), n) for n, own in parts.items()})
    return coordinator, parts


def test_weights_are_averaged_by_rows(sites):
    coordinator, _ = _at_round_two(sites, "fedavg", check=False)
    size = len(coordinator.state.averages.current[0]) // 4
    sent = {"north": 1.0, "east": 14.0}
    weights = {n: Weights(networks=[np.full(size, w, "<f4").tobytes()] * 2, losses=[1, 1]) for n, w in sent.items()}
    coordinator.advance({name: Answer(weights=own) for name, own in weights.items()})
    assert set(np.frombuffer(coordinator.state.averages.current[1], "<f4")) == {(1000 + 300 * 14) / 1300}


def test_fedprox_keeps_a_site_nearer_to_the_common_weights(sites):
    def moved(strategy):
        coordinator, parts = _at_round_two(sites, strategy, proximal=10.0)
        sent = coordinator.read("north", parts["north"].answer(coordinator.request("north")), "").weights.networks[0]
        return np.linalg.norm(np.frombuffer(sent, "<f4") - np.frombuffer(coordinator.state.averages.current[0], "<f4"))

    assert moved("fedprox") < moved("fedavg") / 3


def test_nothing_sent_depends_on_the_rows_that_judge_the_result(sites):
    coordinator, parts = _at_round_two(sites, "fedavg")
    held = parts["east"].strategy.kept_back(parts["east"].site)
    changed = sites["east"].copy()
    changed.loc[held, ["x0", "time"]] *= 3
    again, others = _at_round_two(sites | {"east": changed}, "fedavg")
    assert held.sum() == 60
    assert others["east"].answer(again.request("east")) == parts["east"].answer(coordinator.request("east"))


@pytest.mark.parametrize("strategy", ["fedsds", "fedsds-biased", "fedavg"])
def test_a_small_site_generates_its_own_table_with_the_others_relations(strategy, tmp_path):
    rng = np.random.default_rng(0)
    age = rng.normal(60, 10, 1240).round()
    table = pd.DataFrame(
        {
            "patient_id": np.arange(1240),
            "age": age.astype(int),
            "pressure": (2 * age + rng.normal(0, 8, 1240)).round(1),
            "smoker": rng.random(1240) < 0.3,
            "stage": pd.Categorical(rng.choice(["I", "II", "III"], 1240), ordered=True),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 1240), "D"),
            "time": rng.exponential(300, 1240).round(),
            "event": 1 * (rng.random(1240) < 0.6),
        }
    )
    north = (
        table[:1200]
        .astype({"smoker": int, "stage": str})
        .assign(treated=lambda own: own["age"] > 60)
        .assign(extra=1.5)
        .rename(columns=str.title)
    )
    south = table[1200:].assign(treated=lambda own: 1 * (own["age"] > 60), local=rng.normal(size=40).round(1))
    with pytest.warns(co.CohortaWarning, match="is absent at|Never learned|Nothing is shared"):
        run = co.federate({"north": north, "south": south}, co.VAEBGM(scarce=None, random_state=0), strategy, **OUTCOME)
    run.models["south"].save(tmp_path / "model.cohorta")
    made = co.load(tmp_path / "model.cohorta").sample(2000)
    assert made.dtypes.astype(str).to_dict() == south.dtypes.astype(str).to_dict()
    assert list(made) == list(south)
    assert not made.isna().any().any()
    assert not made["patient_id"].isin(table["patient_id"]).any()
    assert made["age"].corr(made["pressure"]) > 0.8
    # The nearest half favours the commoner label, since the site has more rows to be near.
    assert made["smoker"].mean() == pytest.approx(0.25 if strategy == "fedsds-biased" else 0.3, abs=0.1)


def test_under_epsilon_a_site_sends_only_what_its_private_rows_give():
    table = simulated(6000, 0)[0][["x0", "time", "event"]].round(2)
    sites = {"north": table[:3000], "south": table[3000:]}
    with pytest.warns(co.CohortaWarning, match="figures of 'south' are of private synthetic rows"):
        run = co.federate(
            sites, "curves", times=[0.2, 0.5], site_settings={"south": {"epsilon": 5}}, random_state=0, **OUTCOME
        )
    exact = co.life_table(table[["time", "event"]], run.table["end"])
    np.testing.assert_allclose(run.table["survival"], exact["survival"], atol=0.05)
    assert not np.allclose(run.table["events"], exact["events"])


def test_under_epsilon_a_generators_rows_keep_the_studys_rules():
    first, gap = np.random.default_rng(0).integers(0, [60, 4], (2000, 2)).T
    table = pd.DataFrame({"first": first, "last": first + gap})
    model, public = co.VAEBGM(rules=["first <= last"], scarce=None, max_epochs=2), {"first": [0, 60], "last": [0, 64]}
    study = make_study(["north", "south"], model, None, 0)
    part = Participant(open_sites({"north": table}, study, {"epsilon": 5, "public": public}, {})[0])
    coordinator = Coordinator(study)
    answer = coordinator.read("north", part.answer(coordinator.request("north")), "")
    sent = unpack(answer.synthetic)
    assert (answer.epsilon, (sent["first"] <= sent["last"]).all()) == (5, True)


@pytest.mark.parametrize("scenario", range(1, 8))
def test_scenarios_have_disjoint_sites_and_one_test_fifth(scenario):
    table = shuffled("mgus2").dropna()
    split = split_as(table, scenario, ["time", "event"], "age", np.random.default_rng(0))
    (first, *_, last), test = split.sites.values(), split.tests["site 1"]
    assert pd.concat([*split.sites.values(), test]).index.is_unique
    assert len(test) == pytest.approx(len(table) / 5, abs=1)
    assert all(own.index.equals(test.index) for own in split.tests.values())
    assert len(last) == (50 if scenario in (2, 3, 5, 6) else len(first))
    assert ("age" in last) == (scenario != 7)
    assert last["sex"].isna().mean() == pytest.approx(0.5 if scenario in (3, 6) else 0, abs=0.2)
    assert not last["time"].hasnans
    if scenario in (4, 5):
        young = [(own["age"] <= table["age"].median()).mean() for own in split.sites.values()]
        assert young[1:] == pytest.approx([0.95, 0.05], abs=0.015)


def test_events_that_a_small_sender_keeps_to_itself_do_not_lower_the_risk():
    rng = np.random.default_rng(0)
    time = rng.exponential(10, 480)
    table = pd.DataFrame({"x": rng.normal(size=480), "time": np.minimum(time, 1).round(2), "event": 1 * (time < 1)})
    sites = {str(index): table[index::12] for index in range(12)}
    assert sum(own["event"].sum() < 5 for own in sites.values()) > 6
    run = co.federate(sites, co.SAVAE(**QUICK, random_state=0), **OUTCOME)
    sent = list(run._final("0").synthetic.values())
    assert np.mean([unpack(rows)["event"] == "1" for rows in sent]) < 0.04
    learned_from = incoming(run._participants["0"].site, sent, rng, own_rows_repeat=True).table
    assert (learned_from["event"] == "1").mean() == pytest.approx(table["event"].mean(), abs=0.02)


def test_another_sites_labels_are_written_in_the_sites_own_way():
    assert own_labels(pd.Series(["AA", "Aa"]), ["aa", "Aa"]) == ["aa", "Aa"]
    assert own_labels(pd.Series(["Male", "Female"]), ["male", "other"]) == ["Male", "other"]
    assert own_labels(pd.Series([True, False]), ["0", "1", "2"]) == [False, True, None]


def test_a_generator_keeps_what_sets_its_site_apart():
    rng = np.random.default_rng(0)
    candidates = np.column_stack([rng.normal(size=8000), rng.integers(3, size=8000), rng.normal(size=8000)])
    alike = like_own(candidates[:300], candidates, 2000, rng)
    assert len(alike) == pytest.approx(2000, rel=0.06)
    young = candidates[like_own(candidates[candidates[:, 0] < 0][:300], candidates, 2000, rng)]
    assert (young[:, 0] < 0).mean() > 0.95
    assert young[:, 1:].mean(axis=0) == pytest.approx([1, 0], abs=0.1)
