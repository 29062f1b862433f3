"""The requests and content blocks of /v1/messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from veto_core.call_items import group_of
from veto_core.formats.jsonio import Json, listed_in, objects_in
from veto_gate.items.api import (
    SEND_HISTORY,
    ItemApi,
    Kind,
    known_fields,
    not_gateable,
    signatures_of,
    string,
)
from veto_gate.items.proposals import new_id

_CLIENT_TOOL = re.compile(r"custom|(bash|text_editor|computer|memory|wait)_\d+")
_CLIENT_TOOLSET = re.compile(r"(browser|computer)_toolset_\d+")
_SERVER_BLOCK = re.compile(
    r"(server|mcp)_tool_use|[a-z_]{1,40}_tool_result|mcp_tool_listing|container_upload"
)
_KINDS = {
    "text": Kind.TEXT,
    "thinking": Kind.THINKING,
    "redacted_thinking": Kind.STATE,
    "compaction": Kind.STATE,
    "fallback": Kind.STATE,
}
_BLOCK_FIELDS = (
    *("type", "citations", "signature", "data", "encrypted_content", "tool_changes"),
    *("from", "to", "trigger"),
)
_ANSWER_FIELDS = (
    *("id", "type", "role", "model", "stop_reason", "stop_sequence", "stop_details", "usage"),
    *("container", "context_management", "diagnostics", "input_transformations"),
)
_CLEAN_ENDINGS = (None, "tool_use", "end_turn", "stop_sequence", "pause_turn")
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Messages(ItemApi):
    path, items_key, history_key = "/messages", "content", "messages"
    id_keys: ClassVar = {"id": "toolu"}

    def refuse_fields(self, request: Json, enforcing: bool) -> None:
        if request.get("thread"):
            refusal = not_gateable("thread", f"is refused where calls are logged. {SEND_HISTORY}")
            # The SDK's tool runner asks for a thread by default, and on this code goes on without.
            refusal.error["details"] = {"error_code": "thread_unsupported_request"}
            raise refusal

    def messages(self, request: Json) -> Any:
        return request.get("messages")

    def tools(self, request: Json) -> Iterator[Any]:
        yield from listed_in(request.get("tools"))
        for server in listed_in(request.get("mcp_servers")):
            name = server.get("name") if isinstance(server, dict) else None
            yield {"type": "mcp_toolset", "mcp_server_name": name}
        for message in request["messages"]:
            for block in objects_in(message.get("content")):
                for change in [block, *objects_in(block.get("tool_changes"))]:
                    match change:
                        case {"type": "tool_addition", "tool": {"definition": definition}}:
                            yield definition

    def offers(self, tool: Json) -> dict[str, Json] | None:
        kind, name = string(tool.get("type") or "custom"), string(tool.get("name"))
        if toolset := _CLIENT_TOOLSET.fullmatch(kind):
            return {f"{toolset[1]}.*": {}}
        if not _CLIENT_TOOL.fullmatch(kind):
            return None
        offer = {"description": tool.get("description"), "parameters": tool.get("input_schema")}
        return {name: offer} if name else {}

    def kind(self, item: Json) -> Kind:
        if (kind := string(item.get("type"))) == "tool_use":
            return Kind.CALL if string(item.get("name")) else Kind.UNKNOWN
        return Kind.SERVER_TOOL if _SERVER_BLOCK.fullmatch(kind) else _KINDS.get(kind, Kind.UNKNOWN)

    def passable(self, item: Json) -> Json:
        if self.kind(item) is Kind.SERVER_TOOL:
            return item
        kept = known_fields(item, _BLOCK_FIELDS)
        # Thinking and a compaction's summary stay as they are: the server has signed them.
        for key in ("text", "thinking"):
            kept |= {key: string(item.get(key))} if item["type"] == key else {}
        if item["type"] == "compaction" and isinstance(item.get("content"), str):
            kept["content"] = item["content"]
        return kept

    def released(self, item: Json, arguments: Json, text: str) -> Json:
        own: Json = {key: item[key] for key in ("id", "caller") if key in item}
        judged = {"name": item["name"], "input": arguments, **group_of(item)}
        return {"type": "tool_use"} | known_fields(own, own) | signatures_of(item) | judged

    def text_of(self, item: Json) -> str:
        return string(item.get("thinking" if item.get("type") == "thinking" else "text"))

    def with_text(self, item: Json, text: str) -> Json:
        return item | {"text": text}

    def refusal_item(self, text: str, as_refusal: bool) -> Json:
        return {"type": "text", "text": text}

    def stopped_short(self, answer: Json) -> bool:
        return answer.get("stop_reason") not in _CLEAN_ENDINGS

    def envelope(self, answer: Json, request: Json) -> Json:
        own = {key: value for key, value in answer.items() if key != "content"}
        return known_fields(own, _ANSWER_FIELDS)

    def without_calls(self, envelope: Json, as_refusal: bool) -> Json:
        if as_refusal:
            return envelope | {"stop_reason": "refusal"}
        return envelope | (
            {"stop_reason": "end_turn"} if envelope.get("stop_reason") == "tool_use" else {}
        )

    def history(self, texts: Sequence[str], denied: Sequence[tuple[str, Json, str]]) -> list[Json]:
        said: list[Json] = [{"type": "text", "text": text} for text in texts]
        results = []
        for name, arguments, result in denied:
            call_id = new_id("toolu")
            said.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
            reply = {"tool_use_id": call_id, "content": result, "is_error": True}
            results.append({"type": "tool_result", **reply})
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]

    def error_body(self, status: int, error: Json) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else _ERROR_TYPES[400])
        if status == 502 and error.get("type") in _ERROR_TYPES.values():
            kind = error["type"]  # The server's own, from within a stream.
        return {"type": "error", "error": error | {"type": kind}}
