"""Distributions of the time to an event.

In the built-in families, shape * log(t / scale) follows one standard law: extreme-value, normal or logistic.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from cohorta import store
from cohorta.errors import InputError, quoted

Values = Float[Array, "..."]


class TimeDistribution(eqx.Module):
    """A family of event times. To add one, subclass it and write `log_survival`.

    Each field is a parameter that may take any real value, with 0 a sensible start. The methods work
    elementwise, and are only called with times above 0.
    """

    log_scale: Values

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        store.register(cls)

    @abstractmethod
    def log_survival(self, time: Values) -> Values: ...

    def log_hazard(self, time: Values) -> Values:
        """By differentiating `log_survival`. A closed form is faster, and more exact in the tails."""
        slope = jax.jvp(self.log_survival, (time,), (jnp.ones_like(time),))[1]
        return jnp.log(jnp.maximum(-slope, jnp.finfo(slope.dtype).tiny ** 0.5))  # The slope can underflow to 0.

    @classmethod
    def parameters(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]


def _exp(x: Values) -> Values:
    """exp, continued as a straight line past 30. A survival of exp(-exp(30)) is 0 either way, but an
    overflow would turn every gradient into NaN."""
    return jnp.exp(jnp.minimum(x, 30)) * (1 + jnp.maximum(x - 30, 0))


class Exponential(TimeDistribution):
    """S(t) = exp(-t / scale): a constant hazard."""

    def log_survival(self, time: Values) -> Values:
        return -_exp(jnp.log(time) - self.log_scale)

    def log_hazard(self, time: Values) -> Values:
        return jnp.zeros_like(time) - self.log_scale


class _Shaped(TimeDistribution):
    log_shape: Values

    def _standard(self, time: Values) -> Values:
        return jnp.exp(self.log_shape) * (jnp.log(time) - self.log_scale)


class Weibull(_Shaped):
    """S(t) = exp(-(t / scale) ** shape): a hazard that only rises or only falls."""

    def log_survival(self, time: Values) -> Values:
        return -_exp(self._standard(time))

    def log_hazard(self, time: Values) -> Values:
        return self.log_shape - jnp.log(time) + self._standard(time)


class LogNormal(_Shaped):
    """log T is normal, with mean log(scale) and standard deviation 1 / shape."""

    def log_survival(self, time: Values) -> Values:
        return log_ndtr(-self._standard(time))

    def log_hazard(self, time: Values) -> Values:
        return self.log_shape - jnp.log(time) + norm.logpdf(self._standard(time)) - self.log_survival(time)


class LogLogistic(_Shaped):
    """S(t) = 1 / (1 + (t / scale) ** shape)."""

    def log_survival(self, time: Values) -> Values:
        return -jax.nn.softplus(self._standard(time))

    def log_hazard(self, time: Values) -> Values:
        return self.log_shape - jnp.log(time) - jax.nn.softplus(-self._standard(time))


FAMILIES: dict[str, type[TimeDistribution]] = {
    "weibull": Weibull,
    "exponential": Exponential,
    "lognormal": LogNormal,
    "loglogistic": LogLogistic,
}

Family = str | type[TimeDistribution]


def find_families(given: Family | Sequence[Family]) -> tuple[type[TimeDistribution], ...]:
    """Classes, from one or more names or classes."""
    found = []
    for item in given if isinstance(given, list | tuple) and given else [given]:
        family = FAMILIES.get(item.lower().replace("-", "")) if isinstance(item, str) else item
        if not (isinstance(family, type) and issubclass(family, TimeDistribution)):
            raise InputError(f"The distribution {item!r} is none of {quoted(FAMILIES)}, nor a TimeDistribution class.")
        found.append(family)
    return tuple(found)
