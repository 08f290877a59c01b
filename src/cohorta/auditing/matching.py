"""Matching the columns and labels of tables that different tools wrote."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from cohorta.arrays import Floats
from cohorta.errors import InputError, quoted
from cohorta.table.identifiers import is_identifier
from cohorta.table.values import clean_text, label_key

# What a careful CSV writer puts before text that a spreadsheet would run.
_DEFUSED = re.compile(r"^'(?=\s*[=+\-@])")
_DECIMAL = re.compile(r"[+-]?\d{1,15}([.,]\d+)?")


def matched(table: pd.DataFrame, names: Sequence[str], optional: Collection[str], title: str) -> pd.DataFrame:
    """`table` under the real table's `names`. It may lack the `optional` ones, and may add an identifier."""
    loose: dict[str, list[str]] = {}
    for name in table.columns.difference(names, sort=False):
        loose.setdefault(_loose_name(name), []).append(name)
    found = {name: name for name in names if name in table}
    for name in names:
        if name not in table and len(loose.get(_loose_name(name), [])) == 1:
            found[loose.pop(_loose_name(name))[0]] = name
    lacking = [name for name in names if name not in found.values() and name not in optional]
    added = [name for name in table if name not in found and not is_identifier(table[name], by_name_only=True)]
    if lacking or added:
        differences = [f"{verb} {quoted(own, 50)}" for verb, own in (("lacks", lacking), ("adds", added)) if own]
        raise InputError(
            f"The tables' columns differ: the {title} table {', and '.join(differences)}. Rename those columns, "
            "or leave them out with `exclude=`."
        )
    return table[list(found)].rename(columns=found)


def without(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """`table` less those of `names` that it has, however it spells them."""
    keys = set(map(_loose_name, set(names).difference(table.columns)))
    return table[[name for name in table if name not in names and _loose_name(name) not in keys]]


def _loose_name(name: str) -> str:
    """R writes 'capital-gain' as 'capital.gain'."""
    return re.sub(r"[\s_.\-]+", "", label_key(_DEFUSED.sub("", name)))


def shared_codes(columns: Sequence[pd.Series]) -> tuple[list[Floats], list[str]]:
    """Each column as positions in one list of labels, NaN where missing. The first column's spelling is kept."""
    factorized = [pd.factorize(cells) for cells in columns]
    texts = [clean_text(pd.Series(np.asarray(labels, dtype=object), dtype=object)) for _, labels in factorized]
    # Genotypes AA, Aa and aa differ only in case, and merging them would leave nothing.
    fold_case = len({_label_key(label, True) for label in texts[0].dropna()}) > 1 or texts[0].count() < 2
    keys = [text.map(lambda label: _label_key(label, fold_case), na_action="ignore") for text in texts]
    spelling: dict[str, str] = {}
    for (codes, _), text, own in zip(factorized, texts, keys, strict=True):
        commonest = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(text)), kind="stable")
        for key, label in zip(own.take(commonest).dropna(), text.take(commonest).dropna(), strict=True):
            spelling.setdefault(key, label)
    position = {key: float(place) for place, key in enumerate(sorted(spelling))}
    lookups = [np.array([position.get(key, np.nan) for key in own] + [np.nan]) for own in keys]
    labels = [spelling[key].removesuffix(".0") for key in position]
    return [lookup[codes] for lookup, (codes, _) in zip(lookups, factorized, strict=True)], labels


def _label_key(label: str, fold_case: bool) -> str:
    """Many tools read the code 01234 as a number, and write it back as 1234.0."""
    key = label_key(_DEFUSED.sub("", label), fold_case)
    return f"{float(key.replace(',', '.')):.15g}" if _DECIMAL.fullmatch(key) else key


def loose_names(cells: pd.Series) -> pd.Series:
    """One spelling for each identifier or text, quickly enough for a million different ones."""
    text = clean_text(cells).str.lower().str.replace(r"\s+", " ", regex=True)
    return text.str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True).reset_index(drop=True)
