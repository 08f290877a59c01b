"""cohorta's jobs. Each reads its tables, and returns the work to time."""

from pathlib import Path
from typing import Any

import numpy as np

import cohorta as co
from benchmarks.speed.tables import TIMES, fixed_epochs, read, risks
from benchmarks.timing import Work

EXPLAINED = 20


def plain_network(rows: int) -> dict[str, Any]:
    """The settings of pycox's usual network."""
    training = {"members": 1, "validation_parts": None, "max_epochs": fixed_epochs(rows), "batch_size": 256}
    return training | {"activation": "relu", "dropout": 0.1, "skip": False, "scaling": "standard"}


def read_table() -> Work:
    return lambda: co.read_table("table.csv")


def curves(table: str) -> Work:
    """A curve for each of four groups, and the test between them."""
    X, y = read(table)
    curve, test = (co.kaplan_meier, co.logrank_test) if table == "table" else (co.aalen_johansen, co.gray_test)
    return lambda: ([curve(own) for _, own in y.groupby(X["x0"])], test(y, X["x0"]))


def metric(name: str) -> Work:
    X, y = read()
    risk, score = risks(X), getattr(co.metrics, name)
    return lambda: score(y, risk[:, 0]) if name == "concordance_summary" else score(y, risk, TIMES)


def fit(name: str, table: str = "table") -> Work:
    """At the defaults."""
    X, y = read(table)
    return lambda: getattr(co, name)(random_state=0).fit(X, y)


def fit_plain_network(name: str) -> Work:
    X, y = read()
    return lambda: getattr(co, name)(**plain_network(len(X))).fit(X, y)


def proportionality() -> Work:
    X, y = read()
    model = co.CoxPH().fit(X, y)
    return lambda: model.test_proportional_hazards(X, y)


def save_models() -> Work:
    """The models that other jobs open, fitted on 10,000 rows at most."""
    X, y = (part[:10_000] for part in read("other"))
    linear = co.CoxNet() if X.shape[1] > len(X) else co.CoxPH()
    models = {"cox": linear, "savae": co.SAVAE(random_state=0)}
    return lambda: [model.fit(X, y).save(Path(f"{name}.cohorta")) for name, model in models.items()]


def predict(name: str, method: str = "predict_survival") -> Work:
    X, model = read()[0], co.load(f"{name}.cohorta")
    return lambda: getattr(model, method)(X, TIMES)


def explain() -> Work:
    X, model = read()[0], co.load("savae.cohorta")
    return lambda: co.explain(model, X[:EXPLAINED], TIMES[1]).values


def check(name: str) -> Work:
    (X, y), model = read(), co.load("savae.cohorta")
    return lambda: getattr(co, name)(model, X, y)


def compare() -> Work:
    X, y = read()
    return lambda: co.compare(X, y, [co.SurvivalForest()], repeats=1)


def subgroups() -> Work:
    X, y = read()
    return lambda: co.subgroups(X, y)


def impute() -> Work:
    X = read("gaps")[0]
    return lambda: co.impute(X).copies


def synthesize() -> Work:
    table = co.read_table("table.csv")
    return lambda: co.VAEBGM(random_state=0).fit(table).sample(len(table))


def judge(name: str) -> Work:
    real, other = (co.read_table(f"{table}.csv") for table in ("table", "other"))
    return lambda: getattr(co, name)(real, other)


def audit_measures() -> Work:
    """Only those that the peers have too: columns, pairs, a discriminator, a projection and exact copies."""
    from cohorta.auditing.copies import exact_copies
    from cohorta.auditing.measures import Fidelity
    from cohorta.auditing.space import Space
    from cohorta.auditing.tables import Tables

    frames = [co.read_table(f"{table}.csv") for table in ("table", "other")]

    def work() -> object:
        tables = Tables.read(*frames, None)
        space = Space.learn(tables.features, tables.real.values)
        return Fidelity.measure(tables, space, "trees", np.random.default_rng(0)), exact_copies(tables)

    return work


def federate() -> Work:
    """Three sites exchange synthetic rows, and one fits its model."""
    table = co.read_table("table.csv")
    sites = {name: table[index::3] for index, name in enumerate("abc")}
    return lambda: co.federate(sites, co.SAVAE(), "fedsds", time="time", event="event", random_state=0).models["a"]
