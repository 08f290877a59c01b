"""How often 90% bands hold the true survival, and lower bounds the true time: `python -m benchmarks.band_coverage`.

Name models, as on the command line, to study only those. Each figure is a mean over fresh cohorts, 256 new patients
and six times. Regressions are studied on cohorts that suit them, since their bands assume that the model is right.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import cohorta as co
from benchmarks.known_truth import DEVELOPMENT, UNSEEN
from benchmarks.timing import print_header, print_row
from cohorta.cli.model_names import build_model

TIMES = [0.5, 1, 2, 3, 5, 7]
COHORTS = {500: 6, 5000: 2}
FLEXIBLE = ["savae", "savae-thesis", "deepsurv", "deephit", "nnet-survival", "forest", "boosting", "blend"]
SUITED = {
    "cox": ["proportional", "linear", "three causes", "strong"],
    "coxnet": ["proportional", "linear", "strong"],
    "fine-gray": ["proportional", "linear", "strong"],
    "aft": ["proportional", "linear", "three causes", "strong"],
}
SHAPES = DEVELOPMENT | UNSEEN


def coverage(name: str, simulate: Callable[..., Any], rows: int) -> np.ndarray:
    """The share of true survivals in their band, the same for incidences, and the survival band's mean width."""
    figures, repeats = [], int(COHORTS[rows] * (8 if name in SUITED else {"savae": 2, "blend": 0.5}.get(name, 1)))
    for seed in range(10_000, 10_000 + repeats):
        cohort, new = simulate(rows, random_state=seed + rows), simulate(256, random_state=seed).X
        model, truth = build_model(name, {}, seed).fit(cohort.X, cohort.y), cohort.incidence(new, TIMES)
        (lower, upper), (least, most) = model.predict_interval(new, TIMES), model.predict_incidence_interval(new, TIMES)
        survival = 1 - truth.sum(axis=1)
        inside = (lower <= survival) & (survival <= upper), (least <= truth) & (truth <= most)
        figures.append([*map(np.mean, inside), np.mean(upper - lower)])
    return np.mean(figures, axis=0)


def study_bands(names: list[str]) -> None:
    print_header(["Model", "Cohort", "Survival, 500", "5,000", "Incidence, 500", "5,000", "Width, 500", "5,000"])
    for name in names:
        for shape in SUITED.get(name, SHAPES):
            figures = np.array([coverage(name, SHAPES[shape], rows) for rows in COHORTS])
            print_row([name, shape, *(f"{value:.3f}" for value in figures.T.ravel())])


def study_bounds() -> None:
    """Cox's model is wrong for the first cohort. A bound's true miss rate is the true risk by that time."""
    print_header(["Cohort", "Rows", "Checked on", "Level 0.8", "0.9", "0.95"])
    for shape in ("crossing", "linear", "rare"):
        for rows, own in ((500, False), (500, True), (5000, False)):
            held = []
            for seed in range(20):
                first, second, new = (
                    SHAPES[shape](n, random_state=3 * seed + i) for i, n in enumerate((rows, rows, 100))
                )
                checked = first if own else second
                model = co.conformalize(co.CoxPH().fit(first.X, first.y), checked.X, checked.y)
                bounds = np.column_stack([model.predict_lower_bound(new.X, level) for level in (0.8, 0.9, 0.95)])
                held += [1 - new.incidence(new.X[row : row + 1], bounds[row] + 1e-12)[0, 0] for row in range(100)]
            table = "the training table" if own else "as many new rows"
            print_row([shape, rows, table, *(f"{value:.3f}" for value in np.mean(held, axis=0))])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = sys.argv[1:] or [*FLEXIBLE, *SUITED, "bounds"]
    if models := [name for name in chosen if name != "bounds"]:
        study_bands(models)
    if "bounds" in chosen:
        study_bounds()
