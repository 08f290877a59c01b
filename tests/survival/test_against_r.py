import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cohorta as co
from tests.reference import cases, table_of


def close(ours, expected, tolerance=1e-8):
    assert_allclose(np.asarray(ours, float), np.asarray(expected, float), rtol=tolerance, atol=tolerance / 100)


def covariates(case):
    table, y = table_of(case)
    return table, table[re.findall(r"[\w.]+", case["formula"].split("~")[1].replace("strata(", ""))], y


def same_terms(summary, case):
    assert [term.replace("=", "") for term in summary.index if term[0] != "("] == [
        t for t in case["terms"] if t[0] != "("
    ]


def likelihoods(model, cause=1):
    return model.statistics_[["null_log_likelihood", "log_likelihood"]].iloc[cause - 1]


@pytest.mark.parametrize("case", cases("cox"))
def test_cox(case):
    table, X, y = covariates(case)
    settings = {"ties": case["ties"], "strata": "tgrade" if "strata" in case["formula"] else None}
    if case["weights"] != "1":
        X, settings["weights"] = X.assign(w=0.5 + table["age"] % 4 / 2), "w"
    model = co.CoxPH(**settings, robust=False).fit(X, y)
    same_terms(model.summary(), case)
    close(model.summary()[["coef", "se"]].T, [case["coef"], case["se"]])
    close(likelihoods(model), [case["loglik_null"], case["loglik"]])
    close(model.predict_survival(X.iloc[case["rows"]], case["times"]), case["surv"])
    for (_, ours), expected in zip(model.baseline_hazard().groupby("stratum"), case["baseline"].values(), strict=True):
        close(ours[["time", "cumulative_hazard"]].T, [expected["time"], expected["cumhaz"]])
    for transform, expected in case["zph"].items():
        close(model.test_proportional_hazards(X, y, transform).T, [expected[key] for key in ("chisq", "df", "p")], 1e-7)

    if case["cluster"] == "row":
        robust = co.CoxPH(**settings, robust=True).fit(X, y)
    else:
        robust = co.CoxPH(**settings, cluster="id").fit(X.assign(id=table["id"]), y)
    close(robust.summary()["se"], case["robust_se"])


@pytest.mark.parametrize("case", cases("aft"))
def test_accelerated_failure_time(case):
    _, X, y = covariates(case)
    model = co.AFT(distribution=case["dist"]).fit(X, y)
    summary = model.summary()
    same_terms(summary, case)
    summary = summary.loc[["(intercept)", *summary.index.drop("(intercept)")]]
    close(summary["coef"], case["coef"] + ([] if case["dist"] == "exponential" else [np.log(case["scale"])]))
    close(summary["se"], case["se"])
    close(likelihoods(model), [case["loglik_null"], case["loglik"]])
    close(model.predict_median(X.iloc[case["rows"]], extrapolate=True), case["median"])


@pytest.mark.parametrize("case", cases("fine_gray"))
def test_fine_gray(case):
    _, X, y = covariates(case)
    model, cause = co.FineGray().fit(X, y), case["cause"]
    same_terms(model.summary(cause), case)
    close(model.summary(cause)[["coef", "se"]].T, [case["coef"], case["se"]], 1e-6)
    close(likelihoods(model, cause), [case["loglik_null"], case["loglik"]])
    close(model.baseline_hazard(cause)[["time", "cumulative_hazard"]].T, list(case["baseline"].values()), 1e-6)
    close(model.predict_incidence(X.iloc[case["rows"]], case["times"])[:, cause - 1], case["cif"], 1e-6)


@pytest.mark.parametrize("case", cases("cause_specific_cox"))
@pytest.mark.parametrize("form", ["product-limit", "exponential"])
def test_cause_specific_cox(case, form):
    _, X, y = covariates(case)
    model, cause = co.CoxPH(ties=case["ties"], absolute_risk=form).fit(X, y), case["cause"]
    close(model.summary(cause)["coef"], case["coef"], 1e-6)
    expected = case[f"cif_{form.replace('-', '_')}"]
    close(model.predict_incidence(X.iloc[case["rows"]], case["times"])[:, cause - 1], expected, 1e-6)


@pytest.mark.parametrize("case", cases("coxnet"))
def test_elastic_net(case):
    _, X, y = covariates(case)
    model = co.CoxNet(l1_ratio=case["alpha"], penalties=case["lambda"], ties="breslow").fit(X, y)
    assert_allclose(model.path() * case["scale"], case["coef_standardised"], atol=1e-6)
