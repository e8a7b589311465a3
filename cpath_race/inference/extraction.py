"""Fill stores with the features that they lack."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from cpath_race.cohorts import Source
from cpath_race.cohorts.files import source_digest
from cpath_race.errors import SlideError, StoppedError
from cpath_race.features import FeatureStore
from cpath_race.inference.encoding import Encoded, Job, Target, encode_slides
from cpath_race.slides.readers import Readers
from cpath_race.slides.stream import ahead

PACK_IMAGES, PACK_SECONDS = 4096, 60


class Outcome(NamedTuple):
    id: str
    status: Literal["extracted", "already stored", "no tissue", "failed"]
    reason: str = ""
    seconds: float = 0.0


def fill_stores(
    sources: Sequence[Source], stores: Mapping[Target, FeatureStore], readers: Readers
) -> Iterator[Outcome]:
    """An outcome for each source, once its features are safely stored. Writing overlaps encoding."""
    settled: deque[Outcome] = deque()

    def jobs() -> Iterator[Job]:
        for source in sources:
            try:
                digest = source_digest(source)
            except SlideError as error:
                settled.append(Outcome(source.id, "failed", str(error)))
                continue
            if lacking := [target for target, store in stores.items() if store.digest(source.id) != digest]:
                yield Job(source, digest, lacking)
            else:
                settled.append(_stored(source.id, "already stored", stores))

    with ThreadPoolExecutor(1, "writer") as writer:
        packs = _packs(encode_slides(jobs(), readers))
        for write in ahead((writer.submit(_write, pack, stores) for pack in packs), 1):
            yield from write.result()
            while settled:
                yield settled.popleft()
    yield from settled


def _packs(results: Iterator[Encoded]) -> Iterator[list[Encoded]]:
    """A slide is written alone. Single-tile images are gathered, for as long as is cheap to redo."""
    pack, opened = [], time.monotonic()
    for encoded in results:
        pack.append(encoded)
        if encoded.masks or len(pack) == PACK_IMAGES or time.monotonic() - opened > PACK_SECONDS:
            yield pack
            pack, opened = [], time.monotonic()
    yield pack


def _write(pack: list[Encoded], stores: Mapping[Target, FeatureStore]) -> list[Outcome]:
    for target, store in stores.items():
        if entries := [encoded.entries[target] for encoded in pack if target in encoded.entries]:
            try:
                store.add(entries, pack[-1].masks.get(target))
            except OSError as error:
                raise StoppedError(
                    f"Cannot write to the store {store.path}: {error.strerror}. "
                    "What it holds is safe. Put that right and run the same command again."
                ) from None
    return [
        Outcome(encoded.id, "failed", encoded.error, encoded.seconds)
        if encoded.error
        else _stored(encoded.id, "extracted", stores)._replace(seconds=encoded.seconds)
        for encoded in pack
    ]


def _stored(
    id: str, status: Literal["extracted", "already stored"], stores: Mapping[Target, FeatureStore]
) -> Outcome:
    for store in stores.values():
        if id not in store:
            return Outcome(id, "no tissue", store.facts(id)["note"])
    return Outcome(id, status)
