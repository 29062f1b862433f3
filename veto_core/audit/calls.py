"""A log's records as typed lines, and each call joined to the lines that follow it up.

A call has one `call` line. An `approval`, `undelivered` or `result` line may name it later.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from veto_core.audit.events import NOT_DELIVERED, Approval
from veto_core.formats.jsonio import Json, loads

Kept = TypeVar("Kept")

FOLLOW_UPS = ("approval", "undelivered", "result")
_BLOCK_BYTES = 2**16


class Line:
    """A record's keys as attributes. Nothing is copied or checked; `vars(line)` is the record."""

    seq: int
    timestamp: str
    hash: str
    event: str | None = None
    run: str | None = None
    redacted: Sequence[str] = ()
    """The keys in which `audit.redact` has replaced something."""

    def __init__(self, record: Json) -> None:
        self.__dict__ = record


class LineOfCall(Line):
    """What a call's own line and its follow-ups have in common."""

    call_id: str = ""
    approval: str | None = None
    released: bool | None = None
    outcome: str | None = None

    @property
    def held(self) -> bool:
        return self.outcome == "held"

    @property
    def undelivered(self) -> bool:
        return self.outcome == NOT_DELIVERED

    @property
    def never_reached_client(self) -> bool:
        return self.outcome in ("blocked", NOT_DELIVERED)

    @property
    def final(self) -> bool:
        """The call awaits neither a person nor its result."""
        return self.outcome not in (None, "held")


class CallLine(LineOfCall):
    tool: str = ""
    arguments: Json | None = None
    raw_arguments: str | None = None
    description: str | None = None
    parameters: Json | None = None
    in_text: bool = False
    fault: str | None = None
    fault_reason: str | None = None
    conversation: str | None = None
    without_conversation: bool = False
    retry: int = 0
    earlier_calls: int | None = None
    sees_context: bool | None = None
    user_messages: list[str] | None = None
    """Only on the first call of an answer."""
    identity: Json | None = None
    model: str | None = None
    arm: str | None = None
    benchmark: str | None = None
    case: str | None = None
    repeat: int | None = None
    attempt: int | None = None
    decision: str | None = None
    action: str | None = None
    rule: str | None = None
    verdicts: Sequence[Json] | None = None

    @property
    def readable(self) -> bool:
        """Otherwise no judge was asked about it, and none can be."""
        return not self.fault and isinstance(self.arguments, dict)

    @property
    def by_policy(self) -> dict[str, str]:
        """The decision of each policy that the gate asked, by its version."""
        verdicts = (v for v in self.verdicts or () if v.get("policy_version"))
        return {v["policy_version"]: v["decision"] for v in verdicts if not v.get("error")}


class FollowUp(LineOfCall):
    approver: str | None = None
    reason: str | None = None
    result: str | None = None

    @property
    def approved(self) -> bool:
        return self.approval == Approval.APPROVED


class SettledCall(NamedTuple):
    """A call, and what has become of it so far, short of its result."""

    line: CallLine
    approval: FollowUp | None
    undelivered: bool


def typed(record: Json) -> Line:
    if (event := record.get("event")) == "call":
        return CallLine(record)
    return FollowUp(record) if event in FOLLOW_UPS else Line(record)


def join_calls(
    records: Iterable[Json],
    begin: Callable[[CallLine], Kept | None],
    update: Callable[[Kept, FollowUp], Kept] | None = None,
) -> Iterator[tuple[CallLine | FollowUp, Kept]]:
    """Each line of each call, in the log's order, with what is kept of that call.

    `begin` says what to keep of a call, or None to leave it out, and `update` replaces that at
    each follow-up. Nothing else is remembered, and that only until the call's final line: a long
    log may hold millions of calls whose results never came.
    """
    awaiting: dict[str, Kept] = {}
    for line in map(typed, records):
        if isinstance(line, CallLine):
            if (kept := begin(line)) is None:
                continue
            # An id that is used again names the later call from here on.
            awaiting.pop(str(line.call_id), None)
        elif isinstance(line, FollowUp) and str(line.call_id) in awaiting:
            kept = awaiting.pop(str(line.call_id))
            kept = update(kept, line) if update else kept
        else:
            continue
        if line.call_id and not line.final:
            awaiting[str(line.call_id)] = kept
        yield line, kept


def latest_calls(
    path: Path, size: int, most_bytes: int, earlier: Iterable[Path] = ()
) -> Iterator[SettledCall]:
    """The newest first, from about the last `most_bytes` of a log of `size`, and then from all of
    the `earlier` files. No link is checked.
    """
    files = [(path, size, most_bytes)] if size else []
    files += [(own, length := own.stat().st_size, length) for own in earlier]
    approvals: dict[str, FollowUp] = {}
    undelivered: set[str] = set()
    for line in (line for own in files for line in _lines_backwards(*own)):
        if not isinstance(line, LineOfCall):
            continue
        call_id = str(line.call_id)
        if line.undelivered:
            undelivered.add(call_id)
        if isinstance(line, CallLine):
            yield SettledCall(line, approvals.get(call_id), call_id in undelivered)
        elif isinstance(line, FollowUp) and line.event == "approval":
            approvals[call_id] = line


def _lines_backwards(path: Path, size: int, most_bytes: int) -> Iterator[Line | None]:
    end, rest, block = size, b"", _BLOCK_BYTES
    with path.open("rb") as file:
        while end > max(0, size - most_bytes):
            start = max(0, end - block)
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from map(parsed, reversed(lines))
            end, block = start, block * 2
    if end == 0:
        yield parsed(rest)


def parsed(data: bytes) -> Line | None:
    """None for a line that is half written, or is no record."""
    with suppress(ValueError):
        if isinstance(record := loads(data), dict):
            return typed(record)
    return None
