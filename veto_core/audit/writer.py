"""Appending to a chain that other processes append to as well."""

import fcntl
import hashlib
import os
import stat
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from veto_core.audit.chain import Head, format_head, head_path, log_path, parse_head, seal
from veto_core.audit.ending import End, ends_with, plain_end, signed_end
from veto_core.audit.files import ADOPTED, RESTARTED, ROTATED, opening_in, rotated_path, still_at
from veto_core.audit.settings import AuditSettings
from veto_core.audit.user_messages import Hints, repeats_much
from veto_core.config import Config
from veto_core.errors import BadInput, Unreachable
from veto_core.formats.files import OWNER_ONLY
from veto_core.formats.jsonio import Json

if TYPE_CHECKING:
    from veto_core.audit.redactor import Redactor
    from veto_core.audit.signing import Signer

_PLAIN = AuditSettings()


class AuditUnwritable(Unreachable):
    """The line is not on disk, so its call must not go out."""


def open_run_log(config: Config, run: str) -> "AuditLog":
    path = log_path(config.runs_dir, run).absolute()
    return AuditLog(path, fsync=config.audit_fsync, settings=config.audit)


class AuditLog:
    """Opens and locks the file for each append, so that a log can be moved away at any time."""

    def __init__(
        self, path: Path, *, fsync: bool = False, settings: AuditSettings = _PLAIN
    ) -> None:
        """With `settings.redact`, `path` must lie in the audit folder of a runs directory."""
        self.path = path
        self._head_path, self._hints_path = head_path(path), Hints.path_for(path)
        self._fsync, self._settings = fsync, settings
        self._most_bytes = (settings.rotate_mb or float("inf")) * 2**20
        self._written = b"", Head()
        """The head file as this writer left it, which then needs no parsing."""

    def append(self, events: Sequence[Json]) -> Head:
        """Write all the events, next to each other, or none."""
        return self._append(events, None)

    def adopt(self, verified: Head) -> Head:
        """Sign a chain that ends at this head, on the word of the key's holder."""
        return self._append([{"event": ADOPTED}], verified)

    def check(self) -> None:
        """Raise AuditUnwritable where an append would. Adds nothing to the log."""
        try:
            _ = self._signer, self._redactor
            size = 0
            if os.path.lexists(self.path):
                with _Locked(self.path, os.O_APPEND) as log, _Locked(self._head_path) as head_file:
                    status = os.fstat(log)
                    os.write(log, b"")
                    if (size := status.st_size) and still_at(self.path, status):
                        self._end(log, size, self._kept_head(head_file, size))
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # At the log's own size, so that a limit on files shows as well as a full disk.
            with tempfile.TemporaryFile(dir=self.path.parent) as trial:
                trial.seek(size)
                trial.write(b" " * 4096)
        except (OSError, BadInput) as error:
            raise self._unwritable(error) from error

    # Imported where they are set, since a hook pays for each import at each call.
    @cached_property
    def _signer(self) -> "Signer | None":
        if not self._settings.signing_key:
            return None
        from veto_core.audit.signing import Signer

        return Signer(self._settings.signing_key, self.path)

    @cached_property
    def _redactor(self) -> "Redactor | None":
        if not self._settings.redact:
            return None
        from veto_core.audit.redactor import Redactor

        return Redactor(self._settings.redact, self.path.parent.parent)

    def _append(self, events: Sequence[Json], adopted: Head | None) -> Head:
        try:
            _ = self._signer
            events = self._redactor.redacted(events) if self._redactor else events
            while True:
                # The head too, since a log that is being moved away shares it with the next.
                with _Locked(self.path, os.O_APPEND) as log, _Locked(self._head_path) as head_file:
                    status = os.fstat(log)
                    if not still_at(self.path, status):
                        continue
                    size = status.st_size
                    kept = self._kept_head(head_file, size) if adopted is None else adopted
                    if adopted and plain_end(log, size, Head()).head != adopted:
                        raise BadInput("it has changed since it was read. Try again.")
                    if size >= self._most_bytes and not adopted and ends_with(log, size, kept):
                        # The one step of a rotation. Whoever writes next goes on from that file.
                        self.path.rename(rotated_path(self.path, kept))
                        continue
                    with self._hints(log, events) as hints:
                        return self._write(log, size, head_file, kept, events, hints)
        except (OSError, BadInput) as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError | BadInput) -> AuditUnwritable:
        why = str(error)
        if isinstance(error, OSError):
            why = f"{error.strerror}. Free disk space, or check the rights on the runs directory."
        return AuditUnwritable(f"Cannot write the audit log {self.path.name}: {why}")

    def _kept_head(self, head_file: int, size: int) -> Head:
        data = os.pread(head_file, 4096, 0)
        if signer := self._signer:
            try:
                return signer.trusted(data)
            except ValueError as why:
                if size:
                    raise self._refused(why) from None
            # First, so that a writer who is killed at the first line leaves a signed head.
            signer.write(head_file, signer.last_head)
            return signer.last_head
        if data == (written := self._written)[0]:
            return written[1]
        if b'"signature"' in data:
            raise BadInput(
                "it is signed, and this process has no key. Give it the same audit.signing_key, "
                "or move the log and its head file away."
            )
        try:
            return parse_head(data)
        except ValueError:
            return Head()

    def _end(self, log: int, size: int, kept: Head) -> End:
        if ends_with(log, size, kept):
            return End(kept, size)
        try:
            return (signed_end if self._signer else plain_end)(log, size, kept)
        except ValueError as why:
            raise self._refused(why) from None

    def _refused(self, why: ValueError) -> BadInput:
        adopt = " If you trust the log as it is, run `vetobench audit sign`." * bool(self._signer)
        return BadInput(f"{why}. Move the file away to start a new chain.{adopt}")

    def _hints(self, log: int, events: Sequence[Json]) -> AbstractContextManager[Hints | None]:
        if any(map(repeats_much, events)):
            with suppress(OSError):  # Without them, the messages are written in full.
                return Hints(self._hints_path, log, self._signer.secret if self._signer else b"")
        return nullcontext()

    def _write(
        self,
        log: int,
        size: int,
        head_file: int,
        kept: Head,
        events: Sequence[Json],
        hints: Hints | None,
    ) -> Head:
        head, whole, lacks_break = self._end(log, size, kept)
        notes, torn = list[Json](), b""
        if not whole:
            head, notes = self._beginning(log, kept)
        if whole < size:
            notes.append(self._set_aside(torn := os.pread(log, size - whole, whole), whole))
            hints = None  # One could lead into what is set aside.
        timestamp = datetime.now(UTC).isoformat(timespec="microseconds")
        lines = bytearray(b"\n" * lacks_break)
        for event in (*notes, *events):
            if hints and repeats_much(event):
                line, head = seal(hints.shortened(event), head, timestamp)
                hints.note(head.seq, whole + len(lines), line)
            else:
                line, head = seal(event, head, timestamp)
            lines += line
        try:
            if torn:
                os.ftruncate(log, whole)
            _write_all(log, lines)
            if self._fsync:
                os.fsync(log)
            self._write_head(head_file, head)
        except OSError:
            os.ftruncate(log, whole)
            # The torn end goes back, so that the append which succeeds still notes it.
            _write_all(log, torn)
            raise
        if self._fsync:
            self._sync_beside(head_file, is_new=not whole)
        if hints:
            hints.save()
        return head

    def _write_head(self, head_file: int, head: Head) -> None:
        if self._signer:
            self._signer.write(head_file, head)
        else:
            os.pwrite(head_file, data := format_head(head), 0)
            self._written = data, head

    def _sync_beside(self, head_file: int, is_new: bool) -> None:
        """The head decides what counts of a signed log, and which file a rotated one follows."""
        if self._signer or self._settings.rotate_mb:
            os.fsync(head_file)
        if is_new:
            with ExitStack() as stack:
                stack.callback(os.close, folder := os.open(self.path.parent, os.O_RDONLY))
                os.fsync(folder)

    def _beginning(self, log: int, kept: Head) -> tuple[Head, list[Json]]:
        """For an empty file: the link that it follows, and the event that says so."""
        if not kept.seq:
            return Head(), []
        rotated = rotated_path(self.path, kept)
        try:
            with rotated.open("rb", buffering=0) as file:
                opening, mode = opening_in(file.fileno()), os.fstat(file.fileno()).st_mode
        except FileNotFoundError:
            # This joins a log to the one that was moved away, and shows one that was emptied.
            return Head(), [{"event": RESTARTED, "earlier_head": kept._asdict()}]
        # A group that was let read the log, as for a log shipper, can go on reading it.
        if not mode & stat.S_IRWXO:
            with suppress(PermissionError):
                os.fchmod(log, stat.S_IMODE(mode))
        chain = opening.chain if opening else ""
        return kept, [{"event": ROTATED, "chain": chain, "earlier_file": rotated.name}]

    def _set_aside(self, torn: bytes, offset: int) -> Json:
        """Keep what a killed writer left, and return the event that says so."""
        aside = self.path.with_name(self.path.name + ".torn")
        with _Locked(aside, os.O_APPEND) as file:
            _write_all(file, torn + b"\n")
        return {
            "event": "unsigned_lines" if b"\n" in torn.lstrip() else "torn_line",
            "offset": offset,
            "bytes": len(torn),
            "sha256": hashlib.sha256(torn).hexdigest(),
            "kept_in": aside.name,
        }


class _Locked:
    """A file that is opened, made if need be, and locked."""

    def __init__(self, path: Path, flags: int = 0) -> None:
        flags |= os.O_RDWR | os.O_CREAT
        try:
            self._descriptor = os.open(path, flags, OWNER_ONLY)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(path, flags, OWNER_ONLY)

    def __enter__(self) -> int:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        except BaseException:
            os.close(self._descriptor)
            raise
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        try:
            # Closing would not free it if another thread has forked meanwhile.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        finally:
            os.close(self._descriptor)


def _write_all(log: int, data: bytes | bytearray) -> None:
    unwritten = memoryview(data)
    while unwritten:
        unwritten = unwritten[os.write(log, unwritten) :]
