"""Newton's method, a round at a time: it is replayed on the scores so far, until it asks for a new one."""

import numpy as np
from msgspec.structs import replace

from cohorta.arrays import Floats
from cohorta.federated.messages import Newton, RefusedError
from cohorta.federated.strategies.cox_sums import as_score, total
from cohorta.stats.cox import CoxScore, with_ridge
from cohorta.stats.newton import Maximum, maximise


class _NotScoredError(RefusedError):
    def __init__(self, coef: Floats) -> None:
        super().__init__("its search has not ended")
        self.coef = coef


def begin(coef: list[float]) -> Newton:
    return Newton(coef=coef, start=coef)


def step(newton: Newton, score: CoxScore, ridge: float) -> Newton:
    """With the sites' summed `score` at `newton.coef`."""
    newton = replace(newton, tried=[*newton.tried, as_score(score)])
    try:
        return replace(newton, coef=replay(newton, ridge).parameters.tolist(), done=True)
    except _NotScoredError as wanted:
        return replace(newton, coef=wanted.coef.tolist())


def replay(newton: Newton, ridge: float) -> Maximum:
    tried = iter(newton.tried)

    def recorded(coef: Floats) -> CoxScore:
        if (score := next(tried, None)) is None:
            raise _NotScoredError(coef)
        return with_ridge(total([score]), coef, ridge)

    return maximise(recorded, np.array(newton.start))
