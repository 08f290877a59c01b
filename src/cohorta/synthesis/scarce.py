"""Starting weights for a table with few rows, made from the samples of several first models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import jax
import numpy as np

from cohorta.neural.flat import split_trained
from cohorta.neural.meta import MetaNetwork
from cohorta.neural.training import Member, Schedule, Trained, train

Method = Literal["pretrain", "average", "maml", "drs"]

_SYNTHETIC_ROWS = 10_000
_MAX_EPOCHS = 20
_INNER_STEPS, _INNER_RATE = 3, 0.01
_META_ROWS, _META_EPOCHS = 2000, 10


def starting_network(
    method: Method,
    first: Sequence[Trained],
    build: Callable[[], Any],
    sample: Callable[[Any, int], Any],
    schedule: Schedule,
    rng: np.random.Generator,
) -> Any:
    """`first` are networks trained from different seeds. `sample(network, rows)` gives data like the real rows'."""
    networks = [trained.network for trained in first]
    if method == "average":
        weights, rebuilds = zip(*map(split_trained, networks), strict=True)
        return rebuilds[0](jax.tree.map(lambda *parts: np.mean(parts, axis=0), *weights))
    network, schedule = build(), replace(schedule, max_epochs=_MAX_EPOCHS, patience=3)
    if method == "pretrain":
        data = sample(min(first, key=lambda trained: trained.losses[:, 1].min()).network, _SYNTHETIC_ROWS)
    elif method == "drs":
        data = rng.permutation(np.concatenate([sample(own, _SYNTHETIC_ROWS // len(networks)) for own in networks]))
    else:
        data = np.stack([sample(own, _META_ROWS) for own in networks], axis=1)
        network = MetaNetwork(network, _INNER_STEPS, _INNER_RATE)
        schedule = replace(schedule, max_epochs=_META_EPOCHS)
    held, rest = np.split(np.arange(len(data)), [len(data) // 10])
    result = train([Member(network, rest, held)], data, schedule, rng)[0].network
    return result.network if method == "maml" else result
