"""Which rows a sum would single out."""

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.federated.site import Site
from cohorta.synthesis.codec import holders
from cohorta.table.schema import RARE_BELOW, category_of


def rows_to_keep_back(site: Site, terms: Floats, among: Bools) -> Bools:
    """The rows with a label, or with anything but a term's usual value, that fewer than five patients have.

    That term's row of the information matrix would be little else than their covariates. Leaving them out depends
    on covariates alone, so it does not bias a regression.
    """
    labelled = [site.natural[name] for name in site.covariates if site.kinds[name] == "category"]
    labels = [
        np.nan_to_num(category_of(cells, pool=False).read(cells, False), nan=-1).astype(int) for cells in labelled
    ]
    keep = among.copy()
    while True:  # Taking rows out can leave another value rare.
        rare = np.zeros(len(site), bool)
        for codes in labels:
            rare |= _rare(codes, keep & (codes >= 0), site.patients)
        for values in terms.T:
            present = keep & ~np.isnan(values)
            if present.any():
                unusual = values != pd.Series(values[present]).mode().iloc[0]
                rare |= _rare(np.zeros(len(site), int), present & unusual, site.patients)
                rare |= _rare(np.zeros(len(site), int), present, site.patients)
        if not rare.any():
            return among & ~keep
        keep &= ~rare


def _rare(codes: Ints, rows: Bools, patients: Ints) -> Bools:
    rare = np.zeros(len(codes), bool)
    rare[rows] = holders(codes[rows], patients[rows])[codes[rows]] < RARE_BELOW
    return rare
