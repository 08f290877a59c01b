"""Tables to audit."""

import numpy as np
import pandas as pd

import cohorta as co
from tests.reference import path_of

GBSG2_OUTCOME = {"time": "time", "event": "cens", "censored": 0}


def thirds(name, seed=0):
    """Real rows, a second real part, and unseen rows."""
    table = co.read_table(path_of(name)).sample(frac=1, random_state=seed)
    return [table[part::3].reset_index(drop=True) for part in range(3)]


def simulated(rows, seed, effect=0.7):
    """Labels, a date, missing cells, and an outcome on which treatment has a log hazard ratio of `effect`."""
    rng = np.random.default_rng(seed)
    age, treated = rng.normal(60, 10, rows).round(), rng.random(rows) < 0.5
    event, end = rng.exponential(1000 / np.exp(effect * treated + 0.04 * (age - 60))), rng.uniform(0, 3000, rows)
    return pd.DataFrame(
        {
            "age": age.astype(int),
            "arm": np.where(treated, "Treated", "Control"),
            "stage": rng.choice(["I", "II", "III"], rows, p=[0.5, 0.3, 0.2]),
            "marker": np.where(rng.random(rows) < 0.2, np.nan, (age / 20 + rng.normal(0, 0.3, rows)).round(3)),
            "admitted": pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(2000, size=rows), unit="D"),
            "days": np.ceil(np.minimum(event, end)).astype(int),
            "died": (event <= end).astype(int),
        }
    )


def audit(*tables, **options):
    """With trees alone, which is quicker."""
    return co.audit(*tables, discriminator="trees", **options)


def statuses(result):
    return [verdict.status for verdict in result.verdicts.values()]
