import numpy as np
import pandas as pd
import pytest

import cohorta as co
from benchmarks.audit_quality import noisy, partly, shuffled
from cohorta.auditing.verdicts import Finding, judge, read_limits
from tests.auditing.tables import GBSG2_OUTCOME, audit, simulated, statuses, thirds

OUTCOME = {"time": "days", "event": "died"}


def test_a_second_sample_passes_and_a_seed_repeats():
    tables = [simulated(1500, seed) for seed in range(3)]
    result, again = (co.audit(*tables, **OUTCOME, target="marker") for _ in range(2))
    assert (statuses(result), result.passed, result.exact_copies) == (["pass"] * 3, True, 0)
    assert result.figures == again.figures
    ratio = result.figures["utility"]["survival"][0]["hazard_ratios"]
    (treatment,) = (own for name, own in ratio.items() if name.startswith("arm"))
    assert [abs(np.log(treatment[side])) for side in ("real", "synthetic")] == pytest.approx([0.7, 0.7], abs=0.2)


def test_a_second_real_part_seldom_fails():
    results = [audit(*thirds("gbsg2", seed), **GBSG2_OUTCOME, random_state=seed) for seed in range(10)]
    assert sum("fail" in statuses(result) for result in results) <= 1


@pytest.mark.parametrize("with_unseen", [True, False])
@pytest.mark.parametrize("fault", ["copy", "noisy copy", "5% copied", "shuffled"])
def test_a_planted_fault_fails(fault, with_unseen):
    (real, second, unseen), rng = thirds("gbsg2"), np.random.default_rng(0)
    made, question, check = {
        "copy": (real, "disclosure", "exact_copies"),
        "noisy copy": (noisy(real, rng), "disclosure", "near_copies"),
        "5% copied": (partly(real, second), "disclosure", "exact_copies"),
        "shuffled": (shuffled(real, rng), "fidelity", "associations"),
    }[fault]
    result = audit(real, made, unseen if with_unseen else None)
    assert (result.verdicts[question].status, result.checks[check].status) == ("fail", "fail")


def test_a_few_noisy_copies_fail():
    real, second, unseen = (simulated(1000, seed) for seed in range(3))
    result = audit(real, partly(noisy(real, np.random.default_rng(0)), second), unseen)
    assert (result.exact_copies, result.checks["near_copies"].status) == (0, "fail")


def test_a_copy_loses_to_every_attack():
    real, _, unseen = thirds("gbsg2")
    result = audit(real, real, unseen)
    assert {check.status for name, check in result.checks.items() if name in ("closeness", "attributes")} == {"fail"}
    assert result.figures["disclosure"]["membership_auc"] == 1


def test_copied_rows_with_missing_cells_are_counted_beside_chance():
    real, second, unseen = thirds("mgus2")
    copied = pd.concat([real[real.isna().any(axis=1)][:6], real.dropna()[:14]])
    result = audit(real, pd.concat([copied, second[:180]]), unseen)
    assert (result.exact_copies, result.verdicts["disclosure"].status) == (20, "fail")
    assert "20 of 200 (10.0%) synthetic rows equal a real row; by chance, 0 of 461 unseen" in str(result)


def test_one_copied_row_fails_though_its_count_is_not_shown():
    real, second, unseen = thirds("gbsg2")
    result = audit(real, pd.concat([second, real[:1]]), unseen)
    assert (result.exact_copies, result.verdicts["disclosure"].status) == (1, "fail")
    shown = result.figures["disclosure"]["exact_copies"]["synthetic"]
    assert shown == {"count": "fewer than 5", "of": 230, "share": "fewer than 5"}


def test_where_patients_get_entered_twice_one_match_cannot_tell_but_many_fail():
    real, made, unseen = (simulated(2000, seed) for seed in range(3))
    real = pd.concat([real, real[real["marker"].isna()][:2]], ignore_index=True)
    copied = real.dropna().query("age > 75 and stage == 'III'")
    results = [audit(real, pd.concat([made, copied[:count]]), unseen) for count in (1, 15)]
    assert [result.checks["exact_copies"].status for result in results] == ["cannot tell", "fail"]


def test_one_outlier_does_not_decide_a_hazard_ratio():
    real, made = simulated(1500, 0), simulated(1500, 1)
    real.loc[real["days"].idxmax(), "age"] = 999
    assert audit(real, made, **OUTCOME).checks["hazard_ratios"].status == "pass"


def test_rows_that_match_by_chance_are_no_disclosure():
    rng = np.random.default_rng(0)
    result = audit(*(pd.DataFrame(rng.integers(3, size=(1500, 6))) for _ in range(3)))
    assert (result.exact_copies > 1000, result.verdicts["disclosure"].status) == (True, "pass")


def test_without_unseen_rows_nothing_unmeasured_passes():
    result = audit(simulated(1000, 0), simulated(1000, 1), **OUTCOME)
    assert statuses(result) == ["pass", "cannot tell", "cannot tell"]
    unmeasured = {name for name, check in result.figures["checks"].items() if check["status"] == "not measured"}
    assert unmeasured == {"prediction", "concordance", "closeness", "membership", "attributes", "rare_values"}
    assert "membership inference" in str(result.verdicts["disclosure"])


def test_tiny_tables_cannot_tell():
    assert statuses(audit(*(simulated(25, seed) for seed in range(3)), **OUTCOME)) == ["cannot tell"] * 3


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        (lambda made: made.assign(age=made["age"] + 6), {"columns"}),
        (lambda made: made.assign(stage="I"), {"columns", "detection"}),
        (lambda made: made.assign(marker=made["marker"].fillna(3.0)), {"columns"}),
        (lambda made: made.assign(marker=6 - made["marker"]), {"associations", "target", "prediction"}),
        (lambda made: made.assign(days=made["days"] * 2), {"curves"}),
        (lambda made: made.assign(days=made["days"].where(made.index % 10 > 0, -3)), {"curves"}),
        (lambda made: simulated(1500, 1, effect=-0.7), {"hazard_ratios", "concordance"}),
    ],
)
def test_each_check_sees_its_own_fault(change, failing):
    real, made, unseen = (simulated(1500, seed) for seed in range(3))
    result = audit(real, change(made), unseen, **OUTCOME, target="marker")
    assert failing <= {name for name, check in result.checks.items() if check.status == "fail"}
    assert result.verdicts["disclosure"].status != "fail"


def test_the_column_that_gives_the_table_away_is_named():
    made = simulated(1500, 1)
    result = audit(simulated(1500, 0), made.assign(marker=made["marker"] + 1))
    assert next(iter(result.figures["fidelity"]["giveaways"])) == "marker"


def test_real_identifiers_fail_and_fresh_numbering_does_not():
    real, made, unseen = (simulated(300, seed) for seed in range(3))
    real, unseen = (t.assign(mrn=[f"H{start + 37 * n}" for n in t.index]) for t, start in ((real, 10**6), (unseen, 5)))
    fresh = made.assign(mrn=[f"synthetic-{n + 1}" for n in made.index])
    assert "fail" not in statuses(audit(real, fresh, unseen))
    assert "fail" not in statuses(audit(real.assign(mrn=real.index + 1), made.assign(mrn=made.index + 1)))
    leaked = fresh.assign(mrn=fresh["mrn"].where(made.index > 1, real["mrn"].str.lower()))
    assert audit(real, leaked, unseen).checks["identifiers"].status == "fail"


def test_real_values_of_one_column_fail_though_no_row_is_copied():
    real, made, unseen = (simulated(500, seed) for seed in range(3))
    result = audit(real, made.assign(admitted=real["admitted"]), unseen)
    assert (result.exact_copies, result.checks["rare_values"].status) == (0, "fail")


def test_real_rows_passed_as_unseen_are_refused():
    real, second, unseen = thirds("gbsg2")
    with pytest.raises(co.InputError, match="also in the real table"):
        audit(real, second, pd.concat([unseen, real[:60]]))


def test_unseen_rows_of_another_kind_are_pointed_out():
    real, made, unseen = (simulated(400, seed) for seed in range(3))
    assert (
        "differ from the real ones in 'age'"
        in audit(real, made, unseen.assign(age=unseen["age"] + 8)).figures["notes"][0]
    )


@pytest.mark.parametrize(
    ("excess", "p", "visible", "limit", "status"),
    [
        (0.3, 0.001, 0.1, None, "fail"),
        (0.3, 0.02, 0.1, None, "cannot tell"),
        (0.1, 0.001, 0.05, None, "pass"),
        (0.1, 0.001, 0.05, 0.05, "fail"),
        (0.0, 0.5, 0.5, None, "cannot tell"),
    ],
)
def test_the_rule(excess, p, visible, limit, status):
    limits = read_limits(None if limit is None else {"membership": limit})
    assert judge([Finding("membership", "", excess, p, visible)], limits)[0].status == status
