"""Which of a client's requests belong together. Each may reach another web process."""

import secrets
from contextlib import suppress
from dataclasses import replace

from veto_core.audit.events import result_event
from veto_core.config import McpServer
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import digest
from veto_gate.mcp.catalog import Catalog
from veto_gate.mcp.gateway import Gateway
from veto_gate.mcp.history import History
from veto_web.app_state import AppServices
from veto_web.proxy.checkpoint_parts import parts_for
from veto_web.proxy.origin import Environ, live_caller
from veto_worker.shared_memory import SharedMemory

_OWN = "vetobench-"
_CANCELLED_S = 600.0


def new_session_id() -> str:
    """For a server that gives none. Without one, no cancel could be matched to its call."""
    return _OWN + secrets.token_hex(16)


class Session:
    def __init__(
        self, services: AppServices, server: McpServer, environ: Environ, session_id: str
    ) -> None:
        """`session_id` is empty in the revisions without a handshake."""
        self.id, self.is_own = session_id, session_id.startswith(_OWN)
        self._memory = memory = SharedMemory(services.broker)
        caller = live_caller(services, environ, f"mcp/{server.name}", server.arm)
        identity, run = caller.origin.identity, caller.origin.run
        # Whoever knows the id itself can take the session over, so the log gets a digest.
        named = identity.session or (digest(session_id)[:16] if session_id else None)
        origin = replace(caller.origin, identity=replace(identity, session=named))
        self.caller = replace(caller, origin=origin)
        self.parts = parts = parts_for(services, run)
        # Clients choose the names of their sessions, so each agent's are kept apart.
        scope = f"{server.name}@{caller.agent}" if caller.agent else server.name
        history = None
        if named and caller.gate and caller.gate.sees_context:
            history = History(memory, f"history:{scope}:{named}")
        # By address too, since a reload may put another server behind the name.
        listed_for = digest([scope, server.url, session_id])
        self.gateway = Gateway(
            Catalog(memory, parts.audit_sink, origin, server.name, listed_for),
            history,
            lambda call_id, text: parts.audit_sink([result_event(run, call_id, text)]),
        )
        self._cancels = f"cancelled:{scope}:{session_id}"

    def cancel(self, key: str) -> None:
        if self.id:
            with suppress(Unreachable):
                self._memory.put(f"{self._cancels}:{key}", {"": b"1"}, _CANCELLED_S)

    def take_cancel(self, key: str) -> bool:
        """True once, if the request with this key has been cancelled."""
        with suppress(Unreachable):
            return bool(self.id and self._memory.take(f"{self._cancels}:{key}", ""))
        return False
