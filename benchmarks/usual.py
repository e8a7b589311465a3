"""The usual way to read tiles, which is our baseline for speed and our reference for features."""

from pathlib import Path

import numpy as np
import openslide
import torch
from torchvision import transforms

from cpath_race.models.catalog import Spec


def transform(spec: Spec) -> transforms.Compose:
    side = spec.input_size or spec.tile_size
    steps = [transforms.Resize(spec.resize[0] if spec.resize else side), transforms.CenterCrop(side)]
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*spec.norm)])


class Tiles(torch.utils.data.Dataset):
    """OpenSlide's ``read_region`` and a torchvision transform, a tile at a time."""

    def __init__(self, path: Path | str, boxes: np.ndarray, spec: Spec) -> None:
        self.path, self.boxes, self.transform = path, boxes.tolist(), transform(spec)
        self.slide: openslide.OpenSlide | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: int) -> torch.Tensor:
        self.slide = self.slide or openslide.OpenSlide(self.path)
        x, y, width, height = self.boxes[index]
        return self.transform(self.slide.read_region((x, y), 0, (width, height)).convert("RGB"))
