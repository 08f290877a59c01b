"""Work that was stopped goes on from its saved parts, to the result of a run that never stopped."""

from contextlib import contextmanager

import numpy as np
import pytest

import cohorta as co
from cohorta import resume, store
from cohorta.evaluation import comparison
from cohorta.neural.training import Run
from cohorta.resume import resuming

pytestmark = pytest.mark.filterwarnings("ignore:This run went on")

SIMULATION = co.datasets.simulate(300, random_state=0)
X, Y = SIMULATION.X, SIMULATION.y


@contextmanager
def counting(owner, name, stop_at=None):
    """Counts the calls of a function, and presses Ctrl-C at one of them."""
    calls, original = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(None)
        if stop_at is not None and len(calls) >= stop_at:
            raise KeyboardInterrupt
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, counted)
        yield calls


def stop(work, folder, owner, name, at):
    with pytest.raises(KeyboardInterrupt), counting(owner, name, at), resuming(folder):
        work()


def finish(work, folder, owner, name):
    with counting(owner, name) as calls, resuming(folder):
        return work(), len(calls)


def savae(X=X, **changes):
    return store.fingerprint(co.SAVAE(members=2, max_epochs=12, random_state=0, n_jobs=1, **changes).fit(X, Y))


def generator():
    return store.fingerprint(co.VAEBGM(hidden_size=8, max_epochs=4, seeds=2, random_state=0, n_jobs=1).fit(X))


@pytest.mark.parametrize("work", [savae, generator])
def test_a_network_goes_on_from_its_last_epoch(tmp_path, work):
    with counting(Run, "_record") as epochs:
        whole = work()
    for at in (3, len(epochs) - 2):
        stop(work, tmp_path / "progress", Run, "_record", at)
        assert finish(work, tmp_path / "progress", Run, "_record") == (whole, len(epochs) - at + 1)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "other",
    [
        lambda: savae(X.assign(age=np.append(X["age"].max(), X["age"][1:]))),
        lambda: savae(learning_rate=0.002),
        lambda: savae(dropout=0.1),
    ],
)
def test_progress_on_other_data_or_settings_is_not_used(tmp_path, other):
    with counting(Run, "_record") as epochs:
        whole = other()
    stop(savae, tmp_path, Run, "_record", 9)
    assert finish(other, tmp_path, Run, "_record") == (whole, len(epochs))


def compare(y=Y):
    return co.compare(X, y, [co.SurvivalForest(trees=5, bins=8)], folds=3, repeats=1, n_jobs=1).scores


def test_a_comparison_goes_on_from_its_folds_unless_they_are_damaged_or_of_other_data(tmp_path):
    folder, whole = tmp_path / "progress", compare()
    stop(compare, folder, comparison, "score_fold", 7)
    parts = sorted(folder.iterdir())
    assert (len(parts), folder.stat().st_mode & 0o077) == (6, 0)
    assert {key for part in parts for key in co.load(part)[1]} == {"metrics", "risk"}
    parts[0].write_bytes(parts[0].read_bytes()[:-1])
    parts[1].write_bytes(parts[2].read_bytes())
    (folder / "mine.txt").write_text("kept")
    scores, folds = finish(compare, folder, comparison, "score_fold")
    assert (scores.equals(whole), folds, [path.name for path in folder.iterdir()]) == (True, 5, ["mine.txt"])

    stop(compare, folder, comparison, "score_fold", 7)
    later = Y.assign(time=Y["time"].mask(Y["time"] == Y["time"].max(), 99))
    assert finish(lambda: compare(later), folder, comparison, "score_fold")[1] == 9


def test_progress_that_cannot_be_saved_does_not_stop_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.warns(co.CohortaWarning, match="cannot be saved") as caught, resuming(tmp_path / "no" / "folder"):
        assert [resume.remembered(lambda n=n: n, lambda n=n: 2 * n) for n in (1, 2)] == [2, 4]
    assert len(caught) == 1
