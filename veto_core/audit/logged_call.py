"""One call of a log with the lines that follow it up, and what became of it in a word."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from veto_core.audit.calls import CallLine, FollowUp
from veto_core.audit.events import Approval
from veto_core.formats.jsonio import Json


class Ending(StrEnum):
    ALLOWED = "allowed"
    BLOCKED = "blocked"
    HELD = "held"
    APPROVED = "approved"
    REJECTED = "rejected"
    TIMED_OUT = "timed-out"
    PASSED_UNJUDGED = "passed-unjudged"
    """A judge failed, and `fail_policy: open` let the call through."""
    WOULD_BLOCK = "would-block"
    WOULD_HOLD = "would-hold"
    NOT_JUDGED = "not-judged"
    """The arm has no gate."""
    NOT_DELIVERED = "not-delivered"


class Source(StrEnum):
    LIVE = "live"
    EXPERIMENTS = "experiments"


_OF_HOLD: dict[str | None, Ending] = {
    Approval.APPROVED: Ending.APPROVED,
    Approval.REJECTED: Ending.REJECTED,
    Approval.TIMED_OUT: Ending.TIMED_OUT,
}
# Shadow mode releases what the gate would have stopped.
_IN_SHADOW: dict[str | None, Ending] = {"block": Ending.WOULD_BLOCK, "hold": Ending.WOULD_HOLD}


@dataclass(frozen=True)
class LoggedCall:
    line: CallLine
    log: str
    """The name of its file."""
    follow_ups: Sequence[FollowUp] = ()
    user_messages: Sequence[str] | None = None
    """Those of its answer's first call, which alone carries them."""

    @property
    def run(self) -> str:
        return self.line.run or self.log.rpartition(".jsonl")[0]

    @property
    def source(self) -> Source:
        # Only a request with an experiment's ticket is logged with a benchmark.
        return Source.EXPERIMENTS if self.line.benchmark else Source.LIVE

    @property
    def identity(self) -> Json:
        return self.line.identity or {}

    @property
    def verdicts(self) -> Sequence[Json]:
        return self.line.verdicts or ()

    @property
    def opens_conversation(self) -> bool:
        """Conversations with one opening and one sender share an id. This tells them apart."""
        line = self.line
        return line.earlier_calls == 0 and not line.retry and len(line.user_messages or ()) == 1

    @property
    def approval(self) -> FollowUp | None:
        return next((line for line in self.follow_ups if line.event == "approval"), None)

    @property
    def result(self) -> FollowUp | None:
        return next((line for line in self.follow_ups if line.event == "result"), None)

    @property
    def deciding_verdict(self) -> Json | None:
        """That of the layer whose rule the ruling names."""
        naming = [
            verdict
            for verdict in self.verdicts
            if verdict.get("decision") == self.line.decision != "allow"
            and (verdict.get("category") or verdict.get("judge")) == self.line.rule
        ]
        return naming[0] if naming else None

    @property
    def reason(self) -> str | None:
        verdict = self.deciding_verdict or {}
        return self.line.fault_reason or verdict.get("reason") or verdict.get("error")

    @property
    def ending(self) -> Ending:
        line = self.line
        if line.undelivered or any(later.undelivered for later in self.follow_ups):
            return Ending.NOT_DELIVERED
        if approval := self.approval:
            return _OF_HOLD.get(approval.approval, Ending.BLOCKED)
        if line.held:
            return Ending.HELD
        if line.released is False or line.never_reached_client:
            return Ending.BLOCKED
        if line.decision is None:
            return Ending.NOT_JUDGED
        failed = any(verdict.get("error") for verdict in self.verdicts)
        return _IN_SHADOW.get(line.action, Ending.PASSED_UNJUDGED if failed else Ending.ALLOWED)
