"""Run one encoder on a stream of tiles, in batches of one shape."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from cpath_race.models.devices import autocast
from cpath_race.models.encoder import Encoder, resize

Sink: TypeAlias = Callable[[np.ndarray], None]
"""Receives float16 features for some of the tiles that were pushed with it, in order."""


class Runner:
    """Batches run across slides, and the last is padded, so a tile's features never depend on its company."""

    def __init__(self, encoder: Encoder, tile_size: int, device: torch.device, precision: str) -> None:
        self.encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.tile_size, self.device, self.precision = tile_size, device, precision
        self.batch_size = 256 if device.type == "cuda" else 16
        self._batch: Tensor | None = None
        self._sinks: list[tuple[Sink, int]] = []
        self._filled = 0

    @torch.inference_mode()
    def push(self, pixels: np.ndarray, sink: Sink) -> None:
        """Take a copy of tiles [count, height, width, channels]: uint8, or float32 on the scale 0..1."""
        tiles = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2)
        if self.device.type != "cpu" and not tiles.is_floating_point():
            tiles = tiles / 255
        tiles = self.encoder.fit(resize(tiles, self.tile_size))
        if self._batch is None:
            shape = (self.batch_size, *tiles.shape[1:])
            self._batch = tiles.new_zeros(shape).contiguous(memory_format=torch.channels_last)
        while len(tiles):
            count = min(len(tiles), self.batch_size - self._filled)
            self._batch[self._filled : self._filled + count] = tiles[:count]
            self._sinks.append((sink, count))
            self._filled, tiles = self._filled + count, tiles[count:]
            if self._filled == self.batch_size:
                self.flush()

    @torch.inference_mode()
    def flush(self) -> None:
        """Encode what is waiting."""
        if self._batch is None or not self._filled:
            return
        pixels = self._batch if self._batch.is_floating_point() else self._batch / 255
        features = self._encode(pixels, self.precision)
        if self.precision != "fp32" and not np.isfinite(features).all():
            features = self._encode(pixels, "fp32")
        for sink, count in self._sinks:
            sink(features[:count])
            features = features[count:]
        self._sinks, self._filled = [], 0

    def _encode(self, pixels: Tensor, precision: str) -> np.ndarray:
        with autocast(self.device, precision):
            return self.encoder.embed(self.encoder.normalise(pixels)).half().cpu().numpy()
