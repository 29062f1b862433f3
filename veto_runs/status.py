"""A run's status, kept in a file by its coordinator for whoever asks."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

from marshmallow import EXCLUDE, Schema, fields, validate

from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import read_json, write_whole
from veto_core.formats.jsonio import Json, dumps
from veto_core.formats.validation import NAME, Choice, Count, load
from veto_core.storage.store import FILE_NAME as STORE_FILE
from veto_core.storage.store import RunStore
from veto_runs.lease import holder
from veto_runs.leftovers import episode_counts, failed_labels, failed_replays

FORMAT_VERSION = 1
_STATUS_FILE = "status.json"
_CANCEL_FILE = ".cancel"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SCORING = "scoring"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DAMAGED = "damaged"
    """Its store or its status cannot be read. This one is never written."""


ACTIVE = (RunState.QUEUED, RunState.RUNNING, RunState.SCORING)
_BLANK: Json = {
    "state": RunState.DONE,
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
_NONE_LEFT: Json = {"failed_labels": 0, "failed_replays": 0, "resumable": False}


class _Stored(Schema):
    class Meta:
        unknown = EXCLUDE

    state = Choice(map(str, RunState), required=True)
    done = Count(0)
    failed = Count(0)
    total = Count(0)
    step = fields.String(allow_none=True)
    step_done = Count(0)
    step_total = Count(0)
    eta_s = fields.Integer(allow_none=True, validate=validate.Range(0, 10**15))
    message = fields.String(allow_none=True)
    updated = fields.String(allow_none=True)
    submitted = fields.Boolean()


class UnknownRun(BadInput):
    pass


class StatusFile:
    """For the holder of the run's lease."""

    def __init__(self, run_directory: Path, *, submitted: bool) -> None:
        self._directory = run_directory
        try:
            last = _read(run_directory)
        except BadInput:
            last = _BLANK | {"state": RunState.FAILED}
        self._status = last | {"submitted": submitted, "message": None}
        self.updated = False
        """By this holder."""
        (run_directory / _CANCEL_FILE).unlink(missing_ok=True)

    @property
    def cancel_asked(self) -> bool:
        return (self._directory / _CANCEL_FILE).exists()

    def update(self, **facts: object) -> None:
        self._status |= facts
        self.updated = True
        # A full disk must not end a run that can outlast it.
        with suppress(OSError):
            _write(self._directory, self._status)


def status_of(runs_dir: Path, name: str) -> Json:
    """Raises UnknownRun. A run whose files cannot be read is `damaged`, with the reason."""
    if not NAME.fullmatch(name) or not os.path.isfile(runs_dir / name / STORE_FILE):  # noqa: PTH113
        raise UnknownRun("There is no experiment of that name.")
    try:
        return {"name": name, **_status_in(runs_dir / name)}
    except (BadInput, WorkFailed, OSError, ValueError) as error:
        damage = {"state": RunState.DAMAGED, "message": str(error)}
        return {"name": name, **_BLANK, **_NONE_LEFT, **damage}


def _status_in(directory: Path) -> Json:
    # Asked first: a coordinator writes its last status before it lets go.
    alive = holder(directory) is not None
    status = _read(directory) | _NONE_LEFT
    if not alive:
        changed = (directory / STORE_FILE).stat().st_ctime_ns, status["updated"]
        stored = _stored_counts(directory, changed)
        # The file counts only what the last command's filters selected, up to its last tick.
        has_all = stored.get("total", 0) >= status["total"]
        status |= {key: n for key, n in stored.items() if has_all or key not in ("done", "total")}
    if status["state"] in ACTIVE and not alive and holder(directory) is None:
        status["eta_s"] = None
        if (directory / _CANCEL_FILE).exists():
            status |= {"state": RunState.CANCELLED}
        elif status["submitted"]:
            status |= {"state": RunState.QUEUED, "message": "Interrupted. It goes on shortly."}
        else:
            status |= {"state": RunState.FAILED, "message": "Interrupted. Run it again to go on."}
    return status | {"resumable": status["state"] not in ACTIVE and _has_work_left(status)}


def _has_work_left(status: Json) -> bool:
    """A run that is `done` has a message only if something failed."""
    faults = ("failed", "failed_labels", "failed_replays", "message")
    cut_short = status["state"] != RunState.DONE or status["done"] < status["total"]
    return cut_short or any(status[key] for key in faults)


@lru_cache(maxsize=4096)
def _stored_counts(directory: Path, _changed: object) -> Json:
    """Once for each state of a sound file: a proxy lists its runs every few seconds.

    From the store, since a later command that succeeds at something else rewrites the status.
    """
    with RunStore(directory.parent, directory.name) as store:
        if store.note("experiment") is None:
            return {}
        experiment = store.experiment()
        done, total = episode_counts(store, experiment)
        return {
            "done": done,
            "total": total,
            "failed_labels": failed_labels(store, experiment),
            "failed_replays": failed_replays(store, experiment),
        }


def all_statuses(runs_dir: Path) -> list[Json]:
    """The latest first."""
    found = []
    for directory in sorted(runs_dir.glob("*")):
        with suppress(UnknownRun):
            found.append(status_of(runs_dir, directory.name))
    return sorted(found, key=lambda status: status["updated"] or "", reverse=True)


def cancel(runs_dir: Path, name: str) -> Json:
    """Ask a run to stop, which it does within a second or two. Returns its status."""
    if status_of(runs_dir, name)["state"] in ACTIVE:
        (runs_dir / name / _CANCEL_FILE).touch()
    return status_of(runs_dir, name)


def _read(directory: Path) -> Json:
    """Raises BadInput. A run that was only imported has no status, and is done."""
    if not (path := directory / _STATUS_FILE).exists():
        return dict(_BLANK)
    try:
        stored: Json = load(_Stored(), read_json(path), str(path))
    except BadInput:
        raise BadInput(
            f"{path}: cannot be read as a status. The results are not in this file: "
            "run the experiment again, which keeps them and writes it anew."
        ) from None
    return _BLANK | stored


def _write(directory: Path, status: Json) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"version": FORMAT_VERSION, **status, "updated": now}
    write_whole(directory / _STATUS_FILE, dumps(record))
