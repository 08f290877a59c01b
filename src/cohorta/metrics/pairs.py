"""Weighted counts over pairs of patients, in n log n time and linear memory."""

from typing import Literal

import numpy as np

from cohorta.arrays import Floats, Ints, places_in

_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


def ranks(values: Floats) -> Ints:
    """0, 1, 2... in order of size, equal for equal values."""
    return np.unique(values, return_inverse=True)[1]


def weight_below(values: Floats, weights: Floats, queries: Floats) -> Floats:
    """(2, queries): the weight of the values below each query, and of those equal to it."""
    order = np.argsort(values)
    totals = np.concatenate([[0.0], np.cumsum(weights[order])])
    below, through = (totals[places_in(values[order], queries, side)] for side in _SIDES)
    return np.stack([below, through - below])


def weight_below_among_later(key: Floats, rank: Ints, weights: Floats, query_key: Floats, query_rank: Ints) -> Floats:
    """(3, queries): `weight_below` on ranks among the items whose key exceeds the query's, then those items' weight.

    This is a wavelet matrix. With items in falling order of key, a query's candidates are one range. Each bit
    of the rank, from the highest, splits the items stably in two, and the range follows the query's own bit.
    """
    order = np.argsort(key)[::-1]
    rank, weights, plain = rank[order].astype(np.int32), weights[order], bool((weights == 1).all())
    start = np.zeros(len(query_key), dtype=np.intp)
    stop = len(key) - places_in(key[order][::-1], query_key, "right")
    below = np.zeros(len(query_key))
    zeros_before, totals = np.zeros(len(key) + 1, dtype=np.intp), np.append(0, np.cumsum(weights))

    def weight_in(start: Ints, stop: Ints) -> np.ndarray:
        return stop - start if plain else totals[stop] - totals[start]

    later = weight_in(start, stop)
    for bit in reversed(range(int(max(rank.max(initial=0), query_rank.max(initial=0))).bit_length())):
        is_zero, goes_high = rank & (1 << bit) == 0, query_rank & (1 << bit) != 0
        np.cumsum(is_zero, out=zeros_before[1:])
        split = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
        rank = rank[split]
        if not plain:
            np.cumsum(weights := weights[split], out=totals[1:])
        low_start, low_stop = zeros_before[start], zeros_before[stop]
        below += goes_high * weight_in(low_start, low_stop)
        start = np.where(goes_high, zeros_before[-1] + start - low_start, low_start)
        stop = np.where(goes_high, zeros_before[-1] + stop - low_stop, low_stop)
    return np.stack([below, weight_in(start, stop), later])
