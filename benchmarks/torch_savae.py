"""SAVAE's default network and loss for one cause, in eager PyTorch: the peer for training speed."""

import math

import numpy as np
import torch
from torch import nn

LATENT, HIDDEN, COMPONENTS, BATCH = 8, 64, 3, 128


def _block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Dropout(0.2), nn.Linear(HIDDEN, outputs))


class TorchSavae(nn.Module):
    def __init__(self, gaussian: np.ndarray, bernoulli: np.ndarray, category: np.ndarray) -> None:
        super().__init__()
        width = len(gaussian)
        self.encoder, self.encoder_skip = _block(width, 2 * LATENT), nn.Linear(width, 2 * LATENT)
        self.time, self.time_skip = _block(LATENT, 3 * COMPONENTS), nn.Linear(LATENT, 3 * COMPONENTS)
        self.covariates, self.raw_spread = _block(LATENT, width), nn.Parameter(torch.zeros(width))
        self.gaussian, self.bernoulli = torch.tensor(gaussian), torch.tensor(bernoulli)
        self.indicator = torch.tensor(bernoulli | (category >= 0))
        self.levels = torch.tensor(category[:, None] == np.unique(category[category >= 0])).float()

    def forward(
        self, x: torch.Tensor, observed: torch.Tensor, lower: torch.Tensor, upper: torch.Tensor, event: torch.Tensor
    ) -> torch.Tensor:
        mean, log_variance = (10 * torch.tanh((self.encoder(x) + self.encoder_skip(x)) / 10)).chunk(2, dim=1)
        spread = (log_variance / 2).exp()
        kl = 0.5 * (mean**2 + spread**2 - log_variance - 1).sum()
        z = mean + spread * torch.randn_like(mean)

        output, log_spread = self.covariates(z), self.raw_spread.tanh()
        gaussian = -0.5 * (((x - output) * (-log_spread).exp()) ** 2 + math.log(2 * math.pi)) - log_spread
        odds = output.clamp(-20, 20).exp()
        indicator = output * ((x > 0) & self.indicator) - odds.log1p() * self.bernoulli
        totals = (odds * observed) @ self.levels
        covariates = (torch.where(self.gaussian, gaussian, indicator) * observed).sum()
        covariates = covariates - torch.where(totals > 0, totals, 1).log().sum()

        logits, log_scale, log_shape = (self.time(z) + self.time_skip(z)).chunk(3, dim=1)
        log_shape = 3 * (log_shape / 3).tanh()
        start, end = (log_shape.exp() * (time - log_scale) for time in (lower, upper))
        survival = -start.clamp(max=30).exp()
        gap = (-end.clamp(max=30).exp() - survival).clamp(max=-1e-19)
        failing = torch.where(upper > lower, (-gap.expm1()).log(), log_shape - lower + start)
        time = (logits.log_softmax(dim=1) + survival + event * failing).logsumexp(dim=1).sum()
        return (0.01 * (kl - covariates) - time) / len(x)


def train(network: TorchSavae, columns: list[np.ndarray], epochs: int) -> None:
    """Fused AdamW with clipping and averaged weights, on tensors in memory, with no data loader to slow it."""
    data, weights = [torch.tensor(column) for column in columns], list(network.parameters())
    optimiser = torch.optim.AdamW(weights, 3e-3, weight_decay=0.05, fused=True)
    average = [weight.detach().clone() for weight in weights]
    for _ in range(epochs):
        for rows in torch.randperm(len(data[0])).split(BATCH):
            optimiser.zero_grad()
            network(*(part[rows] for part in data)).backward()
            nn.utils.clip_grad_norm_(weights, 5.0, foreach=True)
            optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(average, weights, 0.02)
