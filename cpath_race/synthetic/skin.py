"""Synthetic skin sections, with a group signal planted in the epidermis alone."""

from pathlib import Path

import numpy as np
from PIL import Image

from cpath_race.artifacts import write_file
from cpath_race.progress import progress
from cpath_race.synthetic.pyramids import write_slide
from cpath_race.synthetic.textures import GLASS, SIDE, textures

TISSUES = ("glass", "keratin", "epidermis", "dermis", "fat", "inflammation")
MPP = 0.5


def skin_section(
    random: np.random.Generator,
    size: tuple[int, int] = (1792, 1568),
    granules: float = 0.0,
    inflamed: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels, and each pixel's position in ``TISSUES``. ``granules``, from 0 to 1, is the planted signal."""
    tissue = _anatomy(random, *size, inflamed)
    drawn = textures()

    def laid(name: str, shift: np.ndarray) -> Image.Image:
        repeats = (size[1] // SIDE + 2, size[0] // SIDE + 2, 1)
        return Image.fromarray(np.tile(drawn[name], repeats)[shift[1] :, shift[0] :][: size[1], : size[0]])

    picture = Image.new("RGB", size, GLASS)
    for number, name in enumerate(TISSUES[1:], 1):
        shift = random.integers(SIDE, size=2)
        if (here := tissue == number).any():
            layer = laid(name, shift)
            if name == "epidermis" and granules:
                layer = Image.blend(layer, laid("granular epidermis", shift), granules)
            picture.paste(layer, mask=Image.fromarray(here))
    # Each slide is stained a little differently, and glass stays as it is.
    powers = random.normal(1, 0.07) * random.normal(1, 0.03, (3, 1))
    glass = np.array(GLASS)[:, None]
    stain = np.clip(glass * (np.arange(256) / glass) ** powers, 0, 255).astype(int)
    return np.asarray(picture.point(stain.ravel().tolist())), tissue


def _anatomy(random: np.random.Generator, width: int, height: int, inflamed: bool) -> np.ndarray:
    x, y = np.arange(width), np.arange(height)[:, None]

    def wave(along: np.ndarray, length: float, depth: float) -> np.ndarray:
        return depth * np.sin(2 * np.pi * (along / (length * random.uniform(0.8, 1.2)) + random.random()))

    surface = 0.1 * height + 0.1 * height * (2 * x / width - 1) ** 2 + wave(x, 900, 22) + wave(x, 210, 5)
    base = surface + random.uniform(230, 290) + wave(x, 190, 42) + wave(x, 470, 18)
    fat = height * random.uniform(0.62, 0.72) + wave(x, 1100, 60) + wave(x, 260, 16)
    floor = 0.96 * height - 0.14 * height * (2 * x / width - 1) ** 4 + wave(x, 420, 14)
    tissue = np.zeros((height, width), np.uint8)
    for edge in (surface, surface + 38, base, fat):
        tissue += y > edge
    if inflamed:
        across, down = random.uniform(0.3, 0.7) * width, (base.mean() + fat.mean()) / 2
        inside = ((x - across) / (0.24 * width)) ** 2 + ((y - down) / (0.14 * height)) ** 2 < 1
        tissue[inside & (tissue == TISSUES.index("dermis"))] = TISSUES.index("inflammation")
    margin = 0.05 * width + wave(y, 700, 22)
    tissue[(y > floor) | (x < margin) | (x > width - margin[::-1])] = 0
    return tissue


def write_skin_cohort(folder: Path, patients: int = 50, signal: float = 1.0, seed: int = 0) -> Path:
    """Slides of groups A and B, a fifth of the patients having two. Returns the cohort table."""
    rows = ["slide,patient,group"]
    with progress("Drawing synthetic slides", patients) as advance:
        for patient in range(patients):
            random, group = np.random.default_rng([seed, patient]), "AB"[patient % 2]
            granules = signal * random.uniform(0.5, 1) * (group == "B")
            for _ in range(2 if patient % 5 == 0 else 1):
                name = f"slides/S{len(rows):03d}.svs"
                write_slide(folder / name, skin_section(random, granules=granules)[0], MPP)
                rows.append(f"{name},P{patient + 1:03d},{group}")
            advance(1)
    write_file(folder / "cohort.csv", "\n".join(rows) + "\n")
    return folder / "cohort.csv"
