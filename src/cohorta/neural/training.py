"""The one training loop: AdamW on averaged weights, stopped early on held-back training rows.

Up to `_STEPS_PER_CALL` steps run in one compiled call, on data that stays on the device. Row counts, step
counts and optimiser settings are passed as data, so tables of similar size share the compiled program.
"""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from cohorta import resume, store
from cohorta.arrays import Floats, Ints
from cohorta.errors import FitError
from cohorta.neural.flat import Layout
from cohorta.neural.noise import STARTS, Noise, noise_pool

_STEPS_PER_CALL = 128
_VALIDATION_BATCH = 256
_MAX_VALIDATION_ROWS = 64 * _VALIDATION_BATCH
_MIN_EPOCH_STEPS = 4
_MAX_GRADIENT_NORM = 5.0
# A smaller gain in the mean validation loss does not restart the wait.
_TOLERANCE = 1e-4

_ADAM = optax.chain(optax.clip_by_global_norm(_MAX_GRADIENT_NORM), optax.scale_by_adam())


class Network(eqx.Module):
    """What the loop trains. `rows` is a batch of the data given to `train`, in the same structure."""

    @abstractmethod
    def loss(self, rows: Any, noise: Noise) -> Float[Array, ""]:
        """The mean over a batch, which is always full."""

    @abstractmethod
    def validation_loss(self, rows: Any, counted: Array) -> Float[Array, ""]:
        """The sum over the `counted` rows; the others are padding."""


_Network = TypeVar("_Network", bound=Network)


@dataclass(frozen=True)
class Schedule:
    """An epoch is one shuffled pass over the rows, filled up to whole batches and to at least four steps.

    Training stops after `patience` epochs, and at least 100 steps, with no gain. With `average_weights`, the
    network that is validated and kept is a moving average over about the last epoch, or 50 steps if more.
    """

    learning_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int
    average_weights: bool


@dataclass(frozen=True)
class Member(Generic[_Network]):
    """One network, the rows that it trains on, and the rows that say when to stop."""

    network: _Network
    training: Ints
    validation: Ints


@dataclass(frozen=True)
class Trained(Generic[_Network]):
    """The network at its best epoch, with NumPy arrays, and (epochs, 2) training and validation losses."""

    network: _Network
    losses: Floats


class Privacy(NamedTuple):
    """Each row's gradient is clipped to norm 1, and noise of `multiplier` is added to their sum."""

    key: Any
    multiplier: Any
    expected_batch: Any


class _State(NamedTuple):
    weights: Any
    average: Any
    optimiser: Any
    steps: Any


class _Progress(NamedTuple):
    """Where early stopping stands. `kept` are the best weights, and `level` the loss at the last real gain."""

    losses: Floats = np.empty((0, 2))
    kept: Any = None
    best: float = np.inf
    level: float = np.inf
    last_gain: int = 0


class _Setup(NamedTuple):
    data: Any
    fixed: Any
    pool: Array
    learning_rate: Any
    decay: Any
    memory: Any
    validation_rows: Any
    validation_count: Any
    privacy: Privacy | None


def train(
    members: Sequence[Member[_Network]],
    data: Any,
    schedule: Schedule,
    rng: np.random.Generator,
    threads: int = 1,
    on_progress: Callable[[int, float], None] = lambda member, share: None,
) -> list[Trained[_Network]]:
    """Train each member on `data`, a tree of arrays with one entry per row. `threads` does not change the result.

    `on_progress` gets a member's index and the share of its training that seems done.
    """
    shared = Run.on_device(data, rng)
    runs = [Run(member, shared, schedule, own) for member, own in zip(members, rng.spawn(len(members)), strict=True)]
    runs[0].advance(np.empty((0, schedule.batch_size), int), validate=False)  # Compile once, before the threads.
    if common := resume.key_of(lambda: [runs[0].program(), _arrays(data), _arrays(shared[1]), asdict(schedule)]):
        for run in runs:
            run.resume(common)
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as executor:
        try:
            return list(executor.map(lambda i: runs[i].finish(stop, partial(on_progress, i)), range(len(runs))))
        finally:
            stop.set()


def _arrays(tree: Any) -> list[Any]:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(tree)]


def _padded(data: Any) -> Any:
    """Rows of zeros up to a power of two. No batch selects them."""
    arrays = jax.tree.leaves(data)
    rows, cells = len(arrays[0]), sum(array[0].size for array in arrays)
    size = 1 << (max(rows, min(2**14, 2**23 // cells)) - 1).bit_length()
    return jax.tree.map(lambda array: np.pad(array, [(0, size - rows)] + [(0, 0)] * (array.ndim - 1)), data)


class Run:
    """One member's training."""

    @staticmethod
    def on_device(data: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        """The data and the pool of noise, which members share."""
        return jax.device_put(_padded(data)), noise_pool(rng)

    def __init__(
        self,
        member: Member,
        shared: tuple[Any, Array],
        schedule: Schedule,
        rng: np.random.Generator,
        privacy: Privacy | None = None,
    ) -> None:
        self.schedule, self.rng = schedule, rng
        held = rng.permutation(member.validation)
        held, self.rows = (held[:_MAX_VALIDATION_ROWS], np.append(member.training, held[_MAX_VALIDATION_ROWS:]))
        self.epoch_steps = max(_MIN_EPOCH_STEPS, math.ceil(len(self.rows) / schedule.batch_size))
        self.layout, weights, fixed = Layout.flatten(member.network)
        optimiser = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(_ADAM.init, weights))
        self.state = jax.device_put(_State(weights, weights, optimiser, np.float32(0)))
        self.held_count = len(held)
        setup = _Setup(
            data=shared[0],
            fixed=fixed,
            pool=shared[1],
            learning_rate=np.float32(schedule.learning_rate),
            decay=self.layout.matrices() * np.float32(schedule.weight_decay),
            memory=np.float32(1 - 1 / max(50, self.epoch_steps) if schedule.average_weights else 0),
            validation_rows=np.resize(held, _MAX_VALIDATION_ROWS).astype(np.int32).reshape(-1, _VALIDATION_BATCH),
            validation_count=np.int32(len(held)),
            privacy=privacy,
        )
        self.setup = jax.device_put(setup)
        self.progress = _Progress()
        self.key: str | None = None

    def program(self) -> str:
        """The text of the compiled steps, which shows any change to the network's code or to its settings."""
        plan = np.zeros((_STEPS_PER_CALL, self.schedule.batch_size + 1), np.int32)
        return _steps.lower(self.layout, self.state, self.setup, plan, np.zeros(2, np.int32)).as_text()

    def resume(self, common: str) -> None:
        """Go on from this member's last saved epoch, and save later ones. `common` stands for what members share."""
        own = (self.state.weights, self.setup.fixed, self.rows, self.setup.validation_rows)
        self.key = store.fingerprint([common, _arrays(own), self.held_count, self.rng.bit_generator.state])
        if saved := resume.recall(self.key):
            arrays, progress, self.rng.bit_generator.state = saved
            self.state = jax.device_put(jax.tree.unflatten(jax.tree.structure(self.state), arrays))
            self.progress = _Progress(*progress)

    def advance(self, batches: Ints, validate: bool) -> Floats:
        """Take one step per batch. Returns the summed training and validation losses."""
        plan = np.zeros((_STEPS_PER_CALL, batches.shape[1] + 1), np.int32)
        plan[: len(batches)] = np.column_stack([self.rng.integers(STARTS, size=len(batches)), batches])
        counts = np.array([len(batches), validate * math.ceil(self.held_count / _VALIDATION_BATCH)], np.int32)
        self.state, losses = _steps(self.layout, self.state, self.setup, plan, counts)
        return np.asarray(losses)

    def epochs(self, stop: threading.Event) -> Iterator[Floats]:
        size = self.epoch_steps * self.schedule.batch_size
        for _ in range(len(self.progress.losses), self.schedule.max_epochs):
            passes = [self.rng.permutation(self.rows) for _ in range(math.ceil(size / len(self.rows)))]
            batches = np.concatenate(passes)[:size].reshape(self.epoch_steps, -1)
            totals = np.zeros(2)
            for start in range(0, self.epoch_steps, _STEPS_PER_CALL):
                if stop.is_set():
                    return
                end = start + _STEPS_PER_CALL
                totals += self.advance(batches[start:end], validate=end >= self.epoch_steps)
            yield totals / (self.epoch_steps, max(self.held_count, 1))

    def finish(self, stop: threading.Event, on_progress: Callable[[float], None]) -> Trained:
        patience = max(self.schedule.patience, 100 // self.epoch_steps)
        epochs = self.epochs(stop)
        while len(self.progress.losses) - self.progress.last_gain < patience:
            if (losses := next(epochs, None)) is None or not np.isfinite(losses.sum()):
                break
            self._record(losses)
            on_progress(len(self.progress.losses) / min(self.progress.last_gain + patience, self.schedule.max_epochs))
        if self.progress.kept is None:
            raise FitError("Training gave no finite loss. Lower the learning rate, or check a custom distribution.")
        return Trained(self.network(self.progress.kept), self.progress.losses)

    def _record(self, losses: Floats) -> None:
        progress, validation = self.progress._replace(losses=np.vstack([self.progress.losses, losses])), losses[1]
        if validation < progress.best or not self.held_count:
            progress = progress._replace(best=validation, kept=np.asarray(self.state.average))
        if validation < progress.level - _TOLERANCE or not self.held_count:
            progress = progress._replace(level=validation, last_gain=len(progress.losses))
        self.progress = progress
        if self.key is not None:
            resume.keep(self.key, [_arrays(self.state), list(progress), self.rng.bit_generator.state])

    def network(self, weights: Array | Floats) -> Any:
        return self.layout.rebuild(np.array(weights), jax.tree.map(np.array, self.setup.fixed))


@partial(jax.jit, static_argnums=0)
def _steps(layout: Layout, state: _State, setup: _Setup, plan: Array, counts: Array) -> tuple[_State, Array]:
    """`plan` has a row for each step: where its noise starts, then its batch."""

    zero = jnp.zeros((), jnp.float32)

    def take(rows: Array) -> Any:
        return jax.tree.map(lambda array: array.at[rows].get(mode="promise_in_bounds"), setup.data)

    def loss(weights: Array, step: Array) -> Array:
        return layout.rebuild(weights, setup.fixed).loss(take(step[1:]), Noise(setup.pool, step[0]))

    def step(index: Array, carry: tuple[_State, Array]) -> tuple[_State, Array]:
        (weights, average, optimiser, steps), total = carry
        if setup.privacy is None:
            value, gradient = jax.value_and_grad(loss)(weights, plan[index])
        else:
            value, gradient = zero, _private_gradient(loss, weights, plan[index], steps, setup.privacy)
        update, optimiser = _ADAM.update(gradient, optimiser)
        weights -= setup.learning_rate * (update + setup.decay * weights)
        memory = jnp.minimum(setup.memory, (steps + 1) / (steps + 6))  # Forget the starting weights quickly.
        return _State(weights, memory * average + (1 - memory) * weights, optimiser, steps + 1), total + value

    state, training = jax.lax.fori_loop(0, counts[0], step, (state, zero))
    network = layout.rebuild(state.average, setup.fixed)

    def validate(index: Array, total: Array) -> Array:
        counted = index * _VALIDATION_BATCH + jnp.arange(_VALIDATION_BATCH, dtype=index.dtype) < setup.validation_count
        return total + network.validation_loss(take(setup.validation_rows[index]), counted)

    return state, jnp.stack([training, jax.lax.fori_loop(0, counts[1], validate, zero)])


def _private_gradient(
    loss: Callable[[Array, Array], Array], weights: Array, step: Array, count: Array, privacy: Privacy
) -> Array:
    """A row of -1 in `step` is padding. `count` is the number of steps so far, which gives each its own noise."""

    def clipped(row: Array) -> Array:
        gradient = jnp.nan_to_num(
            jax.grad(loss)(weights, jnp.stack([step[0], jnp.maximum(row, 0)])), posinf=0, neginf=0
        )
        return gradient * (row >= 0) / jnp.maximum(jnp.linalg.norm(gradient), 1)

    # Sixty-four rows at a time keeps their gradients in the processor's cache.
    total = jax.lax.map(lambda rows: jax.vmap(clipped)(rows).sum(axis=0), step[1:].reshape(-1, 64)).sum(axis=0)
    noise = jax.random.normal(jax.random.fold_in(privacy.key, count.astype(jnp.int32)), total.shape, total.dtype)
    return (total + privacy.multiplier * noise) / privacy.expected_batch
