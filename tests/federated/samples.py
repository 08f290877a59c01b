"""Writes a sample study for each strategy in today's format, unless there is one. Never regenerate an old one.

python -m tests.federated.samples
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import cohorta as co
from cohorta.federated.messages import FORMAT_VERSION
from tests.federated.sites import dealt, opened, prepared, shuffled
from tests.reference import DATA

SMALL = {"members": 1, "hidden_size": 4, "latent_size": 2}
STUDIES = {
    "cox": (co.CoxPH(), {}),
    "curves": ("curves", {}),
    "fedsds": (co.SAVAE(), {}),
    "fedavg": (co.SAVAE(**SMALL), {"strategy": "fedavg", "rounds": 2}),
    "generator": (co.VAEBGM(hidden_size=2, latent_size=1), {"strategy": "fedavg", "rounds": 1}),
}


def tables():
    return dealt(shuffled("gbsg2")[["age", "horTh", "pnodes", "time", "event"]], 100, 80, 60)


def result(south, state):
    if south.study.model == "curves":
        return south.participant.table(state)["survival"]
    model = south.participant.model(state)
    if isinstance(model, co.VAEBGM):
        return model.sample(50, random_state=0)[["age", "pnodes", "time"]].to_numpy(float)
    return model.predict(tables()["south"])


def write(target, model, options, scratch):
    """The folder of one site before its last round, with the other sites' bundles for that round."""
    folders, finished = opened(prepared(scratch / "study", model, **options), tables()), False
    while not finished:
        bundles = [folder.export() for folder in folders.values()]
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folders["south"].path, target)
        for bundle in bundles[:2]:
            shutil.copy(bundle, target)
        state = [folder.take(bundles, []) for folder in folders.values()][-1]
        finished = state.finished
    np.savetxt(target / "expected.txt", result(folders["south"], state), "%.8f")


if __name__ == "__main__":
    for name, (model, options) in STUDIES.items():
        if not (target := DATA / "federation" / f"{name}-v{FORMAT_VERSION}").exists():
            with tempfile.TemporaryDirectory() as scratch:
                write(target, model, options, Path(scratch))
