import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import cohorta as co
from cohorta import metrics
from tests.reference import frame

TRUTH = co.datasets.simulate(20_000, causes=2, proportional=True, random_state=0)
RISK = TRUTH.incidence(TRUTH.X, 4)[:, 0, 0]


def test_true_risks_are_calibrated_and_distorted_ones_are_not():
    table = metrics.calibration(TRUTH.y, RISK, 4)
    assert ((table["lower"] < 1) & (table["upper"] > 1) & (table["upper"] - table["lower"] < 0.15)).all()
    assert metrics.calibration(TRUTH.y, RISK / 2, 4)["estimate"].iloc[0] == pytest.approx(2, abs=0.05)
    assert metrics.calibration(TRUTH.y, expit(2 * logit(RISK)), 4)["estimate"]["slope"] == pytest.approx(0.5, abs=0.03)
    groups = metrics.calibration_groups(TRUTH.y, RISK, 4)
    assert_allclose(groups["observed"], groups["predicted"], atol=0.02)


def test_net_benefit_by_hand():
    y, risk = frame([1, 2, 5, 6], [1, 1, 0, 0]), [0.9, 0.1, 0.6, 0.1]
    assert_allclose(metrics.net_benefit(y, risk, 3, [0.2]), [[(1 - 0.25) / 4, (2 - 2 * 0.25) / 4]])
