"""Are planted subgroups found, and does noise show none? `python -m benchmarks.subgroup_recovery`."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import cohorta as co
from benchmarks.timing import print_header, print_row

# The rows, the subgroups, the columns in which they differ, the other columns, and the gap in standard deviations.
DESIGNS = [
    (600, 2, 3, 5, 3.0),
    (600, 3, 4, 4, 3.0),
    (1500, 3, 3, 12, 4.0),
    (1500, 4, 8, 4, 2.5),
    (3000, 5, 10, 10, 3.0),
]
COHORTS, NOISE_COHORTS = 4, 60


def planted(
    rows: int, count: int, telling: int, others: int, gap: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Each telling column is raised by `gap` in one subgroup. Hazards span a factor of 6; with no gap, none."""
    rng = np.random.default_rng(seed)
    group, x = rng.integers(count, size=rows), rng.normal(size=(rows, telling + others))
    x[:, :telling] += gap * (group[:, None] == np.arange(telling) % count)
    X = pd.DataFrame(x).add_prefix("x").assign(sex=rng.choice(["f", "m"], rows))
    return X, _outcome(6 ** (bool(gap) * group / (count - 1)), rng), group


def by_rule(rows: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """No clusters: patients with both of two traits have six times the hazard."""
    rng = np.random.default_rng(seed)
    X = (
        pd.DataFrame(rng.normal(size=(rows, 6)))
        .add_prefix("x")
        .assign(a=rng.random(rows) < 0.5, b=rng.random(rows) < 0.5)
    )
    group = (X["a"] & X["b"]).to_numpy(int)
    return X, _outcome(6.0**group, rng), group


def _outcome(hazard_ratio: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    time, end = rng.exponential(10 / hazard_ratio), rng.uniform(1, 10, len(hazard_ratio))
    return pd.DataFrame({"time": np.minimum(time, end), "event": (time <= end).astype(int)})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Rows", "Subgroups", "Telling and other columns", "Gap", "Number found", "Adjusted Rand index"])
    for design in [*DESIGNS, (1500, 2, 2, 5, "by a rule")]:
        found, agreement = [], []
        for seed in range(100, 100 + COHORTS):
            X, y, truth = planted(*design, seed) if design in DESIGNS else by_rule(design[0], seed)
            result = co.subgroups(X, y, random_state=seed)
            found.append(str(len(result.centres)))
            agreement.append(adjusted_rand_score(truth[result.held_out], result.labels[result.held_out]))
        print_row(
            [*design[:2], f"{design[2]}, {design[3] + 1}", design[4], ", ".join(found), float(np.mean(agreement))]
        )

    held_out, forming = [], []
    for seed in range(NOISE_COHORTS):
        X, y, _ = planted(400, 2, 0, 20, 0.0, seed)
        result = co.subgroups(X, y, random_state=seed)
        held_out.append(result.tests["p"].iloc[0])
        forming.append(co.logrank_test(y[~result.held_out], result.labels[~result.held_out]).p)
    print_header(["Noise cohorts", "p < 0.05 on held-out rows", "On the rows that formed the groups"])
    print_row([NOISE_COHORTS, int(np.sum(np.array(held_out) < 0.05)), int(np.sum(np.array(forming) < 0.05))])
