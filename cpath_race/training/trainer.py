"""The training loop."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cpath_race.errors import StoppedError
from cpath_race.models.abmil import Output
from cpath_race.models.devices import autocast
from cpath_race.progress import progress
from cpath_race.training.batches import Batches
from cpath_race.training.settings import Settings


class Objective(nn.Module):
    """What one member minimises. A subclass may add a term, and parameters that are trained with it."""

    labels: Tensor
    weights: Tensor

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("labels", torch.tensor(labels, dtype=torch.long))
        self.register_buffer("weights", torch.tensor(weights / weights.mean(), dtype=torch.float32))

    def forward(self, output: Output, rows: Tensor) -> Tensor:
        """A loss for each bag.

        The weights are scaled once, over the cohort. Dividing by their sum in the batch, as weighted
        cross-entropy does, would cancel them at one slide a step.
        """
        return self.weights[rows] * functional.cross_entropy(
            output.logits, self.labels[rows], reduction="none"
        )


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Row weights that give each class the same total."""
    return 1 / np.bincount(labels)[labels]


def train_members(
    members: Sequence[nn.Module],
    objectives: Sequence[Objective],
    batches: Batches,
    settings: Settings,
    device: torch.device,
    after_epoch: Callable[[int], None] | None = None,
) -> list[float]:
    """Train an ensemble in step, so that each batch is loaded once. Returns each epoch's mean loss."""
    assert settings.epochs and settings.batch_size
    modules = nn.ModuleList([*members, *objectives]).to(device)
    optimiser = _optimiser(modules, settings)
    precision = "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(False) else "fp32"
    random = np.random.default_rng(settings.seeds)
    steps, history = ceil(len(batches) / settings.batch_size), []

    with progress("Training", settings.epochs) as advance:
        for epoch in range(settings.epochs):
            modules.train()
            total = torch.zeros((), device=device)
            order = np.array_split(random.permutation(len(batches)), steps)
            for step, (rows, passes) in enumerate(zip(order, batches.load(order, random), strict=True)):
                for group in optimiser.param_groups:
                    group["lr"] = settings.rate(epoch * steps + step, settings.epochs * steps)
                for batch in passes:
                    for member, objective in zip(members, objectives, strict=True):
                        with autocast(device, precision):
                            loss = objective(member(batch.inputs, batch.lengths), batch.rows).sum() / len(
                                rows
                            )
                        loss.backward()
                        total += loss.detach()
                optimiser.step()
                optimiser.zero_grad()
                advance(1 / steps)
            history.append(float(total) / steps / len(members))
            if not np.isfinite(history[-1]):
                raise StoppedError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate.")
            modules.eval()
            if after_epoch:
                after_epoch(epoch)
    return history


def _optimiser(modules: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    trained = [parameter for parameter in modules.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)
