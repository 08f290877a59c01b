"""Drawing each patient's time and event, given the other columns.

Every cause, and censoring too, has its own hazard in each bin of time, and the first to strike is what is recorded.
This is Nnet-survival with censoring as one more cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohorta import store
from cohorta.arrays import Bools, Floats, Ints
from cohorta.neural.binned import BinnedNetwork, BinnedRows
from cohorta.neural.blocks import outputs_of
from cohorta.neural.layers import Architecture, padded_width
from cohorta.synthesis.codec import Codec
from cohorta.synthesis.engines import token_features

_SMOOTH_FEATURES = 2


@store.register
@dataclass(frozen=True)
class OutcomeModel:
    """`endings` are the event column's codes. `counts` is (endings, time tokens), and 0 where a pair never occurs."""

    time: str
    event: str
    covariates: tuple[Codec, ...]
    times: Codec
    endings: Floats
    counts: Floats
    networks: tuple[Any, ...] = ()

    def inputs(self, values: Floats) -> Floats:
        """Each covariate's token features, and for a number also its value, in which hazard ratios are reported."""
        parts: list[Floats] = [np.zeros((len(values), 0))]
        for codec, own in zip(self.covariates, values.T, strict=False):
            features = token_features(codec)
            if codec.ordered and codec.value_tokens > 2:
                middle = (codec.low + codec.high) / 2
                mean = np.average(middle, weights=codec.rows)
                spread = np.average((middle - mean) ** 2, weights=codec.rows) ** 0.5
                parts.append(np.nan_to_num(np.clip(own, *codec.span) - mean)[:, None] / spread)
                features = np.column_stack(
                    [features[:, :_SMOOTH_FEATURES], features[:, features.shape[1] - bool(codec.missing) :]]
                )
            parts.append(np.pad(features, ((0, 1), (0, 0)))[codec.encode(own)])
        inputs = np.concatenate(parts, axis=1, dtype=np.float32)
        return np.pad(inputs, ((0, 0), (0, padded_width(inputs.shape[1]) - inputs.shape[1])))

    def rows(self, values: Floats, time: Floats, event: Floats) -> BinnedRows:
        """A row whose ending may not be shown is only known to reach its bin."""
        ending = np.where(np.isin(event, self.endings), np.searchsorted(self.endings, event) + 1, 0)
        ending = np.where(np.isnan(time), 0, ending).astype(np.int32)
        stop = np.where(np.isnan(time), 0, self.times.encode(time) + (ending > 0))
        return BinnedRows(self.inputs(values), ending, stop.astype(np.float32), None)

    def build(self, width: int, hidden: Sequence[int], rng: np.random.Generator) -> BinnedNetwork:
        reaching = np.cumsum(self.counts.sum(axis=0)[::-1])[::-1]
        odds = (self.counts + 1e-4) / (reaching - self.counts.sum(axis=0) + 0.5)
        architecture = Architecture(hidden, "silu", 0.2 if hidden else 0.0, bool(hidden))
        return BinnedNetwork.new(
            lambda outputs: architecture.build(width, outputs, rng, start=0.1), odds, odds.shape[1], True
        )

    def draw(self, values: Floats, wanted: dict[str, float], rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Times, event codes, and the log of each row's weight under the conditions."""
        masses = np.mean([outputs_of(network, self.inputs(values)) for network in self.networks], axis=0)
        masses = masses / masses.sum(axis=(1, 2), keepdims=True) * self._permitted(wanted)
        cumulative = masses.reshape(len(values), -1).cumsum(axis=1)
        drawn = np.argmax(cumulative > rng.random((len(values), 1)) * cumulative[:, -1:], axis=1)
        ending, token = np.divmod(drawn, self.counts.shape[1])
        with np.errstate(divide="ignore"):
            return self.times.decode(token, rng), self.endings[ending], np.log(cumulative[:, -1])

    def _permitted(self, wanted: dict[str, float]) -> Bools:
        permitted = np.ones(self.counts.shape, bool)
        if self.event in wanted:
            permitted &= (self.endings == wanted[self.event])[:, None]
        if self.time in wanted:
            permitted &= np.arange(self.counts.shape[1]) == self.times.encode(np.array([wanted[self.time]]))
        return permitted


def count_pairs(model: OutcomeModel, rows: BinnedRows) -> Ints:
    """(endings, time tokens)."""
    size, known = model.times.value_tokens, rows.event > 0
    cell = (rows.event[known] - 1) * size + rows.stop[known].astype(int) - 1
    return np.bincount(cell, minlength=len(model.endings) * size).reshape(-1, size)
