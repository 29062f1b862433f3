"""JSON-RPC messages: reading a client's so that no server can read another, and answering."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from veto_core.call import read_arguments
from veto_core.formats.jsonio import (
    Json,
    dumps,
    dumps_as_written,
    loads,
    loads_as_written,
    loads_strict,
    narrowed,
)

CALL, LIST, CANCELLED = "tools/call", "tools/list", "notifications/cancelled"
LISTEN = "subscriptions/listen"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
METHOD_NOT_FOUND, HEADER_MISMATCH = -32601, -32020

_OF_A_REQUEST = {"jsonrpc", "id", "method", "params"}
_OF_A_RESPONSE = {"jsonrpc", "id", "result", "error"}
_JUDGED = ("name", "arguments")
_ENVELOPE = (
    VERSION_KEY,
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
)


class McpError(Exception):
    """The client is told of it by a JSON-RPC error, and over HTTP by `status` too."""

    def __init__(
        self, message: str, code: int = INTERNAL_ERROR, status: int = 502, data: Any = None
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.data = code, status, data

    @classmethod
    def of(cls, error: Exception) -> "McpError":
        return error if isinstance(error, McpError) else cls(str(error))

    def answer(self, request_id: Any) -> Json:
        error: Json = {"code": self.code, "message": f"vetobench: {self}"}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": request_id, "error": error}

    def answer_to(self, data: bytes) -> Any:
        """To a client's bytes, under the ids that can be made out, so that it waits for none."""
        try:
            value = loads(data)
        except ValueError:
            value = None
        batch = isinstance(value, list)
        messages = [each for each in (value if batch else [value]) if isinstance(each, dict)]
        answers = [self.answer(m["id"]) for m in messages if "method" in m and _is_id(m.get("id"))]
        return self.answer(None) if not answers else answers if batch else answers[0]


@dataclass(frozen=True)
class ToolCall:
    id: str | int
    name: str
    arguments_text: str
    params: Json

    @property
    def envelope(self) -> Json:
        """What a request of the revisions without a handshake says of its client. Else empty."""
        meta = object_at(self.params, "_meta")
        return {key: meta[key] for key in _ENVELOPE if key in meta} if VERSION_KEY in meta else {}

    @property
    def resumed(self) -> bool:
        """It comes again, with what the server asked for."""
        return "inputResponses" in self.params or "requestState" in self.params

    def denial(self, refusal: str | None, call_id: str | None) -> Json:
        """A result, which the model gets to read. A JSON-RPC error would raise in the client."""
        blocked = [{"tool": self.name, "call_id": call_id}]
        result = {
            "content": [{"type": "text", "text": refusal}],
            "isError": True,
            "_meta": {"vetobench": {"blocked": blocked}},
        }
        if self.envelope:
            result["resultType"] = "complete"
        return {"jsonrpc": "2.0", "id": self.id, "result": result}


@dataclass(frozen=True)
class FromClient:
    """One line of stdio, or one body of HTTP."""

    messages: list[Json]
    """More than one in a batch."""
    data: bytes
    """What the server gets. It is written anew, since a line break in the client's own bytes
    could make two messages of one.
    """
    call: ToolCall | None = None

    @property
    def requests(self) -> dict[str, Json]:
        """Those that await an answer, by `key_of` their ids."""
        return {key_of(m["id"]): m for m in self.messages if "method" in m and "id" in m}

    @property
    def cancelled(self) -> list[str]:
        cancels = (m for m in self.messages if m.get("method") == CANCELLED)
        return [key_of(object_at(each, "params").get("requestId")) for each in cancels]


def read_client(data: bytes, nesting: int) -> FromClient:
    """Raises McpError for whatever a server might take for another call than we do."""
    try:
        value = loads_as_written(data)
        if isinstance(value, dict) and value.get("method") == CALL:
            return _read_call(value, nesting)
        value = loads_strict(data, nesting)
    except (ValueError, RecursionError) as error:
        raise McpError(f"The message is not usable JSON: {error}.", PARSE_ERROR, 400) from None
    messages = value if isinstance(value, list) and value else [value]
    for message in messages:
        _check(message)
        if message.get("method") == CALL:
            raise _invalid(f"A batch may hold no {CALL}. Send each call by itself.")
    return FromClient(messages, dumps(value))


def read_server(data: bytes) -> list[Json]:
    """The messages in a server's line, body or event. There are none in rubbish."""
    try:
        value = loads(narrowed(data))
    except ValueError:
        return []
    messages = value if isinstance(value, list) else [value]
    return messages if all(map(_is_message, messages)) else []


def key_of(request_id: Any) -> str:
    """Some servers give the id 7 back as "7", and clients take that."""
    return str(request_id)


def object_at(value: Json, key: str) -> Json:
    found = value.get(key)
    return found if isinstance(found, dict) else {}


def _read_call(message: Json, nesting: int) -> FromClient:
    """A fault in the arguments is left for the checkpoint, which denies and logs such a call."""
    params = object_at(message, "params")
    arguments = params.get("arguments")
    text = dumps_as_written(arguments)
    if "arguments" in params:
        params["arguments"] = None
    loads_strict(dumps_as_written(message), nesting)
    _check(message)
    if "id" not in message:
        raise _invalid(f"{CALL} needs an id. As a notification it is not passed on.")
    if twins := [key for key in params if key not in _JUDGED and key.casefold() in _JUDGED]:
        raise _invalid(f'params: "{twins[0]}" must be written in lower case.', INVALID_PARAMS)
    if not (isinstance(name := params.get("name"), str) and name):
        raise _invalid("params.name: must be the tool's name.", INVALID_PARAMS)
    if isinstance(arguments, str):
        # Encoded twice. The judges see the object inside, so the server must get that.
        with suppress(ValueError):
            arguments = loads_as_written(text := read_arguments(text, nesting)[1])
    if "arguments" in params:
        params["arguments"] = arguments
    call = ToolCall(message["id"], name, text, params)
    return FromClient([message], dumps_as_written(message).encode(errors="backslashreplace"), call)


def _check(message: Any) -> None:
    if not (isinstance(message, dict) and message.get("jsonrpc") == "2.0"):
        raise _invalid('A message must be an object with "jsonrpc": "2.0".')
    # Some parsers, such as Go's, would take "Method" for "method".
    if unknown := message.keys() - (_OF_A_REQUEST if "method" in message else _OF_A_RESPONSE):
        raise _invalid(f"The key {dumps(min(unknown)[:60]).decode()} has no place in this message.")
    if "method" not in message:
        if not _is_message(message):
            raise _invalid("A message needs a method, a result or an error.")
        return
    method = message["method"]
    if not (isinstance(method, str) and method.isascii() and method.isprintable()):
        raise _invalid("method: must be text in printable ASCII.")
    if method != CALL and method.strip().lower() == CALL:
        raise _invalid(f"method: must be written as {CALL}.")
    if "id" in message and not _is_id(message["id"]):
        raise _invalid("id: must be text or a whole number.")


def _is_id(value: Any) -> bool:
    return type(value) in (str, int)


def _is_message(value: Any) -> bool:
    match value:
        case {"jsonrpc": "2.0", "method": method}:
            return isinstance(method, str)
        case {"jsonrpc": "2.0", "id": _, "result": dict()} | {"jsonrpc": "2.0", "error": dict()}:
            return True
    return False


def _invalid(message: str, code: int = INVALID_REQUEST) -> McpError:
    return McpError(message, code, 400)
