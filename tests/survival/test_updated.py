"""Recalibration and fine-tuning, for a hospital where everything happens twice as soon."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cohorta as co
from tests.models import MODELS
from tests.reference import DATA, clinical, frame

simulate = co.datasets.simulate
TIMES = np.array([0.5, 1, 2, 4])


@cache
def hospitals():
    first, second = (simulate(1000, causes=2, proportional=True, random_state=seed) for seed in (0, 1))
    return first, second.X, second.y.assign(time=second.y["time"] / 2)


def error(model):
    first, X, _ = hospitals()
    return np.abs(model.predict_incidence(X[:100], TIMES) - first.incidence(X[:100], 2 * TIMES)).mean()


@pytest.mark.parametrize(
    ("name", "update"),
    [(name, "Recalibrated") for name in ("cox", "fine-gray", "savae")]
    + [(name, "FineTuned") for name in ("savae", "deepsurv", "nnet")],
)
def test_an_update_moves_the_curves_to_the_new_truth_and_leaves_the_model_alone(name, update, tmp_path):
    first, X, y = hospitals()
    model = MODELS[name]().fit(first.X, first.y)
    before, updated = error(model), clone(getattr(co, update)(model)).fit(X, y)
    assert error(updated) < 0.55 * before == 0.55 * error(model)
    updated.save(tmp_path / "m")
    loaded, whole = co.load(tmp_path / "m"), updated.predict_incidence(X[:9], TIMES)
    assert_allclose(loaded.predict_incidence(X[7:8], 2), whole[7:8, :, 2:3], atol=1e-9)
    assert_allclose(loaded.predict_survival(X[:9], TIMES) + whole.sum(axis=1), 1)
    lower, upper = loaded.predict_incidence_interval(X[:9], TIMES)
    assert ((lower < whole) & (whole < upper)).all()


def test_the_corrections_recover_a_known_level_and_slope():
    """The new hazards are 1.5 times the model's for an average patient, and their logs are half as spread out."""
    first, X = simulate(2000, proportional=True, random_state=0), simulate(60_000, random_state=1).X
    model, rng = co.AFT(distribution="exponential").fit(first.X, first.y), np.random.default_rng(0)
    logs = np.log(model.predict_hazard(X, 1)[:, 0])
    time = rng.exponential(1 / (1.5 * np.exp(logs.mean() + 0.5 * (logs - logs.mean()))))
    y = co.outcome(X.assign(time=np.minimum(time, 6), event=time < 6), "time", "event")
    corrections = co.Recalibrated(model).fit(X, y).corrections_
    assert_allclose(corrections[["ratio", "slope"]], [[1.5, 0.5]] * 4, rtol=0.07)


def test_causes_are_matched_by_label_and_a_column_may_be_empty_at_the_new_hospital():
    first, X, y = hospitals()

    def named(y, order):
        table = y.assign(status=np.array(["alive", "relapse", "death"])[y["event"]])
        return co.outcome(table, "time", "status", censored="alive", causes=order)

    model, X = co.CoxPH().fit(first.X, named(first.y, ["relapse", "death"])), X.assign(noise_1=np.nan)
    with pytest.warns(co.CohortaWarning, match="'noise_1' has missing cells"):
        one, other = (co.Recalibrated(model).fit(X, own) for own in (named(y, ["death", "relapse"]), y))
    assert_array_equal(one.level_, other.level_)
    with pytest.raises(co.InputError, match="causes are 'relapse', 'death', but this outcome's are '1'"):
        co.Recalibrated(model).fit(first.X, frame(first.y["time"], first.y["event"] > 0))


def test_an_old_file_can_be_updated_but_only_a_network_can_be_fine_tuned():
    model, (X, y) = co.load(DATA / "models" / "cox-v1.cohorta"), clinical("pbc")
    updated = co.Recalibrated(model).fit(X, y)
    assert_allclose(updated.predict_survival(X, 2000), model.predict_survival(X, 2000), atol=0.08)
    with pytest.raises(co.InputError, match="Only networks"):
        co.FineTuned(model).fit(X, y)
    with pytest.raises(co.InputError, match="same unit"):
        co.Recalibrated(model).fit(X, y.assign(time=y["time"] * 1000))
