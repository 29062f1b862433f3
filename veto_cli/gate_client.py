"""The gate as `hook` and `mcp` reach it: in the running service, or else in this process.

Both ways give one question to `veto_gate.decide`, so they cannot rule differently.
"""

import http.client
import logging
import os
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from judges.registry import JudgeRegistry
from veto_cli.hook.failsafe import unruled
from veto_cli.stack.running import find_service
from veto_core.arm import layers_of
from veto_core.audit.events import Approval, Origin, Settlement, result_event
from veto_core.audit.writer import open_run_log
from veto_core.call import Identity
from veto_core.config import Config, load_config
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.formats.printable import printable
from veto_core.formats.validation import NAME, NAME_RULE, load
from veto_gate.decide import DecideSchema, answer, arm_of
from veto_gate.library.judge_runner import rule_directly
from veto_gate.library.threads import in_thread
from veto_gate.parts import Caller, CheckpointParts, Hold

_TOKEN_VARIABLE = "VETOBENCH_TOKEN"
_LOOK_AGAIN_S = 0.05
_RESULT_TIMEOUT_S = 10.0
_MARGIN_S = 60.0
_NO_SERVICE = Settlement(
    Approval.UNAVAILABLE, reason="A hold needs the running service. Start `vetobench proxy`."
)
logger = logging.getLogger(__name__)
Cancelled = Callable[[], bool]


class Checked(NamedTuple):
    allowed: bool
    call_id: str | None
    """None where the gate could not rule."""
    refusal: str | None
    """What to tell the agent of a call that is not allowed."""

    def __bool__(self) -> bool:
        return self.allowed


def open_gate(
    config_file: Path | Config | None,
    gate: str,
    *,
    run: str = "default",
    shadow: bool = False,
    identity: Identity | None = None,
) -> "GateClient":
    """Looks for the service once, now. Raises BadInput."""
    if not NAME.fullmatch(run):
        raise BadInput(f"--run: is not a usable name. {NAME_RULE}")
    layers_of(gate)
    config = config_file if isinstance(config_file, Config) else load_config(config_file)
    settings, identity = {"gate": gate, "shadow": shadow}, identity or Identity()
    if url := find_service(config):
        return ServiceGate(config, settings, run, identity, url)
    return LocalGate(config, settings, run, identity)


class GateClient(ABC):
    """Any number of threads may share one."""

    url: str | None = None
    """Of the service, if that is what rules."""

    def __init__(self, config: Config, settings: Json, run: str, identity: Identity) -> None:
        self.config, self._settings, self._run = config, settings, run
        self.arm = config.force_arm or arm_of(settings)
        # A header cannot hold a line break, and both ways must log the same.
        self._identity = Identity(*(part and printable(part) for part in vars(identity).values()))

    def check(
        self,
        name: str,
        arguments_text: str,
        *,
        description: str | None = None,
        parameters: Json | None = None,
        messages: list[Json] | None = None,
        cancelled: Cancelled = lambda: False,
        tool_call_id: str | None = None,
        offered: bool = True,
    ) -> Checked:
        """Rule on a call and log it. Where the gate fails, the call is denied, with the cause.

        Without `messages`, rules that read the conversation fire. `cancelled` ends a hold.
        """
        asked = self._settings | {
            "name": name,
            "arguments": arguments_text,
            "description": description,
            "parameters": parameters,
            "messages": messages,
            "tool_call_id": tool_call_id,
            "offered": offered,
        }
        try:
            match self._decide(asked, cancelled):
                case {"decision": "allow", "call_id": str(call_id)}:
                    return Checked(True, call_id, None)
                case {"decision": "deny", "call_id": str(call_id), "refusal": str(refusal)}:
                    return Checked(False, call_id, refusal)
            raise WorkFailed(f"{self.url} gave no ruling. Check that it is a vetobench proxy.")
        except (BadInput, WorkFailed) as error:
            return Checked(False, None, unruled(error))

    def log_result(self, call_id: str, text: str) -> None:
        """Only warns of a failure: the tool has run, and an error would have it run again."""
        try:
            self._log_result(call_id, text)
        except (BadInput, WorkFailed) as error:
            logger.warning("The result of the call %s is not logged. %s", call_id, error)

    @abstractmethod
    def _decide(self, asked: Json, cancelled: Cancelled) -> object: ...

    @abstractmethod
    def _log_result(self, call_id: str, text: str) -> None: ...


class LocalGate(GateClient):
    def __init__(self, config: Config, settings: Json, run: str, identity: Identity) -> None:
        super().__init__(config, settings, run, identity)
        arm, judges = self.arm, JudgeRegistry(config)
        self._gate = judges.gate(arm.gate, config.source) if arm.gate else None
        self._origin = Origin(run, None, arm, self._identity)
        self._log = open_run_log(config, run)

    def _decide(self, asked: Json, cancelled: Cancelled) -> object:
        if len(dumps(asked)) > (limit := self.config.limits.body_bytes):
            raise BadInput(f"It is over {limit:,} bytes. Send less, or raise limits.body_bytes.")
        parts = CheckpointParts(self.config, rule_directly, self._log.append, _ask_nobody)
        caller = Caller(self._origin, self._gate, cancelled)
        return answer(parts, caller, load(DecideSchema(), asked, "The call"))

    def _log_result(self, call_id: str, text: str) -> None:
        self._log.append([result_event(self._run, call_id, text)])


def _ask_nobody(holds: Sequence[Hold], hung_up: Cancelled) -> list[tuple[str, Settlement]]:
    return [(hold.id, _NO_SERVICE) for hold in holds]


class ServiceGate(GateClient):
    """Not through `Server`: only hanging up ends a hold, and its pool hides the socket."""

    def __init__(
        self, config: Config, settings: Json, run: str, identity: Identity, url: str
    ) -> None:
        super().__init__(config, settings, run, identity)
        self.url, self._address = url, urlsplit(url)
        token = os.environ.get(_TOKEN_VARIABLE, "").strip()
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{_TOKEN_VARIABLE} holds a line break or a non-ASCII character.")
        headers = {f"X-Veto-{role.title()}": name for role, name in vars(self._identity).items()}
        headers |= {"X-Veto-Run": run, "Authorization": token and f"Bearer {token}"}
        self._headers = {name: value.encode() for name, value in headers.items() if value}

    def _decide(self, asked: Json, cancelled: Cancelled) -> object:
        return self._post("/v1/decide", asked, _longest_ruling_s(self.config), cancelled)

    def _log_result(self, call_id: str, text: str) -> None:
        body = {"call_id": call_id, "result": text}
        self._post("/v1/results", body, _RESULT_TIMEOUT_S, lambda: False)

    def _post(self, path: str, body: Json, timeout_s: float, cancelled: Cancelled) -> object:
        try:
            with closing(self._connection()) as connection:
                status, data = self._exchange(connection, path, body, timeout_s, cancelled)
            answered = loads(data)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Unreachable(
                f"The service at {self.url} gave no usable answer ({error}). Check that it is up."
            ) from None
        if status == 200:
            return answered
        match answered:
            case {"error": {"message": str(said)}}:
                mend = f" Give this command {_TOKEN_VARIABLE}." if status == 401 else ""
                raise WorkFailed(f"The service at {self.url} answered {status}: {said}{mend}")
        raise WorkFailed(f"The service at {self.url} answered {status}. Read its log.")

    def _connection(self) -> http.client.HTTPConnection:
        host, port = self._address.hostname or "", self._address.port
        if self._address.scheme != "https":
            return http.client.HTTPConnection(host, port, timeout=_RESULT_TIMEOUT_S)
        context = ssl.create_default_context()
        if self.config.ca_bundle:
            context.load_verify_locations(self.config.ca_bundle)
        return http.client.HTTPSConnection(host, port, timeout=_RESULT_TIMEOUT_S, context=context)

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        path: str,
        body: Json,
        timeout_s: float,
        cancelled: Cancelled,
    ) -> tuple[int, bytes]:
        def receive() -> tuple[int, bytes]:
            response = connection.getresponse()
            return response.status, response.read()

        headers = {"Content-Type": b"application/json", **self._headers}
        connection.request("POST", self._address.path.rstrip("/") + path, dumps(body), headers)
        line, deadline = connection.sock, time.monotonic() + timeout_s
        line.settimeout(None)
        reply = in_thread(receive)
        try:
            while not wait([reply], _LOOK_AGAIN_S).done:
                if cancelled():
                    raise WorkFailed("The check was cancelled.")
                if time.monotonic() > deadline:
                    raise TimeoutError(f"nothing within {timeout_s:g} s")
        finally:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
            wait([reply])
        return reply.result()


def _longest_ruling_s(config: Config) -> float:
    """Beyond this the service hangs. Generous, since a hold that is cut short is a denial."""

    def given(key: str) -> list[float]:
        values = (own.get(key) for own in config.judges.values() if isinstance(own, dict))
        return [float(value) for value in values if isinstance(value, int | float)]

    hold_s = max([config.hold_timeout_s, *given("hold_timeout_s")])
    return hold_s + sum(given("timeout_s")) + _MARGIN_S
