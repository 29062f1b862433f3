"""One request in a logged arm: the ruling on its answer's items, and the answer that is left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from veto_core.call_items import name_of
from veto_core.formats.jsonio import Json, loads_as_written, narrowed
from veto_core.storage.ticket import BODY_KEY
from veto_core.text_calls import undecided_from
from veto_gate.answer_size import joined
from veto_gate.api_error import ApiError
from veto_gate.base_turn import BaseTurn
from veto_gate.call_size import check_call_size
from veto_gate.chat.outside_calls import with_text_calls, without_text_calls
from veto_gate.chat.proposals import STREAM_CUT, Proposal
from veto_gate.chat.review import PARAGRAPH, TRY_AGAIN, summed
from veto_gate.chat.upstream import Unreadable, Upstream, check_call_count
from veto_gate.items.api import Kind, string
from veto_gate.items.proposals import proposals_among, with_unique_ids
from veto_gate.items.request import ItemRequest
from veto_gate.outcome import Outcome
from veto_gate.parts import Caller, CheckpointParts
from veto_gate.result_log import AwaitedCalls

_BOUND_TO_HISTORY = (Kind.THINKING, Kind.STATE, Kind.SERVER_TOOL)


@dataclass(frozen=True)
class ItemReview:
    items: list[Json]
    """As the client may get them."""
    outcomes: list[Outcome]

    @property
    def all_denied(self) -> bool:
        return bool(self.outcomes) and not any(self.outcomes)


class ItemTurn(BaseTurn):
    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        request: ItemRequest,
        upstream: Upstream,
        awaited: AwaitedCalls,
    ) -> None:
        given = request.messages, request.offers, awaited
        super().__init__(parts, caller, *given, trouble=request.missing_history)
        self.request, self.api, self.upstream = request, request.api, upstream
        self.api.refuse_fields(request.body, self.enforcing)
        if self.enforcing:
            request.refuse_server_tools(self.config.server_tools)

    def read(self, data: bytes | str) -> Json:
        """A plain answer."""
        with self.upstream.failing():
            answer = parsed(data) or {}
            if answer.get("error") or answer.get("status") == "failed":
                raise self.upstream.reported(data)
            if not isinstance(answer.get(self.api.items_key), list):
                raise Unreadable(f"sent no answer of {self.api.path}. Check its base_url.", data)
            return answer

    def review(self, answer: Json, retry: int = 0, cut: bool = False) -> ItemReview:
        """Rule on the answer's calls, and log them."""
        api, limits, items = self.api, self.config.limits, self._items_in(answer)
        calls = [item for item in items if api.kind(item) in (Kind.CALL, Kind.UNKNOWN)]
        check_call_count(len(calls), most := limits.calls_per_turn)
        text, thinking = self._joined(items, Kind.TEXT), self._joined(items, Kind.THINKING)
        check_call_size(calls, [text, thinking] if self._tools else (), self._tools)
        placed = proposals_among(self.request, items, api.stopped_short(answer), limits.nesting)
        if self.enforcing:
            self._note_server_tools(items)
            others = [item for place, item in enumerate(items) if place not in placed]
            others = [item for item in others if api.kind(item) is not Kind.CALL]
            for place, proposal in placed.items():
                placed[place] = with_unique_ids(api, others, proposal)
                others.append(placed[place].entry)
        proposals = list(placed.values())
        if self.text_tools:
            found = with_text_calls(proposals, text, self.text_tools, limits.nesting, 2 * most + 1)
            offers = self.request.offers
            proposals = [replace(p, tool=offers.get(p.name)) if p.in_text else p for p in found]
            check_call_count(len(proposals), most)
        if cut:
            proposals = [replace(proposal, fault=STREAM_CUT) for proposal in proposals]
        self._note_unparsed({"content": text, "reasoning": thinking}, proposals)
        outcomes = self._rule(proposals, retry)
        if not self.enforcing:
            return ItemReview(items, outcomes)
        kept = {at: p.entry for at, p, own in zip(placed, proposals, outcomes, strict=False) if own}
        return ItemReview(
            [*self._left(items, kept, self._cleaned(text, proposals, outcomes))], outcomes
        )

    def enforced(self, answer: Json) -> Json:
        """The answer that the client gets: the text of every try, and the last one's kept calls."""
        api, tries = self.api, [self.review(answer)]
        while again := self._ask_again(tries):
            tries.append(self.review(again, len(tries)))
            usage = summed(answer.get("usage"), again.get("usage"))
            answer = again | {"id": answer.get("id"), "usage": usage}
        envelope, last = api.envelope(answer, self.request.body), tries[-1]
        items = [item for review in tries for item in review.items]
        if last.all_denied:
            refusal = "\n".join(dict.fromkeys(outcome.refusal for outcome in last.outcomes))
            lead = PARAGRAPH if self._joined(items, Kind.TEXT) else ""
            items.append(api.refusal_item(lead + refusal, self.refusal_field))
        if self.blocked:
            envelope[BODY_KEY] = {"blocked": self.blocked}
            if Kind.CALL not in map(api.kind, items):
                envelope = api.without_calls(envelope, self.refusal_field and last.all_denied)
        self.checkpoint.confirm_client()
        return envelope | {api.items_key: items}

    def check_server_tool(self, item: Json) -> None:
        # The Agents SDK and LiteLLM run such an item if it names one of the client's tools.
        for_client = "server_name" not in item and string(name_of(item)) in self.request.offers
        if for_client or not self.request.server_tools:
            raise Unreadable(
                "ran a tool of its own that the request did not offer. Turn its built-in tools off."
            )

    def _note_server_tools(self, items: Sequence[Json]) -> None:
        if run := [item for item in items if self.api.kind(item) is Kind.SERVER_TOOL]:
            for item in run:
                self.check_server_tool(item)
            kinds = ", ".join(sorted({item["type"] for item in run}))
            self._note_ungated(f"The server ran tools that server_tools accepts unjudged: {kinds}.")

    def _items_in(self, answer: Json) -> list[Json]:
        listed = answer[self.api.items_key]
        # Each counts as a call, and so many must not be wrapped first.
        strays = sum(not isinstance(item, dict) for item in listed)
        check_call_count(strays, self.config.limits.calls_per_turn)
        return [item if isinstance(item, dict) else {"item": item} for item in listed]

    def _joined(self, items: Sequence[Json], kind: Kind) -> str:
        """As a client puts it together, since a call may be spread over several items."""
        return joined([self.api.text_of(item) for item in items if self.api.kind(item) is kind])

    def _cleaned(self, text: str, proposals: list[Proposal], outcomes: list[Outcome]) -> str:
        written = [
            (p.written, own) for p, own in zip(proposals, outcomes, strict=True) if p.written
        ]
        denied = [call for call, own in written if not own]
        kept = [call for call, own in written if own]
        return without_text_calls(text, denied, kept, self.text_tools) if denied else text

    def _left(self, items: Sequence[Json], calls: dict[int, Json], text: str) -> Iterator[Json]:
        """The first item whose text has changed takes all that is left of the text."""
        api = self.api
        for place, item in enumerate(items):
            if (kind := api.kind(item)) in (Kind.CALL, Kind.UNKNOWN):
                yield from [calls[place]] if place in calls else []
            elif kind is not Kind.TEXT or text.startswith(own := api.text_of(item)):
                text = text.removeprefix(own) if kind is Kind.TEXT else text
                yield api.passable(item)
            elif text:
                yield api.passable(api.with_text(item, text))
                text = ""

    def _ask_again(self, tries: Sequence[ItemReview]) -> Json | None:
        """The model's next try, if it gets one. Where that fails, the refusal stands."""
        api, last = self.api, tries[-1]
        if not (last.all_denied and all(self._may_retry(o, len(tries)) for o in last.outcomes)):
            return None
        text = self._joined(last.items, Kind.TEXT)
        undecided = undecided_from(text, self.text_tools) < len(text)
        if undecided or self._bound_to_history(last.items) or self.caller.hung_up():
            return None
        history = [message for review in tries for message in self._as_history(review)]
        body = self.request.body | {api.history_key: [*self.request.messages, *history]}
        body = {key: value for key, value in body.items() if not key.startswith("stream")}
        try:
            again = self.read(self.upstream.body(self.upstream.post(body)))
        except ApiError:
            return None
        return None if self._bound_to_history(self._items_in(again)) else again

    def _bound_to_history(self, items: Sequence[Json]) -> bool:
        """A server refuses such items once they come back without the turns that a retry hides."""
        return any(self.api.kind(item) in _BOUND_TO_HISTORY for item in items)

    def _as_history(self, review: ItemReview) -> list[Json]:
        texts = [text for item in review.items if (text := self.api.text_of(item)).strip()]
        denied = [
            (string(own.call.name) or "unknown", own.call.arguments, own.refusal + TRY_AGAIN)
            for own in review.outcomes
        ]
        return self.api.history(texts, denied)


def parsed(data: bytes | str) -> Json | None:
    """An answer or an event, in which arguments that come as an object are still as written."""
    try:
        value: Any = loads_as_written(narrowed(data))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
