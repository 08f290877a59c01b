"""A network as one vector of weights, so that the optimiser's update is a few fused operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from cohorta.arrays import Floats
from cohorta.neural.layers import Frozen


def _is_frozen(part: Any) -> bool:
    return isinstance(part, Frozen)


def _split(network: Any) -> tuple[Any, Any]:
    return eqx.partition(network, eqx.is_inexact_array, is_leaf=_is_frozen)


def split_trained(network: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The network's trained arrays, and a function that makes the network from others like them."""
    trained, fixed = _split(network)
    return trained, lambda weights: eqx.combine(weights, fixed, is_leaf=_is_frozen)


@dataclass(frozen=True)
class Layout:
    """Where each trained array lies in the vector. Equal layouts share compiled code."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @staticmethod
    def flatten(network: Any) -> tuple["Layout", Floats, Any]:
        """The layout, the vector, and the network's arrays that are not trained."""
        trained, fixed = _split(network)
        arrays, structure = jax.tree.flatten(trained)
        vector = np.concatenate([np.asarray(array, np.float32).ravel() for array in arrays])
        return Layout(structure, tuple(array.shape for array in arrays)), vector, fixed

    def rebuild(self, vector: Array | Floats, fixed: Any) -> Any:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])[:-1]
        # Unlike slices, a split has a gradient that is one concatenation.
        pieces: list[Any] = np.split(vector, ends) if isinstance(vector, np.ndarray) else jnp.split(vector, ends)
        trained = self.structure.unflatten([piece.reshape(s) for piece, s in zip(pieces, self.shapes, strict=True)])
        return eqx.combine(trained, fixed, is_leaf=_is_frozen)

    def matrices(self) -> Floats:
        """1 for each weight in a matrix and 0 for biases and the like, which weight decay should spare."""
        is_matrix = np.array([len(shape) > 1 for shape in self.shapes], np.float32)
        return np.repeat(is_matrix, [math.prod(shape) for shape in self.shapes])
