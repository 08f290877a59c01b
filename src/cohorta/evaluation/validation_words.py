"""A validation in sentences and rows of text, for its page and for the terminal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cohorta.evaluation.validation import EVERYONE, Validation
from cohorta.report.numbers import interval
from cohorta.table.outcome import cause_title

_TITLES = {"observed_over_expected": "Observed / expected", "slope": "Slope", "c": "C", "auc": "AUC", "brier": "Brier"}


def score_rows(scores: pd.DataFrame, metrics: tuple[str, ...]) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text, which begin with the levels of the index."""
    header = [*(str(name).capitalize() for name in scores.index.names), "Events"]
    shares = ("observed", "predicted") if "observed_over_expected" in metrics else ()
    rows = []
    for key, row in scores.iterrows():
        labels = [
            f"{part:.6g}" if isinstance(part, float) else part for part in (key if isinstance(key, tuple) else [key])
        ]
        risks = [interval(row[name], np.nan, np.nan, form=".1%") for name in shares]
        figures = [
            interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], form=".3f" if name == "brier" else ".2f")
            for name in metrics
        ]
        rows.append([*labels, f"{row['events']:,.0f}", *risks, *figures])
    return header + [name.capitalize() for name in shares] + [_TITLES[name] for name in metrics], rows


def findings(result: Validation) -> Iterator[str]:
    """For each cause, a sentence at the last of the times, and at any earlier one that shows a fault."""
    y = result.outcome
    for cause in y.causes:
        for time, row in result.scores.xs(EVERYONE).xs(cause).iterrows():
            if not (faults := _faults(row)) and time != result.times[-1]:
                continue
            start = f"{cause_title(y.columns, cause)}, by" if len(y.causes) > 1 else "By"
            when = f"{time:.6g} after entry" if result.from_entry else f"{y.columns.get('time', 'time')} = {time:.6g}"
            if np.isnan(row["c"]):
                yield f"{start} {when}: too few events to judge."
                continue
            verdict = f"The risks are {' and '.join(faults)}." if faults else "No clear fault in their level or spread."
            figures = f"predicted {row['predicted']:.1%}, observed {row['observed']:.1%}, C {row['c']:.2f}"
            yield f"{start} {when}: {figures}. {verdict}"


def _faults(row: pd.Series) -> list[str]:
    found = {
        "too low": row["observed_over_expected_lower"] > 1,
        "too high": row["observed_over_expected_upper"] < 1,
        "too spread out": row["slope_upper"] < 1,
        "too timid": row["slope_lower"] > 1,
    }
    return [fault for fault in found if found[fault]]
