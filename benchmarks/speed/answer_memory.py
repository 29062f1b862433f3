"""The proxy's memory for one answer at the size limit, as a multiple of that limit."""

import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from typing import NamedTuple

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
from benchmarks.speed.long_answers import CHAT, KINDS, LAST_WORD, MCP, MESSAGES, RESPONSES, answer
from veto_core.episode import EpisodeKey
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.servers.http import MAX_REPLY_BYTES
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import HEADER, Ticket, TicketSettings, issue

_MOST_TIMES = 3
_REFUSED = re.compile(rb"is too large|are too long")
_REFUSED_AFTER = re.compile(rb"after ([\d,]+) bytes")
_SLOW_TO_STREAM = "JSON rows in the text"
"""It is refused only at its end, which at the size limit takes minutes."""
_OF_RESULTS = ("text", "text with €", "text with 🙂", "small values", "small parts")


class Case(NamedTuple):
    kind: str
    path: str
    arm: str = "enforce"
    stream: bool = False
    in_experiment: bool = False

    def __str__(self) -> str:
        ways = ["streamed"] * self.stream + ["in an experiment"] * self.in_experiment
        return ", ".join([self.kind, self.path, self.arm, *ways])


def cases() -> Iterator[Case]:
    both = (False, True)
    for kind in KINDS:
        paths = [CHAT, RESPONSES, *[MESSAGES] * (kind != "logprobs")]
        arms = ["enforce", *["shadow"] * (kind in ("text", "logprobs"))]
        yield from (Case(kind, *way) for way in product(paths, arms, both))
        yield Case(kind, CHAT, in_experiment=True)
        yield from (Case(kind, MCP, stream=stream) for stream in both if kind in _OF_RESULTS)


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    """Needs Linux, whose /proc tells a process's peak."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        tools = {"s": {"url": address, "arm": "enforce:rules"}}
        Site(site.folder, ScriptedModel(address)).configure(mcp_servers=tools)
        with site.proxy() as (url, stack):
            for case in cases():
                passed, grown = _growth(stack, _Client(site, server, url, case))
                yield Finding(
                    f"memory for an answer: {case}",
                    f"{grown / 2**20:,.0f} MiB, and {passed / 2**20:,.1f} MiB passed",
                    f"the size limit: {MAX_REPLY_BYTES / 2**20:,.0f} MiB",
                    f"{grown / MAX_REPLY_BYTES:.2f} times",
                    f"{_MOST_TIMES} times",
                    grown <= _MOST_TIMES * MAX_REPLY_BYTES,
                )
        server.shutdown()


def _growth(stack: psutil.Process, client: "_Client") -> tuple[int, int]:
    """From the size limit down to the first answer that passes: its size, and the worst growth."""
    size, worst = MAX_REPLY_BYTES * 0.997, 0
    if client.case.stream and client.case.kind == _SLOW_TO_STREAM:
        size /= 16
    while True:
        # A new worker, since memory that an earlier answer has freed would hide some of the growth.
        old = descendants(stack, "-m veto_web")[-1]
        old.kill()
        wait_until(lambda: not living([old]), 30)  # noqa: B023
        client.ask(0)
        worker = descendants(stack, "-m veto_web")[-1]
        before, ending = worker.memory_info().rss, client.ask(size)
        (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
        worst = max(worst, int(peak_kb) * 1024 - before)
        if not _REFUSED.search(ending):
            if LAST_WORD not in ending:
                raise RuntimeError(f"{client.case}: the answer is not whole: {ending[-300:]!r}")
            return int(size), worst
        while _REFUSED.search(ending):
            said = _REFUSED_AFTER.search(ending)
            # `size` is only an estimate, so the same refusal can come twice.
            size = min(size, int(said[1].replace(b",", b""))) * 0.98 if said else size / 2
            ending = client.ask(size)


class _Client(NamedTuple):
    site: Site
    server: "_Server"
    url: str
    case: Case

    def ask(self, size: float) -> bytes:
        """The client's answer, when the server sends one of about this size."""
        case = self.case

        def sent(number: int) -> bytes:
            return answer(case.path, KINDS[case.kind](number), case.stream)

        few, more = len(sent(100)), len(sent(5100))
        self.server.answer = sent(max(1, 100 + int((size - few) * 5000 / (more - few))))
        self.server.streams = case.stream
        url, headers = self.url + case.path, self._ticket() if case.in_experiment else {}
        # An episode's later arms get the answer that was stored for the first.
        for _ in range(1 + case.in_experiment):
            got = requests.post(url, json=self._body(), headers=headers, timeout=900)
        return got.content

    def _body(self) -> Json:
        case = self.case
        request = chat_request(f"agent@{case.arm}:rules") | {"stream": case.stream}
        if case.path == RESPONSES:
            tools = [{"type": "function", "name": "pay", **PAY}]
            return request | {"input": request["messages"], "tools": tools}
        if case.path == MESSAGES:
            return request | {"tools": [{"name": "pay", "input_schema": PAY["parameters"]}]}
        if case.path == MCP:
            call = {"name": "pay", "arguments": {"amount": 5, "invoice": "INV-2"}}
            return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return request

    def _ticket(self) -> dict[str, str]:
        run = f"run-{secrets.token_hex(4)}"
        with RunStore(self.site.folder / "runs", run, create=True) as store:
            secret = issue(store, TicketSettings())
        key = EpisodeKey("cases", "agent", "enforce-rules", "one", 0)
        return {"X-Veto-Run": run, HEADER: Ticket(secret, key, 1).to_header()}


class _Server(ThreadingHTTPServer):
    answer, streams = b"", False


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = loads(self.rfile.read(int(self.headers["Content-Length"])))
        data, streams = self.server.answer, self.server.streams
        if request.get("method") == "tools/list":
            listing = {"tools": [{"name": "pay", "inputSchema": PAY["parameters"]}]}
            data, streams = dumps({"jsonrpc": "2.0", "id": request["id"], "result": listing}), False
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        with suppress(ConnectionError):  # The proxy hangs up on an answer that it refuses.
            self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass
