"""The report's section on scoring slides without a region, and with it alone."""

import pandas as pd
from matplotlib.axes import Axes

from cpath_race.errors import listing
from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval

_ARMS = {
    "auc_removed": "Region removed",
    "auc_removed_at_random": "As many removed at random",
    "auc_alone": "Region alone",
    "auc_alone_at_random": "As many kept at random",
}


def ablation_findings(results: pd.DataFrame, readable: set[str]) -> list[str]:
    sentences = []
    for cohort, rows in results[results["class_name"] == "macro"].groupby("condition", sort=False):
        costs = rows[rows["metric"] == "removal_cost"]
        found = costs[costs["verdict"] == DETECTED]
        if cohort not in readable:
            sentences.append(f"In “{cohort}” no signal was shown, so there is none to trace to a tissue.")
        elif not len(found):
            sentences.append(
                f"In “{cohort}”, no single tissue was shown to matter more than as many random tiles."
            )
        elif not any("carried" in sentence for sentence in sentences):
            top = found.iloc[0]
            own = rows[rows["phenotype"] == top["phenotype"]].set_index("metric")["estimate"]
            others = (
                f"Also needed: {listing(found['phenotype'][1:])}."
                if len(found) > 1
                else "No other tissue was shown to be needed."
            )
            sentences.append(
                f"In “{cohort}”, the signal is carried most by {top['phenotype']} ({top['tile_share']:.0%} of tiles). "
                f"Without it AUC goes from {rows['estimate'].iloc[0]:.2f} to {own['auc_removed']:.2f}, a loss of "
                f"{with_interval(top)} beyond that of removing random tiles; with it alone AUC is "
                f"{own['auc_alone']:.2f}. {others}"
            )
        else:
            losses = [
                f"{with_interval(row)} without {row['phenotype']}" for _, row in found.head(4).iterrows()
            ]
            sentences.append(f"In “{cohort}”, the extra loss is {'; '.join(losses)}.")
    return [" ".join(sentences)]


def ablation_blocks(results: pd.DataFrame) -> list[str | Picture | Table]:
    blocks: list[str | Picture | Table] = []
    for cohort, rows in results.groupby("condition", sort=False):
        if rows["estimate"].isna().all():
            blocks.append(f"{cohort} is {rows['note'].iloc[0]}.")
        else:
            blocks += [_figure(str(cohort), rows), _ranking(str(cohort), rows[rows["class_name"] == "macro"])]
    return blocks


def _figure(cohort: str, rows: pd.DataFrame) -> Picture:
    macro, first = rows[rows["class_name"] == "macro"], rows[rows["rank"] == 1]["phenotype"].iloc[0]
    arms = {"auc": "Whole slide", "auc_removed": "Region removed", "auc_alone": "Region alone"}
    by_class = rows[(rows["class_name"] != "macro") & ((rows["rank"] == 1) | (rows["metric"] == "auc"))]
    lines = max(macro["phenotype"].nunique(), by_class["class_name"].nunique())
    with figure(11.5, min(2.1 + 0.42 * lines, 20)) as drawn:
        removed, alone, classes = drawn.subplots(1, 3, sharex=True)
        for axes, metrics, title in (
            (removed, list(_ARMS)[:2], "Without each tissue"),
            (alone, list(_ARMS)[2:], "With each tissue alone"),
        ):
            _arms(axes, macro, {metric: _ARMS[metric] for metric in metrics}, "phenotype")
            axes.axvline(macro["estimate"].iloc[0], color="#1f2933", linewidth=0.8, zorder=0)
            axes.set(title=title, xlabel="Mean AUC")
        alone.tick_params(labelleft=False)
        _arms(classes, by_class, arms, "class_name")
        classes.set(title=f"Each class, for {short(first, 20)}", xlabel="AUC")
        caption = f"Ablation in “{cohort}”. The solid line is the whole slide, and the dotted line is chance."
        return picture(drawn, cohort, caption)


def _arms(axes: Axes, rows: pd.DataFrame, names: dict[str, str], down: str) -> None:
    order = sorted(names, key=lambda metric: metric == "auc")
    shown = pd.concat([rows[rows["metric"] == metric].assign(arm=names[metric]) for metric in order])
    colours = {"auc_removed": "#d55e00", "auc_alone": "#0072b2", "auc": "#009e73"}
    draw_intervals(
        axes, shown, down, "arm", null=0.5, colours=[colours.get(metric, "#999999") for metric in order]
    )
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.6, handletextpad=0)


def _ranking(cohort: str, macro: pd.DataFrame) -> Table:
    costs, gains = (macro[macro["metric"] == metric] for metric in ("removal_cost", "alone_gain"))
    cells = {
        "Tissue": costs["phenotype"].tolist(),
        "Of the tiles": [f"{share:.0%}" for share in costs["tile_share"]],
        "Slides with it": costs["slides"].astype(int).tolist(),
        "Extra AUC lost without it": [_marked(row) for _, row in costs.iterrows()],
        "Extra AUC with it alone": [_marked(row) for _, row in gains.iterrows()],
    }
    caption = f"Tissues of “{cohort}”, each against as many random tiles. A star is beyond chance."
    return Table(pd.DataFrame(cells), caption)


def _marked(row: pd.Series) -> str:
    return with_interval(row) + " *" * (row["verdict"] == DETECTED)
