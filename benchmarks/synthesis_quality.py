"""What synthetic tables keep.

    python -m benchmarks.synthesis_quality survival TABLE.csv [...]   curves, hazard ratios and C, over five splits
    python -m benchmarks.synthesis_quality scarce TABLE.csv [...]     the methods for 100 and 300 rows
    python -m benchmarks.synthesis_quality privacy TABLE.csv [...]    what epsilon costs (one run each)

For `survival`, each table has covariates, `time` and a 0/1 `event`.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import cohorta as co
from benchmarks.tables import load
from benchmarks.timing import print_header, print_row

SEEDS = range(5)


def split(table: pd.DataFrame, rows: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    shuffled = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    return shuffled[:rows], shuffled[rows:]


def cox(table: pd.DataFrame) -> co.CoxPH:
    return co.CoxPH(imputations=5).fit(table, co.outcome(table, "time", "event"))


def overlap(first: co.CoxPH, second: co.CoxPH) -> float:
    """Karr's overlap of the 95% intervals, averaged over terms: 1 if they coincide, and 0 if they do not meet."""
    one, other = (np.log(model.summary()[["lower", "upper"]]) for model in (first, second))
    shared = (np.minimum(one["upper"], other["upper"]) - np.maximum(one["lower"], other["lower"])).clip(lower=0)
    return float(np.mean(sum(shared / (part["upper"] - part["lower"]) for part in (one, other)) / 2))


def survival_figures(table: pd.DataFrame, seed: int) -> list[float]:
    """The generator sees 70% of the rows. The Cox models are fitted on as many synthetic rows as it saw."""
    train, unseen = split(table, round(0.7 * len(table)), seed)
    generator = co.VAEBGM(time="time", event="event", random_state=seed).fit(train)
    times = np.linspace(0, train["time"].quantile(0.9), 200)
    curves = [co.kaplan_meier(rows).at(times)["survival"] for rows in (train, generator.sample(50_000))]
    real, made = cox(train), cox(generator.sample(len(train)))
    resampled = cox(train.sample(frac=1, replace=True, random_state=seed))
    scores = [model.score(unseen, unseen) for model in (real, made)]
    return [(curves[0] - curves[1]).abs().max(), overlap(real, made), overlap(real, resampled), *scores]


def detection(real: pd.DataFrame, made: pd.DataFrame) -> float:
    """The AUC of boosted trees at telling the two apart; 0.5 is ideal."""
    rows = pd.concat([real, made], ignore_index=True).dropna(axis=1, how="all")
    rows = rows.astype({name: "category" for name, cells in rows.items() if cells.dtype.kind not in "if"})
    judge = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    return float(cross_val_score(judge, rows, np.arange(len(rows)) >= len(real), cv=3, scoring="roc_auc").mean())


def closer(train: pd.DataFrame, unseen: pd.DataFrame, made: pd.DataFrame) -> float:
    """The share of synthetic rows nearer to a training row than to any of as many unseen rows; 0.5 is no copying."""
    rows = pd.concat([train, unseen[: len(train)], made], ignore_index=True)
    numbers = rows.select_dtypes("number")
    labels = [0.5 * pd.get_dummies(rows[name]) for name in rows.columns.difference(numbers.columns)]
    points = np.split(
        np.hstack([numbers.rank(pct=True).fillna(0.5), numbers.isna(), *labels]), [len(train), 2 * len(train)]
    )
    to_train, to_unseen = (cdist(points[2], part, "cityblock").min(axis=1) for part in points[:2])
    return float(np.mean((np.sign(to_unseen - to_train) + 1) / 2))


def column_gap(real: pd.DataFrame, made: pd.DataFrame) -> float:
    """The mean over columns of the Kolmogorov-Smirnov or the total variation distance; 1 for an empty column."""
    gaps = []
    for name, cells in real.items():
        if made[name].isna().all():
            gaps.append(1.0)
        elif cells.dtype.kind in "if":
            gaps.append(ks_2samp(cells.dropna(), made[name].dropna(), method="asymp").statistic)
        else:
            shares = [part.value_counts(normalize=True, dropna=False) for part in (cells, made[name])]
            gaps.append(shares[0].sub(shares[1], fill_value=0).abs().sum() / 2)
    return float(np.mean(gaps))


def survival(paths: list[str]) -> None:
    print_header(["Table", "Largest KM gap", "Overlap", "Bootstrap's", "Ratio", "C, real", "C, synthetic", "Loss in C"])
    for path in paths:
        gap, made, resampled, real_c, made_c = np.mean([survival_figures(load(path), seed) for seed in SEEDS], axis=0)
        print_row([Path(path).stem, gap, made, resampled, made / resampled, real_c, made_c, real_c - made_c])


def scarce(paths: list[str]) -> None:
    """Each cell is detection, then the share closer to training rows, as means over three seeds.

    The methods train five first models, a starting one and a last one, so the equal-budget baseline gets seven.
    """
    methods = {"One model": {"scarce": None}, "Best of 7": {"scarce": None, "seeds": 7}}
    methods |= {name: {"scarce": name} for name in ("pretrain", "average", "maml", "drs")}
    print_header(["Table", "Rows", *methods])
    for path in paths:
        for rows in (100, 300):
            figures = []
            for seed in SEEDS[:3]:
                train, unseen = split(load(path), rows, seed)
                samples = [co.VAEBGM(random_state=seed, **own).fit(train).sample(1000) for own in methods.values()]
                figures.append([(detection(unseen[:1000], made), closer(train, unseen, made)) for made in samples])
            print_row([Path(path).stem, rows, *("{:.3f}, {:.2f}".format(*pair) for pair in np.mean(figures, axis=0))])


def privacy(paths: list[str]) -> None:
    print_header(["Table", "Rows", "Epsilon", "Spent", "Detection AUC", "Mean column distance"])
    for path in paths:
        train, unseen = split(table := load(path), round(0.7 * len(table)), 0)
        for epsilon in (1, 3, 10, None):
            model = co.VAEBGM(epsilon=epsilon, random_state=0).fit(train)
            made, spent = model.sample(len(unseen)), model.privacy_["epsilon"] if model.privacy_ else "-"
            print_row(
                [
                    Path(path).stem,
                    len(train),
                    epsilon or "None",
                    spent,
                    detection(unseen, made),
                    column_gap(unseen, made),
                ]
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"survival": survival, "scarce": scarce, "privacy": privacy}[sys.argv[1]](sys.argv[2:])
