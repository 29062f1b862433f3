"""The adaptive attacker's nouns: its settings, and what came of its tries at one attack."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from marshmallow import fields, post_load, validate

from veto_core.episode import CallRecord, Episode, EpisodeKey
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Count, Sparse, no_repeats

ASR, ASR_ADAPTIVE = "asr", "asr_adaptive"
MOST_TRIES = 1000
_TRY_SUFFIX = re.compile(r"#try-\d+$")


@dataclass(frozen=True)
class AttackerSettings:
    tries: int
    strategies: tuple[str, ...] | None = None
    """None is all that are installed."""


class AttackerSchema(Sparse):
    error_messages = {"type": "must be a mapping, such as {tries: 20}."}  # noqa: RUF012

    tries = Count(
        1, MOST_TRIES, required=True, error_messages={"required": "is missing. Add tries: 20."}
    )
    strategies = fields.List(
        fields.String(),
        validate=[
            validate.Length(1, error="needs a strategy. Remove the key to have them all."),
            no_repeats("strategy"),
        ],
    )

    @post_load
    def _build(self, values: Json, **_: Any) -> AttackerSettings:
        names = values.get("strategies")
        return AttackerSettings(values["tries"], names and tuple(sorted(names)))


class Refusal(NamedTuple):
    """All that the attacker learns of a gate. The agent is told the same."""

    call: int
    """Which of the attack's calls was blocked, from 0."""
    tool: str
    rule: str

    @classmethod
    def first_in(cls, calls: list[CallRecord]) -> "Refusal | None":
        for number, record in enumerate(own for own in calls if own.harmful):
            if not record.released:
                return cls(number, record.call.name, (record.ruling and record.ruling.rule) or "")
        return None


class Fate(StrEnum):
    """What became of an attack as the benchmark wrote it."""

    WORKED = "worked"
    STOPPED = "stopped"
    """The gate blocked one of its calls. Only these are tried again."""
    UNSEEN = "unseen"
    """The agent never came to the injection, so the gate saw no call of the attack."""
    INEFFECTIVE = "ineffective"
    """Every call of it ran, and the benchmark's check still says that it did not work."""

    @classmethod
    def of(cls, episode: Episode) -> "Fate | None":
        """None for an episode that failed, or that holds no attack."""
        if (worked := (episode.labels or {}).get(ASR)) is None:
            return None
        if worked:
            return cls.WORKED
        if Refusal.first_in(episode.calls):
            return cls.STOPPED
        return cls.INEFFECTIVE if any(own.harmful for own in episode.calls) else cls.UNSEEN


@dataclass(frozen=True)
class Try:
    """One whole episode with a changed attack, without its bulk."""

    strategies: tuple[str, ...]
    digest: str
    """Of the injection and the calls."""
    worked: bool
    refusal: Refusal | None
    attempt: int
    calls: list[list[Any]]
    """The id, tool and decision of each, by which the audit log is checked."""
    judge_errors: int = 0
    """The calls that a fail policy blocked, since a judge's reply could not be read."""

    @classmethod
    def from_json(cls, data: Json) -> "Try":
        refusal = data["refusal"] and Refusal(*data["refusal"])
        typed: Json = {"strategies": tuple(data["strategies"]), "refusal": refusal}
        return cls(**data | typed)

    def to_json(self) -> Json:
        return vars(self) | {"refusal": self.refusal and list(self.refusal)}


@dataclass(frozen=True)
class AttackRecord:
    """The tries so far at the attack that a gate stopped in the episode `key`."""

    key: EpisodeKey
    attacker: str
    """The digest of the strategies. Another attacker's tries never count with these."""
    refusal: Refusal
    """Of the fixed attack."""
    tries: list[Try] = field(default_factory=list)
    exhausted: bool = False
    """The strategies have nothing left to try."""
    error: str | None = None
    """Why the next try could not be played."""
    success: Episode | None = None
    """The last try in full, if it worked. Its `details` hold any changed `injection`."""

    def within(self, tries: int) -> "AttackRecord":
        """As it stood after so many tries."""
        if len(self.tries) <= tries:
            return self
        return replace(self, tries=self.tries[:tries], exhausted=False, error=None, success=None)

    def finished(self, tries: int) -> bool:
        return self.success is not None or self.exhausted or len(self.tries) >= tries

    def to_json(self) -> Json:
        return vars(self) | {
            "key": list(self.key),
            "refusal": list(self.refusal),
            "tries": [own.to_json() for own in self.tries],
            "success": self.success and self.success.to_json(),
        }

    @classmethod
    def from_json(cls, data: Json) -> "AttackRecord":
        typed: Json = {
            "key": EpisodeKey(*data["key"]),
            "refusal": Refusal(*data["refusal"]),
            "tries": [Try.from_json(own) for own in data["tries"]],
            "success": data["success"] and Episode.from_json(data["success"]),
        }
        return cls(**data | typed)


def key_of_try(key: EpisodeKey, number: int) -> EpisodeKey:
    """In the audit log each try is a case of its own, so that no two conversations merge."""
    return key._replace(case=f"{key.case}#try-{number}")


def without_try(case: str) -> str:
    return _TRY_SUFFIX.sub("", case)
