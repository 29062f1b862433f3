"""One choice of an answer after the gate, and what the client and the model are told of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from veto_core.audit.events import Approval, Passage
from veto_core.call import text_of
from veto_core.jsonio import Json
from veto_web.proxy.proposals import Proposal, entries_in
from veto_web.proxy.unparsed import REASONING_FIELDS

PARAGRAPH = "\n\n"
TOKEN_FIELDS = ("logprobs", "token_ids")
"""They spell out the whole output, calls included."""
ECHO_FIELDS = ("__verbose", "prompt_logprobs", "prompt_token_ids", "prompt_text")
"""They repeat the output or the prompt, and the prompt of a retry holds the denied call."""
_HOLD_ENDINGS = {
    Approval.REJECTED: "; a person rejected it",
    Approval.TIMED_OUT: "; nobody approved it in time",
    Approval.UNAVAILABLE: "; nobody could be asked to approve it",
}
_TRY_AGAIN = " It was not run. Find another way within the rules, or tell the user why you cannot."


@dataclass(frozen=True)
class Review:
    choice: Json
    proposals: list[Proposal]
    passages: list[Passage]

    @property
    def kept(self) -> list[Proposal]:
        return [p for p, way in zip(self.proposals, self.passages, strict=True) if way.released]

    @property
    def all_denied(self) -> bool:
        return bool(self.passages) and not self.kept

    @property
    def refusal(self) -> str:
        return "\n".join(dict.fromkeys(map(_refusal, self.passages)))

    def as_history(self) -> list[Json]:
        """The model's denied calls and a refusal for each, as messages for its next try."""
        calls = [_past_call(proposal) for proposal in self.proposals]
        replies = [
            ({"role": "function", "name": p.name} if p.legacy else _reply_to(p))
            | {"content": _refusal(passage) + _TRY_AGAIN}
            for p, passage in zip(self.proposals, self.passages, strict=True)
        ]
        message = self.choice["message"]
        said = {key: message[key] for key in REASONING_FIELDS if message.get(key)}
        said |= {"role": "assistant", "content": message.get("content")}
        return [said | _call_fields(self.proposals, calls), *replies]


def removed_any(tries: Sequence[Review]) -> bool:
    return not all(passage.released for review in tries for passage in review.passages)


def enforced(tries: Sequence[Review]) -> Json:
    """The choice that the client gets: the text of every try, and the last one's kept calls."""
    last = tries[-1]
    kept = last.kept
    message = {
        key: value
        for key, value in last.choice["message"].items()
        if value is None or key not in ("tool_calls", "function_call")
    } | _call_fields(kept, [proposal.entry for proposal in kept])
    choice = {key: value for key, value in last.choice.items() if key != "delta"}
    choice["message"] = message
    if not removed_any(tries):
        return choice
    for field in (*TOKEN_FIELDS, *ECHO_FIELDS):
        if field in choice:
            choice[field] = None
    if len(tries) > 1:
        choice["index"] = tries[0].choice.get("index", 0)
        for field in ("content", *REASONING_FIELDS):
            if text := _joined([review.choice["message"].get(field) for review in tries]):
                message[field] = text
    if last.all_denied:
        message["content"] = _joined([message.get("content"), last.refusal])
        choice["finish_reason"] = "stop"
    return choice


def with_mended_ids(review: Review) -> Json:
    """An experiment's unenforced choice, with the ids that its enforced twins get."""
    message = dict(review.choice["message"])
    listed = [
        entry | {"id": proposal.id} if isinstance(entry, dict) else entry
        for entry, proposal in zip(entries_in(message), review.proposals, strict=False)
    ]
    if listed:
        message["tool_calls"] = listed
    elif message.get("tool_calls") is not None:
        del message["tool_calls"]
    return review.choice | {"message": message}


def summed(first: Any, second: Any) -> Any:
    """Two `usage` objects as one."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: summed(first.get(key), second.get(key)) for key in first | second}
    if type(first) in (int, float) and type(second) in (int, float):
        return first + second
    return second if first is None else first


def _refusal(passage: Passage) -> str:
    """Only the operator's and the client's words: a name that the model made up is left out."""
    call = f"The call to {passage.call.name}" if passage.offered else "A tool call"
    rule = passage.ruling and passage.ruling.rule
    ending = _HOLD_ENDINGS.get(passage.settlement.approval, "") if passage.settlement else ""
    return f"{call} was blocked by vetobench (rule: {rule}{ending})."


def _call_fields(proposals: Sequence[Proposal], entries: Sequence[Json]) -> Json:
    fields: Json = {}
    for proposal, entry in zip(proposals, entries, strict=True):
        if proposal.legacy:
            fields["function_call"] = entry
        else:
            fields.setdefault("tool_calls", []).append(entry)
    return fields


def _past_call(proposal: Proposal) -> Json:
    """Servers refuse a history that holds a call which they cannot parse."""
    if proposal.fault is None:
        return proposal.entry if proposal.legacy else proposal.entry | {"type": proposal.kind}
    function = {"name": proposal.name or "unknown", "arguments": "{}"}
    if proposal.legacy:
        return function
    return {"id": proposal.id, "type": "function", "function": function}


def _reply_to(proposal: Proposal) -> Json:
    return {"role": "tool", "tool_call_id": proposal.id}


def _joined(contents: list[Any]) -> str | list[Any]:
    contents = [content for content in contents if content]
    if not any(isinstance(content, list) for content in contents):
        return PARAGRAPH.join(map(text_of, contents))
    listed = (c if isinstance(c, list) else [{"type": "text", "text": c}] for c in contents)
    return [part for parts in listed for part in parts]
