"""One verdict for each primary test, judged together."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil, floor, log10

from cpath_race.errors import counted, listing
from cpath_race.stats.comparison import DETECTED, INCONCLUSIVE, LEVEL
from cpath_race.stats.contrasts import Contrast
from cpath_race.stats.multiplicity import benjamini_yekutieli, holm
from cpath_race.stats.performance import ENOUGH_PATIENTS
from cpath_race.stats.proportions import normal_quantile
from cpath_race.stats.results import NOT_ESTIMABLE, Row

NEGLIGIBLE = "negligible"

_POWER = 0.8
_SAME_TEST = ("analysis", "label", "class_name", "attribute", "group", "encoder", "metric")


def primary(no_effect: float, margin: float, one_sided: bool = False) -> Row:
    """What marks a row as a primary test. Other rows describe or explore, and get no verdict."""
    return {"condition": "all", "no_effect": no_effect, "margin": margin, "small": False} | (
        {"one_sided": True} if one_sided else {}
    )


def not_estimable(cause: str) -> Row:
    return {"verdict": NOT_ESTIMABLE, "note": cause}


def obstacle(
    contrast: Contrast,
    names: tuple[str, str],
    sizes: Sequence[int],
    within: Sequence[str],
    kind: str = "patient",
) -> str | None:
    """Why two groups, with ``sizes`` patients before stratifying, cannot be compared; None if they can."""
    for name, size in zip(names, sizes, strict=True):
        if size < ENOUGH_PATIENTS:
            return f"{name} has only {counted(size, kind)}, and {ENOUGH_PATIENTS} are needed"
    if min(contrast.sizes) >= ENOUGH_PATIENTS:
        return None
    strata, remedy = (
        " and ".join(within),
        "Add patients who overlap, or use fewer or coarser confounders (--bins)",
    )
    if not min(contrast.sizes):
        return (
            f"the group is fully determined by {strata}: {names[0]} and {names[1]} never share one. {remedy}"
        )
    return (
        f"the group is almost determined by {strata}: only {contrast.sizes[0]} of {names[0]} and "
        f"{contrast.sizes[1]} of {names[1]} share one, and {ENOUGH_PATIENTS} of each are needed. {remedy}"
    )


def conclude(rows: list[Row]) -> list[Row]:
    """Adjust the p-values, by Holm over the primary tests and Benjamini–Yekutieli over the rest, and judge."""
    tests = [row for row in rows if "margin" in row and "p" in row]
    others = [row for row in rows if "margin" not in row and "p" in row]
    for family, adjust in ((tests, holm), (others, benjamini_yekutieli)):
        for row, p in zip(family, adjust([row["p"] for row in family]), strict=True):
            row["p_adjusted"] = float(p)
    parts = defaultdict(list)
    for row in others:
        if row["p_adjusted"] <= LEVEL:
            parts[tuple(map(row.get, _SAME_TEST))].append(row)
    for row in tests:
        row |= _judged(row, parts[tuple(map(row.get, _SAME_TEST))], len(tests))
    rows = [{name: value for name, value in row.items() if name != "one_sided"} for row in rows]
    return sorted(rows, key=lambda row: "margin" not in row)


def patients_needed(row: Row, tests: int) -> int:
    """About how many would give an 80% chance of either verdict, were the effect as estimated."""
    z, spare = normal_quantile(), normal_quantile(2 * _POWER - 1)
    error, effect = (row["high"] - row["low"]) / (2 * z), abs(row["estimate"] - row["no_effect"])
    if row.get("one_sided") and row["estimate"] < row["no_effect"]:
        effect = 0
    to_detect = effect / (normal_quantile(1 - LEVEL / tests) + spare)
    # Near no effect the interval can cross either end of the margin, which takes more to rule out.
    to_dismiss = min((row["margin"] - effect) / (z + spare), row["margin"] / (z + normal_quantile(_POWER)))
    needed = row["patients"] * max((error / max(to_detect, to_dismiss)) ** 2, 1.2)
    unit = 10 ** max(floor(log10(needed)) - 1, 0)
    return ceil(needed / unit) * unit


def _judged(row: Row, significant_parts: list[Row], tests: int) -> Row:
    def within(value: float) -> bool:
        return bool(abs(value - row["no_effect"]) <= row["margin"])

    inside = within(row["low"]) and within(row["high"])
    # Effects of opposite sign cancel, so an overall figure must not vouch for a part that stands out.
    hidden = [part["condition"] for part in significant_parts if not within(part["estimate"])]
    notes = (
        [f"the overall figure hides a difference in: {listing(hidden)}"]
        if hidden and within(row["estimate"])
        else []
    )
    if row["p_adjusted"] <= LEVEL:
        judged: Row = {"verdict": DETECTED, "small": inside and not hidden}
        notes += ["small: the whole interval is inside the margin"] * judged["small"]
    elif inside and not hidden:
        judged = {"verdict": NEGLIGIBLE}
    else:
        judged = {"verdict": INCONCLUSIVE, "patients_needed": patients_needed(row, tests)}
        kind = "patients with the finding" if row["analysis"] == "harm" else "patients"
        notes.append(
            f"about {judged['patients_needed']:,} {kind} would settle it; there are {row['patients']:,}"
        )
    return judged | {"note": "; ".join(filter(None, [row.get("note"), *notes])) or None}
