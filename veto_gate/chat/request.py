"""A client's request: the two changes that every arm makes to it, and the tools that it offers."""

from itertools import takewhile
from typing import Any

from veto_core.call import EMPTY_SCHEMA
from veto_core.formats.jsonio import Json, objects_in
from veto_gate.api_error import ApiError

Offers = dict[tuple[str, str], Json]
"""A tool's definition, by its type (`function` or `custom`) and name."""
_CLIENTS_KINDS = {"function", "custom"}


def normalised(body: Json) -> Json:
    """Many chat templates fail on a tool without a schema, and on a second system message."""
    _check(body)
    body = body | {"messages": _one_system_message(body["messages"])}
    if isinstance(body.get("tools"), list):
        body["tools"] = [_tool_with_schema(tool) for tool in body["tools"]]
    if isinstance(body.get("functions"), list):
        body["functions"] = [_with_schema(function) for function in body["functions"]]
    return body


def offers_in(body: Json) -> Offers:
    """Of two tools with one name, the first counts."""
    listed = [
        (kind, tool.get(kind))
        for tool in objects_in(body.get("tools"))
        for kind in ("function", "custom")
    ]
    listed += [("function", function) for function in objects_in(body.get("functions"))]
    return {
        (kind, definition["name"]): definition
        for kind, definition in reversed(listed)
        if isinstance(definition, dict) and isinstance(definition.get("name"), str)
    }


def server_tools_in(body: Json) -> list[str]:
    """The tools that the model's server would run itself, each named by its type."""
    tools = [tool for tool in objects_in(body.get("tools")) if not _CLIENTS_KINDS & tool.keys()]
    names = [str(tool.get("type") or next(iter(tool), ""))[:100] for tool in tools]
    return names + ["web_search"] * (body.get("web_search_options") is not None)


def _check(body: Json) -> None:
    check_model_and_stream(body)
    messages = body.get("messages")
    if not (isinstance(messages, list) and all(isinstance(m, dict) for m in messages)):
        raise _misfit("messages", "must be a list of objects")


def check_model_and_stream(body: Json) -> None:
    if not isinstance(body.get("model"), str):
        raise _misfit("model", "must be a name such as my-model@enforce:my-judge")
    # Servers differ on what "false" or 1 means here, and we must know what will come back.
    if not isinstance(body.get("stream"), bool | None):
        raise _misfit("stream", "must be true or false")


def _misfit(field: str, rule: str) -> ApiError:
    return ApiError(400, f"{field}: {rule}.", param=field)


def _tool_with_schema(tool: Any) -> Any:
    if isinstance(tool, dict) and "function" in tool:
        return tool | {"function": _with_schema(tool["function"])}
    return tool


def _with_schema(function: Any) -> Any:
    if isinstance(function, dict) and not function.get("parameters"):
        return function | {"parameters": EMPTY_SCHEMA}
    return function


def _one_system_message(messages: list[Json]) -> list[Json]:
    opening = list(takewhile(lambda message: message.get("role") == "system", messages))
    if len(opening) < 2:
        return messages
    contents = [message["content"] for message in opening if message.get("content")]
    content: str | list[Any]
    if all(isinstance(text, str) for text in contents):
        content = "\n\n".join(contents)
    else:
        content = [part for each in contents for part in _parts(each)]
    fields = {key: value for message in reversed(opening) for key, value in message.items()}
    return [fields | {"content": content}, *messages[len(opening) :]]


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]
