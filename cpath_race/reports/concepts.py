"""The report's section on labelled concepts."""

import pandas as pd

from cpath_race.errors import counted
from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture
from cpath_race.stats.results import with_interval


def concept_finding(results: pd.DataFrame) -> str:
    sentences = []
    for concept, rows in results.groupby("concept", sort=False):
        learning, shares = rows.iloc[0], rows[rows["metric"] == "prevalence"]
        if not len(shares):
            sentences.append(f"The concept “{concept}” was not learnt: {learning['note']}.")
            continue
        where = ", ".join(f"{row.estimate:.0%} of {row.group}" for row in shares.itertuples())
        caution = f"; {learning['note']}" * bool(learning["note"])
        sentences.append(
            f"The concept “{concept}” is in {where} (learnt from {counted(int(learning['slides']), 'image')}, AUC "
            f"{learning['estimate']:.2f}{caution})."
        )
    return " ".join(sentences)


def concept_blocks(results: pd.DataFrame) -> list[str | Picture | Table]:
    learning, right, shares = (
        results[results["metric"] == name] for name in ("auc", "accuracy", "prevalence")
    )
    accuracies = {row["concept"]: with_interval(row, 3) for _, row in right[right["group"].isna()].iterrows()}
    shown = {
        "Concept": learning["concept"],
        "Labelled images": learning["slides"].astype(int),
        "AUC (95% interval)": learning.apply(with_interval, axis=1),
        "Accuracy": learning["concept"].map(accuracies).fillna(""),
        "Note": learning["note"],
    }
    table = Table(
        pd.DataFrame(shown), "How well each concept is learnt, on patients whom the forest did not see."
    )
    if not len(shares):
        return [table]
    with figure(7.5, 1.3 + 0.5 * shares["concept"].nunique()) as drawn:
        draw_intervals(axes := drawn.subplots(), shares, "concept", "group")
        axes.set(xlabel="Share of images", xlim=(-0.02, 1.02))
        drawn.legend(loc="outside right upper")
        caption = "How common each concept is in each group. The intervals leave out the forest's errors."
        return [table, picture(drawn, "prevalence", caption)]
