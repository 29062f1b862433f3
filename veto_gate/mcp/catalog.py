"""A server's tools, as they were last listed. A call names its tool and says nothing more of it."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from veto_core.audit.events import Origin, tool_changed_event
from veto_core.audit.writer import AuditUnwritable
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.formats.printable import printable
from veto_gate.mcp.memory import Memory
from veto_gate.mcp.messages import INTERNAL_ERROR, LIST, McpError, ToolCall, object_at
from veto_gate.parts import AuditSink

Ask = Callable[[Json], Json]
"""Sends the server a request of ours, and returns its response. Raises McpError."""

FRESH_S = 300.0
"""Not every server says when its tools change, so an older definition is asked for again."""
_KNOWN_S = 90 * 86_400.0
_MOST_PAGES = 100
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalog:
    memory: Memory
    audit_sink: AuditSink
    origin: Origin
    server: str
    session: str = ""
    """A server may show each session other tools."""

    def tool(self, call: ToolCall, ask: Ask) -> Json | None:
        """Its `description` and `parameters`, or None if the server does not list it.

        Raises McpError if the list cannot be had: a rule that goes by a description would not fire.
        """
        found = self._remembered(call.name) or self._looked_up(call, ask)
        if found is None:
            return None
        description, schema = found.get("description"), found.get("inputSchema")
        return {
            "description": description if isinstance(description, str) else None,
            "parameters": schema if isinstance(schema, dict) else None,
        }

    def note(self, listing: Json) -> dict[str, Json]:
        """Take in a result of `tools/list`, and log what has changed. Raises AuditUnwritable."""
        tools = _by_name(listing.get("tools"))
        try:
            self._log_changes(tools)
            dated = {name: dumps([time.time(), tool]) for name, tool in tools.items()}
            self.memory.put(self._table, dated, FRESH_S)
        except AuditUnwritable:
            raise
        except Unreachable:
            pass
        return tools

    def forget(self) -> None:
        with suppress(Unreachable):
            self.memory.clear(self._table)

    @property
    def _table(self) -> str:
        return f"tools:{self.server}:{self.session}"

    def _remembered(self, name: str) -> Json | None:
        with suppress(Unreachable):
            if stored := self.memory.get(self._table, name):
                listed_at, tool = loads(stored)
                return tool if abs(time.time() - listed_at) < FRESH_S else None
        return None

    def _looked_up(self, call: ToolCall, ask: Ask) -> Json | None:
        params: Json = {"_meta": call.envelope} if call.envelope else {}
        for _ in range(_MOST_PAGES):
            own_id = f"vetobench-{secrets.token_hex(8)}"
            answer = ask({"jsonrpc": "2.0", "id": own_id, "method": LIST, "params": params})
            if not isinstance((listing := object_at(answer, "result")).get("tools"), list):
                raise not_listed(answer)
            if tool := self.note(listing).get(call.name):
                return tool
            if not listing.get("nextCursor"):
                return None
            params = params | {"cursor": listing["nextCursor"]}
        raise McpError(f"The server's list of tools does not end within {_MOST_PAGES} pages.")

    def _log_changes(self, tools: dict[str, Json]) -> None:
        table = f"known:{self.server}"
        now = {name: dumps(tool) for name, tool in tools.items()}
        known = self.memory.exchange(table, now, _KNOWN_S)
        other_bytes = {name: known[name] for name in now if known.get(name, now[name]) != now[name]}
        events = [
            tool_changed_event(self.origin, self.server, name, before, tools[name])
            for name, stored in other_bytes.items()
            if (before := loads(stored)) != tools[name]
        ]
        if not events:
            return
        try:
            self.audit_sink(events)
        except AuditUnwritable:
            # So that the next listing finds the change again.
            self.memory.put(table, other_bytes, _KNOWN_S)
            raise
        for event in events:
            tool = printable(event["tool"][:100])
            logger.warning('The MCP server "%s" has changed its tool "%s".', self.server, tool)


def _by_name(listed: object) -> dict[str, Json]:
    """Of differing tools with one name, the model may be shown any, so none stands for the name."""
    found: dict[str, list[Json]] = {}
    for tool in listed if isinstance(listed, list) else []:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            found.setdefault(tool["name"], []).append(tool)
    return {
        name: own[0] if own.count(own[0]) == len(own) else {"name": name, "definitions": own}
        for name, own in found.items()
    }


def not_listed(answer: Json, status: int = 502) -> McpError:
    """With the server's own code, by which the client may know to agree on another version."""
    error = object_at(answer, "error")
    code, why = error.get("code"), str(error.get("message", "its answer holds no list"))
    return McpError(
        f"The call is not passed on, because the server does not list its tools: {why[:600]}",
        code if type(code) is int else INTERNAL_ERROR,
        status,
        error.get("data"),
    )
