"""Cohorts under the agreed columns, so that a label means the same at every site."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cohorta.errors import quiet
from cohorta.federated.messages import Summary
from cohorta.federated.natural import by_loose_name, category, read_natural, read_outcome
from cohorta.federated.site import Site
from cohorta.federated.study import Study
from cohorta.federated.summaries import stand_in
from cohorta.table.cohort import Cohort
from cohorta.table.design import Design
from cohorta.table.frames import loose_name
from cohorta.table.schema import Column, Schema


class Agreed:
    """The agreed columns and their stand-in rows, from which every site learns the same scales."""

    def __init__(self, study: Study, summary: Summary) -> None:
        self.study, self.summary = study, summary
        self.table = stand_in(summary, study.outcome_columns[:2], np.random.default_rng(study.seed))
        self.schema = Schema(
            tuple(
                replace(
                    category(self.table[own.name]) if own.kind == "category" else Column(own.name, own.kind),
                    missing=own.missing,
                )
                for own in summary.columns
            )
        )
        self.matrix = read_natural(self.schema, self.table)

    @cached_property
    def design(self) -> Design:
        """A regression's terms. The stand-in's columns are unrelated, so a missing cell is filled with the mean."""
        model = self.study.estimator()
        design = Design.learn(self.schema, self.matrix, model.reference, model.splines, model.interactions)
        design = replace(design, base_precision=None)
        with quiet():
            return design.standardised(design.filled(design.base(self.matrix)), drop_collinear=False)

    def stand_in(self, site: Site | None) -> Cohort:
        """With the causes numbered as at `site`, which may have a rare one of its own."""
        y = read_outcome(self.study, self.table) if site is None else site.outcome((), self.table)
        return Cohort(self.table, y, self.schema, self.matrix, np.arange(len(y)))

    def cohort(self, site: Site) -> Cohort:
        y = site.outcome(self.summary.follow_up)
        return Cohort(site.natural, y, self.schema, read_natural(self.schema, site.natural), site.patients)

    def schema_at(self, site: Site) -> Schema:
        """For the site's own model, which reads the site's own names and needs no column that it lacks."""
        own = by_loose_name(site.natural)
        columns = (
            replace(column, name=own[key])
            if (key := loose_name(column.name)) in own
            else replace(column, absent=True, missing=len(site))
            for column in self.schema.columns
        )
        return site.schema_of(columns)
