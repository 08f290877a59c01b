"""Sending under an epsilon: one private generator, whose rows then stand in for the real ones in every message.

Whatever is computed from those rows is post-processing, so the whole study costs that one epsilon.
"""

from pathlib import Path

from msgspec.structs import replace
from pandas.util import hash_pandas_object

import cohorta
from cohorta import store
from cohorta.errors import InputError, quiet
from cohorta.federated.site import Site
from cohorta.federated.summaries import rounded
from cohorta.synthesis.privacy import public_kind
from cohorta.synthesis.vaebgm import VAEBGM
from cohorta.table.choices import stated


def private_stand_in(site: Site, folder: Path | None) -> Site:
    """With a `folder`, the generator is kept there and used again."""
    study = site.study
    if study.entry is not None:
        raise InputError("`epsilon=` cannot be used with delayed entry.")
    generator = _fitted(site) if folder is None else _kept(site, folder / "private.cohorta")
    sampler = generator.sampler_
    noisy_rows = sampler.outcome.counts.sum() if sampler.outcome else max(c.counts.sum() for c in sampler.engine.codecs)
    rows = generator.sample(max(rounded(noisy_rows), site.policy.min_patients), random_state=study.seed)
    rows = rows[list(site.natural)].dropna(axis=1, how="all")
    return Site(site.name, rows, replace(study, start=None), site.policy.for_stand_in())


def _fitted(site: Site) -> VAEBGM:
    """Kinds come from types and settings, as the guarantee requires. A column's values can only get it left out."""
    kinds = {
        name: stated(cells, "type") or public_kind(cells) if name in site.natural else site.stated_kinds[name]
        for name, cells in site.table.items()
    }
    kinds |= dict.fromkeys(site.labelled, "category")
    policy, rules = site.policy, site.rules or None
    generator = VAEBGM(epsilon=policy.epsilon, kinds=kinds, rules=rules, public=policy.public or None, verbose=False)
    with quiet():
        return generator.fit(site.table, time=site.study.time, event=site.study.event)


def _kept(site: Site, path: Path) -> VAEBGM:
    """Leaving a column out costs nothing. Any other change needs a new generator, and so epsilon once more."""
    inputs = {name: store.fingerprint(hash_pandas_object(cells).to_numpy()) for name, cells in site.natural.items()}
    inputs[""] = store.fingerprint([site.policy.epsilon, repr(site.policy.public)])
    if not path.exists():
        store.save({"generator": _fitted(site), "inputs": inputs}, path)
    saved = cohorta.load(path)
    if not inputs.items() <= saved["inputs"].items():
        raise InputError(
            f"{path} has already spent an epsilon of {saved['generator'].epsilon:g} on this study, with other rows or "
            "settings. Delete it to train again. If anything from it has left the site, the two epsilons add up."
        )
    return saved["generator"]
