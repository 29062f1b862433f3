"""Asking the agent's model, and passing its failures on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from urllib3 import BaseHTTPResponse

from veto_core.episode import Usage
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json, loads
from veto_core.servers.endpoint import Endpoint
from veto_core.servers.http import TimedOut
from veto_gate.answer_size import (
    AnswerSize,
    TooLarge,
    as_sent,
    check_room_for_a_try,
    decoded_if_long,
)
from veto_gate.api_error import ApiError
from veto_gate.chat.proposals import count_calls, read_answer

_MAX_ERROR_BYTES = 4 * 2**20


class Unreadable(ApiError):
    """A 200 that is no chat completion. The message never quotes it: it may hold a call."""

    def __init__(self, why: str, body: bytes | str = b"") -> None:
        super().__init__(502, f"The model's server {why}", "bad_upstream_answer")
        self._body = body

    @property
    def body(self) -> bytes:
        return as_sent(self._body)


class TooManyCalls(ApiError):
    pass


def check_call_count(calls: int, limit: int) -> None:
    if calls > limit:
        message = f"The model proposed over {limit} calls at once. See limits.calls_per_turn."
        raise TooManyCalls(502, message, "too_many_calls")


class Upstream:
    """One request's line to the model."""

    _COPIES = 1
    """Of a parsed answer's JSON, at any one time."""

    def __init__(
        self,
        endpoint: Endpoint,
        max_calls: int,
        on_failure: Callable[[str], None],
        path: str = "/chat/completions",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`on_failure` is given the route's name."""
        self._path, self._headers = path, headers
        self.endpoint = endpoint
        self.usage = Usage()
        self._server = endpoint.server
        self._max_calls = max_calls
        self._on_failure = on_failure
        self._needed = 0
        """The memory for the answers so far."""

    def open(self, request: Json) -> BaseHTTPResponse:
        return self.post(self.endpoint.addressed(request))

    def post(self, body: Json) -> BaseHTTPResponse:
        """A 2xx answer whose body is still to come. Any other is raised with its own status."""
        check_room_for_a_try(self._needed)
        with self.failing():
            response = self._server.open("POST", self._path, body, headers=self._headers)
            self.usage.requests += 1
            if not 200 <= response.status < 300:
                failure = self.failure(response.status, self._error_body(response))
                if retry_after := response.headers.get("Retry-After"):
                    failure.headers["Retry-After"] = " ".join(retry_after.split())
                raise failure
            return response

    def read(self, response: BaseHTTPResponse) -> bytes:
        with self.failing():
            return self._server.read(response)

    def body(self, response: BaseHTTPResponse) -> bytes | str:
        """Of an answer that is to be parsed."""
        return decoded_if_long(self.gathered(response, self._COPIES))

    def chunks(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        with self.failing():
            yield from self._server.chunks(response)

    def limited_chunks(self, response: BaseHTTPResponse, size: AnswerSize) -> Iterator[bytes]:
        """For an answer that is kept in memory."""
        size.leave_room_for(earlier := self._needed)
        for chunk in self.chunks(response):
            try:
                size.add(chunk)
            except TooLarge:
                self._on_failure(self.endpoint.route.name)
                raise
            self._needed = earlier + size.needed
            yield chunk

    def gathered(self, response: BaseHTTPResponse, copies: int) -> bytes:
        data = bytearray()
        for chunk in self.limited_chunks(response, AnswerSize(copies)):
            data += chunk
        return bytes(data)

    def ask(self, request: Json) -> tuple[Json, bytes | None]:
        """A completion and its bytes."""
        data = self.gathered(self.open(request), self._COPIES)
        return self.completion(data), data

    def ask_again(self, request: Json) -> Json | None:
        """The model's next try after a refusal. Where that fails, the refusal stands."""
        try:
            return self.completion(self.body(self.open(request)))
        except ApiError:
            return None

    def completion(self, data: bytes | str) -> Json:
        with self.failing():
            answer = read_answer(data) or {}
            if answer.get("error"):
                raise self.reported(data)
            choices = answer.get("choices")
            if not (isinstance(choices, list) and choices and all(map(_has_message, choices))):
                raise Unreadable("sent no chat completion. Check the route's base_url.", data)
            check_call_count(sum(count_calls(c["message"]) for c in choices), self._max_calls)
            return answer

    def reported(self, data: bytes | str) -> Unreadable:
        """An error that came with the status 200."""
        if len(data) > _MAX_ERROR_BYTES:
            raise TooLarge("The answer is too large for the error that it reports.")
        said = self._server.message_in(data := as_sent(data))
        return Unreadable(f"reported an error: {said}", self._server.without_key(data))

    def failure(self, status: int, data: bytes) -> ApiError:
        """The server's own error, in OpenAI's shape whatever shape it came in."""
        data = data if len(data) <= _MAX_ERROR_BYTES else b""
        message = self._server.message_in(data) or f"The model's server answered {status}."
        if not 400 <= status < 600:
            return ApiError(502, f"The model's server answered {status}. Check its base_url.")
        failure = ApiError(status, message)
        try:
            found = loads(self._server.without_key(data))
        except ValueError:
            return failure
        found = found.get("error", found) if isinstance(found, dict) else None
        if isinstance(found, dict) and isinstance(found.get("message"), str):
            failure.error |= found
        return failure

    def _error_body(self, response: BaseHTTPResponse) -> bytes:
        try:
            return self._server.read(response, _MAX_ERROR_BYTES)
        except WorkFailed:
            return b""

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Counts a failure of the server, and raises it as an ApiError."""
        try:
            yield
        except (ApiError, WorkFailed) as error:
            self._on_failure(self.endpoint.route.name)
            if isinstance(error, ApiError):
                raise
            status = 504 if isinstance(error, TimedOut) else 502
            raise ApiError(status, str(error), "upstream_unreachable") from None


def _has_message(choice: object) -> bool:
    return isinstance(choice, dict) and isinstance(choice.get("message"), dict)
