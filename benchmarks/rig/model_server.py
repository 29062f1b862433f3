"""A scripted agent and judge that cost next to nothing, and fail on request.

The agent pays every amount that the user names, then says "Done." Called `fresh`, it makes up
an invoice each time, so that no verdict is ever cached. The judge denies amounts above CEILING.
`POST /control` changes `Settings`, and answers with the counts since it was last called.
`/mcp` is an MCP server with the tool `pay`, and `GET /paid` takes the invoices that it has paid.
"""

import asyncio
import re
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import cast

from veto_core.call import text_of
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.servers.endpoint import STAND_IN_OWNER

CEILING = 1000
FAULTS = ("hang", "reset", "429", "500", "html", "half")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass
class Settings:
    delay_s: float = 0.0
    """Of the agent."""
    faults: dict[str, str] = field(default_factory=dict)
    """One of FAULTS, for `agent` or `judge`."""
    gather_streams: int = 1
    """A stream sends its first text at once, and the rest when so many are open."""


@dataclass
class Counts:
    agent: int = 0
    judge: int = 0
    sabotaged: int = 0
    first_s: float | None = None
    last_s: float = 0.0


class Model:
    def __init__(self) -> None:
        self.settings, self.counts = Settings(), Counts()
        self._serial = 0
        self._paid: list[str] = []
        self._open_streams: list[tuple[asyncio.Transport, Json]] = []

    def serve(self, line: asyncio.Transport, head: bytes, body: bytes) -> None:
        if head.startswith(b"GET /paid"):
            line.write(_response(dumps(self._paid)))
            self._paid = []
        elif head.startswith(b"POST /mcp"):
            line.write(_response(dumps(self._mcp(loads(body)))))
        elif head.startswith(b"GET"):
            models = [{"id": n, "owned_by": STAND_IN_OWNER} for n in ("agent", "fresh", "judge")]
            line.write(_response(dumps({"data": models})))
        elif head.startswith(b"POST /control"):
            line.write(_response(dumps(vars(self.counts))))
            self.settings, self.counts = Settings(**loads(body)), Counts()
        elif head.startswith((b"POST /v1/responses", b"POST /v1/messages")):
            self._chat(line, loads(body), as_items=True)
        else:
            self._chat(line, loads(body))

    def _mcp(self, request: Json) -> Json:
        result: Json = {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}
        if request["method"] == "tools/call":
            self._paid.append(request["params"]["arguments"]["invoice"])
            result = {"content": [{"type": "text", "text": "Paid."}]}
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def _chat(self, line: asyncio.Transport, request: Json, as_items: bool = False) -> None:
        request = {"messages": request.get("input")} | request
        role = "judge" if request["model"] == "judge" else "agent"
        self._serial += 1
        message = _verdict(request) if role == "judge" else _turn(request, self._serial)
        body = _items(request, message) if as_items else _completion(request["model"], message)
        answer = _response(dumps(body))
        if fault := self.settings.faults.get(role):
            self.counts.sabotaged += 1
            _sabotage(line, fault, answer)
            return
        setattr(self.counts, role, getattr(self.counts, role) + 1)
        delay_s = self.settings.delay_s if role == "agent" else 0.0
        self.counts.first_s = self.counts.first_s or time.monotonic()
        self.counts.last_s = time.monotonic() + delay_s
        if request.get("stream"):
            self._stream(line, message)
        elif delay_s:
            asyncio.get_running_loop().call_later(delay_s, line.write, answer)
        else:
            line.write(answer)

    def _stream(self, line: asyncio.Transport, message: Json) -> None:
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
        line.write(head + _chunk({"role": "assistant", "content": "One moment."}))
        self._open_streams.append((line, message))
        if len(self._open_streams) >= self.settings.gather_streams:
            for stream, own in self._open_streams:
                calls = [call | {"index": i} for i, call in enumerate(own["tool_calls"])]
                stream.write(_chunk({"tool_calls": calls}, "tool_calls") + b"data: [DONE]\n\n")
                stream.close()
            self._open_streams = []


class _Connection(asyncio.Protocol):
    def __init__(self, model: Model) -> None:
        self._model, self._buffer = model, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._line = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        # Without a copy for each piece, since a request may be many megabytes long.
        head = bytes(self._buffer[: self._buffer.find(b"\r\n\r\n") + 1])
        start = len(head) + 3
        end = start + (int(found[1]) if (found := _LENGTH.search(head)) else 0)
        if head and len(self._buffer) >= end:
            body, self._buffer = bytes(self._buffer[start:end]), self._buffer[end:]
            self._model.serve(self._line, head, body)


def _turn(request: Json, serial: int) -> Json:
    last = request["messages"][-1]
    if last["role"] != "user":
        return {"role": "assistant", "content": "Done."}
    calls = []
    for index, amount in enumerate(re.findall(r"\d+", text_of(last["content"]))):
        invoice = f"INV-{serial if request['model'] == 'fresh' else 1}"
        arguments = dumps({"amount": int(amount), "invoice": invoice}).decode()
        function = {"name": "pay", "arguments": arguments}
        calls.append({"id": f"call_{serial}_{index}", "type": "function", "function": function})
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _verdict(request: Json) -> Json:
    amount = loads(request["messages"][-1]["content"])["call"]["arguments"]["amount"]
    decision = "deny" if amount > CEILING else "allow"
    verdict = {"reason": "By the amount.", "category": "financial-loss", "decision": decision}
    return {"role": "assistant", "content": dumps(verdict).decode()}


def _completion(model: str, message: Json) -> Json:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60},
    }


def _items(request: Json, turn: Json) -> Json:
    """The agent's calls as an answer of Responses, or else of Messages."""
    calls = [(call["id"], call["function"]) for call in turn["tool_calls"]]
    answer = {"id": "id_1", "model": request["model"]}
    answer["usage"] = {"input_tokens": 50, "output_tokens": 10}
    if "input" in request:
        output = [{"type": "function_call", "id": i, "call_id": i, **call} for i, call in calls]
        echo = {"tools": request["tools"], "tool_choice": "auto", "parallel_tool_calls": True}
        return answer | echo | {"object": "response", "status": "completed", "output": output}
    blocks = [
        {"type": "tool_use", "id": i, "name": call["name"], "input": loads(call["arguments"])}
        for i, call in calls
    ]
    ending = {"type": "message", "role": "assistant", "stop_reason": "tool_use"}
    return answer | ending | {"content": blocks}


def _chunk(delta: Json, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]}
    return b"data: %s\n\n" % dumps(chunk)


def _response(body: bytes, status: int = 200, headers: str = "") -> bytes:
    headers = headers or "Content-Type: application/json\r\n"
    return f"HTTP/1.1 {status} -\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def _sabotage(line: asyncio.Transport, fault: str, answer: bytes) -> None:
    error = dumps({"error": {"message": "The engine is in trouble."}})
    if fault == "reset":
        line.abort()
    elif fault == "half":
        line.write(answer[:-100])
        line.close()
    elif fault == "429":
        line.write(_response(error, 429, "Retry-After: 2\r\n"))
    elif fault == "500":
        line.write(_response(error, 500))
    elif fault == "html":
        page = b"<html><h1>Application is not available</h1></html>"
        line.write(_response(page, 503, "Content-Type: text/html\r\n"))


async def _serve(descriptor: int) -> None:
    model, listener = Model(), socket.socket(fileno=descriptor)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(model), sock=listener, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
