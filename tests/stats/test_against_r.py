import numpy as np
import pytest
from numpy.testing import assert_allclose

import cohorta as co
from cohorta.stats.risk_sets import step_values
from tests.reference import cases, table_of


def close(ours, expected):
    assert_allclose(np.asarray(ours, float), np.asarray(expected, float), rtol=1e-9, atol=1e-12)


def grouping(case):
    return case["formula"].split("~ ")[1].split(" + ")[0]


@pytest.mark.parametrize("case", cases("km"))
def test_kaplan_meier_and_nelson_aalen(case):
    table, y = table_of(case)
    for name, expected in case["curves"].items():
        own = y if name == "all" else y[table[grouping(case)].astype(str) == name.split("=")[1]]
        curve, hazard = co.kaplan_meier(own), co.nelson_aalen(own)
        keys = ("time", "n_risk", "n_event", "n_censor", "surv", "surv_se", "lower", "upper")
        ours, theirs = curve.table.reset_index().T.to_numpy(float), np.array([expected[key] for key in keys], float)
        close(ours[:6], theirs[:6])
        close(ours[6:, ours[4] < 1], theirs[6:, ours[4] < 1])  # Where survival is 1, R has no band and ours is 1.
        close(hazard[["cumulative_hazard", "se"]].T, [expected["cumhaz"], expected["cumhaz_se"]])
        close(curve.median(), [expected["median"][key] or np.inf for key in ("quantile", "lower", "upper")])
        if mean := expected.get("rmst"):
            close(curve.restricted_mean(mean["tau"])[:2], [mean["value"], mean["se"]])


@pytest.mark.parametrize("case", cases("logrank"))
def test_logrank(case):
    table, y = table_of(case)
    test = co.logrank_test(y, table[grouping(case)], strata=table["tgrade"] if "strata" in case["formula"] else None)
    close([test.statistic, test.df, test.p], [case["chisq"], case["df"], case["p"]])
    close(test.groups[["observed", "expected"]].T, [case["observed"], case["expected"]])
    close(test.covariance, case["var"])


@pytest.mark.parametrize("case", cases("aalen_johansen"))
def test_aalen_johansen(case):
    y, chance, se = table_of(case)[1], np.array(case["prob"]), np.array(case["se"])
    for cause in (1, 2):
        curve = co.aalen_johansen(y, cause=cause)
        close(curve.index, case["time"])
        close(curve[["event_free", "incidence"]], chance[:, [0, cause]])
        assert_allclose(curve["se"], se[:, cause], atol=1e-9)
    close(co.kaplan_meier(y).table["se"].fillna(0), se[:, 0])


@pytest.mark.parametrize("case", cases("gray"))
def test_gray(case):
    table, y = table_of(case)
    groups = table[grouping(case)]
    tests = [co.gray_test(y, groups, cause=cause) for cause in case["cause"]]
    close([[test.statistic, test.df] for test in tests], np.column_stack([case["stat"], case["df"]]))
    assert_allclose([test.p for test in tests], case["p"], atol=1e-10)
    for name, *expected in zip(case["group_and_cause"], case["cif"], case["cif_se"], strict=True):
        group, cause = name.rsplit(" ", 1)
        curve = co.aalen_johansen(y[groups == group], cause=int(cause), variance="aalen")
        close(step_values(curve.index, curve[["incidence", "se"]].to_numpy().T, case["times"], 0), expected)
