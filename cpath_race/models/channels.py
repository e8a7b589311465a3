"""An encoder for arrays whose channels are not red, green and blue."""

from functools import cached_property
from math import ceil

import torch
from torch import Tensor

from cpath_race.models.encoder import Encoder


class ChannelGroups(Encoder):
    """Shows a three-channel network the channels three at a time, and joins the features.

    Mixing them down to three, or tiling the first layer's weights, would hide from a frozen network which
    wavelength a signal came from. The last group is completed by repeating the last channel.
    """

    def __init__(self, encoder: Encoder, channels: int) -> None:
        super().__init__(encoder.name, encoder.network, encoder.spec, encoder.weights_file)
        self._group_width = encoder.width
        self._order = [min(number, channels - 1) for number in range(3 * ceil(channels / 3))]

    def normalise(self, pixels: Tensor) -> Tensor:
        return super().normalise(pixels[:, self._order].unflatten(1, (-1, 3))).flatten(1, 2)

    def embed(self, normalised: Tensor) -> Tensor:
        return torch.cat([Encoder.embed(self, group) for group in normalised.split(3, dim=1)], dim=1)

    @cached_property
    def width(self) -> int:
        return self._group_width * len(self._order) // 3
