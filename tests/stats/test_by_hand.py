import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cohorta as co
from cohorta.stats.inference import holm, pool_imputations, resampled_mean
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.table.outcome import Outcome
from tests.reference import clinical, frame


@given(st.permutations(range(6)))
def test_incidence_with_ties_in_any_row_order(order):
    y = frame([1, 1, 2, 2, 3, 3], [1, 2, 1, 0, 2, 0]).iloc[order]
    first, second = (co.aalen_johansen(y, cause=cause).loc[3] for cause in (1, 2))
    assert (first["incidence"], second["incidence"], first["event_free"]) == pytest.approx((1 / 3, 5 / 12, 1 / 4))


def test_with_no_events_survival_is_one_throughout():
    curve = co.kaplan_meier(frame(np.arange(1, 51), 0))
    assert (curve.table[["survival", "lower", "upper"]] == 1).all(axis=None)
    assert (curve.median()["median"], curve.restricted_mean(50)["restricted_mean"]) == (np.inf, 50)


def test_the_curve_before_during_and_after_follow_up():
    curve = co.kaplan_meier(frame([1, 2, 3, 4], [1, 1, 1, 0]))
    assert_allclose(curve.at([0.5, 1, 3.5, 9])["survival"], [1, 0.75, 0.25, np.nan])
    assert curve.median()["median"] == 2.5
    with pytest.raises(co.InputError, match="ends at 4"):
        curve.restricted_mean(9)


def test_life_table():
    table = co.life_table(frame([1, 2, 3, 4, 5, 6, 7, 12], [1, 0, 1, 0, 1, 0, 1, 0]), [5, 10])
    assert table[["entering", "events", "censored", "at_risk"]].to_numpy().tolist() == [[8, 2, 2, 7], [4, 2, 1, 3.5]]
    assert_allclose(table["survival"], [5 / 7, 5 / 7 * 3 / 7])
    assert_allclose(table["se"][0], np.sqrt(5 / 7 * 2 / 7 / 7))


def test_groups_that_cannot_be_tested():
    X, y = clinical("lung")
    for groups, message in (
        (X["ph.ecog"], "'ph.ecog' is empty in 1 row"),
        (["a"] * len(y), "from 2 to"),
        ([1], "228 rows"),
    ):
        with pytest.raises(co.InputError, match=message):
            co.logrank_test(y, groups)


def test_two_columns_cross_into_groups():
    X, y = clinical("gbsg2")
    test = co.logrank_test(y, X[["horTh", "menostat"]])
    assert list(test.groups.index) == ["no, Post", "no, Pre", "yes, Post", "yes, Pre"]
    assert test.p == co.logrank_test(y, X["horTh"] + X["menostat"]).p


rows = st.lists(
    st.tuples(st.integers(1, 6), st.booleans(), st.integers(0, 5), st.integers(0, 1)), min_size=1, max_size=20
)


@given(rows, st.booleans())
def test_partial_likelihood_against_a_loop_and_its_own_slopes(rows, efron):
    time, failed, entry, stratum = np.array([(1, True, 0, 0), *rows]).T
    rng, entry = np.random.default_rng(0), entry % time
    eta, weights, direction = rng.normal(size=len(time)), rng.uniform(0.5, 2, len(time)), rng.normal(size=len(time))
    expected, risk = weights @ (failed * eta), weights * np.exp(eta)
    for own, at in {(s, t) for s, t, d in zip(stratum, time, failed, strict=True) if d}:
        dead, alive = (stratum == own) & (time == at) & (failed > 0), (stratum == own) & (entry < at) & (time >= at)
        removed = efron * np.arange(dead.sum()) / dead.sum() * risk[dead].sum()
        expected -= weights[dead].mean() * np.log(risk[alive].sum() - removed).sum()
    sets = RiskSets(Outcome(time * 1.0, failed, entry=entry * 1.0), 1, efron, stratum, weights)
    here, up, down = (PartialLikelihood(sets, eta + step * direction) for step in (0, 1e-5, -1e-5))
    assert here.information(direction[:, None]).item() == pytest.approx(
        direction @ here.curvature(direction[:, None])[:, 0]
    )
    assert here.value == pytest.approx(expected, abs=1e-9)
    assert here.martingale @ direction == pytest.approx((up.value - down.value) / 2e-5, abs=1e-6)
    assert_allclose(here.curvature(direction[:, None])[:, 0], (down.martingale - up.martingale) / 2e-5, atol=1e-6)


def test_holm_rubin_and_the_corrected_error():
    assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])
    # Within 0.5, between 1, so the total is 0.5 + 4/3 and Rubin's degrees of freedom are 2 (11/8)^2.
    pooled = pool_imputations(np.array([[1.0], [2.0], [3.0]]), np.full((3, 1), 0.5), 1e12)
    assert_allclose(np.ravel(pooled), [2, np.sqrt(11 / 6), 2 * (11 / 8) ** 2])
    assert resampled_mean(np.array([1.0, 2, 3, 4, 5, np.nan]), 5) == pytest.approx((3, np.sqrt(0.45 * 2.5), 4))


def test_the_figure_has_its_numbers_at_risk_and_treats_labels_as_text():
    y = frame([1, 2, 3, 4, 5, 6], [1, 0, 1, 1, 0, 1])
    curves, table = co.plot_curves(y, pd.Series(["$a$", "_b"] * 3, name="arm")).axes
    assert [text.get_text() for text in curves.get_legend().get_texts()] == ["$a$", "_b"]
    assert not curves.get_legend().get_texts()[0].get_parse_math()
    assert [text.get_text() for text in table.texts] == list("3322110" + "3332211")
