"""Training a binned network so that effects which change smoothly with time are learned first."""

from dataclasses import replace

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from cohorta.neural.binned import BinnedNetwork, BinnedRows
from cohorta.neural.layers import Frozen, Linear
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network


class SmoothBins(Network):
    """A binned network whose outputs are the sizes of cosine waves over the bins, the quicker ones damped.

    With an output for each bin, noise is learned as fast as a trend, and training stops before hazards can cross.
    """

    network: BinnedNetwork
    waves: Frozen

    @classmethod
    def of(cls, network: BinnedNetwork, smoothness: float) -> "SmoothBins":
        """A wave is damped by its order to the power `smoothness`."""
        causes, bins = network.offset.value.shape
        order, waves = np.arange(1, bins + 1)[:, None], np.eye(bins + 1)
        waves[:-1, :-1] = 3 / smoothness * np.cos(np.pi * order * (np.arange(bins) + 0.5) / bins) / order**smoothness
        return cls(network, Frozen.of(np.kron(np.eye(causes), waves)))

    def plain(self) -> BinnedNetwork:
        """The same function, with an output for each bin."""

        def spread(layer: Linear) -> Linear:
            return Linear(layer.weight @ self.waves.value, layer.bias @ self.waves.value)

        mlp = self.network.network
        mlp = replace(mlp, layers=(*mlp.layers[:-1], spread(mlp.layers[-1])), skip=mlp.skip and spread(mlp.skip))
        return eqx.tree_at(lambda whole: whole.network, self.network, mlp)

    def loss(self, rows: BinnedRows, noise: Noise) -> Float[Array, ""]:
        return self.plain().loss(rows, noise)

    def validation_loss(self, rows: BinnedRows, counted: Array) -> Float[Array, ""]:
        return self.plain().validation_loss(rows, counted)
