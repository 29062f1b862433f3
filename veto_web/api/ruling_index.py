"""Reading the index of the audit logs from the web process, and keeping it up with them.

Only a look-up brings the index up to date, so a call never waits for it. A few new lines are taken
up on the spot. More are left to a child process: in a thread they would contend with live calls for
the interpreter.
"""

import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from veto_core.audit.index import build, file, logs
from veto_core.audit.index.logs import Coverage, LogFile
from veto_core.audit.index.query import Index
from veto_core.errors import Unreachable
from veto_core.interpreter import python_module
from veto_core.off_loop import off_loop

T = TypeVar("T")

PATIENCE_S = 8.0
_ON_THE_SPOT_BYTES = 2**18
_WORTH_WAITING_BYTES = 2**25
_PAUSE_S = 0.05

_builders: dict[Path, "subprocess.Popen[bytes]"] = {}


def look_up(
    runs_dir: Path, work: Callable[[Index], T], patience_s: float = PATIENCE_S
) -> tuple[T | None, Coverage]:
    """What `work` finds, or None while there is no index; and how much of the logs that covers.

    Waits for the calls logged so far, unless that would take long. Raises Unreachable.
    """
    deadline = time.monotonic() + patience_s
    found = off_loop(partial(_survey, runs_dir))
    if not found and not file.folder_of(runs_dir).exists():
        return None, Coverage(0, 0)
    attempt = partial(_attempt, runs_dir, found, work)
    answer = off_loop(partial(attempt, lambda coverage: coverage.complete))
    while answer is None:
        _catch_up(runs_dir)
        if time.monotonic() >= deadline:
            size = sum(log.size for log in found.values())
            return off_loop(partial(attempt, lambda _: True)) or (None, Coverage(size, size))
        if (answer := off_loop(partial(attempt, _is_as_good_as_it_gets))) is None:
            time.sleep(_PAUSE_S)
    return answer


def _survey(runs_dir: Path) -> dict[str, LogFile]:
    try:
        return logs.survey(runs_dir)
    except OSError as error:
        raise Unreachable(
            f"The audit log {Path(error.filename or '').name} cannot be read: {error.strerror}. "
            "Check the rights on the runs directory."
        ) from error


def _attempt(
    runs_dir: Path,
    found: Mapping[str, LogFile],
    work: Callable[[Index], T],
    will_do: Callable[[Coverage], bool],
) -> tuple[T, Coverage] | None:
    with suppress(file.NoIndex), file.opened(runs_dir) as db:
        if will_do(coverage := logs.coverage(db, runs_dir, found)):
            return work(Index(db, runs_dir)), coverage
    return None


def _is_as_good_as_it_gets(coverage: Coverage) -> bool:
    too_much = coverage.has_latest and coverage.missing_bytes > _WORTH_WAITING_BYTES
    return coverage.complete or too_much


def _catch_up(runs_dir: Path) -> None:
    if _is_building(runs_dir):
        return
    more = off_loop(lambda: build.step(runs_dir, _ON_THE_SPOT_BYTES, patient=False))
    if more and not _is_building(runs_dir):
        command = python_module("veto_core.audit.index", runs_dir.absolute())
        _builders[runs_dir] = builder = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        threading.Thread(target=builder.wait, daemon=True).start()


def _is_building(runs_dir: Path) -> bool:
    return runs_dir in _builders and _builders[runs_dir].returncode is None
