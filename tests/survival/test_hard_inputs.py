"""Inputs of kinds that have broken comparable libraries, for every model. `test_contract.py` has the others."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

import cohorta as co
from cohorta.survival.networks import NeuralModel
from cohorta.survival.regression import RegressionModel
from tests.models import MODELS
from tests.reference import frame

SIMULATION = co.datasets.simulate(500, random_state=0)
X, Y = SIMULATION.X[["age", "marker"]], SIMULATION.y
TIMES = np.linspace(0, 4, 10)

every_model = pytest.mark.parametrize("name", MODELS)
every_network = pytest.mark.parametrize("name", [name for name in MODELS if isinstance(MODELS[name](), NeuralModel)])


def small(name, **changes):
    """Networks of one size share their compiled code."""
    model = MODELS[name]()
    if isinstance(model, NeuralModel):
        model.set_params(members=1, batch_size=16, max_epochs=3)
    return model.set_params(**changes)


def assert_sound(model, X, times=TIMES):
    survival = model.predict_survival(X, times)
    assert ((survival >= 0) & (survival <= 1)).all()
    assert (np.diff(survival) <= 1e-15).all()
    assert (np.diff(model.predict_incidence(X, times)) >= -1e-15).all()


def notes_of_fit(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", co.CohortaWarning)
        model.fit(X, y)
    return " ".join(str(note.message) for note in caught)


@every_model
def test_an_ambiguous_event_column_is_refused_with_its_readings(name):
    with pytest.raises(co.InputError, match=r"censored=1.*2 causes and nobody is censored"):
        MODELS[name]().fit(X, Y.assign(event=Y["event"] + 1))
    with pytest.raises(co.InputError, match=r"'alive', 'death', 'relapse'.*no event"):
        MODELS[name]().fit(X, Y.assign(event=np.resize(["alive", "relapse", "death"], len(Y))))


@every_model
def test_redundant_columns_do_no_harm_and_a_regression_names_them(name):
    old = X["age"] > 60
    table = X.assign(five=5, double=2 * X["age"], old=old * 1, young=~old * 1)
    notes = notes_of_fit(model := small(name), table, Y)
    assert "'five' (constant)" in notes
    assert_sound(model, table)
    if isinstance(model, RegressionModel) and name != "coxnet":  # Its penalty shares an effect among such columns.
        assert "'double', 'young' (collinear" in notes
        assert np.isfinite(model.summary()["coef"]).all()


@every_model
def test_separation_ends_in_finite_predictions_and_a_regression_names_it(name):
    table = pd.DataFrame({"x": (np.arange(20) < 10) * 1})
    notes = notes_of_fit(model := small(name), table, frame(np.arange(1, 21), table["x"]))
    assert_sound(model, table, [1, 5, 20])
    if isinstance(model, RegressionModel) and name != "coxnet":
        assert all(words in notes for words in ("Separation", "'x'", "penalty"))


@every_model
def test_memory_grows_with_the_times_asked_for_and_not_with_those_of_training(name):
    """A twentieth of 200,000 patients by 20,000 times, with a tenth of the gigabyte that those may take."""
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(4000, 2)), rng.normal(size=(50_000, 2))
    model = small(name).fit(old, frame(rng.exponential(np.exp(old[:, 0])), rng.random(4000) < 0.9))
    tracemalloc.start()
    try:
        assert model.predict_survival(new, TIMES).shape == (50_000, 10)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in MODELS
        if getattr(MODELS[name](), "random_state", None) == 0 and not isinstance(MODELS[name](), RegressionModel)
    ],
)
def test_another_seed_gives_another_model(name):
    first, second = (small(name, random_state=seed).fit(X, Y).predict(X) for seed in (0, 1))
    assert (first != second).any()


@every_network
def test_times_of_zero_give_finite_losses(name):
    y = frame(np.append([0, 0, 0], Y["time"][3:200]), np.append([1, 1, 0], Y["event"][3:200]))
    model = small(name).fit(X[:200], y)
    assert np.isfinite(model.history_["loss"]).all()
    assert_sound(model, X)


@every_network
def test_batches_without_events_keep_the_loss_finite_and_training_still_stops(name):
    model = small(name, max_epochs=2000, learning_rate=0.01).fit(X, frame(Y["time"], np.arange(500) < 10))
    assert np.isfinite(model.history_[["loss", "validation_loss"]]).all(axis=None)
    assert len(model.history_) < 500


@every_network
def test_a_last_batch_of_any_size(name):
    for rows in range(64, 101):
        assert_sound(small(name, max_epochs=1).fit(X[:rows], Y[:rows]), X[:rows])
