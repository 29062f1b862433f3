"""Joining a tool's result, when it comes back, to the call in the audit log."""

from collections.abc import Sequence
from typing import Any

from veto_core.audit.events import Origin, Passage, result_event
from veto_core.audit.writer import AuditUnwritable
from veto_core.call import Context, text_of
from veto_core.errors import Unreachable
from veto_core.jsonio import Json, digest
from veto_web.proxy.proposals import proposals_in
from veto_web.services import Services
from veto_worker.awaited_results import Awaited

_TELLING_ID_LENGTH = 16


class Results:
    """For one request. Without Redis results go unrecorded, and the gate works on."""

    def __init__(self, services: Services, origin: Origin, context: Context) -> None:
        self._services = services
        self._origin = origin
        self._user_messages = context.user_messages

    def expect(self, passages: Sequence[Passage]) -> None:
        awaited = [
            (
                self._key(p.tool_call_id, p.call.name, p.call.arguments, self._user_messages),
                Awaited(self._origin.run, p.call.call_id),
            )
            for p in passages
            if p.released
        ]
        if awaited:
            self._services.awaited.expect(awaited)

    def collect(self, messages: list[Json]) -> None:
        """Log the results that follow the model's last message."""
        start = len(messages)
        while start and messages[start - 1].get("role") != "assistant":
            start -= 1
        replies = [m for m in messages[start:] if m.get("role") in ("tool", "function")]
        if not replies:
            return
        last = messages[start - 1] if start else {}
        unanswered = proposals_in({"message": last}, self._services.config.limits.nesting)
        spoken_since = sum(message.get("role") == "user" for message in messages[start:])
        said = self._user_messages[: len(self._user_messages) - spoken_since]
        results = []
        for reply in replies:
            reply_to = reply.get("tool_call_id") or None
            name, arguments = "", {}
            if call := next((call for call in unanswered if call.id == reply_to), None):
                unanswered.remove(call)
                name, arguments = call.name, call.arguments
            key = self._key(reply_to, name, arguments, said)
            results.append((key, text_of(reply.get("content"))))
        try:
            record(self._services, results)
        except AuditUnwritable:
            raise
        except Unreachable:
            pass

    def _key(self, tool_call_id: Any, name: str, arguments: Json, said: Sequence[str]) -> str:
        origin = self._origin
        marks: list[Any] = [origin.run, *(origin.episode or ()), origin.attempt, tool_call_id]
        # Some servers number their calls from 0 in every answer, so such an id tells little.
        if not (isinstance(tool_call_id, str) and len(tool_call_id) >= _TELLING_ID_LENGTH):
            marks += [origin.to_json(), name, sorted(arguments.items()), said[-1:]]
        return digest(marks)[:32]


def record(services: Services, results: Sequence[tuple[str, str]]) -> int:
    """Log each (key, text) whose call awaits a result, and count them. Raises Unreachable."""
    calls = services.awaited.claim([key for key, _ in results])
    claimed = [(key, call, text) for (key, text), call in zip(results, calls, strict=True) if call]
    if claimed:
        run = claimed[0][1].run
        events = [result_event(run, call.call_id, text) for _, call, text in claimed]
        try:
            services.audit_log(run).append(events)
        except AuditUnwritable:
            # The client will send them again.
            services.awaited.expect([(key, call) for key, call, _ in claimed])
            raise
    return len(claimed)
