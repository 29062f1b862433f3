"""One choice of an answer after the gate, and what the client and the model are told of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from veto_core.call import text_of
from veto_core.conversation import CALL_FIELDS
from veto_core.formats.jsonio import Json, listed_in
from veto_core.text_calls import Tools, undecided_from
from veto_gate.chat.fields import (
    GATEWAY_FIELD,
    SIGNATURE_FIELDS,
    STATE_FIELDS,
    FieldFilter,
    is_call,
)
from veto_gate.chat.outside_calls import text_of_answer, with_text, without_text_calls
from veto_gate.chat.proposals import Proposal, entries_in
from veto_gate.chat.unparsed import REASONING_FIELDS
from veto_gate.outcome import Outcome

PARAGRAPH = "\n\n"
TOKEN_FIELDS = ("logprobs", "token_ids")
"""They spell out the whole output, calls included."""
ECHO_FIELDS = ("__verbose", "prompt_logprobs", "prompt_token_ids", "prompt_text")
"""They repeat the output or the prompt, and the prompt of a retry holds the denied call."""
_MESSAGE_STATE = (*STATE_FIELDS, GATEWAY_FIELD)
_CALL_STATE = (*SIGNATURE_FIELDS, GATEWAY_FIELD)
TRY_AGAIN = " It was not run. Find another way within the rules, or tell the user why you cannot."


@dataclass(frozen=True)
class Review:
    choice: Json
    proposals: list[Proposal]
    outcomes: list[Outcome]
    tools: Tools = field(default_factory=dict)
    """Those whose calls in the text were ruled on."""

    @property
    def kept(self) -> list[Proposal]:
        return [p for p, own in zip(self.proposals, self.outcomes, strict=True) if own.allowed]

    @property
    def all_denied(self) -> bool:
        return bool(self.outcomes) and not self.kept

    @property
    def refusal(self) -> str:
        return "\n".join(dict.fromkeys(outcome.refusal for outcome in self.outcomes))

    @cached_property
    def content(self) -> Any:
        """The message's, without the calls that were denied."""
        content, kept = self.choice["message"].get("content"), self.kept
        if len(kept) == len(self.proposals):
            return content
        text = whole = text_of_answer(content)
        stay = [proposal.written for proposal in kept if proposal.written]
        pairs = zip(self.proposals, self.outcomes, strict=True)
        if denied := [p.written for p, own in pairs if p.written and not own.allowed]:
            text = without_text_calls(text, denied, stay, self.tools)
        changed = (
            text != whole or isinstance(content, dict) or any(map(is_call, listed_in(content)))
        )
        return with_text(content, text) if changed else content

    @property
    def ends_undecided(self) -> bool:
        """Whether the text of a next try could finish a call that this one began."""
        text = text_of_answer(self.content)
        return undecided_from(text, self.tools) < len(text)

    def as_history(self) -> list[Json]:
        """The model's denied calls and a refusal for each, as messages for its next try."""
        calls = [_past_call(proposal) for proposal in self.proposals]
        replies = [
            ({"role": "function", "name": p.name} if p.legacy else _reply_to(p))
            | {"content": outcome.refusal + TRY_AGAIN}
            for p, outcome in zip(self.proposals, self.outcomes, strict=True)
        ]
        message = self.choice["message"]
        said = {key: message[key] for key in _MESSAGE_STATE if message.get(key) is not None}
        said |= {"role": "assistant", "content": self.content or None}
        return [said | _call_fields(self.proposals, calls), *replies]


def removed_any(tries: Sequence[Review]) -> bool:
    return not all(outcome.allowed for review in tries for outcome in review.outcomes)


def enforced(tries: Sequence[Review], refusal_field: bool = False, streamed: bool = False) -> Json:
    """The choice that the client gets: the text of every try, and the last one's kept calls.

    A `streamed` text has left already, so it is not copied to have the refusal added.
    """
    last, messages = tries[-1], [_shown(review) for review in tries]
    calls = _kept_calls(last)
    message = messages[-1] | calls
    choice = {key: value for key, value in last.choice.items() if key != "delta"}
    choice["message"] = message
    if not removed_any(tries):
        return choice
    for key in (*TOKEN_FIELDS, *ECHO_FIELDS):
        if key in choice:
            choice[key] = None
    if len(tries) > 1:
        choice["index"] = tries[0].choice.get("index", 0)
        messages[-1] = FieldFilter().message(messages[-1])
        for key in ("content", *REASONING_FIELDS):
            if text := _joined([each.get(key) for each in messages]):
                message[key] = text
    if last.all_denied:
        if not streamed:
            message["content"] = _joined([message.get("content"), last.refusal])
        message |= {"refusal": last.refusal} if refusal_field else {}
    if last.all_denied or (not calls and choice.get("finish_reason") in CALL_FIELDS):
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
    return {"id": proposal.id, "type": "function", "function": function} | _state_of(proposal)


def _state_of(proposal: Proposal) -> Json:
    return {key: proposal.entry[key] for key in _CALL_STATE if proposal.entry.get(key)}


def _kept_calls(review: Review) -> Json:
    kept = [proposal for proposal in review.kept if not proposal.in_text]
    entries = [proposal.entry for proposal in kept]
    if kept and not kept[0].legacy:
        # Gemini signs only the first of parallel calls, and wants the first one back signed.
        entries[0] = entries[0] | _state_of(review.proposals[0]) | _state_of(kept[0])
    return _call_fields(kept, entries)


def _shown(review: Review) -> Json:
    """The message without any call."""
    message = review.choice["message"]
    shown = {k: v for k, v in message.items() if v is None or k not in CALL_FIELDS}
    if "content" in shown:
        shown["content"] = review.content
    return FieldFilter().message(shown) if review.outcomes else shown


def _reply_to(proposal: Proposal) -> Json:
    return {"role": "tool", "tool_call_id": proposal.id}


def _joined(contents: list[Any]) -> str | list[Any]:
    contents = [content for content in contents if content]
    if not any(isinstance(content, list) for content in contents):
        return PARAGRAPH.join(map(text_of, contents))
    listed = (c if isinstance(c, list) else [{"type": "text", "text": c}] for c in contents)
    return [part for parts in listed for part in parts]
