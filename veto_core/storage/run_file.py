"""A run's SQLite file as a file: opening it, explaining its faults, and leaving it whole."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from veto_core.errors import BadInput, Unreachable
from veto_core.formats.files import create_private
from veto_core.formats.jsonio import loads, narrowed

_CHECKPOINT_WAIT_MS = 5000


class RunFile:
    """Safe across processes. No transaction waits on the network, so safe across greenlets."""

    def __init__(self, path: Path, tables: dict[str, str], version: int, *, create: bool) -> None:
        """`tables` holds the columns of each table that every such file has."""
        self.path = path
        self._lock = threading.RLock()
        self._upgrade_to: int | None = None
        # SQLite would delete the -wal file beside an empty database, and the results in it.
        if not create and path.stat().st_size == 0:
            raise self._empty()
        if create:
            # Where this fails, SQLite does too, and says why.
            with suppress(OSError):
                create_private(path)
        with self._explained():
            self._db = self._connect()
        try:
            with self._explained():
                self._db.execute("PRAGMA synchronous = NORMAL")
                if create and self._version() == 0:
                    self._create(tables, version)
                self._check(tables, version)
                if self._version() < version:
                    self._upgrade_to = version
        except BaseException:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Move the write-ahead log into the file, so that a copy of the file alone is whole.

        SQLite does that only for the last to close, and a proxy or worker keeps the file open.
        """
        # Where this fails, as on a full disk, the log stays and nothing is lost.
        with self._lock, suppress(sqlite3.Error):
            # Only a writer waits for others: a reader must not hold up a run that goes on.
            mode = "TRUNCATE" if self._db.total_changes else "PASSIVE"
            self._db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
            self._db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        self._db.close()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)

    def _create(self, tables: dict[str, str], version: int) -> None:
        self._db.execute("PRAGMA journal_mode = WAL")
        with self._transaction() as db:
            if self._version() == 0:
                for name, columns in tables.items():
                    db.execute(f"CREATE TABLE {name} {columns}")
                db.execute(f"PRAGMA user_version = {version}")

    def _check(self, tables: dict[str, str], version: int) -> None:
        if self._version() > version:
            raise BadInput(f"{self.path}: written by a newer vetobench. Upgrade to read it.")
        if not (found := self._tables()):
            raise self._empty()
        if missing := sorted(tables.keys() - found):
            raise self._damaged(f"it has no table {missing[0]}")

    def _upgrade(self) -> None:
        """Each version only adds to the last, so the number alone changes, and only on a write.

        An earlier release then asks to be upgraded, where it would trip over what was added.
        """
        if self._upgrade_to:
            self._db.execute(f"PRAGMA user_version = {self._upgrade_to}")
            self._upgrade_to = None

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _tables(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT name FROM sqlite_master")}

    def _empty(self) -> BadInput:
        return BadInput(
            f"{self.path} is empty. If it is a copy, copy it again together with "
            f"{self.path.name}-wal, which may hold the results. To start anew, delete its folder."
        )

    def _damaged(self, fault: object) -> BadInput:
        return BadInput(f"{self.path} is damaged: {fault}. Restore it, or use another name.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise Unreachable(f"{self.path}: {error}. Check disk space and rights.") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise self._damaged(error) from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._db:
            self._upgrade()
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def _write(self, statement: str, *values: Any) -> int:
        with self._lock, self._explained():
            self._upgrade()
            return self._db.execute(statement, values).rowcount

    def _rows(self, query: str, *values: Any) -> Iterator[Any]:
        with self._explained():
            # `yield from` would close the cursor, which fails once Ctrl-C has closed the file.
            for row in self._db.execute(query, values):  # noqa: UP028
                yield row

    def _value(self, query: str, *values: Any) -> Any:
        rows = list(self._rows(query, *values))
        return self._decoded(rows[0][0]) if rows else None

    def _decoded(self, body: bytes | str) -> Any:
        """SQLite notices damage to its own structures, but not within a value."""
        try:
            return loads(narrowed(body))
        except ValueError:
            raise self._damaged("a stored value cannot be read") from None
