"""Slide files, and the ids that their names give."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cpath_race.artifacts import file_digest, key
from cpath_race.errors import SlideError

# Formats that no reader opens are listed too, so that they are refused by name rather than overlooked.
SLIDES = (
    *(".ome.tiff", ".ome.tif", ".svs", ".tif", ".tiff", ".btf", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs"),
    *(".bif", ".svslide", ".czi", ".avs", ".dcm", ".isyntax", ".i2syntax", ".vsi", ".kfb", ".qptiff"),
)
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".dicom", ".npy", ".h5", ".hdf5")


class Source(NamedTuple):
    """One slide to read. ``path`` is None where no file was found; ``mpp`` overrides the file's scale."""

    id: str
    path: Path | None
    mpp: float | None = None
    outlines: Path | None = None
    """GeoJSON that replaces the tissue mask."""


def source_digest(source: Source) -> str:
    """Changes with the file, and with the scale and outlines that the user gives it."""
    if source.path is None:
        raise SlideError("Its file was not found. Check its path in the table, and --slide-root.")
    try:
        return key(file_digest(source.path), source.mpp, source.outlines and file_digest(source.outlines))
    except OSError as error:
        raise SlideError(f"Cannot read the file: {error.strerror}.") from None


def extension(name: str) -> str:
    """The known image extension that ends ``name``, or ``""``."""
    lower = name.lower()
    return next((ending for ending in SLIDES + IMAGES if lower.endswith(ending)), "")


def slide_id(reference: str) -> str:
    """``x/a.1.svs`` gives ``a.1``. Text with no image extension is an id already."""
    if not (ending := extension(reference)):
        return reference
    return reference.replace("\\", "/").rpartition("/")[2][: -len(ending)]


def walk(folder: Path, endings: tuple[str, ...] = SLIDES + IMAGES) -> Iterator[Path]:
    """Image files below a folder, in a stable order, without hidden ones."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or "zarr.json" in names:  # a loop of links, or a feature store with its pictures
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(endings) and not name.startswith("."):
                yield Path(parent, name)
