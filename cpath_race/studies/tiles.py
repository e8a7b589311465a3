"""What analyses of tiles share: a model's scores for held-out tiles, and the phenotypes of those tiles."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from cpath_race.audits.curations import readability
from cpath_race.errors import InputError
from cpath_race.explain.regions import AttentionScale, Regions
from cpath_race.inference.scoring import TileScores, score_tiles
from cpath_race.progress import progress
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.models import predictions
from cpath_race.studies.schema import CohortName, EncoderName, ModelName, Several
from cpath_race.studies.study import Study

REGIONS_FILE = "phenotypes.npz"
_SCALE_SLIDES = 100
_NEVER = -1e4  # the logit of a class that a network did not meet


def scored_tiles(
    design: Design, only: Collection[str] | None = None, scaled: bool = False
) -> Iterator[tuple[str, Any]]:
    """Each held-out slide's id and its ``TileScores``; or, if ``scaled``, its attention from 0 to 1 as [tiles, K]."""
    for networks, task in design.held_out():
        readers = [(network.classifier, network.reading(task).store) for network in networks]

        def score(id: str, readers: list = readers) -> TileScores:
            parts = [
                with_every_class(
                    score_tiles(model, store[id].features), model.card.classes, design.task.classes
                )
                for model, store in readers
            ]
            return TileScores(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

        ids = task.table["slide"].tolist()
        # Each fold's network has a scale of its own.
        scale = AttentionScale.fit(map(score, ids[:: len(ids) // _SCALE_SLIDES + 1])) if scaled else None
        ids = [id for id in ids if only is None or id in only]
        with progress("Scoring tiles", len(ids)) as advance:
            for id in ids:
                yield id, scale(score(id)) if scale else score(id)
                advance(1)


def with_every_class(scores: TileScores, known: Sequence[str], classes: list[str]) -> TileScores:
    if len(known) == len(classes):
        return scores
    shape, columns = (*scores.raw.shape[:2], len(classes)), [classes.index(name) for name in known]
    raw, evidence = np.zeros(shape, np.float32), np.full(shape, _NEVER, np.float32)
    raw[..., columns], evidence[..., columns] = scores
    return TileScores(raw, evidence)


def check_slides(study: Study, cohort: str) -> None:
    if (modality := study.root(cohort).entry.modality) != "slide":
        raise InputError(
            f"It looks at the tiles of slides, and a {modality} image is one tile. Remove the analysis."
        )


class RegionAnalysis(Analysis):
    """An analysis of one model's held-out slides, by the regions that ``phenotypes`` found."""

    after = ("phenotypes",)

    model: ModelName = ""
    cohorts: Several[CohortName] = ()
    """By default all of the model's."""
    encoder: EncoderName | None = None
    """By default the one that ``phenotypes`` used."""

    def trained(self, study: Study) -> list[Design]:
        entry, mapped = study.models[self.model], _mapped(study).encoder
        encoder = self.encoder or (mapped if mapped in entry.encoders else None)
        return [
            study.design(self.model, cohort, encoder)
            for cohort in dict.fromkeys(self.cohorts or entry.cohorts)
        ]

    def regions(self, study: Study) -> Regions | None:
        """None until there are landmarks. Labels carry over to any encoder that was given the same tiles."""
        if not (path := study.folder_of("phenotypes") / REGIONS_FILE).exists():
            return None
        regions, mapped = Regions.load(path), _mapped(study)
        for design in self.trained(study):
            ours, theirs = design.task.store, study.store(mapped.cohort, mapped.encoder)
            for id in predictions(design)["slide"]:
                if id not in regions.labels or study.root(design.cohort) is not study.root(mapped.cohort):
                    raise InputError(
                        f"Slide {id} of {design.cohort} has no phenotypes. Give 'phenotypes' the model {self.model}."
                    )
                if ours is not theirs and not np.array_equal(ours[id].boxes, theirs[id].boxes):
                    raise InputError(
                        f"The phenotypes are of {theirs.recipe}, and {ours.recipe} has other tiles on slide {id}. "
                        "Give both encoders the same 'mpp' and 'tile_size'."
                    )
        return regions

    def waiting(self, metric: str) -> Outcome:
        text = (
            "This waits for tile labels. Label some of the proposed tiles, and list them under 'landmarks'."
        )
        return Outcome([{"metric": metric, "verdict": NOT_ESTIMABLE, "note": text}], [], [text])

    def held_out(self, study: Study) -> tuple[dict[str, Predictions], set[str]]:
        """Each cohort's predictions, and the cohorts in which the model reads its label at all.

        Any model prefers some tissue, even one that has learnt nothing. So a region counts only in those.
        """
        scored = {
            (design.cohort, design.encoder): Predictions.from_table(
                predictions(design), design.label, design.task.classes
            )
            for design in self.trained(study)
        }
        readable = {
            row["condition"] for row in readability(scored, study.seed) if row.get("verdict") == DETECTED
        }
        return {cohort: own for (cohort, _), own in scored.items()}, readable


def _mapped(study: Study) -> Design:
    phenotypes: Any = study.analyses["phenotypes"]
    return phenotypes.design(study)
