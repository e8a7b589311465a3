"""Cohorts whose stored features show planted concepts."""

import numpy as np

from cpath_race.synthetic.dermoscopy import HELD_OUT, RATES, lesion_table
from tests.builders import store_of

BRIEF = {"training": {"seeds": [0], "epochs": 4, "batch_size": 64, "learning_rate": 0.005}}
LABELLED = {"labels": "concepts.csv", "map": False}


def concept_cohort(folder, patients=600, tiles=1, linked=True, concepts=("hair", "sticker"), labelled=60):
    """Each concept raises one feature. Unless ``linked``, the groups are dealt afresh, and mean nothing."""
    random, table = np.random.default_rng(0), lesion_table(patients)
    table = table.assign(slide=[f"S{number:04d}" for number in table.index]).drop(columns="image")
    table["split"] = np.where(table["site"].isin(HELD_OUT), "test", "train")
    if not linked:
        table["group"] = table.groupby("patient")["group"].transform(lambda _: random.choice(["A", "B"]))
    features = random.normal(0, 0.3, (len(table), tiles, 6))
    features[..., : len(RATES)] += 3 * (table[list(RATES)] == "yes").to_numpy()[:, None]
    table[:labelled][["slide", *concepts]].to_csv(folder / "concepts.csv", index=False)
    return table, store_of(folder / "store", dict(zip(table["slide"], features, strict=True)))
