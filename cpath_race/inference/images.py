"""From single-tile images to bags. Images travel in blocks, since one alone costs more to hand on than to read."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cpath_race.features import Bag, Entry
from cpath_race.inference.jobs import Encoded, Job, Target, not_finite
from cpath_race.slides.images.stream import Request, blocks
from cpath_race.slides.images.tile import Box
from cpath_race.slides.readers import Readers
from cpath_race.slides.stream import ahead

_MOST_WAITING = 64


class _Block:
    """Some jobs in flight, gathering their features as batches finish."""

    def __init__(self, jobs: list[Job], readers: Readers) -> None:
        self.jobs, self.owed = jobs, 0
        self.targets = list(dict.fromkeys(target for job in jobs for target in job.targets))
        self._requests: list[tuple[Request, list[Target]]] = []
        self._outcomes: dict[Target, list[Box | str]] = {}
        self._features: dict[Target, list[np.ndarray]] = {target: [] for target in self.targets}
        sharing: dict[tuple[str, tuple[Path, ...]], list[Target]] = {}
        for target in self.targets:
            paths = tuple(job.source.path for job in jobs if job.source.path and target in job.targets)
            sharing.setdefault((repr(target.preparation), paths), []).append(target)
        for (_, paths), targets in sharing.items():
            self._requests.append((Request(paths, targets[0].preparation, readers), targets))

    def push(self) -> None:
        for request, targets in self._requests:
            pixels, outcomes = request.result()
            for target in targets:

                def sink(features: np.ndarray, target: Target = target) -> None:
                    self._features[target].extend(features)
                    self.owed -= len(features)

                self._outcomes[target] = outcomes
                if len(pixels):
                    self.owed += len(pixels)
                    target.runner.push(pixels, sink)

    def results(self) -> Iterator[Encoded]:
        outcomes = {target: iter(self._outcomes[target]) for target in self.targets}
        features = {target: iter(self._features[target]) for target in self.targets}
        for job in self.jobs:
            entries, error = {}, None
            for target in job.targets:
                if isinstance(box := next(outcomes[target]), str):
                    error = box
                elif np.isfinite(row := next(features[target])).all():
                    bag = Bag(row[None], np.array([box]), None, job.source.id, target.recipe)
                    entries[target] = Entry(bag, job.digest, {"precision": target.runner.precision})
                else:
                    error = not_finite(target)
            yield Encoded(job.source.id, {} if error else entries, error=error)


def encode_images(jobs: Iterable[Job], readers: Readers) -> Iterator[Encoded]:
    pushed: deque[_Block] = deque()

    def finished(most_waiting: int) -> Iterator[Encoded]:
        while pushed and (not pushed[0].owed or len(pushed) > most_waiting):
            block = pushed.popleft()
            if block.owed:
                for target in block.targets:
                    target.runner.flush()
            yield from block.results()

    for block in ahead((_Block(some, readers) for some in blocks(jobs)), 2 * readers.count):
        block.push()
        pushed.append(block)
        yield from finished(_MOST_WAITING)
    yield from finished(0)
