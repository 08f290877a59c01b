"""Reproduce the thesis.

    python -m benchmarks.thesis DATA [PART ...]

DATA holds the folders thesis/ and tabular/. Each part prints Markdown tables, and none selects anything on test rows.
"""

import argparse
import warnings
from pathlib import Path

import cohorta as co
from benchmarks.thesis import divergence, federation, generation, survival

PARTS = {
    "survival": survival.one_cause,
    "competing": survival.competing_causes,
    "ablation": survival.ablation,
    "generation": generation.plenty,
    "divergence": divergence.experiments,
    "scarce": generation.scarce,
    "clinical": generation.clinical,
    "fedvae": federation.generators,
    "fedsavae": federation.survival_models,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"among {', '.join(PARTS)}; by default, all")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    warnings.simplefilter("ignore", co.CohortaWarning)
    for part in given.parts or PARTS:
        PARTS[part](given.data)
