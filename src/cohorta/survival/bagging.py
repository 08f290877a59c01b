"""Regression trees on bootstrap samples.

They are the trees of scikit-learn's forest, which on a small table spends as long on setting each up as on growing it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from cohorta.arrays import Bools, Floats, Ints
from cohorta.threads import in_threads


def grow_trees(
    inputs: Floats, targets: Floats, shape: Mapping[str, Any], seeds: Ints, drawn: int, watched: Ints, n_jobs: int
) -> tuple[list[Any], Bools]:
    """A tree for each seed, on `drawn` rows. Also, as (watched rows, trees), whether each grew without that row."""
    has_gaps = bool(np.isnan(inputs).any())  # A tree only allows for gaps if it checks its input.

    def grow(some: Ints) -> list[tuple[Any, Bools]]:
        rng, grown = np.random.RandomState(0), []
        for seed in some:
            rng.seed(seed)
            rows, counts = np.unique(rng.randint(0, len(inputs), drawn), return_counts=True)
            rng.seed(seed)
            tree = DecisionTreeRegressor(**shape, random_state=rng)
            with config_context(skip_parameter_validation=True):
                tree.fit(inputs[rows], targets[rows], counts, check_input=has_gaps)
            grown.append((tree.tree_, ~np.isin(watched, rows, kind="table")))
        return grown

    parts = in_threads(grow, np.array_split(seeds, -(-len(seeds) // 5)), n_jobs)
    trees, unseen = zip(*(tree for part in parts for tree in part), strict=True)
    return list(trees), np.column_stack(unseen)
