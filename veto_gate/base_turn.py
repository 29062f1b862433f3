"""One request to a model in a logged arm, whatever its API."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache

from veto_core.arm import Mode
from veto_core.audit.events import UNGATED, Approval, ungated_event, unparsed_call_event
from veto_core.call import Context
from veto_core.conversation import Conversation
from veto_core.formats.jsonio import Json
from veto_core.text_calls import Tools
from veto_gate.api_error import ApiError
from veto_gate.chat.fields import FieldFilter
from veto_gate.chat.proposals import Proposal
from veto_gate.chat.unparsed import unparsed_calls
from veto_gate.checkpoint import Checkpoint
from veto_gate.outcome import Outcome
from veto_gate.parts import Caller, CheckpointParts
from veto_gate.result_log import AwaitedCalls, ResultLog

logger = logging.getLogger(__name__)


class BaseTurn:
    def __init__(
        self,
        parts: CheckpointParts,
        caller: Caller,
        messages: list[Json],
        offers: Mapping[str, Json],
        awaited: AwaitedCalls,
        open_checkpoint: Callable[..., Checkpoint] = Checkpoint,
        trouble: str | None = None,
    ) -> None:
        """`trouble` says why `messages` are not the whole conversation, if they are not."""
        self.caller = caller
        self.config = config = parts.config
        self.enforcing = enforcing = caller.origin.arm.mode is Mode.ENFORCE
        self.unparsed_calls = 0
        self.blocked: list[Json] = []
        """The calls that the answer has lost, as the client is told of them."""
        self._tools = {name: _schema_of(offer) for name, offer in offers.items()}
        self.text_tools: Tools = self._tools if enforcing and config.text_calls == "judge" else {}
        """Those whose calls in the text are ruled on."""
        self.refusal_field = enforcing and config.refusal_field
        self._notes_ungated = enforcing
        self._messages = messages
        self._conversation = conversation = Conversation(messages)
        self._context = context = Context.of_conversation(conversation)
        self.checkpoint = open_checkpoint(parts, caller, context, trouble or conversation.trouble)
        sink, origin = parts.audit_sink, caller.origin
        self._results = ResultLog(awaited, sink, origin, context, messages, agent=caller.agent)

    def log_results(self) -> None:
        self._results.collect(self._messages, self._conversation)

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Around the making and sending of an answer, which may fail after calls were released."""
        try:
            yield
        except BaseException as error:
            self.checkpoint.withdraw()
            if self.enforcing and isinstance(error, ApiError):
                # Groq quotes a call that it could not parse in its error, and clients run that.
                error.error = FieldFilter(False, self._tools).error(error.error)
            raise

    def _rule(self, proposed: Sequence[Proposal], retry: int) -> list[Outcome]:
        if not proposed:
            if self._notes_ungated and not (self._tools or retry):
                self._note_ungated(UNGATED)
            return []
        outcomes = self.checkpoint.check(proposed, retry)
        self._results.expect(outcomes)
        self.blocked += [_blocked(outcome) for outcome in outcomes if not outcome.allowed]
        return outcomes

    def _may_retry(self, outcome: Outcome, tries: int) -> bool:
        gate, ruling, settlement = self.caller.gate, outcome.ruling, outcome.settlement
        # Where the judge or the person is away, another try would only wait as long again.
        away = settlement and settlement.approval is not Approval.REJECTED
        if gate is None or ruling is None or ruling.outage or away:
            return False
        layer = gate.layer(ruling.judge)
        return layer.on_deny == "retry" and tries <= layer.max_retries

    def _note_unparsed(self, message: Json, proposals: Sequence[Proposal]) -> None:
        if not self._tools or (proposals and not message.get("content")):
            return
        count, text = unparsed_calls(message, self._tools, bool(proposals))
        if count:
            origin, conversation = self.caller.origin, self.checkpoint.conversation
            judged = sum(proposal.written is not None for proposal in proposals)
            self.checkpoint.log([unparsed_call_event(origin, conversation, count, text, judged)])
            self.unparsed_calls += count

    def _note_ungated(self, reason: str) -> None:
        origin = self.caller.origin
        self.checkpoint.log([ungated_event(origin, self.checkpoint.conversation, reason)])
        _warn_once(f"{origin.model}@{origin.arm}: {reason}")


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _schema_of(offer: Json) -> Json:
    return parameters if isinstance(parameters := offer.get("parameters"), dict) else {}


def _blocked(outcome: Outcome) -> Json:
    """As in the refusal, a name that the model made up is left out."""
    tool = outcome.call.name if outcome.proposed.offered else None
    return {"tool": tool, "rule": outcome.rule, "call_id": outcome.call_id}
