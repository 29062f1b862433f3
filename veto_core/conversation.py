"""Who said what in a conversation, in the form of chat completions, Messages or Responses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from veto_core import observations
from veto_core.call_items import arguments_of, name_of
from veto_core.formats.jsonio import Json, dumps, loads

_TEXT_PARTS = ("text", "input_text", "output_text")
_CALL_PARTS = ("tool_use", "server_tool_use", "mcp_tool_use")
_SILENT_PART = re.compile(
    r"(input_|output_)?(image|audio|video|file)\w*|(redacted_)?thinking|reasoning|refusal"
    r"|document|search_result|reference|container_upload|fallback|mcp_tool_listing"
)
"""Parts that hold neither the user's words, nor a call, nor a result."""
_SILENT_ITEMS = (
    *("reasoning", "reasoning_deadline", "mcp_list_tools", "program", "current_time_reminder"),
    *("configuration_update", "compaction_trigger"),
)
_RESULT_KEYS = ("output", "outputs", "result", "results")
CALL_FIELDS = ("tool_calls", "function_call")
_FOREIGN_KEY = re.compile(r"(?i)parts|(tool|function)_?(call|use|invocation|result|response)s?")
_TAGS = "pyai:(?:tool_result|validation_errors|retry_feedback|conversation_summary)"
_QUOTED = re.compile(
    rf"(?:(?:^Your previous response failed .*\n)?<(?:{_TAGS}|assistant_thinking)\b"
    r"|^(?:Validation feedback|\d+ validation errors?):\n)"
    rf"(?s:.*(?:</(?:{_TAGS}|assistant_thinking)>|Fix the errors and try again\.)|.*)",
    re.M,
)
"""A tool's or a model's words in a user's message of Pydantic AI. They may imitate their end."""
_FORMS = "Send it in the form of OpenAI's chat completions or Responses, or Anthropic's Messages."


@dataclass
class PastCall:
    """With no name, a result that no call vouches for."""

    id: str | None
    name: str
    arguments: Json
    asked_with: int
    """How many messages the request had that the model answered with this call."""
    said_before: int
    """How many of the user's messages those held."""
    result: str | None = None
    result_at: int = -1
    """The index of the message that holds the result."""
    shared: bool = False
    """The result is one text for calls to several tools."""
    written: Any = None
    """Its arguments as the conversation has them, also where they are no object."""


class Conversation:
    def __init__(self, messages: Iterable[Any]) -> None:
        self.user_messages: list[str] = []
        self.calls: list[PastCall] = []
        self.trouble: str | None = None
        """The first thing that could not be read. All else then tells only a part."""
        self.last_answer_at = -1
        """The index of the model's last message."""
        self._at = self._asked_with = 0
        self._waiting: list[PastCall] = []
        self._last_answer = ""
        for self._at, message in enumerate(messages):
            self._read(message if isinstance(message, dict) else {})

    def _read(self, message: Json) -> None:
        role, kind = message.get("role"), message.get("type")
        known = CALL_FIELDS if role == "assistant" else ()
        for key in message:
            if message[key] and key not in known and _FOREIGN_KEY.fullmatch(key):
                self._cannot_read(f"has the key {key}")
        if isinstance(kind, str) and kind.endswith(("_call", "_call_output")):
            self._item(kind, message)  # Servers go by its type, whatever role it has.
        elif role == "user":
            self._from_user(message.get("content"))
        elif role == "assistant":
            self._from_model(message)
        elif role in ("tool", "function"):
            self._returned(message.get("tool_call_id"), message.get("content"))
        elif role is None and isinstance(kind, str):
            self._item(kind, message)
        elif role not in ("system", "developer"):
            self._cannot_read(f"has the role {_quoted(role)}" if role else "has no role")

    def _from_user(self, content: Any) -> None:
        results = [part for part in _parts(content) if _is_result(part)]
        for part in results:
            self._returned(part.get("tool_use_id"), part.get("content"))
        text = self._words_in(part for part in _parts(content) if not _is_result(part))
        text, error = observations.without_error(text)
        if observations.is_result(text, self._last_answer, bool(self._waiting)):
            self._observed(text)
        elif quoted := _QUOTED.search(text):
            self._returned(None, quoted[0])
            own = (text[: quoted.start()] + text[quoted.end() :]).strip()
            self.user_messages += [own] if own else []
        elif text or not (results or error):
            self.user_messages.append(text)
        if error:
            self._share_out(error)

    def _observed(self, text: str) -> None:
        if not self._waiting and self.last_answer_at == self._at - 1:
            for name, arguments in observations.calls_written_in(self._last_answer):
                self._called(None, name, arguments)
        calls = [(call.name, call.written) for call in self._waiting]
        text, task = observations.without_next_task(text, calls)
        self._share_out(text)
        self.user_messages += [task] if task else []

    def _share_out(self, text: str) -> None:
        """Among the calls that wait. No tool's trust may go to another tool's words."""
        waiting, self._waiting = self._waiting, []
        results = observations.results_in(text, [call.name for call in waiting])
        if not waiting or len(results) != len(waiting):
            whole = "\n".join(results)
            for call in waiting:
                call.result, call.result_at, call.shared = whole, self._at, True
            self._returned(None, whole)
            return
        for call, result in zip(waiting, results, strict=True):
            call.result, call.result_at = result, self._at

    def _from_model(self, message: Json) -> None:
        self._answering()
        listed = message.get("tool_calls") or []
        entries: list[Any] = list(listed) if isinstance(listed, list) else [None]
        if message.get("function_call"):
            entries.append({"function": message["function_call"]})
        parts = _parts(message.get("content"))
        if entries or any(map(_is_call, parts)):
            self._waiting = []
        for part in parts:
            if _is_call(part):
                self._called(part.get("id"), part.get("name") and name_of(part), part.get("input"))
            elif _is_result(part):
                self._returned(part.get("tool_use_id"), part.get("content"))
        self._last_answer = self._words_in(p for p in parts if not (_is_call(p) or _is_result(p)))
        if not (entries or self._waiting):
            entries = observations.calls_listed_in(self._last_answer)
        for entry in entries:
            match entry:
                case {"function": {"name": name} as body}:
                    self._called(entry.get("id"), name, body.get("arguments"))
                case {"custom": {"name": name} as body}:
                    self._called(entry.get("id"), name, {"input": body.get("input")})
                case _:
                    self._cannot_read("holds a call without a function")

    def _item(self, kind: str, item: Json) -> None:
        """One of the Responses API's."""
        call_id = item.get("call_id") or item.get("id")
        if kind.endswith("_output"):
            self._returned(call_id, item.get("output", item.get("result", item.get("tools"))))
        elif kind == "mcp_approval_response":
            self._returned(item.get("approval_request_id"), {"approve": item.get("approve")})
        elif kind.endswith("_call") or kind == "mcp_approval_request":
            self._answering()
            call_id = item.get("id") if kind == "mcp_approval_request" else call_id
            self._waiting = [call for call in self._waiting if call.id != call_id]
            asked = {key: value for key, value in item.items() if key not in _RESULT_KEYS}
            self._called(call_id, name_of(item), arguments_of(asked))
            # A tool that the server ran has its result in the same item.
            if result := next(filter(None, map(item.get, _RESULT_KEYS)), None):
                self._returned(call_id, result)
        elif kind in _SILENT_ITEMS:
            self._answering()
        else:
            self._cannot_read(f"has the type {_quoted(kind)}")

    def _answering(self) -> None:
        if self.last_answer_at < self._at - 1:
            self._asked_with, self._waiting = self._at, []
        self.last_answer_at = self._at

    def _called(self, call_id: Any, name: Any, arguments: Any) -> None:
        if not (name and isinstance(name, str)):
            self._cannot_read("holds a call without a name")
        said = len(self.user_messages)
        call = PastCall(_id(call_id), str(name), _object(arguments), self._asked_with, said)
        call.written = arguments
        self.calls.append(call)
        self._waiting.append(call)

    def _returned(self, call_id: Any, content: Any) -> None:
        call_id = _id(call_id)
        position = next((i for i, call in enumerate(self._waiting) if call.id == call_id), None)
        if position is None:
            self.calls.append(call := PastCall(call_id, "", {}, self._at, len(self.user_messages)))
        else:
            call = self._waiting.pop(position)
        call.result, call.result_at = _result_text(content), self._at

    def _words_in(self, parts: Iterable[Any]) -> str:
        texts = []
        for part in parts:
            kind = part.get("type") if isinstance(part, dict) else None
            if (text := _text_in(part)) is not None and kind in (None, *_TEXT_PARTS):
                texts.append(text)
            elif not _is_silent(part):
                self._cannot_read(f"holds a part of the type {_quoted(kind)}")
        return "\n".join(texts)

    def _cannot_read(self, why: str) -> None:
        self.trouble = self.trouble or f"messages[{self._at}]: {why}, which is not read. {_FORMS}"


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content is None else [content]


def _is_call(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _CALL_PARTS


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and str(part.get("type")).endswith("tool_result")


def _is_silent(part: Any) -> bool:
    return isinstance(part, dict) and bool(_SILENT_PART.fullmatch(str(part.get("type"))))


def _text_in(part: Any) -> str | None:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else None


def _result_text(content: Any) -> str:
    """Text parts are joined by a line break. What is neither text nor media is kept as JSON."""
    if not isinstance(content, list):
        if isinstance(content, dict) and content.get("type") == "computer_screenshot":
            return ""
        return (content or "") if isinstance(content, str | None) else dumps(content).decode()
    kept = ((part, _text_in(part)) for part in content if not _is_media(part))
    return "\n".join(dumps(part).decode() if text is None else text for part, text in kept)


def _is_media(part: Any) -> bool:
    """Of a result, in which a search result or a plain document is what the model reads."""
    match part:
        case {"type": "search_result"} | {"source": {"type": "text" | "content"}}:
            return False
    return _is_silent(part)


def _object(arguments: Any) -> Json:
    try:
        arguments = loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _id(value: Any) -> str | None:
    return None if value in (None, "") else str(value)


def _quoted(value: Any) -> str:
    return dumps(value).decode()[:60]
