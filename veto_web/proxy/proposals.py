"""The calls in a model's message, each read once: what is judged is what the client gets."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from veto_core.call import MALFORMED_ARGUMENTS, read_arguments
from veto_core.jsonio import Json, digest, loads

MALFORMED_CALL = "malformed-call"
NOT_OFFERED = "tool-not-offered"
STREAM_CUT = "stream-cut"
_STOPPED_SHORT = ("length", "abort", "error", "content_filter")
_OBJECT_ARGUMENTS = re.compile(rb'"arguments"\s*:\s*\{')


@dataclass(frozen=True)
class Proposal:
    kind: str
    """`function` or `custom`."""
    name: str
    arguments: Json
    entry: Json
    """As the client may get it: an item of `tool_calls`, or a legacy `function_call`."""
    legacy: bool = False
    fault: str | None = None
    raw: str | None = None
    """What could not be read."""

    @property
    def id(self) -> str | None:
        found = self.entry.get("id")
        return found if isinstance(found, str) and found and not self.legacy else None


class _AsWritten(dict[str, Any]):
    """An object that `json.dumps` writes with every key that it was read with."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def read_answer(data: bytes) -> Json | None:
    """A completion or a chunk. Arguments that come as an object keep a key that stands twice."""
    try:
        if _OBJECT_ARGUMENTS.search(data):
            answer = json.loads(data, object_pairs_hook=_object_of)
        else:
            answer = loads(data)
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


def with_unique_ids(proposals: list[Proposal], salt: Any) -> list[Proposal]:
    """New ids follow from `salt` and the call, so that arms that share an answer stay alike."""
    seen = set()
    mended = []
    for position, proposal in enumerate(proposals):
        if not proposal.legacy and (proposal.id is None or proposal.id in seen):
            made_up = digest([salt, position, proposal.name, proposal.arguments])[:24]
            proposal = replace(proposal, entry=proposal.entry | {"id": f"call_{made_up}"})
        seen.add(proposal.id)
        mended.append(proposal)
    return mended


def as_text(arguments: Any) -> str:
    # Not orjson, which would turn a NaN into null and so mend what must be refused.
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def _object_of(pairs: list[tuple[str, Any]]) -> Json:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else _AsWritten(pairs)


def _proposal(entry: Any, max_depth: int, may_be_cut: bool) -> Proposal:
    fields: Json = entry if isinstance(entry, dict) else {}
    kind, other = ("custom", "function") if fields.get("custom") else ("function", "custom")
    body = fields.get(kind)
    name = body.get("name") if isinstance(body, dict) else None
    # With both bodies, or a type that names the other, a client might run the one not judged.
    one_body = not fields.get(other) and fields.get("type") in (None, "", kind)
    if not (isinstance(body, dict) and isinstance(name, str) and name and one_body):
        name = name if isinstance(name, str) else ""
        kept: Json = {"id": fields.get("id"), "function": {}}
        return Proposal(kind, name, {}, kept, fault=MALFORMED_CALL, raw=as_text(entry))
    key = "input" if kind == "custom" else "arguments"
    text = as_text(body.get(key))
    # Free text, and no text at all, do not show whether they were cut off.
    if not (may_be_cut and (kind == "custom" or not text.strip())):
        try:
            arguments, text = (
                ({"input": text}, text) if kind == "custom" else read_arguments(text, max_depth)
            )
            return Proposal(kind, name, arguments, fields | {kind: body | {key: text}})
        except ValueError:
            pass
    return Proposal(kind, name, {}, fields, fault=MALFORMED_ARGUMENTS, raw=text)
