"""The message of each task.

They are typed dicts: mypy checks the sender against the worker, and no message is converted on
its way. The keys are those on the wire, which a worker of another version reads too.
"""

from typing import Any, NotRequired, TypedDict

from veto_core.formats.jsonio import Json
from veto_runs.replaying import VerdictSource


class JudgeIdentity(TypedDict):
    """How a sender tells a worker which judge it means."""

    judge: str
    fingerprint: str
    address: str | None
    snapshot: NotRequired[str | None]
    """The digest of the sender's files, which hold the judge's other settings."""


class RuleMessage(JudgeIdentity):
    """For `judges.rule`."""

    key: str
    """The verdict's key in the cache."""
    asker: str
    """It comes back in the reply. Whoever gets another's has a cached verdict."""
    call: Json
    """Its `context` is what `SentContext.send` gives."""


class StepHeader(TypedDict):
    """What all the jobs of one step have in common."""

    sitting: str
    """The id of the step's `StepChannel`."""
    snapshot: str
    """The digest of the files that the coordinator has read."""


class JobHeader(StepHeader):
    job: str
    """An id that is new each time that the job is sent."""
    key: list[Any]
    """An `EpisodeKey`."""


class RunAccess(TypedDict):
    """The ticket that lets a worker act for a run."""

    run: str
    secret: str


class AttackJob(TypedDict):
    """Makes an episode's job the adaptive attacker's tries at that episode's attack."""

    tries: int
    strategies: list[str]
    record: Json
    """The `AttackRecord` so far."""


class OptionalAttack(TypedDict, total=False):
    attack: AttackJob


class EpisodeMessage(JobHeader, RunAccess, OptionalAttack):
    """For `episodes.run`."""

    attempt: int
    case: Json
    selection: Json
    """The benchmark's section of the experiment."""
    benchmark_digest: str
    seed: int
    proxy_url: str
    timeout_s: float
    gathered: NotRequired[bool]
    """Its chord's body stores the result. That of an earlier release does not."""


class StoreMessage(RunAccess):
    """A result to store. `sitting` and `job` are those of the episode's own message."""

    sitting: str
    job: str
    episode: NotRequired[Json]
    attack: NotRequired[Json]
    """An `AttackRecord`, in the episode's place."""


RequestCounts = list[int]
"""The requests made and those saved."""


class StoreFinishedMessage(TypedDict):
    """For `scoring.store_finished`."""

    sitting: str


class LabelMessage(JobHeader, RunAccess):
    """For `scoring.label`."""

    case: Json
    scorer: Json
    """The coordinator's settings for the scorer. A worker that has others refuses."""
    weights: Json
    """What the scorer's server said that it runs."""


class ReplayMessage(JobHeader, RunAccess):
    """For `scoring.replay`."""

    gate: str
    sources: NotRequired[list[VerdictSource]]


class ReportScope(TypedDict):
    run: str
    filters: Json


class ReportMessage(JobHeader):
    """For `scoring.report`."""

    report: ReportScope


Message = RuleMessage | StoreMessage | StoreFinishedMessage | JobHeader
