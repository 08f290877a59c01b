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


def predictions(model):
    if isinstance(model, co.VAEBGM):
        return model.sample(5, random_state=0).select_dtypes("number").to_numpy()
    return model.predict_incidence(clinical("pbc")[0][-5:], [500, 2000])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, y = clinical("pbc")
    for name, build in (MODELS | GENERATORS).items():
        if not (path := FOLDER / f"{name}-v{FORMAT_VERSION}.cohorta").exists():
            if name in MODELS:
                model = build().fit(X[["age", "sex", "bili", "chol", "stage"]].astype({"stage": "category"}), y)
            else:
                model = build().fit(X[["age", "sex", "albumin", "edema", "chol"]].join(y))
            model.save(path)
            np.savetxt(path.with_suffix(".txt"), predictions(co.load(path)).ravel())
