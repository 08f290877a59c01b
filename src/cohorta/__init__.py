"""Survival prediction and synthetic cohorts from one ordinary patient table.

Each name is imported when it is first used, so `import cohorta` is quick and loads no JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohorta.files import PathLike

__version__ = "0.1.0"

_HOMES = {
    "CohortaError": "errors",
    "CohortaWarning": "errors",
    "FitError": "errors",
    "InputError": "errors",
    "ModelFileError": "errors",
    "OutputError": "errors",
    "cluster": "scheduling",
    "read_table": "table.read",
    "outcome": "table.outcome",
    "TimeDistribution": "likelihood.distributions",
    "kaplan_meier": "stats.curves",
    "nelson_aalen": "stats.curves",
    "aalen_johansen": "stats.curves",
    "life_table": "stats.curves",
    "logrank_test": "stats.group_tests",
    "gray_test": "stats.group_tests",
    "plot_curves": "stats.curve_plot",
    "SAVAE": "survival.savae",
    "CoxPH": "survival.cox",
    "CoxNet": "survival.coxnet",
    "FineGray": "survival.fine_gray",
    "AFT": "survival.parametric",
    "ParametricPH": "survival.parametric",
    "DeepSurv": "survival.deep_surv",
    "DeepHit": "survival.discrete",
    "NnetSurvival": "survival.discrete",
    "SurvivalForest": "survival.forest",
    "BoostedTrees": "survival.boosting",
    "Blend": "survival.blend",
    "Recalibrated": "survival.updated",
    "FineTuned": "survival.updated",
    "VAEBGM": "synthesis.vaebgm",
    "compare": "evaluation.comparison",
    "conformalize": "evaluation.conformal",
    "validate": "evaluation.validation",
    "explain": "evaluation.explanation",
    "subgroups": "evaluation.subgroups",
    "impute": "evaluation.imputation",
    "divergence": "auditing.divergence",
    "audit": "auditing.audit",
    "federate": "federated.in_process",
    "simulate_federation": "federated.simulation",
}
_SUBPACKAGES = ("datasets", "metrics")

__all__ = ["load", *_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"cohorta.{name}")
    if name in _HOMES:
        return getattr(import_module(f"cohorta.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cohorta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


def load(path: "PathLike") -> Any:
    """Open a model that `model.save` or `cohorta fit` wrote. Loading runs no code from the file."""
    from cohorta import store

    return store.load(path, lambda name: name in _HOMES and __getattr__(name))
