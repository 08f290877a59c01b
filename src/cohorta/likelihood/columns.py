"""The likelihood of a patient's covariates: Gaussian, Bernoulli and categorical heads side by side."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from cohorta import store
from cohorta.arrays import Bools, Ints

# Logits are held within this bound, so their exponentials can be summed without a shift.
_MAX_LOGIT = 20.0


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

    def log_likelihood(
        self, output: Float[Array, " width"], value: Float[Array, " width"], observed: Bool[Array, " width"]
    ) -> Float[Array, ""]:
        """The sum over one patient's observed cells. An indicator is on where its `value` is above 0.

        A Gaussian column has one learned standard deviation, between 1/e and e on the standardised scale.
        """
        log_spread = jnp.tanh(self.raw_spread)
        gaussian = -0.5 * (((value - output) * jnp.exp(-log_spread)) ** 2 + np.log(2 * np.pi).item()) - log_spread
        logit = jnp.clip(output, -_MAX_LOGIT, _MAX_LOGIT)
        odds = jnp.exp(logit)
        chosen = jnp.where((value > 0) & (self.bernoulli | self.levels.any(axis=1)), logit, 0)
        cells = jnp.where(self.gaussian, gaussian, chosen - jnp.where(self.bernoulli, jnp.log(1 + odds), 0))
        totals = jnp.where(observed, odds, 0) @ self.levels.astype(odds.dtype)
        return jnp.where(observed, cells, 0).sum() - jnp.log(jnp.where(totals > 0, totals, 1)).sum()
