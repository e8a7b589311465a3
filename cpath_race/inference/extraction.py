"""Fill stores with the features that they lack."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from cpath_race.cohorts import Source
from cpath_race.errors import SlideError, StoppedError
from cpath_race.features import FeatureStore
from cpath_race.inference.encoding import Encoded, Job, Target, encode_slides, source_digest
from cpath_race.slides.readers import Readers
from cpath_race.slides.stream import ahead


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
        writes = (writer.submit(_write, encoded, stores) for encoded in encode_slides(jobs(), readers))
        for write in ahead(writes, 1):
            yield write.result()
            while settled:
                yield settled.popleft()
    yield from settled


def _write(encoded: Encoded, stores: Mapping[Target, FeatureStore]) -> Outcome:
    if encoded.error:
        return Outcome(encoded.id, "failed", encoded.error, encoded.seconds)
    for target, entry in encoded.entries.items():
        try:
            stores[target].add([entry], encoded.masks.get(target))
        except OSError as error:
            raise StoppedError(
                f"Cannot write to the store {stores[target].path}: {error.strerror}. "
                "What it holds is safe. Put that right and run the same command again."
            ) from None
    return _stored(encoded.id, "extracted", stores)._replace(seconds=encoded.seconds)


def _stored(
    id: str, status: Literal["extracted", "already stored"], stores: Mapping[Target, FeatureStore]
) -> Outcome:
    for store in stores.values():
        if id not in store:
            return Outcome(id, "no tissue", store.facts(id)["note"])
    return Outcome(id, status)
