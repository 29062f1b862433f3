"""One request to an MCP server, which is waited for only while that has a point."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

import orjson
from urllib3 import BaseHTTPResponse

from veto_core.config import McpServer
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json
from veto_core.servers.http import Server
from veto_gate.answer_size import AnswerSize, StreamSize, TooLarge
from veto_gate.chat import sse
from veto_gate.mcp.headers import SESSION
from veto_gate.mcp.messages import METHOD_NOT_FOUND, McpError
from veto_web import metrics
from veto_web.mcp.job import LOOK_S, Job

T = TypeVar("T")
Waiting = Generator[bytes, None, T]
"""Yields a comment to keep the client waiting, now and then, and returns the value."""

_COPIES = 6
"""Of a result, which waits as it was sent while its text is joined and logged."""
_FOR_EVER_S = 1e8
"""For the socket, to which a server's own comments would count as signs of progress."""


class Upstream:
    def __init__(self, settings: McpServer, server: Server, check: Callable[[], None]) -> None:
        """`check` raises if the answer is no longer wanted."""
        self._settings, self._server, self._check = settings, server, check
        self._response: BaseHTTPResponse | None = None
        self._events: Iterator[sse.Event] = iter(())
        self._size = AnswerSize(_COPIES)
        self.status, self.streams = 0, False
        self.headers: dict[str, str] = {}
        """Those that the client gets."""
        self.deadline = time.monotonic() + settings.timeout_s

    def open(self, method: str, data: bytes | None, headers: Mapping[str, str]) -> Waiting[None]:
        body = None if data is None else orjson.Fragment(data)
        self._response = response = yield from self._wait(
            lambda: self._server.open(method, "", body, headers=headers, timeout_s=_FOR_EVER_S)
        )
        self.status = response.status
        kind = response.headers.get("Content-Type", "").lower()
        self.streams = self.status == 200 and kind.startswith("text/event-stream")
        kept = (SESSION, "retry-after", "allow")
        self.headers = {name: response.headers[name] for name in kept if name in response.headers}
        if self.streams:
            self._size = StreamSize(copies=_COPIES)
        self._events = sse.events(self._chunks(response))

    def read(self) -> Waiting[bytes]:
        response = self._response
        assert response is not None
        data = yield from self._wait(lambda: b"".join(self._chunks(response)))
        return data if self.status < 300 else self._server.without_key(data)

    def next_event(self) -> Waiting[sse.Event | None]:
        event = yield from self._wait(lambda: next(self._events, None))
        self._size.received = 0  # A stream may go on for ever, so each event has the whole limit.
        if event and event.data:
            self.deadline = max(self.deadline, time.monotonic() + self._settings.timeout_s)
        self._check_deadline()
        return event

    def close(self) -> None:
        """Hanging up is how the revisions without a handshake cancel a request."""
        if self._response is not None:
            with suppress(OSError):
                self._response.close()

    def fault(self, what: str, status: int = 502) -> McpError:
        if status >= 500:
            metrics.count_upstream_error(f"mcp/{self._settings.name}")
        # The address may hold a key, and is the way round the gate.
        what = what.replace(self._settings.url, f"mcp_servers.{self._settings.name}.url")
        return McpError(f'The MCP server "{self._settings.name}" {what}', status=status)

    def unusable(self, data: bytes) -> McpError:
        said = self._server.message_in(data) or "nothing"
        place = f"mcp_servers.{self._settings.name}"
        if self.status in (401, 403):
            # Under the server's own status, the client would take its own token for the fault.
            key = self._settings.api_key_env
            mend = f"Check the key in {key}." if key else f"Set {place}.api_key_env."
            return self.fault(f"answered {self.status}: {said}. {mend}")
        if self.status < 300:
            return self.fault(f"sent something that is no answer to the request: {said}")
        if self.status < 400:
            return self.fault(f"redirects, which is not followed. Check {place}.url.")
        # By these a client knows to try the handshake, or to begin a new session.
        error = self.fault(f"answered {self.status}: {said}", self.status)
        error.code = METHOD_NOT_FOUND if self.status == 404 else error.code
        return error

    def refuses(self, messages: list[Json]) -> bool:
        """It has answered with an error of the protocol's own, which is the client's to read."""
        usual = self.status >= 400 and self.status not in (401, 403)
        return usual and bool(messages) and all("error" in message for message in messages)

    def _chunks(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        for chunk in self._server.chunks(response):
            try:
                self._size.add(chunk)
            except TooLarge as error:
                raise WorkFailed(f"{error.what} Ask the tool for less at a time.") from None
            yield chunk
        self._response = None

    def _wait(self, work: Callable[[], T]) -> Waiting[T]:
        job = Job(work)
        try:
            while not job.ends_within(min(LOOK_S, self._settings.timeout_s)):
                self._check_deadline()
                yield sse.KEEP_ALIVE
        finally:
            job.kill()
        try:
            return job.result()
        except WorkFailed as error:
            raise self.fault(f"failed. {error}") from None

    def _check_deadline(self) -> None:
        self._check()
        if time.monotonic() > self.deadline:
            name, seconds = self._settings.name, self._settings.timeout_s
            mend = f"If it is only slow, raise mcp_servers.{name}.timeout_s."
            raise self.fault(f"gave no answer within {seconds:g} s. {mend}", 504)
