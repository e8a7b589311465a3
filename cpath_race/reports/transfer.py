"""The report's section on transfer between two tasks."""

import pandas as pd

from cpath_race.reports.intervals import draw_intervals, interval_table
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval


def transfer_findings(results: pd.DataFrame) -> list[str]:
    sentences = []
    for label, rows in results[results["metric"] == "auc"].groupby("label", sort=False):
        direct, transferred, untuned = (row for _, row in rows.iterrows())
        verdict = "can be read" if transferred["verdict"] == DETECTED else "was not shown to be readable"
        sentences.append(
            f"From a frozen network that learnt {transferred['source']}, {label} {verdict}: AUC "
            f"{with_interval(transferred)}, beside {direct['estimate']:.2f} when trained for it and "
            f"{untuned['estimate']:.2f} from the untuned encoder."
        )
    return [" ".join(sentences)]


def transfer_blocks(results: pd.DataFrame) -> list[str | Picture | Table]:
    aucs = results[results["metric"] == "auc"]
    with figure(7.5, 2.8) as drawn:
        axes = drawn.subplots()
        draw_intervals(axes, aucs, "label", "condition", null=0.5)
        axes.set(xlabel="AUC on balanced data", ylabel="Task")
        drawn.legend(loc="outside lower center", ncols=3)
        shown = picture(
            drawn, "transfer", "Transferred: the other task's frozen network, with a new last layer."
        )
    names = results["condition"].mask(results["metric"] != "auc", "transferred less " + results["versus"])
    table = interval_table(results.assign(route=names.str.capitalize()), {"route": "AUC"}, "label")
    return [shown, Table(table, "Each task by each route, and paired differences, with 95% intervals.")]
