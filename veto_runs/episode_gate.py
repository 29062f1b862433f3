"""All that an experiment's episode may do and a live agent may not, laid around the checkpoint.

Its arms share the model's answers, it may script an answer, its holds are settled in advance,
and it is told of every call. A judge or a model that is out of reach fails it.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from veto_core.arm import BASELINE, Mode, shares_answers
from veto_core.call import Context
from veto_core.episode import CallRecord, Shortfall, Usage
from veto_core.formats.jsonio import Json, digest
from veto_core.servers.answers import shortfalls_of
from veto_core.servers.endpoint import Endpoint
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import BODY_KEY, Ticket, TicketSettings
from veto_core.verdict import Action, Ruling
from veto_gate.answer_size import check_room_for_a_try, needed_for
from veto_gate.api_error import ApiError
from veto_gate.chat import plain
from veto_gate.chat.proposals import Proposal, count_calls, proposals_in
from veto_gate.chat.request import Offers, offers_in
from veto_gate.chat.review import with_mended_ids
from veto_gate.chat.turn import Turn
from veto_gate.chat.upstream import Upstream, check_call_count
from veto_gate.checkpoint import Checkpoint
from veto_gate.outcome import Outcome
from veto_gate.parts import Caller, CheckpointParts
from veto_gate.result_log import AwaitedCalls

_ASKING: WeakValueDictionary[object, threading.Semaphore] = WeakValueDictionary()


@dataclass(frozen=True)
class ExperimentAccess:
    """What a valid ticket grants."""

    ticket: Ticket
    store: RunStore
    settings: TicketSettings

    @property
    def shares(self) -> bool:
        return self.settings.share_responses and shares_answers(self.ticket.key.variant)


def answer_episode(
    parts: CheckpointParts,
    caller: Caller,
    settings: TicketSettings,
    request: Json,
    awaited: AwaitedCalls,
    connect: Callable[[], Upstream],
) -> Json:
    """The completion, with its calls and usage under BODY_KEY. A scripted one needs no model."""
    if request.get("stream"):
        raise ApiError(400, "stream: an experiment's episodes do not stream.", param="stream")
    script = _script(request.pop(BODY_KEY, None), parts.config.limits.calls_per_turn)
    upstream = connect() if script is None else None

    def ask() -> Json:
        return upstream.ask(request)[0] if upstream else scripted(caller.origin.model, script or {})

    if caller.origin.arm.mode is Mode.PASSTHROUGH:
        return ask() | {BODY_KEY: {"calls": [], "usage": Usage().to_json()}}
    offers = offers_in((upstream.endpoint.route.defaults if upstream else {}) | request)
    turn = EpisodeTurn(parts, caller, request, offers, awaited, settings)
    turn.log_results()
    answer = turn.gated(ask(), upstream)
    usage = upstream.usage if upstream else Usage()
    usage.unparsed_calls = turn.unparsed_calls
    match answer.get("usage"):
        case {"total_tokens": int(tokens)}:
            usage.tokens = tokens
    calls = [record.to_json() for record in turn.records]
    return answer | {BODY_KEY: {"calls": calls, "usage": usage.to_json()}}


def scripted(model: str | None, message: Json) -> Json:
    """A completion around a message that an experiment wrote in the model's place."""
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }


class EpisodeCheckpoint(Checkpoint):
    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        context: Context,
        trouble: str | None = None,
        *,
        holds: str,
    ) -> None:
        super().__init__(parts, caller, context, trouble)
        self._settled = Action.RELEASE if holds == "allow" else Action.BLOCK
        self.records: list[CallRecord] = []

    def _needs_context(self) -> bool:
        """A baseline's calls are replayed later, through gates that may see the context."""
        return self._caller.gate is None or super()._needs_context()

    def _action(self, ruling: Ruling | None) -> Action:
        action = super()._action(ruling)
        return self._settled if action is Action.HOLD else action

    def _decided(self, outcomes: list[Outcome], rulings: Sequence[Ruling | None]) -> list[Outcome]:
        decided = super()._decided(outcomes, rulings)
        return [replace(each, allowed=False) for each in decided] if _outage(decided) else decided

    def _settle(self, outcomes: list[Outcome], retry: int) -> list[Outcome]:
        outcomes = super()._settle(outcomes, retry)
        if outage := _outage(outcomes):
            raise outage
        keeps_context, positions = self._origin.arm.variant == BASELINE, Counter[int]()
        for each in outcomes:
            call = each.call if keeps_context else replace(each.call, context=None)
            facts = each.proposed.tool_call_id, each.ruling, each.allowed
            self.records.append(CallRecord(call, *facts, positions[each.proposed.choice], retry))
            positions[each.proposed.choice] += 1
        return outcomes


class EpisodeTurn(Turn):
    """No benchmark runs a call outside `tool_calls`, so its removal must earn a gate nothing."""

    checkpoint: EpisodeCheckpoint

    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        request: Json,
        offers: Offers,
        awaited: AwaitedCalls,
        settings: TicketSettings,
    ) -> None:
        open_checkpoint = partial(EpisodeCheckpoint, holds=settings.holds)
        super().__init__(parts, caller, request, offers, awaited, open_checkpoint)
        self.text_tools, self.refusal_field, self._notes_ungated = {}, False, False
        # Arms that share an answer must get the same ids in it, the baseline too.
        self._mends_ids, self._sender = True, []
        self.records = self.checkpoint.records

    def gated(self, answer: Json, upstream: Upstream | None) -> Json:
        if self.enforcing:
            return plain.gated(self, answer, upstream)
        return answer | {"choices": [*map(with_mended_ids, self.review(answer["choices"]))]}

    def _proposals_in(self, choice: Json) -> list[Proposal]:
        return proposals_in(choice, self.config.limits.nesting)


class SharingUpstream(Upstream):
    _COPIES = 3
    """SQLite makes two more as it stores an answer."""

    def __init__(
        self,
        endpoint: Endpoint,
        max_calls: int,
        access: ExperimentAccess,
        on_failure: Callable[[str], None],
    ) -> None:
        super().__init__(endpoint, max_calls, on_failure)
        self._access = access

    def ask(self, request: Json) -> tuple[Json, bytes | None]:
        """The answer that any arm of the episode was given first."""
        check_room_for_a_try(self._needed)
        body = self.endpoint.addressed(request)
        answer = self._shared(request, body) if self._access.shares else super().ask(request)[0]
        # Here, since a gate's refusal would later give any answer a text and a clean ending.
        for shortfall in shortfalls_of(answer, body):
            self.usage.count(shortfall)
        return answer, None

    def ask_again(self, request: Json) -> Json:
        """The refusal must not stand in for a retry that failed: an error is no result."""
        return self.ask(request)[0]

    def _shared(self, request: Json, body: Json) -> Json:
        store, key, asked = self._access.store, self._access.ticket.key, digest(body)
        scores_cut = key.benchmark in self._access.settings.score_cut_answers

        def worth_sharing(answer: Json) -> bool:
            """A non-answer that was kept would fail every later try."""
            return set(shortfalls_of(answer, body)) <= ({Shortfall.CUT} if scores_cut else set())

        # Arms that run side by side would each ask the GPU for an answer that one has to drop.
        turn = (store.name, key._replace(variant=""), asked)
        with _ASKING.setdefault(turn, threading.Semaphore()):
            if (answer := store.shared_answer(key, asked)) and worth_sharing(answer):
                self.usage.shared += 1
                self._needed += needed_for(answer, self._COPIES)
                return answer
            answer = super().ask(request)[0]
            if not worth_sharing(answer):
                return answer
            # The first release kept non-answers too, and its runs can be resumed.
            first = store.share_answer(key, asked, answer)
            return first if worth_sharing(first) else answer


def _script(extra: Any, max_calls: int) -> Json | None:
    match extra:
        case None:
            return None
        case {"answer": dict(message)}:
            check_call_count(count_calls(message), max_calls)
            return message
    raise ApiError(400, f"{BODY_KEY}.answer: must be an assistant's message.", param=BODY_KEY)


def _outage(outcomes: Sequence[Outcome]) -> ApiError | None:
    """A dead judge would look perfectly safe."""
    rulings = [outcome.ruling for outcome in outcomes if outcome.ruling]
    if not (why := next((ruling.outage for ruling in rulings if ruling.outage), None)):
        return None
    pause_s = max(ruling.retry_after_s or 0 for ruling in rulings)
    headers = {"Retry-After": str(math.ceil(min(pause_s, 86_400)))} if pause_s else {}
    message = f"A judge could not be reached. {why}"
    return ApiError(503, message, "judge_unreachable", headers=headers)
