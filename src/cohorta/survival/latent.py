"""SAVAE's latent codes, as NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cohorta.arrays import Floats, row_blocks
from cohorta.neural.blocks import over_blocks

_PROBES = 512


@jax.jit
def _means(network: Any, inputs: Any) -> Any:
    return network.encoder(inputs)[0]


@jax.jit
def _at_draw(shared: Any, inputs: Any) -> Any:
    network, draw = shared
    mean, log_variance = network.encoder(inputs)
    return network.time_decoder(mean + jnp.exp(log_variance / 2) * draw[None])


def drawn_outputs(network: Any, draw: Floats, inputs: Floats) -> Any:
    """The mixtures at `draw` standard deviations from each row's latent mean."""
    return over_blocks(_at_draw, (network, draw), inputs)


def latent_codes(networks: Sequence[Any], inputs: Floats, width: int) -> Floats:
    """Principal components of the members' codes, of which `width` inputs are not padding.

    The axes come from fixed random inputs and not from patients, so a code depends on its own row alone.
    """

    def joined(rows: Floats) -> Floats:
        return np.column_stack([over_blocks(_means, network, rows) for network in networks])

    probes = np.random.default_rng(0).standard_normal((_PROBES, inputs.shape[1])) * (np.arange(inputs.shape[1]) < width)
    codes = joined(probes)
    centre, size = codes.mean(axis=0), codes.shape[1] // len(networks)
    axes = np.linalg.svd(codes - centre, full_matrices=False)[2][:size].T / np.sqrt(len(networks))
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.concatenate([(joined(inputs[rows]) - centre) @ axes for rows in row_blocks(len(inputs), codes.shape[1])])
