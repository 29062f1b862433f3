"""Taking the logs up into the index, a step at a time and the latest lines first."""

import errno
import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from veto_core.audit.calls import CallLine, FollowUp, Line
from veto_core.audit.index import file, logs
from veto_core.audit.index.file import FACETS, NoIndex, key_of, storable, token
from veto_core.audit.index.logs import KnownFile, Span
from veto_core.audit.index.text import pieces_of, searched_text, tells_kinds_apart
from veto_core.audit.logged_call import LoggedCall
from veto_core.audit.user_messages import MessageReader

_SPARE_DISK_BYTES = 2**27
_NEXT_ID_NS = 1_000_003
_KIND = f"SELECT id FROM kinds WHERE {' AND '.join(f'{name} = ?' for name in FACETS)}"
_NEW_KIND = f"INSERT INTO kinds VALUES (NULL{', ?' * len(FACETS)}) RETURNING id"

_Lines = list[tuple[Span, Line | None]]


class _Entry(NamedTuple):
    """A row of `calls`."""

    id: int
    at: int
    kind: int
    call_id: str
    conversation: str
    log: int
    start: int
    length: int
    first_start: int
    first_length: int
    text: str


def step(runs_dir: Path, most_bytes: int, *, patient: bool) -> bool | None:
    """Take up about `most_bytes`, and say whether more is left. Raises Unreachable.

    Unless `patient`, it leaves out lines longer than that, and gives None if another is at work.
    """
    with file.only_writer(runs_dir, wait=patient) as alone:
        if not alone:
            return None
        # A full disk would stop the audit log, and with it every call.
        if shutil.disk_usage(runs_dir).free < _SPARE_DISK_BYTES:
            raise OSError(errno.ENOSPC, "the last 128 MB of the disk are left to the audit log")
        for _ in range(2):
            try:
                with file.opened(runs_dir, to_write=True) as db:
                    return _Step(db, runs_dir).take(most_bytes, patient)
            except NoIndex:
                file.create(runs_dir)
        return True


class _Step:
    def __init__(self, db: sqlite3.Connection, runs_dir: Path) -> None:
        self._db, self._runs_dir = db, runs_dir
        self._kinds: dict[tuple[str | None, ...], int] = {}
        self._labels: dict[int, str] = {}
        self._pieces: dict[int, set[str]] = defaultdict(set)

    def take(self, most_bytes: int, patient: bool) -> bool:
        db = self._db
        self._note_growth()
        gaps = db.execute(
            "SELECT gaps.id, log, name, inode, start, stop FROM gaps JOIN logs ON logs.id = log "
            "ORDER BY gaps.id DESC"
        )
        for gap, log, name, inode, start, stop in gaps.fetchall():
            own = KnownFile.of(self._runs_dir, name, inode)
            cut, lines = _last_lines(own, start, stop, most_bytes, patient)
            with own.opened() as descriptor:
                self._take_lines(log, own, lines, MessageReader(descriptor))
            db.execute("UPDATE gaps SET stop = ? WHERE id = ?", (cut, gap))
            if (most_bytes := most_bytes - (stop - cut)) <= 0 or cut > start:
                break
        db.execute("DELETE FROM gaps WHERE start = stop")
        db.executemany(
            "INSERT OR IGNORE INTO kind_pieces VALUES (?, ?)",
            (
                (kind, p)
                for kind, own in self._pieces.items()
                for p in sorted(filter(tells_kinds_apart, own))
            ),
        )
        return db.execute("SELECT 1 FROM gaps").fetchone() is not None

    def _note_growth(self) -> None:
        known = logs.known_sizes(self._db, self._runs_dir)
        found = logs.survey(self._runs_dir)
        for inode, log in sorted(found.items(), key=lambda item: item[1].written_ns):
            own, name = KnownFile(log.path, inode), os.fsencode(log.path.name)
            self._db.execute(
                "UPDATE logs SET name = ? WHERE inode = ? AND name != ?", (name, inode, name)
            )
            if log.size > (start := known.get(inode, 0)):
                (number,) = self._db.execute(
                    "INSERT INTO logs (name, family, inode, size, ending) VALUES (?, ?, ?, ?, ?) "
                    "ON CONFLICT (inode) DO UPDATE SET size = excluded.size, "
                    "ending = excluded.ending RETURNING id",
                    (name, own.family, inode, log.size, logs.ending_at(own, log.size)),
                ).fetchone()
                self._db.execute(
                    "INSERT INTO gaps VALUES (NULL, ?, ?, ?)", (number, start, log.size)
                )

    def _take_lines(self, log: int, own: KnownFile, lines: _Lines, reader: MessageReader) -> None:
        later = [(span, line) for span, line in lines if isinstance(line, FollowUp)]
        self._db.executemany(
            "INSERT OR REPLACE INTO follow_ups VALUES (?, ?, ?, ?, ?)",
            [(key_of(line.call_id), log, *span, line.event == "result") for span, line in later],
        )
        self._revise(own.family, {line.call_id for _, line in later if line.event != "result"})
        drift, first, said = 0, None, None
        for span, line in lines:
            if not isinstance(line, CallLine):
                continue
            if not (first and _continues(line, first[1])):
                first, said = (span, line), logs.user_messages_of(line, reader, whole=False)
            follow_ups = logs.follow_ups_of(self._db, own, line, span.start, results=False)
            call = LoggedCall(line, own.path.name, follow_ups, said)
            at = logs.nanoseconds(datetime.fromisoformat(line.timestamp))
            # The calls of one answer share a time, and `seq` keeps them in order.
            drift = max(drift, self._add(call, at + line.seq, at, log, span, first[0]) - at)
        self._db.execute(
            "UPDATE logs SET drift = max(drift, ?), unreadable = unreadable + ? WHERE id = ?",
            (drift, sum(line is None for _, line in lines), log),
        )

    def _revise(self, family: bytes, call_ids: Iterable[str]) -> None:
        """Index anew those calls that were taken up before the line that ends them."""
        entries = [
            _Entry(*row)
            for call_id in call_ids
            for row in self._db.execute(
                "SELECT calls.* FROM tokens CROSS JOIN calls ON id = tokens.rowid "
                "WHERE tokens MATCH ? AND log IN (SELECT id FROM logs WHERE family = ?)",
                (f'"{token("call_id", storable(call_id))}"', family),
            )
        ]
        for old in sorted(set(entries)):
            call = logs.call_at(self._db, self._runs_dir, old.id, results=False)
            self._db.execute(
                "INSERT INTO tokens (tokens, rowid, own) VALUES ('delete', ?, ?)",
                (old.id, self._tokens(old, pieces_of(old.text))),
            )
            self._db.execute("DELETE FROM calls WHERE id = ?", (old.id,))
            first = Span(old.first_start, old.first_length)
            self._add(call, old.id, old.at, old.log, Span(old.start, old.length), first)

    def _add(self, call: LoggedCall, wished: int, at: int, log: int, own: Span, first: Span) -> int:
        """Returns the id that it got."""
        names = storable(call.line.call_id), storable(call.line.conversation)
        entry = _Entry(wished, at, self._kind(call), *names, log, *own, *first, searched_text(call))
        insert = f"INSERT OR IGNORE INTO calls VALUES (?{', ?' * (len(entry) - 1)})"
        while not self._db.execute(insert, entry).rowcount:  # As in the copy of a log.
            entry = entry._replace(id=entry.id + _NEXT_ID_NS)
        pieces = pieces_of(entry.text)
        self._pieces[entry.kind] |= pieces
        self._db.execute(
            "INSERT INTO tokens (rowid, own) VALUES (?, ?)",
            (entry.id, self._tokens(entry, pieces)),
        )
        return entry.id

    def _kind(self, call: LoggedCall) -> int:
        line, agent = call.line, storable(call.identity.get("agent"))
        values = call.source, call.run, line.tool, line.decision, call.ending, line.rule, agent
        if values not in self._kinds:
            facets = [*map(storable, values)]
            row = self._db.execute(_KIND, facets).fetchone()
            (self._kinds[values],) = row or self._db.execute(_NEW_KIND, facets).fetchone()
        return self._kinds[values]

    def _tokens(self, entry: _Entry, pieces: set[str]) -> str:
        if entry.kind not in self._labels:
            row = self._db.execute("SELECT * FROM kinds WHERE id = ?", (entry.kind,)).fetchone()
            self._labels[entry.kind] = " ".join(map(token, ("kind", *FACETS), row))
        own = token("call_id", entry.call_id), token("conversation", entry.conversation)
        return " ".join((self._labels[entry.kind], *own, *pieces))


def _last_lines(
    own: KnownFile, start: int, stop: int, most: int, patient: bool
) -> tuple[int, _Lines]:
    """The whole answers in the last `most` bytes of a gap, and where they start."""
    while True:
        cut = max(start, stop - most)
        data = logs.read(own, Span(cut, stop - cut))
        if cut == start:
            return start, list(logs.lines_in(data, cut))
        part, _, data = data.partition(b"\n")
        if lines := _from_a_first_call(list(logs.lines_in(data, cut + len(part) + 1))):
            return lines[0][0].start, lines
        if not patient:
            return stop, []
        most *= 2


def _from_a_first_call(lines: _Lines) -> _Lines:
    """Without the last calls of an answer, whose user's messages are in an earlier line."""
    return list(dropwhile(lambda item: _continues(item[1], lines[0][1]), lines))


def _continues(line: Line | None, first: Line | None) -> bool:
    return (
        isinstance(line, CallLine)
        and isinstance(first, CallLine)
        and vars(line).get("user_messages", ()) is None
        and (line.timestamp, line.conversation) == (first.timestamp, first.conversation)
    )
