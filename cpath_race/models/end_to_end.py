"""The path from pixels to logits."""

from typing import Any

import torch
from torch import Tensor, nn

from cpath_race.models.encoder import Encoder


class EndToEnd(nn.Module):
    """An encoder and a head as one differentiable module, for fine-tuning and for explaining from pixels.

    The head is a ``Classifier``, which gives logits [members, B, K], or one aggregator, which gives its ``Output``.
    """

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, pixels: Tensor, lengths: Tensor | None = None) -> Any:
        """``pixels`` [T, C, H, W] in 0..1 holds bags of ``lengths`` tiles; by default each tile is a bag."""
        if lengths is None:
            lengths = torch.ones(len(pixels), dtype=torch.long, device=pixels.device)
        return self.head(self.encoder(pixels), lengths)
