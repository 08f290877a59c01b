from functools import cache

import numpy as np
import pytest

import cohorta as co
from cohorta.metrics.distribution import distribution_calibration

simulate = co.datasets.simulate


@cache
def fitted(censoring="right"):
    cohort = simulate(20_000, causes=2, proportional=True, censoring=censoring, random_state=0)
    return co.CoxPH().fit(cohort.X, cohort.y)


def other(rows=2000, **options):
    return simulate(rows, causes=2, proportional=True, random_state=1, **options)


def test_d_calibration_keeps_its_level_under_heavy_censoring_and_finds_a_wrong_shape():
    rng = np.random.default_rng(0)
    time, end = rng.exponential(size=(400, 600)), rng.exponential(0.5, (400, 600))
    seen = list(zip(np.minimum(time, end), time <= end, strict=True))
    assert np.mean([distribution_calibration(*own).p < 0.05 for own in seen]) == pytest.approx(0.05, abs=0.025)
    assert np.mean([distribution_calibration(1.5 * hazard**1.6, happened).p < 0.05 for hazard, happened in seen]) > 0.95


def test_the_scores_are_the_metrics_of_each_group():
    model, new = fitted(), other()
    scores = co.validate(model, new.X, new.y, [2, 5], by=["stage", "age"]).scores
    own = (new.X["stage"] == "II").to_numpy()
    y, risk, row = new.y[own], model.predict_incidence(new.X[own], 5)[:, 1, 0], scores.loc["stage = II", "2", 5]
    assert row["observed"] == pytest.approx(co.aalen_johansen(y, cause=2)["incidence"].asof(5))
    assert row["auc"] == pytest.approx(co.metrics.auc(y, risk, 5, cause=2).item())
    assert row["brier"] == pytest.approx(co.metrics.brier_score(y, risk, 5, cause=2).item())
    assert row["c"] == pytest.approx(co.metrics.concordance(y, risk, cause=2, horizon=5))
    thirds = scores.xs(("1", 2), level=("cause", "time"))["rows"].filter(like="age ").filter(regex="^age")
    assert thirds.sum() == 2000
    assert thirds.tolist() == pytest.approx([667] * 3, abs=15)


@pytest.mark.parametrize("censoring", ["right", "entry"])
def test_a_right_model_passes(censoring):
    new = other(censoring=censoring)
    result = co.validate(fitted(censoring), new.X, new.y)
    assert result.scores["observed_over_expected"].tolist() == pytest.approx([1] * 6, abs=0.15)
    assert result.distribution["observed"].tolist() == pytest.approx(result.distribution["expected"].tolist(), rel=0.08)
    assert (result.distribution["p"] > 0.01).all()


def test_a_wrong_model_fails_and_passes_once_recalibrated(tmp_path):
    model, new = fitted(), other()
    result = co.validate(model, new.X, new.y.assign(time=new.y["time"] / 2), 1, update=co.Recalibrated(model))
    assert (result.scores["observed_over_expected_lower"] > 1.3).all()
    assert (result.distribution["p"] < 1e-6).all()
    assert result.updated.scores["observed_over_expected"].tolist() == pytest.approx([1, 1], abs=0.06)
    assert (result.updated.scores["brier"] < result.scores["brier"]).all()
    result.save(tmp_path / "v.html")
    assert "The risks are too low" in (tmp_path / "v.html").read_text()


def test_traps_are_named():
    new = other(300)
    model = co.CoxPH().fit(new.X, new.y)
    assert "table that the model was fitted on" in co.validate(model, new.X, new.y).cautions[0]
    cautions = " ".join(
        co.validate(model, new.X.assign(age=new.X["age"] * 12), new.y.assign(time=new.y["time"] / 12)).cautions
    )
    assert "Is the unit of time the same?" in cautions
    assert "age is above the training range" in cautions
    with pytest.raises(co.InputError, match="past the model's follow-up"):
        co.validate(model, new.X, new.y, 365)


def test_a_group_too_small_to_score_is_left_empty():
    new = other(300)
    scores = co.validate(fitted(), new.X, new.y, 4, by=np.arange(300) < 2).scores
    assert scores.loc["group = True", "c"].isna().all()
    assert scores.loc["group = False", "c"].notna().all()
