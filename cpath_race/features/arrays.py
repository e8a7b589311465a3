"""zarr groups and arrays on disk, and the sizes and checksums of their files."""

import json
import zlib
from math import ceil
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cpath_race.artifacts import write_file

GROUP = "zarr.json"
MALFORMED = (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError)
"""What reading damaged data raises. Other errors, such as a refused permission, say nothing of the data."""

Files: TypeAlias = dict[str, list[int]]
"""The size and CRC-32 of each file of an array."""

_CHUNK_ROWS = 8192  # reading speed follows the number of chunks


def write_group(folder: Path, attributes: dict[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_file(folder / GROUP, json.dumps(group, allow_nan=False))


def read_group(folder: Path) -> dict[str, Any]:
    """A group's attributes. Going round zarr opens thousands of parts a second."""
    group = json.loads((folder / GROUP).read_bytes())
    if (group["zarr_format"], group["node_type"]) != (3, "group"):
        raise ValueError("it is not a zarr group")
    return group["attributes"]


def write_array(folder: Path, values: np.ndarray) -> Files:
    import zarr
    from zarr.codecs import Crc32cCodec

    count = max(len(values), 1)
    rows = ceil(count / ceil(count / _CHUNK_ROWS)) if values.ndim > 1 else count
    # Made as a root array: making it through its group needs hard links, which some mounts refuse.
    array = zarr.create_array(
        folder,
        data=values,
        chunks=(rows, *values.shape[1:]),
        compressors=Crc32cCodec(),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
    chunks = [f"c.{number}" + ".0" * (values.ndim - 1) for number in range(array.nchunks)]
    return {name: measure(folder / name) for name in (GROUP, *chunks)}


def read_array(folder: Path, files: Files) -> np.ndarray:
    import zarr

    if measure(folder / GROUP) != files[GROUP]:
        raise ValueError(f"{folder.name}/{GROUP} was altered")
    values = np.asarray(zarr.open_array(folder, mode="r", zarr_format=3)[...])
    # zarr reads a missing chunk as zeros. Looking afterwards also catches a part deleted meanwhile.
    for name in files:
        if not (folder / name).exists():
            raise ValueError(f"{folder.name}/{name} is missing")
    return values


def measure(file: Path) -> list[int]:
    data = file.read_bytes()
    return [len(data), zlib.crc32(data)]
