"""What is timed: each feature's job, its command and its peers."""

from dataclasses import dataclass
from typing import Any

from benchmarks.speed import ours
from benchmarks.speed.tables import SIZES

LONG = ("500", "10000", "1000000")
_OUTCOME = "--time time --event event"


@dataclass(frozen=True)
class Feature:
    """`job` is a function and its arguments. `peers` gives each peer's job, the likely fastest first."""

    job: tuple[Any, ...]
    command: str | None
    peers: dict[str, str]
    sizes: tuple[str, ...] = tuple(SIZES)

    @property
    def peer_trains_first(self) -> bool:
        """Our job opens a saved model, so the cold times cannot be compared."""
        return self.job[0] is ours.predict


def _fit(model: str, table: str = "table") -> str:
    return f"fit {table}.csv {_OUTCOME} --model {model} --no-score --out out.cohorta"


def _predict(model: str) -> str:
    return f"predict {model}.cohorta table.csv --times 200,500,1000 --out out.csv"


def _network(name: str) -> Feature:
    return Feature((ours.fit_plain_network, name), _fit(name) + " {plain_network}", {"pycox": name})


_FORESTS = {"scikit_survival": "forest", "R": "forest"}

FEATURES = {
    "read": Feature((ours.read_table,), "inspect table.csv", {"pandas": "read"}),
    "survival-curves": Feature(
        (ours.curves, "table"), f"curves table.csv {_OUTCOME} --by x0", {"R": "curves", "lifelines": "curves"}, LONG
    ),
    "incidence-curves": Feature(
        (ours.curves, "causes"), f"curves causes.csv {_OUTCOME} --by x0", {"R": "incidence"}, LONG
    ),
    "concordance": Feature((ours.metric, "concordance_summary"), None, {"R": "concordance"}, LONG),
    "brier": Feature((ours.metric, "brier_score"), None, {"scikit_survival": "brier"}, LONG),
    "auc": Feature((ours.metric, "auc"), None, {"scikit_survival": "auc"}, LONG),
    "cox": Feature((ours.fit, "CoxPH"), _fit("cox"), {"R": "cox", "lifelines": "cox", "scikit_survival": "cox"}, LONG),
    "proportionality": Feature((ours.proportionality,), None, {"R": "proportionality"}, LONG),
    "coxnet": Feature((ours.fit, "CoxNet"), _fit("coxnet"), {"R": "coxnet"}),
    "aft": Feature((ours.fit, "AFT"), _fit("aft"), {"R": "aft", "lifelines": "aft"}, LONG),
    "fine-gray": Feature((ours.fit, "FineGray", "causes"), _fit("fine-gray", "causes"), {"R": "fine-gray"}, LONG),
    "forest": Feature((ours.fit, "SurvivalForest"), _fit("forest"), _FORESTS),
    "boosting": Feature(
        (ours.fit, "BoostedTrees"), _fit("boosting"), {"hazardous": "boosting", "scikit_survival": "boosting"}
    ),
    "savae": Feature((ours.fit, "SAVAE"), _fit("savae"), _FORESTS),
    "deepsurv": _network("DeepSurv"),
    "deephit": _network("DeepHit"),
    "nnet-survival": _network("NnetSurvival"),
    "blend": Feature((ours.fit, "Blend"), _fit("blend"), {}),
    "predict-cox": Feature((ours.predict, "cox"), _predict("cox"), {"lifelines": "predict"}, LONG),
    "bands-cox": Feature(
        (ours.predict, "cox", "predict_interval"), _predict("cox") + " --level 0.9", {"R": "bands"}, LONG
    ),
    "predict-savae": Feature((ours.predict, "savae"), _predict("savae"), {"scikit_survival": "predict forest"}),
    "explain": Feature((ours.explain,), "explain savae.cohorta few.csv --time 500", {"shap": "explain"}),
    "validate": Feature((ours.check, "validate"), "validate savae.cohorta table.csv --out out.html", {}),
    "conformalize": Feature((ours.check, "conformalize"), None, {}),
    "compare": Feature(
        (ours.compare,), f"compare table.csv {_OUTCOME} --models forest --repeats 1", {"scikit_survival": "compare"}
    ),
    "subgroups": Feature((ours.subgroups,), f"subgroups table.csv {_OUTCOME}", {}),
    "impute": Feature((ours.impute,), "impute gaps.csv --out out.parquet", {"scikit_learn": "impute"}, LONG),
    "synthesize": Feature(
        (ours.synthesize,), "synthesize table.csv --out out.csv", dict.fromkeys(("mostlyai_engine", "ctgan"), "")
    ),
    "divergence": Feature((ours.judge, "divergence"), None, {}, LONG),
    "audit-measures": Feature((ours.audit_measures,), None, dict.fromkeys(("sdmetrics", "mostlyai_qa"), ""), LONG),
    "audit": Feature((ours.judge, "audit"), "audit table.csv other.csv", {}, LONG),
    "federate": Feature((ours.federate,), None, {}, LONG),
}
