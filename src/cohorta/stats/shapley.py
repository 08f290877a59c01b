"""Shapley values and SAGE for any function of a table's cells, from few and large calls of it.

A player is a set of columns. An absent player takes its cells from a row of the background, so these are the
marginal (interventional) values. They are averages over the background of values against one row each, and each
background row deals the players to the orders afresh. So its sampling errors are independent and cancel, where one
set of orders for the whole background would repeat the same error for every row.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import comb

from cohorta.arrays import Bools, Floats, Ints, row_blocks
from cohorta.threads import in_threads

_CANDIDATES, _MOST_BALANCED = 256, 100


@dataclass(frozen=True)
class Sums:
    """Weighted sums of inputs, each of which comes from one column. A step of a walk only adds to them."""

    inputs: Callable[[Floats], Floats]
    sources: Ints  # The column of each input.
    weights: Floats  # (inputs, sums)

    def along(self, start: Floats, end: Floats, ranks: Ints, steps: Ints) -> Floats:
        """(steps, sums), from the inputs `start` to `end`, once the columns that rank below each step have changed."""
        order = np.argsort(ranks[self.sources], kind="stable")
        totals = self.weights[np.append(0, order)]
        totals[1:] *= np.subtract(end, start, dtype=float)[order, None]
        totals[0] = start @ self.weights
        return np.cumsum(totals, axis=0, out=totals)[np.searchsorted(ranks[self.sources[order]], steps)]


@dataclass(frozen=True)
class Game:
    """`predict` gives one number for each row of cells. `players` has the player, from 0, of each column.

    Two things make a wide table quicker, and change no value. `used` are the only columns that can move a prediction.
    `shortcut` is some `Sums` of the cells, and the same prediction from those.
    """

    predict: Callable[[Floats], Floats]
    background: Floats
    players: Ints
    used: Ints | None = None
    shortcut: tuple[Sums, Callable[[Floats], Floats]] | None = None
    n_jobs: int = -1

    @property
    def size(self) -> int:
        return int(self.players.max()) + 1

    def shapley(self, rows: Floats, orders: int, rng: np.random.Generator) -> Floats:
        """(rows, players). They sum to the row's prediction less the background's mean, whatever `orders` is.

        Each background row is walked to the patient in `orders` orders and their reverses, which is exact
        for interactions of two players. If every coalition costs no more than that, the values are exact.
        """
        if self.size < 30 and 2**self.size - 2 <= 2 * orders * max(self.size - 1, 1):
            return self.exact(rows)
        others = len(self.background)
        ranks = _balanced(orders, self.size, rng)[:, _random(others, self.size, rng)]
        own, other, totals = self.predict(rows), self.predict(self.background), np.zeros((len(rows), self.size))

        def shares(block: Ints) -> tuple[Ints, Floats]:
            row, start = np.divmod(block, others)
            walks, end, origin = _and_reversed(ranks[:, start]), np.tile(row, 2 * orders), np.tile(start, 2 * orders)
            path = self._walk(rows[end], self.background[origin], walks, own[end], other[origin])
            gains = np.take_along_axis(np.diff(path), walks, axis=1).reshape(2, orders, len(block), -1).mean(axis=0)
            patients, first = np.unique(row, return_index=True)
            return patients, np.add.reduceat(_steadied(gains, ranks[:, start]), first)

        for patients, own_totals in in_threads(shares, self._walks(len(rows) * others, 2 * orders), self.n_jobs):
            totals[patients] += own_totals
        return totals / others

    def exact(self, rows: Floats) -> Floats:
        count, others = 2**self.size, len(self.background)
        present = (np.arange(count)[:, None] >> np.arange(self.size) & 1).astype(bool)
        worth = np.zeros(len(rows) * count)
        for block in self._blocks(len(worth), others):
            row, coalition = np.divmod(block, count)
            mixed = np.where(present[coalition][:, None, self.players], rows[row, None], self.background)
            worth[block] = self.predict(mixed.reshape(-1, mixed.shape[2])).reshape(-1, others).mean(axis=1)
        share = 1 / (self.size * comb(self.size - 1, present.sum(axis=1, keepdims=True) - present))
        return worth.reshape(len(rows), count) @ np.where(present, share, -share)

    def sage(self, rows: Floats, outcomes: Floats, rng: np.random.Generator) -> Floats:
        """(rows, players): how far each player lowers each row's squared error (Covert, Lundberg and Lee 2020).

        The prediction from some players is the mean over the background of the rest, so a row's order is shared by
        the whole background. Each row has an order of its own, and its reverse.
        """
        ranks, others = _and_reversed(_random(len(rows), self.size, rng)), len(self.background)
        own, other, paths = self.predict(rows), self.predict(self.background), np.zeros((len(ranks), self.size + 1))
        for block in self._walks(len(ranks) * others, 1):
            walk, start = np.divmod(block, others)
            row = walk % len(rows)
            np.add.at(paths, walk, self._walk(rows[row], self.background[start], ranks[walk], own[row], other[start]))
        errors = (paths / others - np.tile(outcomes, 2)[:, None]) ** 2
        return np.take_along_axis(-np.diff(errors), ranks, axis=1).reshape(2, len(rows), -1).mean(axis=0)

    def _blocks(self, jobs: int, rows_each: int) -> list[Ints]:
        return [np.arange(*part.indices(jobs)) for part in row_blocks(jobs, rows_each * max(len(self.players), 64))]

    def _walks(self, jobs: int, walks_each: int) -> list[Ints]:
        """With a shortcut, only one walk's rows are held at a time."""
        steps = 8 if self.shortcut else self.size if self.used is None else max(len(self.used), 8)
        return self._blocks(jobs, walks_each * steps)

    def _walk(self, rows: Floats, starts: Floats, ranks: Ints, at_end: Floats, at_start: Floats) -> Floats:
        """(walks, players + 1): the prediction as each start turns into its row, a player at a time.

        A step that changes no cell, or that ends at the row itself, needs no call.
        """
        ranks, steps = ranks[:, self.players], np.arange(self.size + 1)
        used = np.arange(len(self.players)) if self.used is None else self.used
        walk, column = np.nonzero(_differ(rows[:, used], starts[:, used]))
        changed = np.zeros((len(rows), self.size + 1), bool)
        changed[walk, ranks[walk, used[column]] + 1] = True
        latest = np.maximum.accumulate(changed * steps, axis=1)
        path = np.where(steps == 0, at_start[:, None], at_end[:, None])
        walk, step = np.nonzero(changed & (steps < latest[:, -1:]))
        if self.shortcut:
            sums, predict = self.shortcut
            first, last = np.split(sums.inputs(np.vstack([starts, rows])), 2)
            for index in np.unique(walk):
                at = step[walk == index]
                path[index, at] = predict(sums.along(first[index], last[index], ranks[index], at))
        elif len(walk):
            path[walk, step] = self.predict(np.where(ranks[walk] < step[:, None], rows[walk], starts[walk]))
        return np.take_along_axis(path, latest, axis=1)


def _random(count: int, players: int, rng: np.random.Generator) -> Ints:
    """(count, players): each player's place in random orders."""
    return np.argsort(rng.random((count, players)), axis=1)


def _and_reversed(ranks: Ints) -> Ints:
    ranks = ranks.reshape(-1, ranks.shape[-1])
    return np.concatenate([ranks, ranks.shape[1] - 1 - ranks])


def _balanced(count: int, players: int, rng: np.random.Generator) -> Ints:
    """Orders in which each of any three players is the middle one about equally often.

    An order and its reverse give a three-way interaction to the outer two, so this cancels the largest error left.
    They are chosen greedily, from rotations of one order and random others, to share the fewest middles.
    """
    if count > _CANDIDATES or players > _MOST_BALANCED:
        return _random(count, players, rng)
    rotations = (np.arange(players) + np.arange(count)[:, None] * players // count) % players
    candidates = np.concatenate([rotations, _random(_CANDIDATES, players, rng)])
    sides = np.sign(candidates[:, :, None] - candidates[:, None]).astype(np.float32)
    chosen, shared = [0], np.zeros(len(candidates))
    while len(chosen) < count:
        shared += np.sum(np.einsum("cij,ij->ci", sides, sides[chosen[-1]]) ** 2, axis=1)
        chosen.append(int(shared.argmin()))
    return candidates[chosen]


def _steadied(gains: Floats, ranks: Ints) -> Floats:
    """The mean over orders, the first axis, less the error that the same orders make in a game whose answer is known.

    That game is the cube of the sum of the players' mean gains. It has the three-way interactions that any smooth
    link, such as that from a hazard to a risk, gives to effects that add up. Its errors sum to 0, so totals are kept.
    """
    mean = gains.mean(axis=0)
    if len(gains) < 2:
        return mean
    total, squares, in_order = mean.sum(axis=1, keepdims=True), mean**2, np.empty(gains.shape)
    np.put_along_axis(in_order, ranks, mean[None], axis=2)
    middle = np.take_along_axis(np.cumsum(in_order, axis=2), ranks, axis=2) - (mean + total) / 2
    expected = (squares.sum(axis=1, keepdims=True) - squares) / 6 + (total - mean) ** 2 / 12
    errors = mean * (middle**2 - expected)
    varying = errors - errors.mean(axis=0)
    size, spread = (np.sum(part, axis=(0, 2)) + 1e-300 for part in (varying**2 + 1e-3 * errors**2, (gains - mean) ** 2))
    product = np.sum((gains - mean) * varying, axis=(0, 2))
    # The slope of the gains on those errors, weighted by how well they fit, since few orders can agree by chance.
    slope = product / size * ((product / size) * (product / spread)) ** (1 / (len(gains) - 1))
    return mean - slope[:, None] * errors.mean(axis=0)


def _differ(one: Floats, other: Floats) -> Bools:
    return (one != other) & ~(np.isnan(one) & np.isnan(other))
