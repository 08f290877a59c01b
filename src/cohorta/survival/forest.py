"""A random survival forest on scikit-learn's regression trees."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from cohorta import settings
from cohorta.arrays import Floats, row_blocks
from cohorta.survival.bands import Weights
from cohorta.survival.bins import exposure
from cohorta.survival.trees import TreeModel, Trees
from cohorta.table.cohort import Cohort

# A tree grows on at most this many rows, so that time and the model's size level off.
_MAX_TREE_ROWS = 20_000
_SMOOTHING = 0.25  # The Gaussian kernel's width, as a share of the bins.
_HORIZONS = (0.2, 0.5, 1.0)


class SurvivalForest(TreeModel):
    """Trees split on log-rank scores, for every cause and at three horizons.

    A patient's hazard in each bin is the cohort's, times observed over expected events in the leaves that the
    patient falls in. That ratio is smoothed over neighbouring bins.
    """

    trees_: Trees
    leaf_events_: Floats  # Per row in the leaf: (leaves, causes, bins).
    leaf_exposure_: Floats

    _rules: ClassVar[Mapping[str, settings.Rule]] = {
        "trees": settings.whole(1, 10_000),
        "leaf_size": settings.whole(5, 10**9),
        "feature_share": settings.number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
        "bins": settings.whole(1, 1000),
        "random_state": settings.SEED,
        "n_jobs": settings.JOBS,
    }

    def __init__(
        self,
        *,
        trees: int = 100,
        leaf_size: int = 7,
        feature_share: float = 0.3,
        bins: int = 32,
        random_state: int | None = None,
        n_jobs: int = -1,
    ) -> None:
        self._keep(locals())

    def _fit(self, cohort: Cohort) -> None:
        y, inputs = cohort.outcome, self._learn_inputs(cohort)
        bins = self.bins_
        start, stop = bins.spans(y)
        cumulative = np.pad(np.cumsum(self.baseline_, axis=1), ((0, 0), (1, 0)))
        # A log-rank test is a comparison of mean martingale residuals, so least-squares splits on them serve.
        residuals = []
        for cause in y.causes_by_size:
            for horizon in np.ceil(np.multiply(_HORIZONS, len(bins))):
                first, last = (
                    np.interp(np.minimum(at, horizon), range(len(bins) + 1), cumulative[cause - 1])
                    for at in (start, stop)
                )
                residuals.append(((y.event == cause) & (stop <= horizon)) - (last - first))
        forest = RandomForestRegressor(
            self.trees,
            min_samples_leaf=max(self.leaf_size, round(min(len(y), _MAX_TREE_ROWS) ** 0.5 / 4)),
            max_features=float(self.feature_share),
            max_samples=min(len(y), _MAX_TREE_ROWS),
            random_state=np.random.default_rng(self.random_state).integers(2**32),
            n_jobs=self.n_jobs,
        ).fit(inputs, np.round(np.column_stack(residuals) * 2**20) / 2**20)  # Rounded, so that sums are exact.
        grown = [tree.tree_ for tree in forest.estimators_]
        self.trees_ = Trees.of(
            [(t.feature, t.threshold, t.children_left, t.children_right, t.missing_go_to_left) for t in grown]
        )

        leaves, cells = -self.trees_.feature.min(), len(y.causes) * len(bins)
        totals = np.zeros((leaves, cells + len(bins) + 1))
        cell = np.where(y.event > 0, (y.event - 1) * len(bins) + bins.index(y.time), -1)
        for rows in row_blocks(len(y), self.trees // 4 + totals.shape[1] // 4):
            reached = -1 - self.trees_.feature[forest.apply(inputs[rows]) + self.trees_.roots]
            at_risk = exposure(start[rows], stop[rows], len(bins))
            totals += _membership(reached, leaves).T @ np.column_stack(
                [cell[rows, None] == np.arange(cells), at_risk, np.ones(len(at_risk))]
            )
        means = (totals[:, :-1] / totals[:, -1:]).astype(np.float32)
        self.leaf_events_, self.leaf_exposure_ = means[:, :cells].reshape(leaves, -1, len(bins)), means[:, cells:]

    def _band_weights(self) -> Weights:
        return Weights(members=2.2, sampling=1.4, residual=0.8, curvature=7.0)

    def _members(self) -> list["SurvivalForest"]:
        """Small forests of ten trees."""
        roots = self.trees_.roots
        groups = np.array_split(roots, max(len(roots) // 10, 2))[:20]
        return [self._with(trees_=replace(self.trees_, roots=own)) for own in groups if len(own)]

    def _bin_hazards(self, inputs: Floats) -> Floats:
        member = _membership(self.trees_.leaves(inputs), len(self.leaf_exposure_))
        events = (member @ self.leaf_events_.reshape(member.shape[1], -1)).reshape(
            len(inputs), *self.leaf_events_.shape[1:]
        )
        expected = (member @ self.leaf_exposure_)[:, None] * self.baseline_
        place = np.arange(len(self.bins_)) / len(self.bins_)
        kernel = np.exp(-0.5 * ((place[:, None] - place) / _SMOOTHING) ** 2)
        return self.baseline_ * (events @ kernel + 1e-9) / (expected @ kernel + 1e-9)


def _membership(reached: np.ndarray, leaves: int) -> sparse.csr_array:
    """(rows, leaves): 1 for each leaf that a row reaches."""
    starts = np.arange(len(reached) + 1) * reached.shape[1]
    return sparse.csr_array((np.ones(reached.size), reached.ravel(), starts), (len(reached), leaves))
