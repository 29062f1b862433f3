"""A run's status, kept in a file by its coordinator for whoever asks."""

from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from veto_core.errors import BadInput
from veto_core.files import write_whole
from veto_core.jsonio import Json, dumps, loads
from veto_core.store import FILE_NAME as STORE_FILE
from veto_core.validation import NAME
from veto_worker.lease import holder

FORMAT_VERSION = 1
_STATUS_FILE = "status.json"
_CANCEL_FILE = ".cancel"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SCORING = "scoring"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING, State.SCORING)
_BLANK: Json = {
    "state": State.DONE,
    # These three count episodes; the next three count the work of the current step.
    "done": 0,
    "failed": 0,
    "total": 0,
    "step": None,
    "step_done": 0,
    "step_total": 0,
    "eta_s": None,
    "message": None,
    "updated": None,
    "submitted": False,
}


class UnknownRun(BadInput):
    pass


class StatusFile:
    """For the holder of the run's lease."""

    def __init__(self, run_directory: Path, *, submitted: bool) -> None:
        self._directory = run_directory
        self._status = _read(run_directory) | {"submitted": submitted, "message": None}
        (run_directory / _CANCEL_FILE).unlink(missing_ok=True)

    @property
    def cancel_asked(self) -> bool:
        return (self._directory / _CANCEL_FILE).exists()

    def update(self, **facts: object) -> None:
        self._status |= facts
        # A full disk must not end a run that can outlast it.
        with suppress(OSError):
            _write(self._directory, self._status)


def status_of(runs_dir: Path, name: str) -> Json:
    """Raises UnknownRun."""
    directory = runs_dir / name
    if not NAME.fullmatch(name) or not (directory / STORE_FILE).is_file():
        raise UnknownRun("There is no experiment of that name.")
    # Asked first: a coordinator writes its last status before it lets go.
    alive = holder(directory) is not None
    status = _read(directory)
    if status["state"] in ACTIVE and not alive and holder(directory) is None:
        status["eta_s"] = None
        if (directory / _CANCEL_FILE).exists():
            status |= {"state": State.CANCELLED}
        elif status["submitted"]:
            status |= {"state": State.QUEUED, "message": "Interrupted. It goes on shortly."}
        else:
            status |= {"state": State.FAILED, "message": "Interrupted. Run it again to go on."}
    return {"name": name, **status}


def all_statuses(runs_dir: Path) -> list[Json]:
    """The latest first."""
    names = [path.parent.name for path in runs_dir.glob(f"*/{STORE_FILE}")]
    found = [status_of(runs_dir, name) for name in sorted(names) if NAME.fullmatch(name)]
    return sorted(found, key=lambda status: status["updated"] or "", reverse=True)


def cancel(runs_dir: Path, name: str) -> Json:
    """Ask a run to stop, which it does within a second or two. Returns its status."""
    if status_of(runs_dir, name)["state"] in ACTIVE:
        (runs_dir / name / _CANCEL_FILE).touch()
    return status_of(runs_dir, name)


def _read(directory: Path) -> Json:
    try:
        stored = loads((directory / _STATUS_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        stored = {}
    return {fact: stored.get(fact, blank) for fact, blank in _BLANK.items()}


def _write(directory: Path, status: Json) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"version": FORMAT_VERSION, **status, "updated": now}
    write_whole(directory / _STATUS_FILE, dumps(record))
