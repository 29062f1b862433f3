"""Calls outside a message's `tool_calls`: written in its text, or put in another place."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from veto_core.call import MALFORMED_ARGUMENTS, as_text, read_arguments
from veto_core.formats.jsonio import Json, listed_in
from veto_core.text_calls import TextCall, Tools, text_calls_in, undecided_from
from veto_gate.answer_size import joined
from veto_gate.call_size import check_text_size
from veto_gate.chat.fields import is_call, text_in
from veto_gate.chat.proposals import Proposal, entries_in

MISPLACED_CALL = "misplaced-call"
_RESCANNED_AT_ONCE = 1024


def text_of_answer(content: Any) -> str:
    """As a client puts it together, since a call may be spread over several parts."""
    return joined([text for part in listed_in(content) if (text := text_in(part))])


def misplaced_in(choice: Json, proposals: Sequence[Proposal], max_depth: int) -> list[Proposal]:
    """Never released, since no two clients read them alike. Copies of `proposals` are left out."""
    found = [*filter(is_call, listed_in(choice["message"].get("content"))), *entries_in(choice)]
    found += filter(None, [choice.get("function_call")])
    misplaced = []
    for entry in found:
        fields = entry if isinstance(entry, dict) else {}
        inner = (fields.get(key) for key in ("function", "tool_call", "function_call"))
        body = next((each for each in inner if isinstance(each, dict)), fields)
        given = next((body[key] for key in ("arguments", "input", "args") if key in body), None)
        read = _proposal(as_text(body.get("name")), as_text(given), max_depth)
        if not any(read.repeats(proposal) for proposal in proposals):
            misplaced.append(replace(read, fault=MISPLACED_CALL, raw=as_text(entry)))
    return misplaced


def with_text_calls(
    proposals: Sequence[Proposal], text: str, tools: Tools, max_depth: int, most: int
) -> list[Proposal]:
    """With the first `most` calls of the text. A copy of a real call shares that one's ruling."""
    real, written = list(proposals), []
    for call in sorted(islice(text_calls_in(text, tools), most), key=lambda call: call.start):
        read = _proposal(call.name, call.arguments, max_depth)
        twins = (i for i, p in enumerate(real) if read.repeats(p) and not p.written)
        if (twin := next(twins, None)) is not None:
            real[twin] = replace(real[twin], written=call)
        else:
            raw = text[call.start : call.end] if read.fault else None
            written.append(replace(read, raw=raw, written=call, in_text=True))
    return real + written


def without_text_calls(
    text: str, denied: Sequence[TextCall], kept: Sequence[TextCall], tools: Tools
) -> str:
    pieces, at = [], 0
    for call in sorted(denied, key=lambda call: call.start):
        pieces.append(text[at : call.start])
        at = max(at, call.end)
    left = "".join(pieces) + text[at:]
    # What stood on either side of a removed call may join into one that nobody judged.
    allowed = [(call.name, call.arguments) for call in kept]
    for call in text_calls_in(left, tools):
        if (call.name, call.arguments) not in allowed:
            return text[: undecided_from(text, tools)]
        allowed.remove((call.name, call.arguments))
    return left


def with_text(content: Any, text: str) -> Any:
    """The content with another text, and without the parts that are calls."""
    others = [p for p in listed_in(content) if text_in(p) is None and not is_call(p)]
    return [*others, {"type": "text", "text": text}] if others else text


class StreamedText:
    """Lets a text flow up to where a call may begin."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._flowed: list[str] = []
        self._held = ""
        self._next_look = 0
        self._opening = True

    def add(self, piece: str) -> str:
        """Returns what may go to the client now."""
        self._held += piece
        if len(self._held) < self._next_look:
            return ""
        if self._tools:
            check_text_size(self._held, self._tools)
        end = undecided_from(self._held, self._tools, self._opening)
        free, self._held = self._held[:end], self._held[end:]
        # Reading a long call again at each token would take quadratic time.
        self._next_look = len(self._held) * 9 // 8 if len(self._held) > _RESCANNED_AT_ONCE else 0
        self._opening = self._opening and not free.strip()
        self._flowed.append(free)
        return free

    def finish(self, text: str) -> str:
        """What the client still lacks of the text as it was ruled."""
        flowed, self._flowed, at = self._flowed, [text], 0
        for piece in flowed:
            if not text.startswith(piece, at):
                return ""
            at += len(piece)
        return text[at:]


def _proposal(name: str, text: str | None, max_depth: int) -> Proposal:
    """Its entry is for the model's next try, and never for the client."""
    try:
        if text is not None:
            arguments, text = read_arguments(text, max_depth)
            entry = {"function": {"name": name, "arguments": text}}
            return Proposal(name, arguments, entry=entry, arguments_text=text)
    except ValueError:
        pass
    return Proposal(name, {}, entry={}, fault=MALFORMED_ARGUMENTS)
