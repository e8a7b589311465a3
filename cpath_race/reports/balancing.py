"""The report's section on removal via balancing."""

import pandas as pd

from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval


def balancing_finding(results: pd.DataFrame, subject: str) -> str:
    """On one class's rows."""
    shares = results[results["metric"] == "share_explained"]
    known, unknown = shares.dropna(subset="estimate"), shares[shares["estimate"].isna()]
    found, sentences = known[known["verdict"] == DETECTED], []
    if len(found):
        parts = [
            f"{row.concept} {row.estimate:z.0%} ({row.low:z.0%} to {row.high:z.0%}"
            f"{', with a warning' * bool(row.note)})"
            for row in found.itertuples()
        ]
        sentences.append(
            f"Share of the AUC for {subject} above chance that balancing removes: {'; '.join(parts)}."
        )
    if len(rest := known.drop(found.index)):
        sentences.append(f"No share of the AUC for {subject} was shown for: {', '.join(rest['concept'])}.")
    for why, rows in unknown.groupby("note", sort=False):
        sentences.append(f"For {', '.join(rows['concept'])} no share can be given: {why}.")
    return " ".join(sentences)


def balancing_blocks(results: pd.DataFrame, subject: str) -> list[str | Picture | Table]:
    auc, shares = results.iloc[0], results[results["metric"] == "share_explained"]

    def beside(metric: str, form: str = "") -> pd.Series:
        rows = results[results["metric"] == metric].to_dict("records")
        cells = {
            row["concept"]: format(row["estimate"], form) if form else with_interval(row) for row in rows
        }
        return shares["concept"].map(lambda concept: cells.get(concept, ""))

    shown = {
        "Balanced on": shares["concept"],
        "AUC": beside("balanced_auc"),
        "Share explained": shares.apply(with_interval, axis=1),
        "Verdict": shares["verdict"],
        "Effective size": beside("effective_size", ",.0f"),
        "Difference left": beside("imbalance", ".2f"),
        "Note": shares["note"],
    }
    caption = (
        f"Unweighted, the AUC for {subject} is {with_interval(auc)}. The difference left between the classes is in "
        "standard deviations, and should be under 0.1."
    )
    table = Table(pd.DataFrame(shown), caption)
    if not len(known := shares.dropna(subset="estimate")):
        return [table]
    with figure(7.5, 1.1 + 0.38 * len(known)) as drawn:
        draw_intervals(axes := drawn.subplots(), known, "concept")
        axes.axvline(1, color="#9aa5b1", linestyle=":")
        axes.set_xlabel("Share of the AUC above chance")
        caption = f"How much of the reading of {subject} each concept explains, with 95% intervals."
        if len(seeds := results[results["metric"] == "seed_share_explained"]):
            lines = seeds["concept"].map(list(known["concept"]).index)
            axes.plot(seeds["estimate"], lines + 0.25, "|", color="k", markersize=5)
            caption += " The ticks are single replicates."
        return [picture(drawn, f"shares-{auc['class_name']}", caption), table]
