"""From the text of a column to categories and numbers."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd

from cpath_race.errors import InputError, suggestion

# "None" is absent on purpose: it is a common class name. TCGA puts its reasons in brackets.
_MISSING = re.compile(
    r"|na|#?n/a|nan|null|<na>|\?|'?--|unknown|not (reported|available|evaluated|allowed to collect)"
    r"|\[(not .*|unknown|discrepancy|pending)\]",
    re.IGNORECASE,
)
_YES = re.compile(r"y(es)?|true|present|positive|1([.,]0+)?")
_NO = re.compile(r"no?|false|absent|negative|0([.,]0+)?")
_THOUSANDS = r"[-+]?[1-9]\d?\d?{}\d\d\d"
_WHOLE = re.compile(r"(-?\d+)\.0")


def is_missing(column: pd.Series) -> pd.Series:
    return column.isin([text for text in column.unique() if _MISSING.fullmatch(text)])


def fold(text: str) -> str:
    """The form in which two spellings of one value agree. A column with gaps is often saved with 1 as ``1.0``."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else " ".join(normalize("NFKC", text).split()).casefold()


def canonical(text: str) -> str:
    """As ``fold``, and ``Yes``, ``TRUE`` and ``1`` are all ``yes``, and their opposites ``no``."""
    text = fold(text)
    return "yes" if _YES.fullmatch(text) else "no" if _NO.fullmatch(text) else text


def among(values: pd.Series, others: Iterable[str]) -> pd.Series:
    """``isin`` between two tables, which may spell one patient in two ways."""
    return values.map(fold).isin({fold(other) for other in others})


def find_value(name: str, values: Iterable[str], key: str) -> str:
    """The table's own spelling of a value that the option ``key`` names."""
    choices = sorted(set(values) - {""})
    for choice in choices:
        if fold(choice) == fold(name):
            return choice
    raise InputError(f"{key!r} names {name!r}, which no slide has. {suggestion(name, choices)}")


def categories(column: pd.Series) -> pd.Series:
    """Give values that differ only in case or spacing their commonest spelling, and missing ones ``""``."""
    counts = column[~is_missing(column)].value_counts().to_dict()
    spelling: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spelling.setdefault(fold(text), text)
    names = {text: spelling[fold(text)] for text in counts}
    return pd.Series(
        [names.get(text, "") for text in column.tolist()], column.index, dtype=object, name=column.name
    )


def numbers(column: pd.Series, beside: Iterable[pd.Series] = ()) -> pd.Series:
    """Floats, with NaN where missing. ``50%`` is 0.5. A decimal comma is understood, unless it may group thousands.

    A decimal comma, here or in a column ``beside`` this one, puts a point in the same doubt.
    """
    text = column.mask(is_missing(column), "nan").str.replace("−", "-")
    percent, text = text.str.endswith("%"), text.str.removesuffix("%").str.strip()
    commas = text[text.str.contains(",")]
    grouped = commas.str.fullmatch(_THOUSANDS.format(","))
    doubtful = commas if grouped.all() else commas[:0]
    if not grouped.all() or any(other.str.contains(",").any() for other in beside):
        doubtful = pd.concat([doubtful, text[text.str.fullmatch(_THOUSANDS.format(r"\."))]])
    if len(doubtful):
        raise InputError(
            f"Line {doubtful.index[0]}, column {column.name!r}: {doubtful.iloc[0]!r} could be a decimal or "
            "thousands. Write numbers with a decimal point and no grouping."
        )
    values = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    if (bad := ~np.isfinite(values) & (text != "nan")).any():
        line = bad.idxmax()
        raise InputError(
            f"Line {line}, column {column.name!r}: {column[line]!r} is not a number. "
            "Correct it, or leave the cell empty."
        )
    return values.mask(percent, (values / 100).round(12))
