"""Tables dealt to sites, and studies on disk."""

import json
from itertools import pairwise

import numpy as np

import cohorta as co
from cohorta.federated.folders import SiteFolder
from cohorta.federated.preparing import prepare
from cohorta.federated.study import make_study
from tests.reference import path_of

NAMES = ("north", "east", "south")
OUTCOME = {"time": "time", "event": "event"}
QUICK = {"members": 2, "n_jobs": 1}


def shuffled(name):
    table = co.read_table(path_of(name)).sample(frac=1, random_state=0).reset_index(drop=True)
    table = table.drop(columns="id", errors="ignore")
    return table.rename(columns={"cens": "event", "etime": "time"})


def dealt(table, *sizes):
    ends = np.cumsum([0, *sizes])
    return {name: table[start:end].copy() for name, (start, end) in zip(NAMES, pairwise(ends), strict=False)}


def prepared(path, model, strategy=None, address=None, **options):
    """A study of three sites that allow everything."""
    prepare(path, make_study(list(NAMES), model, strategy, 0, **OUTCOME | options), address)
    for settings in path.glob("*/site.toml"):
        allow = json.dumps(["summaries", "synthetic rows", "weights"])
        settings.write_text(settings.read_text().replace("\nallow = []", f"\nallow = {allow}"))
    return path


def opened(path, tables):
    folders = {name: SiteFolder(path / name) for name in tables}
    for name, folder in folders.items():
        folder.open(tables[name])
    return folders


def by_files(folders):
    """Each site's finished state."""
    while True:
        bundles = {name: folder.export() for name, folder in folders.items()}
        states = {
            name: folder.take([path for other, path in bundles.items() if other != name], [])
            for name, folder in folders.items()
        }
        if all(state.finished for state in states.values()):
            return states
