"""SAVAE: survival analysis with a variational autoencoder, for one event or several competing ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import jax
import numpy as np

from cohorta import settings
from cohorta.arrays import Floats
from cohorta.likelihood.censored import Mixture, Observation
from cohorta.likelihood.columns import ColumnHeads
from cohorta.likelihood.distributions import Family, find_families
from cohorta.neural.blocks import over_blocks
from cohorta.neural.layers import Architecture, Frozen
from cohorta.neural.savae import SavaeNetwork, SavaeRows, TimeDecoder
from cohorta.neural.vae import Encoder
from cohorta.survival.base import own_rows
from cohorta.survival.mixtures import evaluate, pooled
from cohorta.survival.networks import NeuralModel
from cohorta.survival.observations import event_intervals
from cohorta.table.cohort import Cohort
from cohorta.table.encoding import Encoding, Scaling
from cohorta.table.outcome import cause_number

Published = Literal["thesis"]

# The published value of each setting with one cause, and with several.
_PUBLISHED = {"hidden_size": (50, 64), "batch_size": (64, 32), "max_epochs": (3000, 2000)}


class SAVAE(NeuralModel):
    """A variational autoencoder whose latent code also gives each patient a distribution of time and cause.

    It assumes neither linear effects nor proportional hazards, only that censoring is independent of the event
    given the covariates. It takes right, left and interval censoring and delayed entry. `docs/savae.md` has
    the model and every setting.
    """

    time_unit_: float

    _handles_intervals = True
    _rules: ClassVar[Mapping[str, settings.Rule]] = {
        **NeuralModel._rules,
        **{name: NeuralModel._rules[name] | settings.one_of("thesis") for name in _PUBLISHED},
        "components": settings.whole(1, 64),
        "latent_size": settings.whole(1, 1024),
        "encoder_dropout": settings.FLAG,
        "shared_decoder": settings.FLAG,
        "kl_weight": settings.NOT_NEGATIVE,
        "reconstruction_weight": settings.NOT_NEGATIVE,
        "ties": settings.one_of("rounded", "exact"),
    }

    def __init__(
        self,
        *,
        distribution: Family | Sequence[Family] = "weibull",
        components: int = 3,
        ties: Literal["rounded", "exact"] = "rounded",
        latent_size: int = 8,
        hidden_size: int | Published = 64,
        activation: str = "silu",
        dropout: float = 0.2,
        encoder_dropout: bool = True,
        skip: bool = True,
        shared_decoder: bool = True,
        kl_weight: float = 0.01,
        reconstruction_weight: float = 0.01,
        scaling: Scaling = "rank",
        missing_flags: bool = True,
        members: int = 6,
        validation_parts: int | None = 6,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.05,
        fade_after: int | None = 2500,
        batch_size: int | Published = 128,
        max_epochs: int | Published = 500,
        patience: int = 7,
        average_weights: bool = True,
        random_state: int | None = None,
        n_jobs: int = -1,
        verbose: bool | None = None,
    ) -> None:
        self.distribution = distribution
        self.components = components
        self.ties = ties
        self.latent_size = latent_size
        self.hidden_size = hidden_size
        self.activation = activation
        self.dropout = dropout
        self.encoder_dropout = encoder_dropout
        self.skip = skip
        self.shared_decoder = shared_decoder
        self.kl_weight = kl_weight
        self.reconstruction_weight = reconstruction_weight
        self.scaling = scaling
        self.missing_flags = missing_flags
        self.members = members
        self.validation_parts = validation_parts
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.fade_after = fade_after
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.average_weights = average_weights
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def thesis(cls, **changes: Any) -> "SAVAE":
        """The published SAVAE and CR-SAVAE, with any `changes`. It too stops on a fifth of the training rows."""
        published: dict[str, Any] = {
            **dict.fromkeys(_PUBLISHED, "thesis"),
            "components": 1,
            "ties": "exact",
            "latent_size": 5,
            "activation": "relu",
            "encoder_dropout": False,
            "skip": False,
            "shared_decoder": False,
            "kl_weight": 1.0,
            "reconstruction_weight": 1.0,
            "scaling": "standard",
            "missing_flags": False,
            "members": 1,
            "validation_parts": 5,
            "learning_rate": 1e-3,
            "weight_decay": 0.0,
            "fade_after": None,
            "patience": 30,
            "average_weights": False,
        }
        return cls(**published | changes)

    def predict_density(self, X: Any, times: Any, cause: int | str | None = None) -> Floats:
        """(patients, times): the slope of a cause's incidence; by default, of all causes together."""
        return self._predict_rates(X, times, cause, density=True)

    def predict_hazard(self, X: Any, times: Any, cause: int | str | None = None) -> Floats:
        """(patients, times): the rate of a cause among those still event-free; by default, of any cause."""
        return self._predict_rates(X, times, cause, density=False)

    def _fit(self, cohort: Cohort) -> None:
        families, outcome = find_families(self.distribution), cohort.outcome
        event = self._order_causes(outcome)
        lower, upper = event_intervals(outcome, self.ties == "rounded")
        self.time_unit_ = float(np.median(upper[event > 0]))
        seen = Observation(lower, None, upper, outcome.entry)
        seen = jax.tree.map(lambda times: (times / self.time_unit_).astype(np.float32), seen)._replace(event=event)

        self.encoding_ = Encoding.learn(cohort.schema, cohort.matrix, self.scaling, self.missing_flags)
        inputs = self._inputs(cohort.matrix, missing=np.nan)
        width, latent = inputs.shape[1], self.latent_size
        rows = SavaeRows(inputs, seen)
        decoding = Architecture([self._setting("hidden_size")], self.activation, float(self.dropout), self.skip)
        encoding = replace(decoding, dropout=decoding.dropout * self.encoder_dropout)
        heads = ColumnHeads.of(*self.encoding_.roles(), width)

        def build(rng: np.random.Generator) -> SavaeNetwork:
            return SavaeNetwork(
                Encoder(encoding.build(self.encoding_.width, 2 * latent, rng, padded=width)),
                replace(decoding, skip=False).build(latent, width, rng),
                heads,
                TimeDecoder.new(seen, families, int(self.components), latent, decoding, self.shared_decoder, rng),
                Frozen.of(self.kl_weight * self._fading(cohort)),
                Frozen.of(self.reconstruction_weight * self._fading(cohort)),
            )

        rng = np.random.default_rng(self.random_state)
        self._train(build, rows, cohort, event, rng, self._setting("batch_size"), self._setting("max_epochs"))

    def _setting(self, name: str) -> int:
        value = getattr(self, name)
        return _PUBLISHED[name][len(self.causes_) > 1] if value == "thesis" else int(value)

    def _evaluate(self, method: Callable[..., Any], features: Floats, times: Floats) -> Floats:
        inputs = self._inputs(features)
        mixture = pooled([over_blocks(_decode, network, inputs) for network in self.networks_])
        return evaluate(method, mixture, times / self.time_unit_)

    def _states(self, features: Floats, times: Floats) -> Floats:
        return self._by_cause(self._evaluate(Mixture.states, features, times))

    def _predict_rates(self, X: Any, times: Any, cause: int | str | None, density: bool) -> Floats:
        features = self._read(X)
        grid = self._time_grid(times, len(features))
        causes = slice(1, None) if cause is None else [cause_number(self.causes_, cause)]

        def rates(rows: slice) -> Floats:
            own = own_rows(grid, rows)
            logs = self._by_cause(self._evaluate(Mixture.log_rates, features[rows], own), absent=-np.inf)
            hazard = np.exp(logs[:, causes] - logs[:, :1]).sum(axis=1) * (own >= self.follow_up_[0]) / self.time_unit_
            return hazard * self._survival(features[rows], own) if density else hazard

        return self._in_blocks(features, grid.shape[1], rates)


_decode = jax.jit(SavaeNetwork.__call__)
