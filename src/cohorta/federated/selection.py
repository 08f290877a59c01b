"""Which of the other sites' synthetic rows a site learns from."""

import numpy as np
from scipy.special import chdtrc
from sklearn.neighbors import NearestNeighbors

from cohorta.arrays import Floats, Ints

_BINS = 8
_MOST_COLUMNS = 10
_LEVEL = 0.01


def nearest_half(own: Floats, candidates: Floats) -> Ints:
    """The thesis's biased selection: the candidates that lie nearest to one of the site's own rows."""
    distance = NearestNeighbors(n_neighbors=1).fit(own).kneighbors(candidates)[0][:, 0]
    return np.sort(np.argsort(distance, kind="stable")[: -(-len(candidates) // 2)])


def like_own(own: Floats, candidates: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` candidates at random, weighted to match the site in any column in which it clearly differs.

    Without that, a children's hospital would learn to generate adults. The weights are raked, the worst column first.
    """
    columns = [_binned(*pair) for pair in zip(own.T, candidates.T, strict=True)]
    weights = np.ones(len(candidates))
    for _ in range(_MOST_COLUMNS if columns else 0):
        tests = [_misfit(mine, np.bincount(theirs, weights, len(mine))) for mine, theirs in columns]
        if (p := min(p for p, _ in tests)) > _LEVEL / len(columns):
            break
        worst = max(range(len(tests)), key=lambda index: (tests[index][0] == p, tests[index][1].var()))
        weights *= tests[worst][1][columns[worst][1]]
    chance = weights * min(count / weights.sum(), 1 / np.quantile(weights, 0.99))
    return np.flatnonzero(rng.random(len(weights)) < chance)


def _binned(own: Floats, candidates: Floats) -> tuple[Floats, Ints]:
    """The site's rows in each bin, and each candidate's bin. Missing cells have the last."""
    present = candidates[~np.isnan(candidates)]
    edges = np.unique(present)
    if len(edges) > 2 * _BINS:
        edges = np.unique(np.quantile(present, np.arange(1, _BINS) / _BINS, method="nearest"))
    mine, theirs = (np.where(np.isnan(v), len(edges) + 1, np.searchsorted(edges, v)) for v in (own, candidates))
    return np.bincount(mine, minlength=len(edges) + 2).astype(float), theirs


def _misfit(counts: Floats, weights: np.ndarray) -> tuple[float, Floats]:
    """The p-value of Pearson's test, and each bin's factor. Bins without candidates cannot be matched."""
    counts = counts * (weights > 0)
    expected = weights / weights.sum() * counts.sum()
    statistic = np.sum((counts - expected) ** 2 / (expected + 0.5))
    return float(chdtrc(max(np.count_nonzero(weights) - 1, 1), statistic)), (counts + 0.5) / (expected + 0.5)
