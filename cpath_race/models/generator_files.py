"""A generator's checkpoint: one safetensors file, with its shape and age in the header and no patient id."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cpath_race.artifacts import write_file
from cpath_race.errors import InputError
from cpath_race.models.generator import Generator, Shape

FORMAT, VERSION = "cpath-race generator", 1


class Checkpoint(NamedTuple):
    path: Path
    shape: Shape
    images: int
    """Real images shown in its own run, counting repeats."""

    def tensors(self, part: str) -> dict[str, Tensor]:
        """Those whose names start with ``part``, under the rest of their names."""
        with safe_open(self.path, "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith(f"{part}.")]
            return {name.removeprefix(f"{part}."): file.get_tensor(name) for name in names}

    def generator(self, device: torch.device) -> Generator:
        """The weight average, frozen."""
        generator = Generator(self.shape)
        with reading(self.path):
            generator.load_state_dict(self.tensors("contest.average"))
        return generator.to(device).eval().requires_grad_(False)


def write_checkpoint(path: Path, shape: Shape, images: int, tensors: Mapping[str, Tensor]) -> Checkpoint:
    header = {"format": FORMAT, "version": VERSION, "shape": shape._asdict(), "images": images}
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, save(plain, {"cpath-race": json.dumps(header)}))
    return Checkpoint(path, shape, images)


def open_checkpoint(path: Path) -> Checkpoint:
    with reading(path), safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {}).get("cpath-race", "{}"))
        if header.get("format") != FORMAT:
            raise InputError(
                f"{path} is not a generator that cpath-race trained. Give another's as 'exported'."
            )
        if header["version"] > VERSION:
            raise InputError(f"The generator {path} is in a newer format. Upgrade cpath-race to read it.")
        return Checkpoint(path, Shape(**header["shape"]), header["images"])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is damaged, or is not a generator's checkpoint ({cause}). Replace or remove it."
        ) from None
