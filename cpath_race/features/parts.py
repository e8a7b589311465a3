"""A part is an immutable zarr group that holds one slide, or thousands of single-tile images packed."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cpath_race.artifacts import key, write_file, written_aside
from cpath_race.errors import InputError
from cpath_race.features.bag import Backdrop, Bag

_CHUNK_ROWS = 8192  # reading speed follows the number of chunks


class Entry(NamedTuple):
    """A bag to be stored."""

    bag: Bag
    digest: str | None = None
    """Of the input, so that a changed file is noticed."""
    facts: dict[str, Any] | None = None
    """Numbers and our own words about the extraction; never the scanner's free text."""


class DamagedPartError(InputError):
    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(
            f"The store's part {folder} is damaged ({cause}). Delete that folder and extract again."
        )


def write_group(folder: Path, attributes: dict[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_file(folder / "zarr.json", json.dumps(group, allow_nan=False))


def read_group(folder: Path) -> dict[str, Any]:
    """A group's attributes. Going round zarr opens thousands of parts a second."""
    return json.loads((folder / "zarr.json").read_bytes())["attributes"]


def write_part(folder: Path, entries: Sequence[Entry]) -> None:
    bags = [entry.bag for entry in entries]
    arrays = {
        "features": np.concatenate([bag.features for bag in bags]),
        "boxes": np.concatenate([bag.boxes for bag in bags]).astype(np.int32),
    }
    if not np.isfinite(arrays["features"]).all():
        raise ValueError("features must be finite")
    if sources := [bag.sources for bag in bags if bag.sources is not None]:
        arrays["sources"] = np.concatenate(sources).astype(np.dtypes.StringDType())
    rows = [{"id": e.bag.id, "rows": len(e.bag), "digest": e.digest, **(e.facts or {})} for e in entries]
    if len(bags) == 1 and (backdrop := bags[0].backdrop):
        arrays["thumbnail"] = np.frombuffer(backdrop.jpeg, np.uint8)
        rows[0] |= {"size": backdrop.size, "origin": backdrop.origin, "mpp": backdrop.mpp}
    slides = {name: [row.get(name) for row in rows] for name in {name: 0 for row in rows for name in row}}
    with written_aside(folder) as aside:
        write_group(aside, {"slides": slides, "arrays": list(arrays), "checksum": key(slides)})
        for name, values in arrays.items():
            _write_array(aside / name, values)


def _write_array(folder: Path, values: np.ndarray) -> None:
    import zarr
    from zarr.codecs import Crc32cCodec

    count = max(len(values), 1)
    rows = ceil(count / ceil(count / _CHUNK_ROWS)) if values.ndim > 1 else count
    # Made as a root array: making it through its group needs hard links, which some mounts refuse.
    zarr.create_array(
        folder,
        data=values,
        chunks=(rows, *values.shape[1:]),
        compressors=Crc32cCodec(),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )


class Part:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        attributes = read_group(folder)
        self.slides: dict[str, list[Any]] = attributes["slides"]
        self.arrays: list[str] = attributes["arrays"]
        if key(self.slides) != attributes["checksum"]:
            raise ValueError("its list of slides was altered")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(self.slides["rows"])]

    def span(self, position: int) -> slice:
        return slice(self._starts[position], self._starts[position + 1])

    def facts(self, position: int) -> dict[str, Any]:
        return {name: values[position] for name, values in self.slides.items()}

    def backdrop(self) -> Backdrop | None:
        if "thumbnail" not in self.arrays:
            return None
        facts = self.facts(0)
        return Backdrop(
            self.read("thumbnail").tobytes(), tuple(facts["size"]), tuple(facts["origin"]), facts["mpp"]
        )

    def read(self, name: str) -> np.ndarray:
        import zarr

        try:
            array = zarr.open_array(self.folder / name, mode="r", zarr_format=3)
            # zarr reads a missing chunk as zeros, without an error.
            if sum(1 for _ in (self.folder / name).glob("c.*")) != array.nchunks:
                raise ValueError(f"a chunk of {name} is missing")
            if name != "thumbnail" and array.shape[0] != self._starts[-1]:
                raise ValueError(f"{name} has the wrong number of rows")
            return np.asarray(array[...])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedPartError(self.folder, error) from None
