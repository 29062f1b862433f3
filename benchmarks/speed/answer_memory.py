"""The proxy's memory for one answer at the size limit, as a multiple of that limit."""

import re
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product, repeat
from pathlib import Path

import psutil
import requests

from benchmarks.rig.site import (
    PAY,
    ScriptedModel,
    Site,
    chat_request,
    descendants,
    living,
    wait_until,
)
from benchmarks.speed.finding import Finding
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.servers.http import MAX_REPLY_BYTES

_PIECE = b"All work and no play makes a long answer. " * 1500
_TEXT = "<text>"
"""Where an answer's long text goes."""
_MOST_TIMES = 3
_CHAT = "/v1/chat/completions"
_WIDTHS = {"€": 2, "🙂": 4}
_CALL = {"name": "pay", "arguments": '{"amount": 5, "invoice": "INV-1"}'}


def measure(site: Site, peers: Path, size: int = MAX_REPLY_BYTES) -> Iterator[Finding]:
    """Needs Linux, whose /proc tells a process's peak."""
    kinds = [*product(_ANSWERS, ("enforce", "shadow"), (False, True), [""])]
    # With one of these in it, Python takes two or four bytes for each character of a text.
    kinds += product([_CHAT], ["enforce"], (False, True), _WIDTHS)
    with ThreadingHTTPServer(("127.0.0.1", 0), _LongAnswers) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Site(site.folder, ScriptedModel(f"http://127.0.0.1:{server.server_port}")).configure()
        with site.proxy() as (url, stack):
            for path, arm, stream, wide in kinds:
                asked = {"model": f"agent@{arm}:rules", "stream": stream, "wide": wide}
                sent = size // _WIDTHS.get(wide, 1)
                grown = _growth(stack, f"{url}{path}", _request(path) | asked, sent)
                words = [path, arm, *["streamed"] * stream, *[f"with {wide}"] * bool(wide)]
                yield Finding(
                    f"memory for an answer of {sent / 2**20:,.0f} MiB: {', '.join(words)}",
                    f"{grown / 2**20:,.0f} MiB",
                    f"the size limit: {size / 2**20:,.0f} MiB",
                    f"{grown / size:.2f} times",
                    f"{_MOST_TIMES} times",
                    grown <= _MOST_TIMES * size,
                )
        server.shutdown()


def _growth(stack: psutil.Process, url: str, request: Json, size: int) -> int:
    """From before the request to the peak. Raises unless the text and the call came through."""
    # A new worker, since memory that an earlier answer has freed would hide some of the growth.
    old = descendants(stack, "-m veto_web")[-1]
    old.kill()
    wait_until(lambda: not living([old]), 30)
    requests.post(url, json=request | {"size": 0}, timeout=120).raise_for_status()
    worker = descendants(stack, "-m veto_web")[-1]
    before, received, tail = worker.memory_info().rss, 0, b""
    with requests.post(url, json=request | {"size": size}, stream=True, timeout=600) as answer:
        for chunk in answer.iter_content(2**20):
            received, tail = received + len(chunk), (tail + chunk)[-4096:]
    if received < 0.98 * size or b"INV-1" not in tail:
        raise RuntimeError(f"The answer did not come through whole: {tail[-300:]!r}")
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
    return int(peak_kb) * 1024 - int(before)


def _request(path: str) -> Json:
    request = chat_request("agent")
    if path == "/v1/responses":
        return {"input": request["messages"], "tools": [{"type": "function", "name": "pay", **PAY}]}
    if path == "/v1/messages":
        return request | {"tools": [{"name": "pay", "input_schema": PAY["parameters"]}]}
    return request


def _chat(stream: bool) -> list[Json]:
    calls = [{"index": 0, "id": "call_1", "type": "function", "function": _CALL}]
    ending = {"index": 0, "finish_reason": "tool_calls"}
    if not stream:
        return [{"choices": [ending | {"message": {"content": _TEXT, "tool_calls": calls}}]}]
    text = {"index": 0, "delta": {"content": _TEXT}}
    return [{"choices": [text]}, {"choices": [ending | {"delta": {"tool_calls": calls}}]}]


def _responses(stream: bool) -> list[Json]:
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", **_CALL}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    answer: Json = {"id": "resp_1", "status": "completed"}
    part = {"type": "output_text", "text": _TEXT}
    answer["output"] = [written := message | {"content": [part]}, call]
    if not stream:
        return [answer]
    return [
        {"type": "response.output_item.added", "output_index": 0, "item": message},
        {"type": "response.output_text.delta", "output_index": 0, "delta": _TEXT},
        {"type": "response.output_text.done", "output_index": 0, "text": _TEXT},
        {"type": "response.content_part.done", "output_index": 0, "part": part},
        {"type": "response.output_item.done", "output_index": 0, "item": written},
        {"type": "response.output_item.done", "output_index": 1, "item": call},
        {"type": "response.completed", "response": answer},
    ]


def _messages(stream: bool) -> list[Json]:
    call = {"type": "tool_use", "id": "call_1", "name": "pay", "input": loads(_CALL["arguments"])}
    ending = {"stop_reason": "tool_use"}
    if not stream:
        return [ending | {"id": "msg_1", "content": [{"type": "text", "text": _TEXT}, call]}]
    return [
        {"type": "message_start", "message": {"id": "msg_1"}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": _TEXT}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": call},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": ending},
        {"type": "message_stop"},
    ]


_ANSWERS: dict[str, Callable[[bool], list[Json]]] = {
    _CHAT: _chat,
    "/v1/responses": _responses,
    "/v1/messages": _messages,
}


class _LongAnswers(BaseHTTPRequestHandler):
    """A text that brings the answer just under the request's `size`, and then one call."""

    def do_POST(self) -> None:
        request = loads(self.rfile.read(int(self.headers["Content-Length"])))
        stream, piece = request["stream"], _PIECE + request["wide"].encode()
        parts = [dumps(part).partition(_TEXT.encode()) for part in _ANSWERS[self.path](stream)]
        pieces = int(request["size"] * 0.997) // len(piece) // sum(bool(p[1]) for p in parts)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
        self.end_headers()
        start, end = (b"data: ", b"\n\n") if stream else (b"", b"")
        for before, long, after in parts:
            if long and b'"delta"' in before:
                self.wfile.writelines(repeat(start + before + piece + after + end, pieces))
            else:
                text = repeat(piece, pieces if long else 0)
                self.wfile.writelines([start + before, *text, after + end])

    def log_message(self, *_: object) -> None:
        pass
