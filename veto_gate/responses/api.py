"""The requests and items of /v1/responses."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from veto_core.call_items import BOOKKEEPING, group_of, name_of
from veto_core.formats.jsonio import Json, dumps, listed_in, objects_in
from veto_gate.answer_size import joined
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

_CLIENT_TOOLS = {
    "computer": ["computer"],
    "computer_use_preview": ["computer"],
    "local_shell": ["local_shell"],
    "shell": ["shell"],
    "apply_patch": ["apply_patch"],
    "tool_search": ["tool_search"],
    "video_read": ["video_read", "video_metadata"],
}
"""Built-in tools that the client can run, with the names of their calls."""
_BUILT_IN_CALLS = {f"{name}_call" for names in _CLIENT_TOOLS.values() for name in names}
_NAMED_CALLS = ("function_call", "custom_tool_call", "mcp_approval_request")
_RUN_AS_TOLD = ("tool_search", "video_read", "video_metadata")
_SERVER_ITEMS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "clock_call", "clock_call_output", "program", "program_output"),
    *("shell_call_output", "tool_search_output", "additional_tools"),
    *("video_read_call_output", "video_metadata_call_output"),
)
_STATE_ITEMS = ("compaction", "reasoning_deadline", "current_time_reminder", "configuration_update")
_ITEM_FIELDS = (
    *("type", "id", "status", "role", "phase", "encrypted_content", "created_by", "signature"),
    *("format", "deadline", "reason", "current_time", "reasoning"),
)
_STORED_HISTORY = ("previous_response_id", "conversation")
_REFUSED = dict.fromkeys(_STORED_HISTORY, SEND_HISTORY) | {
    "background": "Its answer would be fetched later, past the gate. Stream it instead.",
    "prompt": "A stored prompt may hold tools that the server runs. Send its text instead.",
}
_ECHOED = ("instructions", "metadata", "text", "tool_choice", "tools")
_ANSWER_FIELDS = (
    *("id", "object", "model", "status", "incomplete_details", "usage", "tool_usage", "reasoning"),
    *("service_tier", "truncation", "user", "safety_identifier", "moderation", "image"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "access_programs"),
    *("prompt_cache_diagnostics", "input_transformations", *_ECHOED),
)


class Responses(ItemApi):
    path, items_key, history_key = "/responses", "output", "input"
    id_keys: ClassVar = {"call_id": "call", "id": "fc"}
    stored_history_fields = _STORED_HISTORY

    def refuse_fields(self, request: Json, enforcing: bool) -> None:
        for field in filter(request.get, _REFUSED if enforcing else ()):
            raise not_gateable(field, f"is refused in enforce. {_REFUSED[field]}")

    def messages(self, request: Json) -> Any:
        given = request.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else given or []

    def tools(self, request: Json) -> Iterator[Any]:
        for holder in [request, *self.messages(request)]:
            if holder is request or holder.get("type") != "mcp_list_tools":
                for tool in listed_in(holder.get("tools")):
                    yield tool
                    if isinstance(tool, dict) and tool.get("type") == "namespace":
                        members = listed_in(tool.get("tools"))
                        yield from (member for member in members if not _is_named(member))

    def offers(self, tool: Json) -> dict[str, Json] | None:
        kind, name = string(tool.get("type")), string(tool.get("name"))
        if _is_named(tool):
            return {name: tool} if name else {}
        if kind == "namespace":
            members = filter(_is_named, objects_in(tool.get("tools")))
            call = {"type": "function_call", "namespace": name}
            return {name_of(call | {"name": string(m.get("name"))}): m for m in members}
        if kind in _CLIENT_TOOLS and _client_runs(kind, tool):
            return dict.fromkeys(_CLIENT_TOOLS[kind], tool)
        return None

    def kind(self, item: Json) -> Kind:
        kind = string(item.get("type"))
        if kind in _NAMED_CALLS:
            return Kind.CALL if string(item.get("name")) else Kind.UNKNOWN
        if kind in _BUILT_IN_CALLS and "name" not in item:
            return Kind.CALL if _client_runs(kind.removesuffix("_call"), item) else Kind.SERVER_TOOL
        if kind in ("message", "reasoning"):
            return Kind.TEXT if kind == "message" else Kind.THINKING
        if kind in _STATE_ITEMS:
            return Kind.STATE
        return Kind.SERVER_TOOL if kind in _SERVER_ITEMS else Kind.UNKNOWN

    def passable(self, item: Json) -> Json:
        if (kind := self.kind(item)) is Kind.SERVER_TOOL:
            return item
        kept = known_fields(item, _ITEM_FIELDS)
        if kind is Kind.TEXT:
            parts = [*filter(None, map(_passable_part, _parts(item)))]
            return kept | {"role": "assistant", "content": parts}
        if kind is Kind.THINKING:
            for key, part_type in (("summary", "summary_text"), ("content", "reasoning_text")):
                if key == "summary" or item.get(key) is not None:
                    kept[key] = [thinking_part(p, part_type) for p in objects_in(item.get(key))]
        return kept

    def released(self, item: Json, arguments: Json, text: str) -> Json:
        kept = known_fields({key: item[key] for key in BOOKKEEPING if key in item}, BOOKKEEPING)
        if item["type"] not in _NAMED_CALLS:
            return {key: value for key, value in item.items() if key not in BOOKKEEPING} | kept
        kept |= {"name": item["name"], **group_of(item), **signatures_of(item)}
        return kept | (arguments if item["type"] == "custom_tool_call" else {"arguments": text})

    def text_of(self, item: Json) -> str:
        if item.get("type") == "reasoning":
            return joined([string(part.get("text")) for part in objects_in(item.get("content"))])
        return joined([part["text"] for part in _parts(item) if _is_text(part)])

    def with_text(self, item: Json, text: str) -> Json:
        others = [part for part in _parts(item) if not _is_text(part)]
        return item | {"content": [text_part(text), *others]}

    def refusal_item(self, text: str, as_refusal: bool) -> Json:
        part = {"type": "refusal", "refusal": text.lstrip()} if as_refusal else text_part(text)
        message = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        return message | {"status": "completed", "content": [part]}

    def stopped_short(self, answer: Json) -> bool:
        return answer.get("status") not in (None, "completed")

    def envelope(self, answer: Json, request: Json) -> Json:
        # A tool's definition has the shape of a call, so the echo is taken from the request.
        echoed = {key: request[key] for key in _ECHOED if key in answer and key in request}
        own = {key: value for key, value in answer.items() if key not in (*echoed, "output")}
        return known_fields(own, _ANSWER_FIELDS) | echoed

    def history(self, texts: Sequence[str], denied: Sequence[tuple[str, Json, str]]) -> list[Json]:
        said = [{"role": "assistant", "content": text} for text in texts]
        calls, results = [], []
        for name, arguments, result in denied:
            call = {"call_id": new_id("call"), "name": name, "arguments": dumps(arguments).decode()}
            calls.append({"type": "function_call", **call})
            results.append(
                {"type": "function_call_output", "call_id": call["call_id"], "output": result}
            )
        return [*said, *calls, *results]

    def error_body(self, status: int, error: Json) -> Json:
        return {"error": error}


def text_part(text: str) -> Json:
    """Never with logprobs, which may spell out a call."""
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def thinking_part(part: Json, part_type: str) -> Json:
    """Its words stay as they are: the server may have signed them."""
    return {"type": part_type, "text": string(part.get("text"))}


def _is_named(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type") in ("function", "custom")


def _client_runs(name: str, fields: Json) -> bool:
    """Of a built-in tool, or of its call."""
    if name in _RUN_AS_TOLD:
        return fields.get("execution") == "client"
    environment = fields.get("environment") if name == "shell" else None
    return not environment or (isinstance(environment, dict) and environment.get("type") == "local")


def _parts(item: Json) -> list[Json]:
    content = item.get("content")
    return [text_part(content)] if isinstance(content, str) else objects_in(content)


def _is_text(part: Json) -> bool:
    return part.get("type") in ("output_text", "text") and isinstance(part.get("text"), str)


def _passable_part(part: Json) -> Json | None:
    if _is_text(part):
        notes = {"annotations": objects_in(part.get("annotations"))}
        return text_part(part["text"]) | known_fields(notes, notes)
    if part.get("type") == "refusal":
        said = {"refusal": string(part.get("refusal"))}
        return {"type": "refusal", "refusal": ""} | known_fields(said, said)
    return None
