"""The one results table, to which every analysis adds rows."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import pandas as pd

Row: TypeAlias = dict[str, Any]

COLUMNS = (
    *("analysis", "condition", "class_name", "group", "metric"),
    *("estimate", "low", "high", "p", "p_adjusted", "patients", "verdict"),
)
NOT_ESTIMABLE = "not estimable"


def results_table(rows: Iterable[Row], **shared: Any) -> pd.DataFrame:
    """The standard columns first, then any others. ``shared`` fills in what a row does not say."""
    table = pd.DataFrame([shared | row for row in rows])
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table.columns])))
    return table.astype({"patients": "Int64"})


def with_interval(row: "pd.Series[Any] | Row", digits: int = 2) -> str:
    """``0.79 (0.71 to 0.86)``."""
    if pd.isna(row["estimate"]):
        return NOT_ESTIMABLE
    text = f"{row['estimate']:z.{digits}f}"
    return (
        text if pd.isna(row.get("low")) else f"{text} ({row['low']:z.{digits}f} to {row['high']:z.{digits}f})"
    )
