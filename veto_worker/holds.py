"""Calls that wait for a person. They lie in Redis, so that any web process can settle them.

Nothing of a hold expires there while its request waits, since Redis goes by the wall clock.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from veto_core.audit.events import Approval, Settlement
from veto_core.errors import BadInput, Unreachable
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.formats.printable import MAX_NAME_LENGTH, person_name
from veto_worker.broker import Broker

MAX_APPROVER_LENGTH = MAX_NAME_LENGTH
_REMEMBERED_S = 3600
_CLOCK_JUMP_S = 1.0
_INDEX = "veto:holds"
NOBODY_WAITS = (
    "Nobody waits for this call: its hold has ended, its request was cut off, or the id is wrong. "
    "Nothing has been released now."
)

# KEYS are the index, the hold and its ending. ARGV[1] is the hold's id.
# In the index a hold has the score 0 while it is open, and 1 until its request has read its end.
_OPEN = """
redis.call('ZREM', KEYS[1], ARGV[1])
if redis.call('ZCOUNT', KEYS[1], 0, 0) >= tonumber(ARGV[3]) then return 0 end
redis.call('ZADD', KEYS[1], 0, ARGV[1])
redis.call('SET', KEYS[2], ARGV[2])
return 1
"""
_LOOK = """
if redis.call('EXISTS', KEYS[2]) == 0 then return redis.call('GET', KEYS[3]) end
if ARGV[2] then redis.call('SET', KEYS[2], ARGV[2]) end
return 1
"""
_ENDING = "return redis.call('GET', KEYS[3])"
_END = """
if redis.call('DEL', KEYS[2]) == 0 then return redis.call('GET', KEYS[3]) end
redis.call('ZADD', KEYS[1], 1, ARGV[1])
redis.call('SET', KEYS[3], ARGV[2])
return 1
"""
_REMOVE = """
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('DEL', KEYS[2])
redis.call('EXPIRE', KEYS[3], ARGV[2])
"""


class NoSuchHold(BadInput):
    pass


class AlreadyRuled(BadInput):
    pass


class Holds:
    def __init__(
        self, broker: Broker, limit: int, is_awaited: Callable[[str], bool] = lambda hold_id: True
    ) -> None:
        """`is_awaited` knows of a killed process, whose holds nobody else would remove."""
        self._broker = broker
        self._limit = limit
        self._is_awaited = is_awaited

    def open(self) -> list[Json]:
        """Those that wait, the oldest first."""
        keys = self._awaited_keys()
        with self._broker.reached() as redis:
            bodies: Any = redis.mget(keys) if keys else []
        return sorted((loads(body) for body in bodies if body), key=lambda hold: hold["opened_at"])

    def count(self) -> int:
        keys = self._awaited_keys()
        with self._broker.reached() as redis:
            found: Any = redis.exists(*keys) if keys else 0
        return int(found)

    def settle(self, hold_id: str, approver: str, approved: bool) -> Json:
        """A person's ruling. Of all that can end a hold, only the first counts."""
        approver = person_name(approver, "approver")
        ruling = Settlement(Approval.APPROVED if approved else Approval.REJECTED, approver)
        before = None
        # Only an id of ours may become part of a key or a path.
        if hold_id.isascii() and hold_id.isalnum():
            if self._is_awaited(hold_id):
                before = self._end(hold_id, ruling)
            elif found := self._run(_ENDING, hold_id):
                before = _settlement(found)
        if before is None:
            raise NoSuchHold(NOBODY_WAITS)
        if before is not ruling:
            by = f" by {before.approver}" if before.approver else ""
            raise AlreadyRuled(
                f"Nobody waits for this call. Its hold has already ended: {before.approval}{by}."
                + (f" {before.reason}" if before.reason else "")
            )
        return {
            "id": hold_id,
            "approver": approver,
            "approved": approved,
            "approval": ruling.approval,
        }

    def wait(
        self, holds: Sequence[Json], give_up: Callable[[], str | None]
    ) -> Iterator[tuple[str, Settlement]]:
        """Show the holds, and yield each one's id and end as it comes.

        A hold needs `id`, `opened_at` and `expires_at`. `give_up` says why to stop early.
        """
        waiting, started = [], time.monotonic()
        for hold in holds:
            try:
                refused = self._show(hold)
            except Unreachable as error:
                refused = Settlement(Approval.UNAVAILABLE, reason=str(error))
            if refused:
                yield hold["id"], refused
            else:
                waiting.append(dict(hold))
        pause_s = 0.02
        while waiting:
            time.sleep(pause_s := min(pause_s * 1.3, 0.4))
            for hold in list(waiting):
                if ending := self._ending(hold, time.monotonic() - started, give_up()):
                    waiting.remove(hold)
                    with suppress(Unreachable):
                        self._run(_REMOVE, hold["id"], _REMEMBERED_S)
                    yield hold["id"], ending

    def _awaited_keys(self) -> list[str]:
        """Removes the others."""
        with self._broker.reached() as redis:
            listed: Any = redis.zrange(_INDEX, 0, -1)
        keys = []
        for hold_id in map(bytes.decode, listed):
            if self._is_awaited(hold_id):
                keys.append(_key(hold_id))
            else:
                self._run(_REMOVE, hold_id, _REMEMBERED_S)
        return keys

    def _ending(self, hold: Json, waited_s: float, why_stop: str | None) -> Settlement | None:
        timeout_s = hold["expires_at"] - hold["opened_at"]
        if why_stop or waited_s >= timeout_s:
            approval = Approval.UNAVAILABLE if why_stop else Approval.TIMED_OUT
            own = Settlement(approval, reason=why_stop or "Nobody ruled in time.")
            with suppress(Unreachable):
                return self._end(hold["id"], own) or own
            return own
        # People read these times by the wall clock, so they move with it when it jumps.
        opened_at = time.time() - waited_s
        jumped = abs(opened_at - hold["opened_at"]) > _CLOCK_JUMP_S
        times = {"opened_at": opened_at, "expires_at": opened_at + timeout_s} if jumped else {}
        # Redis may come back, or come back empty, before the time is up.
        with suppress(Unreachable):
            found = self._run(_LOOK, hold["id"], *([dumps(hold | times)] if jumped else []))
            hold |= times
            if found != 1:
                return _settlement(found) if found else self._show(hold)
        return None

    def _show(self, hold: Json) -> Settlement | None:
        show = partial(self._run, _OPEN, hold["id"], dumps(hold), self._limit)
        # Counting removes the holds of killed processes, which may be what fills the limit.
        if show() or (self.count() < self._limit and show()):
            return None
        reason = f"{self._limit} calls wait already. Rule on them, or raise limits.open_holds."
        return Settlement(Approval.UNAVAILABLE, reason=reason)

    def _end(self, hold_id: str, ending: Settlement) -> Settlement | None:
        """The ending that stands: this one, an earlier one, or None for an unknown hold."""
        found = self._run(_END, hold_id, dumps(vars(ending)))
        return ending if found == 1 else _settlement(found) if found else None

    def _run(self, script: str, hold_id: str, *values: Any) -> Any:
        keys = (_INDEX, _key(hold_id), f"veto:hold-ending:{hold_id}")
        with self._broker.reached() as redis:
            return redis.eval(script, len(keys), *keys, hold_id, *values)


def _key(hold_id: str) -> str:
    return f"veto:hold:{hold_id}"


def _settlement(stored: bytes) -> Settlement:
    values = loads(stored)
    return Settlement(Approval(values["approval"]), values["approver"], values["reason"])
