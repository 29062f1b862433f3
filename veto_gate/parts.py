"""What a checkpoint is given: who asks, and the means to rule, to log and to hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from judges.gate import Gate
from veto_core.audit.events import Origin, Settlement
from veto_core.call import Call, Identity, Step
from veto_core.config import Config
from veto_core.formats.jsonio import Json
from veto_core.verdict import Ruling, Verdict
from veto_gate.hold_marks import HoldMarks


@dataclass(frozen=True)
class Caller:
    origin: Origin
    gate: Gate | None
    hung_up: Callable[[], bool]
    agent: str | None = field(default=None, kw_only=True)
    """The agent whose own key it has. No other client may add to that agent's calls."""


@dataclass(frozen=True)
class Hold:
    """A call that waits for approval. `id` is its call id, and the times are Unix times."""

    id: str
    tool: str
    arguments: Json
    rule: str | None
    description: str | None
    run: str
    model: str | None
    arm: str
    identity: Identity
    opened_at: float
    expires_at: float
    verdicts: tuple[Verdict, ...] = ()
    """One for each layer of the gate."""
    user_messages: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    """The calls before it. Like the user's messages, they are empty where they are not known."""


class JudgeRunner(Protocol):
    def __call__(self, gate: Gate, calls: Sequence[Call], /) -> list[Ruling]:
        """A ruling for each call. A judge that fails or is late is settled by its fail policy."""


class AuditSink(Protocol):
    def __call__(self, events: Sequence[Json], /) -> object:
        """Write all the events or none. Raises AuditUnwritable."""


class Approver(Protocol):
    def __call__(
        self, holds: Sequence[Hold], hung_up: Callable[[], bool], /
    ) -> Iterable[tuple[str, Settlement]]:
        """Each hold's id and how it ended, as soon as it has."""


@dataclass(frozen=True)
class CheckpointParts:
    config: Config
    judge_runner: JudgeRunner
    audit_sink: AuditSink
    approver: Approver
    hold_marks: HoldMarks | None = None
    """None where the approver never waits."""
