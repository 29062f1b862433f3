"""The process that reads a run and writes its index."""

import fcntl
import os
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from scoring.reading.studies import read_studies
from veto_core.errors import BadInput, WorkFailed
from veto_core.experiment import Filters
from veto_core.formats.files import create_private
from veto_core.formats.jsonio import dumps
from veto_core.formats.printable import printable
from veto_core.storage.read_only import ReadOnlyStore
from veto_core.storage.store import RunStore
from veto_runs.browsing.index import COLUMNS, FILE_NAME, VERSION, RunIndex, stamp_of
from veto_runs.browsing.rows import StudyRows


def build(directory: Path) -> None:
    """Unless another process has just done it."""
    draft = directory / f"{FILE_NAME}.tmp"
    with (directory / f"{FILE_NAME}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if index := RunIndex.open(directory):
            index.close()
            if index.current:
                return
        draft.unlink(missing_ok=True)
        try:
            create_private(draft)
            with closing(sqlite3.connect(draft)) as db:
                _write(directory, db)
            draft.replace(directory / FILE_NAME)
        finally:
            draft.unlink(missing_ok=True)


def _write(directory: Path, db: sqlite3.Connection) -> None:
    db.execute("PRAGMA journal_mode = OFF")
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("CREATE TABLE about (body)")
    for table, columns in COLUMNS.items():
        db.execute(f"CREATE TABLE {table} ({', '.join(columns)}, words, body)")
    started, stamp, studies = time.monotonic(), stamp_of(directory), []
    # Held open, so that the reader gets a snapshot, and a label given meanwhile cannot fail it.
    with RunStore(directory.parent, directory.name), ReadOnlyStore(directory) as store:
        for study in read_studies(store, Filters()) if store.note("experiment") else ():
            rows = StudyRows(store, study)
            for table, filters, words, body in rows:
                values = [filters[column] for column in COLUMNS[table]]
                values += [_searchable(words), dumps(body)]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)
            studies.append(rows.about())
    for table, columns in COLUMNS.items():
        db.execute(f"CREATE INDEX {table}_filters ON {table} ({', '.join(columns)})")
    about = {"stamp": stamp, "studies": studies, "took_s": time.monotonic() - started}
    db.execute("INSERT INTO about VALUES (?)", [dumps(about)])
    db.commit()


def _searchable(words: str) -> str:
    return (words if words.isprintable() else printable(words)).casefold()


def main() -> None:
    # Live calls come first.
    os.nice(10)
    try:
        build(Path(sys.argv[1]))
    except (BadInput, WorkFailed, OSError, sqlite3.OperationalError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
