"""The one place where tables are read and written. Every cell is text."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cpath_race.artifacts import StrPath, write_file
from cpath_race.errors import InputError, listing, suggestion

Table: TypeAlias = StrPath | pd.DataFrame
Row: TypeAlias = tuple[int, list[str]]
"""A line number and that line's cells."""

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (*WORKBOOKS, *(kind + packed for kind in (".csv", ".tsv", ".txt") for packed in ("", ".gz")))
MAX_ROWS = 5_000_000
MAX_BYTES = 1 << 30

_HEAD = 40
_FORMULA = r"[=@+\-\t\r](?![\d.]*(?:[eE][-+]?\d+)?$)"


def plain(name: str) -> str:
    """A column name without its case and spacing: ``Patient ID`` is ``patientid``."""
    return re.sub(r"[\s_.-]+", "", name).casefold()


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of the column that the user named."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise InputError(f"The table has no column {name!r}. {suggestion(name, matches or table.columns)}")
    return matches[0]


def read_table(source: Table, expect: Collection[str] = ()) -> pd.DataFrame:
    """Read CSV, TSV, a workbook or a DataFrame as stripped text, indexed by line number.

    ``expect`` holds likely column names, which tell the header from a title above it.
    """
    if isinstance(source, pd.DataFrame):
        body = source.reset_index() if source.index.name not in (None, *source.columns) else source
        cells = [[_text(value) for value in row] for row in body.astype(object).to_numpy()]
        return _frame("The table", [str(name).strip() for name in body.columns], enumerate(cells, 1))
    path, names = Path(source), {plain(name) for name in expect}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table. Split it.")
        rows = _workbook_rows(path, names) if path.suffix.lower() in WORKBOOKS else _text_rows(path, names)
        head = list(islice(rows, _HEAD))
        if not head:
            raise InputError(f"{path} is empty. It needs a header and a row for each item.")
        at = _header_position(head, names)
        return _frame(str(path), head[at][1], [*_below_header(head[at + 1 :]), *islice(rows, MAX_ROWS + 1)])
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None
    except (OSError, EOFError) as error:
        raise InputError(
            f"Cannot read the table {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}. Look for an unclosed quote.") from None


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which no text can run as a spreadsheet formula; ``read_table`` undoes the guard."""
    formula = re.compile(_FORMULA)

    def guard(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and formula.match(value) else value

    guarded = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(guard))
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    write_file(path, guarded.rename(columns=guard).to_csv(index=False, sep=separator, lineterminator="\n"))


def _text(value: object) -> str:
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    guard = re.compile(f"^'(?={_FORMULA})")
    for line, cells in rows:
        cells = [(guard.sub("", cell) if cell[:1] == "'" else cell).strip() for cell in cells]
        if any(cells):
            yield line, cells


def _text_rows(path: Path, names: set[str]) -> Iterator[Row]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES or data.count(b"\n") > MAX_ROWS + _HEAD:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_BYTES >> 30} GiB. Split it.")
    text = data.decode("utf-8-sig")
    opening = list(islice(io.StringIO(text, newline=""), _HEAD))

    def fit(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(opening, delimiter=separator, skipinitialspace=True))
        named = max((sum(plain(cell) in names for cell in row) for row in rows if row[1:]), default=0)
        widths = Counter(len(row) for row in rows if row[1:])
        return named, max((count for count in widths.values()), default=0)

    separator = max("\t,;|", key=fit)
    if not fit(separator)[0] and any(plain(line) in names for line in opening):
        separator = "\t"  # a single column, whose values may hold commas
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    return _filled((reader.line_num, row) for row in reader)


def _workbook_rows(path: Path, names: set[str]) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(str(path))
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(
            f"Cannot read the workbook {path}: {error}. Save it again as .xlsx or CSV."
        ) from None
    filled = [name for name, rows in sheets.items() if rows]
    named = [n for n in filled if any(plain(str(cell)) in names for row in sheets[n][:_HEAD] for cell in row)]
    if len(chosen := named or filled) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table ({listing(chosen)}). "
            "Save the one you mean as its own file."
        )
    rows = sheets[chosen[0]] if chosen else []
    return _filled((line, [_text(cell) for cell in row]) for line, row in enumerate(rows, 1))


def _header_position(head: list[Row], names: set[str]) -> int:
    """The first row that is about as full as any, preferring rows with expected names."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    named = [sum(plain(cell) in names for cell in cells) for _, cells in head]
    wide = [at for at, count in enumerate(filled) if count > max(filled) / 2]
    return max(wide, key=lambda at: named[at])


def _below_header(rows: list[Row]) -> list[Row]:
    """TCGA's clinical tables follow the header with a row of synonyms and a row of element ids."""
    for at, (_, cells) in enumerate(rows[:2]):
        if any(cell.startswith("CDE_ID:") for cell in cells):
            return rows[at + 1 :]
    return rows


def _frame(name: str, header: list[str], rows: Iterable[Row]) -> pd.DataFrame:
    if twice := [column for column, count in Counter(header).items() if column and count > 1]:
        raise InputError(f"{name} has more than one column called {listing(twice)}. Rename or remove one.")
    width, body = len(header), {}
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{name}, line {line}: {len(cells)} values under {width} column names. "
                "Put quotes around a value that holds the separator."
            )
        if any(cells) and cells != header:
            body[line] = cells[:width] + [""] * (width - len(cells))
    if not body:
        raise InputError(f"{name} has a header but no rows.")
    if len(body) > MAX_ROWS:
        raise InputError(f"{name} is over the limit of {MAX_ROWS:,} rows. Split it.")
    table = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=object)
    return table.loc[:, [bool(column) for column in header]]
