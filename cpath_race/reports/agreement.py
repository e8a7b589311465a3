"""The report's section on agreement between pipelines."""

import pandas as pd

from cpath_race.errors import counted
from cpath_race.reports.intervals import interval_table
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.results import with_interval

_TITLES = {"jaccard": "Jaccard", "chance_jaccard": "Jaccard by chance", "kappa": "Kappa"}


def agreement_findings(results: pd.DataFrame) -> list[str]:
    kappas = results[results["metric"] == "kappa"].dropna(subset="estimate").sort_values("estimate")
    if kappas.empty:
        return ["Every pipeline gives every image the same class, so their agreement cannot be measured."]
    least, most = (
        f"{with_interval(row)} between “{row['condition']}” and “{row['versus']}”"
        for row in (kappas.iloc[0], kappas.iloc[-1])
    )
    span = f"runs from {least} to {most}" if len(kappas) > 1 else f"is {least}"
    return [
        f"In {counted(kappas['patients'].iloc[0], 'held-out patient')}, the pipelines' agreement (kappa) {span}, "
        "where 0 is chance and 1 is the same call for every image."
    ]


def agreement_blocks(results: pd.DataFrame, positive: str) -> list[Picture | Table]:
    names = list(dict.fromkeys([*results["condition"], *results["versus"]]))
    labels, side = [short(name, 20) for name in names], 2.2 + 0.55 * len(names)
    with figure(2 * side + 1, side) as drawn:
        for axes, metric in zip(drawn.subplots(1, 2), ("jaccard", "kappa"), strict=True):
            matrix = pd.DataFrame(1.0, names, names)
            for row in results[results["metric"] == metric].itertuples():
                matrix.loc[row.condition, row.versus] = matrix.loc[row.versus, row.condition] = row.estimate
            axes.imshow(matrix, "Blues", vmin=0, vmax=1)
            for (y, x), value in (
                matrix.reset_index(drop=True).T.reset_index(drop=True).stack().dropna().items()
            ):
                axes.text(
                    x, y, f"{value:z.2f}", ha="center", va="center", color="white" if value > 0.6 else "black"
                )
            axes.set_xticks(range(len(names)), labels, rotation=30, ha="right")
            axes.set_yticks(range(len(names)), labels)
            axes.set_title(_TITLES[metric])
        matrices = picture(drawn, "matrices", f"Agreement on which held-out images are {positive}.")
    table = interval_table(
        results.replace({"metric": _TITLES}), {"condition": "Pipeline", "versus": "Against"}, "metric"
    )
    return [matrices, Table(table, "The same, with 95% intervals over patients.")]
