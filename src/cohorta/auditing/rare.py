"""Single values that could point to a patient: rare labels and numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorta.auditing.copies import Holders
from cohorta.auditing.tables import Tables
from cohorta.auditing.tally import Tally, shown_count
from cohorta.auditing.verdicts import NO_UNSEEN, Finding, rate_p
from cohorta.errors import quoted
from cohorta.table.schema import RARE_BELOW

_MAX_PATIENTS = 50_000


@dataclass(frozen=True)
class Reuse:
    """Of the patients with a rare value in a column, those whose value is in the synthetic table."""

    column: str
    real: Tally
    unseen: Tally | None


def rare_values(tables: Tables, rng: np.random.Generator) -> tuple[list[Reuse], list[Finding]]:
    """A value is rare if fewer than five real and unseen patients hold it."""
    sides = list(filter(None, (tables.real, tables.unseen)))
    pooled = tables.real if tables.unseen is None else tables.real.joined(tables.unseen)
    chosen = [rows.one_each(_MAX_PATIENTS, rng) for rows in sides]
    reuses, findings = [], []
    for index, feature in enumerate(tables.features):
        held, made = Holders(pooled.values[:, index], pooled.patients), pd.unique(tables.synthetic.values[:, index])
        cells = (rows.values[own, index] for rows, own in zip(sides, chosen, strict=True))
        real, *unseen = (Tally.of(np.isin(own[(held(own) < RARE_BELOW) & ~np.isnan(own)], made)) for own in cells)
        if real.total:
            reuses.append(Reuse(feature.name, real, unseen[0] if unseen else None))
        labels = np.intersect1d(made[made >= feature.common], tables.real.values[:, index] if feature.labels else [])
        if count := int(np.sum(held(labels) < RARE_BELOW)):
            text = (
                f"{quoted([feature.name])} shows labels that fewer than {RARE_BELOW} real patients hold "
                f"({shown_count(count)} of them). Unless they are public anyway, they tell that such patients exist."
            )
            findings.append(Finding("rare_values", text, at_best="cannot tell"))
    if tables.unseen is None:
        return reuses, findings or [Finding.unmeasured("rare_values", NO_UNSEEN)]
    findings += [_finding(own.column, own.real, own.unseen, len(reuses)) for own in reuses if own.unseen is not None]
    return reuses, findings or [Finding("rare_values", "No real patient has a rare value.")]


def _finding(column: str, real: Tally, unseen: Tally, tests: int) -> Finding:
    text = (
        f"Of the real patients with a rare value of {quoted([column])}, {real} find it in the synthetic table; by "
        f"chance, {unseen} unseen patients do."
    )
    p = tests * rate_p(real.count, real.total, unseen.count, unseen.total)
    excess = (real.share - unseen.share) / max(1 - unseen.share, 0.1)
    return Finding("rare_values", text, excess if p < 1 else -1 / (1 + real.total), p)
