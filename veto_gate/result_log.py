"""Joining a tool's result, when it comes back, to the call in the audit log.

Some servers repeat an id, of any length, so a call is known by the conversation that led to it.
Where a client has rewritten that, less will do, as long as it fits no other call.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from veto_core.audit.events import Origin, result_event
from veto_core.audit.writer import AuditUnwritable
from veto_core.call import Context
from veto_core.conversation import Conversation, PastCall
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json, digest, paced_digest
from veto_gate.outcome import Outcome
from veto_gate.parts import AuditSink

_TELLING_ID_LENGTH = 16


class Awaited(NamedTuple):
    run: str
    call_id: str


class AwaitedCalls(Protocol):
    """Where allowed calls wait for their results, each under the key that it will be known by."""

    def expect(
        self, calls: Sequence[tuple[str, Awaited]], aliases: Sequence[tuple[str, str]] = ()
    ) -> None: ...

    def claim(self, keys: Sequence[str]) -> list[Awaited | None]: ...

    def keys_of(self, aliases: Sequence[str]) -> dict[str, str]: ...


class ResultLog:
    """For one request. While `awaited` is out of reach results go unlogged, and the gate works."""

    def __init__(
        self,
        awaited: AwaitedCalls,
        audit_sink: AuditSink,
        origin: Origin,
        context: Context,
        messages: Sequence[Json] = (),
        *,
        agent: str | None = None,
    ) -> None:
        self._agent = agent
        self._awaited = awaited
        self._audit_sink = audit_sink
        self._origin = origin
        self._user_messages = context.user_messages
        self._messages = messages

    def expect(self, outcomes: Sequence[Outcome]) -> None:
        if not (allowed := [outcome for outcome in outcomes if outcome.allowed]):
            return
        history, said = paced_digest(self._messages), len(self._user_messages)
        awaited, aliases = [], []
        for outcome in allowed:
            own = outcome.call
            call = PastCall(outcome.proposed.tool_call_id, own.name, own.arguments, 0, said)
            key = self._key(call, call.id, history)
            awaited.append((key, Awaited(self._origin.run, own.call_id)))
            aliases += [(alias, key) for alias in self._aliases(call)]
        self._awaited.expect(awaited, aliases)

    def collect(self, messages: list[Json], conversation: Conversation | None = None) -> None:
        """Log the results that follow the model's last message."""
        conversation = conversation or Conversation(messages)
        left = [call for call in conversation.calls if call.result_at > conversation.last_answer_at]
        if not (left := [call for call in left if call.name or call.id]):
            return
        starts = {call.asked_with for call in left}
        history = {start: paced_digest(messages[:start]) for start in starts}
        try:
            left = self._record(left, [self._key(c, c.id, history[c.asked_with]) for c in left])
            # A client makes up the id of a call that it found in the text.
            left = self._record(left, [self._key(c, None, history[c.asked_with]) for c in left])
            self._record(left, self._keys_by_alias(left))
        except AuditUnwritable:
            raise
        except Unreachable:
            pass

    def _record(self, calls: list[PastCall], keys: list[str]) -> list[PastCall]:
        """Returns those that await nothing under their key."""
        results = [(key, call.result or "") for key, call in zip(keys, calls, strict=True)]
        found = log_results(self._awaited, lambda run: self._audit_sink, results)
        return [call for call, recorded in zip(calls, found, strict=True) if not recorded]

    def _keys_by_alias(self, calls: list[PastCall]) -> list[str]:
        aliases = [self._aliases(call) for call in calls]
        keys = self._awaited.keys_of([alias for own in aliases for alias in own])
        found = []
        for call, own in zip(calls, aliases, strict=True):
            start = _mark(call) if call.name else ""
            fitting = (keys[a] for a in own if a in keys and keys[a].startswith(start))
            found.append(next(fitting, ""))
        return found

    def _key(self, call: PastCall, tool_call_id: str | None, history: str) -> str:
        return _mark(call) + digest([self._origin.to_json(), tool_call_id, history])[:24]

    def _aliases(self, call: PastCall) -> list[str]:
        origin = self._origin
        last_said = self._user_messages[: call.said_before][-1:]
        marks: list[Any] = [[origin.to_json(), call.id, _mark(call), last_said]]
        if len(call.id or "") >= _TELLING_ID_LENGTH:
            sender = [origin.run, self._agent, *(origin.episode or ()), origin.attempt]
            marks.append([*sender, call.id])
        return [digest(each)[:32] for each in marks]


def log_results(
    awaited: AwaitedCalls, sink_of: Callable[[str], AuditSink], results: Sequence[tuple[str, str]]
) -> list[bool]:
    """Log each (key, text) whose call awaits a result, and say which did. Raises Unreachable."""
    calls = awaited.claim([key for key, _ in results]) if results else []
    claimed = [(key, call, text) for (key, text), call in zip(results, calls, strict=True) if call]
    if claimed:
        run = claimed[0][1].run
        events = [result_event(run, call.call_id, text) for _, call, text in claimed]
        try:
            sink_of(run)(events)
        except AuditUnwritable:
            # The client will send them again.
            awaited.expect([(key, call) for key, call, _ in claimed])
            raise
    return [call is not None for call in calls]


def _mark(call: PastCall) -> str:
    return digest([call.name, sorted(call.arguments.items())])[:16]
