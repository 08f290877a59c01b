import numpy as np
import pandas as pd
import pytest

from cohorta.evaluation.leaks import find_leaks
from cohorta.table.cohort import Cohort
from tests.reference import clinical

X, Y = clinical("gbsg2")
TIME, DIED, RNG = Y["time"], Y["event"] == 1, np.random.default_rng(0)
START = pd.Timestamp("1985-01-01") + pd.to_timedelta(RNG.integers(0, 3000, len(X)), unit="D")


@pytest.mark.parametrize(
    "planted",
    [
        {"vital": np.where(DIED, "dead", "alive")},
        {"mostly": DIED ^ (RNG.random(len(X)) < 0.02)},
        {"cause": np.where(DIED & (RNG.random(len(X)) < 0.5), RNG.choice(["heart", "cancer"], len(X)), None)},
        {"years": (TIME / 365.25).round(1)},
        {"relapse_time": np.where(RNG.random(len(X)) < 0.4, TIME, (TIME * RNG.random(len(X))).round())},
        {"band": pd.cut(TIME, 12).astype(str)},
        {"dx": START, "last": (START + pd.to_timedelta(TIME, unit="D")).mask(X.index == 3)},
        {"day_of_death": TIME.where(DIED)},
        {"first_seen": START, "last_seen": START + pd.to_timedelta(TIME, unit="D")},
    ],
    ids=lambda planted: next(iter(planted)),
)
def test_planted_leaks_are_found_and_nothing_else(planted):
    assert set(find_leaks(Cohort.read(X.assign(**planted), Y))) == set(planted)


@pytest.mark.parametrize("name", ["gbsg2", "lung", "melanoma", "mgus2", "pbc", "heart", "bcdeter", "ebmt"])
def test_real_covariates_are_not_leaks(name):
    assert find_leaks(Cohort.read(*clinical(name))) == {}


def test_the_length_of_follow_up_is_a_leak_on_the_age_scale():
    assert set(find_leaks(Cohort.read(*clinical("channing")))) == {"time"}
