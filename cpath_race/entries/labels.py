"""Labels of tiles and images, as a log of edits. The latest edit that has not been undone holds."""

from collections.abc import Iterable
from sqlite3 import Connection

import pandas as pd

TILES = ""
"""The ``concept`` under which the phenotypes of tiles are kept."""


def add_edit(
    db: Connection,
    author: str,
    concept: str,
    label: str,
    places: Iterable[tuple[str, int, int]],
    rejected: bool = False,
) -> None:
    """Give each slide, x and y a label, clear it with an empty one, or record that the label was turned down."""
    edit = db.execute(
        "INSERT INTO edits (author, concept, label, rejected) VALUES (?, ?, ?, ?)",
        (author, concept, label, rejected),
    ).lastrowid
    db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", ((edit, *place) for place in places))


def undo(db: Connection, author: str, concept: str) -> pd.DataFrame:
    """Take back this author's latest edit, and nobody else's. Gives its marks, of which there may be none."""
    (edit,) = db.execute(
        "SELECT max(id) FROM edits WHERE author = ? AND concept = ? AND NOT undone", (author, concept)
    ).fetchone()
    db.execute("UPDATE edits SET undone = 1 WHERE id = ?", (edit,))
    return _marks(db, "id = ?", edit)


def revision(db: Connection) -> int:
    """Rises by one with every edit and every undo."""
    return db.execute("SELECT count(*) + coalesce(sum(undone), 0) FROM edits").fetchone()[0]


def concepts_used(db: Connection) -> list[str]:
    query = "SELECT concept FROM edits WHERE concept != ? AND NOT undone GROUP BY concept ORDER BY min(id)"
    return [concept for (concept,) in db.execute(query, (TILES,))]


def names_used(db: Connection, concept: str) -> list[str]:
    """The labels of edits that have not been undone, in the order of their first use."""
    query = "SELECT label FROM edits WHERE concept = ? AND label != '' AND NOT undone GROUP BY label ORDER BY min(id)"
    return [label for (label,) in db.execute(query, (concept,))]


def standing_marks(db: Connection) -> pd.DataFrame:
    """``concept``, ``slide``, ``x``, ``y``, ``label`` and ``rejected``, oldest first."""
    return _marks(db, "NOT undone")


def latest_labels(marks: pd.DataFrame) -> pd.DataFrame:
    """The label that holds at each place. An empty one clears whatever a file says there."""
    labels = marks[~marks["rejected"]].drop(columns="rejected")
    return labels.drop_duplicates(["concept", "slide", "x", "y"], keep="last", ignore_index=True)


def _marks(db: Connection, condition: str, *values: object) -> pd.DataFrame:
    columns = ["concept", "slide", "x", "y", "label", "rejected"]
    rows = db.execute(
        f"SELECT {', '.join(columns)} FROM edits JOIN marks ON edit = id WHERE {condition} ORDER BY id",
        values,
    )
    return pd.DataFrame(map(tuple, rows), columns=columns).astype({"x": int, "y": int, "rejected": bool})
