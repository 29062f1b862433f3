"""Reading a chain from its first line, checking every link."""

import fcntl
import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import BinaryIO

from veto_core.audit.chain import Head, as_written, head_path, parse_head, unseal
from veto_core.audit.files import (
    ADOPTED,
    ROTATED,
    earlier_files,
    opening_in,
    opening_of,
    rotated_path,
    still_at,
)
from veto_core.audit.user_messages import MessageReader
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.jsonio import Json
from veto_core.formats.printable import printable

logger = logging.getLogger(__name__)
_TORN = "it is torn, as when a writer is killed in mid-line; the next append sets it aside"


class BrokenChain(WorkFailed):
    def __init__(self, path: Path, line: int, why: str) -> None:
        super().__init__(f"{path}: line {line}: {why}.")
        self.line = line


def read_chain(path: Path, must_hold: str | None = None) -> Iterator[Json]:
    """Every record, up to the first bad line, where it raises BrokenChain.

    It starts in the oldest file that the log was rotated to and that is still beside it. The log
    must reach the head file beside it, and the line whose hash is `must_hold`.
    """
    records = iter(Chain(path, must_hold))
    for first in records:
        if first["seq"] > 1:
            _warn_once(f"{path}: {lacking_start(first)}. They are left out.")
        yield first
        yield from records


@cache
def _warn_once(text: str) -> None:
    """A command may read a log several times."""
    logger.warning("%s", text)


def verify(path: Path, must_hold: str | None = None) -> Head:
    """The head of a whole chain. Raises BrokenChain at the first line that is not."""
    return Chain(path, must_hold).verified().head


def lacking_start(first: Json) -> str:
    return (
        f"the records before {first['seq']:,} are in files that are not beside it, the last of "
        f"them {printable(str(first.get('earlier_file')))}"
    )


class Chain:
    """One reading of a log as it is now. The attributes say what has been read so far."""

    def __init__(
        self, path: Path, must_hold: str | None = None, *, torn_end_passes: bool = False
    ) -> None:
        self.path = path
        self._torn_end_passes = torn_end_passes
        self.files: list[Path] = []
        self.first: Json = {}
        self.head = Head()
        self.head_file = b""
        """As it was when the log had the size that is read."""
        self.adopted_at: int | None = None
        """The last such event that `verified` has met."""
        self._must_hold = None if must_hold == Head().hash else must_hold
        self._kept = Head()
        self._line = 0

    def verified(self) -> "Chain":
        for record in self._read(whole_requests=False):
            if record.get("event") == ADOPTED:
                self.adopted_at = record["seq"]
        return self

    def __iter__(self) -> Iterator[Json]:
        return self._read(whole_requests=True)

    def _read(self, whole_requests: bool) -> Iterator[Json]:
        with ExitStack() as stack:
            file, size, earlier = self._open(stack)
            for path in earlier:
                with open_log(path) as own:
                    yield from self._records(path, own, own, whole_requests)
            if file:
                # A pipe claims to be empty, and an empty log is whole.
                lines = file if size is None else _lines_within(file, size)
                yield from self._records(self.path, file, lines, whole_requests)
        if (seq := self.head.seq) < (due := self._kept.seq):
            why = f"the end is cut off: the head file names record {due}, the log has {seq}"
            raise BrokenChain(self.path, self._line + 1, why)
        if self._must_hold is not None:
            why = "the end is cut off, or the log was rewritten"
            if self.first.get("seq", 1) > 1:
                why += ", or the head is of a file that is gone"
            why = f"no line has the head that was given: {why}"
            raise BrokenChain(self.path, self._line + 1, why)

    def _open(self, stack: ExitStack) -> tuple[BinaryIO | None, int | None, list[Path]]:
        """The file that is written to, how much of it to read, and the files before it."""
        while True:
            try:
                file = stack.enter_context(open_log(self.path))
            except BadInput:
                self._keep_head()
                rotated = rotated_path(self.path, self._kept)
                if rotated.is_file() and not self.path.exists():
                    return None, 0, _up_to(rotated)
                # The rotation may have ended meanwhile.
                file = stack.enter_context(open_log(self.path))
            # Under the writers' lock the two agree; what is appended later is left for next time.
            fcntl.flock(file, fcntl.LOCK_SH)
            try:
                status = os.fstat(file.fileno())
                self._keep_head()
                if not stat.S_ISREG(status.st_mode):
                    return file, None, []
                if still_at(self.path, status):
                    break
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)
        if status.st_size and (opening := opening_in(file.fileno())):
            return file, status.st_size, earlier_files(self.path, opening)
        rotated = rotated_path(self.path, self._kept)
        return file, status.st_size, _up_to(rotated) if rotated.is_file() else []

    def _keep_head(self) -> None:
        path = head_path(self.path)
        try:
            self.head_file = path.read_bytes()
            # A writer killed at its very first line leaves the file empty.
            self._kept = parse_head(self.head_file) if self.head_file else Head()
        except FileNotFoundError:
            self.head_file, self._kept = b"", Head()
        except (OSError, ValueError) as error:
            raise WorkFailed(f"{path}: not a readable head file ({error}). Restore it.") from None

    def _records(
        self, path: Path, file: BinaryIO, lines: Iterable[bytes], whole_requests: bool
    ) -> Iterator[Json]:
        self.files.append(path)
        messages = MessageReader(file.fileno() if file.seekable() else None)
        head, kept, number = self.head, self._kept, 0
        for number, line in enumerate(lines, 1):
            line = as_written(line) if number == 1 else line
            if not line.strip():
                continue
            try:
                record = unseal(line)
                if not self.first:
                    head = self._start_at(record)
                _check_link(record, head, kept)
                if whole_requests:
                    messages.restore(record)
            except ValueError as fault:
                torn = not line.endswith((b"\n", b"}")) and 0 < head.seq == kept.seq
                if torn and self._torn_end_passes:
                    break
                raise BrokenChain(path, number, _TORN if torn else str(fault)) from None
            self.head = head = Head(record["seq"], record["hash"])
            if head.hash == self._must_hold:
                self._must_hold = None
            yield record
        self._line = number

    def _start_at(self, first: Json) -> Head:
        """Only where a rotation began a file may the records before it be gone."""
        self.first = first
        if first.get("event") != ROTATED:
            return Head()
        if first.get("prev_hash") == self._must_hold:
            self._must_hold = None
        return Head(first["seq"] - 1, str(first.get("prev_hash")))


def _up_to(rotated: Path) -> list[Path]:
    opening = opening_of(rotated)
    return [*(earlier_files(rotated, opening) if opening else ()), rotated]


def open_log(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Give the path of an audit log.") from None


def _lines_within(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size > 0 and (line := file.readline(size)):
        size -= len(line)
        yield line


def _check_link(record: Json, head: Head, kept: Head) -> None:
    if record["seq"] != head.seq + 1:
        if record.get("event") == ROTATED and record["seq"] > head.seq:
            raise ValueError(
                f"records {head.seq + 1} to {record['seq'] - 1} are missing before it: "
                f"{printable(str(record.get('earlier_file')))} is gone or was cut. Restore it, or "
                "move away the files before the gap"
            )
        cause = (
            "a line was removed or moved"
            if record["seq"] > head.seq
            else "it or the line before was inserted or moved"
        )
        raise ValueError(f"it holds record {record['seq']} where {head.seq + 1} is due: {cause}")
    if record.get("prev_hash") != head.hash:
        raise ValueError("it does not follow the line before: one of the two was replaced")
    if record["seq"] == kept.seq and record["hash"] != kept.hash:
        raise ValueError("it differs from the head file: the log was rewritten")
