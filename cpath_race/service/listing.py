"""Search and order the listed slides."""

import shlex
from collections.abc import Iterable

import pandas as pd

from cpath_race.errors import InputError, suggestion
from cpath_race.service.catalogue import Listed
from cpath_race.service.models import Served


def slide_table(slides: Iterable[Listed], model: Served | None) -> pd.DataFrame:
    """Indexed by key, as lower-case text. Slides with a held-out prediction come first."""
    rows = {}
    for slide in slides:
        rows[slide.key] = row = slide.columns | {"slide": slide.id, "predicted": ""}
        if model:
            row["split"] = model.split(slide) or ""
            if (saved := model.saved(slide)) is not None:
                row["predicted"] = model.classes[saved.argmax()]
                row |= {f"p_{name}": str(p) for name, p in zip(model.classes, saved, strict=True)}
    table = pd.DataFrame(list(rows.values()), list(rows), None if rows else ["slide", "predicted"], object)
    table = table.fillna("").map(str.casefold).astype(str)
    return table.sort_values("predicted", key=lambda column: column == "", kind="stable")


def chosen(table: pd.DataFrame, search: str, sort: str) -> pd.Index:
    """Each word must occur in some column, and ``column=value`` must match whole. ``-column`` sorts downwards."""
    text = [name for name in table if not name.startswith("p_")]
    for word in _words(search.casefold()):
        name, equals, value = word.partition("=")
        if equals and (column := next((one for one in table if one.casefold() == name), None)):
            table = table[table[column] == value]
        elif len(table):
            table = table[
                table[text].apply(lambda one, word=word: one.str.contains(word, regex=False)).any(axis=1)
            ]
    if not (name := sort.removeprefix("-")):
        return table.index
    if name not in table:
        raise InputError(f"There is no column {name!r} to sort by. {suggestion(name, table)}")
    values = table[name].where(table[name] != "")
    numbers = pd.to_numeric(values, errors="coerce")
    values = numbers if numbers.count() == values.count() else values
    return values.sort_values(ascending=name == sort, kind="stable").index


def _words(search: str) -> list[str]:
    words = shlex.shlex(search + '"' * (search.count('"') % 2), posix=True)
    words.whitespace_split, words.quotes, words.escape, words.commenters = True, '"', "", ""
    return list(words)
