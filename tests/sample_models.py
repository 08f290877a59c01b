"""Adds a sample file, in the current format, for each model that has none."""

import warnings

import numpy as np

import cohorta as co
from cohorta.store import FORMAT_VERSION
from tests.models import MODELS
from tests.reference import DATA, clinical

FOLDER = DATA / "models"


GENERATORS = {
    "vaebgm": lambda: co.VAEBGM(time="time", event="event", rules=["albumin < age", "sex + edema"], hidden_size=8),
    "vaebgm-thesis": lambda: co.VAEBGM.thesis(max_epochs=5),
    "vaebgm-private": lambda: co.VAEBGM(epsilon=30, hidden_size=8),
}
# Models with the parts that bands, lower bounds and updates add to a file.
CHECKED = {
    "cox-bounds": lambda X, y: co.conformalize(MODELS["cox"]().fit(X, y), X, y),
    "aft-recalibrated": lambda X, y: co.Recalibrated(MODELS["aft"]().fit(X[:200], y[:200])).fit(X[200:], y[200:]),
    "savae-tuned": lambda X, y: co.FineTuned(MODELS["savae"]().fit(X[:200], y[:200])).fit(X[200:], y[200:]),
}


def predictions(model):
    if isinstance(model, co.VAEBGM):
        return model.sample(5, random_state=0).select_dtypes("number").to_numpy()
    X, times = clinical("pbc")[0][-5:], [500, 2000]
    parts = [model.predict_incidence(X, times)]
    if model.profile_ is not None:
        parts += [*model.predict_interval(X, times), model.flag_unusual(X)["percentile"]]
    if model.conformal_ is not None:
        parts.append(model.predict_lower_bound(X) / 1000)
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, y = clinical("pbc")
    for name, build in (MODELS | GENERATORS | CHECKED).items():
        if not (path := FOLDER / f"{name}-v{FORMAT_VERSION}.cohorta").exists():
            chosen = X[["age", "sex", "bili", "chol", "stage"]].astype({"stage": "category"})
            if name in MODELS:
                model = build().fit(chosen, y)
            elif name in CHECKED:
                model = build(chosen, y)
            else:
                model = build().fit(X[["age", "sex", "albumin", "edema", "chol"]].join(y))
            model.save(path)
            np.savetxt(path.with_suffix(".txt"), predictions(co.load(path)).ravel())
