"""A study's models that are trained from pixels."""

from pathlib import Path
from typing import TYPE_CHECKING

from cpath_race.cohorts import Source
from cpath_race.errors import InputError
from cpath_race.studies.schema import Strict
from cpath_race.training.settings import Settings

if TYPE_CHECKING:
    from cpath_race.training.task import Task


class Finetune(Strict):
    """The ``finetune`` block of a model."""


def finetune(
    task: "Task",
    sources: dict[str, Source],
    encoder: str,
    weights: Path | None,
    settings: Settings,
    options: Finetune,
    folder: Path,
    device: str | None,
) -> None:
    """Leave a classifier in ``folder``, and its encoder in ``folder / "encoder"``."""
    raise InputError("Fine-tuning is not available. Remove 'finetune' from the model.")
