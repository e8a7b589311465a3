"""Read what reviewers saw in counterfactual pairs."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from cpath_race.cohorts.tables import find_column, plain, read_table
from cpath_race.cohorts.values import fold, is_missing
from cpath_race.errors import InputError, counted, listing

NOT_CONCEPTS = ("pair", "notes")
_VOTES = {"left": -1, "l": -1, "right": 1, "r": 1} | dict.fromkeys(
    ("same", "neither", "both", "none", "unsure", "-"), 0
)


def read_answers(paths: Sequence[Path], known: Collection[str] | None = None) -> pd.DataFrame:
    """For each pair and concept, the votes for ``right`` less those for ``left``. Each file is one reviewer."""
    spelling: dict[str, str] = {}
    sheets = [
        _read(path, known).rename(columns=lambda name: spelling.setdefault(plain(name), name))
        for path in paths
    ]
    return pd.concat(sheets).groupby(level=0).sum()


def _read(path: Path, known: Collection[str] | None) -> pd.DataFrame:
    table = read_table(path, ["pair"])
    if "pair" not in map(plain, table.columns):
        raise InputError(f"{path} has no column 'pair'. Start from review.csv, or save from review.html.")
    names = table[find_column(table, "pair")].map(fold)
    concepts = [name for name in table.columns if plain(name) not in NOT_CONCEPTS]
    if not concepts:
        raise InputError(f"{path} names no concept. Add a column for each, holding left, right or same.")
    if len(set(map(plain, concepts))) < len(concepts):
        raise InputError(f"{path} has two columns for one concept, among {listing(concepts)}. Merge them.")
    if (twice := names.duplicated()).any():
        raise InputError(
            f"{path}, line {twice.idxmax()}: {names[twice].iloc[0]!r} is answered twice. Give each reviewer a file."
        )
    if known is not None and len(unknown := names[~names.isin(known)]):
        raise InputError(
            f"{path} names {counted(len(unknown), 'pair')} that this run did not make: {listing(unknown, 3)}. The "
            "model, generator or search has changed since the review. Undo that, or remove 'answers' and review again."
        )
    votes = {}
    for concept in concepts:
        cells = table[concept]
        votes[concept] = cells.map(fold).map(_VOTES).mask(is_missing(cells), 0)
        if (odd := votes[concept].isna()).any():
            raise InputError(
                f"{path}, line {odd.idxmax()}, column {concept!r}: {cells[odd].iloc[0]!r} is not an answer. Write "
                "left, right or same. Remarks go in a column called notes."
            )
    return pd.DataFrame(votes, dtype=float).set_axis(names.tolist())
