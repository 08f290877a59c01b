"""The settings that DeepSurv, DeepHit and Nnet-survival share."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from cohorta import settings
from cohorta.neural.layers import Architecture, Mlp, padded_width
from cohorta.survival.networks import NeuralModel
from cohorta.table.cohort import Cohort
from cohorta.table.encoding import Encoding, Scaling


class FeedforwardModel(NeuralModel):
    """An ensemble of plain networks. The settings that they share with SAVAE mean the same."""

    _rules: ClassVar[Mapping[str, settings.Rule]] = {
        **NeuralModel._rules,
        "layers": settings.whole(0, 32),
        "bins": settings.whole(1, 1000),
        "ranking_weight": settings.NOT_NEGATIVE,
        "ranking_scale": settings.number("a number from 0.02 up", lambda value: value >= 0.02),
    }

    def __init__(
        self,
        *,
        layers: int = 2,
        hidden_size: int = 32,
        activation: str = "silu",
        dropout: float = 0.2,
        skip: bool = True,
        scaling: Scaling = "rank",
        members: int = 6,
        validation_parts: int | None = 6,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.05,
        batch_size: int = 128,
        max_epochs: int = 500,
        patience: int = 7,
        random_state: int | None = None,
        n_jobs: int = -1,
        verbose: bool | None = None,
    ) -> None:
        self._keep(locals())

    def _learn_encoding(self, cohort: Cohort) -> None:
        self.encoding_ = Encoding.learn(cohort.schema, cohort.matrix, self.scaling, missing_flags=True)

    def _new_network(self, outputs: int, rng: np.random.Generator) -> Mlp:
        hidden = [int(self.hidden_size)] * self.layers
        architecture = Architecture(hidden, self.activation, float(self.dropout), self.skip and bool(hidden))
        return architecture.build(self.encoding_.width, outputs, rng, padded_width(self.encoding_.width), start=0.1)
