"""Damages real bundles and states, and hands them to a coordinator or a site, which may only raise our errors.

Run it for longer with: python -m tests.federated.fuzz PROCESSOR_SECONDS
"""

import copy
import json
import random
import sys
import time
import traceback
from contextlib import suppress

import cohorta as co
from cohorta.errors import quiet
from cohorta.federated import reading_bundles
from cohorta.federated.in_process import open_sites
from cohorta.federated.messages import Bundle, decode, encode
from cohorta.federated.protocol import Coordinator, Participant
from cohorta.federated.study import make_study
from tests.federated.sites import OUTCOME, dealt, shuffled

VALUES = [
    None,
    True,
    0,
    1,
    -1,
    7,
    10**9,
    1e29,
    -1e29,
    1e-300,
    0.5,
    "",
    "x",
    "NA",
    "0",
    "time",
    "AAAA",
    [],
    {},
    [[]],
    [0],
]


def recorded(model, strategy=None, **options):
    """For each round: the study, the coordinator's saved state, each site's answer, and one participant."""
    sites = dealt(shuffled("mgus2").drop(columns=["dxyr", "creat"]), 300, 120)
    study = make_study(list(sites), model, strategy, 0, **OUTCOME | options)
    parts = {site.name: Participant(site, lambda text: None) for site in open_sites(sites, study, {}, {})}
    coordinator, rounds = Coordinator(study), []
    with quiet():
        while not coordinator.state.finished:
            answers = {name: own.answer(coordinator.request(name)) for name, own in parts.items()}
            rounds.append((study, encode(coordinator.state), answers, parts["east"]))
            coordinator.advance({name: coordinator.read(name, own, name) for name, own in answers.items()})
    return [*rounds[:4], (study, encode(coordinator.state), {}, parts["east"])]


def damaged(content, rng):
    if rng.random() < 0.1:
        at = rng.randrange(len(content))
        return content[:at] + rng.choice([b"", rng.randbytes(1) + content[at + 1 :], content[at + 1 :]])
    whole = json.loads(content)
    for _ in range(rng.randint(1, 2)):
        parent, key = (
            whole,
            rng.choice([key for key, value in whole.items() if isinstance(value, dict | list)] or list(whole)),
        )
        while isinstance(child := parent[key], dict | list) and child and rng.random() < 0.85:
            parent, key = child, rng.choice(list(child) if isinstance(child, dict) else range(len(child)))
        match rng.randrange(5), parent[key]:
            case 0, _:
                del parent[key]
            case 1, list(items):
                parent[key] = rng.choice(
                    [items * 2, items[:1], items[::-1], [copy.deepcopy(rng.choice(VALUES))] * len(items)]
                )
            case 1, dict(fields) if fields:
                fields[rng.choice(["", "x", "9", "NA", "1.0"])] = fields.pop(rng.choice(list(fields)))
            case _:
                parent[key] = copy.deepcopy(rng.choice(VALUES))
    return json.dumps(whole).encode()


def attempt(case, seed, fit=True):
    """Whether the damaged message was taken."""
    (study, state, answers, site), rng = case, random.Random(seed)
    with quiet(), suppress(co.CohortaError):
        if answers and rng.random() < 0.6:
            coordinator, answers = Coordinator(study, state), answers | {"north": damaged(answers["north"], rng)}
            with suppress(co.CohortaError):
                list(reading_bundles.contents(decode(answers["north"], Bundle, "").content))
            coordinator.advance({name: coordinator.read(name, own, name) for name, own in answers.items()})
            state = coordinator.request("east")
        else:
            state = damaged(state, rng)
        if not (read := site.read(state)).finished:
            site.answer(state)
        elif fit:
            site.table(read)
            site.model(read)
        return True
    return False


def main(seconds):
    savae, vaebgm = co.SAVAE(members=1, max_epochs=1, n_jobs=1), co.VAEBGM(max_epochs=1, scarce=None, n_jobs=1)
    cases = [
        *recorded(co.CoxPH()),
        *recorded("curves", by="sex"),
        *recorded(savae),
        *recorded(savae, "fedavg", rounds=1),
    ]
    cases += [*recorded(vaebgm), *recorded(vaebgm, "fedavg", rounds=1)]
    end, seed, faults = time.process_time() + seconds, 0, set()
    while time.process_time() < end:
        try:
            attempt(case := cases[seed % len(cases)], seed, fit=case[0].model != "VAEBGM" or seed % 7 == 0)
        except Exception as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "cohorta" in frame.filename][-2:]
            if (place := " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(ours))) not in faults:
                print(f"seed {seed}, {case[0].strategy}, {place}: {error!r:.160}", flush=True)
                faults.add(place)
        seed += 1
    print(f"{seed:,} attempts, {len(faults)} faults")
    return len(faults)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
