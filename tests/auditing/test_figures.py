from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

import cohorta as co
from cohorta.auditing import neighbours
from cohorta.auditing.bins import Bins
from cohorta.auditing.discriminators import Contest, Judgement
from cohorta.auditing.joint import discrepancy, giveaways
from cohorta.auditing.space import Space
from cohorta.auditing.tables import Feature, Rows, Tables
from tests.auditing.tables import GBSG2_OUTCOME, audit, simulated, thirds


def test_column_distances_are_scipys_and_by_hand():
    real, made = simulated(400, 0), simulated(300, 1)
    real["stage"], made["stage"] = ["I"] * 200 + ["II"] * 100 + ["III"] * 100, ["I"] * 150 + ["II"] * 150
    columns = audit(real, made).columns
    markers = real["marker"].dropna(), made["marker"].dropna()
    assert columns.loc["marker", "ks"] == pytest.approx(stats.ks_2samp(*markers).statistic)
    expected = stats.wasserstein_distance(*markers) / markers[0].std(ddof=0)
    assert columns.loc["marker", "wasserstein"] == pytest.approx(expected, rel=1e-4)
    assert columns.loc["marker", "missing_real"] == real["marker"].isna().mean()
    js = (0.25 * np.log2(0.25 / 0.375) + 0.25 * np.log2(2) + 0.5 * np.log2(0.5 / 0.375)) / 2
    figures = columns.loc["stage", ["total_variation", "coverage", "js_distance"]]
    assert figures.tolist() == pytest.approx([0.25, 0.75, js**0.5])


def test_associations_are_spearmans_cramers_and_the_correlation_ratio():
    real, made, _ = thirds("gbsg2")
    found = audit(real, made).figures["fidelity"]["associations"]
    matrix = pd.DataFrame(found["real"], found["columns"], found["columns"])
    ranks = real["age"].rank()
    expected = [
        abs(stats.spearmanr(real["progrec"], real["estrec"]).statistic),
        stats.contingency.association(pd.crosstab(real["horTh"], real["tgrade"]), correction=False),
        ranks.groupby(real["menostat"]).transform("mean").std() / ranks.std(),
    ]
    pairs = [("progrec", "estrec"), ("horTh", "tgrade"), ("age", "menostat")]
    assert [matrix.loc[pair] for pair in pairs] == pytest.approx(expected, abs=0.0051)


def test_mmd_is_its_definition():
    tables = Tables.read(simulated(40, 0), simulated(30, 1).assign(stage="I"))
    space = Space.learn(tables.features, tables.real.values)
    real, made = (space.points(rows.values) for rows in (tables.real, tables.synthetic))
    squared = cdist(*[np.vstack([real, made])] * 2, "sqeuclidean")
    kernel = np.exp(-squared / np.median(squared[squared > 0])) - np.eye(70)
    expected = kernel[:40, :40].sum() / (40 * 39) + kernel[40:, 40:].sum() / (30 * 29) - 2 * kernel[:40, 40:].mean()
    assert discrepancy(tables, space, np.random.default_rng(0)).value == pytest.approx(expected, rel=1e-4)


def test_survival_figures_are_the_librarys_own():
    real, made, unseen = thirds("gbsg2")
    for name in ("age", "tsize", "pnodes", "progrec", "estrec"):  # The audit's models draw the outer hundredths in.
        span = real[name].quantile([0.01, 0.99], interpolation="nearest")
        real[name], unseen[name] = real[name].clip(*span), unseen[name].clip(*span)
    (figures,) = audit(real, made, unseen, **GBSG2_OUTCOME).figures["utility"]["survival"]
    y, tested = (co.outcome(table, **GBSG2_OUTCOME) for table in (real, unseen))
    survival = co.kaplan_meier(y).at(figures["curves"]["times"])["survival"]
    assert figures["curves"]["real"] == pytest.approx(1 - survival.to_numpy(), abs=6e-4)
    model, horizon = co.CoxPH().fit(real.drop(columns=["time", "cens"]), y), figures["accuracy"]["horizon"]
    per_deviation = np.exp(model.summary().loc["pnodes", "coef"] * real["pnodes"].std(ddof=0))
    assert figures["hazard_ratios"]["pnodes: per standard deviation"]["real"] == pytest.approx(per_deviation, rel=0.01)
    times = np.linspace(0, horizon, 51)[1:]
    expected = [
        co.metrics.concordance(tested, model.predict(unseen), horizon=horizon),
        co.metrics.integrated_brier_score(tested, model.predict_incidence(unseen, times), times),
    ]
    assert [figures["accuracy"]["c_real"], figures["accuracy"]["ibs_real"]] == pytest.approx(expected, abs=0.004)


def test_each_competing_cause_is_compared():
    causes = audit(*thirds("mgus2"), time="etime", event="event").figures["utility"]["survival"]
    assert [(own["cause"], own["competing"]) for own in causes] == [("1", True), ("2", True)]


def test_prediction_finds_the_known_skill_and_tuning_mends_a_wrong_model():
    def table(seed, slope):
        x, noise = np.random.default_rng(seed).normal(size=(2, 3000))
        return pd.DataFrame({"x": x, "y": slope * x + 0.6 * noise})

    task = audit(table(0, 0.8), table(1, -0.8), table(2, 0.8)).figures["utility"]["prediction"][1]
    explained = (6 / np.pi * np.arcsin(0.8 / 2)) ** 2  # The square of Spearman's correlation.
    assert [task["real"], task["fine_tuned"]] == pytest.approx([explained] * 2, abs=0.03)
    assert task["synthetic"] == pytest.approx(-3 * explained, abs=0.15)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(3, 40))
def test_neighbours_are_those_of_a_plain_search(seed, width, patients):
    rng = np.random.default_rng(seed)
    rows = Rows(rng.normal(size=(40, width)), rng.permutation(40) % patients)
    space = Space.learn([Feature("x", "number")] * width, rows.values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_REFERENCE_TILE", 13)
        patch.setattr(neighbours, "_QUERY_TILE", 7)
        found = neighbours.nearest(rows.values, rows, space, rows.patients)
    distances = np.where(rows.patients[:, None] == rows.patients, np.inf, cdist(*[space.points(rows.values)] * 2))
    others = np.where(rows.patients[distances.argmin(axis=1)][:, None] == rows.patients, np.inf, distances)
    assert found.distance == pytest.approx(distances.min(axis=1), rel=1e-4)
    assert found.next == pytest.approx(others.min(axis=1), rel=1e-4)


@given(st.integers(0, 10**6), st.integers(10, 400), st.integers(0, 6), st.integers(1, 4), st.booleans())
def test_no_bin_holds_one_to_four_patients(seed, rows, digits, repeats, labels):
    rng = np.random.default_rng(seed)
    cells = rng.lognormal(0, 1.5, (rows, 1)).round(digits) * (rng.random((rows, 1)) < rng.random())
    real = Rows(cells, np.arange(rows) // repeats)
    feature = Feature("x", "number")
    if labels and real.patient_count >= 10:
        frame = pd.DataFrame({"x": cells[:, 0].round(), "patient_id": real.patients})
        tables = Tables.read(frame, frame, kinds={"x": "category"})
        real, feature = tables.real, tables.features[0]
    bins = Bins.of(feature, 0, real, real)
    held = [real.holders(bins.position(real.values[:, 0]) == place) for place in range(len(bins.names))]
    assert all(count >= 5 for count in held)


def test_a_wide_tables_giveaway_is_found_in_a_bounded_number_of_trials():
    rng, trials = np.random.default_rng(0), []
    values, real = rng.normal(size=(600, 1000)), np.arange(600) < 300
    values[real, 777] += 2
    contest = Contest([Feature(str(index), "number") for index in range(1000)], values, real, None, np.zeros(600, int))
    judgement = Judgement(contest, [lambda rows: trials.append(1) or rows[:, 777]], values[:, 777], None)
    assert list(giveaways(judgement, SimpleNamespace(js_interval=(0.1, 0.2)), rng)) == ["777"]
    assert len(trials) == 120
