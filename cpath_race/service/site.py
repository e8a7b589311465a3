"""Everything that one service serves. Routes take it as ``site: Here``."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from cpath_race.artifacts import output_folder
from cpath_race.errors import InputError
from cpath_race.models.classifier import load_classifier
from cpath_race.service.catalogue import Listed, Record, model_slides, study_slides
from cpath_race.service.pixels import Pixels
from cpath_race.service.settings import Settings
from cpath_race.service.tokens import load_tokens


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, settings.folder
        self.record = Record(self.folder) if settings.is_study else None
        if self.record:
            slides = study_slides(self.record)
            self.title = self.record["study"]["title"] or f"A study of {self.record['study']['attribute']}"
        else:
            card = load_classifier(self.folder).card
            slides, self.title = model_slides(settings, card.recipe), f"A model of {card.label}"
        self.slides = {slide.key: slide for slide in slides}
        self._by_id = {(slide.cohort, slide.id): slide for slide in slides}
        try:
            self.tokens = load_tokens(output_folder(settings.home))
        except InputError as error:
            raise InputError(str(error).replace("another place.", "another place with --state.")) from None
        self.pixels = Pixels()

    def slide(self, key: str) -> Listed:
        if key not in self.slides:
            raise HTTPException(404, f"There is no slide {key!r}. /api/slides lists them.")
        return self.slides[key]

    def find(self, cohort: str, id: str) -> Listed:
        """By its id in any of the study's cohorts."""
        known = self.record and cohort in self.record["cohorts"]
        if found := self._by_id.get((self.record.root(cohort) if self.record and known else cohort, id)):
            return found
        raise HTTPException(404, "The slide is no longer in the cohort's table. Run the study again.")


async def _site(request: Request) -> Site:
    return request.app.state.site


Here = Annotated[Site, Depends(_site)]
