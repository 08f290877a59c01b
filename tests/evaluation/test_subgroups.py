import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import cohorta as co
from benchmarks.subgroup_recovery import planted
from tests.reference import DATA, clinical


def test_planted_subgroups_are_recovered_in_order_of_risk_and_described(tmp_path):
    X, y, truth = planted(1200, 3, 6, 4, 3.0, seed=7)
    result = co.subgroups(X, y)
    assert adjusted_rand_score(truth, result.labels) > 0.9
    assert pd.Series(truth).groupby(result.labels).median().to_dict() == {"A": 0, "B": 1, "C": 2}
    assert set(result.distinctions.loc["C"].index[:2]) == {"x2", "x5"}
    assert result.tests["p"].item() < 1e-6
    assert result.assign(X[5:9]).equals(result.labels[5:9])
    result.save(tmp_path / "s.html")
    assert "Their outcomes differ" in (tmp_path / "s.html").read_text()


def test_held_out_rows_shape_nothing_and_alone_give_the_test():
    X, y, _ = planted(300, 2, 0, 10, 0.0, seed=0)
    model = co.SAVAE(members=1)
    result = co.subgroups(X, y, model=model)
    held = result.held_out
    assert result.tests["p"].item() == co.logrank_test(y[held], result.labels[held]).p
    changed = co.subgroups(X.assign(x0=X["x0"] + 9 * held), y.assign(time=y["time"] + held), model=model)
    assert_array_equal(changed.centres, result.centres)


def test_noise_shows_a_difference_only_on_the_rows_that_formed_the_groups():
    forming, held_out = [], []
    for seed in range(10):
        X, y, _ = planted(200, 2, 0, 12, 0.0, seed)
        overfitted = co.SAVAE(members=1, validation_parts=None, max_epochs=40)
        result = co.subgroups(X, y, model=overfitted, random_state=seed)
        held_out.append(result.tests["p"].item())
        forming.append(co.logrank_test(y[~result.held_out], result.labels[~result.held_out]).p)
    assert np.sum(np.array(held_out) < 0.05) <= 2 < 7 <= np.sum(np.array(forming) < 0.05)


def test_a_latent_code_depends_on_its_row_alone_even_from_an_old_file():
    model, X = co.load(DATA / "models" / "savae-v1.cohorta"), clinical("pbc")[0]
    codes = model.transform(X)
    assert codes.shape == (418, 8)
    assert_allclose(model.transform(X[7:8]), codes[7:8], atol=1e-10)
    with_one, risk = np.column_stack([codes, np.ones(418)]), model.predict(X, cause=2)
    assert np.corrcoef(with_one @ np.linalg.lstsq(with_one, risk)[0], risk)[0, 1] > 0.9


def test_what_cannot_be_grouped_is_refused():
    X, y, _ = planted(100, 2, 2, 2, 3.0, seed=0)
    for call, message in [
        (lambda: co.subgroups(X[:30], y[:30]), "at least 40 patients"),
        (lambda: co.subgroups(X, y, model=co.CoxPH()), "SAVAE's latent space"),
        (lambda: co.subgroups(X, y, count=1), "from 2 to 10"),
        (lambda: co.subgroups(X, y, groups=np.arange(100) // 2), "several rows"),
    ]:
        with pytest.raises(co.InputError, match=message):
            call()
