"""Arguments that several commands share, so that each is spelt and explained once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[list[Path], Argument(metavar="INPUT...", help="Slide files, folders or cohort tables.")]
CohortFile = Annotated[Path, Argument(metavar="COHORT", help="A table with a row for each slide.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
Store = Annotated[Path, Option(metavar="DIR", help="The feature store.")]
OptionalStore = Annotated[
    Path | None, Option(metavar="DIR", help="Use this store's features where it has them.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default a GPU if there is one.")]
Weights = Annotated[Path | None, Option(metavar="PATH", help="The encoder's checkpoint, if it has moved.")]
SlideMpp = Annotated[
    float | None, Option(metavar="UM", help="The scanner's µm/px, in place of the file's own.")
]
SlideColumn = Annotated[str | None, Option(metavar="COL", help="The table's column of paths.")]
IdColumn = Annotated[str | None, Option(metavar="COL", help="The table's column of slide ids.")]
PatientColumn = Annotated[str | None, Option(metavar="COL", help="The table's column of patients.")]
SlideRoot = Annotated[
    Path | None, Option(metavar="DIR", help="Where the table's paths start. By default its own folder.")
]
