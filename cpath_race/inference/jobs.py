"""What goes into encoding, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cpath_race.cohorts import Source
from cpath_race.features import Entry, Recipe
from cpath_race.inference.runner import Runner
from cpath_race.slides.grid import Tiling
from cpath_race.slides.images.modalities import Preparation


@dataclass(frozen=True, eq=False)
class Target:
    """An encoder that is ready to run, and the recipe of what it makes."""

    recipe: Recipe
    runner: Runner

    @property
    def tiling(self) -> Tiling:
        """Of a whole slide."""
        assert self.recipe.mpp and self.recipe.tile_size
        return Tiling(self.recipe.mpp, self.recipe.tile_size)

    @property
    def preparation(self) -> Preparation:
        """Of a single-tile image."""
        assert self.recipe.tile_size
        return Preparation(self.recipe.modality, self.recipe.tile_size, self.recipe.options)


class Job(NamedTuple):
    source: Source
    digest: str
    targets: Sequence[Target]
    watch: Callable[[float], None] = lambda _: None
    """Hears the share of a whole slide's tiles that have been read."""


@dataclass(frozen=True)
class Encoded:
    """What came of a job: an entry for each target and, for a whole slide, a mask picture; or an error."""

    id: str
    entries: dict[Target, Entry] = field(default_factory=dict)
    masks: dict[Target, bytes] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0


def not_finite(target: Target) -> str:
    return f"{target.recipe.encoder} gave features that are not finite in float16. Check its weights."
