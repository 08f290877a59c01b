"""Sending under an epsilon: one private generator, whose rows then stand in for the real ones in every message.

Whatever is computed from those rows is post-processing, so the whole study costs that one epsilon.
"""

from pathlib import Path

from msgspec.structs import replace

import cohorta
from cohorta.errors import InputError, quiet
from cohorta.federated.site import Site
from cohorta.federated.summaries import rounded
from cohorta.synthesis.privacy import public_kind
from cohorta.synthesis.vaebgm import VAEBGM


def private_stand_in(site: Site, folder: Path | None) -> Site:
    study, saved = site.study, None if folder is None else folder / "private.cohorta"
    if study.entry is not None:
        raise InputError("`epsilon=` cannot be used with delayed entry.")
    if saved is not None and saved.exists():
        generator = cohorta.load(saved)
        if generator.epsilon != site.policy.epsilon:
            raise InputError(f"{saved} has already spent an epsilon of {generator.epsilon:g} on this study.")
    else:
        # Kinds come from the types alone, as the guarantee requires. A column found to identify is only left out.
        unused = {name: "identifier" for name, kind in site.kinds.items() if kind == "identifier"}
        kinds = {name: public_kind(cells) for name, cells in site.table.items()} | unused
        kinds |= dict.fromkeys(site.labelled, "category")
        generator = VAEBGM(epsilon=site.policy.epsilon, kinds=kinds, public=site.policy.public or None, verbose=False)
        with quiet():
            generator.fit(site.table, time=study.time, event=study.event)
        if saved is not None:
            generator.save(saved)
    sampler = generator.sampler_
    noisy_rows = sampler.outcome.counts.sum() if sampler.outcome else max(c.counts.sum() for c in sampler.engine.codecs)
    rows = generator.sample(max(rounded(noisy_rows), site.policy.min_patients), random_state=study.seed)
    return Site(site.name, rows.dropna(axis=1, how="all"), replace(study, start=None), site.policy.for_stand_in())
