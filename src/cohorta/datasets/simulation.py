"""Simulated cohorts. Each cause has a Weibull hazard of its own, and the first to strike is the event."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cohorta import settings
from cohorta.arrays import Floats
from cohorta.table.outcome import outcome
from cohorta.table.times import as_times

Censoring = Literal["right", "left", "interval", "entry", "discrete"]

_RULES = {
    "rows": settings.whole(1, 10**8),
    "causes": settings.whole(1, 3),
    "censoring": settings.one_of("right", "left", "interval", "entry", "discrete"),
    "noise_columns": settings.whole(0, 50_000),
}


@dataclass(frozen=True)
class Simulation:
    """Covariates `X`, an outcome `y` in years, and the truth behind them."""

    X: pd.DataFrame
    y: pd.DataFrame
    causes: int
    proportional: bool

    def incidence(self, X: pd.DataFrame, times: Any) -> Floats:
        """The true cumulative incidence, (patients, causes, times), to about 1e-6."""
        shape, scale = (part[..., None] for part in _hazards(X, self.causes, self.proportional))
        nodes, weights = np.polynomial.legendre.leggauss(48)
        share = (nodes + 1) / 2  # With t = time * share ** 4 the integrand is smooth at 0.
        result = []
        for time in as_times(times):
            cumulative = (time * share**4 / scale) ** shape
            result.append(shape * cumulative * np.exp(-cumulative.sum(axis=1, keepdims=True)) @ (2 * weights / share))
        return np.stack(result, axis=2)


def simulate(
    rows: int = 1000,
    *,
    causes: int = 1,
    censoring: Censoring = "right",
    proportional: bool = False,
    noise_columns: int = 1,
    random_state: int | None = None,
) -> Simulation:
    """A cohort with non-linear effects and crossing hazards or, if `proportional`, one that suits Cox's model.

    Follow-up ends at a uniform time from 1 to 10 years. In addition, `censoring` may be "left" (events before a
    first visit have no date), "interval" (events are found at irregular visits), "entry" (half of the patients
    join late, if they are still event-free) or "discrete" (times are whole half-years).
    """
    settings.check_settings(locals(), _RULES)
    rng = np.random.default_rng(random_state)
    drawn = 3 * rows + 50 if censoring == "entry" else rows
    X = pd.DataFrame(
        {
            "age": rng.normal(62, 10, drawn).round(1),
            "marker": rng.lognormal(0, 0.7, drawn).round(3),
            "stage": pd.Index(["I", "II", "III"]).take(rng.choice(3, drawn, p=[0.4, 0.35, 0.25])),
            "treated": rng.random(drawn) < 0.5,
            **{f"noise_{index + 1}": rng.normal(size=drawn).round(3) for index in range(noise_columns)},
        }
    )
    shape, scale = _hazards(X, causes, proportional)
    latent = scale * rng.exponential(size=shape.shape) ** (1 / shape)
    seen = _observe(latent.min(axis=1), latent.argmin(axis=1) + 1, censoring, rng).iloc[:rows]
    extra = {role: role for role in ("entry", "upper") if role in seen}
    y = outcome(seen.reset_index(drop=True), "time", "event", 0, causes=range(1, causes + 1), **extra)
    return Simulation(X.loc[seen.index].reset_index(drop=True), y, causes, proportional)


def _hazards(X: pd.DataFrame, causes: int, proportional: bool) -> tuple[Floats, Floats]:
    """Each patient's Weibull shape and scale, (patients, causes)."""
    age, marker = (X["age"].to_numpy() - 62) / 10, X["marker"].to_numpy()
    stage, treated = ((X["stage"] == "II").to_numpy() + 2 * (X["stage"] == "III").to_numpy(), X["treated"].to_numpy())
    if proportional:
        shape = np.tile([1.3, 1.0, 0.8], (len(X), 1))
        log_ratio = [0.3 * age + 0.3 * marker + 0.4 * stage - 0.5 * treated, 0.7 * age, 0.5 * treated - 0.3 * stage]
    else:
        level = np.log(marker)
        shape = np.column_stack([np.where(treated, 0.7, 1.8), 1.2 + 0.4 * np.tanh(age), np.full(len(X), 0.9)])
        log_ratio = [0.9 * np.abs(level) + 0.5 * stage - 0.4 * treated * stage, 0.7 * age + 0.5 * age * level, level]
    scale = np.array([11.0, 12.0, 25.0]) * np.exp(-np.column_stack(log_ratio) / shape)
    return shape[:, :causes], scale[:, :causes]


def _observe(time: Floats, cause: np.ndarray, censoring: Censoring, rng: np.random.Generator) -> pd.DataFrame:
    count = len(time)
    end = rng.uniform(1, 10, count)
    if censoring == "entry":
        entry = rng.uniform(0, 3, count) * (rng.random(count) < 0.5)
        seen = {"entry": entry, "time": np.minimum(time, entry + end), "event": cause * (time <= entry + end)}
        return pd.DataFrame(seen)[time > entry]
    if censoring == "left":
        first_visit = end * rng.uniform(0, 0.5, count)
        lower, upper = np.where(time <= first_visit, 0, time), np.maximum(time, first_visit)
    elif censoring == "interval":
        gap = end / rng.integers(2, 7, count)
        lower = np.floor(time / gap) * gap
        upper = lower + gap
    else:
        end, time = (np.ceil(2 * end) / 2, np.ceil(2 * time) / 2) if censoring == "discrete" else (end, time)
        return pd.DataFrame({"time": np.minimum(time, end), "event": cause * (time <= end)})
    ended = time <= end
    return pd.DataFrame(
        {"time": np.where(ended, lower, end), "upper": np.where(ended, upper, np.nan), "event": cause * ended}
    )
