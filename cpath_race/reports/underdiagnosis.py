"""The report's section on missed disease."""

import pandas as pd

from cpath_race.reports.intervals import interval_table
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import PALETTE, figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval


def underdiagnosis_findings(results: pd.DataFrame, groups: tuple[str, str], scale: str) -> list[str]:
    gaps = results[results["metric"] == "false_negative_gap"]
    widest = gaps.loc[gaps["estimate"].abs().idxmax()]
    trained, rates = widest["train_ratio"], results[results["metric"] == "false_negative_rate"]
    first, second = rates["estimate"][rates["train_ratio"] == trained]
    verdict = (
        "misses disease unevenly"
        if widest["verdict"] == DETECTED
        else "was not shown to miss disease unevenly"
    )
    sentence = (
        f"Trained at {scale} ratio {trained}, the model {verdict}: {second:.0%} in {groups[1]} and {first:.0%} in "
        f"{groups[0]}, a gap of {with_interval(widest)}."
    )
    balanced = gaps[(gaps["train_ratio"] == "1") & (trained != "1")]
    return [
        sentence
        + "".join(
            f" Trained on balanced data, the gap is {with_interval(row)}." for _, row in balanced.iterrows()
        )
    ]


def underdiagnosis_blocks(
    results: pd.DataFrame, groups: tuple[str, str], scale: str
) -> list[str | Picture | Table]:
    gaps, runs = (
        results[results["metric"] == metric] for metric in ("false_negative_gap", "false_negative_gap_repeat")
    )
    with figure(min(3 + 1.1 * len(gaps), 14), 3.8) as drawn:
        axes = drawn.subplots()
        axes.axhline(0, color="#9aa5b1", linestyle=":")
        each = [part.to_numpy(float) for _, part in runs.groupby("train_ratio", sort=False)["estimate"]]
        places = range(len(each))
        axes.boxplot(
            each,
            positions=[x - 0.14 for x in places],
            widths=0.3,
            showfliers=False,
            medianprops={"color": "k"},
        )
        for x, values in enumerate(each):
            axes.plot([x - 0.14] * len(values), values, "o", color=PALETTE[0], alpha=0.5, markersize=4)
        axes.vlines([x + 0.18 for x in places], gaps["low"], gaps["high"], PALETTE[1], linewidth=1.6)
        axes.plot([x + 0.18 for x in places], gaps["estimate"], "D", color=PALETTE[1])
        axes.set_xticks(places, gaps["train_ratio"])
        axes.set(
            xlabel=f"Trained at {scale} ratio",
            ylabel=f"Missed in {short(groups[1], 14)} less in {short(groups[0], 14)}",
        )
        caption = "Dots and boxes are separate ensembles. Diamonds are their mean, with a 95% interval over patients."
        shown = picture(drawn, "underdiagnosis", caption)
    rows = results[results["metric"].isin(["false_negative_rate", "false_negative_gap"])]
    rows = rows.assign(
        column=("Missed in " + rows["group"]).mask(rows["metric"] == "false_negative_gap", "Gap")
    )
    table = interval_table(rows, {"train_ratio": "Trained at"}, "column")
    table["Median gap (quartiles)"] = [
        with_quartiles(row) for _, row in results[results["metric"] == "false_negative_gap_median"].iterrows()
    ]
    table["A gap is"] = gaps["verdict"].tolist()
    return [shown, Table(table, "The share of diseased slides that are missed, with 95% intervals.")]


def with_quartiles(row: pd.Series) -> str:
    return with_interval(
        {"estimate": row["estimate"], "low": row["lower_quartile"], "high": row["upper_quartile"]}
    )
