"""The report's section on measurements made by hand."""

import pandas as pd

from cpath_race.errors import counted
from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import PALETTE, figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval


def measurement_findings(results: pd.DataFrame, label: str, positive: str) -> list[str]:
    single, joint = _parts(results.dropna(subset="estimate"))
    found = [
        f"{row['name']} is {'higher' if row['estimate'] > 0.5 else 'lower'}, with AUC {with_interval(row)}"
        for _, row in single[single["verdict"] == DETECTED].iterrows()
    ]
    reads = [
        f"{with_interval(row)} from {row['name']}" + ", which may be chance" * (row["verdict"] != DETECTED)
        for _, row in joint.iterrows()
    ]
    if single.empty:
        return [f"Too few patients have landmarks to compare measurements by {label}."]
    return [
        f"In {label} {positive}, {'; '.join(found)}."
        if found
        else f"None of {counted(len(single), 'measurement')} was shown to differ by {label}.",
        *[f"Measurements read {label} in held-out patients with AUC {'; '.join(reads)}."] * bool(reads),
    ]


def measurement_blocks(
    results: pd.DataFrame, scores: pd.DataFrame, is_positive: pd.Series, positive: str
) -> list[Picture | Table]:
    """``scores`` has each joint model's held-out scores."""
    single, joint = _parts(results)
    rows = pd.concat([single.assign(kind="Alone"), joint.assign(kind="Together, held out")])
    if rows["estimate"].isna().all():
        return []
    with figure(7, 1.2 + 0.3 * len(rows)) as drawn:
        draw_intervals(axes := drawn.subplots(), rows, "name", "kind", null=0.5)
        axes.set(xlim=(-0.02, 1.02), xlabel=f"AUC for {short(positive)}")
        drawn.legend(loc="outside lower center", ncols=2)
        caption = f"A lone measurement is above 0.5 if it is higher in {positive}, and below if it is lower."
        blocks: list[Picture | Table] = [picture(drawn, "auc", caption)]
    medians = {f"Median in {positive}": "median", "Median in the rest": "median_of_rest"}
    cells = {"Measurement": rows["name"], "Patients": rows["patients"]}
    cells |= {title: rows[name].map("{:.3g}".format, "ignore").fillna("") for title, name in medians.items()}
    cells |= {"AUC": rows.apply(with_interval, axis=1), "Verdict": rows["verdict"]}
    caption = "Angles are in degrees, lengths in widths of the retina, and colours from 0 to 1."
    blocks.append(Table(pd.DataFrame(cells), caption))
    if len(names := scores.dropna(axis=1, how="all").columns):
        with figure(3.2 * len(names), 2.8) as drawn:
            for axes, name in zip(drawn.subplots(1, len(names), squeeze=False)[0], names, strict=True):
                sides = [scores[name][is_positive == side].dropna() for side in (True, False)]
                labels = [f" {short(positive, 12)}", "The rest"]
                axes.hist(sides, 20, histtype="step", density=True, color=PALETTE[:2], label=labels)
                axes.set(title=name.capitalize(), xlabel="Held-out score", yticks=[])
            drawn.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
            blocks.append(picture(drawn, "scores", "How far each model parts the classes."))
    return blocks


def _parts(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    named = results.assign(name=results["measurement"].str.replace("_", " "))
    return named[named["metric"] == "measurement_auc"], named[named["metric"] == "auc"]
