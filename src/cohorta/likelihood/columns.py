"""The likelihood of a patient's covariates: Gaussian, Bernoulli and categorical heads side by side."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from cohorta import store
from cohorta.arrays import Bools, Ints

# Logits are held within this bound, so their exponentials can be summed without a shift.
_MAX_LOGIT = 20.0
_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2

Cells = Float[Array, "batch width"]


@store.register
class ColumnHeads(eqx.Module):
    """Which head reads each of a decoder's outputs. An output with no head, such as padding, is ignored."""

    gaussian: Bool[Array, " width"]
    bernoulli: Bool[Array, " width"]
    levels: Bool[Array, "width categories"]
    raw_spread: Float[Array, " width"]

    @classmethod
    def of(cls, gaussian: Bools, bernoulli: Bools, category: Ints, width: int) -> "ColumnHeads":
        """`category` is the same number for the levels of one column, and -1 elsewhere."""
        names = np.unique(category[category >= 0])
        spare = width - len(category)
        levels = np.pad(category[:, None] == names, ((0, spare), (0, 8 - len(names) % 8)))
        parts = (np.pad(gaussian, (0, spare)), np.pad(bernoulli, (0, spare)), levels, np.zeros(width, np.float32))
        return cls(*map(jnp.asarray, parts))

    def log_likelihood(self, output: Cells, value: Cells, observed: Bool[Array, "batch width"]) -> Float[Array, ""]:
        """The sum over a batch's observed cells. An indicator is on where its `value` is above 0.

        A Gaussian column has one learned standard deviation, between 1/e and e on the standardised scale.
        """
        present = observed.astype(output.dtype)
        log_spread = jnp.tanh(self.raw_spread)
        squares = _column_sums(present * (value - output) ** 2)
        gaussian = -0.5 * squares * jnp.exp(-2 * log_spread) - _column_sums(present) * (log_spread + _LOG_ROOT_2_PI)

        logit = jnp.clip(output, -_MAX_LOGIT, _MAX_LOGIT)
        odds = present * jnp.exp(logit)
        chosen = jnp.where((value > 0) & (self.bernoulli | self.levels.any(axis=1))[None], present * logit, 0)
        indicators = chosen - jnp.where(self.bernoulli[None], jnp.log(1 + odds), 0)
        totals = odds @ self.levels.astype(odds.dtype)
        normalisers = jnp.log(jnp.where(totals > 0, totals, 1))
        return jnp.where(self.gaussian, gaussian, _column_sums(indicators)).sum() - normalisers.sum()


def split_missing(inputs: Cells) -> tuple[Bool[Array, "batch width"], Cells]:
    """Which cells are observed, and the inputs with each other cell at its average, 0."""
    observed = ~jnp.isnan(inputs)
    return observed, jnp.where(observed, inputs, 0)


def _column_sums(cells: Cells) -> Float[Array, " width"]:
    """As a product with a row of ones: on a CPU, XLA hands a plain sum to other threads, which takes longer."""
    return (np.tri(len(cells), 2, dtype=cells.dtype).T @ cells)[0]
