"""What someone who holds the synthetic table learns about real patients, beyond what it says of unseen ones."""

from dataclasses import dataclass

import numpy as np

from cohorta.arrays import Bools, Floats, Ints
from cohorta.auditing.discriminators import placements
from cohorta.auditing.neighbours import nearest
from cohorta.auditing.space import NumberAxes, Space
from cohorta.auditing.tables import Rows, Tables
from cohorta.auditing.verdicts import Finding

_MEMBERS, _GUESSED = 1500, 750
_PARTS = 3
# A guess of a number is right within this many standard deviations.
_TOLERANCE = 0.1


@dataclass(frozen=True)
class Attacks:
    """`guessed` is (2, features): the share of right guesses for real, then unseen, patients. None for one column."""

    membership_auc: float
    guessed: Floats | None
    findings: list[Finding]


def attack(tables: Tables, unseen: Rows, space: Space, rng: np.random.Generator) -> Attacks:
    pooled = tables.real.joined(unseen)
    members, others = tables.real.one_each(_MEMBERS, rng), unseen.one_each(_MEMBERS, rng) + len(tables.real)
    rows = np.append(members, others)
    auc, finding = _membership(pooled, rows, rows < len(tables.real), tables.synthetic, space)
    if len(tables.features) < 2:
        return Attacks(auc, None, [finding])
    rows = np.append(members[:_GUESSED], others[:_GUESSED])
    right, member = _guesses(pooled.values[rows], tables.synthetic, space, rng), rows < len(tables.real)
    guessed = np.array([right[side].mean(axis=0) for side in (member, ~member)])
    (real, chance), by_patient = guessed.mean(axis=1), right.mean(axis=1)
    error, room = by_patient.std() * np.sqrt(1 / member.sum() + 1 / (~member).sum()), max(1 - chance, 0.01)
    text = (
        f"Knowing two thirds of a patient's columns, the closest synthetic row gives {real:.0%} of the others for "
        f"real patients, and {chance:.0%} for unseen ones."
    )
    return Attacks(auc, guessed, [finding, Finding.normal("attributes", text, (real - chance) / room, error / room)])


def _membership(pooled: Rows, rows: Ints, member: Bools, synthetic: Rows, space: Space) -> tuple[float, Finding]:
    """The attacker asks whether a synthetic row is nearer to a patient than any other real or unseen patient is."""
    to_synthetic = nearest(pooled.values[rows], synthetic, space).distance
    to_others = nearest(pooled.values[rows], pooled, space, pooled.patients[rows]).distance
    auc = float(placements(np.log(to_others + 1e-6) - np.log(to_synthetic + 1e-6), member)[member].mean())
    error = np.sqrt((len(member) + 1) / (12 * member.sum() * (~member).sum()))
    text = f"An attacker tells real patients from unseen ones with an AUC of {auc:.2f}; 0.5 is chance."
    return auc, Finding.normal("membership", text, 2 * auc - 1, 2 * error)


def _guesses(truth: Floats, synthetic: Rows, space: Space, rng: np.random.Generator) -> Bools:
    """Each third of the columns in turn is read off the synthetic row that is closest in the others."""
    right, part = np.empty(truth.shape, bool), rng.permutation(truth.shape[1]) % _PARTS
    for hidden in np.unique(part):
        guess = synthetic.values[nearest(truth, synthetic, space.only(np.flatnonzero(part != hidden))).row]
        for index in np.flatnonzero(part == hidden).tolist():
            axes, cells = space.axes[index], (truth[:, index], guess[:, index])
            tolerance = _TOLERANCE * axes.spread if isinstance(axes, NumberAxes) else 0
            right[:, index] = np.isclose(*cells, rtol=0, atol=tolerance, equal_nan=True)
    return right
