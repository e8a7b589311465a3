"""The report's section on who is in the cohorts."""

import pandas as pd

from cpath_race.errors import counted, listing
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.performance import ENOUGH_PATIENTS

_MOST_VALUES, _MOST_PANELS = 14, 4


def composition_findings(results: pd.DataFrame, attribute: str) -> list[str]:
    """On the first cohort."""
    first = results[results["condition"] == results["condition"].iloc[0]]
    shares, excess = first[first["metric"] == "patient_share"], _of(first, "excess_share")
    text = (
        f"The cohort “{first['condition'].iloc[0]}” has {counted(int(shares['slides'].sum()), 'slide')} of "
        f"{counted(int(shares['patients'].sum()), 'patient')} in {counted(len(shares), 'group')}."
    )
    if len(small := shares[shares["patients"] < ENOUGH_PATIENTS]):
        text += f" Too small for reliable estimates, with under {ENOUGH_PATIENTS} patients: {listing(small['group'])}."
    found = excess[excess["verdict"] == DETECTED].sort_values("estimate", ascending=False)
    for row in found.head(3).itertuples():
        text += (
            f" {row.share:.0%} of group {row.group}'s patients have {row.column} {row.value}, against "
            f"{row.share_elsewhere:.0%} of the others ({100 * row.low:.0f} to {100 * row.high:.0f} points more)."
        )
    if len(found):
        text += f" A model can use such a link as a shortcut to {attribute}."
    elif len(excess):
        text += f" No value of {listing(excess['column'].unique())} was shown to go with a group."
    return [text]


def composition_blocks(results: pd.DataFrame, attribute: str) -> list[str | Picture | Table]:
    blocks: list[str | Picture | Table] = [_table_one(results, attribute)]
    if len(unknown := _of(results, "slides_without_group")):
        counts = listing(f"{row.estimate:,.0f} in “{row.condition}”" for row in unknown.itertuples())
        blocks.append(f"Slides with no value for {attribute} are not counted above: {counts}.")
    if len(removed := _of(results, "slides_removed")):
        cells = {
            "Cohort": removed["condition"],
            "Rule": removed["rule"],
            "Slides removed": removed["estimate"].astype(int),
        }
        cells["Patients removed"] = removed["patients"]
        blocks.append(Table(pd.DataFrame(cells), "What each curation rule removed, in order."))
    if len(excess := _of(results, "excess_share").dropna(subset="estimate")):
        blocks.append(_associations(excess))
    return blocks


def _of(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    return results[results["metric"] == metric]


def _table_one(results: pd.DataFrame, attribute: str) -> Table:
    shares, populations = _of(results, "patient_share"), _of(results, "population_share")
    groups = list(dict.fromkeys([*shares["group"], *populations["group"]]))
    lines = []
    for name, rows in shares.groupby("condition", sort=False):
        for unit in ("slides", "patients"):
            counts = rows.set_index("group")[unit].reindex(groups, fill_value=0).astype(int)
            cells = [f"{count:,} ({count / counts.sum():.1%})" for count in counts]
            lines.append([name if unit == "slides" else "", unit, *cells, f"{counts.sum():,}"])
    for name, rows in populations.groupby("condition", sort=False):
        given = rows.set_index("group")["estimate"].to_dict()
        lines.append(
            [name, "population", *(f"{given[group]:.1%}" if group in given else "" for group in groups), ""]
        )
    beside = ", beside the populations given in the study file" * bool(len(populations))
    return Table(
        pd.DataFrame(lines, columns=["Cohort", "", *groups, "Total"]), f"Each cohort by {attribute}{beside}."
    )


def _associations(excess: pd.DataFrame) -> Picture:
    excess = excess.assign(name=excess["column"] + " " + excess["value"])
    names = excess.groupby("name")["p"].min().sort_values(kind="stable").index[:_MOST_VALUES]
    groups, cohorts = sorted(excess["group"].unique()), excess["condition"].unique()[:_MOST_PANELS]
    width = min(2.5 + len(cohorts) * (0.4 + 0.55 * len(groups)), 16)
    with figure(width, 1.6 + 0.3 * len(names)) as drawn:
        panels = drawn.subplots(1, len(cohorts), sharey=True, squeeze=False)[0]
        for axes, cohort in zip(panels, cohorts, strict=True):
            rows = excess[(excess["condition"] == cohort) & excess["name"].isin(names)]
            shares = rows.pivot(index="name", columns="group", values="share").reindex(
                index=names, columns=groups
            )
            axes.imshow(
                shares.to_numpy(float), cmap="Blues", vmin=0, vmax=excess["share"].max(), aspect="auto"
            )
            for row in rows.itertuples():
                found, dark = row.verdict == DETECTED, row.share > 0.6 * excess["share"].max()
                place = groups.index(row.group), names.get_loc(row.name)
                style = {
                    "color": "w" if dark else "k",
                    "weight": "bold" if found else "normal",
                    "fontsize": 9,
                }
                axes.text(*place, f"{row.share:.0%}{'*' * found}", style, ha="center", va="center")
            slant = 40 * any(len(group) > 4 for group in groups)
            axes.set_xticks(
                range(len(groups)),
                [short(group, 16) for group in groups],
                rotation=slant,
                ha="right" if slant else "center",
            )
            axes.set_yticks(range(len(names)), [short(name, 34) for name in names])
            axes.set_title(short(cohort))
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        caption = (
            "The share of each group's patients who have each value, most uneven first. A star marks a group that "
            "has it more than the others do, beyond chance. A blank row is too rare in that cohort to test."
        )
        return picture(drawn, "associations", caption)
