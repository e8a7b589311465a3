"""What ``performance`` shows of how a model was tested: its replicates, and its sites."""

import pandas as pd

from cpath_race.cohorts.tables import plain
from cpath_race.cohorts.values import categories
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.replicates import replicate_curves, site_table
from cpath_race.stats.predictions import Predictions
from cpath_race.studies.designs import Design
from cpath_race.studies.models import predictions, seed_scores


def replicate_blocks(design: Design) -> list[Picture | Table]:
    table = predictions(design)
    held_out = Predictions.from_table(table, design.label, design.task.classes)
    curves = replicate_curves(design.model, held_out, seed_scores(design), design.entry.training.seeds)
    slides = design.task.side(*("train", "val") if design.entry.folds else ("train", "val", "test")).table
    entry = design.study.root(design.cohort).entry
    for name in filter(None, (design.entry.keep_together, entry.split.keep_together, "site")):
        for column in (column for column in slides if plain(column) == plain(name)):
            known = {
                "site": categories(slides[column]).replace("", "missing"),
                "patient": slides["patient"],
                "side": "fold " + slides["fold"].astype(str) if design.entry.folds else slides["split"],
                "scored": slides["slide"].isin(table["slide"]),
            }
            return [*curves, site_table(pd.DataFrame(known))]
    return [*curves]
