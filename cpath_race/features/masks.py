"""Pictures of tissue masks: JPEG files that end with a checksum of themselves, which viewers ignore."""

import zlib
from pathlib import Path

from cpath_race.artifacts import write_file


def write_mask(path: Path, jpeg: bytes) -> None:
    write_file(path, jpeg + zlib.crc32(jpeg).to_bytes(4))


def is_intact(path: Path) -> bool:
    data = path.read_bytes()
    return len(data) > 4 and zlib.crc32(data[:-4]).to_bytes(4) == data[-4:]
