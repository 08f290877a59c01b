"""A number's distribution, without the chance bumps of the rows at hand.

Counts are Poisson around a smooth density, with more at round numbers. The log density is a curve in the value's
normal score, where normal, log-normal and exponential columns are all close to parabolas. A value's own count moves
it off the curve only as far as the column's counts stray by more than chance, and only if five patients hold it.
"""

import numpy as np
from scipy.special import gammaln, ndtri, softmax

from cohorta.arrays import Bools, Floats
from cohorta.synthesis.codec import Codec, rounded, shared_step

_MIN_CELLS = 6
# A lattice gets a cell for each of its points if it has this few, or up to the larger number if values repeat.
_FEW_POINTS, _MAX_POINTS = 500, 10_000
_SPIKE_SHARE, _SPIKE_ROWS = 0.08, 15
_ROUND = np.array([2, 5, 10, 50, 100])
_ROWS_PER_WAVE, _MIN_WAVES, _MAX_WAVES = 25, 12, 96
_PENALTIES = (300, 30, 3, 0.3, 0.03, 0.003)
_GAMMA_SHAPES = np.array([1e4, 30, 5, 1, 0.2, 0.03])


def smoothed(codec: Codec, values: Floats, steps: Floats, bins: int) -> Codec:
    """`codec` is of `values`. The result has the same range, and no value outside the cells of `codec`."""
    if len(codec.rows) < _MIN_CELLS:
        return codec
    values, ranged = np.sort(values[~np.isnan(values)]), codec.low < codec.high
    low, high, step, rows = codec.low, codec.high, codec.step, codec.rows.copy()
    repeats = rows[~ranged].sum() > 0.02 * rows.sum()
    if ranged.any() and (lattice := _lattice(codec, values, steps, _MAX_POINTS if repeats else _FEW_POINTS)):
        low, step = lattice
        high, rows = low, _on_lattice(codec, values, low, step)
    else:
        widths = (high - low + step)[ranged]
        rows[ranged] = _shrunk(rows[ranged], _expected(rows[ranged], widths, rows[ranged], np.empty((len(widths), 0))))
        gaps = np.diff(low[~ranged], prepend=-np.inf, append=np.inf)
        if len(gaps) > _MIN_CELLS:
            widths, own = np.minimum(gaps[1:], gaps[:-1]), rows[~ranged]
            rows[~ranged] = _shrunk(own, _expected(own, widths, own, _roundness(low[~ranged], 0 * own + widths.min())))
    return Codec.of_cells(low, high, step, rows, codec.missing, bins)


def _lattice(codec: Codec, values: Floats, steps: Floats, most: int) -> tuple[Floats, Floats] | None:
    """Every value that the cells could hold, and the step there. Each power of ten may have its own precision."""
    finest, distinct = shared_step(values, steps), np.unique(values)
    if not finest:
        return None
    points, sizes = [], []
    for sign in (-1, 1):
        edges = np.append(0, 10.0 ** np.arange(np.floor(np.log10(finest)) + 2, 20))
        for least, beyond in zip(edges, edges[1:], strict=False):
            own = distinct[(sign * distinct >= least) & (sign * distinct < beyond)]
            step = shared_step(own, steps) if len(own) >= 20 else finest
            ends = np.sort(sign * np.array(codec.span))
            first, last = (
                np.ceil(max(least, ends[0]) / step - 1e-6),
                np.floor(min(beyond - step, ends[1]) / step + 1e-6),
            )
            if last - first + sum(map(len, points)) > most:
                return None
            points.append(sign * (first + np.arange(max(last + 1 - first, 0))) * step)
            sizes.append(np.full(len(points[-1]), step))
    step = np.concatenate(sizes)
    grid, first = np.unique(rounded(np.concatenate(points), step) + 0.0, return_index=True)
    step = step[first]
    reach = np.maximum.accumulate(codec.high)[np.maximum(np.searchsorted(codec.low, grid + step / 4) - 1, 0)]
    inside = grid - step / 4 <= reach
    return grid[inside], step[inside]


def _on_lattice(codec: Codec, values: Floats, grid: Floats, step: Floats) -> Floats:
    """The rows to expect at each point."""
    between, ranged = (grid[1:] + grid[:-1]) / 2, codec.low < codec.high
    exact = np.isin(np.arange(len(grid)), np.searchsorted(between, codec.low[~ranged]))
    inside = (values > grid[0] - step[0] / 2) & (values < grid[-1] + step[-1] / 2)
    counts = np.bincount(np.searchsorted(between, values[inside]), minlength=len(grid)) * 1.0
    group = np.searchsorted(codec.low[ranged][1:], grid + step / 4)
    group = np.where(exact, len(codec.low) + np.arange(len(grid)), group)

    def pooled(rows: Floats, like: Floats) -> Floats:
        return np.bincount(group, rows)[group] * like / np.bincount(group, like)[group]

    expected = _expected(counts, step, pooled(counts, step), _roundness(grid, step))
    rows = pooled(_shrunk(counts, expected), expected)
    for beyond, end in (((values < grid[0]) & ~inside, group[0]), ((values > grid[-1]) & ~inside, group[-1])):
        rows[group == end] *= 1 + beyond.sum() / rows[group == end].sum()
    return rows


def _roundness(values: Floats, step: Floats) -> Floats:
    """(values, terms): at each precision, whether the value is a round number of steps."""
    whole = np.round(values / step)[:, None] % np.append(1, _ROUND) == 0
    return np.concatenate([whole & (step == own)[:, None] for own in np.unique(step)], axis=1) * 1.0


def _expected(counts: Floats, widths: Floats, coarse: Floats, terms: Floats) -> Floats:
    """Poisson regression, as smooth as has the highest evidence. The normal scores come from the `coarse` counts."""
    expected = counts.copy()
    fitted: Bools = coarse < max(_SPIKE_SHARE * counts.sum(), _SPIKE_ROWS) if terms.size else counts >= 0
    counts, widths, coarse, terms = counts[fitted], widths[fitted], coarse[fitted], terms[fitted]
    if len(counts) < _MIN_CELLS or not counts.sum():
        expected[fitted] = np.maximum(coarse, 1e-3)
        return expected
    place = (np.cumsum(coarse) - coarse / 2 + 2) / (coarse.sum() + 4)
    score = ndtri(place)
    even = (place + (score - score[0]) / np.ptp(score)) / 2
    waves = 1 + np.arange(min(max(counts.sum() // _ROWS_PER_WAVE, _MIN_WAVES), _MAX_WAVES, len(counts)))
    design = np.column_stack([score**0, score, score**2, terms, np.cos(np.pi * even[:, None] * waves)])
    offset = np.log(widths / widths.sum() * counts.sum())
    best, linear = -np.inf, np.log(coarse + 0.1 * coarse.mean()) - offset
    for penalty in _PENALTIES:
        prior = np.concatenate([[1e-3, 0.1, 0.1], np.full(terms.shape[1], 4), penalty * waves**2])
        for _ in range(20):
            mean = np.exp(offset + linear)
            curvature = design.T @ (design * mean[:, None]) + np.diag(prior)
            weights = np.linalg.solve(curvature, design.T @ (mean * linear + counts - mean))
            change = design @ weights - linear
            linear = linear + np.minimum(change, 2)
            if mean @ change**2 < 0.1:
                break
        mean = np.exp(offset + linear)
        spent = prior @ weights**2 + np.linalg.slogdet(curvature)[1] - np.log(prior).sum()
        if (evidence := counts @ linear - mean.sum() - spent / 2) > best:
            best, expected[fitted] = evidence, np.maximum(mean, 1e-9)
        elif evidence < best - 10:
            break
    return expected


def _shrunk(counts: Floats, expected: Floats) -> Floats:
    """Posterior means, where each count's mean is `expected` times a factor from a fitted mixture of gammas."""
    shape, seen, mean = _GAMMA_SHAPES, counts[:, None], expected[:, None]
    log_chance = gammaln(shape + seen) - gammaln(shape) + shape * np.log(shape) - (shape + seen) * np.log(shape + mean)
    chance, shares = softmax(log_chance, axis=1), np.array([0.9, *[0.02] * 5])
    for _ in range(30):
        shares = shares * (chance.T @ (1 / (chance @ shares))) / max(len(counts), 1) + 1e-6
    return expected * ((chance * (shape + seen) / (shape + mean)) @ shares) / (chance @ shares)
