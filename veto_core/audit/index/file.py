"""The index's SQLite file: its tables, and how it is made, opened and thrown away."""

import fcntl
import os
import secrets
import sqlite3
import string
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from veto_core.errors import Unreachable
from veto_core.formats.files import create_private

VERSION = 3
"""Raise it with any change to what is stored. An index of another version is built anew."""
FACETS = ("source", "run", "tool", "decision", "outcome", "rule", "agent")
"""Calls that agree in all of these are of one kind."""

# A row of `logs` is a file, which is known by its inode since rotation renames it. `family` is the
# name of the log that it was written as. A file is read up to `size`, but for its gaps. `ending` is
# its last bytes there, which hold the chain's head. A call's id sorts it by time, and lies at most
# its log's `drift` above `at`.
_TABLES = f"""
CREATE TABLE logs (id INTEGER PRIMARY KEY, name BLOB, family BLOB, inode TEXT UNIQUE,
                   size INTEGER, ending BLOB, drift INTEGER DEFAULT 0,
                   unreadable INTEGER DEFAULT 0);
CREATE TABLE gaps (id INTEGER PRIMARY KEY, log INTEGER, start INTEGER, stop INTEGER);
CREATE TABLE kinds (id INTEGER PRIMARY KEY, {", ".join(FACETS)}, UNIQUE ({", ".join(FACETS)}));
CREATE TABLE kind_pieces (kind INTEGER, piece TEXT, PRIMARY KEY (kind, piece)) WITHOUT ROWID;
CREATE TABLE calls (id INTEGER PRIMARY KEY, at INTEGER, kind INTEGER, call_id TEXT,
                    conversation TEXT, log INTEGER, start INTEGER, length INTEGER,
                    first_start INTEGER, first_length INTEGER, text TEXT);
CREATE TABLE follow_ups (key INTEGER, log INTEGER, start INTEGER, length INTEGER,
                         is_result INTEGER, PRIMARY KEY (key, log, start)) WITHOUT ROWID;
CREATE VIRTUAL TABLE tokens USING fts5(own, content='', detail=none, columnsize=0,
    tokenize="ascii tokenchars '{string.punctuation.replace("'", "''").replace('"', '""')}'");
INSERT INTO tokens (tokens, rank) VALUES ('hashsize', {2**25});
PRAGMA user_version = {VERSION};
PRAGMA journal_mode = WAL;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class NoIndex(Exception):
    """There is none yet, or the one that there was is damaged or does not fit the logs."""


def folder_of(runs_dir: Path) -> Path:
    """No run's name starts with a dot."""
    return runs_dir / ".index"


def key_of(value: object) -> int:
    return zlib.crc32(str(value).encode(errors="backslashreplace"))


def token(name: str, value: object) -> str:
    """Longer than any piece of text. Two values may share one, so it only proposes calls."""
    return f"{name}={key_of(value):08x}"


def storable(value: object) -> str:
    """SQLite takes no lone surrogate, and a model may write one."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


@contextmanager
def opened(runs_dir: Path, *, to_write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction. Where it meets damage, or NoIndex is raised in it, the file is deleted."""
    with _explained(runs_dir):
        if not (path := next(folder_of(runs_dir).glob("*.sqlite"), None)):
            raise NoIndex
        try:
            address = f"{path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, 30, isolation_level=None, uri=True)) as db:
                db.execute("PRAGMA synchronous = NORMAL")
                db.execute("PRAGMA cache_size = -65536")
                db.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
                if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
                    raise NoIndex
                yield db
                db.execute("COMMIT")
        except (NoIndex, sqlite3.DatabaseError) as error:
            # An error without SQLite's code is Python's, about a stored text that is not UTF-8.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code not in _DAMAGE and path.exists():
                raise
            path.unlink(missing_ok=True)
            raise NoIndex from error


def create(runs_dir: Path) -> None:
    """Under a new name each time, so that a reader of the last never meets this one's journal."""
    folder = folder_of(runs_dir)
    for path in folder.glob("rulings-*"):
        path.unlink(missing_ok=True)
    path = folder / f"rulings-{secrets.token_hex(4)}.new"
    create_private(path)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA synchronous = OFF;" + _TABLES)
    path.rename(path.with_suffix(".sqlite"))


@contextmanager
def only_writer(runs_dir: Path, *, wait: bool) -> Iterator[bool]:
    """Whether this caller may write. The kernel frees the lock however its holder dies."""
    with _explained(runs_dir):
        folder_of(runs_dir).mkdir(exist_ok=True)
        folder = os.open(folder_of(runs_dir), os.O_RDONLY)
        try:
            yield _locked(folder, wait)
        finally:
            # Closing would not free it if another thread has forked meanwhile.
            fcntl.flock(folder, fcntl.LOCK_UN)
            os.close(folder)


def _locked(descriptor: int, wait: bool) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextmanager
def _explained(runs_dir: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Unreachable(
            f"The search index in {runs_dir.name}/.index cannot be used: {cause}. "
            "Free disk space, or check the rights on the runs directory."
        ) from error
