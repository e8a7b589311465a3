"""What had been entered when a run began. People may go on working without moving its keys."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cpath_race.entries.answers import finished_tests
from cpath_race.entries.file import entries_of
from cpath_race.entries.labels import TILES, latest_labels, standing_marks


@dataclass(frozen=True, eq=False)
class Entered:
    labels: pd.DataFrame
    answers: pd.DataFrame

    @classmethod
    def read(cls, out: Path) -> "Entered":
        with entries_of(out).reading() as db:
            return cls(latest_labels(standing_marks(db)), finished_tests(db))

    def tiles(self) -> pd.DataFrame:
        """``slide``, ``x``, ``y`` and ``label``, which is empty where somebody cleared it."""
        return self.labels[self.labels["concept"] == TILES].drop(columns="concept")

    def concepts(self) -> pd.DataFrame:
        """``concept``, ``slide`` and ``label``: yes, no, or empty where somebody cleared it."""
        return self.labels[self.labels["concept"] != TILES].drop(columns=["x", "y"])
