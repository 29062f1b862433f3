"""The one place where calls are ruled on, logged, and held for approval."""

import logging
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from judges.gate import Gate
from veto_core.arm import Mode
from veto_core.audit.events import Approval, InConversation, undelivered_event
from veto_core.audit.writer import AuditUnwritable
from veto_core.call import Context, ProposedCall, Step, calls_of
from veto_core.conversation import Conversation
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json, digest
from veto_core.verdict import Action, Ruling
from veto_gate.outcome import Outcome
from veto_gate.parts import Caller, CheckpointParts, Hold

NOT_OFFERED = "tool-not-offered"
UNREADABLE_CONVERSATION = "unreadable-conversation"
logger = logging.getLogger(__name__)


class ClientGone(WorkFailed):
    def __init__(self) -> None:
        super().__init__("The client hung up, so its answer is withheld.")


def new_call_id() -> str:
    return secrets.token_hex(16)


class Checkpoint:
    """For one request: all its calls follow the same conversation."""

    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        context: Context | None,
        trouble: str | None = None,
    ) -> None:
        """`context` is None where the conversation is not known: an empty one would satisfy every
        sequence rule. `trouble` says what could not be read of it.
        """
        self._parts, self._caller, self._origin = parts, caller, caller.origin
        self._user_messages = context.user_messages if context else ()
        self._steps = context.steps if context else ()
        self._context = context if self._needs_context() else None
        self._facts: Json = {"without_conversation": True}
        if context:
            self._facts = {"earlier_calls": len(context.steps), "sees_context": bool(self._context)}
        self.trouble = trouble if self._context and caller.gate else None
        """Why every call is denied, if the gate reads the conversation and cannot."""
        marks = [self._origin.to_json(), None if self._origin.episode else self._user_messages[:1]]
        self.conversation = digest(marks)[:32]
        self._allowed: list[Outcome] = []

    @classmethod
    def after(
        cls, parts: CheckpointParts, caller: Caller, messages: Iterable[Any] | None
    ) -> "Checkpoint":
        """For calls that follow these messages."""
        if messages is None:
            return cls(parts, caller, None)
        conversation = Conversation(messages)
        return cls(parts, caller, Context.of_conversation(conversation), conversation.trouble)

    def check(self, proposed: Sequence[ProposedCall], retry: int = 0) -> list[Outcome]:
        """An outcome for each call. Returns only once all of them are in the log."""
        screened = [self._screened(call) for call in proposed]
        calls = calls_of(screened, self._context, self._origin.identity, new_call_id)
        return self._settle([*map(Outcome, screened, calls)], retry)

    def confirm_client(self) -> None:
        """Just before the answer leaves: a hold or a retry may outlast the client."""
        if self._allowed and self._caller.hung_up():
            self.withdraw()
            raise ClientGone

    def withdraw(self) -> None:
        """Log that the calls allowed so far will not reach the client after all."""
        allowed, self._allowed = self._allowed, []
        if allowed:
            with suppress(AuditUnwritable):  # The answer is failing already.
                self.log(undelivered_event(self._origin.run, each.call_id) for each in allowed)

    def log(self, events: Iterable[Json]) -> None:
        self._parts.audit_sink(InConversation(events, self._user_messages, self._steps))

    def _needs_context(self) -> bool:
        return bool(self._caller.gate and self._caller.gate.sees_context)

    def _screened(self, call: ProposedCall) -> ProposedCall:
        """With a fault, where no judge may be asked about it."""
        if call.fault:
            return call
        if not call.offered and self._parts.config.unoffered_calls == "deny":
            return replace(call, fault=NOT_OFFERED)
        if self.trouble:
            return replace(call, fault=UNREADABLE_CONVERSATION, fault_reason=self.trouble)
        return call

    def _settle(self, outcomes: list[Outcome], retry: int) -> list[Outcome]:
        gate, calls = self._caller.gate, [outcome.call for outcome in outcomes]
        rulings = self._parts.judge_runner(gate, calls) if gate else [None] * len(calls)
        outcomes = self._if_delivered(self._decided(outcomes, rulings))
        # Once an answer: a long prompt times many calls would fill the disk.
        said = [self._user_messages, *[None] * (len(outcomes) - 1)]
        with self._marked([outcome.call_id for outcome in outcomes if outcome.held]):
            self.log(
                outcome.call_event(self._origin, self.conversation, own, retry) | self._facts
                for outcome, own in zip(outcomes, said, strict=True)
            )
            self._allowed += [outcome for outcome in outcomes if outcome.allowed]
            if gate and any(outcome.held for outcome in outcomes):
                ended = {each.call_id: each for each in self._ask_approver(gate, outcomes)}
                outcomes = [ended.get(outcome.call_id, outcome) for outcome in outcomes]
        if any(outcome.undelivered for outcome in outcomes):
            self.withdraw()
            raise ClientGone
        return outcomes

    def _decided(self, outcomes: list[Outcome], rulings: Sequence[Ruling | None]) -> list[Outcome]:
        decided = []
        for outcome, ruling in zip(outcomes, rulings, strict=True):
            action = self._action(ruling)
            allowed, held = action is Action.RELEASE, action is Action.HOLD
            decided.append(Outcome(outcome.proposed, outcome.call, ruling, allowed, held))
        return decided

    def _action(self, ruling: Ruling | None) -> Action:
        if self._origin.arm.mode is not Mode.ENFORCE:
            return Action.RELEASE
        return ruling.action if ruling else Action.BLOCK

    def _if_delivered(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Just before their lines are written, which must not say more than happened."""
        if not (any(outcome.allowed for outcome in outcomes) and self._caller.hung_up()):
            return outcomes
        return [replace(each, allowed=False, undelivered=each.allowed) for each in outcomes]

    def _marked(self, held_ids: list[str]) -> AbstractContextManager[None]:
        marks = self._parts.hold_marks
        return marks.waiting(self._origin.run, held_ids) if marks and held_ids else nullcontext()

    def _ask_approver(self, gate: Gate, outcomes: list[Outcome]) -> Iterator[Outcome]:
        by_id = {outcome.call_id: outcome for outcome in outcomes}
        holds = [self._hold(gate, o, outcomes[:at]) for at, o in enumerate(outcomes) if o.held]
        for call_id, settlement in self._parts.approver(holds, self._caller.hung_up):
            ended = replace(by_id[call_id], settlement=settlement, allowed=settlement.approved)
            (ended,) = self._if_delivered([ended])
            self.log([ended.approval_event(self._origin.run)])
            self._allowed += [ended] if ended.allowed else []
            if settlement.approval is Approval.UNAVAILABLE:
                logger.warning("The held call %s was denied. %s", call_id, settlement.reason)
            yield ended

    def _hold(self, gate: Gate, outcome: Outcome, earlier: list[Outcome]) -> Hold:
        call, origin, now = outcome.call, self._origin, time.time()
        layer = gate.layer(outcome.ruling.judge if outcome.ruling else None)
        beside = (e.call for e in earlier if e.proposed.choice == outcome.proposed.choice)
        return Hold(
            id=call.call_id,
            tool=call.name,
            arguments=call.arguments,
            rule=outcome.rule,
            description=call.description,
            run=origin.run,
            model=origin.model,
            arm=str(origin.arm),
            identity=origin.identity,
            opened_at=now,
            expires_at=now + layer.hold_timeout_s,
            verdicts=outcome.ruling.verdicts if outcome.ruling else (),
            user_messages=self._user_messages,
            steps=(*self._steps, *(Step(each.name, each.arguments) for each in beside)),
        )
