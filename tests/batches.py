"""A folder of small slides with a store, for the tests of extraction and of the operator's tools."""

import shutil
from functools import cache

import pandas as pd
import pytest

import cpath_race as cr
from tests.builders import skin_slide

IDS = ["alpha", "bravo", "charlie", "delta"]


class Batch:
    def __init__(self, folder, tiny, command=None):
        self.folder, self.tiny, self.command = folder, tiny, command
        self.slides, self.store = folder / "slides", folder / "store"
        self.encoder = ("--encoder", tiny["encoder"], "--weights", tiny["weights"])

    def extract(self, *more, inputs=None):
        return self.command("extract", inputs or self.slides, "--store", self.store, *self.encoder, *more)

    def contents(self):
        return {
            id: bag.features.tobytes() + bag.boxes.tobytes() for id, bag in cr.open_store(self.store).items()
        }

    def last_run(self):
        return max((self.store / "runs").iterdir())

    def table(self):
        return pd.read_csv(self.last_run() / "slides.csv", dtype=str, keep_default_na=False).set_index(
            "slide"
        )

    def part(self, id):
        return cr.open_store(self.store).index.places[id][0].folder


@pytest.fixture
def batch(tmp_path, tiny, command):
    """A copy of one that is extracted once."""
    original = _original(tmp_path.parent / "batch", *tiny.items())
    return Batch(shutil.copytree(original, tmp_path / "batch"), tiny, command)


@cache
def _original(folder, *tiny):
    for seed, id in enumerate(IDS):
        skin_slide(folder / f"slides/{id}.svs", seed, (720, 500))
    cr.extract(folder / "slides", folder / "store", **dict(tiny))
    return folder
