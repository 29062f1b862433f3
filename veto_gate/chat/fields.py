"""Which fields of a model's answer may pass in enforce, beside the calls that were judged."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from veto_core.conversation import CALL_FIELDS
from veto_core.formats.jsonio import Json, dumps
from veto_core.storage.ticket import BODY_KEY
from veto_core.text_calls import text_calls_in
from veto_core.text_calls.json_form import ARGUMENT_KEYS, NAME_KEYS
from veto_gate.call_size import check_text_size

SIGNATURE_FIELDS = ("extra_content", "thought_signature", "thought_signatures")
THINKING_FIELDS = (
    *("reasoning", "reasoning_content", "reasoning_details", "reasoning_items"),
    *("thinking", "thinking_blocks"),
)
STATE_FIELDS = (*THINKING_FIELDS, *SIGNATURE_FIELDS)
"""What a server wants back with the next request."""
GATEWAY_FIELD = "provider_specific_fields"
"""LiteLLM keeps state here, beside copies of anything."""

ANSWER_FIELDS = frozenset(
    (
        *("id", "object", "created", "model", "system_fingerprint", "service_tier", "provider"),
        *("usage", "timings", "obfuscation", "citations", "search_results"),
        *("prompt_filter_results", "prompt_logprobs", "prompt_token_ids", "prompt_text"),
    )
)
CHOICE_FIELDS = frozenset(
    (
        *("index", "finish_reason", "native_finish_reason", "stop_reason", "logprobs", "token_ids"),
        *("content_filter_results", "content_filter_offsets"),
        *("prompt_logprobs", "prompt_token_ids", "prompt_text"),
    )
)
STREAMED_FIELDS = frozenset(("role", "content", "annotations", "audio", "images", *STATE_FIELDS))
"""Those of a message that flow before it is known whether the answer holds a call."""
TEXT_PARTS = (None, "text", "output_text")
THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning")

_MESSAGE_FIELDS = STREAMED_FIELDS | {"refusal"}
_ENTRY_FIELDS = frozenset(("type", *SIGNATURE_FIELDS))
_PART_FIELDS = frozenset(
    (
        *("type", "text", "annotations", "refusal", "image_url", "reference_ids"),
        *("thinking", "reasoning", "signature", "data"),
    )
)
_OTHER_PARTS = ("refusal", "image_url", "reference")
_UNCHANGED_TEXT = (*THINKING_FIELDS, "prompt_text")
"""A model often drafts a call in its thinking, and the server may have signed those words."""
_CALL_WORD = re.compile(r"(?i)(?:tool|function)[_-]?(?:call|use)s?\Z")
_WORD = re.compile(r"[\w.:/@ -]*\Z")
_MAX_DEPTH = 50
_NUMBERS = (int, float)
_GONE: Any = object()


@dataclass(frozen=True)
class FieldFilter:
    """Takes out whatever has the shape of a call, at any depth.

    If `strict`, as for an answer that holds or lost a call, an unknown field passes only as a
    number, a boolean or null. Otherwise it passes unless it names one of `tools`.
    """

    strict: bool = True
    tools: Collection[str] = ()

    def answer(self, answer: Json) -> Json:
        """A completion or a chunk."""
        own = {key: value for key, value in answer.items() if key not in ("choices", BODY_KEY)}
        choices = [self._choice(choice) for choice in answer["choices"]]
        return self.only(own, ANSWER_FIELDS) | {"choices": choices}

    def message(self, message: Json) -> Json:
        """Its text and its calls are left to the gate's rulings."""
        ruled = ("content", *CALL_FIELDS)
        kept = self.only({k: v for k, v in message.items() if k not in ruled}, _MESSAGE_FIELDS)
        for key in message.keys() & ruled:
            kept[key] = self._ruled(key, message[key])
        return {key: kept[key] for key in message if key in kept}

    def error(self, error: Json) -> Json:
        """A server's, whose message stays as it is."""
        kept = self.only(error, ("type", "param", "code"))
        return dict.fromkeys(("type", "param", "code")) | kept | {"message": error["message"]}

    def _choice(self, choice: Json) -> Json:
        key = "message" if "message" in choice else "delta"
        own = {k: v for k, v in choice.items() if k != key}
        return self.only(own, CHOICE_FIELDS) | {key: self.message(choice[key])}

    def _ruled(self, key: str, value: Any) -> Any:
        if key != "content" and value:
            return self._body(value) if key == "function_call" else [*map(self._entry, value)]
        if isinstance(value, list):
            return [kept for part in value if (kept := self._part(part)) is not None]
        return self._part(value)

    def _entry(self, entry: Json) -> Json:
        kind = "custom" if entry.get("custom") else "function"
        others = self.only({k: v for k, v in entry.items() if k != kind}, _ENTRY_FIELDS)
        return {"id": entry["id"]} | others | {kind: self._body(entry[kind], kind)}

    def _body(self, body: Json, kind: str = "function") -> Json:
        judged = ("name", "input" if kind == "custom" else "arguments")
        others = {key: value for key, value in body.items() if key not in judged}
        return {key: body[key] for key in judged} | self.only(others, SIGNATURE_FIELDS)

    def _part(self, part: Any) -> Any:
        if not isinstance(part, dict | list):
            return part
        if isinstance(part, list) or is_call(part):
            return None
        if (text := text_in(part)) is not None:
            return self.only(part | {"text": ""}, _PART_FIELDS) | {"text": text}
        if part.get("type") in (*THINKING_PARTS, *_OTHER_PARTS):
            return self.only(part, _PART_FIELDS)
        return self.only({"part": part}, ()).get("part")

    def only(self, fields: Json, known: Collection[str]) -> Json:
        """The fields that may pass, with no call left in them."""
        if not fields:
            return {}
        kept, strict = {}, self.strict or is_call(fields)
        for key, value in fields.items():
            # The second is for speed: nearly every field of every chunk is such a word.
            if is_inert(value) or (key in known and type(value) is str and _WORD.match(value)):
                kept[key] = value
                continue
            if key == GATEWAY_FIELD and strict and isinstance(value, dict):
                value = self.only(value, STATE_FIELDS) or _GONE
            elif key not in known and (strict or _CALL_WORD.search(key) or self._names(value)):
                continue
            if (value := _pruned(value, key not in _UNCHANGED_TEXT)) is not _GONE:
                kept[key] = value
        return kept

    def _names(self, value: Any) -> bool:
        names = "|".join(map(re.escape, self.tools))
        named = rf"""["'=](?:{names})[\\"'>]|\b(?:{names})\("""
        return bool(names and re.search(named, dumps(value).decode()))


def is_inert(value: Any) -> bool:
    return value is None or isinstance(value, _NUMBERS)


def is_call(value: Any) -> bool:
    """Whether it has the shape of a call, in any protocol's words."""
    if not isinstance(value, dict):
        return False
    if "arguments" in value or _CALL_WORD.search(str(value.get("type"))):
        return True
    named = any(isinstance(value.get(key), str) for key in NAME_KEYS)
    function = value.get("function") or value.get("custom")
    return (named and any(key in value for key in ARGUMENT_KEYS)) or (
        isinstance(function, dict) and "name" in function
    )


def text_in(part: Any) -> str | None:
    """Of one part of a message's content, if it is a text."""
    if isinstance(part, dict) and part.get("type") in TEXT_PARTS and not is_call(part):
        part = part.get("text")
    return part if isinstance(part, str) else None


def _is_count(value: Any) -> bool:
    """Such as `usage.server_tool_use`."""
    return all(map(is_inert, value.values())) if isinstance(value, dict) else is_inert(value)


def _pruned(value: Any, in_text_too: bool, depth: int = 0) -> Any:
    if isinstance(value, str):
        if in_text_too:
            check_text_size(value, None)
        return _GONE if in_text_too and any(text_calls_in(value, None)) else value
    if not isinstance(value, dict | list):
        return value
    if depth > _MAX_DEPTH or is_call(value):
        return _GONE
    if isinstance(value, list):
        items = (_pruned(item, in_text_too, depth + 1) for item in value)
        kept: Any = [item for item in items if item is not _GONE]
    else:
        members = (
            (key, _pruned(inner, in_text_too, depth + 1))
            for key, inner in value.items()
            if not _CALL_WORD.search(key) or _is_count(inner)
        )
        kept = {key: inner for key, inner in members if inner is not _GONE}
    # A copy of all the logprobs would double their memory.
    return value if type(value) is type(kept) and value == kept else kept
