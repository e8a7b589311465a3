"""An SQLite file with a format version, in which a finished transaction outlives a kill or a power cut."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cpath_race.errors import CpathRaceError

_PATIENCE = 30  # seconds to wait for another writer


class DatabaseError(CpathRaceError):
    """The file cannot be read or written. Nothing was changed."""


@dataclass(frozen=True)
class Database:
    """Each transaction has its own connection, so any thread or process may use one at any time.

    It keeps SQLite's rollback journal: a write-ahead log fails on the network disks where studies often lie,
    and a copy of the file alone would lack the latest entries.
    """

    path: Path
    tables: str
    """The statements that make a new file, separated by semicolons."""
    version: int = 1

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """One writer at a time. All of it is on disk when the block ends, or none of it if the block raises."""
        return self._transaction(self.path, "IMMEDIATE")

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """A file that has not been written yet reads as empty tables, and is not made."""
        written = self.path.exists() and self.path.stat().st_size > 0
        return self._transaction(self.path if written else ":memory:", "DEFERRED")

    @contextmanager
    def _transaction(self, place: Path | str, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(place, _PATIENCE, isolation_level=None)) as connection:
                connection.row_factory = sqlite3.Row
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute(f"BEGIN {kind}")
                self._prepare(connection)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise DatabaseError(
                f"{self.path.name} cannot be used: {error}. Check that its disk has room and can be written to; "
                "if the file is damaged, restore it from a copy."
            ) from error

    def _prepare(self, connection: sqlite3.Connection) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > self.version:
            raise DatabaseError(f"{self.path.name} has format {found}. Upgrade cpath-race to read it.")
        if not found:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise DatabaseError(f"{self.path.name} is another program's database. Move it elsewhere.")
            for statement in self.tables.split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {self.version}")
