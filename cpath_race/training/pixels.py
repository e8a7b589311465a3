"""Batches of pixels for the trainer."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from cpath_race.errors import StoppedError
from cpath_race.progress import progress
from cpath_race.slides.images.modalities import Preparation
from cpath_race.slides.images.stream import stream_images
from cpath_race.slides.readers import Readers
from cpath_race.training.augmentation import Augmentation
from cpath_race.training.batches import Batch

HELD_BYTES = 2 << 30


class PreparedImages:
    """Reads every image once, to find those that fail. They are held if they fit, and otherwise read again."""

    def __init__(self, paths: Mapping[str, Path], preparation: Preparation, readers: Readers) -> None:
        self._paths, self._preparation, self._readers = paths, preparation, readers
        self.failed: dict[str, str] = {}
        self._held: dict[str, np.ndarray] = {}
        hold = len(paths) * np.prod(preparation.shape) * np.dtype(preparation.dtype).itemsize <= HELD_BYTES
        with progress("Reading", len(paths)) as advance:
            for id, tile in zip(paths, self._read(list(paths)), strict=True):
                advance(1)
                if isinstance(tile, str):
                    self.failed[id] = tile
                elif hold:
                    self._held[id] = tile

    def tiles(self, ids: Sequence[str]) -> Iterator[np.ndarray]:
        for id, tile in zip(
            ids, map(self._held.__getitem__, ids) if self._held else self._read(ids), strict=True
        ):
            if isinstance(tile, str):
                raise StoppedError(f"{id} can no longer be read. {tile} Then run the same command again.")
            yield tile

    def _read(self, ids: Sequence[str]) -> Iterator[np.ndarray | str]:
        for images in stream_images(map(self._paths.__getitem__, ids), self._preparation, self._readers):
            pixels = iter(images.pixels)
            yield from (outcome if isinstance(outcome, str) else next(pixels) for outcome in images.outcomes)


class PixelBags:
    """Each of ``bags`` lists its images' ids."""

    def __init__(
        self,
        images: PreparedImages,
        bags: Sequence[Sequence[str]],
        device: torch.device,
        augmentation: Augmentation | None = None,
    ) -> None:
        self._images, self._bags, self._device, self._augmentation = images, bags, device, augmentation

    def __len__(self) -> int:
        return len(self._bags)

    def load(self, steps: Sequence[np.ndarray], random: np.random.Generator) -> Iterator[Iterator[Batch]]:
        tiles = self._images.tiles([id for rows in steps for row in rows for id in self._bags[row]])
        for rows in steps:
            lengths = [len(self._bags[row]) for row in rows]
            pixels = torch.from_numpy(np.stack(list(islice(tiles, sum(lengths))))).to(self._device)
            pixels = pixels.permute(0, 3, 1, 2).contiguous()
            pixels = pixels if pixels.is_floating_point() else pixels / 255
            if self._augmentation:
                pixels = self._augmentation.augment(pixels, random)
            yield iter([Batch(pixels, *(torch.as_tensor(part).to(self._device) for part in (lengths, rows)))])
