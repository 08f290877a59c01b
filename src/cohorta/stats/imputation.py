"""Multiple imputation that agrees with a proportional hazards model (Bartlett, Seaman, White and Carpenter 2015).

A missing cell is drawn in proportion to its chance given the other covariates, times the likelihood of the row's
outcome. Merely adding the outcome to a linear imputation model would shrink strong effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from cohorta.arrays import Floats, Ints
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.table.design import Design

_BURN_IN, _ROUNDS_BETWEEN = 8, 3
_PROPOSALS = 6
# A number with no more values than this is drawn as a category is.
_FEW_VALUES = 6
_MAX_PREDICTORS = 60
# As a prior, this expects the other columns to explain half as much of a column as they leave.
_SHRINKAGE = 2


@dataclass(frozen=True)
class _Gap:
    """A column with missing cells. `values` is its distinct rows if it is `discrete`, else all of it, sorted."""

    index: int
    block: slice
    rows: Ints
    values: Floats
    scores: Floats
    discrete: bool


def impute(
    base: Floats,
    design: Design,
    causes: Sequence[RiskSets],
    known: Floats,
    count: int,
    rng: np.random.Generator,
    shrink: bool = False,
) -> Iterator[Floats]:
    """`count` completed copies of a design's `base`, from one Gibbs sampler. `known` holds further predictors.

    Covariates are related linearly on their normal scores, and every drawn value is one that was observed.
    `shrink` puts a prior on those relations, for when the cells matter more than the coefficients.
    """
    chain = _Chain(base, design, causes, known, rng, shrink)
    for index in range(count):
        for _ in range(_ROUNDS_BETWEEN if index else _BURN_IN):
            if causes:
                chain.draw_hazards()
            for gap in chain.gaps:
                chain.draw_cells(gap)
        yield chain.base.copy(order="K")


class _Chain:
    def __init__(
        self,
        base: Floats,
        design: Design,
        causes: Sequence[RiskSets],
        known: Floats,
        rng: np.random.Generator,
        shrink: bool,
    ) -> None:
        self.design, self.causes, self.rng, self.shrink = design, causes, rng, shrink
        self.base = np.array(base, order="F")
        self.scores = np.ascontiguousarray(np.column_stack([base, known, np.ones(len(base))]))
        self.gaps = []
        for index, block in enumerate(design.blocks):
            absent = np.isnan(base[:, block]).any(axis=1)
            seen = base[~absent, block]
            values = np.unique(seen[:, 0])[:, None] if seen.shape[1] == 1 else np.eye(seen.shape[1] + 1)[:, 1:]
            if discrete := seen.shape[1] != 1 or len(values) <= _FEW_VALUES:
                spread = np.maximum(seen.std(axis=0), 1e-300)
                self.scores[:, block], scores = (
                    (part - seen.mean(axis=0)) / spread for part in (base[:, block], values)
                )
            else:
                values = scores = np.sort(seen, axis=0)
                self.scores[~absent, block] = ndtri((rankdata(seen, axis=0) - 0.5) / len(seen))
            if absent.any():
                rows, donors = np.flatnonzero(absent), rng.choice(np.flatnonzero(~absent), absent.sum())
                self.base[rows, block], self.scores[rows, block] = base[donors, block], self.scores[donors, block]
                self.gaps.append(_Gap(index, block, rows, values, scores, discrete))
        self.gram = self.scores.T @ self.scores
        self.centre = np.zeros((len(design.kept), len(causes)))
        self.coef, self.expected = self.centre.copy(), np.zeros((len(base), len(causes)))
        self.failed = np.array([sets.failed for sets in causes]).reshape(len(causes), len(base)).T

    def draw_hazards(self) -> None:
        """A Newton step for each cause's coefficients, then a draw around it. A weak prior keeps them finite."""
        terms = self.design.terms(self.base)
        for cause, sets in enumerate(self.causes):
            partial = PartialLikelihood(sets, terms @ self.centre[:, cause])
            root = cholesky(partial.information(terms) + np.eye(terms.shape[1]))
            step = cho_solve((root, False), partial.martingale @ terms - self.centre[:, cause])
            self.centre[:, cause] += step / max(1, 2 * np.abs(step).max(initial=0))
            self.coef[:, cause] = self.centre[:, cause] + solve_triangular(root, self.rng.standard_normal(len(step)))
            expected = PartialLikelihood(sets, terms @ self.coef[:, cause]).expected
            self.expected[:, cause] = np.maximum(expected, 0) / np.where(sets.weights > 0, sets.weights, np.inf)

    def draw_cells(self, gap: _Gap) -> None:
        rows, block, own = gap.rows, gap.block, self.scores[gap.rows]
        coef, residual = self._draw_regression(gap)
        mean = own @ coef
        if gap.discrete:
            values, scores = (np.broadcast_to(part, (len(rows), *part.shape)) for part in (gap.values, gap.scores))
            log_chance = self._discriminant(gap, mean, residual)
        else:  # With the current value among the proposals, choosing by likelihood is an exact Gibbs step.
            drawn = mean + np.sqrt(residual) * self.rng.standard_normal((len(rows), _PROPOSALS if self.causes else 1))
            scores = (np.column_stack([own[:, block], drawn]) if self.causes else drawn)[:, :, None]
            values = gap.values[np.minimum((ndtr(scores[:, :, 0]) * len(gap.values)).astype(int), len(gap.values) - 1)]
            log_chance = np.zeros(scores.shape[:2])
        change = np.minimum(self._log_hazard_change(gap, values), 30)
        log_chance += np.sum(self.failed[rows, None] * change - self.expected[rows, None] * np.exp(change), axis=2)
        chosen = np.arange(len(rows)), np.argmax(log_chance + self.rng.gumbel(size=log_chance.shape), axis=1)
        self.base[rows, block], self.scores[rows, block] = values[chosen], scores[chosen]
        self.expected[rows] *= np.exp(change[chosen])
        self.gram[block] -= own[:, block].T @ own
        own[:, block] = scores[chosen]
        self.gram[block] += own[:, block].T @ own
        self.gram[:, block] = self.gram[block].T

    def _draw_regression(self, gap: _Gap) -> tuple[Floats, Floats]:
        """The coefficients of the column's scores on the others, and the covariance left, from their posterior."""
        gram, total, width = self.gram, len(self.base), self.base.shape[1]
        others = np.delete(np.arange(width), gap.block)
        closest = np.argsort(-np.abs(gram[gap.block][:, others]).max(axis=0))
        used = np.append(
            others[closest[: min(_MAX_PREDICTORS, (total - len(gap.rows)) // 5)]], np.arange(width, len(gram))
        )
        ridge = 1e-4 * total + self.shrink * _SHRINKAGE * len(used)
        root = cholesky(gram[np.ix_(used, used)] + ridge * np.eye(len(used)))
        fitted = cho_solve((root, False), gram[used, gap.block])
        squares = gram[gap.block, gap.block] - gram[gap.block, used] @ fitted + 1e-4 * total * np.eye(fitted.shape[1])
        residual = squares / self.rng.chisquare(max(total - len(used), 1))
        coef = np.zeros((len(gram), fitted.shape[1]))
        coef[used] = fitted + solve_triangular(root, self.rng.standard_normal(fitted.shape)) @ cholesky(residual)
        return coef, residual

    def _discriminant(self, gap: _Gap, mean: Floats, residual: Floats) -> Floats:
        """(rows, levels): log chances by linear discriminant analysis, written in terms of the regression."""
        own = self.base[:, gap.block]
        shares = self.rng.dirichlet([(own == level).all(axis=1).sum() + 0.5 for level in gap.values])
        centre = self.gram[gap.block, -1] / len(own)
        overall = self.gram[gap.block, gap.block] / len(own) - np.outer(centre, centre) + 1e-4 * np.eye(len(centre))
        levels, precision = gap.scores - centre, np.linalg.inv(residual)
        shape = np.sum(levels @ (precision - np.linalg.inv(overall)) * levels, axis=1)
        return np.log(shares) - shape / 2 + (mean - centre) @ precision @ levels.T

    def _log_hazard_change(self, gap: _Gap, values: Floats) -> Floats:
        """(rows, candidates, causes), from each row's current value to each of `values`."""
        design, width = self.design, values.shape[2]
        if gap.index not in design.knots and not any(gap.index in group for group in design.interactions):
            probes = np.tile(design.base_mean, (width + 1, 1))
            probes[1:, gap.block] += np.diag(step := np.ptp(gap.values, axis=0) + (np.ptp(gap.values, axis=0) == 0))
            effects = design.terms(probes) @ self.coef
            return np.tensordot(
                values - self.base[gap.rows, None, gap.block], (effects[1:] - effects[0]) / step[:, None], 1
            )
        trial, changes = self.base[gap.rows], []
        current = design.terms(trial) @ self.coef
        for candidate in values.swapaxes(0, 1):
            trial[:, gap.block] = candidate
            changes.append(design.terms(trial) @ self.coef - current)
        return np.stack(changes, axis=1)
