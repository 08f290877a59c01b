"""Fitting a generator's networks, with or without differential privacy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohorta.arrays import Floats, Ints
from cohorta.neural.binned import BinnedRows
from cohorta.neural.private import Together, train_privately
from cohorta.neural.training import Member, Schedule, Trained, train
from cohorta.synthesis.engines import PlainEngine, TokenEngine
from cohorta.synthesis.latent import LatentMixture
from cohorta.synthesis.outcomes import OutcomeModel
from cohorta.synthesis.privacy import Budget
from cohorta.synthesis.scarce import Method, starting_network
from cohorta.table.cohort import deal_folds

# Up to this many rows, the networks are trained again on all of them once the number of epochs is known.
_MAX_REFIT_ROWS = 6000
# Training ends with the epoch nearest to this many steps, which only large tables reach.
_MAX_TABLE_STEPS, _MAX_OUTCOME_STEPS = 8000, 6000
OUTCOME_SCHEDULE = Schedule(3e-3, 0.0, 128, 500, 7, average_weights=True)
_PRIVATE_STEPS, _PRIVATE_BATCH, _PRIVATE_RATE = 300, 512, 0.01


@dataclass(frozen=True)
class Learner:
    """What it takes to train the table's network. `build` gives a new one."""

    engine: TokenEngine | PlainEngine
    build: Callable[[], Any]
    schedule: Schedule
    patients: Ints
    refit: bool
    mixture_starts: int
    threads: int
    on_progress: Callable[[int, float], None]
    rng: np.random.Generator

    def table(self, values: Floats, scarce: Method | None, seeds: int) -> tuple[Any, LatentMixture, Floats]:
        """The network, its mixture, and its losses by epoch. Of several `seeds`, the best on held-back rows is kept."""
        data, (rest, held) = self.engine.data(values), self._split(1)[0]
        schedule = _limited(self.schedule, len(rest), _MAX_TABLE_STEPS) if self.refit else self.schedule

        def fit(starts: list[Any]) -> list[Trained]:
            members = [Member(start, rest, held) for start in starts]
            return train(members, data, schedule, self.rng, self.threads, lambda _, share: self.on_progress(0, share))

        def sample(network: Any, rows: int) -> Any:
            z = LatentMixture.fit(network, data[rest], 1, self.rng).sample(rows, self.rng)
            return self.engine.data(self.engine.draw(network, z, [None] * values.shape[1], self.rng)[0])

        starts = [self.build() for _ in range(seeds)]
        trained = fit(starts)
        if scarce is not None:
            starts = [starting_network(scarce, trained, self.build, sample, self.schedule, self.rng)]
            trained = fit(starts)
        best = int(np.argmin([own.losses[:, 1].min() for own in trained]))
        (network,) = self._refitted([starts[best]], [trained[best]], data, schedule, 1)
        return network, LatentMixture.fit(network, data, self.mixture_starts, self.rng), trained[best].losses

    def outcome(self, model: OutcomeModel, rows: BinnedRows, smoothness: float) -> OutcomeModel:
        """Its networks stop on their own likelihood, so that the other columns do not decide how far they get."""
        schedule, start = _limited(OUTCOME_SCHEDULE, len(self.patients), _MAX_OUTCOME_STEPS), model.cox_start(rows)
        starts = model.new_members(rows.inputs.shape[1], smoothness, self.rng, start)
        members = [Member(start, *split) for start, split in zip(starts, self._split(len(starts)), strict=True)]
        trained = train(members, rows, schedule, self.rng, self.threads, lambda _, share: self.on_progress(1, share))
        # All the rows make an epoch a quarter longer, so four fifths of the epochs are as many steps as were best.
        return model.with_members(self._refitted(starts, trained, rows, schedule, 0.8))

    def _split(self, count: int) -> list[tuple[Ints, Ints]]:
        parts = min(5 if len(self.patients) <= _MAX_REFIT_ROWS else 12, int(self.patients.max()) + 1)
        fold = deal_folds(np.zeros(len(self.patients), int), self.patients, parts, self.rng)
        return [
            (np.flatnonzero(fold != index % parts), np.flatnonzero(fold == index % parts)) for index in range(count)
        ]

    def _refitted(
        self, starts: list[Any], trained: list[Trained], data: Any, schedule: Schedule, share: float
    ) -> list[Any]:
        """Trained on all the rows, for a `share` of the epochs that were best."""
        if not self.refit or len(self.patients) > _MAX_REFIT_ROWS:
            return [own.network for own in trained]
        epochs = max(1, round(share * np.mean([own.losses[:, 1].argmin() + 1 for own in trained])))
        members = [Member(start, np.arange(len(self.patients)), np.arange(0)) for start in starts]
        return [
            own.network for own in train(members, data, replace(schedule, max_epochs=epochs), self.rng, self.threads)
        ]


def _limited(schedule: Schedule, rows: int, steps: int) -> Schedule:
    return replace(schedule, max_epochs=min(schedule.max_epochs, max(1, round(steps * schedule.batch_size / rows))))


def learn_privately(networks: list[Any], data: list[Any], rows: float, budget: Budget) -> tuple[Any, ...]:
    """`rows` is a noisy count. The number of steps is fixed beforehand, so stopping reads nothing."""
    batch = min(_PRIVATE_BATCH, max(1, round(rows / 8)))
    rate = min(1.0, batch / rows)
    schedule = Schedule(_PRIVATE_RATE, 0.0, batch, 1, 1, average_weights=True)
    noise = budget.noise_for_training(rate, _PRIVATE_STEPS)
    return train_privately(Together(tuple(networks)), tuple(data), schedule, rate, _PRIVATE_STEPS, noise).networks
