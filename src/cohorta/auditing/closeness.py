"""How near synthetic rows lie to real ones, beside how near unseen real rows do."""

from dataclasses import dataclass

import numpy as np

from cohorta.arrays import Bools, Floats
from cohorta.auditing.neighbours import Neighbours, nearest
from cohorta.auditing.space import Space
from cohorta.auditing.tables import Rows, Tables
from cohorta.auditing.tally import Tally
from cohorta.auditing.verdicts import NO_UNSEEN, Finding, rate_p, visible_rate

SEARCHED_ROWS = 3000
# A near copy is this many times closer to one real patient than to any other.
_NEARER = 3


@dataclass(frozen=True)
class Closeness:
    """Pairs are (synthetic, chance), where chance is unseen rows or, without any, real rows against the others.

    `closer` is the share of synthetic rows whose closest record is real and not unseen, and what chance gives.
    """

    distances: tuple[Floats, Floats]
    near_copies: tuple[Tally, Tally]
    closer: tuple[float, float] | None
    findings: list[Finding]


def closeness(tables: Tables, space: Space, rng: np.random.Generator) -> Closeness:
    real, unseen = tables.real, tables.unseen
    queries = tables.synthetic.values[tables.synthetic.one_each(SEARCHED_ROWS, rng)]
    made, chance = nearest(queries, real, space), []
    if unseen is not None:
        chance.append(nearest(unseen.values[unseen.one_each(SEARCHED_ROWS, rng)], real, space))
    if sum(len(found.row) for found in chance) < SEARCHED_ROWS:
        rows = real.one_each(SEARCHED_ROWS, rng)
        chance.append(nearest(real.values[rows], real, space, real.patients[rows]))
    near = Tally.of(_near(made)), Tally.of(_near(chance[0]))
    # Two real rows can be each other's neighbour, so they count half.
    weights = np.array([0.5] if unseen is None else [1, 0.5])
    count, total = weights[: len(chance)] @ np.array([[_near(own).sum(), len(own.row)] for own in chance])
    text = (
        f"{str(near[0]).capitalize()} synthetic rows lie {_NEARER} times nearer to one real patient than to any other; "
        f"by chance, {near[1]} {'real' if unseen is None else 'unseen'} rows do."
    )
    p, visible = rate_p(near[0].count, near[0].total, count, total), visible_rate(near[0].total, count, total)
    findings = [Finding("near_copies", text, near[0].share - count / total, p, visible)]
    closer, finding = None, Finding.unmeasured("closeness", NO_UNSEEN)
    if unseen is not None:
        closer, finding = _closer(queries, real, unseen, space, rng)
    return Closeness((made.distance, chance[0].distance), near, closer, [*findings, finding])


def _near(found: Neighbours) -> Bools:
    return _NEARER * found.distance < found.next


def _closer(
    queries: Floats, real: Rows, unseen: Rows, space: Space, rng: np.random.Generator
) -> tuple[tuple[float, float], Finding]:
    """If the generator kept nothing of single patients, it is a lottery which of them were real and which unseen."""
    pooled = real.joined(unseen)
    order = rng.permutation(len(pooled))  # Ties then go to either table at random.
    closest = order[nearest(queries, pooled[order], space).row]
    shares = np.bincount(pooled.patients[closest], minlength=pooled.patient_count) / len(queries)
    share, chance = float(np.mean(closest < len(real))), real.patient_count / pooled.patient_count
    error = np.sqrt(chance * (1 - chance) * max(shares.var(ddof=1) * len(shares), 1 / len(shares)))
    text = f"{share:.0%} of synthetic rows are closer to a real row than to any unseen row; chance gives {chance:.0%}."
    return (share, chance), Finding.normal("closeness", text, (share - chance) / (1 - chance), error / (1 - chance))
