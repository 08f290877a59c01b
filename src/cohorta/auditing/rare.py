"""Single values that could point to a patient: rare labels and numbers, identifiers and free text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binom

from cohorta.arrays import Bools
from cohorta.auditing.copies import Holders
from cohorta.auditing.tables import Rows, Tables
from cohorta.auditing.tally import Tally, shown_count
from cohorta.auditing.verdicts import NO_UNSEEN, Finding, rate_p
from cohorta.errors import InputError, counted, quoted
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


def reused_names(tables: Tables) -> tuple[list[Reuse], list[Finding], list[str]]:
    """Real identifiers and free text in the synthetic table, and a note on each column that only counts its rows."""
    reuses, findings, notes = [], [], []
    for name, made in tables.synthetic.names.items():
        if _is_numbering(made):
            if made.isin(tables.real.names[name].dropna()).any():
                notes.append(
                    f"The synthetic {quoted([name])} counts up from the start, so its matches are not counted."
                )
            continue
        real = _reappearing(tables.real, name, made)
        unseen = _reappearing(tables.unseen, name, made) if tables.unseen and name in tables.unseen.names else None
        if not real.total:
            continue
        reuses.append(Reuse(name, real, unseen))
        chance = max(_chance(tables.real, name, made), unseen.share if unseen else 0)
        text = f"{str(real).capitalize()} real values of {quoted([name])} are in the synthetic table"
        text += "." if unseen is None else f"; by chance, {unseen} unseen values are."
        p = len(tables.synthetic.names) * binom.sf(real.count - 1, real.total, chance)
        unexplained = real.count and not (unseen and unseen.count)
        findings.append(
            Finding("identifiers", text, real.share - chance, p, 0, "cannot tell" if unexplained else "pass")
        )
    return reuses, findings, notes


def _held(rows: Rows, name: str) -> pd.Series:
    """By value, how many patients hold it."""
    return pd.DataFrame({"value": rows.names[name], "patient": rows.patients}).drop_duplicates()["value"].value_counts()


def _reappearing(rows: Rows, name: str, made: pd.Series) -> Tally:
    held = _held(rows, name)
    return Tally.of(pd.Index(made.dropna().unique()).get_indexer(held.index[held < RARE_BELOW]) >= 0)


def _chance(real: Rows, name: str, made: pd.Series) -> float:
    """How often a real value would be met by other patients' values, or by numbers drawn from the same range."""
    held = _held(real, name)
    shared = np.mean(held[held < RARE_BELOW] > 1) * len(made) / len(real)
    numbers = _numbers(pd.Series(held.index))
    if numbers is None:
        return float(min(2 * shared, 1))
    drawn = _numbers(made.dropna().drop_duplicates())
    inside = 0 if drawn is None else np.count_nonzero((drawn >= numbers.min()) & (drawn <= numbers.max()))
    return float(min(max(2 * shared, inside / (np.ptp(numbers) + 1)), 0.9))


def _numbers(keys: pd.Series) -> np.ndarray | None:
    return keys.astype(float).to_numpy() if len(keys) and keys.str.fullmatch(r"\d{1,15}").all() else None


def _is_numbering(keys: pd.Series) -> bool:
    """Whether the values are 1, 2, 3 and so on, with or without a prefix, as a tool numbers new rows."""
    numbers = _numbers(keys.dropna().drop_duplicates().str.replace(r"^\D+", "", regex=True))
    return numbers is not None and numbers.min() <= 1 and np.ptp(numbers) + 1 == len(numbers) > 1


def without_shared_patients(tables: Tables) -> tuple[Tables, list[str]]:
    """An unseen row of a patient whom the generator saw is not unseen."""
    name, unseen = tables.patient, tables.unseen
    if unseen is None or name is None or name not in unseen.names:
        return tables, []
    if _is_numbering(unseen.names[name]) and _is_numbering(tables.real.names[name]):
        return tables, []
    shared: Bools = unseen.names[name].isin(tables.real.names[name].dropna()).to_numpy()
    if not shared.any():
        return tables, []
    if (left := unseen.holders(~shared)) < 2 * RARE_BELOW:
        raise InputError(
            f"By {name!r}, the unseen table has only {counted(left, 'patient')} who are not in the real table too. "
            "Keep whole patients aside, not rows."
        )
    rows = Tally.of(shared, unseen)
    note = (
        f"{str(rows).capitalize()} unseen rows are left out: by {quoted([name])}, their patients are in the real table."
    )
    return tables.with_unseen(~shared), [note]
