"""Counterfactual pairs: one latent of a generator, pushed towards each of two classes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cpath_race.progress import progress

_LONGEST_STEP = 1.0


class Search(NamedTuple):
    confidence: float = 0.95
    learning_rate: float = 0.3
    steps: int = 500
    batch_size: int = 16


class Pushed(NamedTuple):
    latents: Tensor
    """[N, 2, latent], where each ended."""
    probabilities: Tensor
    """[N, 2], each of the class that it was pushed to."""
    paired: Tensor
    """[N]: whether both passed the confidence."""


def push_apart(
    classify: Callable[[Tensor], Tensor], starts: Tensor, classes: tuple[int, int], search: Search
) -> Pushed:
    """``classify`` maps latents [B, latent] to probabilities [B, K], each row on its own.

    A latent stops as soon as it is confident, and the rest close ranks, so batches stay full. It climbs the log of
    its probability, which still has a slope where the classifier is sure of the other class. That slope can be
    steep, so steps are capped: a leap would land on an unrelated image.
    """
    latents = starts.repeat_interleave(2, dim=0)
    targets = torch.tensor(classes, device=starts.device).repeat(len(starts))
    reached, active = latents.new_zeros(len(latents)), torch.arange(len(latents), device=starts.device)
    with progress("Pushing latents", len(latents) * (search.steps + 1)) as advance:
        for left in range(search.steps, -1, -1):
            going = []
            for rows in active.split(search.batch_size):
                reached[rows], slopes = _slopes(classify, latents[rows], targets[rows])
                moves = search.learning_rate * slopes
                lengths = moves.norm(dim=1)
                moving = (
                    (reached[rows] <= search.confidence) & lengths.isfinite() & (lengths > 0) & (left > 0)
                )
                latents[rows[moving]] += moves[moving].renorm(2, 0, _LONGEST_STEP)
                going.append(rows[moving])
                advance(len(rows) + left * (len(rows) - len(going[-1])))
            if not len(active := torch.cat(going)):
                break
    reached = reached.view(-1, 2)
    return Pushed(latents.unflatten(0, (-1, 2)), reached, (reached > search.confidence).all(dim=1))


@torch.enable_grad()
def _slopes(classify: Callable[[Tensor], Tensor], latents: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    chances = classify(latents.requires_grad_()).gather(1, targets[:, None])[:, 0]
    if not chances.requires_grad:
        return chances, torch.zeros_like(latents)
    (slopes,) = torch.autograd.grad(chances.log().sum(), latents, materialize_grads=True)
    return chances.detach(), slopes
