"""Adds a sample file, in the current format, for each model that has none."""

import warnings

import numpy as np

from cohorta.store import FORMAT_VERSION
from tests.models import MODELS
from tests.reference import DATA, clinical

FOLDER = DATA / "models"


def predictions(model):
    return model.predict_incidence(clinical("pbc")[0][-5:], [500, 2000])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, y = clinical("pbc")
    for name, build in MODELS.items():
        if not (path := FOLDER / f"{name}-v{FORMAT_VERSION}.cohorta").exists():
            model = build().fit(X[["age", "sex", "bili", "chol", "stage"]].astype({"stage": "category"}), y)
            model.save(path)
            np.savetxt(path.with_suffix(".txt"), predictions(model).ravel())
