"""The calls in a model's message, each read once: what is judged is what the client gets."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from veto_core.call import MALFORMED_ARGUMENTS, ProposedCall, read_arguments
from veto_core.call import as_text as as_text
from veto_core.formats.jsonio import (
    Json,
    digest,
    dumps_as_written,
    loads,
    loads_as_written,
    narrowed,
)
from veto_core.text_calls import TextCall
from veto_gate.call_size import check_call_size

MALFORMED_CALL = "malformed-call"
STREAM_CUT = "stream-cut"
_STOPPED_SHORT = ("length", "abort", "error", "content_filter")
_ANY_DEPTH = 200
_OBJECT_ARGUMENTS = re.compile(r'"arguments"\s*:\s*\{')


@dataclass(frozen=True, kw_only=True)
class Proposal(ProposedCall):
    """With what it takes to write the call back into the answer."""

    entry: Json
    """As the client may get it: an item of `tool_calls`, or a legacy `function_call`."""
    kind: str = "function"
    """Or `custom`."""
    legacy: bool = False
    written: TextCall | None = None
    """Where the message's text holds it, or a copy of it."""

    def repeats(self, other: "Proposal") -> bool:
        alike = (self.kind, self.name, self.arguments) == (other.kind, other.name, other.arguments)
        # Python takes 1, 1.0 and true for equal, and a rule may not.
        return alike and not (self.fault or other.fault) and _typed(self) == _typed(other)

    @property
    def id(self) -> str | None:
        found = self.entry.get("id")
        return found if isinstance(found, str) and found and not self.legacy else None


def read_answer(data: bytes | str) -> Json | None:
    """A completion or a chunk. Arguments that come as an object become the text that they were."""
    try:
        if isinstance(data := narrowed(data), bytes):
            data = data.decode(json.detect_encoding(data), "surrogatepass")
        if not _OBJECT_ARGUMENTS.search(data):
            answer = loads(data)
        else:
            for function in _functions_in(answer := loads_as_written(data)):
                if isinstance(function.get("arguments"), dict):
                    function["arguments"] = dumps_as_written(function["arguments"])
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def entries_in(message: Json) -> list[Any]:
    listed = message.get("tool_calls")
    return listed if isinstance(listed, list) else [listed] if listed else []


def count_calls(message: Json) -> int:
    return len(entries_in(message)) + bool(message.get("function_call"))


def proposals_in(choice: Json, max_depth: int) -> list[Proposal]:
    message = choice["message"]
    entries = entries_in(message)
    stopped_short = choice.get("finish_reason") in _STOPPED_SHORT
    proposals = [
        _proposal(entry, max_depth, stopped_short and position == len(entries))
        for position, entry in enumerate(entries, 1)
    ]
    if legacy := message.get("function_call"):
        proposal = _proposal({"function": legacy}, max_depth, stopped_short)
        proposals.append(replace(proposal, entry=proposal.entry["function"], legacy=True))
    return proposals


def without_repeats(choice: Json, max_depth: int) -> Json:
    """A call that the server sent twice under one id stays one: a new id would make it two."""
    entries = entries_in(choice["message"])
    if len(entries) < 2:
        return choice
    kept: list[tuple[Any, Proposal]] = []
    for entry in entries:
        read = _proposal(entry, max_depth, may_be_cut=False)
        for position, (earlier_entry, earlier) in enumerate(kept):
            one_id = bool(read.id) and (read.id, read.name) == (earlier.id, earlier.name)
            if one_id and _is_only_a_head(read):
                break
            if one_id and _is_only_a_head(earlier):
                kept[position] = (earlier_entry | entry, read)
                break
            # Where a server gives ids, a copy that lacks one is no call of its own.
            if (one_id or bool(read.id) != bool(earlier.id)) and is_resend(read, earlier):
                kept[position] = (earlier_entry, earlier) if earlier.id else (entry, read)
                break
        else:
            kept.append((entry, read))
    return choice | {"message": choice["message"] | {"tool_calls": [entry for entry, _ in kept]}}


def is_same_call(entry: Any, other: Any) -> bool:
    check_call_size([entry, other])
    first, second = (_proposal(each, _ANY_DEPTH, may_be_cut=False) for each in (entry, other))
    return is_resend(first, second)


def with_unique_ids(proposals: list[Proposal], salt: Any) -> list[Proposal]:
    """New ids follow from `salt` and the call, so that arms that share an answer stay alike."""
    seen = set()
    mended = []
    for position, proposal in enumerate(proposals):
        if not proposal.legacy and (proposal.id is None or proposal.id in seen):
            made_up = digest([salt, position, proposal.name, proposal.arguments])[:9]
            # Mistral takes nine letters and digits only, and the others take those too.
            proposal = replace(proposal, entry=proposal.entry | {"id": made_up})
        seen.add(proposal.id)
        mended.append(proposal)
    return mended


def _typed(proposal: Proposal) -> str:
    return json.dumps(proposal.arguments, sort_keys=True)


def is_resend(one: Proposal, other: Proposal) -> bool:
    """A server that writes a call anew may spell 5 as 5.0, and fill in nulls."""
    alike = (one.kind, one.name) == (other.kind, other.name) and not (one.fault or other.fault)
    return alike and _without_nulls(one.arguments) == _without_nulls(other.arguments)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _is_only_a_head(proposal: Proposal) -> bool:
    return not (proposal.arguments or proposal.fault)


def _functions_in(answer: Any) -> list[Json]:
    def inside(holders: list[Any], *keys: str) -> list[Json]:
        values = [each.get(key) for each in holders if isinstance(each, dict) for key in keys]
        items = [item for value in values for item in (value if type(value) is list else [value])]
        return [item for item in items if isinstance(item, dict)]

    messages = inside(inside([answer], "choices"), "message", "delta")
    return inside(inside(messages, "tool_calls"), "function") + inside(messages, "function_call")


def _proposal(entry: Any, max_depth: int, may_be_cut: bool) -> Proposal:
    fields: Json = entry if isinstance(entry, dict) else {}
    kind, other = ("custom", "function") if fields.get("custom") else ("function", "custom")
    body = fields.get(kind)
    name = body.get("name") if isinstance(body, dict) else None
    # With both bodies, or a type that names the other, a client might run the one not judged.
    one_body = not fields.get(other) and fields.get("type") in (None, "", kind)
    if not (isinstance(body, dict) and isinstance(name, str) and name and one_body):
        name = name if isinstance(name, str) else ""
        kept: Json = fields | {"function": {}}
        return Proposal(name, {}, entry=kept, kind=kind, fault=MALFORMED_CALL, raw=as_text(entry))
    key = "input" if kind == "custom" else "arguments"
    text = as_text(body.get(key))
    # Free text, and no text at all, do not show whether they were cut off.
    if not (may_be_cut and (kind == "custom" or not text.strip())):
        try:
            arguments, text = (
                ({"input": text}, text) if kind == "custom" else read_arguments(text, max_depth)
            )
            entry = fields | {kind: body | {key: text}}
            spelled = None if kind == "custom" else text
            return Proposal(name, arguments, entry=entry, kind=kind, arguments_text=spelled)
        except ValueError:
            pass
    return Proposal(name, {}, entry=fields, kind=kind, fault=MALFORMED_ARGUMENTS, raw=text)
