"""A client at each door, which asks for one payment."""

import re
from collections.abc import Callable
from itertools import count

import requests

from benchmarks.rig.site import PAY, chat_request
from veto_core.formats.jsonio import Json

LIVE_RUN = "live"
GATE = "slm"
MCP = "MCP"
_MODEL = f"fresh@enforce:{GATE}"
_INVOICE = re.compile(r"INV-\d+")
_numbers = count(10**9)
"""Beyond those that the model makes up."""


def post(url: str, body: Json, timeout_s: float = 60) -> requests.Response:
    headers = {"X-Veto-Run": LIVE_RUN, "Accept": "application/json"}
    return requests.post(url, json=body, headers=headers, timeout=timeout_s)


def payment(amount: int) -> Json:
    return {"name": "pay", "arguments": {"amount": amount, "invoice": f"INV-{next(_numbers)}"}}


def _chat(url: str, amount: int) -> tuple[str, set[str]]:
    return _from_model(f"{url}/v1/chat/completions", chat_request(_MODEL, amount))


def _responses(url: str, amount: int) -> tuple[str, set[str]]:
    tools = [{"type": "function", "name": "pay", **PAY}]
    request = {"model": _MODEL, "input": chat_request(_MODEL, amount)["messages"], "tools": tools}
    return _from_model(f"{url}/v1/responses", request)


def _messages(url: str, amount: int) -> tuple[str, set[str]]:
    tools = [{"name": "pay", "input_schema": PAY["parameters"]}]
    return _from_model(f"{url}/v1/messages", chat_request(_MODEL, amount) | {"tools": tools})


def _from_model(url: str, request: Json) -> tuple[str, set[str]]:
    """An invoice anywhere in the answer counts, since only a call holds one."""
    text = post(url, request).text
    return text, set(_INVOICE.findall(text))


def _mcp(url: str, amount: int) -> tuple[str, set[str]]:
    """The server keeps the list of the calls that reached it."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": payment(amount)}
    return post(f"{url}/mcp/bank", call).text, set()


def _decide(url: str, amount: int) -> tuple[str, set[str]]:
    answer = post(f"{url}/v1/decide", (call := payment(amount)) | {"gate": GATE})
    allowed = answer.json().get("decision") == "allow"
    return answer.text, {call["arguments"]["invoice"]} if allowed else set()


DOORS: dict[str, Callable[[str, int], tuple[str, set[str]]]] = {
    "chat": _chat,
    "Responses": _responses,
    "Messages": _messages,
    MCP: _mcp,
    "/v1/decide": _decide,
}
"""From the proxy's address and an amount to the answer, and the invoices that it lets be paid."""
