"""The logs as they lie on disk, and how much of them the index has.

No log is locked here: a reader that was slow to unlock would hold up calls.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import NoneType
from typing import NamedTuple

from veto_core.audit.calls import CallLine, FollowUp, Line, parsed
from veto_core.audit.files import files_beside, last_seq_of, line_start, log_of
from veto_core.audit.index.file import NoIndex, key_of, storable
from veto_core.audit.index.text import REQUEST_CHARACTERS
from veto_core.audit.logged_call import LoggedCall
from veto_core.audit.user_messages import FROM, MessageReader

_ENDING_BYTES = 80
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TEXTS = ("run", "call_id", "tool", "decision", "action", "rule", "approval", "raw_arguments")


class Span(NamedTuple):
    """Where a line lies."""

    start: int
    length: int


class KnownFile(NamedTuple):
    """A file that the index has a row for. Rotation may rename it at any moment."""

    path: Path
    inode: str

    @classmethod
    def of(cls, runs_dir: Path, name: bytes, inode: str) -> "KnownFile":
        return cls(runs_dir / "audit" / os.fsdecode(name), inode)

    @property
    def family(self) -> bytes:
        return os.fsencode(log_of(self.path).name)

    @contextmanager
    def opened(self) -> Iterator[int]:
        for path in self._names():
            try:
                file = path.open("rb", buffering=0)
            except FileNotFoundError:
                continue
            with file:
                if str(os.fstat(file.fileno()).st_ino) == self.inode:
                    yield file.fileno()
                    return
        raise NoIndex

    def _names(self) -> Iterator[Path]:
        yield self.path
        yield from filter(last_seq_of, reversed(files_beside(self.path)))


class LogFile(NamedTuple):
    path: Path
    inode: str
    size: int
    """Up to the end of its last whole line."""
    written_ns: int


class Coverage(NamedTuple):
    total_bytes: int
    missing_bytes: int
    has_latest: bool = False
    """The end of each log has been taken up."""
    unreadable_lines: int = 0

    @property
    def complete(self) -> bool:
        return not self.missing_bytes

    @property
    def percent(self) -> int:
        return 100 * (self.total_bytes - self.missing_bytes) // (self.total_bytes or 1)


def survey(runs_dir: Path) -> dict[str, LogFile]:
    """The logs' files by inode, but for any that a link leads to outside the runs directory."""
    found, inside = dict[str, LogFile](), runs_dir.resolve()
    for path in _paths_in(runs_dir / "audit"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.resolve().is_relative_to(inside):
                with path.open("rb", buffering=0) as file:
                    status = os.fstat(file.fileno())
                    size = _whole_size(file.fileno(), status.st_size)
                log = LogFile(path, str(status.st_ino), size, status.st_mtime_ns)
                found[log.inode] = log
    return found


def _paths_in(folder: Path) -> Iterator[Path]:
    """The rotated files are listed last, so that none which is rotated meanwhile is missed."""
    yield from folder.glob("*.jsonl")
    yield from filter(last_seq_of, folder.glob("*.jsonl.*"))


def known_sizes(db: sqlite3.Connection, runs_dir: Path) -> dict[str, int]:
    """How far each file has been taken up. Raises NoIndex if one was replaced, cut or removed."""
    sizes = {}
    for name, inode, size, ending in db.execute("SELECT name, inode, size, ending FROM logs"):
        if ending_at(KnownFile.of(runs_dir, name, inode), size) != ending:
            raise NoIndex
        sizes[inode] = size
    return sizes


def coverage(db: sqlite3.Connection, runs_dir: Path, logs: Mapping[str, LogFile]) -> Coverage:
    """Of the logs as they were surveyed: what has been appended since does not count."""
    known = known_sizes(db, runs_dir)
    new = sum(max(0, log.size - known.get(inode, 0)) for inode, log in logs.items())
    gaps = db.execute("SELECT inode, start, stop FROM gaps JOIN logs ON logs.id = log")
    left = sum(max(0, min(b, logs[inode].size) - a) for inode, a, b in gaps if inode in logs)
    (unreadable,) = db.execute("SELECT coalesce(sum(unreadable), 0) FROM logs").fetchone()
    return Coverage(sum(log.size for log in logs.values()), new + left, not new, unreadable)


def ending_at(file: KnownFile, size: int) -> bytes:
    length = min(size, _ENDING_BYTES)
    return read(file, Span(size - length, length))


def read(file: KnownFile, span: Span) -> bytes:
    with file.opened() as descriptor:
        data = os.pread(descriptor, span.length, span.start)
    if len(data) < span.length:
        raise NoIndex
    return data


def lines_in(data: bytes, start: int) -> Iterator[tuple[Span, Line | None]]:
    """Each line that is not blank, or None for one that is no record of ours."""
    for text in data.split(b"\n"):
        if text.strip(b"\xef\xbb\xbf \t\r"):
            yield Span(start, len(text)), _usable(parsed(text))
        start += len(text) + 1


def nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def follow_ups_of(
    db: sqlite3.Connection, file: KnownFile, call: CallLine, start: int, *, results: bool
) -> list[FollowUp]:
    """They may lie in a later file of the same log."""
    rows = db.execute(
        "SELECT name, inode, start, length FROM follow_ups JOIN logs ON logs.id = log "
        "WHERE key = ? AND family = ? AND (inode != ? OR start > ?) AND is_result <= ?",
        (key_of(call.call_id), file.family, file.inode, start, results),
    )
    runs_dir = file.path.parent.parent
    lines = (_line_at(KnownFile.of(runs_dir, *row[:2]), Span(*row[2:])) for row in rows)
    own = (line for line in lines if isinstance(line, FollowUp) and line.call_id == call.call_id)
    return sorted(own, key=lambda line: line.seq)


def call_at(
    db: sqlite3.Connection, runs_dir: Path, call: int, *, results: bool, whole_request: bool = False
) -> LoggedCall:
    """The call of this id, from its log. Results can be long, so they are read on request.

    So are the earlier messages of a long chat.
    """
    row = db.execute(
        "SELECT name, inode, call_id, start, length, first_start, first_length "
        "FROM calls JOIN logs ON logs.id = log WHERE calls.id = ?",
        (call,),
    ).fetchone()
    if row is None:
        raise NoIndex
    name, inode, call_id, start, length, first_start, first_length = row
    file = KnownFile.of(runs_dir, name, inode)
    line = _line_at(file, Span(start, length))
    first = line if first_start == start else _line_at(file, Span(first_start, first_length))
    if not (isinstance(line, CallLine) and isinstance(first, CallLine)):
        raise NoIndex
    if storable(line.call_id) != call_id:
        raise NoIndex
    follow_ups = follow_ups_of(db, file, line, start, results=results)
    with file.opened() as descriptor:
        said = user_messages_of(first, MessageReader(descriptor), whole=whole_request)
    return LoggedCall(line, file.path.name, follow_ups, said)


def user_messages_of(line: CallLine, reader: MessageReader, *, whole: bool) -> list[str] | None:
    """Unless `whole`, at least those that a search reads. None where an edit has lost them."""
    if FROM in vars(line):
        with suppress(ValueError):
            return reader.of(vars(line), float("inf") if whole else REQUEST_CHARACTERS)
    return line.user_messages


def _line_at(file: KnownFile, span: Span) -> Line:
    if line := _usable(parsed(read(file, span))):
        return line
    raise NoIndex


def _usable(line: Line | None) -> Line | None:
    """The chain is not checked here, so a line may hold anything."""
    if line is None:
        return None
    record = vars(line)
    with suppress(ValueError, LookupError, TypeError):
        if (
            0 <= nanoseconds(datetime.fromisoformat(record["timestamp"])) < 2**62
            and type(record["seq"]) is int
            and 0 <= record["seq"] < 2**40
            and {*map(type, map(record.get, _TEXTS))} <= {str, NoneType}
            and _all_of(dict, record.get("verdicts") or [])
            and _all_of(str, record.get("user_messages") or [])
            and isinstance(record.get("identity") or {}, dict)
        ):
            return line
    return None


def _all_of(kind: type, values: object) -> bool:
    return isinstance(values, list) and {*map(type, values)} <= {kind}


def _whole_size(descriptor: int, size: int) -> int:
    """Without a last line that is half written. A record that lacks only its break counts."""
    start = line_start(descriptor, size)
    return size if start < size and parsed(os.pread(descriptor, size - start, start)) else start
