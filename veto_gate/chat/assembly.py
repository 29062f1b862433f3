"""Putting a streamed choice together again, as the plain answer would have had it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from veto_core.call import as_text
from veto_core.conversation import CALL_FIELDS as CALL_FIELDS
from veto_core.formats.jsonio import Json, listed_in, loads
from veto_gate.answer_size import Kept
from veto_gate.call_size import check_call_size
from veto_gate.chat.fields import (
    CHOICE_FIELDS,
    SIGNATURE_FIELDS,
    STATE_FIELDS,
    STREAMED_FIELDS,
    THINKING_PARTS,
    is_call,
    is_inert,
    text_in,
)
from veto_gate.chat.proposals import is_same_call
from veto_gate.chat.review import ECHO_FIELDS, TOKEN_FIELDS
from veto_gate.chat.unparsed import REASONING_FIELDS
from veto_gate.chat.upstream import Unreadable, check_call_count

TEXT_FIELDS = ("content", *REASONING_FIELDS)
_TEXT_KEYS = {"function": "arguments", "custom": "input"}
_GROWING_KEYS = ("text", "summary", "thinking")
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
        self._parts: list[Any] = []
        """Those of the content that are no text."""
        self._others: Json = {}
        """The message's state, and its fields that wait for the end."""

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
        for field in (*TOKEN_FIELDS, *ECHO_FIELDS):
            if part.get(field) is not None:
                self._held[field] = _extended(self._held.get(field), part[field])
        flowing = self._flowing_of(delta)
        others = {key: value for key, value in part.items() if key not in _HELD}
        ending = fragments or legacy or part.get("finish_reason")
        for key, value in list(others.items()):
            if ending or not flowing or not (key in CHOICE_FIELDS or is_inert(value)):
                self._held[key] = _extended(self._held.get(key), others.pop(key))
        if (ending or not flowing) and not any(flowing.values()):
            return None
        return others | {"index": self.index, "delta": flowing, "finish_reason": None}

    def choice(self) -> Json:
        message = self._others | {field: "".join(pieces) for field, pieces in self._texts.items()}
        if self._parts:
            text = [{"type": "text", "text": message["content"]}] if message.get("content") else []
            message["content"] = self._parts + text
        if calls := [call for call in self._calls if not call.is_resent]:
            if all(call.index is not None for call in calls):
                calls = sorted(calls, key=lambda call: call.index or 0)
            message["tool_calls"] = [call.entry() for call in calls]
        if self._legacy:
            message["function_call"] = self._legacy.entry().get("function")
        own = {"index": self.index, "message": message, "finish_reason": self.finish_reason}
        return self._held | own

    def kept(self) -> Kept:
        calls = [*self._calls, *filter(None, [self._legacy])]
        own = [self._held, self._parts, self._others, self.finish_reason]
        return sum((call.kept() for call in calls), Kept([*self._texts.values()], own))

    def _flowing_of(self, delta: Json) -> Json:
        """An unknown field may hold a piece of a call, so it waits until it is whole."""
        flowing = {}
        for key, value in delta.items():
            if key in CALL_FIELDS:
                continue
            if key == "content" and isinstance(value, dict | list):
                value = self._flowing_parts(listed_in(value))
            elif key in TEXT_FIELDS and isinstance(value, str):
                self._texts.setdefault(key, []).append(value)
            elif key in STATE_FIELDS or not (key in STREAMED_FIELDS or is_inert(value)):
                whole = key in SIGNATURE_FIELDS
                self._others[key] = _extended(self._others.get(key), deepcopy(value), not whole)
            if key in STREAMED_FIELDS or is_inert(value):
                flowing[key] = value
        return flowing

    def _flowing_parts(self, parts: list[Any]) -> Any:
        text = "".join(text_in(part) or "" for part in parts)
        self._texts.setdefault("content", []).append(text)
        self._parts += [part for part in parts if text_in(part) is None]
        thinking = [part for part in parts if is_thinking(part)]
        return [*thinking, {"type": "text", "text": text}] if thinking else text

    def _call_for(self, fragment: Json) -> "_CallAssembly":
        index = fragment.get("index")
        index = index if type(index) is int else None
        alike = [call for call in self._calls if index in (None, call.index)]
        if given_id := fragment.get("id"):
            alike = [call for call in alike if call.id == given_id] or alike
        if alike and not alike[-1].ends_before(fragment):
            return alike[-1]
        check_call_count(len(self._calls) + 1, self._max_calls)
        self._calls.append(call := _CallAssembly(index, alike))
        if alike and alike[-1].named_again and not _name_in(fragment):
            call.add(alike[-1].named_again)
        return call


class _CallAssembly:
    def __init__(self, index: int | None, earlier: Sequence["_CallAssembly"] = ()) -> None:
        self.index = index
        self._earlier = earlier
        """Those at its index, from which only we have told it apart."""
        self.named_again: Json | None = None
        """A repeat of the name with no text: a server's habit, or the start of a twin call."""
        self._fields: Json = {}
        self._name = ""
        self._pieces: dict[str, list[str]] = {}

    @property
    def id(self) -> Any:
        return self._fields.get("id")

    @property
    def is_resent(self) -> bool:
        """Only an id of its own shows that an equal call at the same index is a second one."""
        return not self.id and any(is_same_call(self.entry(), c.entry()) for c in self._earlier)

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

    def kept(self) -> Kept:
        return Kept([*self._pieces.values()], [self._fields, self._name, self.named_again])

    def _is_whole(self) -> bool:
        pieces = self._pieces.get("function")
        if not (pieces and pieces[-1].rstrip()[-1:] in "}"):
            return False
        check_call_size([text := "".join(pieces)])
        try:
            return bool(loads(text) != "")
        except ValueError:
            return False


def is_thinking(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in THINKING_PARTS and not is_call(part)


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


def _extended(held: Any, more: Any, texts_grow: bool = False) -> Any:
    if isinstance(held, list) and isinstance(more, list):
        for item in more:
            if not (texts_grow and held and _continues(held[-1], item)):
                held.append(item)
    elif isinstance(held, dict) and isinstance(more, dict):
        held |= {key: _extended(held.get(key), value, texts_grow) for key, value in more.items()}
    elif texts_grow and isinstance(held, str) and isinstance(more, str):
        return held + more
    elif more is not None:
        return more
    return held


def _continues(block: Any, more: Any) -> bool:
    """Adds `more` to a block of thinking that it goes on with. A signature covers the whole."""
    if not (isinstance(block, dict) and isinstance(more, dict)) or block.get("signature"):
        return False
    key = next((key for key in _GROWING_KEYS if isinstance(block.get(key), str)), None)
    if key is None or any(block.get(mark) != more.get(mark) for mark in ("type", "index")):
        return False
    block |= {k: v for k, v in more.items() if v} | {key: block[key] + as_text(more.get(key))}
    return True
