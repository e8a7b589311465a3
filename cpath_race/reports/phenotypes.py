"""The report's account of how well tiles were labelled."""

from collections.abc import Sequence

import pandas as pd

from cpath_race.errors import counted, listing
from cpath_race.reports.intervals import interval_table
from cpath_race.reports.page import Table


def labelling_finding(results: pd.DataFrame, landmarks: int, uneven: Sequence[str]) -> str:
    shares = results[results["metric"] == "tile_share"]
    text = (
        f"From {counted(landmarks, 'landmark')}, all {int(shares['tiles'].sum()):,} tiles were sorted into "
        f"{counted(len(shares), 'phenotype')}."
    )
    if not len(accuracy := results[results["metric"] == "accuracy"]):
        return f"{text} They are unchecked: that takes labelled tiles of at least two patients."
    row, chance = accuracy.iloc[0], results[results["metric"] == "chance_accuracy"]["estimate"].iloc[0]
    interval = "" if pd.isna(row["low"]) else f" ({row['low']:.0%} to {row['high']:.0%})"
    text += f" On other patients' slides {row['estimate']:.0%}{interval} are right, where guessing gives {chance:.0%}."
    if uneven:
        text += (
            f" Group {listing(uneven)} is labelled worse, which can fake a difference: add landmarks there."
        )
    return text


def labelling_tables(results: pd.DataFrame) -> list[Table]:
    rows = results[results["metric"].isin(["accuracy", "recall"])]
    if not len(rows):
        return []
    rows = rows.assign(
        class_name=rows["class_name"].astype(object).fillna("All tiles"),
        group=("Group " + rows["group"].astype("string")).fillna("All patients"),
    )
    caption = (
        f"The share of {int(rows['tiles'].iloc[0]):,} labelled tiles that were named correctly by a forest that saw "
        "none of the patient's slides, with 95% intervals."
    )
    return [Table(interval_table(rows, {"class_name": "Phenotype"}, "group"), caption)]
