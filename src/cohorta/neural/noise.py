"""Random numbers for dropout and latent draws, inside a compiled step."""

import math
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

STARTS = 2**17
_LONGEST_DRAW = 2**16


def noise_pool(rng: np.random.Generator) -> Float[Array, " pool"]:
    return jnp.asarray(rng.standard_normal(STARTS + _LONGEST_DRAW, dtype=np.float32))


class Noise:
    """Consecutive windows on a pool of normal draws, from a start that is random for each step.

    Generating fresh bits would take a CPU longer than the rest of the step. A window is as good for
    regularising a network; it is not good for privacy or for sampling.
    """

    def __init__(self, pool: Float[Array, " pool"], start: Int[Array, ""]) -> None:
        self._pool, self._start = pool, start

    @classmethod
    def fixed(cls) -> "Noise":
        """The same draws every time, so that a validation loss changes only with the weights."""
        return cls(noise_pool(np.random.default_rng(0)), jnp.zeros((), jnp.int32))

    def copy(self) -> "Noise":
        return Noise(self._pool, self._start)

    def normal(self, shape: tuple[int, ...]) -> Float[Array, "..."]:
        size = min(math.prod(shape), _LONGEST_DRAW)
        window = jax.lax.dynamic_slice_in_dim(self._pool, self._start, size)
        self._start = (self._start + size) % STARTS
        return jnp.resize(window, shape)

    def dropout(self, values: Float[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
        if not rate:
            return values
        return jnp.where(self.normal(values.shape) > NormalDist().inv_cdf(rate), values / (1 - rate), 0)
