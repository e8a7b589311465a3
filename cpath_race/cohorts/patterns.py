"""Columns from the named groups of a pattern over each slide's path."""

import re
from collections.abc import Sequence

import pandas as pd

from cpath_race.errors import InputError, counted, listing
from cpath_race.progress import log

# The barcode is sought in the file's name: the GDC's folders are named by UUID.
_TCGA = (
    r"(?i)(?P<patient>TCGA-(?P<site>[0-9A-Z]{2})-[0-9A-Z]{4})"
    r"(?:-(?P<sample_type>\d\d)[A-Z]?(?:-\d\d[A-Z]?-(?P<preparation>DX|TS|BS|MS))?)?[^/]*$"
)
_SAMPLE_TYPES = {
    "01": "primary tumour",
    "02": "recurrent tumour",
    "03": "primary blood cancer",
    "05": "new primary tumour",
    "06": "metastasis",
    "07": "additional metastasis",
    "10": "normal blood",
    "11": "normal tissue",
}
_PREPARATIONS = {"DX": "FFPE", "TS": "frozen", "BS": "frozen", "MS": "frozen"}


def pattern_columns(pattern: str, paths: Sequence[str]) -> pd.DataFrame:
    """A row for each path, which is empty where the pattern is not found in it."""
    is_tcga = pattern.casefold() == "tcga"
    try:
        regex = re.compile(_TCGA if is_tcga else pattern)
    except re.error as error:
        raise InputError(f"The pattern is not a regular expression: {error}.") from None
    if not regex.groupindex:
        raise InputError(
            "The pattern has no named group, so it gives no column. Write one like (?P<patient>P\\d+), "
            "or use --pattern tcga."
        )
    matches = [_search(regex, path) for path in paths]
    if not any(matches):
        raise InputError(f"The pattern is found in none of the paths, such as {listing(paths, 3)}.")
    if missed := [path for path, match in zip(paths, matches, strict=True) if not match]:
        log.warning("The pattern is not found in %s: %s.", counted(len(missed), "path"), listing(missed))
    blank = dict.fromkeys(regex.groupindex, "")
    table = pd.DataFrame([match.groupdict("") if match else blank for match in matches], dtype=object)
    if is_tcga:
        table = table.map(str.upper).replace({"sample_type": _SAMPLE_TYPES, "preparation": _PREPARATIONS})
    return table.astype(object)


def _search(regex: re.Pattern[str], path: str) -> re.Match[str] | None:
    """The file's name is tried first, so that ``^`` can mean its start."""
    name = path.rpartition("/")[2]
    in_name = None if "/" in regex.pattern.replace("[^/]", "") else regex.search(name)
    return in_name or regex.search(path)
