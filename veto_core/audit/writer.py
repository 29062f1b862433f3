"""Appending to a chain that other processes append to as well."""

import fcntl
import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from veto_core.audit.chain import Head, format_head, head_path, parse_head, seal, unseal
from veto_core.errors import Unreachable
from veto_core.jsonio import Json


class AuditUnwritable(Unreachable):
    """The line is not on disk, so its call must not go out."""


class AuditLog:
    """Opens and locks the file for each append, so that a log can be moved away at any time."""

    def __init__(self, path: Path, *, fsync: bool = False) -> None:
        self.path = path
        self._head_path = head_path(path)
        self._fsync = fsync
        self._left_at: tuple[int, int, Head] | None = None

    def append(self, events: Sequence[Json]) -> Head:
        """Write all the events, next to each other, or none."""
        try:
            with ExitStack() as stack:
                log = self._open(stack, self.path, os.O_APPEND)
                fcntl.flock(log, fcntl.LOCK_EX)
                return self._append(log, self._open(stack, self._head_path), events)
        except OSError as error:
            raise AuditUnwritable(
                f"Cannot write the audit log {self.path.name}: {error.strerror}. "
                "Free disk space, or check the rights on the runs directory."
            ) from error

    def _append(self, log: int, head_file: int, events: Sequence[Json]) -> Head:
        stat = os.fstat(log)
        size = stat.st_size
        if self._left_at and self._left_at[:2] == (stat.st_ino, size):
            head = self._left_at[2]
        else:
            whole = _line_start(log, size)
            head = self._find_head(log, head_file, whole)
            if whole < size:
                events = [self._set_aside(os.pread(log, size - whole, whole), whole), *events]
                os.ftruncate(log, size := whole)
        timestamp = datetime.now(UTC).isoformat(timespec="microseconds")
        lines = bytearray()
        for event in events:
            line, head = seal(event, head, timestamp)
            lines += line
        try:
            written = 0
            while written < len(lines):
                written += os.write(log, lines[written:])
            if self._fsync:
                os.fsync(log)
            os.pwrite(head_file, format_head(head), 0)
        except OSError:
            os.ftruncate(log, size)
            raise
        self._left_at = (stat.st_ino, size + len(lines), head)
        return head

    def _find_head(self, log: int, head_file: int, size: int) -> Head:
        if size == 0:
            return Head()
        known = []
        with suppress(ValueError):
            known.append(parse_head(os.pread(head_file, 4096, 0)))
        end, line = size, b""
        while end and not line.strip():
            start = _line_start(log, end - 1)
            end, line = start, os.pread(log, end - start, start)
        with suppress(ValueError):
            record = unseal(line)
            known.append(Head(record["seq"], record["hash"]))
        if not known:
            raise AuditUnwritable(
                f"The audit log {self.path.name} ends in a line that is no record. "
                "Move the file away to start a new chain."
            )
        # Going on from a head beyond the log's end keeps a cut visible for good.
        return max(known, key=lambda head: head.seq)

    def _set_aside(self, torn: bytes, offset: int) -> Json:
        """Keep what a killed writer left of a line, and return the event that says so."""
        aside = self.path.with_name(self.path.name + ".torn")
        with aside.open("ab") as file:
            file.write(torn + b"\n")
        return {
            "event": "torn_line",
            "offset": offset,
            "bytes": len(torn),
            "sha256": hashlib.sha256(torn).hexdigest(),
            "kept_in": aside.name,
        }

    @staticmethod
    def _open(stack: ExitStack, path: Path, flags: int = 0) -> int:
        flags |= os.O_RDWR | os.O_CREAT
        try:
            descriptor = os.open(path, flags, 0o666)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, flags, 0o666)
        stack.callback(os.close, descriptor)
        return descriptor


def _line_start(log: int, end: int) -> int:
    """The offset just past the last line break before `end`."""
    while end > 0:
        start = max(0, end - 8192)
        if (found := os.pread(log, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0
