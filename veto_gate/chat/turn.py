"""One chat request in a logged arm: what the plain and the streamed answer have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from veto_core.call import text_of
from veto_core.conversation import CALL_FIELDS
from veto_core.formats.jsonio import Json, listed_in
from veto_core.storage.ticket import BODY_KEY
from veto_core.text_calls import Tools
from veto_gate.base_turn import BaseTurn
from veto_gate.call_size import check_call_size
from veto_gate.chat.fields import FieldFilter, is_call
from veto_gate.chat.outside_calls import misplaced_in, text_of_answer, with_text_calls
from veto_gate.chat.proposals import (
    STREAM_CUT,
    Proposal,
    proposals_in,
    with_unique_ids,
    without_repeats,
)
from veto_gate.chat.request import Offers, server_tools_in
from veto_gate.chat.review import Review
from veto_gate.chat.unparsed import REASONING_FIELDS
from veto_gate.chat.upstream import check_call_count
from veto_gate.checkpoint import Checkpoint
from veto_gate.parts import Caller, CheckpointParts
from veto_gate.result_log import AwaitedCalls


class Turn(BaseTurn):
    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        request: Json,
        offers: Offers,
        awaited: AwaitedCalls,
        open_checkpoint: Callable[..., Checkpoint] = Checkpoint,
    ) -> None:
        by_name = {name: offer for (_, name), offer in offers.items()}
        super().__init__(parts, caller, request["messages"], by_name, awaited, open_checkpoint)
        self.request = request
        self._offers = offers
        self._mends_ids = self.enforcing
        self._sender = [caller.origin.to_json()]
        """A result is joined to its call by id, so the ids that we make up differ by sender."""
        self._has_calls = False

    def note_server_tools(self, sent: Json) -> None:
        """A chat answer does not say whether such a tool ran, so the offer is logged."""
        if self._notes_ungated and (names := server_tools_in(sent)):
            listed = ", ".join(sorted(set(names))[:20])
            self._note_ungated(f"The request lets the server run tools unjudged: {listed}.")

    def review(self, choices: Sequence[Json], retry: int = 0, cut: bool = False) -> list[Review]:
        """Rule on the calls of all these choices side by side, and log them."""
        _check_size(choices, self._tools)
        read = [self._read(choice, place, retry, cut) for place, choice in enumerate(choices)]
        proposed = [proposal for _, proposals in read for proposal in proposals]
        check_call_count(len(proposed), self.config.limits.calls_per_turn)
        for choice, proposals in read:
            self._note_unparsed(choice["message"], proposals)
        self._has_calls |= bool(proposed)
        left = iter(self._rule(proposed, retry))
        return [Review(c, own, [*islice(left, len(own))], self.text_tools) for c, own in read]

    def passable(self, answer: Json, *, last: bool = True) -> Json:
        """An enforced completion or chunk as it may leave. The `last` tells what was blocked."""
        answer = FieldFilter(self._has_calls, self._tools).answer(answer)
        return answer | {BODY_KEY: {"blocked": self.blocked}} if last and self.blocked else answer

    def retry_request(self, tries: Sequence[Review]) -> Json | None:
        """The request for the model's next try at a choice, if it gets one."""
        last = tries[-1]
        if not (last.all_denied and all(self._may_retry(p, len(tries)) for p in last.outcomes)):
            return None
        if last.ends_undecided:
            return None
        history = [message for review in tries for message in review.as_history()]
        request = self.request | {"messages": [*self.request["messages"], *history]}
        if "n" in request or tries[0].choice.get("index"):
            request["n"] = 1
        return None if self.caller.hung_up() else request

    def _read(self, choice: Json, place: int, retry: int, cut: bool) -> tuple[Json, list[Proposal]]:
        if self._mends_ids:
            choice = without_repeats(choice, self.config.limits.nesting)
        proposals = self._proposals_in(choice)
        check_call_count(len(proposals), self.config.limits.calls_per_turn)
        if proposals and self._mends_ids:
            said = [len(self.request["messages"]), self._context.user_messages[-1:]]
            salt = [*said, choice.get("index"), retry, *self._sender]
            proposals = with_unique_ids(proposals, salt)
        return choice, [self._completed(proposal, place, cut) for proposal in proposals]

    def _proposals_in(self, choice: Json) -> list[Proposal]:
        depth, most = self.config.limits.nesting, self.config.limits.calls_per_turn
        proposals = proposals_in(choice, depth)
        if self.text_tools:
            text = text_of_answer(choice["message"].get("content"))
            # Each real call may have a copy in the text, and one more is one too many.
            proposals = with_text_calls(proposals, text, self.text_tools, depth, 2 * most + 1)
        return proposals + misplaced_in(choice, proposals, depth)

    def _completed(self, proposal: Proposal, place: int, cut: bool) -> Proposal:
        """With what only the request and the whole answer can tell of it."""
        offer = self._offers.get((proposal.kind, proposal.name))
        if proposal.in_text:
            offer = offer or self._offers.get(("custom", proposal.name))
        tool_call_id = None if proposal.in_text else proposal.id
        fault = STREAM_CUT if cut else proposal.fault
        return replace(proposal, tool=offer, tool_call_id=tool_call_id, fault=fault, choice=place)


def _check_size(choices: Sequence[Json], tools: Tools) -> None:
    """Only where tools are offered is a text searched for calls."""
    calls, texts = list[Any](), []
    for choice in choices:
        message = choice["message"]
        calls += [holder.get(key) for holder in (message, choice) for key in CALL_FIELDS]
        calls += filter(is_call, listed_in(content := message.get("content")))
        texts += [text_of_answer(content), *(text_of(message.get(k)) for k in REASONING_FIELDS)]
    check_call_size(calls, texts if tools else (), tools)
