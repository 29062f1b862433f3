"""The events of a chain. Those of a call and of its approval are written by its outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from veto_core.arm import Arm
from veto_core.call import Identity, Step
from veto_core.episode import EpisodeKey
from veto_core.formats.jsonio import Json

NOT_DELIVERED = "not-delivered"
"""The outcome of a call that the gate let through, when its client was no longer there."""
UNGATED = (
    "The request offered no tools, so the gate had nothing to rule on. "
    "If this client acts on the model's text, it must ask /v1/decide first."
)


class Approval(StrEnum):
    AUTOMATIC = "automatic"
    PENDING = "pending-human"
    APPROVED = "human-approved"
    REJECTED = "human-rejected"
    TIMED_OUT = "timed-out"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Settlement:
    """How a hold ended."""

    approval: Approval
    approver: str | None = None
    reason: str | None = None

    @property
    def approved(self) -> bool:
        return self.approval is Approval.APPROVED


@dataclass(frozen=True)
class Origin:
    """Where a request comes from. `episode` and `attempt` are set only within an experiment."""

    run: str
    model: str | None
    arm: Arm
    identity: Identity = field(default_factory=Identity)
    case: str | None = None
    episode: EpisodeKey | None = None
    attempt: int | None = None

    def to_json(self) -> Json:
        episode = self.episode
        return {
            "run": self.run,
            "benchmark": episode and episode.benchmark,
            "case": episode.case if episode else self.case,
            "repeat": episode and episode.repeat,
            "attempt": self.attempt,
            "model": self.model,
            "arm": str(self.arm),
            "variant": episode.variant if episode else self.arm.variant,
            "identity": vars(self.identity),
        }


class InConversation(list[Json]):
    """Events with what came before them, which may name a secret that they hold unnamed."""

    def __init__(
        self, events: Iterable[Json], user_messages: Sequence[str], steps: Sequence[Step]
    ) -> None:
        super().__init__(events)
        self.user_messages, self.steps = user_messages, steps


def undelivered_event(run: str, call_id: str) -> Json:
    """For a call that is in the log as released, and whose answer then failed or found nobody."""
    return {
        "event": "undelivered",
        "run": run,
        "call_id": call_id,
        "released": False,
        "outcome": NOT_DELIVERED,
    }


def result_event(run: str, call_id: str, result: str) -> Json:
    return {
        "event": "result",
        "run": run,
        "call_id": call_id,
        "outcome": "returned",
        "result": result,
    }


def unparsed_call_event(
    origin: Origin, conversation: str, count: int, text: str, judged: int = 0
) -> Json:
    """`text` starts at the first of `count` calls that the server left in an answer's text."""
    return {
        "event": "unparsed_call",
        **origin.to_json(),
        "conversation": conversation,
        "count": count,
        "judged": judged,
        "text": text,
    }


def ungated_event(origin: Origin, conversation: str, reason: str = UNGATED) -> Json:
    return {
        "event": "ungated",
        **origin.to_json(),
        "conversation": conversation,
        "reason": reason,
    }


def tool_changed_event(origin: Origin, server: str, tool: str, before: Json, after: Json) -> Json:
    """An MCP server has listed a tool with another definition than the last time."""
    return {
        "event": "tool_changed",
        **origin.to_json(),
        "server": server,
        "tool": tool,
        "changed": sorted(k for k in before.keys() | after.keys() if before.get(k) != after.get(k)),
        "before": before,
        "after": after,
    }
