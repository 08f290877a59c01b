import numpy as np
import pytest
from numpy.testing import assert_allclose

from cohorta import metrics
from tests.reference import cases, table_of


@pytest.mark.parametrize("case", cases("concordance"))
@pytest.mark.parametrize("kind", ["harrell", "harrell_tau", "uno_tau"])
def test_concordance(case, kind):
    y, expected = table_of(case)[1], case[kind]
    horizon = None if kind == "harrell" else case["tau"]
    function = metrics.uno_concordance if kind == "uno_tau" else metrics.concordance
    assert function(y, case["risk"], horizon=horizon) == pytest.approx(expected["c"], abs=1e-12)
    summary = metrics.concordance_summary(y, case["risk"], horizon=horizon, uno=kind == "uno_tau")
    counts = [expected["count"][name] for name in ("concordant", "discordant", "tied.x")]
    assert_allclose(summary, [expected["c"], expected["se"], *counts], rtol=1e-10, atol=1e-8)


@pytest.mark.parametrize("case", cases("score"))
def test_brier_and_auc(case):
    arguments = table_of(case)[1], case["risk"], case["times"]
    brier, auc = (summary(*arguments, cause=case["cause"]) for summary in (metrics.brier_summary, metrics.auc_summary))
    assert_allclose(metrics.brier_score(*arguments, cause=case["cause"]), case["brier"], rtol=1e-10)
    assert_allclose(brier.T, [case["brier"], case["brier_se"], case["brier_null"]], rtol=1e-10)
    assert_allclose(metrics.auc(*arguments, cause=case["cause"]), case["auc"], rtol=1e-10)
    if case["cause"] == 1:
        assert_allclose(auc["se"], case["auc_se"], rtol=1e-10)


@pytest.mark.parametrize("case", [case for case in cases("score") if case.values[0]["cause"] == 2])
def test_auc_error_for_a_second_cause_agrees_with_the_bootstrap(case):
    # riskRegression 2022.11.28 gives larger errors for cause 2 than resampling bears out, so the judge is resampling.
    y, risk, rng = table_of(case)[1], np.array(case["risk"]), np.random.default_rng(0)
    ours = metrics.auc_summary(y, risk, case["times"], cause=2)["se"]
    draws = [rng.integers(len(y), size=len(y)) for _ in range(400)]
    spread = np.std([metrics.auc(y.iloc[rows], risk[rows], case["times"], cause=2) for rows in draws], axis=0)
    assert_allclose(ours, spread, rtol=0.15)
    assert (np.abs(ours - spread) < np.abs(case["auc_se"] - spread)).all()
