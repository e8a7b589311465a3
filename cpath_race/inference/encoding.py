"""From slide files to bags. One reading of a slide feeds every encoder."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cpath_race.cohorts import Source
from cpath_race.features import Backdrop, Bag, Entry, Recipe
from cpath_race.inference.runner import Runner
from cpath_race.slides.grid import Tiling
from cpath_race.slides.readers import Readers
from cpath_race.slides.stream import Reading, Tiles, stream_tiles

RESAMPLING = "area by powers of two, then antialiased bicubic"


@dataclass(frozen=True, eq=False)
class Target:
    """An encoder that is ready to run, and the recipe of what it makes."""

    recipe: Recipe
    runner: Runner

    @property
    def tiling(self) -> Tiling:
        assert self.recipe.mpp and self.recipe.tile_size
        return Tiling(self.recipe.mpp, self.recipe.tile_size)


class Job(NamedTuple):
    source: Source
    digest: str
    targets: Sequence[Target]


@dataclass(frozen=True)
class Encoded:
    """What came of a job: an entry and a mask picture for each target, or an error."""

    id: str
    entries: dict[Target, Entry] = field(default_factory=dict)
    masks: dict[Target, bytes] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0


class _Slide:
    """A job in flight, gathering its features as batches finish."""

    def __init__(self, job: Job) -> None:
        assert job.source.path
        self.job = job
        self.tilings = list(dict.fromkeys(target.tiling for target in job.targets))
        self.reading = Reading(
            job.source.id, job.source.path, job.source.mpp, self.tilings, job.source.outlines
        )
        self.features: dict[Target, list[np.ndarray]] = {target: [] for target in job.targets}
        self.owed = 0

    def push(self, tiles: Tiles) -> None:
        for target, gathered in self.features.items():
            if target.tiling == self.tilings[tiles.grid]:

                def sink(features: np.ndarray, gathered: list[np.ndarray] = gathered) -> None:
                    gathered.append(features)
                    self.owed -= len(features)

                self.owed += len(tiles.pixels)
                target.runner.push(tiles.pixels, sink)

    def result(self) -> Encoded:
        id, seconds = self.reading.id, time.monotonic() - self.reading.started
        if self.reading.error:
            return Encoded(id, error=self.reading.error, seconds=seconds)
        entries = {target: self._entry(target) for target in self.features}
        for target, entry in entries.items():
            if not np.isfinite(entry.bag.features).all():
                cause = f"{target.recipe.encoder} gave features that are not finite in float16. Check its weights."
                return Encoded(id, error=cause, seconds=seconds)
        masks = {t: self.reading.survey.pictures[self.tilings.index(t.tiling)] for t in entries}
        return Encoded(id, entries, masks, seconds=seconds)

    def _entry(self, target: Target) -> Entry:
        survey, number = self.reading.survey, self.tilings.index(target.tiling)
        grid, intact = survey.grids[number], self.reading.intact(number)
        features = np.concatenate([np.empty((0, target.recipe.width), np.float16), *self.features[target]])
        backdrop = Backdrop(survey.thumbnail, survey.size, survey.origin, survey.mpp)
        bag = Bag(features[intact], grid.boxes[intact], None, self.reading.id, target.recipe, backdrop)
        facts = {
            "mpp_source": "file" if self.job.source.mpp is None else "given",
            "reader": grid.view.level.cells.reader,
            "precision": target.runner.precision,
            "damaged": int(np.sum(~intact)),
            "pen": round(survey.pen, 4),
            "blur": round(survey.blur, 4),
            "mask": "found" if self.job.source.outlines is None else "outlines",
            "note": None if len(bag) else survey.why_empty(number),
        }
        return Entry(bag, self.job.digest, facts)


def encode_slides(jobs: Iterable[Job], readers: Readers) -> Iterator[Encoded]:
    """Results in the order of the jobs, which are drawn a few ahead."""
    slides: dict[Reading, _Slide] = {}
    read: deque[_Slide] = deque()

    def readings() -> Iterator[Reading]:
        for slide in map(_Slide, jobs):
            slides[slide.reading] = slide
            yield slide.reading

    def finished(most_waiting: int) -> Iterator[Encoded]:
        while read and (not read[0].owed or len(read) > most_waiting):
            slide = read.popleft()
            if slide.owed:
                for target in slide.features:
                    target.runner.flush()
            yield slide.result()

    for event in stream_tiles(readings(), readers):
        if isinstance(event, Tiles):
            slides[event.reading].push(event)
        else:
            read.append(slides.pop(event))
        yield from finished(most_waiting=8)
    yield from finished(most_waiting=0)
