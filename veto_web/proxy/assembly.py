"""Putting a streamed choice together again, as the plain answer would have had it."""

from typing import Any

from veto_core.jsonio import Json, loads
from veto_web.proxy.proposals import as_text
from veto_web.proxy.review import ECHO_FIELDS, TOKEN_FIELDS
from veto_web.proxy.unparsed import REASONING_FIELDS
from veto_web.proxy.upstream import Unreadable, check_call_count

TEXT_FIELDS = ("content", *REASONING_FIELDS)
CALL_FIELDS = ("tool_calls", "function_call")
_TEXT_KEYS = {"function": "arguments", "custom": "input"}
_HELD = ("delta", "message", "finish_reason", *TOKEN_FIELDS, *ECHO_FIELDS)


class ChoiceAssembly:
    def __init__(self, index: int, max_calls: int) -> None:
        self.index = index
        self.finish_reason: Any = None
        self._max_calls = max_calls
        self._texts: dict[str, list[str]] = {}
        self._calls: list[_CallAssembly] = []
        self._legacy: _CallAssembly | None = None
        self._held: Json = {}

    @property
    def call_count(self) -> int:
        return len(self._calls) + bool(self._legacy)

    def add(self, part: Json) -> Json | None:
        """Take in one chunk's choice. Returns what of it may go to the client at once."""
        delta = _object(part.get("delta"))
        fragments, legacy = delta.get("tool_calls") or [], delta.get("function_call")
        if not isinstance(fragments, list):
            raise _unreadable()
        for fragment in map(_object, fragments):
            self._call_for(fragment).add(fragment)
        if legacy:
            self._legacy = self._legacy or _CallAssembly(None)
            self._legacy.add({"function": legacy})
        # A call that goes on after a finish_reason is not finished.
        earlier = None if fragments or legacy else self.finish_reason
        self.finish_reason = part.get("finish_reason") or earlier
        for field in TEXT_FIELDS:
            if isinstance(text := delta.get(field), str):
                self._texts.setdefault(field, []).append(text)
        for field in (*TOKEN_FIELDS, *ECHO_FIELDS):
            if part.get(field) is not None:
                self._held[field] = _extended(self._held.get(field), part[field])
        flowing = {key: value for key, value in delta.items() if key not in CALL_FIELDS}
        others = {key: value for key, value in part.items() if key not in _HELD}
        ending = fragments or legacy or part.get("finish_reason")
        if ending or not flowing:
            self._held |= others
            if not any(flowing.values()):
                return None
            others = {}
        return others | {"index": self.index, "delta": flowing, "finish_reason": None}

    def choice(self) -> Json:
        message: Json = {field: "".join(pieces) for field, pieces in self._texts.items()}
        if calls := self._calls:
            if all(call.index is not None for call in calls):
                calls = sorted(calls, key=lambda call: call.index or 0)
            message["tool_calls"] = [call.entry() for call in calls]
        if self._legacy:
            message["function_call"] = self._legacy.entry().get("function")
        own = {"index": self.index, "message": message, "finish_reason": self.finish_reason}
        return self._held | own

    def _call_for(self, fragment: Json) -> "_CallAssembly":
        index = fragment.get("index")
        index = index if type(index) is int else None
        alike = [call for call in self._calls if index in (None, call.index)]
        if given_id := fragment.get("id"):
            alike = [call for call in alike if call.id == given_id] or alike
        if alike and not alike[-1].ends_before(fragment):
            return alike[-1]
        check_call_count(len(self._calls) + 1, self._max_calls)
        self._calls.append(call := _CallAssembly(index))
        if alike and alike[-1].named_again and not _name_in(fragment):
            call.add(alike[-1].named_again)
        return call


class _CallAssembly:
    def __init__(self, index: int | None) -> None:
        self.index = index
        self.named_again: Json | None = None
        """A repeat of the name with no text: a server's habit, or the start of a twin call."""
        self._fields: Json = {}
        self._name = ""
        self._pieces: dict[str, list[str]] = {}

    @property
    def id(self) -> Any:
        return self._fields.get("id")

    def ends_before(self, fragment: Json) -> bool:
        """Whether the fragment starts another call. Some servers give no index, or always 0."""
        name, text = _name_in(fragment), _text_in(fragment)
        if fragment.get("id") and self.id and fragment["id"] != self.id:
            return bool(name or not text)
        if name and name != self._name:
            return bool(self._name and any(self._pieces.values()))
        return bool((name or self.named_again) and text.startswith("{") and self._is_whole())

    def add(self, fragment: Json) -> None:
        name, text = _name_in(fragment), _text_in(fragment)
        if name or text:
            self.named_again = fragment if name == self._name and not text else None
        if name != self._name:
            self._name += name
        for key, value in fragment.items():
            if key in _TEXT_KEYS and value:
                self._fields[key] = self._fields.get(key, {}) | value
                pieces = self._pieces.setdefault(key, [])
                if piece := as_text(value.get(_TEXT_KEYS[key])):
                    pieces.append(piece)
            elif value and key != "index" and not (key == "id" and self.id):
                self._fields[key] = value

    def entry(self) -> Json:
        return self._fields | {
            kind: self._fields[kind] | {"name": self._name, _TEXT_KEYS[kind]: "".join(pieces)}
            for kind, pieces in self._pieces.items()
        }

    def _is_whole(self) -> bool:
        pieces = self._pieces.get("function")
        try:
            return bool(pieces and pieces[-1].rstrip()[-1:] in "}" and loads("".join(pieces)) != "")
        except ValueError:
            return False


def _body_of(fragment: Json) -> Json:
    return _object(fragment.get("custom")) | _object(fragment.get("function"))


def _name_in(fragment: Json) -> str:
    if not isinstance(name := _body_of(fragment).get("name") or "", str):
        raise _unreadable()
    return name


def _text_in(fragment: Json) -> str:
    body = _body_of(fragment)
    return as_text(body.get("arguments", body.get("input")))


def _object(value: Any) -> Json:
    if value and not isinstance(value, dict):
        raise _unreadable()
    return value or {}


def _unreadable() -> Unreadable:
    return Unreadable("streamed a chunk that is not in OpenAI's format.")


def _extended(held: Any, more: Any) -> Any:
    if isinstance(held, list) and isinstance(more, list):
        held += more
    elif isinstance(held, dict) and isinstance(more, dict):
        held |= {key: _extended(held.get(key), value) for key, value in more.items()}
    elif more is not None:
        return more
    return held
