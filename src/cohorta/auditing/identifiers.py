"""Real identifiers and free text that reappear, in any column of the synthetic table that holds such values."""

import re

import numpy as np
import pandas as pd
from scipy.stats import binom

from cohorta.arrays import Bools
from cohorta.auditing.rare import Reuse
from cohorta.auditing.tables import MIN_PATIENTS, Rows, Tables
from cohorta.auditing.tally import FEW, Tally
from cohorta.auditing.verdicts import Finding
from cohorta.errors import InputError, counted, quoted
from cohorta.table.schema import RARE_BELOW

_LAST_NUMBER = re.compile(r"(.*\D|)(\d{1,15})(\D*)")
_NUMBERED_VALUES = 3000
_NEIGHBOURS = (-3, -2, -1, 1, 2, 3)


def reused_identifiers(tables: Tables) -> tuple[list[Reuse], list[Finding], list[str]]:
    """The notes name the synthetic table's own identifiers, and any column that only counts its rows."""
    reuses, findings, notes = [], [], []
    real, unseen = _held(tables.real), {} if tables.unseen is None else _held(tables.unseen)
    if added := [name for name in tables.synthetic.texts if name not in tables.real.texts]:
        use = "searched for real identifiers and text" if real else "the real table has no identifier to search for"
        notes.append(f"Only the synthetic table has {quoted(added, 50)}: not compared, and {use}.")
    columns = {name: made for name, made in tables.synthetic.texts.items() if made.count()}
    for column, made in columns.items():
        values = pd.Index(made.dropna().unique())
        if _is_numbering(made):
            if any(held.index.isin(values).any() for held in real.values()):
                notes.append(
                    f"The synthetic {quoted([column])} counts up from the start, so its matches are not counted."
                )
            continue
        for name, held in real.items():
            title = name if name == column else f"{name} in {column}"
            reuse = Reuse(title, _met(held, values), _met(unseen[name], values) if name in unseen else None)
            if reuse.real.count or (reuse.real.total and (name == column or column in added)):
                chance = _chance(held, values, len(made) / len(tables.real), reuse)
                reuses.append(reuse)
                findings.append(_finding(name, column, reuse, *chance, len(columns) * len(real)))
    return reuses, findings, notes


def _finding(name: str, column: str, reuse: Reuse, chance: float, ordinary: bool, tests: int) -> Finding:
    real, unseen = reuse.real, reuse.unseen
    text = f"{str(real).capitalize()} real values of {quoted([name])} are in the synthetic "
    text += "table" if name == column else quoted([column])
    if unseen is None:
        text += "."
    elif unseen.count and not ordinary:
        text += f", and so are {unseen} unseen values, which chance does not explain."
    else:
        text += f"; by chance, {unseen} unseen values are."
    p = tests * binom.sf(real.count - 1, real.total, chance)
    return Finding("identifiers", text, real.share - chance, p, 0, "pass" if ordinary else "cannot tell")


def _held(rows: Rows) -> dict[str, pd.Series]:
    """For each column that has values, how many patients hold each."""
    return {
        name: pd.DataFrame({"value": keys, "patient": rows.patients}).drop_duplicates()["value"].value_counts()
        for name, keys in rows.texts.items()
        if keys.count()
    }


def _met(held: pd.Series, values: pd.Index) -> Tally:
    return Tally.of(values.get_indexer(held.index[held < RARE_BELOW]) >= 0)


def _chance(held: pd.Series, values: pd.Index, size_ratio: float, reuse: Reuse) -> tuple[float, bool]:
    """How often a rare real value is met by chance, and whether the unseen values show such matches to be ordinary.

    Unseen values may have leaked too, so they count only as far as shared values or crowded numbers explain them.
    """
    if not reuse.real.count:
        return 0.0, True
    rare, seen = reuse.real.total, reuse.unseen.share if reuse.unseen else 0.0
    # By Good and Turing's rule, another table of this size holds a rare value about `repeats / rare` times.
    repeats, near = held[(held > 1) & (held <= RARE_BELOW)].sum(), _neighbours_met(held.index, values)
    by_sharing = (repeats + 4 * np.sqrt(repeats + 1)) / rare * len(values) / len(held)
    most = max(by_sharing, near + 3 * np.sqrt((near * (1 - near) + 1 / rare) / rare))
    shared = 2 * np.mean(held[held < RARE_BELOW] > 1) * size_ratio
    # The unseen share is noisy, so within its error the neighbours' share may stand for it.
    crowded = min(near, seen + 3 * np.sqrt(seen / max(reuse.unseen.total, 1))) if reuse.unseen else 0.0
    chance = max(min(max(shared, seen), most, 1), crowded, _range_filled(held.index, values))
    return float(chance), bool(repeats or near or chance > seen) and 0 < seen <= 2 * max(most, chance)


def _range_filled(real: pd.Index, values: pd.Index) -> float:
    """For plain numbers, the share of the real range that `values` take up."""
    numbers, drawn = _numbers(pd.Series(real)), _numbers(pd.Series(values))
    if numbers is None or drawn is None:
        return 0.0
    return float(min(np.sum((drawn >= numbers.min()) & (drawn <= numbers.max())) / (np.ptp(numbers) + 1), 0.9))


def _neighbours_met(real: pd.Index, values: pd.Index) -> float:
    """How often `values` hold what is a few steps from a real value, as H1233 and H1236 are from H1234."""
    some = real[:: -(-len(real) // _NUMBERED_VALUES)]
    parts = [found.groups() for key in some if (found := _LAST_NUMBER.fullmatch(key))]
    if not parts:
        return 0.0
    step = max(int(np.gcd.reduce(np.diff([int(digits) for _, digits, _ in parts]))), 1)
    spellings = [
        f"{head}{int(digits) + step * shift:0{width}d}{tail}"
        for head, digits, tail in parts
        for shift in _NEIGHBOURS
        for width in (1, len(digits))
    ]
    return float(
        (values.get_indexer(pd.Index(spellings)) >= 0).reshape(-1, 2).any(axis=1).sum() / len(_NEIGHBOURS) / len(some)
    )


def _numbers(keys: pd.Series) -> np.ndarray | None:
    return keys.astype(float).to_numpy() if len(keys) and keys.str.fullmatch(r"\d{1,15}").all() else None


def _is_numbering(keys: pd.Series) -> bool:
    """Whether the values are 1, 2, 3 and so on, after one shared prefix or none, as a tool numbers new rows."""
    distinct = keys.dropna().drop_duplicates()
    numbers = _numbers(distinct.str.replace(r"^\D+", "", regex=True))
    if numbers is None or distinct.str.replace(r"\d+$", "", regex=True).nunique() > 1:
        return False
    return bool(numbers.min() <= 1 and np.ptp(numbers) + 1 == len(numbers) > 1)


def without_shared_patients(tables: Tables) -> tuple[Tables, list[str]]:
    """An unseen row of a patient whom the generator saw is not unseen."""
    name, unseen = tables.patient, tables.unseen
    if unseen is None or name is None or name not in unseen.texts:
        return tables, []
    if _is_numbering(unseen.texts[name]) and _is_numbering(tables.real.texts[name]):
        return tables, []
    shared: Bools = unseen.texts[name].isin(tables.real.texts[name].dropna()).to_numpy()
    if not shared.any():
        return tables, []
    if (left := unseen.holders(~shared)) < MIN_PATIENTS:
        raise InputError(
            f"By {name!r}, the unseen table has only {counted(left, 'patient')} who are not in the real table too. "
            "Keep whole patients aside, not rows."
        )
    hidden = Tally.of(shared, unseen).hidden  # With their total, the rows that remain would give a small count away.
    rows = f"The unseen rows of {FEW} patients" if hidden == FEW else f"{shared.sum():,} unseen rows"
    return tables.with_unseen(~shared), [f"{rows} are left out: by {quoted([name])}, they are in the real table too."]
