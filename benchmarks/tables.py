"""Real tables, which are given by their paths."""

import pandas as pd


def load(path: str) -> pd.DataFrame:
    return pd.read_csv(path).drop(columns="fold", errors="ignore")
