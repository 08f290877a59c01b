"""The models by their names on the command line."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cohorta
from cohorta.cli.options import pairs
from cohorta.errors import InputError

if TYPE_CHECKING:
    from cohorta.survival.base import SurvivalModel

# A class in `cohorta`, or a method of one that builds a preset.
MODELS = {
    "savae": "SAVAE",
    "savae-thesis": "SAVAE.thesis",
    "cox": "CoxPH",
    "coxnet": "CoxNet",
    "fine-gray": "FineGray",
    "aft": "AFT",
    "parametric-ph": "ParametricPH",
    "deepsurv": "DeepSurv",
    "deephit": "DeepHit",
    "nnet-survival": "NnetSurvival",
    "forest": "SurvivalForest",
    "boosting": "BoostedTrees",
    "blend": "Blend",
}


def build_model(name: str, settings: dict[str, Any], seed: int) -> "SurvivalModel":
    """`name` is one of `MODELS`, or a class's own name, in any case."""
    paths = {path.lower(): path for path in MODELS.values()} | MODELS
    if name.lower() not in paths:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    class_name, _, preset = paths[name.lower()].partition(".")
    cls = getattr(cohorta, class_name)
    model = getattr(cls, preset)() if preset else cls()
    if "models" in settings:  # A blend's members.
        members = settings["models"] if isinstance(settings["models"], list) else [settings["models"]]
        settings = settings | {"models": [build_model(str(member), {}, seed) for member in members]}
    return model.configured({"random_state": seed} | settings)


def parse_settings(texts: Iterable[str]) -> dict[str, Any]:
    """From NAME=VALUE, where a value is JSON, a list with commas, or plain text."""
    return {name.replace("-", "_"): _value(value) for name, value in pairs(texts, "--set").items()}


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null", "none": "null"}.get(text, text))
    except ValueError:
        return [_value(part.strip()) for part in text.split(",")] if "," in text else text
