"""Tables, published figures and scores that the parts share."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cohorta as co

OUTCOME = ["time", "event"]
PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())


def read(data: Path, name: str, seed: int | None = None) -> pd.DataFrame:
    """With a `seed`, in random order and without the thesis's folds."""
    folder = "tabular" if name in ("adult", "diabetes") else "thesis"
    table = pd.read_csv(data / folder / f"{name}.csv")
    if seed is None:
        return table
    return table.drop(columns="fold", errors="ignore").sample(frac=1, random_state=seed).reset_index(drop=True)


def fitted(model: Any, rows: pd.DataFrame) -> Any:
    return model.fit(rows.drop(columns=[*OUTCOME, "fold"], errors="ignore"), rows[OUTCOME])


def scores(model: Any, test: pd.DataFrame, cause: int = 1) -> tuple[float, float]:
    """Antolini's C and the integrated Brier score, at 100 times over all of the test rows' follow-up."""
    y, times = test[OUTCOME], np.linspace(test["time"].min(), test["time"].max() * 0.999, 100)
    if not (y["event"] == cause).any():
        return np.nan, np.nan
    risk = model.predict_incidence(test, times)
    return (
        co.metrics.antolini_concordance(y, risk, times, cause=cause),
        co.metrics.integrated_brier_score(y, risk, times, cause=cause),
    )


def js(real: pd.DataFrame, generator: Any) -> float:
    return co.divergence(real, generator.sample(len(real), random_state=0), random_state=0).js


def beside(found: float, published: float | None, digits: int = 3) -> str:
    """Ours, then the thesis's in brackets."""
    return f"{found:.{digits}f}" + ("" if published is None else f" ({published:g})")
