"""Calls in a chat template's own tags, which are left in the text when no parser takes them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from veto_core.formats.jsonio import Json, dumps_as_written, loads_as_written
from veto_core.text_calls.base import TextCall, Tools
from veto_core.text_calls.json_form import object_end

_DEEPSEEK = "<\uff5ctool\u2581call\u2581{}\uff5c>"
_OPENERS = (
    *("<tool_call>", "<|tool_call|>", "<|tool_call>", "<|tool_call_begin|>", "<function_call>"),
    *("<function=", "<invoke name=", "<|python_tag|>", "[TOOL_CALLS]", "=functions."),
    _DEEPSEEK.format("begin"),
)
_CLOSERS = (
    *("</tool_call>", "<tool_call|>", "<|tool_call_end|>", "</function_call>", "</function>"),
    *("</invoke>", "<|call|>", "<|eom_id|>", _DEEPSEEK.format("end")),
)
_OPENER, _CLOSER = ("|".join(map(re.escape, tags)) for tags in (_OPENERS, _CLOSERS))
_BEGUN = "|".join({re.escape(tag[:end]) for tag in _OPENERS for end in range(1, len(tag))})
_TOKEN = r"<[|\uff5c][^<>\s]{1,40}>"
_BEFORE_NAME = (
    rf"""(?:{_OPENER})(?:{_OPENER}|{_TOKEN}|functions\.|function(?=<)|call:|[\s"']){{0,40}}+"""
)
HEAD = re.compile(rf"{_BEFORE_NAME}(?P<name>[\w.-]++)")
_HALF_A_HEAD = re.compile(rf"(?:{_BEFORE_NAME}[\w.-]*+(?:<[^<>]{{0,40}})?|{_BEGUN})\Z")
_AFTER_NAME = re.compile(
    rf"""(?::\d+|{_TOKEN}|\[ARGS\]|\[CALL_ID\]\w*|`*json|(?:code|commentary)(?= ?<)|[\s"'>])*+"""
)
_SENTENCE = re.compile(r"(?<= )[^\W\d_][^{}<>=]*")
_PARAMETER = re.compile(
    r"""\s*<parameter(?:=| name=)"?([^<>"]+)"?>\n?(.*?)\n?</parameter>"""
    r"|\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    re.S,
)
_ARGUMENTS_BEGIN = ("(", "<parameter", "<arg_key>")
_END = re.compile(rf"(?:[\s`]*+(?:{_CLOSER}))+")
_ANY_END = re.compile(rf"(?:{_CLOSER})(?:\s*+(?:{_CLOSER}))*")
_LAST_OPENER = re.compile(rf"(?:{_OPENER})\s*+\Z")
_TO = re.compile(r"\bto\Z")
_LOOK_BACK = 60


def calls_in(text: str, tools: Tools | None) -> Iterator[TextCall]:
    for head in HEAD.finditer(text):
        offered = tools is None or head["name"] in tools
        # The tag is `to=functions.`; its letters are left out so that no word has to wait.
        if head[0].startswith("=") and not _TO.search(text, max(head.start() - 3, 0), head.start()):
            continue
        if offered and (call := _call_after(head, (tools or {}).get(head["name"], {}))):
            yield call
            if call.arguments is None and call.end == len(text):
                return  # It takes the rest of the text with it.


def undecided_from(text: str, tools: Tools) -> int:
    heads = (head.start() for head in HEAD.finditer(text) if head["name"] in tools)
    half = _HALF_A_HEAD.search(text)
    return min(next(heads, len(text)), half.start() if half else len(text))


def with_its_tags(text: str, call: TextCall) -> TextCall:
    """A call in JSON, widened to the tags around it."""
    start = opening_tag_before(text, call.start)
    closing = _END.match(text, call.end) if start < call.start else None
    return replace(call, start=start, end=closing.end() if closing else call.end)


def opening_tag_before(text: str, position: int) -> int:
    """Where it starts, or `position` if there is none."""
    tag = _LAST_OPENER.search(text, max(0, position - _LOOK_BACK), position)
    return tag.start() if tag else position


def _call_after(head: re.Match[str], schema: Json) -> TextCall | None:
    text, gap = head.string, _AFTER_NAME.match(head.string, head.end())
    assert gap  # It may be empty.
    at = gap.end()
    if text.startswith("{", at):
        end = object_end(text, at)
        closing = _END.match(text, end)
        if end == len(text) and not _is_json(text[at:]):
            return TextCall(head.start(), end, head["name"], None)
        return TextCall(head.start(), closing.end() if closing else end, head["name"], text[at:end])
    members = []
    while parameter := _PARAMETER.match(text, at):
        key, value = parameter.group(1, 2) if parameter[1] else parameter.group(3, 4)
        members.append(f"{dumps_as_written(key)}: {_typed(value, schema, key)}")
        at = parameter.end()
    if closing := _END.match(text, at):
        return TextCall(head.start(), closing.end(), head["name"], "{" + ", ".join(members) + "}")
    closing = _ANY_END.search(text, at)
    if not (closing or members or at == len(text) or text.startswith(_ARGUMENTS_BEGIN, at)):
        return None  # A sentence about the tag.
    if closing and not members and _SENTENCE.fullmatch(text, at, closing.start()):
        return None  # One about both tags.
    return TextCall(head.start(), closing.end() if closing else len(text), head["name"], None)


def _is_json(source: str) -> bool:
    try:
        loads_as_written(source)
    except ValueError:
        return False
    return True


def _typed(value: str, schema: Json, key: str) -> str:
    """As JSON. Between tags only the tool's schema tells the number 7 from the text "7"."""
    described: Any = schema
    for step in ("properties", key, "type"):
        described = described.get(step) if isinstance(described, dict) else None
    try:
        return dumps_as_written(value if described == "string" else loads_as_written(value))
    except (ValueError, RecursionError):
        return dumps_as_written(value)
