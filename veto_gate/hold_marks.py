"""Whether anybody still waits for a held call, and the end in the log of one that nobody does.

The waiting process locks a file until the hold's end is logged. The kernel frees the lock however
that process dies, so a file that is there and unlocked is a hold that was abandoned.
"""

import fcntl
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from veto_core.audit.calls import latest_calls
from veto_core.audit.chain import log_path
from veto_core.audit.events import Approval, Settlement
from veto_core.audit.files import files_beside, kept_head, last_seq_of
from veto_core.audit.writer import AuditUnwritable, open_run_log
from veto_core.config import Config
from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json, dumps, loads
from veto_gate.outcome import approval_event

FORMAT_VERSION = 1
ABANDONED = Settlement(
    Approval.UNAVAILABLE, reason="The process that waited for the ruling ended before it came."
)
logger = logging.getLogger(__name__)


class HoldMarks:
    def __init__(self, config: Config) -> None:
        self._runs_dir = config.runs_dir.absolute()
        self._config = replace(config, runs_dir=self._runs_dir)
        self._folder = self._runs_dir / ".holds"

    @contextmanager
    def waiting(self, run: str, call_ids: Iterable[str]) -> Iterator[None]:
        """Enter before the calls are logged. Raises AuditUnwritable."""
        paths = [self._folder / call_id for call_id in call_ids]
        with ExitStack() as locks:
            for path in paths:
                self._mark(path, run, locks)
            yield
            # Not after an exception: then some of them may have no end in the log.
            for path in paths:
                path.unlink(missing_ok=True)

    def is_awaited(self, call_id: str) -> bool:
        try:
            with (self._folder / call_id).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def end_abandoned(self) -> list[Json]:
        """Returns the events that it logged. What it cannot log now is left for the next time."""
        events: list[Json] = []
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, folder := os.open(self._folder, os.O_RDONLY))
            # One process at a time, so that no hold is ended twice.
            fcntl.flock(folder, fcntl.LOCK_EX)
            for path in self._folder.iterdir():
                # A file is empty until its process has locked it.
                with suppress(OSError, ValueError, LookupError, BadInput, AuditUnwritable):
                    if path.stat().st_size and not self.is_awaited(path.name):
                        events += self._end(path.name, loads(path.read_bytes()))
                        path.unlink()
        return events

    def _mark(self, path: Path, run: str, locks: ExitStack) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            file = locks.enter_context(path.open("xb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX)
            log = log_path(self._runs_dir, run)
            place = {"log_seq": kept_head(log).seq, "log_size": _size_of(log)}
            file.write(dumps({"version": FORMAT_VERSION, "run": run, **place}))
        except OSError as error:
            raise AuditUnwritable(
                f"Cannot note a hold in {self._folder.name}: {error.strerror}. "
                "Free disk space, or check the rights on the runs directory."
            ) from error

    def _end(self, call_id: str, mark: Json) -> list[Json]:
        """The log decides: the process may have died before the call's line, or after its end."""
        log = log_path(self._runs_dir, mark["run"])
        size, seq = _size_of(log), max(1, mark.get("log_seq", 0))
        rotated = [own for own in files_beside(log) if (last_seq_of(own) or 0) >= seq]
        new_bytes = size if rotated else size - mark["log_size"] + 1
        since = latest_calls(log, size, new_bytes, reversed(rotated))
        call = next((call for call in since if call.line.call_id == call_id), None)
        if call is None or call.approval:
            return []
        events = [approval_event(mark["run"], call_id, ABANDONED, "blocked")]
        open_run_log(self._config, mark["run"]).append(events)
        logger.warning("The held call %s was denied. %s", call_id, ABANDONED.reason)
        return events


def _size_of(log: Path) -> int:
    return log.stat().st_size if log.exists() else 0
