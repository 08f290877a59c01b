"""One site's real rows, read under the study's names. Nothing here sends anything."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Ints
from cohorta.errors import InputError, quoted
from cohorta.federated.messages import Summary
from cohorta.federated.study import Policy, Study
from cohorta.federated.summaries import summarise
from cohorta.synthesis.columns import KINDS, read_fields, stated_kinds
from cohorta.table.choices import renamed
from cohorta.table.cohort import deal_folds
from cohorta.table.events import MAX_CAUSES
from cohorta.table.frames import as_frame, find_columns, loose_name
from cohorta.table.outcome import Outcome, as_outcome, outcome
from cohorta.table.schema import Column, Schema, missing_codes
from cohorta.table.values import clean_text, day_comes_first, interpret, is_text, label_key

FOLDS = 5


class Site:
    """`table` is as the site holds it, less what is excluded. Its outcome and renamed columns have the study's names.

    Attributes:
        kinds: each column's kind. Only numbers, dates and categories are ever used.
        own_names: for a column whose name was changed, the site's own.
    """

    def __init__(self, name: str, table: Any, study: Study, policy: Policy) -> None:
        self.name, self.study, self.policy = name, study, policy
        self.table, self.own_names = _under_study_names(as_frame(table).reset_index(drop=True), study, policy)
        if len(set(map(loose_name, self.table))) < self.table.shape[1]:
            raise InputError("Two columns have names that differ only in case or spacing. Rename or exclude one.")

        self.labelled = [*_among(self.table, study.categorical), *filter(None, [study.event, study.by])]
        stated = {
            name: kind for name, kind in (study.settings.get("kinds") or {}).items() if _among(self.table, [name])
        }
        stated = dict.fromkeys(self.labelled, "category") | stated_kinds(self.table, stated)
        if study.model != "VAEBGM":
            self._check_outcome()
            stated |= dict.fromkeys(filter(None, [study.time, study.entry]), "number")
        fields, _, self.patients = read_fields(self.table, stated)
        self.kinds = {field.name: field.kind for field in fields}

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Bools) -> "Site":
        """Some of the rows, read as before."""
        if rows.all():
            return self
        part = self.holding(self.table[rows])
        part.patients = pd.factorize(self.patients[rows])[0]
        return part

    def holding(self, table: pd.DataFrame) -> "Site":
        """This site with other rows, one for each patient."""
        other = copy.copy(self)
        vars(other).pop("natural", None)
        other.table, other.patients = table.reset_index(drop=True), np.arange(len(table))
        return other

    @property
    def patient_count(self) -> int:
        return int(self.patients.max(initial=-1)) + 1

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.natural if name not in self.study.outcome_columns]

    @property
    def stated_kinds(self) -> dict[str, str]:
        """For a generator, so that it reads any part of the table, or more rows than it has, as the whole."""
        return {name: kind if kind in KINDS else "free text" for name, kind in self.kinds.items()}

    @cached_property
    def natural(self) -> pd.DataFrame:
        return natural_form(self.table, self.kinds)

    def rng(self, *purpose: int) -> np.random.Generator:
        """The same on every transport, and after a restart."""
        return np.random.default_rng([self.study.seed, self.study.sites.index(self.name), *purpose])

    def folds(self) -> Ints:
        """Five parts, by patient, with each ending spread evenly."""
        ending = (
            np.zeros(len(self), int) if self.study.event is None else pd.factorize(self.natural[self.study.event])[0]
        )
        return deal_folds(ending, self.patients, FOLDS, self.rng(0))

    def summary(self, columns: Iterable[str] | None = None) -> Summary:
        """Of the outcome and `columns`, or all that are used."""
        study = self.study
        table = self.natural if columns is None else self.natural[[*study.outcome_columns, *columns]]
        table = table.drop(columns=study.outcome_columns[2:])
        return summarise(table, self.kinds, self.patients, study.outcome_columns[:2], self.policy.small_counts)

    def outcome(self, endings: Iterable[str] = (), table: pd.DataFrame | None = None) -> Outcome:
        """The site's outcome, or that of a `table` in natural form. Other sites' `endings` count among the causes."""
        if table is None:
            return read_outcome(self.study, self.table, endings)
        return read_outcome(self.study, table, [*endings, *self.natural[self.study.event].unique()])

    def schema_of(self, columns: Iterable[Column]) -> Schema:
        """Under the site's own names, and with its way of spelling dates and missing numbers."""

        def own(column: Column) -> Column:
            kind, name = self.kinds.get(column.name), self.own_names.get(column.name, column.name)
            if kind == "date" and is_text(self.table[column.name]):
                return replace(column, name=name, dayfirst=day_comes_first(self.table[column.name]))
            return replace(column, name=name, na=missing_codes(self.table[column.name]) if kind == "number" else ())

        return Schema(tuple(map(own, columns)))

    def _check_outcome(self) -> None:
        """A gap in the codes may be a cause that this site lacks, so that is judged once the others are known."""
        labels = {label_key(label) for label in clean_text(self.table[self.study.event]).dropna().unique()}
        last = max((int(key) for key in labels if key.isascii() and key.isdigit()), default=0)
        gaps = range(1, last) if last <= MAX_CAUSES and not self.study.causes and not self.study.censored else ()
        y = self.outcome(map(str, gaps if "0" in labels else ()))
        if y.event.all() and len(labels) > 1 and "none" not in map(label_key, self.study.censored):
            raise InputError(
                f"Column {self.study.event!r} holds {quoted(sorted(labels))}, and none of them is the study's value "
                "for censored. Code it as the other sites do."
            )


def _under_study_names(table: pd.DataFrame, study: Study, policy: Policy) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table without what is excluded and with its follow-up as a length of time, and the names it had."""
    table = table.drop(columns=find_columns(table, policy.exclude))
    own = as_frame(renamed(table, dict(zip(find_columns(table, policy.rename), policy.rename.values(), strict=True))))
    required = [*study.outcome_columns, *filter(None, [study.by, study.start])]
    own = renamed(own, dict(zip(find_columns(own, required), required, strict=True)))
    names = {new: old for old, new in zip(table, own, strict=True) if new != old}
    if study.start is not None:
        dates = own[[name for name in (study.time, study.entry, study.start) if name]]
        days = outcome(
            dates.assign(**{str(study.event): 0}), study.time, study.event, "0", entry=study.entry, start=study.start
        )
        own = own.drop(columns=study.start).assign(**{str(study.time): days["time"]})
        own = own if study.entry is None else own.assign(**{study.entry: days.get("entry", 0.0)})
    return own.drop(columns=[name for name in _among(own, study.exclude) if name not in required]), names


def _among(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """A site need not have every column that the study names."""
    keys = set(map(loose_name, names))
    return [name for name in table if loose_name(name) in keys]


def read_outcome(study: Study, table: pd.DataFrame, endings: Iterable[str] = ()) -> Outcome:
    """The `endings`, and those that the study names, are read as if the table had them too."""
    labels = [*endings, *(label for label in study.censored if label_key(label) != "none"), *study.causes]
    times = [name for name in (study.time, study.entry) if name in table]
    frame = interpret(table[times]).assign(**{str(study.event): as_labels(table[study.event])})
    copies = frame.iloc[[frame[times[0]].notna().argmax()] * len(labels)]
    frame = pd.concat([frame, copies.assign(**{str(study.event): labels})], ignore_index=True) if labels else frame
    entry = study.entry if study.entry in times else None
    y = outcome(frame, str(study.time), study.event, study.censored or None, causes=study.causes or None, entry=entry)
    return as_outcome(y)[: len(table)]


def natural_form(table: pd.DataFrame, kinds: Mapping[str, str]) -> pd.DataFrame:
    """The used columns: numbers as floats in their own unit, dates as days since 1970, and labels as text."""
    typed = interpret(table, [name for name in table if kinds[name] in ("number", "date")])
    columns = {
        name: as_labels(table[name])
        if kind == "category"
        else Column(name, "date" if kind == "date" else "number").read(typed[name], report=False)
        for name, kind in kinds.items()
        if kind in ("number", "date", "category") and name in table
    }
    return pd.DataFrame(columns, table.index)


def as_labels(cells: pd.Series) -> pd.Series:
    text = clean_text(cells)
    text = text.str.removesuffix(".0") if getattr(cells.dtype, "categories", cells).dtype.kind == "f" else text
    return text.astype(object).where(text.notna(), None)
