"""Cox regression stratified by site. Its likelihood is a sum over sites, so summed scores give the pooled fit."""

from collections.abc import Mapping
from dataclasses import replace as changed
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from cohorta.arrays import Bools, Floats
from cohorta.errors import FitError, InputError, counted, quiet, warn
from cohorta.federated.messages import Answer, CoxState, CoxSums, Newton, Score, State, require
from cohorta.federated.site import Site
from cohorta.federated.strategies.base import AgreeingStrategy
from cohorta.federated.strategies.small_counts import rows_to_keep_back
from cohorta.stats.newton import Maximum, maximise
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.survival.hazards import Baseline
from cohorta.survival.proportional import HazardFit
from cohorta.survival.regression import Estimate
from cohorta.table.cohort import Cohort
from cohorta.table.design import MAX_RELATED, Design, independent_terms
from cohorta.table.outcome import cause_number
from cohorta.table.schema import RARE_BELOW
from cohorta.table.values import label_key

_MAX_TERMS = 500
Parts = tuple[float, Floats, Floats]


class _NotScoredError(Exception):
    """Newton's method wants a score that the sites have yet to give."""


class StratifiedCox(AgreeingStrategy):
    """With missing cells, round 2 pools the covariances that fill them. Each later round is one step of Newton's."""

    sends = ("summary", "sums")

    @property
    def most_rounds(self) -> int:
        return 80

    def request(self, state: State, site: str) -> State:
        if state.cox is None or state.finished:
            return state
        causes = {label: Newton(coef=own.coef, done=own.done) for label, own in state.cox.causes.items()}
        return replace(state, cox=replace(state.cox, causes=causes))

    def model(self, site: Site, state: State, without: Bools | None = None) -> Any:
        """The common coefficients, with the site's own baseline hazard."""
        design, cohort = self._design(state), self.agreed(state).cohort(site)
        cohort = cohort if without is None else cohort[~without]
        cohort = cohort[cohort.complete] if self._complete_only else cohort
        terms, estimates = _terms(design, cohort), {}
        for label, newton in self._causes(state).items():
            sets = self._sets(cohort, label)
            best = self._search(newton, state) if without is None else self._without(site, state, label, sets, terms)
            fit = HazardFit(best.parameters, Baseline.of(PartialLikelihood(sets, terms @ best.parameters)))
            estimates[cause_number(cohort.outcome.causes, label)] = _estimate(best, design, newton, fit)
        cohort = changed(cohort, schema=self.agreed(state).schema_at(site))
        events = self._events(state, cohort)
        return self.study.estimator().fit_cohort(cohort, lambda draft: draft.adopt(design, estimates, events))

    def table(self, state: State) -> pd.DataFrame:
        design, cohort = self._design(state), self.agreed(state).stand_in(None)
        estimates = {
            cause_number(cohort.outcome.causes, label): _estimate(self._search(own, state), design, own, None)
            for label, own in self._causes(state).items()
        }
        events = self._events(state, cohort)
        return self.study.estimator().fit_cohort(cohort, lambda draft: draft.adopt(design, estimates, events)).summary()

    def _begin(self, state: State) -> State:
        agreed, state = self.agreed(state), replace(state, cox=CoxState())
        design = self._design(state)
        if not 0 < len(design.kept) <= _MAX_TERMS:
            raise InputError(
                f"The sites have {counted(len(design.kept), 'term')} in common; Cox takes 1 to {_MAX_TERMS}."
            )
        if not any(column.missing for column in agreed.schema.used) or self._complete_only:
            return self._with_searches(state)
        note = "Missing cells are filled once, from the other covariates, so the intervals are somewhat too narrow."
        state = replace(state, notes=[*state.notes, note])
        return state if len(design.base_mean) <= MAX_RELATED else self._with_searches(state)

    def _answer(self, site: Site, state: State) -> Answer:
        design, cohort = self._design(state), self._sent_rows(site, state, report=state.round == 2)
        if not (causes := self._causes(state)):
            covariance = pd.DataFrame(design.base(cohort.matrix)).cov(min_periods=site.policy.min_patients)
            return Answer(
                sums=CoxSums(covariance=covariance.astype(object).where(covariance.notna(), None).to_numpy().tolist())
            )
        scores = {
            label: self._own(site, cohort, design, label, own.coef) for label, own in causes.items() if not own.done
        }
        return Answer(sums=CoxSums(scores={label: _score(*parts) for label, parts in scores.items()}))

    def _check(self, answer: Answer, state: State) -> None:
        sums, design, causes = answer.sums or CoxSums(), self._design(state), self._causes(state)
        wanted = {label for label, own in causes.items() if not own.done}
        require(set(sums.scores) == wanted, "its scores are not for the causes that were asked")
        require(
            _is_square(sums.covariance, 0 if causes else len(design.base_mean)), "its covariance has the wrong shape"
        )
        for score in sums.scores.values():
            size = len(design.kept)
            require(len(score.gradient) == size and _is_square(score.information, size), "a score has the wrong shape")

    def _combine(self, answers: Mapping[str, Answer], state: State) -> State:
        sent, cox = [answer.sums or CoxSums() for answer in answers.values()], state.cox or CoxState()
        if not cox.causes:
            covariance = _pooled_covariance(sent, [state.sites[site] for site in answers])
            return self._with_searches(replace(state, cox=replace(cox, covariance=covariance.tolist())))
        totals = {label: _total([own.scores[label] for own in sent]) for label in sent[0].scores}
        if cox.kept is None:  # The first scores, all at 0, show which terms the others or the sites determine.
            information = np.sum([total[2] for total in totals.values()], axis=0)
            spread = np.sqrt(np.maximum(np.diag(information), 1e-6 * np.diag(information).max(initial=1e-9)))
            kept = independent_terms(information / np.outer(spread, spread))
            totals = {label: (v, g[kept], i[np.ix_(kept, kept)]) for label, (v, g, i) in totals.items()}
            names = np.delete(np.array(self._design(state).kept_names, dtype=object), kept)
            notes = [f"Dropped {name!r}, which earlier terms or the sites determine." for name in names]
            zero = Newton(coef=[0.0] * len(kept), start=[0.0] * len(kept))
            cox = replace(cox, kept=kept, causes=dict.fromkeys(cox.causes, zero))
            state = replace(state, notes=state.notes + notes)
        lost = len(answers) < len(state.sites)
        state = replace(state, sites={site: state.sites[site] for site in answers})
        causes = {label: self._step(own, totals.get(label), lost, state) for label, own in cox.causes.items()}
        finished = all(own.done for own in causes.values())
        if not finished and state.round >= self.most_rounds:
            raise FitError(f"The Cox fit did not converge in {self.most_rounds} rounds. Try `penalty=0.01`.")
        return replace(state, cox=replace(cox, causes=causes), finished=finished)

    def _step(self, newton: Newton, total: Parts | None, lost: bool, state: State) -> Newton:
        """With a site lost, the likelihood is another one, and the search starts again from where it stands."""
        if lost:
            newton = Newton(coef=newton.coef, start=newton.coef)
        if total is None:
            return newton
        newton = replace(newton, tried=[*newton.tried, _score(*total)])
        try:
            return replace(newton, coef=self._search(newton, state).parameters.tolist(), done=True)
        except _NotScoredError as wanted:
            return replace(newton, coef=wanted.args[0].tolist())

    def _search(self, newton: Newton, state: State) -> Maximum:
        """Newton's method, replayed on the recorded scores."""
        tried = iter(newton.tried)

        def recorded(coef: Floats) -> Parts:
            if (score := next(tried, None)) is None:
                raise _NotScoredError(coef)
            return self._penalised(_total([score]), coef, state)

        return maximise(recorded, np.array(newton.start))

    def _without(self, site: Site, state: State, label: str, sets: RiskSets, terms: Floats) -> Maximum:
        """The fit with only some of the site's rows. The other sites' likelihood is its quadratic at the maximum."""
        newton, design = self._causes(state)[label], self._design(state)
        top, (_, slope, curve) = np.array(newton.coef), _total(newton.tried[-1:])
        if site.name in state.sites and site.name not in state.private:
            _, own_slope, own_curve = self._own(site, self._sent_rows(site, state), design, label, newton.coef)
            slope, curve = slope - own_slope, curve - own_curve

        def objective(coef: Floats) -> Parts:
            (value, gradient, information), step = _parts(sets, terms, coef), coef - top
            both = (
                value + slope @ step - step @ curve @ step / 2,
                gradient + slope - curve @ step,
                information + curve,
            )
            return self._penalised(both, coef, state)

        return maximise(objective, top)

    def _penalised(self, parts: Parts, coef: Floats, state: State) -> Parts:
        ridge = self.study.settings.get("penalty", 0.0) * sum(state.sites.values())
        return parts[0] - ridge * float(coef @ coef) / 2, parts[1] - ridge * coef, parts[2] + ridge * np.eye(len(coef))

    def _own(self, site: Site, cohort: Cohort, design: Design, label: str, coef: list[float]) -> Parts:
        """The score of one to four events would be little more than those patients' rows, so it counts as none."""
        size, sets = len(design.kept), self._sets(cohort, label)
        require(len(coef) == size, "its coefficients have the wrong shape")
        if len(sets.events) < (1 if site.policy.small_counts else RARE_BELOW):
            return 0.0, np.zeros(size), np.zeros((size, size))
        return _parts(sets, _terms(design, cohort), np.array(coef))

    def _sent_rows(self, site: Site, state: State, report: bool = False) -> Cohort:
        cohort = self.agreed(state).cohort(site)
        if cohort.rows_are_dependent:
            raise InputError("A patient has several rows that are not successive periods, which needs robust errors.")
        keep = cohort.complete if self._complete_only else np.ones(len(site), bool)
        if not site.policy.small_counts:
            design = self._design(state, whole=True)
            rare = rows_to_keep_back(site, design.terms(design.base(cohort.matrix)), keep)
            few = [
                c
                for c, n in zip(cohort.outcome.causes, cohort.outcome[keep & ~rare].event_counts, strict=True)
                if 0 < n < RARE_BELOW
            ]
            if report and rare.any():
                warn(
                    f"Site {site.name!r} keeps {counted(int(rare.sum()), 'row')} out of the Cox sums, for values that fewer than five of its patients hold. `small_counts=True` includes them."
                )
            if report and few:
                warn(
                    f"Site {site.name!r} sends no sums for cause {few[0]!r}, of which it has fewer than five events. `small_counts=True` includes them."
                )
            keep = keep & ~rare
        if len(np.unique(site.patients[keep])) < site.policy.min_patients:
            raise InputError(f"Fewer than {site.policy.min_patients} patients are left to sum over.")
        return cohort[keep]

    def _design(self, state: State, whole: bool = False) -> Design:
        agreed, model, cox = self.agreed(state), self.study.estimator(), state.cox or CoxState()
        matrix = agreed.matrix
        design = changed(
            Design.learn(agreed.schema, matrix, model.reference, model.splines, model.interactions), base_precision=None
        )
        with quiet():
            design = design.standardised(design.filled(design.base(matrix)), drop_collinear=False)
        if cox.covariance:
            require(_is_square(cox.covariance, len(design.base_mean)), "its covariance has the wrong shape")
            design = design.with_moments(design.base_mean, np.array(cox.covariance), agreed.summary.rows)
        if cox.kept is None or whole:
            return design
        require(max(cox.kept, default=0) < len(design.kept), "it names a term that does not exist")
        return changed(design, kept=design.kept[cox.kept], centre=design.centre[cox.kept], scale=design.scale[cox.kept])

    def _with_searches(self, state: State) -> State:
        cohort = self.agreed(state).stand_in(None)
        cohort.require_events()
        zero = Newton(coef=[0.0] * len(self._design(state).kept))
        labels = [
            label for label, count in zip(cohort.outcome.causes, cohort.outcome.event_counts, strict=True) if count
        ]
        return replace(state, cox=replace(state.cox or CoxState(), causes=dict.fromkeys(labels, zero)))

    def _causes(self, state: State) -> dict[str, Newton]:
        return (state.cox or CoxState()).causes

    def _sets(self, cohort: Cohort, label: str) -> RiskSets:
        efron = self.study.settings.get("ties", "efron") == "efron"
        return RiskSets(cohort.outcome, cause_number(cohort.outcome.causes, label), efron)

    def _events(self, state: State, cohort: Cohort) -> dict[int, int]:
        """Of all sites, from their rounded counts."""
        follow_up = {label_key(label): cells for label, cells in self.agreed(state).summary.follow_up.items()}
        return {
            cause_number(cohort.outcome.causes, label): sum(cell[3] for cell in follow_up[label_key(label)])
            for label in self._causes(state)
        }

    @property
    def _complete_only(self) -> bool:
        return self.study.settings.get("missing") == "complete"


def _terms(design: Design, cohort: Cohort) -> Floats:
    return design.terms(design.filled(design.base(cohort.matrix)))


def _parts(sets: RiskSets, terms: Floats, coef: Floats) -> Parts:
    partial = PartialLikelihood(sets, terms @ coef)
    return partial.value, partial.martingale @ terms, partial.information(terms)


def _score(value: float, gradient: Floats, information: Floats) -> Score:
    """A step too far has no finite score. A very low one makes the search shorten it all the same."""
    if not (np.abs([value, *gradient, *information.ravel()]) < 1e25).all():
        value, gradient, information = -1e25, np.zeros_like(gradient), np.zeros_like(information)
    return Score(value=float(value), gradient=gradient.tolist(), information=information.tolist())


def _total(scores: list[Score]) -> Parts:
    return (
        sum(score.value for score in scores),
        np.sum([score.gradient for score in scores], axis=0),
        np.sum([score.information for score in scores], axis=0),
    )


def _estimate(best: Maximum, design: Design, newton: Newton, fit: HazardFit | None) -> Estimate:
    null = np.nan if any(newton.start) else best.start_log_likelihood
    statistics = {"log_likelihood": best.log_likelihood, "null_log_likelihood": null}
    variance = np.diag(best.covariance) / design.scale**2
    return Estimate(best.parameters / design.scale, variance, best.unbounded, statistics, fit)


def _pooled_covariance(sent: list[CoxSums], rows: list[int]) -> Floats:
    """Each entry's mean over the sites that have it, made into a valid covariance."""
    stacked = np.ma.masked_invalid(np.array([own.covariance for own in sent], float))
    mean = np.ma.average(stacked, axis=0, weights=rows).filled(0)
    spread = np.sqrt(np.where(np.diag(mean) > 0, np.diag(mean), 1))
    values, vectors = np.linalg.eigh((mean + mean.T) / 2 / np.outer(spread, spread))
    return (vectors * np.maximum(values, 0)) @ vectors.T * np.outer(spread, spread)


def _is_square(matrix: list[list[Any]], size: int) -> bool:
    return len(matrix) == size and all(len(row) == size for row in matrix)
