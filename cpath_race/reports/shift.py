"""The report's section on prevalence shift."""

import numpy as np
import pandas as pd

from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval


def shift_findings(results: pd.DataFrame, label: str, scale: str) -> list[str]:
    """On the skewed model that loses the most, and on the balanced one."""
    aucs = results[results["metric"] == "auc"].set_index(["train_ratio", "test_ratio"])
    drops, sentences = results[results["metric"] == "auc_drop"], []
    for _, row in drops[drops["train_ratio"] != "1"].nlargest(1, "estimate").iterrows():
        trained, test = row["train_ratio"], row["test_ratio"]
        there = "on balanced data" if test == "1" else f"where the ratio is reversed to {test}"
        verdict = "loses AUC" if row["verdict"] == DETECTED else "was not shown to lose AUC"
        sentences.append(
            f"A model of {label} trained at {scale} ratio {trained} {verdict} {there}: "
            f"{aucs['estimate'][trained, trained]:.2f} at its own ratio and {aucs['estimate'][trained, test]:.2f} "
            f"there, a drop of {with_interval(row)}."
        )
    if ("1", "1") in aucs.index:
        span = aucs["estimate"]["1"]
        moved = (drops["verdict"][drops["train_ratio"] == "1"] == DETECTED).any()
        sentences.append(
            f"Trained on balanced data, it scores {span.min():.2f} to {span.max():.2f} over the test ratios"
            f"{', so it too depends on the ratio' if moved else ''}."
        )
    return [" ".join(sentences)]


def shift_blocks(
    results: pd.DataFrame, counts: pd.DataFrame, label: str, scale: str
) -> list[str | Picture | Table]:
    aucs, changes = results[results["metric"] == "auc"], results[results["metric"] != "auc"]
    blocks: list[str | Picture | Table] = [_matrix(aucs, label, scale)]
    if len(changes):
        names = [
            f"Tested at {row.versus}, less at {row.test_ratio}"
            if row.metric == "auc_drop"
            else "On balanced data: the balanced model, less this one"
            for row in changes.itertuples()
        ]
        shown = {
            "Trained at": changes["train_ratio"],
            "Difference in AUC": names,
            "Estimate (95% interval)": changes.apply(with_interval, axis=1),
            "A loss is": changes["verdict"],
        }
        blocks.append(Table(pd.DataFrame(shown), "What each model loses. Differences are paired."))
    return [
        *blocks,
        Table(counts, "Patients in each cell. Every member of an ensemble draws its own sample."),
    ]


def _matrix(aucs: pd.DataFrame, label: str, scale: str) -> Picture:
    down, across = aucs["train_ratio"].unique(), aucs["test_ratio"].unique()
    with figure(min(6.4 + 1.1 * len(across), 16), min(1.6 + 0.75 * len(down), 14)) as drawn:
        left, right = drawn.subplots(1, 2, width_ratios=[1.1 * len(across) + 0.6, 4.6])
        left.imshow(
            aucs["estimate"].to_numpy(float).reshape(len(down), -1),
            cmap="Blues",
            vmin=0.5,
            vmax=1,
            aspect="auto",
        )
        for (y, x), row in zip(np.ndindex(len(down), len(across)), aucs.itertuples(), strict=True):
            colour = "white" if row.estimate > 0.8 else "black"
            left.text(
                x, y - 0.1, f"{row.estimate:.2f}", ha="center", va="center", color=colour, weight="bold"
            )
            left.text(
                x, y + 0.2, f"{row.low:.2f}–{row.high:.2f}", ha="center", va="center", color=colour, size=8
            )
        left.set_xticks(range(len(across)), across)
        left.set_yticks(range(len(down)), down)
        left.set(xlabel=f"Tested at {scale} ratio", ylabel=f"Trained at {scale} ratio")
        draw_intervals(right, aucs, "train_ratio", "test_ratio", null=0.5)
        right.set(xlabel="AUC")
        drawn.legend(*right.get_legend_handles_labels(), title="Tested at", loc="outside right center")
        caption = (
            f"AUC for {label}, with 95% intervals. A model that leans on the group changes along its row."
        )
        return picture(drawn, f"{scale}-shift", caption)
